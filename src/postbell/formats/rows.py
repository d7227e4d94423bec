"""Rows under a header, whether from CSV, a workbook or a Markdown table."""

from collections.abc import Iterable, Sequence

from postbell.formats import words
from postbell.formats.source import Draft
from postbell.wire.base import clip

HEADER_WITHIN = 50
"""How many rows of titles and notes may stand above the header."""

NO_HEADER = (
    "has no header row that names a task. Call one column subject, title or task, and others such as assignee, "
    "description, priority and deadline."
)

_SURE_SUBJECTS = frozenset(("subject", "title", "task", "taskname", "tasktitle", "actionitem", "todo"))
_LABEL_CHARS = 200
_NO_CONTENT = ("status", "done", "bookkeeping", "id")


def is_header(cells: Sequence[str], *, lenient: bool = False) -> bool:
    """Tables of other things have names and descriptions too, so it takes a column that only tasks have."""
    named = {field for cell in cells if (field := words.field_of(cell))}
    if any(words.squeeze(cell) in _SURE_SUBJECTS for cell in cells if len(cell) <= _LABEL_CHARS):
        return lenient or len(named) > 1
    return bool(named & {"subject", "body"} and named & {"to", "from", "due", "priority"})


def drafts(header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]], sheet: str | None = None) -> list[Draft]:
    """A cell with no heading is kept under its column's number."""
    found = []
    labels = [clip(cell.strip(), 100) for cell in header]
    heading = list(filter(None, labels))
    last_filled = None
    for line, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        after_gap, last_filled = last_filled is not None and line > last_filled + 1, line
        if after_gap and _is_next_header(cells, heading):
            labels = [clip(cell.strip(), 100) for cell in cells]
            heading = list(filter(None, labels))
            continue
        filled = [
            ((labels[at] if at < len(labels) else "") or f"Column {at + 1}", cell.strip())
            for at, cell in enumerate(cells)
            if cell.strip()
        ]
        # Templates come with their numbers and checkboxes filled in, and joined files repeat the header.
        if any(words.field_of(label) not in _NO_CONTENT for label, _ in filled) and [c for _, c in filled] != heading:
            found.append(Draft(line, filled, sheet=sheet))
    return found


def _is_next_header(cells: Sequence[str], heading: Sequence[str]) -> bool:
    """A task's own cells can read Task, Done or owner, so nearly all must be labels, and two of them known ones."""
    written = {cell.strip() for cell in cells} - {""}
    unknown = {cell for cell in written if not words.field_of(cell)}.difference(heading)
    return is_header(cells) and len(written.intersection(heading)) > 1 and len(unknown) <= len(written) // 3


def checked_drafts(header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]], advice: str) -> list[Draft]:
    """For text, where a cell past the last column means that a stray separator has shifted the others."""
    fitting, too_long = [], []
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            problem = f"This row has {len(cells)} cells but the header has {len(header)}. {advice}"
            too_long.append(Draft(line, problem=problem))
        else:
            fitting.append((line, cells))
    return sorted(drafts(header, fitting) + too_long, key=lambda draft: draft.line)
