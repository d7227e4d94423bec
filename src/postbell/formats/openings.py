"""Where messages open in Markdown or plain text: at a heading, a run of fields or front matter, in any mix."""

import re

from msgspec import Struct, field

from postbell.formats import fields, front_matter, titles, words
from postbell.formats.markdown import Line
from postbell.formats.source import Fields
from postbell.wire.errors import Invalid

INBOX_TITLE = re.compile(r"(?:\S+ ){0,2}(?:inbox|mailbox|messages)(?: ?[:(—–-].{0,40}| for \S+| \S+)?", re.I)
_LONGEST_PREAMBLE = 50
_TAGGED = re.compile(r"(?:\*\*)?\[[A-Za-z]{3,12}\]")
FORWARDED = re.compile(r"\W*+(?:begin )?(?:forwarded|original) message\W*+", re.I)
# Articles and documents have an owner, an author and a title too.
_DOCUMENT_LABELS = frozenset(("owner", "owners", "agent", "author", "for", "who", "member", "person", "createdby"))


class _Opening(Struct):
    """The lines that start an entry, up to `end`. `level` is that of its heading, if it has one."""

    fields: Fields
    end: int
    level: int | None = None
    problem: str | None = None


class Passage(Struct):
    """An entry, or the text under a heading that opens none, where `fields` is None.

    `start` and `end` are the indexes of all its lines. `inherited` is what the headings above it say.
    """

    start: int
    end: int
    fields: Fields | None = None
    body: list[Line] = field(default_factory=list)
    level: int | None = None
    inherited: Fields = field(default_factory=list)
    problem: str | None = None


def passages(lines: list[Line]) -> list[Passage]:
    """Every line is in one of them. The first is what stands above any heading or entry."""
    found = [Passage(0, 0)]
    sections = Sections()
    current: _Opening | None = None
    index = resume = 0
    while index < len(lines):
        line, last = lines[index], found[-1]
        if opening := _opening(lines, index, current, follows_entry=index == resume):
            start, body = index, []
            if last.fields is None and last.level and _adopt_heading(opening, lines[last.start], line):
                start, body = last.start, found.pop().body
            sections.close(opening.level)
            found.append(
                Passage(start, opening.end, opening.fields, body, opening.level, sections.fields, opening.problem)
            )
            current, index, resume = opening, opening.end, opening.end
            continue
        if (heading := line.heading) and _ends(current, lines, index, *heading):
            sections.open(*heading)
            current = None
            found.append(Passage(index, index, level=heading[0], inherited=sections.fields))
        else:
            last.body.append(line)
        index = found[-1].end = index + 1
    return found


def _adopt_heading(opening: _Opening, heading: Line, first: Line) -> bool:
    """Fields with no sender or subject, below a heading and a description, end that task and do not start one."""
    level, title = heading.heading or (1, "")
    if opening.level or first.is_rule or words.named(opening.fields) & {"from", "subject", "body"}:
        return False
    if words.section_status(title) or INBOX_TITLE.fullmatch(title):
        return False
    opening.fields.append(("subject", title))
    opening.level = level
    return True


class Sections:
    """The headings above a line, which may say that what is under them is done, or whose it is."""

    def __init__(self) -> None:
        self._open: list[tuple[int, Fields]] = []

    @property
    def fields(self) -> Fields:
        return [field for _, fields in self._open for field in fields]

    def open(self, level: int, title: str) -> None:
        self.close(level)
        if status := words.section_status(title):
            self._open.append((level, [("section status", status)]))
        elif re.fullmatch(r"@[\w.-]{1,64}", title):
            self._open.append((level, [("member", title)]))

    def close(self, level: int | None) -> None:
        while level and self._open and self._open[-1][0] >= level:
            self._open.pop()


def _opening(lines: list[Line], index: int, current: _Opening | None, *, follows_entry: bool) -> _Opening | None:
    line = lines[index]
    if line.quoted or not line.text:
        return None
    if heading := line.heading:
        return _at_heading(lines, index, *heading, current)
    if line.is_rule or (line.text.startswith("---") and front_matter.OPENER.fullmatch(line.text)):
        return _at_front_matter(lines, index)
    if _TAGGED.match(line.text):
        title = line.text.replace("**", "")
        bare, marks = titles.take_marks(title)
        if marks and titles.address(bare, marked=False):
            return _at_heading(lines, index, (current and current.level) or 2, title, current)
    above = next((lines[at] for at in range(index - 1, max(index - 4, -1), -1) if lines[at].text), None)
    set_apart = above is None or above.is_rule or (current is None and above.heading is not None)
    if line.text[0].isspace() and not set_apart:
        return None
    # A title, or a mail server's own headers, can stand directly above the first entry.
    near_top = current is None and index < _LONGEST_PREAMBLE
    if current and above and FORWARDED.fullmatch(above.text):
        return None
    # `cat new >> inbox` leaves no blank line.
    joined = not (set_apart or follows_entry or near_top or not lines[index - 1].text)
    if joined and words.squeeze(line.text[:20].partition(":")[0]) != "from":
        return None
    found, end = fields.read_block(lines, index)
    named = words.named(found)
    if joined and not named >= {"from", "subject"}:
        return None
    if set_apart and (above is None or above.is_rule):
        opens = is_mail(found) and (len(named) > 1 or above is None or "from" in named)
    elif current is None:
        opens = is_mail(found) and len(named) > 1
    else:
        # Without a rule above them, headers under a heading entry are mail that it quotes.
        opens = current.level is None and is_mail(found) and len(named & {"from", "to", "subject", "date"}) > 1
    return _Opening(found, end) if opens else None


def _at_heading(lines: list[Line], index: int, level: int, title: str, current: _Opening | None) -> _Opening | None:
    bare, marks = titles.take_marks(title)
    marked = bool(bare) and "status" in words.named(marks)
    start = next((at for at in range(index + 1, min(index + 4, len(lines))) if lines[at].text), index + 1)
    found, end = fields.read_block(lines, start)
    named = words.named(found)
    if not named - {"body"} and not any(label.lower() in ("body", "message") for label, _ in found):
        found, end = [], index + 1
    nested = current is not None and level > (current.level or 0)
    arrowed = marked and titles.ARROW.search(bare.partition(":")[0]) is not None
    if nested and current and current.level and not arrowed and not (is_mail(found) and len(named) > 1):
        return None
    stated = any(words.is_status(value) for _, value in found)
    if address := titles.address(bare, marked=bool(marks or named - {"status"}) or stated):
        return _Opening(merge(found, address) + before_address(marks), end, level)
    if arrowed and not is_mail(found):
        problem = "This heading's sender or recipient is unclear. Write it like `[NEW] harvey → li: Subject`."
        return _Opening([], end, level, problem)
    if words.section_status(title) or (level == 1 and INBOX_TITLE.fullmatch(title)):
        return None
    tagged = marked and not nested and ("[" in title or _is_task(named | {"status"}))
    if tagged or is_mail(found) or (not nested and _is_task(named)):
        # Under a subject of its own, a heading such as "Message 3" is only numbering.
        return _Opening(merge(found, [("subject", bare)]) + marks, end, level)
    return None


def _at_front_matter(lines: list[Line], index: int) -> _Opening | None:
    try:
        found, end = front_matter.read_block(lines, index) or ([], index)
    except Invalid as error:
        end = next(at for at in range(index + 1, len(lines)) if lines[at].text in ("---", "..."))
        return _Opening([], end + 1, problem=error.detail)
    return _Opening(found, end) if is_mail(found) or _is_task(words.named(found)) else None


def before_address(marks: Fields) -> Fields:
    """What stands before the sender's name is no word of the subject."""
    return [("status", "done") if label == "mark before" else (label, value) for label, value in marks]


def is_mail(found: Fields) -> bool:
    labels = {words.squeeze(label) for label, _ in found} - _DOCUMENT_LABELS
    return "subject" in labels or any(words.field_of(label) in ("from", "to") for label in labels)


def _is_task(named: set[str]) -> bool:
    return bool(named & {"due", "priority"}) and len(named & {"to", "subject", "due", "priority", "status"}) > 1


def merge(found: Fields, from_title: Fields) -> Fields:
    """What the fields say wins over what the heading says."""
    named = words.named([pair for pair in found if pair[1]])
    return found + [pair for pair in from_title if pair[0] not in named]


def _ends(current: _Opening | None, lines: list[Line], index: int, level: int, title: str) -> bool:
    if current is None:
        return True
    if current.level:
        return level <= current.level
    if words.section_status(title) is None:
        return False
    # "Done" above more entries is a section of the inbox. Above prose, it is a section of this message.
    below = range(index + 1, min(index + 5, len(lines)))
    return any(_opening(lines, at, None, follows_entry=False) for at in below if not has_prose(lines[index + 1 : at]))


def has_prose(lines: list[Line]) -> bool:
    return any(line.text and not line.is_rule for line in lines)
