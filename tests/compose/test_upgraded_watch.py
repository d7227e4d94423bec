import contextlib
import gzip
import json
import shutil
import sqlite3

from postbell.wire.members import SessionQuery
from tests.compose.populate import STORES


def test_an_upgrade_restarts_a_heartbeat_that_failures_stopped_and_ends_a_token_that_outlived_its_run(
    make_hub, tmp_path
):
    kept, home = STORES / "0002", tmp_path / "home"
    home.mkdir()
    shutil.copy(kept / "audit.key", home)
    (home / "postbell.db").write_bytes(gzip.decompress((kept / "postbell.db.gz").read_bytes()))
    with contextlib.closing(sqlite3.connect(home / "postbell.db")) as store, store:
        store.execute(
            "UPDATE agents SET heartbeat_stopped = 'its last 3 ticks failed', tick_planned_at = 1 WHERE name = 'li'"
        )
        (opened,) = store.execute("SELECT id FROM sessions WHERE kind = 'heartbeat' AND ended_at IS NULL").fetchone()
        store.execute(
            "INSERT INTO audit_events (seq, at, action, member, session, detail, seals, hash) "
            "SELECT (SELECT max(seq) + 1 FROM audit_events), at, action, 'li', "
            "(SELECT session FROM runs WHERE ended_at IS NOT NULL), detail, seals, hash "
            "FROM audit_events WHERE action = 'session_open' AND detail LIKE ?",
            [f"%{opened}%"],
        )

    hub = make_hub(now=json.loads((kept / "expected.json").read_bytes())["now"])

    li = next(agent for agent in hub.owner.agents.list().items if agent.name == "li")
    assert li.heartbeat_stopped is None and li.next_tick_at
    live = hub.owner.sessions.list(SessionQuery(member="li")).items
    assert live and opened not in [session.id for session in live]
