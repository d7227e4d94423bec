"""Finding the newest mail with some words, on SQLite.

FTS5 reads whole words lazily from the newest end, but collects every match of a prefix before it gives the first. So a
prefix is spelled out as the words that it starts. One that starts many is first looked for in the newest mail itself,
where it is soon found if it has many matches to collect.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import islice

_FEW_SPELLINGS = 16
_MOST_SPELLINGS = 256
_MOST_READ = 4000
_MORE_PER_MATCH = 4


def search(raw: sqlite3.Connection, words: Sequence[str], before: int, limit: int) -> list[int]:
    terms, wide = [], {}
    for word in words:
        spellings = _spellings(raw, word)
        if len(first := [*islice(spellings, _FEW_SPELLINGS + 1)]) <= _FEW_SPELLINGS:
            terms.append(_any_of(first))
        else:
            wide[word] = first, spellings
    if wide and (found := _among_newest(raw, terms, [*wide], before, limit)) is not None:
        return found
    for prefix, (first, spellings) in wide.items():
        every = [*first, *islice(spellings, _MOST_SPELLINGS - _FEW_SPELLINGS)]
        terms.append(_any_of(every) if len(every) <= _MOST_SPELLINGS else f'"{prefix[:-1]}"*')
    return [seq for (seq,) in raw.execute(f"SELECT rowid {_newest(terms)} LIMIT ?", (before, *_match(terms), limit))]


def search_among(raw: sqlite3.Connection, words: Sequence[str], seqs: Sequence[int]) -> list[int]:
    has_all, needles = _holding(words)
    texts = "SELECT id AS seq, c0 AS words FROM search_content"  # FTS5's own table, which is read twice as fast bare.
    sql = f"SELECT seq FROM json_each(?) CROSS JOIN ({texts}) WHERE seq = value AND {has_all}"
    return [seq for (seq,) in raw.execute(sql, (str([*seqs]), *needles))]


def _among_newest(
    raw: sqlite3.Connection, terms: list[str], prefixes: list[str], before: int, limit: int
) -> list[int] | None:
    """None if the answer lies further back."""
    newest, params, rows = _newest(terms), [before, *_match(terms)], _MOST_READ + _MORE_PER_MATCH * limit
    has_all, needles = _holding(prefixes)
    sql = f"SELECT seq FROM (SELECT rowid AS seq, words {newest} LIMIT ?) WHERE {has_all} LIMIT ?"
    found = [seq for (seq,) in raw.execute(sql, (*params, rows, *needles, limit))]
    if len(found) < limit and raw.execute(f"SELECT rowid {newest} LIMIT 1 OFFSET ?", (*params, rows)).fetchall():
        return None
    return found


def _holding(words: Sequence[str]) -> tuple[str, list[str]]:
    """A condition on a row's own text, and its parameters."""
    needles = [f" {word[:-1]}" if word.endswith("*") else f" {word} " for word in words]
    return " AND ".join(["instr(' ' || words || ' ', ?)"] * len(needles)), needles


def _spellings(raw: sqlite3.Connection, word: str) -> Iterator[str]:
    yield (prefix := word.removesuffix("*"))
    if prefix == word:
        return
    raw.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.vocabulary USING fts5vocab(main, search, instance)")
    following, last = "SELECT term FROM vocabulary WHERE term >= ? LIMIT 1", prefix
    while (rows := raw.execute(following, (f"{last} ",)).fetchall()) and (last := rows[0][0]).startswith(prefix):
        yield last


def _any_of(words: list[str]) -> str:
    return "(" + " OR ".join(f'"{word}"' for word in words) + ")"


def _newest(terms: list[str]) -> str:
    return f"FROM search WHERE rowid < ? {'AND search MATCH ?' if terms else ''} ORDER BY rowid DESC"


def _match(terms: list[str]) -> list[str]:
    return [" AND ".join(terms)] if terms else []
