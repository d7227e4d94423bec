"""Finding a row by its id, cursor paging, and the WHERE clause of a list with optional filters."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from postbell.hub.core.ids import fold_id
from postbell.store.transaction import M, Transaction
from postbell.wire.base import Page, Paging
from postbell.wire.errors import Invalid, NotFound

T = TypeVar("T")
Row = TypeVar("Row")

LAST_SEQ = 2**62


class Where:
    """Conditions with their parameters. Values only ever travel as parameters."""

    def __init__(self, *conditions: str, **params: Any) -> None:
        self.conditions, self.params = [*conditions], params

    def add(self, condition: str, **params: Any) -> "Where":
        """Add the condition, unless one of its parameters is None."""
        if None not in params.values():
            self.conditions.append(condition)
            self.params.update(params)
        return self

    def equal(self, **columns: Any) -> "Where":
        for column, value in columns.items():
            self.add(f"{column} = :{column}", **{column: value})
        return self

    def __str__(self) -> str:
        return f"WHERE {' AND '.join(self.conditions)}" if self.conditions else ""


def bad_cursor() -> Invalid:
    return Invalid("That cursor is not from this list. Pass the `next` of the page before, or none.", "bad_cursor")


def numbers_in(cursor: str, count: int) -> list[int]:
    parts = cursor.split("_")
    if len(parts) != count or not all(part.isascii() and part.isdecimal() and len(part) < 19 for part in parts):
        raise bad_cursor()
    return [int(part) for part in parts]


def page(rows: Sequence[Row], limit: int, view: Callable[[Row], T], cursor: Callable[[Row], str]) -> Page[T]:
    """`rows` were fetched with `limit + 1`: the extra one shows that there is more."""
    return Page([view(row) for row in rows[:limit]], cursor(rows[limit - 1]) if len(rows) > limit else None)


def newest_first(
    tx: Transaction, model: type[M], time_column: str, where: Where, paging: Paging, view: Callable[[M], T]
) -> Page[T]:
    """A page of a table that has a time and an `id`."""
    if paging.cursor:
        moment, _, last_id = paging.cursor.partition("_")
        try:
            last_time = float(moment)
        except ValueError:
            raise bad_cursor() from None
        if not math.isfinite(last_time):
            raise bad_cursor()
        where.add(f"({time_column}, id) < (:last_time, :last_id)", last_time=last_time, last_id=last_id)
    clause = f"{where} ORDER BY {time_column} DESC, id DESC LIMIT :limit"
    rows: list[Any] = tx.select(model, clause, limit=paging.limit + 1, **where.params)
    return page(rows, paging.limit, view, lambda row: f"{getattr(row, time_column)!r}_{row.id}")


def find(tx: Transaction, model: type[M], given_id: str, noun: str, advice: str) -> M:
    """The row with an id that somebody typed."""
    if row := tx.get(model, fold_id(given_id)):
        return row
    raise NotFound(f"There is no {noun} {given_id[:64]!r}. {advice}", f"unknown_{noun}")
