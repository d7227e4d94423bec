"""Typed SQL within one transaction.

SQLModel classes define the tables and type the rows. The rows themselves are named tuples with the same
attributes, and statements go straight to the driver: an ORM's work per row would be most of a request.
"""

import functools
import re
import sys
from collections import defaultdict, namedtuple
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

from sqlmodel import SQLModel

from postbell.store.database import SEARCH, Connection

M = TypeVar("M", bound=SQLModel)

Known: TypeAlias = defaultdict[str, dict[tuple[Any, ...], Any]]
"""Rows as they now stand, by table and primary key. None is a row that does not exist."""

_TARGET = re.compile(r"(?:UPDATE|DELETE FROM|INSERT INTO) (\w+)")


class SavepointNeededError(Exception):
    """A request's writes must be undone, and only rolling its whole group back can do that."""


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    table: str
    columns: tuple[str, ...]
    keys: tuple[str, ...] = ()
    blank: Any = None
    """Each column's default, in order."""
    required: frozenset[str] = frozenset()
    row: Any = None
    select: str = ""
    by_key: str = ""


@functools.cache
def shape_of(model: Any) -> Shape:
    # SQLAlchemy's names are of a subclass of str, which would slow every dictionary that held one.
    table = str(model.__table__.name)
    columns = tuple(sys.intern(str(column.name)) for column in model.__table__.columns)
    keys = tuple(sys.intern(str(column.name)) for column in model.__table__.primary_key)
    row = _tuple_type(model.__name__, columns)
    row.shape = Shape(
        table=table,
        columns=columns,
        keys=keys,
        blank={name: model.model_fields[name].default for name in columns},
        required=frozenset(name for name in columns if model.model_fields[name].is_required()),
        row=row,
        select=f"SELECT {', '.join(f'{table}.{column}' for column in columns)} FROM {table} ",
        by_key="WHERE " + " AND ".join(f"{key} = :{key}" for key in keys),
    )
    return cast(Shape, row.shape)


def draft(model: type[M], /, **values: Any) -> M:
    """A row that is not stored yet."""
    return _drafted(model, values)


def _drafted(model: type[M], values: dict[str, Any]) -> M:
    shape = shape_of(model)
    if missing := shape.required.difference(values):
        raise TypeError(f"A row of {shape.table} needs {', '.join(sorted(missing))}")
    row: M = shape.row._make((shape.blank | values).values())
    return row


def changed(row: M, /, **changes: Any) -> M:
    """A copy of a row with other values. Nothing is stored."""
    return cast(M, cast(Any, row)._replace(**changes))


@functools.cache
def _tuple_type(name: str, columns: tuple[str, ...]) -> Any:
    return namedtuple(name, columns, rename=True)


@functools.lru_cache(maxsize=512)
def _update(shape: Shape, names: tuple[str, ...]) -> str:
    return f"UPDATE {shape.table} SET {', '.join(f'{name} = :{name}' for name in names)} {shape.by_key}"


def _key_of(row: Any) -> tuple[Any, ...]:
    return tuple([getattr(row, name) for name in row.shape.keys])


_SEARCH_SHAPE = Shape(SEARCH, ("seq", "words"))


class Transaction:
    """Runs SQL that both stores accept. Parameters are `:name`; a list is written `IN :name`.

    An insert waits until a statement names its table, so a group of sends costs one statement per table.
    Without `savepoints`, `undo` raises if a write of that request has already reached the store.
    """

    def __init__(self, connection: Connection, known: Known | None = None, *, savepoints: bool = True) -> None:
        self._connection = connection
        self._known: Known = defaultdict(dict) if known is None else known
        self._hints: dict[Hashable, Any] = {}
        self._kept: dict[Shape, list[Any]] = {}
        self._held: dict[Shape, list[Any]] = {}
        self._savepoints = savepoints
        self._has_written = self._lost_kept_rows = False
        self.topics: set[str] = set()
        """What to signal after the commit."""
        self.scratch: dict[str, Any] = {}
        """For state derived from this transaction's writes. Emptied when any of them is undone."""

    def get(self, model: type[M], /, *key: Any) -> M | None:
        """The row with this primary key."""
        shape = shape_of(model)
        if key not in (known := self._known[shape.table]):
            # A waiting insert would have been known, so there is nothing to flush.
            found = self._connection.run(shape.select + shape.by_key, dict(zip(shape.keys, key, strict=True)))
            rows = found.fetchall()
            known[key] = shape.row._make(rows[0]) if rows else None
        row: M | None = known[key]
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
        if (key := (sql, *params.values())) not in self._hints:
            rows = self._connection.run(sql, params).fetchall()
            self._hints[key] = rows[0][0] if rows else None
        return self._hints[key]

    def prefetch(self, model: type[SQLModel], keys: Sequence[str]) -> None:
        """Answer in one query the `get` that each request of a group is going to make."""
        shape = shape_of(model)
        rows = self.select(model, f"WHERE {shape.keys[0]} IN :keys", keys=keys)
        self._known[shape.table] |= {(key,): None for key in keys} | {_key_of(row): row for row in rows}

    def blob_slice(self, sha256: str, offset: int, size: int) -> bytes:
        self.flush()
        return self._connection.blob_slice(sha256, offset, size)

    def search(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        self.flush()
        return self._connection.search(words, before, limit)

    def search_among(self, words: Sequence[str], seqs: Sequence[int]) -> list[int]:
        self.flush()
        return self._connection.search_among(words, seqs)

    def insert(self, model: type[M], /, **values: Any) -> M:
        return self.add(_drafted(model, values))

    def add(self, row: M) -> M:
        shape = cast(Any, row).shape
        self._known[shape.table][_key_of(row)] = row
        self._held.setdefault(shape, []).append(row)
        return row

    def index(self, seq: int, words: str) -> None:
        self._held.setdefault(_SEARCH_SHAPE, []).append((seq, words))

    def update(self, row: M, /, **changes: Any) -> M:
        """Store new values for some of a row's columns, and return the row with them."""
        shape, key = cast(Any, row).shape, _key_of(row)
        self._write(_update(shape, tuple(changes)), changes | dict(zip(shape.keys, key, strict=True)))
        known, after = self._known[shape.table], changed(row, **changes)
        current = known.pop(key, None) is row  # Any other copy of it may be out of date in its other columns.
        known.pop(key := _key_of(after), None)
        if current:
            known[key] = after
        return after

    def put(self, model: type[M], /, *key: Any, **values: Any) -> M:
        """Update the row with this primary key, or insert it."""
        if row := self.get(model, *key):
            return self.update(row, **values)
        return self.insert(model, **dict(zip(shape_of(model).keys, key, strict=True)), **values)

    def delete(self, row: SQLModel, /) -> None:
        shape, key = cast(Any, row).shape, _key_of(row)
        self._write(f"DELETE FROM {shape.table} {shape.by_key}", dict(zip(shape.keys, key, strict=True)))
        self._known[shape.table][key] = None

    def execute(self, sql: str, /, **params: Any) -> None:
        if target := _TARGET.match(sql):
            self._known.pop(target[1], None)
        else:
            self.flush()
            self._known.clear()
        self._hints.clear()
        self._write(sql, params)

    def keep(self) -> None:
        """End one request's part of a group, keeping its writes."""
        if self._lost_kept_rows:
            # They belong to requests that have already succeeded, so undoing this one would not put it right.
            raise RuntimeError("Rows of an earlier request in this group could not be stored")
        for shape, rows in self._held.items():
            self._kept.setdefault(shape, []).extend(rows)
        self._held.clear()
        if self._has_written and self._savepoints:
            self._connection.run("RELEASE SAVEPOINT request", {})
        self._has_written = False

    def undo(self) -> None:
        """End one request's part of a group, leaving no trace of it."""
        self._held.clear()
        if self._has_written:
            if not self._savepoints:
                raise SavepointNeededError
            self._connection.run("ROLLBACK TO SAVEPOINT request", {})
        self.keep()
        self.flush()
        for derived in (self._known, self._hints, self.scratch):
            derived.clear()

    def flush(self, sql: str | None = None) -> None:
        """Store the rows that wait, or only those of the tables that a statement names."""
        self._store_kept(sql)
        for shape in [shape for shape in self._held if sql is None or shape.table in sql]:
            self._before_writing()
            self._connection.insert(shape.table, shape.columns, self._held.pop(shape))

    def _store_kept(self, sql: str | None = None) -> None:
        try:
            for shape in [shape for shape in self._kept if sql is None or shape.table in sql]:
                self._connection.insert(shape.table, shape.columns, self._kept.pop(shape))
        except BaseException:
            self._lost_kept_rows = True
            raise

    def _before_writing(self) -> None:
        if self._savepoints and not self._has_written:
            self._store_kept()  # Inside the savepoint, they would be undone with this request.
            self._connection.run("SAVEPOINT request", {})
        self._has_written = True

    def _query(self, sql: str, params: dict[str, Any]) -> Any:
        if self._kept or self._held:
            self.flush(sql)
        return self._connection.run(sql, params)

    def _write(self, sql: str, params: dict[str, Any]) -> None:
        self._before_writing()
        self._query(sql, params)
