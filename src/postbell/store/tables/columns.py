"""Column types and indexes that several tables use."""

from typing import Any

from sqlalchemy import BigInteger, Index, Integer, text
from sqlmodel import Field

# Only a column declared INTEGER becomes SQLite's row id.
_BIG: Any = BigInteger().with_variant(Integer(), "sqlite")


def big(**options: Any) -> Any:
    return Field(sa_type=_BIG, sa_column_kwargs={"autoincrement": False}, **options)


def index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> Index:
    condition = text(where) if where else None
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)
