"""Taking deleted data out of a served SQLite store, in steps that each keep the writer out only briefly.

`secure_delete` overwrites a row where it is. That leaves its words in the search index, its old pages in the
write-ahead log, and a copy in any page that it was once moved out of: SQLite does not clear the room that a move frees.
"""

import os
import sqlite3
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

Connect = Callable[[], sqlite3.Connection]

_MERGED_PAGES = 64
_FREED_PAGES = 256
_SCANNED_PAGES = 1024
_WIPING_SECS = 0.02
_TURN_SECS = 0.02
_BLOCKED_SECS = 0.1
_SPARE_LEVELS = 16
_STRUCTURE_ROW = 10
_TREE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_LOCK_BYTE = 1 << 30


def steps(connect: Connect, descriptor: int) -> Iterator[float]:
    """After each step, how long to leave the store to others. No connection stays open in between."""
    for step in (_add_a_segment, _begin_merge, _merge, _free_pages, _empty_log):
        yield from _until_done(connect, step)
    size = _page_size(descriptor)
    pages = os.fstat(descriptor).st_size // size
    unwiped: list[int] = []
    for first in range(2, pages + 1, _SCANNED_PAGES):  # Page 1 holds only the schema.
        unwiped += (page for page, _, _ in _leftovers(descriptor, first, _SCANNED_PAGES))
        yield 0
    yield from _until_done(connect, partial(_wipe, connect=connect, descriptor=descriptor, pages=unwiped))
    os.fsync(descriptor)
    yield from _until_done(connect, _empty_log)


def _until_done(connect: Connect, step: Callable[[sqlite3.Connection], bool]) -> Iterator[float]:
    done = False
    while not done:
        try:
            with closing(connect()) as raw:
                done, pause = step(raw), _TURN_SECS
        except _Blocked:
            pause = _BLOCKED_SECS
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            pause = _BLOCKED_SECS
        yield pause


class _Blocked(Exception):
    """A reader still needs the write-ahead log."""


@contextmanager
def writing(raw: sqlite3.Connection) -> Iterator[None]:
    raw.execute("BEGIN IMMEDIATE")
    yield
    raw.execute("COMMIT")


def _add_a_segment(raw: sqlite3.Connection) -> bool:
    """FTS5 does not merge a lone segment, which may yet hold the markers of deleted words."""
    with writing(raw):
        raw.execute("INSERT OR REPLACE INTO search (rowid, words) VALUES (0, '0')")
        raw.execute("DELETE FROM search WHERE rowid = 0")
        # Or a few new segments would end the merge early.
        raw.execute("INSERT INTO search (search, rank) VALUES ('usermerge', 2)")
    return True


def _begin_merge(raw: sqlite3.Connection) -> bool:
    """FTS5 keeps a deleted word until all its segments are merged. A negative size begins such a merge."""
    with writing(raw):
        ((structure,),) = raw.execute("SELECT block FROM search_data WHERE id = ?", (_STRUCTURE_ROW,))
        raw.execute("UPDATE search_data SET block = ? WHERE id = ?", (_trimmed(structure), _STRUCTURE_ROW))
        raw.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", (-_MERGED_PAGES,))
    return True


def _trimmed(structure: bytes) -> bytes:
    """FTS5's record of its segments, without needless empty levels.

    Every full merge adds levels, and SQLite 3.40 takes an index with over 2,000 for corrupt. A merge that has an empty
    level above it also keeps the markers of deleted words, which spell them out.
    """
    ends = [at + 1 for at in range(4, len(structure)) if structure[at] < 0x80]
    fields = [structure[start:end] for start, end in zip([4, *ends], ends, strict=False)]
    levels, at = [], 3
    while at + 1 < len(fields):  # A level: how many segments are being merged, how many it has, and three numbers each.
        levels.append(fields[at : (at := at + 2 + 3 * _number(fields[at + 1]))])
    if at != len(fields) or len(levels) != _number(fields[0]):
        return structure  # A later format, from an SQLite that limits the levels itself.
    levels[_SPARE_LEVELS:] = [level for level in levels[_SPARE_LEVELS:] if len(level) > 2]
    while levels and len(levels[-1]) == 2:
        levels.pop()
    if len(levels) >= 0x80:
        return structure
    return b"".join([structure[:4], bytes([len(levels)]), *fields[1:3], *(part for level in levels for part in level)])


def _number(varint: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(varint)))


def _merge(raw: sqlite3.Connection) -> bool:
    with writing(raw):
        raw.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", (_MERGED_PAGES,))
    return raw.total_changes < _MERGED_PAGES


def _free_pages(raw: sqlite3.Connection) -> bool:
    with writing(raw):
        ((free,),) = raw.execute("PRAGMA freelist_count")
        for _ in range(min(free, _FREED_PAGES)):  # Python takes one step of this pragma, which is one page.
            raw.execute("PRAGMA incremental_vacuum(1)").fetchall()
        ((left,),) = raw.execute("PRAGMA freelist_count")
    return not 0 < left < free


def _empty_log(raw: sqlite3.Connection) -> bool:
    raw.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # Most of the work, and it holds up no writer.
    raw.execute("PRAGMA busy_timeout = 50")  # What follows keeps the writer out while it waits.
    if raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
        raise _Blocked
    return True


def _wipe(raw: sqlite3.Connection, *, connect: Connect, descriptor: int, pages: list[int]) -> bool:
    """SQL cannot reach a page's unused room, so it is cleared in the file. No reader looks at those bytes."""
    with closing(connect()) as other:
        other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        with writing(raw):
            # Once the log is all in the file, and while nobody can add to it, SQLite has nothing to write there.
            ((busy, logged, copied),) = other.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if busy or logged != copied:
                raise _Blocked
            # A commit makes the writer drop its cache, from which it would write the old bytes again.
            ((version,),) = raw.execute("PRAGMA user_version")
            raw.execute(f"PRAGMA user_version = {version}")
            until, left = time.monotonic() + _WIPING_SECS, len(pages)
            while left and (left == len(pages) or time.monotonic() < until):
                for _, offset, length in _leftovers(descriptor, pages[left := left - 1], 1):
                    os.pwrite(descriptor, bytes(length), offset)
    del pages[left:]
    return not pages


def _page_size(descriptor: int) -> int:
    size = int.from_bytes(os.pread(descriptor, 2, 16))
    return 65536 if size == 1 else size


def _leftovers(descriptor: int, first: int, count: int) -> Iterator[tuple[int, int, int]]:
    """Each tree page that has bytes between its cell pointers and its cells: its number, their offset and length."""
    header, size = os.pread(descriptor, 100, 0), _page_size(descriptor)
    reserved, pages, has_maps = header[20], int.from_bytes(header[28:32]), any(header[52:56])
    map_span, lock_page = (size - reserved) // 5 + 1, _LOCK_BYTE // size + 1
    content = os.pread(descriptor, count * size, (first - 1) * size)
    for page, at in enumerate(range(0, len(content) - size + 1, size), first):
        kind, cells, end = struct.unpack_from(">BxxHH", content, at)
        # Any other page is a pointer map, or starts with a page's number, whose first byte is too low for a kind.
        is_map = has_maps and (page - (page == lock_page + 1 and (lock_page - 2) % map_span == 0) - 2) % map_span == 0
        if kind not in _TREE_HEADER_BYTES or kind << 24 <= pages or is_map:
            continue
        start, end = _TREE_HEADER_BYTES[kind] + 2 * cells, end or 65536
        if start < end <= size and content[at + start : at + end] != bytes(end - start):
            yield page, (page - 1) * size + start, end - start
