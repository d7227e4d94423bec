"""The level-triggered doorbell, and the main seat.

Nothing is queued here. An agent is due a ring whenever a pending delivery's `ring_at` has passed and its
breaker is closed, so there is no wake event to lose, or to merge into a run that has died.
"""

from postbell.hub import breakers
from postbell.hub.capabilities import Capability
from postbell.hub.ids import new_id
from postbell.hub.operation import Act, writes
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow, RunnerRow, RunRow, WaitRow
from postbell.wire.mail import Ring

IS_DUE = (
    "agents.breaker IS NULL AND "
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
        act.record("ring", delivery, ring=ring_id, run=act.caller.run)
    act.tx.execute(
        "UPDATE deliveries SET rings = rings + 1, rung_at = coalesce(rung_at, :now), ring_at = :now + "
        "CASE WHEN rings > 20 OR :first * (1 << rings) > :longest THEN :longest ELSE :first * (1 << rings) END "
        "WHERE recipient = :member AND ring_at <= :now",
        member=member,
        now=act.now,
        first=float(act.settings.ring_backoff_secs),
        longest=float(max(act.settings.ring_backoff_max_secs, act.settings.ring_backoff_secs)),
    )
    if agent := act.tx.get(AgentRow, member):
        act.tx.update(agent, last_ring_at=act.now)
        breakers.note_depth(act, member, max(delivery.depth for delivery in due))
    return Ring([delivery.message for delivery in due[:_MAX_NAMED]], len(due))


def ring_again(act: Act, member: str, message_ids: list[str]) -> None:
    """Make these due now, if they are still pending."""
    act.tx.execute(
        "UPDATE deliveries SET ring_at = :now "
        "WHERE recipient = :member AND ring_at > :now AND starts_at <= :now AND message IN :ids",
        member=member,
        now=act.now,
        ids=message_ids,
    )
    act.touch(member)


def working_sessions(act: Act, agent: str) -> list[str]:
    """The sessions that hold the seat by working: a live main run's, or else those with a claim."""
    in_run = (
        "SELECT session FROM runs WHERE agent = :agent AND kind = 'main' AND state = 'running' AND ended_at IS NULL"
    )
    claiming = "SELECT holder FROM deliveries WHERE recipient = :agent AND lease_until > :now"
    return act.tx.column(in_run, agent=agent) or act.tx.column(claiming, agent=agent, now=act.now)


def seat_is_free(act: Act, agent: str) -> bool:
    waiting = "SELECT 1 FROM waits WHERE member = :agent AND until > :now"
    return not (working_sessions(act, agent) or act.tx.value(waiting, agent=agent, now=act.now))


@writes(Capability.WORK, name="wait", routine=True)
def listen(act: Act, wait_id: str, hub_id: str, seconds: float) -> Ring:
    """One look by a waiting main session: take the ring if one is due, and hold the seat either way."""
    member = act.caller.member
    due = due_for(act, member)
    if due and (agent := act.tx.get(AgentRow, member)):
        working = working_sessions(act, member)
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
        act.touch(wait.member)


def route(act: Act) -> None:
    """The sweep's part: keep exactly one queued run for each due agent, and nudge whoever can take a ring."""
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
    act.touch(*due, *waiting)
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


def runner_is_present(act: Act, agent: AgentRow) -> bool:
    runner = act.tx.get(RunnerRow, agent.runner) if agent.runner else None
    return runner is not None and runner.present_until > act.now


def why_unwakeable(act: Act, member: MemberRow, message_kind: str) -> str | None:
    name = member.name
    if member.kind == "human":
        if message_kind == "note" or name == act.caller.member or act.settings.urls_for(name):
            return None
        return f"{name} has no notification channel, so will see this only on looking. An admin can set notify_urls."
    agent = act.tx.need(AgentRow, name)
    if agent.breaker:
        return f"{name} is not being woken: {agent.breaker_reason}. It is kept until `postbell agent unpause {name}`."
    if agent.startable and runner_is_present(act, agent):
        return None
    attended = (
        "SELECT 1 FROM waits WHERE member = :name "
        "UNION ALL SELECT 1 FROM deliveries WHERE recipient = :name AND lease_until IS NOT NULL LIMIT 1"
    )
    if act.tx.hint(attended, name=name):
        return None
    if agent.problem:
        return f"Nothing can wake {name} now: {agent.problem}"
    if agent.startable:
        return (
            f"Nothing can wake {name} now: its runner is not connected. It is kept, and rung when the runner is back."
        )
    return (
        f"Nothing can wake {name} now: it has no runtime, and no main session is in `postbell wait`. "
        "It is kept, and escalated if nobody takes it."
    )
