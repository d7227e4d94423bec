"""One-line entries, such as `[NEW] harvey → li: Pull the metrics`, as headings and list items write them."""

import re

from postbell.formats import dates, words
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
_NAMES = rf"{_NAME}(?>(?: ?[,&+/] ?| and | (?=@)){_NAME}){{0,200}}+"
_SUBJECT = r"(?: \((?P<aside>[^()]{1,40})\))?(?: ?:(?!\S) ?| [-—–|·] |:|$)(?P<subject>.*)"
_ARROWED = re.compile(
    rf"(?:from:? )?(?P<from>{_NAME}?(?: \w{{1,30}})??) ?(?:{ARROW.pattern}) ?(?:to: )?(?P<to>{_NAMES}){_SUBJECT}", re.I
)
_SPELLED = re.compile(rf"(?:message )?from:? (?P<from>{_NAME})(?:(?:,| \|)? to:? (?P<to>{_NAMES}))?{_SUBJECT}", re.I)
_TOWARDS = re.compile(rf"(?P<from>{_NAME}) to (?P<to>{_NAMES}){_SUBJECT}", re.I)
_PERSON = rf"{_NAME}(?-i: [A-Z][a-z]{{1,30}})?"
_SENT_BY = re.compile(
    r"(?:(?:\w{1,20} ){0,2}(?:message|msg|note|reply|request|memo|mail|question|answer|response|hand-?off|update) )?"
    rf"from:? (?P<from>{_PERSON})(?:,? (?:to|for):? (?P<to>{_NAMES}))?"
    r"(?:$|[:,] ?| (?=\(|(?:re|about|on|at)\b))(?P<subject>.*)",
    re.I,
)
_BETWEEN_PARTS = re.compile(r" (?:[·•|—–]|--?) ")
_LONGEST_TITLE = 600

NUMBER = re.compile(
    r"(?:\[#?\d{1,6}\]|#\d{1,6}|\d{1,4}(?=[.):] |$)|(?-i:[A-Z]{1,6})-\d{1,6}"
    r"|(?:msg|message|request|entry|item|step|round|turn|no\.)[ #_-]{0,2}\d{1,6})[.):]?(?: |$)",
    re.I,
)
STAMP = "\0stamp"
"""The label of a bracket before an address that gives no status, as in `[step 2] bob → li`."""


def take_marks(title: str) -> tuple[str, Fields]:
    """Split off what stands at either end and gives a status, a priority or a date.

    A sign of being done that may also be one of the title's words is labelled as a mark, for `interpret` to weigh.
    """
    title = " ".join(title.split())
    fields: Fields = []
    for _ in range(_MOST_MARKS):
        if title.startswith("~~") and title.count("~~") == 2:
            title = title.replace("~~", "").strip()
            fields.append(("status", "done"))
        elif (found := _LEADING.match(title)) and (field := _meaning(found)):
            title = title[found.end() :]
            loose = (found["sign"] or found["word"]) and _is_done(field)
            fields.append(("mark before", found[0].strip()) if loose else field)
        elif (found := _TRAILING.search(title, max(0, len(title) - _LONGEST_MARK))) and (field := _meaning(found)):
            title = title[: found.start()]
            fields.append(("mark after", found[0].strip()) if _is_done(field) else field)
        else:
            break
    return title, fields


def take_status(subject: str) -> tuple[str, Fields]:
    """For a subject that someone has marked, as in `[DONE] Audit the LAN`. Its other brackets are its own."""
    bare, marks = take_marks(subject)
    if bare and words.named(marks) == {"status"}:
        return bare, marks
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
    if stamp:
        is_state = re.fullmatch(r"[A-Za-z_-]+", stamp[1]) or words.is_done_mark(stamp[1])
        fields.append(("status" if is_state else STAMP, stamp[1]))
    return fields


def parts(title: str) -> Fields:
    """All that a title says in any order, as in `#4 · 2027-01-12 · Note from Harvey · status: open`."""
    found: Fields = []
    left: list[str] = []
    for part in _BETWEEN_PARTS.split(title[:_LONGEST_TITLE]):
        if number := NUMBER.match(part):
            found.append(("id", number[0].strip(" :.)[]")))
            part = part[number.end() :]
        if field := _part_field(part):
            found.append(field)
            continue
        part, marks = take_marks(part)
        if "date" not in words.named(found + marks):
            part, marks = _take_date(part, marks)
        said = [] if "from" in words.named(found) else _parties(part)
        found += marks + [pair for pair in said if pair[0] != "subject" and pair[1]]
        left.append(dict(said)["subject"] if said else part)
    subject = " - ".join(filter(None, left)) + title[_LONGEST_TITLE:]
    if re.fullmatch(r"\([^()]*\)", subject):
        return [*found, ("Remark", subject[1:-1])]
    return [*found, ("subject", subject)] if subject else found


def _take_date(part: str, marks: Fields) -> tuple[str, Fields]:
    """A date in any spelling that opens the part."""
    for gap in reversed([*re.finditer(r":? ", part[:40])]):
        written = part[: gap.start()].strip("[]")
        if not written.isdigit() and dates.is_date(written):
            return part[gap.end() :], [*marks, ("date", written)]
    return part, marks


def _parties(part: str) -> Fields:
    if sent := _SENT_BY.match(part):
        return [(name, sent[name] or "") for name in ("from", "to", "subject")]
    return (address(part, marked=True) or []) if ARROW.search(part) else []


def _part_field(part: str) -> tuple[str, str] | None:
    label, _, value = part.partition(": ")
    if value and words.field_of(label) in ("status", "priority", "due", "date"):
        return label, value
    if label.lower() == "to" and re.fullmatch(_NAMES, value):
        return "to", value
    if dates.is_date(part.strip("[]")) and not part.isdigit():
        return "date", part.strip("[]")
    return _field(part) if part and not part.isdigit() else None


def _is_done(field: tuple[str, str]) -> bool:
    return field[0] == "status" and words.says_done(field[1])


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
    if (len(mark) > 1 or not mark.isalnum()) and words.priority_of(mark) and not words.is_late_rank(mark):
        return "priority", mark
    return None
