"""Headings that number, date or sign an entry, and may say more than its fields do."""

import re

from postbell.formats import fields, openings, titles, words
from postbell.formats.markdown import Line
from postbell.formats.openings import Passage
from postbell.formats.source import Draft, Fields, Source

_FRAMING = re.compile(
    r"(?>\W*+(?:begin|start|end|of|new|message|msg|packet|entry|mail|item|v?\d{1,3})\b)++\W*+", re.IGNORECASE
)
_CLOSING = re.compile(r"/|\W*+end\b", re.IGNORECASE)
_ASKS = frozenset(("request", "ask", "question", "action", "actionneeded", "need", "needed", "change", "task"))
_AUTHORS = ("agent", "author", "by")
_LONGEST_SUBJECT = 200


def is_framing(title: str) -> bool:
    """Whether it says no more than that a message starts or ends here."""
    return _FRAMING.fullmatch(title) is not None


def is_closing(banner: str, opener: str = "") -> bool:
    """Whether it ends a message, as `END` does, or `END HANDOFF` below the `opener` `HANDOFF`."""
    own = " ".join(word for word in _words(banner) if word not in _words(opener))
    return _CLOSING.match(banner) is not None and (not own or is_framing(own))


def entry(passage: Passage, source: Source, *, among_entries: bool) -> tuple[Draft, list[Line]] | None:
    """The entry under a heading that a report or a guide could have too, with the lines of its body."""
    line = source.lines[passage.start] if passage.level else None
    title = line and (line.heading[1] if line.heading else line.banner)
    if not line or not title or (source.is_about_something_else and title != source.title):
        return None
    said = titles.parts(title)
    named = words.named(said)
    if not named & {"from", "date", "id"}:
        return None
    start = next((at for at, each in enumerate(passage.body) if each.text), 0)
    bulleted = any(each.text.startswith(("- ", "* ")) for each in passage.body[start : start + 1])
    given, end = fields.read_block(passage.body, start, expected=bulleted)
    asks = any(words.squeeze(label) in _ASKS for label, _ in given)
    tracked = any(words.field_of(label) == "status" and words.is_status(value) for label, value in said + given)
    in_inbox = among_entries or (source.is_for_mail and title != source.title)
    if "from" in named:
        # "From scratch" and "1. Draft → Review" head the parts of a guide.
        addressed = "to" in named or not title.lower().startswith("from")
        referenced = "to" in named and re.match(r"#\d|[A-Z]+-\d", title) is not None
        opens = "date" in named or tracked or asks or referenced or (in_inbox and addressed)
    elif "date" in named:
        listed = any(each.text.lstrip().startswith(("- [", "* [", "|")) for each in passage.body)
        letter = openings.INBOX_TITLE.fullmatch(source.title) and openings.has_prose(passage.body) and not listed
        opens = (asks and tracked) or (source.is_for_mail and bool(len(given) > 1 or asks or letter))
    else:
        opens = source.is_for_mail and (asks or (tracked and len(given) > 1))
    if not opens:
        return None
    draft = Draft(line.number)
    given = [("body", value) if _is_long_subject(label, value) else (label, value) for label, value in given]
    if "from" not in named:
        given = _as_log(given, draft)
    said = openings.before_address(said) if "from" in named else said
    draft.fields = said + given + passage.inherited
    body = passage.body[end if given else 0 :]
    if not words.named(pair for pair in draft.fields if pair[1]) & {"subject", "body"} and not openings.has_prose(body):
        draft.fields.append(("subject", title))
    return draft, body


def glean(draft: Draft, title: str) -> None:
    """Add to an entry what its heading says and its fields do not."""
    numbered = [(label, value) for label, value in draft.fields if label == "from" and titles.NUMBER.match(value)]
    for label, value in numbered:
        if sender := titles.NUMBER.sub("", value, count=1):
            draft.refine()
            draft.fields[draft.fields.index((label, value))] = (label, sender)
            draft.remarks.append(("Ref", value.removesuffix(sender).strip()))
    if "from" in words.named(draft.fields) and not _unsaid(title, draft):
        return
    bare = titles.take_marks(title)[0]
    if not bare or draft.problem or is_framing(bare):
        return
    named = words.named(pair for pair in draft.fields if pair[1])
    said = [] if "from" in named else titles.parts(bare)
    if "from" in words.named(said):
        draft.refine()
        if ("subject", bare) in draft.fields and (words.named(said) & {"subject"} or draft.body or "body" in named):
            draft.fields.remove(("subject", bare))
            named = words.named(pair for pair in draft.fields if pair[1])
        draft.fields += [pair for pair in said if words.field_of(pair[0]) not in named - {"status"}]
    if _unsaid(bare, draft):
        draft.remarks.append(("Heading", bare))


def _unsaid(title: str, draft: Draft) -> set[str]:
    """The title's words that none of the entry's fields holds."""
    if not title:
        return set()
    held = _words(" ".join(value for _, value in draft.fields + draft.remarks))
    return set(_words(title)).difference(held, ("from", "to", "message"))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _is_long_subject(label: str, value: str) -> bool:
    return words.field_of(label) == "subject" and len(value) > _LONGEST_SUBJECT


def _as_log(given: Fields, draft: Draft) -> Fields:
    """Where entries name no parties but an agent, it wrote them, and their status is that of its own work."""
    authors = [value for label, value in given if label.lower() in _AUTHORS]
    if not authors or any(words.squeeze(label) in _ASKS for label, _ in given):
        return given
    draft.remarks += [(label, value) for label, value in given if label.lower() in _AUTHORS]
    logged = [("from", authors[0])]
    for label, value in given:
        if words.field_of(label) == "status" and words.squeeze(value) not in ("archived", "processed", "handled"):
            logged.append(("Work status", value))
        elif label.lower() not in _AUTHORS:
            logged.append((label, value))
    return logged
