"""Finding the newest mail with some words, on PostgreSQL.

GIN gives its matches in no order, so it suits rare words, and reading back from the newest mail suits common ones. The
planner knows too little of prefixes, and of which words go together, to choose. A sample of the newest mail decides.
"""

from collections.abc import Sequence
from typing import Any

import psycopg

_SAMPLE = 2000
_MOST_READ = 60_000
_MOST_COUNTED = 16
_POSTINGS_PER_ROW = 30
"""Fetching a row costs as much as reading this many of the index's entries."""

_NEWEST = "(SELECT * FROM search WHERE seq < %s ORDER BY seq DESC LIMIT %s) AS newest"
_HAS = "words @@ %s::tsquery"


def search(cursor: psycopg.Cursor[Any], words: Sequence[str], before: int, limit: int) -> list[int]:
    terms = [*map(_term, words)]
    query = " & ".join(terms)

    def ask(sql: str, *params: Any) -> list[Any]:
        return cursor.execute(sql, params, prepare=False).fetchall()  # A prepared plan would parse `query` at each row.

    def among_newest(rows: int) -> list[int]:
        sql = f"SELECT seq FROM {_NEWEST} WHERE ({_HAS}) IS TRUE ORDER BY seq DESC LIMIT %s"
        return [seq for (seq,) in ask(sql, before, rows, query, limit)]

    if len(found := among_newest(_SAMPLE)) == limit:
        return found
    if len(found) * _MOST_READ > limit * _SAMPLE and len(further := among_newest(_MOST_READ)) == limit:
        return further
    counted = terms[:_MOST_COUNTED]
    each = ", ".join([f"count(*) FILTER (WHERE {_HAS})"] * len(counted))
    size, *counts = ask(f"SELECT count(*), {each} FROM {_NEWEST}", *counted, before, _SAMPLE)[0]
    if size < _SAMPLE:
        return found
    telling = [term for term, count in zip(counted, counts, strict=True) if _is_telling(count, min(counts))]
    # `+ 0` and `IS TRUE` keep a condition off its index.
    sql = f"SELECT seq FROM search WHERE {_HAS} AND ({_HAS}) IS TRUE AND seq + 0 < %s ORDER BY seq + 0 DESC LIMIT %s"
    return [seq for (seq,) in ask(sql, " & ".join(telling + terms[_MOST_COUNTED:]), query, before, limit)]


def search_among(cursor: psycopg.Cursor[Any], words: Sequence[str], seqs: Sequence[int]) -> list[int]:
    sql = f"SELECT seq FROM search WHERE seq = ANY(%s::bigint[]) AND ({_HAS}) IS TRUE"
    listed = "{" + ",".join(map(str, seqs)) + "}"
    return [seq for (seq,) in cursor.execute(sql, (listed, " & ".join(map(_term, words))), prepare=False)]


def _term(word: str) -> str:
    return f"'{word[:-1]}':*" if word.endswith("*") else f"'{word}'"


def _is_telling(count: int, rarest: int) -> bool:
    """Whether a term spares more fetching than its entries in the index cost."""
    return count == rarest or count <= _POSTINGS_PER_ROW * (rarest + 1) * (1 - count / _SAMPLE)
