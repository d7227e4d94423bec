"""What a store needs before it is served again, after it was restored from a backup, moved or upgraded."""

from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act
from postbell.hub.mail import words
from postbell.hub.runs import runs
from postbell.hub.sessions import sessions
from postbell.hub.states import stops
from postbell.store.tables.audit import FactRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.runs import RunRow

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
    deliveries: dict[int, list[DeliveryRow]] = {}
    for delivery in act.tx.select(DeliveryRow, within, seq=seq, last=last):
        deliveries.setdefault(delivery.seq, []).append(delivery)
    messages = act.tx.select(MessageRow, f"{within} ORDER BY seq", seq=seq, last=last)
    for message in messages:
        words.index(act, message, deliveries.get(message.seq, ()))
    return last, len(messages)


def renew_index(act: Act) -> bool:
    """Index a few more of the messages that an earlier release indexed its own way. Returns whether any may be left."""
    name = f"indexed in format {words.FORMAT}"
    reached = fact.value if (fact := act.tx.get(FactRow, name)) else "0"
    if reached == "all":
        return False
    last, count = index_after(act, int(reached))
    act.tx.put(FactRow, name, value=str(last) if count else "all")
    return bool(count)


def after_restore(act: Act, taken_at: str, anchor: str, flaws: int) -> tuple[str, int]:
    """Returns the owner's new token, and how many sessions ended.

    A token that was revoked after the backup would otherwise work again, so none survives but those of jobs, which may
    still be running. Such a token reaches only its own job, and the lease reports a job that stays silent.
    """
    act.record(Action.RESTORE, taken_at=taken_at, anchor=anchor, flaws=flaws or None)
    live = act.tx.column(
        "SELECT id FROM sessions WHERE ended_at IS NULL AND id NOT IN "
        "(SELECT job_session FROM jobs WHERE status = 'running' OR presumed_dead) ORDER BY created_at"
    )
    for run in act.tx.select(RunRow, f"WHERE {stops.RUNNING}"):
        runs.end(act, run, "stopped", "The store was restored from a backup that was taken while it ran.")
    for session_id in live:
        sessions.end_session(act, session_id, "the store was restored")
    for table in ("hubs", "waits", "runners", "logins"):
        act.tx.execute(f"DELETE FROM {table}")
    return sessions.owner_token(act, None), len(live)


def after_move(act: Act, flaws: int) -> None:
    """Nothing was lost, so tokens and claims carry on."""
    act.record(Action.MIGRATE_STORE, flaws=flaws or None)
    sessions.end_local_runners(act)
    for table in ("hubs", "waits"):
        act.tx.execute(f"DELETE FROM {table}")
