"""Messages in Markdown or plain text. Each opens with a heading, a run of fields or front matter, in any mix."""

import re

from msgspec import Struct

from postbell.formats import fields, front_matter, titles, words
from postbell.formats.markdown import Line
from postbell.formats.source import Draft, Fields, Source, stray_text
from postbell.wire.errors import Invalid

_INBOX_TITLE = re.compile(r"(?:\S+ ){0,2}(?:inbox|mailbox|messages)(?: ?[:(—–-].{0,40}| for \S+| \S+)?", re.I)
_LONGEST_PREAMBLE = 50
_EMPTY_NOTICE = re.compile(r"\W{0,3}(?:empty|none|no (?:\w+ )?(?:messages|mail|tasks)(?: yet)?)\W{0,3}", re.I)
_TAGGED = re.compile(r"(?:\*\*)?\[[A-Za-z]{3,12}\]")
_FORWARDED = re.compile(r"\W*+(?:begin )?(?:forwarded|original) message\W*+", re.I)
_CHECKBOX = re.compile(r"\s*+(?:[-*+]|\d{1,6}[.)]) \[ \] \S")
# Articles and documents have an owner, an author and a title too.
_DOCUMENT_LABELS = frozenset(("owner", "owners", "agent", "author", "for", "who", "member", "person", "createdby"))


class _Opening(Struct):
    """The lines that start an entry, up to `end`. `level` is that of its heading, if it has one."""

    fields: Fields
    end: int
    level: int | None = None
    problem: str | None = None


def read(source: Source) -> list[Draft] | None:
    lines = source.lines
    drafts: list[tuple[Draft, list[Line]]] = []
    sections = Sections()
    current: _Opening | None = None
    index = resume = 0
    bare_heading: int | None = None  # Where the last heading stands, if it has opened no entry so far.
    while index < len(lines):
        line = lines[index]
        if opening := _opening(lines, index, current, follows_entry=index == resume):
            body: list[Line] = []
            if bare_heading is not None and _adopt_heading(opening, lines[bare_heading], line):
                line, body = lines[bare_heading], lines[bare_heading + 1 : index]
                del drafts[-1:]  # It stood for the text under that heading.
            sections.close(opening.level)
            drafts.append((Draft(line.number, opening.fields + sections.fields, problem=opening.problem), body))
            current, index, resume, bare_heading = opening, opening.end, opening.end, None
            continue
        if (heading := line.heading) and _ends(current, lines, index, *heading):
            sections.open(*heading)
            current, bare_heading = None, index
            if drafts:
                drafts.append((stray_text(line), []))
        elif drafts:
            drafts[-1][1].append(line)
        index += 1
    if not drafts:
        return [] if _is_empty_inbox(lines) else None
    for draft, body in drafts:
        _set_body(draft, body)
    # What stands above the first entry is an introduction, unless it holds work.
    above = [line for line in lines[: drafts[0][0].line - 1] if not line.quoted and _CHECKBOX.match(line.text)]
    kept = [draft for draft, _ in drafts if draft.body or not draft.passed_over]
    return [*(stray_text(line) for line in above[:1]), *kept]


def _adopt_heading(opening: _Opening, heading: Line, first: Line) -> bool:
    """Fields with no sender or subject, below a heading and a description, end that task and do not start one."""
    level, title = heading.heading or (1, "")
    if opening.level or first.is_rule or _named(opening.fields) & {"from", "subject", "body"}:
        return False
    if words.section_status(title) or _INBOX_TITLE.fullmatch(title):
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
            self._open.append((level, [("status", status)]))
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
    if line.is_rule:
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
    if current and above and _FORWARDED.fullmatch(above.text):
        return None
    # `cat new >> inbox` leaves no blank line.
    joined = not (set_apart or follows_entry or near_top or not lines[index - 1].text)
    if joined and words.squeeze(line.text[:20].partition(":")[0]) != "from":
        return None
    found, end = fields.read_block(lines, index)
    named = _named(found)
    if joined and not named >= {"from", "subject"}:
        return None
    if set_apart and (above is None or above.is_rule):
        opens = _is_mail(found) and (len(named) > 1 or above is None or "from" in named)
    elif current is None:
        opens = _is_mail(found) and len(named) > 1
    else:
        # Without a rule above them, headers under a heading entry are mail that it quotes.
        opens = current.level is None and _is_mail(found) and len(named & {"from", "to", "subject", "date"}) > 1
    return _Opening(found, end) if opens else None


def _at_heading(lines: list[Line], index: int, level: int, title: str, current: _Opening | None) -> _Opening | None:
    bare, marks = titles.take_marks(title)
    marked = bool(bare) and any(label == "status" for label, _ in marks)
    start = next((at for at in range(index + 1, min(index + 4, len(lines))) if lines[at].text), index + 1)
    found, end = fields.read_block(lines, start)
    named = _named(found)
    if not named - {"body"} and not any(label.lower() in ("body", "message") for label, _ in found):
        found, end = [], index + 1
    nested = current is not None and level > (current.level or 0)
    arrowed = marked and titles.ARROW.search(bare.partition(":")[0]) is not None
    if nested and current and current.level and not arrowed and not (_is_mail(found) and len(named) > 1):
        return None
    stated = any(words.is_status(value) for _, value in found)
    if address := titles.address(bare, marked=bool(marks or named - {"status"}) or stated):
        return _Opening(_merge(found, address) + marks, end, level)
    if arrowed and not _is_mail(found):
        problem = "This heading's sender or recipient is unclear. Write it like `[NEW] harvey → li: Subject`."
        return _Opening([], end, level, problem)
    if words.section_status(title) or (level == 1 and _INBOX_TITLE.fullmatch(title)):
        return None
    tagged = marked and not nested and ("[" in title or _is_task(named | {"status"}))
    if tagged or _is_mail(found) or (not nested and _is_task(named)):
        # Under a subject of its own, a heading such as "Message 3" is only numbering.
        return _Opening(_merge(found, [("subject", bare)]) + marks, end, level)
    return None


def _at_front_matter(lines: list[Line], index: int) -> _Opening | None:
    try:
        found, end = front_matter.read_block(lines, index) or ([], index)
    except Invalid as error:
        end = next(at for at in range(index + 1, len(lines)) if lines[at].text in ("---", "..."))
        return _Opening([], end + 1, problem=error.detail)
    return _Opening(found, end) if _is_mail(found) or _is_task(_named(found)) else None


def _named(found: Fields) -> set[str]:
    return {field for label, _ in found if (field := words.field_of(label))}


def _is_mail(found: Fields) -> bool:
    labels = {words.squeeze(label) for label, _ in found} - _DOCUMENT_LABELS
    return "subject" in labels or any(words.field_of(label) in ("from", "to") for label in labels)


def _is_task(named: set[str]) -> bool:
    return bool(named & {"due", "priority"}) and len(named & {"to", "subject", "due", "priority", "status"}) > 1


def _merge(found: Fields, from_title: Fields) -> Fields:
    """What the fields say wins over what the heading says."""
    named = _named([pair for pair in found if pair[1]])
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
    return any(_opening(lines, at, None, follows_entry=False) for at in below if not _prose(lines[index + 1 : at]))


def _prose(lines: list[Line]) -> bool:
    return any(line.text and not line.is_rule for line in lines)


def _set_body(draft: Draft, body: list[Line]) -> None:
    """Leave out what stands between entries, and take a last line such as `Status: DONE` for the status."""
    while body:
        last = body[-1]
        status = last.text.rpartition(":")[2] if words.field_of(last.text.partition(":")[0]) == "status" else None
        if status is None and words.squeeze(last.text) == "done" and "DONE" in last.text:
            status = "done"
        if status and not last.quoted and words.is_status(status):
            draft.fields.append(("status", status))
        elif last.text and not last.is_rule and not (last.heading and len(body) > 1 and _after_rule(body)):
            break
        body.pop()
    first = next((at for at, line in enumerate(body) if line.text and not line.is_rule), 0)
    draft.body = "\n".join(line.text for line in body[first:])


def _after_rule(body: list[Line]) -> bool:
    return any(line.is_rule for line in body[-3:-1])


def _is_empty_inbox(lines: list[Line]) -> bool:
    written = [line for line in lines if line.text and not line.quoted and not line.is_rule]
    title = written[0].heading if written else None
    if title is None or not _INBOX_TITLE.fullmatch(title[1]):
        return False
    return all(words.section_status(line.text) or _EMPTY_NOTICE.fullmatch(line.text) for line in written[1:])
