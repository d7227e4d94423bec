"""Tasks in Markdown, as checkbox lists and as tables."""

import re
import textwrap

from postbell.formats import fields, rows, titles, words
from postbell.formats.markdown import Line
from postbell.formats.openings import Sections
from postbell.formats.source import Draft, Fields, Source, stray_text

_ITEM = re.compile(r"(\s*+)(?:(?:[-*+•]|\d{1,6}[.)])\s++)?((?:\[([^\[\]]{0,20})\](?![(\[:])|[☐☑☒]).*)")
_DIVIDER = re.compile(r"(?=.*\|)(?=.*-)[|:\s-]++")
_PATH = re.compile(r"\w\.(?:md|markdown|txt|json|ya?ml|eml|pdf|html?|docx?)\b", re.I)
_IN_INBOX = re.compile(r"\b(?:inbox|mailbox|messages|handoffs?)/", re.I)
_MENTIONS = r"@[\w.-]{1,64}(?:,? @[\w.-]{1,64}){0,20}"
_LEADING_TO = re.compile(rf"({_MENTIONS})(?::| [-—–])? ")
_TRAILING = (
    ("to", re.compile(rf"(?: [-—–→])? \(?({_MENTIONS})\)?$")),
    ("due", re.compile(r"(?:,| [-—–])? (?:due:? ?|📅 ?)(\d[\d/.-]{5,9})$", re.I)),
    ("priority", re.compile(r" [!#](urgent|high|normal|low)$", re.I)),
    ("priority", re.compile(r" ([🔺⏫🔼🔽⏬])\ufe0f?$")),
)
# Note-taking apps have boxes for started, put off, in doubt, important and dropped.
_OTHER_BOXES = dict.fromkeys(("[/]", "[~]", "[>]", "[?]", "[!]"), "[ ]") | {"[-]": "[x]"}


def read(source: Source) -> list[Draft] | None:
    lines = source.lines
    drafts: list[Draft] = []
    sections = Sections()
    index, listed = 0, False
    while index < len(lines):
        line = lines[index]
        if heading := line.heading:
            sections.open(*heading)
        found, index = _table(lines, index, source) or _item(lines, index) or (None, index + 1)
        listed = listed or (found is not None and not (found and found[0].passed_over))
        prose = found is None and line.text and not (heading or line.quoted or line.is_rule)
        if prose and not (drafts and drafts[-1].passed_over):
            drafts.append(stray_text(line))
        for draft in found or ():
            draft.fields += sections.fields
            if not (draft.passed_over and drafts and drafts[-1].passed_over):
                drafts.append(draft)
    return drafts if listed else None


def _table(lines: list[Line], index: int, source: Source) -> tuple[list[Draft], int] | None:
    line = lines[index]
    if line.quoted or "|" not in line.text or index + 1 == len(lines) or not _DIVIDER.fullmatch(lines[index + 1].text):
        return None
    header = _cells(line.text)
    of_tasks = rows.is_header(header)
    named = {words.field_of(cell) for cell in header}
    if not of_tasks and not named & {"subject", "body"}:
        return None
    end = next((at for at in range(index + 2, len(lines)) if "|" not in lines[at].text), len(lines))
    records = [(row.number, _cells(row.text)) for row in lines[index + 2 : end]]
    drafts = rows.checked_drafts(header, records, r"Write a bar inside a cell as \|.")
    if of_tasks:
        return drafts, end
    # An index of the messages that lie in other files.
    paths = [value for draft in drafts for _, value in draft.fields if _PATH.search(value)]
    in_inbox = source.is_for_mail or all(_IN_INBOX.search(path) for path in paths)
    if not paths or not in_inbox or source.is_about_something_else:
        return [stray_text(line)], end
    for draft in drafts:
        severities = [value for label, value in draft.fields if words.squeeze(label) == "severity"]
        draft.fields += [("priority", value) for value in severities if words.priority_of(value)]
    return drafts, end


def _cells(row: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", row.strip().removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [re.sub(r"<br ?/?>", "\n", cell).replace("\\|", "|").replace("**", "") for cell in cells]


def _item(lines: list[Line], index: int) -> tuple[list[Draft], int] | None:
    """An item owns the lines indented under it, sub-tasks included."""
    found = None if lines[index].quoted else _ITEM.fullmatch(lines[index].text)
    if found is None:
        return None
    box, rest = found[2][:3], found[2][3:]
    if found[3] and found[3].strip() and not words.is_status(found[3]) and box not in _OTHER_BOXES:
        return None
    end = index + 1
    while end < len(lines) and (not lines[end].text or lines[end].text[: len(found[1]) + 1].isspace()):
        end += 1
    under = lines[index + 1 : end]
    given, taken = fields.read_block(under, 0)
    body = textwrap.dedent("\n".join(line.text for line in under[taken:]))
    title = _title(_OTHER_BOXES.get(box, box) + rest.replace("**", ""))
    if not given and not body.strip() and not dict(title)["subject"]:
        return [], end
    return [Draft(lines[index].number, title + given, body)], end


def _title(text: str) -> Fields:
    text, found = titles.take_marks(text)
    for _ in _TRAILING:
        for label, pattern in _TRAILING:
            if tail := pattern.search(text, max(0, len(text) - 200)):
                text, marks = titles.take_marks(text[: tail.start()])
                found += [(label, tail[1]), *marks]
    if address := titles.address(text, marked=False):
        return address + found
    if lead := _LEADING_TO.match(text):
        # In "@li ask @bob", bob is part of the task.
        mentioned = [value for label, value in found if label == "to"]
        found = [("to", lead[1]), *(pair for pair in found if pair[0] != "to")]
        text = " ".join((text[lead.end() :], *mentioned))
    return [("subject", text), *found]
