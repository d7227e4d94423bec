"""Who holds an agent's main seat, and why an agent cannot start."""

from typing import Literal, NamedTuple

from postbell.hub.alerts import addresses
from postbell.hub.core.members import pools
from postbell.hub.core.operation import Act
from postbell.hub.core.views import span
from postbell.hub.waking import rests
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow, RunnerRow
from postbell.wire.team import Condition

_HOLDERS = (
    "SELECT agent, 'run' AS way, id, session FROM runs "
    "WHERE kind = 'main' AND state = 'running' AND ended_at IS NULL {0} "
    "UNION ALL SELECT recipient, 'claim', holder, holder FROM deliveries WHERE lease_until > :now {1} "
    "UNION ALL SELECT member, 'wait', session, session FROM waits WHERE until > :now {2}"
)
_PRECEDENCE = ("run", "claim", "wait")


class Seat(NamedTuple):
    """`holder` is the id of the run, or of one of the `sessions`."""

    by: Literal["run", "claim", "wait"]
    holder: str
    sessions: list[str]


def taken(act: Act, name: str | None = None) -> dict[str, Seat]:
    """By agent, for one or for all. A live main run holds the seat, or else claims do, or else waits."""
    only = (f"AND {column} = :name" if name else "" for column in ("agent", "recipient", "member"))
    rows = act.tx.rows(_HOLDERS.format(*only), name=name, now=act.now)
    seats: dict[str, Seat] = {}
    for agent, by, holder, session in sorted(rows, key=lambda row: _PRECEDENCE.index(row.way)):
        if (seat := seats.setdefault(agent, Seat(by, holder, []))).by == by:
            seat.sessions.append(session)
    return seats


def is_free(act: Act, name: str) -> bool:
    return not taken(act, name)


def working_sessions(act: Act, name: str) -> list[str]:
    seat = taken(act, name).get(name)
    return seat.sessions if seat and seat.by != "wait" else []


def obstacle(agent: AgentRow, kind: str = "main") -> Condition | None:
    """Why no run of this kind may start, even with the seat free and a runner at hand."""
    if agent.breaker == "paused":
        return "paused"
    if agent.breaker == "daily_cost" or (agent.breaker and kind == "main"):
        return "breaker_open"
    if agent.problem is not None:
        return "misconfigured"
    return "resting" if agent.resting_until and kind == "main" else None


def condition(act: Act, agent: AgentRow, seat: Seat | None) -> Condition:
    if (stopped := obstacle(agent)) == "resting" and (rest := rests.in_force(act, agent)):
        return "signed_out" if rest.trouble == "signed_out" else stopped
    if stopped:
        return stopped
    if seat:
        return "running" if seat.by == "run" else "connected"
    return "idle" if has_runner(act, agent) else "unreachable"


def has_runner(act: Act, agent: AgentRow) -> bool:
    return bool(agent.startable) and runner_is_present(act, agent)


def runner_is_present(act: Act, agent: AgentRow) -> bool:
    runner = act.tx.get(RunnerRow, agent.runner) if agent.runner else None
    return runner is not None and runner.present_until > act.now


def why_unwakeable(act: Act, member: MemberRow, message_kind: str) -> str | None:
    """A warning for whoever has just written to this member."""
    name = member.name
    if member.kind == "human":
        if message_kind == "note" or name == act.caller.member or addresses.for_mail(act, name):
            return None
        return f"{name} has no notification channel, so will see this only on looking. See `postbell notify`."
    if member.kind == "pool":
        agents = pools(act)[name]
        if not all(why_unwakeable(act, act.tx.need(MemberRow, each), message_kind) for each in agents):
            return None
        return f"Nothing can wake any agent of {name} now ({', '.join(agents)}). It waits there until one is free."
    agent = act.tx.need(AgentRow, name)
    if (stopped := obstacle(agent)) in ("paused", "breaker_open"):
        return f"{name} is not being woken: {agent.breaker_reason}. It is kept until `postbell agent unpause {name}`."
    if not stopped and has_runner(act, agent):
        return None
    # Looser than `taken`, so that a group of sends can share one answer.
    attended = (
        "SELECT 1 FROM waits WHERE member = :name "
        "UNION ALL SELECT 1 FROM deliveries WHERE recipient = :name AND lease_until IS NOT NULL LIMIT 1"
    )
    if act.tx.hint(attended, name=name):
        return None
    if stopped == "resting" and (rest := rests.in_force(act, agent)):
        return f"{name} rests for another {span(rest.until - act.now)}, and its mail is kept. {rest.cause}"
    if stopped == "misconfigured":
        return f"Nothing can wake {name} now: {agent.problem}"
    if agent.startable:
        return (
            f"Nothing can wake {name} now: its runner is not connected. It is kept, and rung when the runner is back."
        )
    return (
        f"Nothing can wake {name} now: it has no runtime, and no main session is in `postbell wait`. "
        "It is kept, and escalated if nobody takes it."
    )
