"""The level-triggered doorbell.

Nothing is queued here. An agent is due a ring whenever a pending delivery's `ring_at` has passed and its
breaker is closed, so there is no wake event to lose, or to merge into a run that has died.
"""

from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import new_id
from postbell.hub.core.operation import Act, writes
from postbell.hub.states import breakers, transitions
from postbell.hub.waking import rests, seats
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.runs import AgentRow, RunRow, WaitRow
from postbell.wire.mail import Ring

IS_DUE = (
    "agents.breaker IS NULL AND agents.resting_until IS NULL AND "
    "EXISTS (SELECT 1 FROM deliveries WHERE deliveries.recipient = agents.name AND ring_at <= :now)"
)
"""SQL: this row of `agents` is due a ring."""

_MAX_NAMED = 1000
_BETWEEN_WAITS_SECS = 2
_TO_ANSWER_SECS = 5


def due_for(act: Act, member: str) -> list[DeliveryRow]:
    # Sorted here: ORDER BY would tempt the planner to walk the whole inbox rather than just what is due.
    due = act.tx.select(DeliveryRow, "WHERE recipient = :member AND ring_at <= :now", member=member, now=act.now)
    return sorted(due, key=lambda delivery: (delivery.rank, delivery.seq))


def ring(act: Act, due: list[DeliveryRow]) -> Ring:
    """Record one attempt to wake the caller, a main session, and put the next one off."""
    member, ring_id = act.caller.member, new_id("ring-")
    for delivery in due[:_MAX_NAMED]:
        act.record(Action.RING, delivery, ring=ring_id, run=act.caller.run)
    transitions.count_ring(act, member)
    if agent := act.tx.get(AgentRow, member):
        act.tx.update(agent, last_ring_at=act.now)
        breakers.note_depth(act, member, max(delivery.depth for delivery in due))
    return Ring([delivery.message for delivery in due[:_MAX_NAMED]], len(due))


@writes(Capability.WORK, name="wait", routine=True)
def listen(act: Act, wait_id: str, hub_id: str, seconds: float) -> Ring:
    """One look by a waiting main session: take the ring if one is due, and hold the seat either way."""
    member = act.caller.member
    due = due_for(act, member)
    if due and (agent := act.tx.get(AgentRow, member)):
        working = seats.working_sessions(act, member)
        if agent.breaker or (working and act.caller.session not in working):
            due = []
    # The seat outlasts the call for a moment, so that no run starts between a ring and its claim.
    until = act.now + (_TO_ANSWER_SECS if due else seconds + _BETWEEN_WAITS_SECS)
    if (wait := act.tx.get(WaitRow, wait_id)) is None:
        act.tx.insert(WaitRow, id=wait_id, member=member, session=act.caller.session, hub=hub_id, until=until)
    elif abs(wait.until - until) > 1:
        act.tx.update(wait, until=until)
    if not due:
        return Ring([])
    unqueue(act, member)
    return ring(act, due)


def stop_listening(act: Act, wait_id: str) -> None:
    if wait := act.tx.get(WaitRow, wait_id):
        act.tx.delete(wait)
        act.signal_change(wait.member)


def route(act: Act) -> None:
    """The sweep's part: keep exactly one queued run for each due agent, and nudge whoever can take a ring."""
    rests.wake_rested(act)
    due = act.tx.column(f"SELECT name FROM agents WHERE startable AND {IS_DUE}", now=act.now)
    queued = act.tx.column("SELECT agent FROM runs WHERE ended_at IS NULL AND kind = 'main' AND state = 'queued'")
    for name in {*due} - {*queued}:
        queue(act, name, "main", "mail")
    for name in {*queued} - {*due}:
        unqueue(act, name)
    waiting = act.tx.column(
        "SELECT DISTINCT member FROM waits WHERE "
        "EXISTS (SELECT 1 FROM deliveries WHERE deliveries.recipient = waits.member AND ring_at <= :now)",
        now=act.now,
    )
    act.signal_change(*due, *waiting, *rests.trials_due(act))
    act.tx.execute("DELETE FROM waits WHERE until <= :now", now=act.now)


def open_run(act: Act, agent: str, kind: str, state: str) -> RunRow | None:
    clause = "WHERE agent = :agent AND kind = :kind AND state = :state AND ended_at IS NULL"
    return act.tx.first(RunRow, clause, agent=agent, kind=kind, state=state)


def queue(act: Act, agent: str, kind: str, cause: str) -> RunRow:
    """The agent's one queued run of this kind. It has no process, so nothing can die under it."""
    return open_run(act, agent, kind, "queued") or act.tx.insert(
        RunRow, id=new_id("run-"), agent=agent, kind=kind, state="queued", cause=cause, queued_at=act.now
    )


def unqueue(act: Act, agent: str, kind: str = "main") -> None:
    if run := open_run(act, agent, kind, "queued"):
        act.tx.delete(run)
