"""Which hubs are serving this store. The oldest live one leads: it sweeps, notifies and runs the bridges."""

from postbell.hub.core import chain
from postbell.hub.core.operation import Act
from postbell.hub.core.signals import hub_topic
from postbell.hub.jobs import jobs
from postbell.hub.runs import runs
from postbell.hub.sessions import sessions
from postbell.store.tables.audit import FactRow
from postbell.store.tables.runs import HubRow
from postbell.store.transaction import Transaction
from postbell.wire.errors import Conflict

BEAT_SECS = 2
LIVE_SECS = 6

_AUDIT_KEY = "audit key"


def join(act: Act, hub_id: str, *, alone: bool) -> None:
    """`alone` means that no other hub can be running, so what earlier ones left is certainly stale."""
    fingerprint = chain.key_fingerprint(act.audit_key)
    if (known := known_fingerprint(act.tx)) is None:
        act.tx.insert(FactRow, name=_AUDIT_KEY, value=fingerprint)
    elif known != fingerprint:
        raise wrong_audit_key()
    if alone:
        act.tx.execute("DELETE FROM hubs")
        act.tx.execute("DELETE FROM waits")
        sessions.end_local_runners(act)
    beat(act, hub_id)


def known_fingerprint(tx: Transaction) -> str | None:
    """Of the store's audit key. A store that no hub has served has none."""
    fact = tx.get(FactRow, _AUDIT_KEY)
    return fact.value if fact else None


def wrong_audit_key() -> Conflict:
    return Conflict(
        "This store's audit key is missing here, or is a different key. Copy audit.key from the home of the hub that "
        "made the store into this home, or set POSTBELL_AUDIT_KEY to its contents.",
        "wrong_audit_key",
    )


def any_live(tx: Transaction, now: float) -> bool:
    return any(abs(now - seen_at) < LIVE_SECS for seen_at in tx.column("SELECT seen_at FROM hubs"))


def beat(act: Act, hub_id: str) -> bool:
    """Say that this hub lives, and learn whether it leads."""
    hubs = act.tx.select(HubRow, "ORDER BY started_at, id")
    live = [hub for hub in hubs if abs(act.now - hub.seen_at) < LIVE_SECS]
    if not live:
        # Nobody could renew while no hub was listening, so everything gets one lease in which to speak up.
        runs.extend_leases(act)
        jobs.extend_leases(act)
    for hub in hubs:
        if hub not in live and hub.id != hub_id:
            _give_up_on(act, hub)
    me = next((hub for hub in hubs if hub.id == hub_id), None)
    if me not in live:
        # The seats of its waiting sessions may have lapsed meanwhile. Each looks again, and so keeps its own.
        act.tx.topics.add(hub_topic(hub_id))
    # A hub that was away goes to the back, so that it does not take the lead from the one that replaced it.
    behind_all = max([act.now, *(hub.started_at + 0.001 for hub in live)])
    if me is None:
        act.tx.insert(HubRow, id=hub_id, started_at=behind_all, seen_at=act.now)
        _expire_runner(act, hub_id, None)
    elif me not in live:
        act.tx.update(me, started_at=behind_all, seen_at=act.now)
    elif abs(act.now - me.seen_at) >= BEAT_SECS - 0.5:
        act.tx.update(me, seen_at=act.now)
    return not live or live[0].id == hub_id


def leave(act: Act, hub_id: str) -> None:
    act.tx.execute("DELETE FROM hubs WHERE id = :id", id=hub_id)
    act.tx.execute("DELETE FROM waits WHERE hub = :id", id=hub_id)


def _give_up_on(act: Act, hub: HubRow) -> None:
    """What it held ends soon, but not at once: after a database outage, the first hub back finds all others silent."""
    soon = act.now + LIVE_SECS
    act.tx.delete(hub)
    act.tx.execute("UPDATE waits SET until = :soon WHERE hub = :id AND until > :soon", soon=soon, id=hub.id)
    _expire_runner(act, hub.id, soon + act.settings.run_lease_secs)


def _expire_runner(act: Act, hub_id: str, at: float | None) -> None:
    """The session of a hub's own runner, which a hub that is killed cannot end."""
    own = "ended_at IS NULL AND kind = 'runner' AND run = :id"
    act.tx.execute(f"UPDATE sessions SET expires_at = :at WHERE {own}", at=at, id=hub_id)
