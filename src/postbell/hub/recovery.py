"""What a store needs before it is served again, after it was restored from a backup or moved."""

from dataclasses import replace

from postbell.hub import jobs, runs, sessions, words
from postbell.hub.capabilities import Capability
from postbell.hub.operation import Act
from postbell.store.tables.mail import MessageRow
from postbell.store.tables.runs import RunRow
from postbell.wire.jobs import EndJob

_MESSAGES_PER_STEP = 1000
_CHARS_PER_STEP = 4_000_000


def index_after(act: Act, seq: int) -> tuple[int, int]:
    """Put the next few messages in the search index, which no backup holds. Returns the last seq, and how many."""
    sizes = f"SELECT seq, length(body) AS size FROM messages WHERE seq > :seq ORDER BY seq LIMIT {_MESSAGES_PER_STEP}"
    last, room = seq, _CHARS_PER_STEP
    for row in act.tx.rows(sizes, seq=seq):
        last, room = row.seq, room - row.size
        if room < 0:
            break
    within = "WHERE seq > :seq AND seq <= :last"
    recipients: dict[int, list[str]] = {}
    for row in act.tx.rows(f"SELECT seq, recipient FROM deliveries {within}", seq=seq, last=last):
        recipients.setdefault(row.seq, []).append(row.recipient)
    messages = act.tx.select(MessageRow, f"{within} ORDER BY seq", seq=seq, last=last)
    for message in messages:
        act.tx.index(message.seq, words.indexed(message, recipients.get(message.seq, ())))
    return last, len(messages)


def after_restore(act: Act, taken_at: str, anchor: str, flaws: int) -> tuple[str, int]:
    """Returns the owner's new token, and how many sessions ended.

    A token that was revoked after the backup would otherwise work again, so none survives.
    """
    act.record("restore", taken_at=taken_at, anchor=anchor, flaws=flaws or None)
    live = act.tx.column("SELECT id FROM sessions WHERE ended_at IS NULL ORDER BY created_at")
    for run in act.tx.select(RunRow, f"WHERE {runs.RUNNING}"):
        runs.end(act, run, "stopped", "The store was restored from a backup that was taken while it ran.")
    overseer = act.by(replace(act.caller, capabilities=frozenset({Capability.ADMINISTER})))
    note = "The store was restored from a backup that was taken while it ran. Check its work before you retry it."
    for job in act.tx.rows("SELECT id, seen_at - started_at AS secs FROM jobs WHERE status = 'running'"):
        jobs.end_job.run(overseer, job.id, EndJob("died", duration_secs=job.secs, note=note))
    for session_id in live:
        sessions.end_session(act, session_id, "the store was restored")
    for table in ("hubs", "waits", "runners", "logins"):
        act.tx.execute(f"DELETE FROM {table}")
    return sessions.owner_token(act, None), len(live)


def after_move(act: Act, flaws: int) -> None:
    """Nothing was lost, so tokens and claims carry on."""
    act.record("migrate_store", flaws=flaws or None)
    sessions.end_local_runners(act)
    for table in ("hubs", "waits"):
        act.tx.execute(f"DELETE FROM {table}")


def drive_bridges(act: Act) -> list[str]:
    return act.tx.column("SELECT name FROM bridges WHERE kind = 'drive' ORDER BY name")
