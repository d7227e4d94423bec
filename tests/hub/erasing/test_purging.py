"""What SQLite leaves of deleted rows in a store of any size, and that clearing it harms nothing."""

import random
import sqlite3
from contextlib import closing

import pytest

from postbell.store.sqlite import SQLite
from tests.harness import files_holding


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "postbell.store.sqlite._PRAGMAS", ("journal_mode = WAL", "synchronous = 0", "secure_delete = 1")
    )
    store = SQLite(tmp_path / "store.db")
    store.take_over()
    store.moor()
    with closing(store.open()) as store.writer:
        store.writer.execute("CREATE VIRTUAL TABLE search USING fts5(words, tokenize=ascii, detail=none, columnsize=0)")
        yield store
    store.close()


def test_rows_that_moved_between_pages_leave_no_copy_although_writing_goes_on(store, monkeypatch):
    monkeypatch.setattr("postbell.store.purging._WIPING_SECS", 0.001)
    chance, writer = random.Random(1), store.writer
    rows = {key: f"{'kept' if key % 2 else 'hunter2'} {'y' * chance.randrange(200)}" for key in range(4000)}
    writer.executescript("CREATE TABLE mail (key INTEGER PRIMARY KEY, text); BEGIN")

    def put(key, text):
        rows[key] = text
        writer.execute("INSERT INTO mail VALUES (?, ?) ON CONFLICT DO UPDATE SET text = excluded.text", (key, text))

    for key, text in rows.items():
        put(key, text)
    for key in chance.sample(range(4000), 2000):
        put(key, rows[key] + "z" * chance.randrange(600))
    put(-1, b"\r\x05\x00\x00\x00\x0f\xff\x02" * 700_000)  # Over 5 MB, which looks like the start of a page.
    for key in range(0, 4000, 2):
        put(key, "")
    writer.execute("COMMIT")
    writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert files_holding(store.path.parent, "hunter2")

    def touch_every_page():
        writer.execute("BEGIN")
        for key in range(1, 4000, 6):
            put(key, rows[key].swapcase())
        writer.execute("COMMIT")

    for _ in store.purge():
        touch_every_page()
    assert files_holding(store.path.parent, "hunter2") == []
    with closing(store.open()) as reader:
        assert reader.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert dict(reader.execute("SELECT * FROM mail")) == rows


@pytest.mark.parametrize("others", [0, 3000])
def test_the_search_index_forgets_a_word_at_every_purge_and_does_not_grow(store, others):
    """SQLite 3.40 would call it corrupt after 1,000 purges, which is six weeks of `keep_days`."""
    index = "INSERT OR REPLACE INTO search (rowid, words) VALUES (?, ?)"
    store.writer.execute(index, (100, " ".join(f"w{number}" for number in range(others))))
    for seq in range(1, 25):
        store.writer.execute(index, (seq, "zhunter2"))
        store.writer.execute(index, (seq, "erased"))
        list(store.purge())
        assert files_holding(store.path.parent, "hunter2") == []
    ((structure,),) = store.writer.execute("SELECT block FROM search_data WHERE id = 10")
    assert len(structure) < 60
    store.writer.execute("INSERT INTO search (search) VALUES ('integrity-check')")
    assert store.writer.execute("SELECT count(*) FROM search('erased')").fetchall() == [(24,)]


def test_a_reader_that_needs_the_log_holds_the_purge_up_and_keeps_its_view(store):
    store.writer.execute("INSERT INTO search (rowid, words) VALUES (1, 'hunter2')")
    with closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM search")
        store.writer.execute("DELETE FROM search")
        steps = store.purge()
        assert len([*zip(range(7), steps, strict=False)]) == 7
        assert reader.execute("SELECT * FROM search").fetchall() == [("hunter2",)]
    list(steps)
    assert files_holding(store.path.parent, "hunter2") == []
