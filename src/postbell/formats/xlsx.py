"""Excel workbooks: every visible sheet that has a header row."""

import html
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from postbell.formats import rows, words
from postbell.formats.entry import Unreadable
from postbell.formats.source import Draft, Source
from postbell.wire.errors import TooLarge

_MOST_UNPACKED = 64 * 1024 * 1024
_MOST_ROWS = 1_100_000
_MOST_COLUMNS = 256
_NO_HEADER = "This sheet has no header row that names a task, so it is left out."

# openpyxl shows neither of these while it streams values, and it fills memory when it does not stream.
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]{1,2})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_UNCALCULATED = re.compile(rb'<c r="([A-Z]{1,2})(\d{1,7})"(?: s="\d+")?><f>([^<]*+)</f>(?:<v ?/>|<v></v>)?</c>')

_Sheet = list[tuple[int, list[str]]]


def read(source: Source) -> list[Draft] | None:
    try:
        sheets = _sheets(source) if _is_workbook(source) else None
    except TooLarge:
        raise
    except Exception as error:  # For a damaged file, zipfile and openpyxl raise nearly every built-in exception.
        raise Unreadable(f"{source.name} is a damaged workbook or archive. Open it and save it again.") from error
    if sheets is None:
        if source.raw.startswith(b"\xd0\xcf\x11\xe0") and source.is_named(".xls", ".xlsx"):
            raise Unreadable(
                f"{source.name} is in Excel's old format or has a password. Save it as plain .xlsx or CSV."
            )
        return None
    for lenient in (False, True):
        found = {title: _drafts(title, sheet, lenient) for title, sheet in sheets.items() if sheet}
        if any(drafts is not None for drafts in found.values()):
            left_out = [title for title, drafts in found.items() if drafts is None]
            return [
                *(draft for drafts in found.values() for draft in drafts or ()),
                *(Draft(1, sheet=title, problem=_NO_HEADER, passed_over=True) for title in left_out),
            ]
    raise Unreadable(f"{source.name} {rows.NO_HEADER}")


def _is_workbook(source: Source) -> bool:
    if not source.raw.startswith(b"PK\x03\x04"):
        return False
    with zipfile.ZipFile(io.BytesIO(source.raw)) as archive:
        parts = archive.infolist()
    if not any(part.filename == "xl/workbook.xml" for part in parts):
        return False
    # zipfile stops at the size that a part declares, so a false declaration gains nothing.
    if sum(part.file_size for part in parts) > _MOST_UNPACKED:
        raise _too_large(source)
    return True


def _sheets(source: Source) -> dict[str, _Sheet]:
    import openpyxl  # It takes longer to import than most files take to read.

    sheets: dict[str, _Sheet] = {}
    row_count = characters = 0
    with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which are not read.
        book = openpyxl.load_workbook(io.BytesIO(source.raw), read_only=True, data_only=True, keep_links=False)
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # Some programs record the wrong size.
            filled = sheets[sheet.title] = []
            for number, values in _rows(sheet):
                cells = [_text(value) for value in values[:_MOST_COLUMNS]]
                # A small file can name a far row, or use one long string in every cell.
                row_count += 1
                characters += len(values) + sum(map(len, cells))
                if row_count > _MOST_ROWS or characters > _MOST_UNPACKED:
                    raise _too_large(source)
                if any(cells):
                    filled.append((number, cells))
    return sheets


def _rows(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    """A merged cell counts for each of its rows. A formula that no program has calculated stands as its text."""
    from openpyxl.utils import column_index_from_string

    with sheet._get_source() as part:
        xml = part.read()
    merges: dict[int, dict[int, int]] = {}
    formulas: dict[int, dict[int, object]] = {}
    for column, first, last in _MERGED.findall(xml):
        merges.setdefault(int(first), {})[column_index_from_string(column.decode()) - 1] = int(last)
    for column, row, formula in _UNCALCULATED.findall(xml):
        text = "=" + html.unescape(formula.decode())
        formulas.setdefault(int(row), {})[column_index_from_string(column.decode()) - 1] = text
    carried: dict[int, tuple[int, object]] = {}
    for number, stored in enumerate(sheet.iter_rows(values_only=True), 1):
        values, given = list(stored), formulas.get(number, {})
        if any(value is not None for value in values):
            carried = {at: merge for at, merge in carried.items() if merge[0] >= number}
            given |= {at: value for at, (_, value) in carried.items()}
        for at, value in given.items():
            values += [None] * (at + 1 - len(values))
            values[at] = value
        carried |= {at: (last, values[at]) for at, last in merges.get(number, {}).items() if at < len(values)}
        yield number, values


def _drafts(title: str, sheet: _Sheet, lenient: bool) -> list[Draft] | None:
    for index, (_, cells) in enumerate(sheet[: rows.HEADER_WITHIN]):
        if rows.is_header(cells, lenient=lenient):
            drafts = rows.drafts(cells, sheet[index + 1 :], title)
            if status := words.section_status(title):
                for draft in drafts:
                    draft.fields.append(("status", status))
            return drafts
    return None


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _too_large(source: Source) -> TooLarge:
    return TooLarge(f"{source.name} unpacks to over 64 MiB or a million rows. Save the tasks alone, or as CSV.")
