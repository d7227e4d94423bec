"""One-line entries, such as `[NEW] harvey → li: Pull the metrics`, as headings and list items write them."""

import re

from postbell.formats import words
from postbell.formats.source import Fields

_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:Z| UTC|[+-]\d\d:\d\d)?)?"
_SHOUTED = "DONE|NEW|TODO|OPEN|PENDING|COMPLETED|CLOSED|RESOLVED"
_MARK = r"\[(?P<square>[^\[\]]{0,40})\](?!\()|\((?P<round>[^()]{1,40})\)|(?P<sign>[✅✔✓☑☒☐⬜🆕⏳🚨])\ufe0f?"
_LEADING = re.compile(
    rf"(?:{_MARK}|(?P<word>{_SHOUTED}|URGENT)(?=:| [-—–|]| \S{{1,64}} ?(?:→|->))|(?P<date>{_DATE}))[ :|·—–-]*"
)
_TRAILING = re.compile(rf" (?:[-—–|·] )?(?:{_MARK})$| [-—–|·] (?:(?P<word>{_SHOUTED})|(?P<date>{_DATE}))$")
_LONGEST_MARK = 50
_MOST_MARKS = 6

# A question mark is what remains of an arrow that was saved as Windows-1252.
ARROW = re.compile(r"[→⟶➜➔➡⇒⟹▶»]\ufe0f?|[-=–—]{1,2}>|-&gt;| \? | >>? ")
_NAME = r"@?\w[\w.@-]{0,63}"
_NAMES = rf"{_NAME}(?:(?: ?[,&+/] ?| and | (?=@)){_NAME}){{0,200}}+"
_SUBJECT = r"(?: \((?P<aside>[^()]{1,40})\))?(?: ?:(?!\S) ?| [-—–|·] |:|$)(?P<subject>.*)"
_ARROWED = re.compile(
    rf"(?:from:? )?(?P<from>{_NAME}?(?: \w{{1,30}})??) ?(?:{ARROW.pattern}) ?(?:to: )?(?P<to>{_NAMES}){_SUBJECT}", re.I
)
_SPELLED = re.compile(rf"(?:message )?from:? (?P<from>{_NAME})(?:(?:,| \|)? to:? (?P<to>{_NAMES}))?{_SUBJECT}", re.I)
_TOWARDS = re.compile(rf"(?P<from>{_NAME}) to (?P<to>{_NAMES}){_SUBJECT}", re.I)


def take_marks(title: str) -> tuple[str, Fields]:
    """Split off what stands at either end and gives a status, a priority or a date."""
    title = " ".join(title.split())
    fields: Fields = []
    for _ in range(_MOST_MARKS):
        if title.startswith("~~") and title.count("~~") == 2:
            title = title.replace("~~", "").strip()
            fields.append(("status", "done"))
        elif (found := _LEADING.match(title)) and (field := _meaning(found)):
            title = title[found.end() :]
            fields.append(field)
        elif (found := _TRAILING.search(title, max(0, len(title) - _LONGEST_MARK))) and (field := _meaning(found)):
            title = title[: found.start()]
            fields.append(field)
        else:
            break
    return title, fields


def take_status(subject: str) -> tuple[str, list[str]]:
    """For a subject that someone has marked, as in `[DONE] Audit the LAN`. Its other brackets are its own."""
    bare, marks = take_marks(subject)
    if bare and all(label == "status" for label, _ in marks):
        return bare, [value for _, value in marks]
    return subject, []


def address(title: str, *, marked: bool) -> Fields | None:
    """The sender, recipients and subject. Forms that prose also uses count only in a marked title."""
    stamp = re.match(r"\[([^\[\]]{1,40})\] ?", title)
    title = title[stamp.end() :] if stamp else title
    found = _ARROWED.match(title) or _SPELLED.match(title) or (_TOWARDS.match(title) if marked else None)
    if found is None:
        return None
    labelled = ":" in title[: found.start("from")]
    if not (marked or stamp or labelled or (found["subject"] and found.re is _ARROWED)):
        return None
    if found.re is _TOWARDS and (not found["subject"] or found["from"].lower() in ("reply", "move", "how")):
        return None
    fields = [(name, found[name] or "") for name in ("from", "to", "subject")]
    if found["aside"]:
        fields.append(_field(found["aside"]) or ("Remark", found["aside"]))
    return [*fields, ("status", stamp[1])] if stamp else fields


def _meaning(found: re.Match[str]) -> tuple[str, str] | None:
    mark = next(group for group in found.groups() if group is not None).strip()
    # "Fix the door (closed)" and "Post on Twitter (X)" mean what they say.
    if found["round"] and words.is_status(mark) and mark.lower() not in ("done", "completed", "new", "pending"):
        return None
    return _field(mark)


def _field(mark: str) -> tuple[str, str] | None:
    if not mark or words.is_status(mark):
        return "status", mark or "open"
    if re.match(r"(?:DONE|Done|done)(?::| by | on | \d)", mark):
        return "status", "done"
    if re.fullmatch(_DATE, mark):
        return "date", mark
    if due := re.fullmatch(r"(?:due|deadline)(?:: ?| (?:by |on )?(?!to ))(.*\d.*)", mark, re.I):
        return "due", due[1]
    if (len(mark) > 1 or not mark.isalnum()) and words.priority_of(mark):
        return "priority", mark
    return None
