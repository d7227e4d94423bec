"""Whether an entry is finished. Work that is wrongly left out is lost, so whatever is in doubt is open."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from postbell.formats import titles, words
from postbell.formats.source import Fields

_MARKS = ("mark before", "mark after")
_UNSEEN = ("new", "unread", "🆕")
# These say no more than the mail's being there does.
_GOES_WITHOUT_SAYING = (*_UNSEEN, "open", "pending", "todo", "read", "seen", "notstarted", "notdone", "⬜", "☐", "⏳")
_REPORT = re.compile(r"report|result|response|reply|status|update|complet|done", re.IGNORECASE)
_UNFINISHED_PHRASE = re.compile(
    r"\b(?:to|as|is|are|be|a|an|the|with|and|or|not|shows?|says?|reads?|prints?|displays?|gets?|marked)$", re.IGNORECASE
)


class Verdict(NamedTuple):
    """`subject` has the marks that proved to be its words. `told` are the states that the reader should hear of."""

    done: bool
    subject: str
    told: list[str]


def weigh(subject: str, states: Fields, known: Mapping[str, str]) -> Verdict:
    own = [value for label, value in states if label not in (*_MARKS, "section status")]
    unseen = any(words.squeeze(value) in _UNSEEN for value in own)
    said_open = any(words.is_status(value) and not words.says_done(value) for value in own)
    sent = "from" in known
    # The status of a report that nobody has read is that of the work reported on.
    done = any(map(words.says_done, own)) and not (unseen and _REPORT.search(known.get("kind", "")))
    # New mail is appended to a file, where the last section may well be the archive.
    done = done or (not unseen and any(label == "section status" and words.says_done(v) for label, v in states))

    bare, inside = titles.take_status(subject)
    if not (said_open or (sent and "subject" not in known)):
        done = done or any(_counts(label, mark, bare, said_open=False, sent=sent) for label, mark in inside)
    for label, mark in states:
        if label in _MARKS and _counts(label, mark, subject, said_open=said_open, sent=sent):
            done = True
        elif label in _MARKS:
            subject = f"{mark} {subject}" if label == "mark before" else f"{subject} {mark}"
    told = [value for value in own if words.squeeze(value) not in _GOES_WITHOUT_SAYING]
    return Verdict(done, subject, [value for value in told if not (done and words.is_status(value))])


def is_unread(label: str, value: str) -> bool:
    name = words.squeeze(label)
    if name == "unread":
        return words.says_yes(value)
    return name in ("read", "isread", "seen") and value.lower() in ("false", "no", "0")


def _counts(label: str, mark: str, subject: str, *, said_open: bool, sent: bool) -> bool:
    if label == "mark before":
        return not (said_open or sent)  # "DONE: tapes relabelled" is how a sender reports.
    if label == "mark after":
        return not _UNFINISHED_PHRASE.search(subject[-20:]) and (mark.isascii() or "DONE" in mark or not said_open)
    return words.says_done(mark)
