"""Finding the newest mail with some words, on PostgreSQL.

GIN gives its matches in no order, so it suits rare words, and reading back from the newest mail suits common ones. The
planner knows too little of prefixes, and of which words go together, to choose. So a sample decides.
"""

from collections.abc import Sequence
from typing import Any

import psycopg

_FIRST_READ = 2000
_MOST_READ = 60_000
_MORE_PER_MATCH = 30
_SAMPLED_BYTES = 64 * 8192
_MOST_COUNTED = 16
_POSTINGS_PER_ROW = 15
"""Fetching a row costs as much as reading this many of the index's entries."""

_NEWEST = "FROM search WHERE seq < %s ORDER BY seq DESC"
_SAMPLE = "search TABLESAMPLE SYSTEM (least(100, 100.0 * %s / pg_relation_size('search'))) REPEATABLE (0)"
_HAS = "words @@ %s::tsquery"


def search(cursor: psycopg.Cursor[Any], words: Sequence[str], before: int, limit: int) -> list[int]:
    terms = [*map(_term, words)]
    query = " & ".join(terms)

    def ask(sql: str, *params: Any) -> list[Any]:
        return cursor.execute(sql, params, prepare=False).fetchall()  # A prepared plan would parse `query` at each row.

    def among_newest(rows: int) -> list[int]:
        sql = (
            f"SELECT seq FROM (SELECT * {_NEWEST} LIMIT %s) AS newest WHERE ({_HAS}) IS TRUE ORDER BY seq DESC LIMIT %s"
        )
        return [seq for (seq,) in ask(sql, before, rows, query, limit)]

    found = among_newest(_FIRST_READ)
    if len(found) == limit or not ask(f"SELECT seq {_NEWEST} LIMIT 1 OFFSET %s", before, _FIRST_READ):
        return found
    counted = terms[:_MOST_COUNTED]
    each = ", ".join([f"count(*) FILTER (WHERE {_HAS})"] * (1 + len(counted)))
    size, matching, *counts = ask(f"SELECT count(*) + 1, {each} FROM {_SAMPLE}", query, *counted, _SAMPLED_BYTES)[0]
    share, rows = max(len(found) / _FIRST_READ, matching / size), _MOST_READ + _MORE_PER_MATCH * limit
    if share * rows > limit and len(found := among_newest(rows)) == limit:
        return found
    telling = [term for term, count in zip(counted, counts, strict=True) if _helps(term, count, min(counts), size)]
    # `+ 0` and `IS TRUE` keep a condition off its index.
    sql = f"SELECT seq FROM search WHERE {_HAS} AND ({_HAS}) IS TRUE AND seq + 0 < %s ORDER BY seq + 0 DESC LIMIT %s"
    return [seq for (seq,) in ask(sql, " & ".join(telling + terms[_MOST_COUNTED:]), query, before, limit)]


def search_among(cursor: psycopg.Cursor[Any], words: Sequence[str], seqs: Sequence[int]) -> list[int]:
    sql = f"SELECT seq FROM search WHERE seq = ANY(%s::bigint[]) AND ({_HAS}) IS TRUE"
    listed = "{" + ",".join(map(str, seqs)) + "}"
    return [seq for (seq,) in cursor.execute(sql, (listed, " & ".join(map(_term, words))), prepare=False)]


def _term(word: str) -> str:
    return f"'{word[:-1]}':*" if word.endswith("*") else f"'{word}'"


def _helps(term: str, count: int, rarest: int, size: int) -> bool:
    """Whether a term spares more fetching than its entries cost. GIN reads all of them only for a prefix."""
    return not term.endswith("*") or count == rarest or count <= _POSTINGS_PER_ROW * (rarest + 1) * (1 - count / size)
