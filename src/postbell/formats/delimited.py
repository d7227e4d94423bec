"""CSV and its relatives, separated by commas, semicolons, tabs or bars."""

import csv
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from postbell.formats import rows, words
from postbell.formats.entry import MAX_FILE_BYTES, Unreadable
from postbell.formats.source import Draft, Source

_DELIMITERS = ",;\t|"
_MARKDOWN = re.compile(
    r"##|```|~~~|---(?:json|ya?ml)?$|\W{0,4}(?:from|to|subject)\W{0,2}:|[-*] \[.\]|\|? ?:?--+:? ?\|", re.I
)
_LIMIT_RAISED = threading.Lock()


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit, 128 KiB, is below that for a body. It is the whole process's, so it is put back."""
    with _LIMIT_RAISED:
        before = csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(before)


@_long_cells()
def read(source: Source) -> list[Draft] | None:
    lines = [line + "\n" for line in source.data.split("\n")]
    named = source.is_named(".csv", ".tsv")
    if found := _find_header(lines, named):
        index, delimiter = found
        header = _cells(lines[index], delimiter)
        records, broken = _records(lines, index + 1, delimiter)
        drafts = rows.checked_drafts(header, records, f"Put quotes round any cell that holds {delimiter!r}.")
        return sorted(drafts + broken, key=lambda draft: draft.line)
    if named and source.text.strip():
        raise Unreadable(f"{source.name} {rows.NO_HEADER}")
    return None


def _find_header(lines: list[str], named: bool) -> tuple[int, str] | None:
    candidates: list[tuple[int, str, list[str]]] = []
    for index, line in enumerate(lines[: rows.HEADER_WITHIN]):
        if _MARKDOWN.match(line) and not named:
            # What follows is Markdown, and a row with bars just above is the head of its table.
            candidates = [found for found in candidates if found[1] != "|"]
            break
        candidates += [(index, delimiter, _cells(line, delimiter)) for delimiter in _DELIMITERS]
    for lenient in (False, True)[: 1 + named]:
        if headers := [found for found in candidates if rows.is_header(found[2], lenient=lenient)]:
            index, delimiter, _ = max(headers, key=lambda found: (-found[0], _known(found[2])))
            return index, delimiter
    return None


def _known(cells: list[str]) -> int:
    return sum(words.field_of(cell) is not None for cell in cells)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])


def _records(lines: list[str], start: int, delimiter: str) -> tuple[list[tuple[int, list[str]]], list[Draft]]:
    records, broken = [], []
    # An open quote swallows the rows below, so they are read again. The allowance keeps that linear.
    allowance = 4 * sum(map(len, lines))
    while start < len(lines):
        rest = (lines[at] for at in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        done = start
        try:
            for cells in reader:
                records.append((done + 1, cells))
                done = start + reader.line_num
            break
        except csv.Error:
            stopped = start + reader.line_num
        allowance -= sum(map(len, lines[done:stopped]))
        start = done + 1 if allowance > 0 else stopped
        if stopped == done + 1 and lines[done].count('"') % 2 == 0:
            records.append((done + 1, _cells(lines[done], delimiter)))
        else:
            lost = f" It hides the rows up to line {stopped}." if start > done + 1 else ""
            broken.append(
                Draft(done + 1, problem=f'A quote (") in this row is never closed.{lost} Close or remove it.')
            )
    return records, broken
