"""Stores with a history, whose audit verifies."""

import gc
import shutil
from contextlib import contextmanager

from benchmarks.history import PER_DAY, Work
from benchmarks.repeat import repeat_day
from postbell.compose.home import Home, open_database
from postbell.hub.core.capabilities import THE_HUB
from postbell.hub.core.operation import Act
from postbell.hub.core.settings import Settings
from postbell.store import schema, transfer
from postbell.store.sqlite import SQLite
from postbell.wire.base import DAY
from tests.harness import ThreadHub

OPEN_PER_AGENT = 5
UNHURRIED = {"escalate_after_secs": 1e7, "due_after_secs": 1e7}
"""Settings under which the open mail of a store that is kept does not escalate."""


def fill(home, messages, agents, until):
    """Days of closed work, the last of which ends at `until`, and then a few open tasks for each agent."""
    days, odd = divmod(messages - OPEN_PER_AGENT * agents, PER_DAY)
    with working(home, agents, until - days * DAY - 60) as (store, work):
        repeat_day(store, work, days - 1)
        work.chores(odd)
        work.day()
        work.act.now -= 60
        work.chores(OPEN_PER_AGENT * agents, finished=False)
        assert work.act.tx.value("SELECT count(*) FROM messages") == messages


@contextmanager
def working(home, agents, began):
    """A new team on SQLite. All its work is one transaction, with no journal."""
    hub = ThreadHub(home, now=began).start()
    try:
        hub.sweep()
    finally:
        hub.stop()
    settings = Settings(**UNHURRIED)
    with transfer.drafting(SQLite(home / "postbell.db")) as store, store.step() as tx:
        store.value("PRAGMA cache_size = -1000000")
        gc.disable()  # Rows make no cycles, and looking for some among so many is slow.
        try:
            yield store, Work(Act(tx, began, THE_HUB, settings, Home(home, settings).audit_key()), agents)
        finally:
            gc.enable()


def copy_to_postgres(source, home, url):
    """As `migrate-store`, but that it builds the indexes last, copies the words for search, and verifies nothing."""
    home.mkdir()
    for name in ("audit.key", "owner.token"):
        shutil.copy(source / name, home)
    schema.upgrade(target := open_database(url))
    with transfer.reading(SQLite(source / "postbell.db")) as old, transfer.writing(target) as new, new.step() as tx:
        indexes = tx.rows(
            "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = current_schema() "
            "AND indexname NOT IN (SELECT conname FROM pg_constraint)"
        )
        tx.execute(f"DROP INDEX {', '.join(name for name, _ in indexes)}")
        tx.execute("SET LOCAL maintenance_work_mem = '1GB'")
        for table in schema.tables_at(schema.revisions()[-1]).values():
            new.load(table, old.rows(table))
        for after in range(0, old.value("SELECT max(seq) FROM messages"), 50_000):
            with old.step() as reader, new.step() as writer:
                some = "SELECT rowid, words FROM search WHERE rowid > :after AND rowid <= :after + 50000"
                for seq, words in reader.rows(some, after=after):
                    writer.index(seq, words)
        for _, definition in indexes:
            tx.execute(definition)
    with target.open() as raw:
        raw.execute("VACUUM ANALYZE")  # As autovacuum would have, in the time that the history stands for.
