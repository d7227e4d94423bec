"""Typed SQL within one transaction.

SQLModel classes define the tables and type the rows. The rows themselves are named tuples with the same
attributes, and statements go straight to the driver: an ORM's work per row would be most of a request.
"""

import functools
from collections import namedtuple
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from sqlmodel import SQLModel

from postbell.store.database import SEARCH, Connection

M = TypeVar("M", bound=SQLModel)


class Shape(NamedTuple):
    table: str
    columns: tuple[str, ...]
    keys: tuple[str, ...]
    defaults: dict[str, Any]
    row: Any
    select: str
    by_key: str


@functools.cache
def shape_of(model: Any) -> Shape:
    table = model.__table__
    columns = tuple(column.name for column in table.columns)
    keys = tuple(column.name for column in table.primary_key)
    row = _tuple_type(model.__name__, columns)
    row.shape = Shape(
        table=table.name,
        columns=columns,
        keys=keys,
        defaults={name: field.default for name, field in model.model_fields.items() if not field.is_required()},
        row=row,
        select=f"SELECT {', '.join(f'{table.name}.{column}' for column in columns)} FROM {table.name} ",
        by_key="WHERE " + " AND ".join(f"{key} = :{key}" for key in keys),
    )
    return cast(Shape, row.shape)


def draft(model: type[M], /, **values: Any) -> M:
    """A row that is not stored yet."""
    shape = shape_of(model)
    return cast(M, shape.row(**{**shape.defaults, **values}))


def changed(row: M, /, **changes: Any) -> M:
    """A copy of a row with other values. Nothing is stored."""
    return cast(M, cast(Any, row)._replace(**changes))


@functools.cache
def _tuple_type(name: str, columns: tuple[str, ...]) -> Any:
    return namedtuple(name, columns, rename=True)


_SEARCH_SHAPE = Shape(SEARCH, ("seq", "words"), (), {}, None, "", "")


class Transaction:
    """Runs SQL that both stores accept. Parameters are `:name`; a list is written `IN :name`.

    Inserts wait until something could notice them, so a group of sends costs one statement per table.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._memo: dict[Hashable, Any] = {}
        self._kept: list[tuple[Shape, Any]] = []
        self._held: list[tuple[Shape, Any]] = []
        self._waiting_tables: set[str] = set()
        self._in_savepoint = self._lost_kept_rows = False
        self.topics: set[str] = set()
        """What to signal after the commit."""
        self.scratch: dict[str, Any] = {}
        """For state derived from this transaction's writes. Emptied when any of them is undone."""

    def get(self, model: type[M], /, *key: Any) -> M | None:
        """The row with this primary key."""
        shape = shape_of(model)
        if (name := (shape.table, *key)) not in self._memo:
            # A waiting insert would have been in the memo, so there is nothing to flush.
            found = self._connection.run(shape.select + shape.by_key, dict(zip(shape.keys, key, strict=True)))
            rows = found.fetchall()
            self._memo[name] = shape.row._make(rows[0]) if rows else None
        row: M | None = self._memo[name]
        return row

    def need(self, model: type[M], /, *key: Any) -> M:
        """A row that another row names, and that therefore exists."""
        if (row := self.get(model, *key)) is None:
            raise LookupError(f"{shape_of(model).table} has no row {key}; run `postbell audit verify`")
        return row

    def select(self, model: type[M], clause: str = "", /, **params: Any) -> list[M]:
        """Whole rows. `clause` is what follows `SELECT … FROM table`."""
        shape = shape_of(model)
        return list(map(shape.row._make, self._query(shape.select + clause, params).fetchall()))

    def first(self, model: type[M], clause: str, /, **params: Any) -> M | None:
        rows = self.select(model, f"{clause} LIMIT 1", **params)
        return rows[0] if rows else None

    def rows(self, sql: str, /, **params: Any) -> list[Any]:
        """Any query's rows, as named tuples."""
        cursor = self._query(sql, params)
        record = _tuple_type("Record", tuple(column[0] for column in cursor.description))
        return list(map(record._make, cursor.fetchall()))

    def column(self, sql: str, /, **params: Any) -> list[Any]:
        return [row[0] for row in self._query(sql, params).fetchall()]

    def value(self, sql: str, /, **params: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self._query(sql, params).fetchall()
        return rows[0][0] if rows else None

    def hint(self, sql: str, /, **params: Any) -> Any:
        """A `value` that may miss what this group has written. For advice, never for rules."""
        if (key := (sql, *params.values())) not in self._memo:
            rows = self._connection.run(sql, params).fetchall()
            self._memo[key] = rows[0][0] if rows else None
        return self._memo[key]

    def prefetch(self, model: type[SQLModel], keys: Sequence[str]) -> None:
        """Answer in one query the `get` that each request of a group is going to make."""
        shape = shape_of(model)
        self._memo.update({(shape.table, key): None for key in keys})
        for row in self.select(model, f"WHERE {shape.keys[0]} IN :keys", keys=keys):
            self._remember(row)

    def blob_slice(self, sha256: str, offset: int, size: int) -> bytes:
        self.flush()
        return self._connection.blob_slice(sha256, offset, size)

    def search(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        self.flush()
        return self._connection.search(words, before, limit)

    def insert(self, model: type[M], /, **values: Any) -> M:
        return self.add(draft(model, **values))

    def add(self, row: M) -> M:
        shape = self._remember(row)
        self._held.append((shape, row))
        self._waiting_tables.add(shape.table)
        return row

    def index(self, seq: int, words: str) -> None:
        self._held.append((_SEARCH_SHAPE, (seq, words)))

    def update(self, row: M, /, **changes: Any) -> M:
        """Store new values for some of a row's columns, and return the row with them."""
        shape = cast(Any, row).shape
        key = {name: getattr(row, name) for name in shape.keys}
        assignments = ", ".join(f"{name} = :{name}" for name in changes)
        self._write(f"UPDATE {shape.table} SET {assignments} {shape.by_key}", {**changes, **key})
        self._memo.pop((shape.table, *key.values()), None)
        return changed(row, **changes)

    def put(self, model: type[M], /, *key: Any, **values: Any) -> M:
        """Update the row with this primary key, or insert it."""
        if row := self.get(model, *key):
            return self.update(row, **values)
        return self.insert(model, **dict(zip(shape_of(model).keys, key, strict=True)), **values)

    def delete(self, row: SQLModel, /) -> None:
        shape = cast(Any, row).shape
        key = {name: getattr(row, name) for name in shape.keys}
        self._write(f"DELETE FROM {shape.table} {shape.by_key}", key)
        self._memo.pop((shape.table, *key.values()), None)

    def execute(self, sql: str, /, **params: Any) -> None:
        self._write(sql, params)
        self._memo.clear()

    def keep(self) -> None:
        """End one request's part of a group, keeping its writes."""
        if self._lost_kept_rows:
            # They belong to requests that have already succeeded, so undoing this one would not put it right.
            raise RuntimeError("Rows of an earlier request in this group could not be stored")
        self._kept += self._held
        self._held = []
        if self._in_savepoint:
            self._connection.run("RELEASE SAVEPOINT request", {})
            self._in_savepoint = False

    def undo(self) -> None:
        """End one request's part of a group, leaving no trace of it."""
        self._held = []
        if self._in_savepoint:
            self._connection.run("ROLLBACK TO SAVEPOINT request", {})
        self.keep()
        self.flush()
        self._memo.clear()
        self.scratch.clear()

    def flush(self) -> None:
        try:
            self._insert(self._kept)
        except BaseException:
            self._lost_kept_rows = True
            raise
        if self._held:
            self._enter_savepoint()
            self._insert(self._held)
        self._waiting_tables.clear()

    def _remember(self, row: Any) -> Shape:
        shape: Shape = row.shape
        self._memo[(shape.table, *[getattr(row, name) for name in shape.keys])] = row
        return shape

    def _insert(self, waiting: list[tuple[Shape, Any]]) -> None:
        by_table: dict[str, tuple[Shape, list[Any]]] = {}
        for shape, row in waiting:
            by_table.setdefault(shape.table, (shape, []))[1].append(row)
        waiting.clear()
        for shape, rows in by_table.values():
            self._connection.insert(shape.table, shape.columns, rows)

    def _enter_savepoint(self) -> None:
        if not self._in_savepoint:
            self._connection.run("SAVEPOINT request", {})
            self._in_savepoint = True

    def _query(self, sql: str, params: dict[str, Any]) -> Any:
        if any(table in sql for table in self._waiting_tables):
            self.flush()
        return self._connection.run(sql, params)

    def _write(self, sql: str, params: dict[str, Any]) -> None:
        self.flush()
        self._enter_savepoint()
        self._connection.run(sql, params)
