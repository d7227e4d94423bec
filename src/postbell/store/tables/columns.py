"""Column types and indexes that several tables use."""

from typing import Any

from sqlalchemy import BigInteger, Index, Integer, false, text
from sqlmodel import Field

# Only a column declared INTEGER becomes SQLite's row id.
_BIG: Any = BigInteger().with_variant(Integer(), "sqlite")


def big(**options: Any) -> Any:
    return Field(sa_type=_BIG, sa_column_kwargs={"autoincrement": False}, **options)


def added(default: bool | int | str, *, wide: bool = False) -> Any:
    """A column that came after its table's first rows, which got this value from the store."""
    given: Any = false() if default is False else str(default)
    return Field(default=default, sa_column_kwargs={"server_default": given}, **({"sa_type": _BIG} if wide else {}))


def index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> Index:
    condition = text(where) if where else None
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)
