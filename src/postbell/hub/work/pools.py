"""A pool's task goes to one free member, by reassignment.

`follow` ends every write, so no road by which a member becomes free or a task ready can forget to hand it over.
"""

from collections.abc import Iterable, Sequence

from postbell.hub.core import members
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, writes
from postbell.hub.gating import reviewers
from postbell.hub.mail.messages import deliveries_of, get_message
from postbell.hub.states import stops, transitions
from postbell.hub.waking import doorbell, seats, turns
from postbell.hub.work import directing
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.mail import Ring

_PER_STEP = 50
_READY = "ring_at IS NOT NULL AND starts_at <= :now"


def follow(act: Act) -> None:
    """Only the pools that this write has touched are looked at. A runner's call may be its return."""
    touched = act.tx.scratch.pop("touched", set()) | {act.caller.member}
    by_runner = act.caller.kind == "runner"
    if concerned := [name for name, agents in members.pools(act).items() if by_runner or touched & {name, *agents}]:
        _hand_over(act.by_hub(), concerned)


def hand_over(act: Act) -> None:
    """The sweep's part, for what only the passing of time has changed."""
    if everyone := members.pools(act):
        _hand_over(act.by_hub(), [*everyone])


@writes(Capability.WORK, name="wait", routine=True)
def listen(act: Act, wait_id: str, hub_id: str, seconds: float) -> Ring:
    """As `doorbell.listen`. An agent that has only now begun to wait may be just who a pool was waiting for."""
    ring = doorbell.listen.run(act, wait_id, hub_id, seconds)
    if ring.messages or not any(act.caller.member in agents for agents in members.pools(act).values()):
        return ring
    follow(act)
    return doorbell.listen.run(act, wait_id, hub_id, seconds)


def is_moving(act: Act, waiting: DeliveryRow) -> bool:
    """Whether a member that could take this is at work, resting, or waiting for its runner to have room."""
    for name in members.pools(act)[waiting.recipient]:
        agent = act.tx.need(AgentRow, name)
        condition = seats.condition(act, agent, seats.taken(act, name).get(name))
        answered = (agent.last_answer_at or 0) > act.now - act.settings.escalate_after_secs
        at_work = condition in ("running", "connected", "resting") or (answered and not seats.obstacle(agent))
        if (at_work or turns.waits_its_turn(act, agent)) and _may_take(act, waiting, name):
            return True
    return False


def _hand_over(act: Act, names: Sequence[str]) -> None:
    rosters = members.pools(act)
    free, stopped, busy = _standing(act, {agent for name in names for agent in rosters[name]})
    # A member that is free here may have work waiting in its other pools, which could be more urgent.
    names = [name for name, agents in rosters.items() if name in names or free.keys() & {*agents}]
    for task in _ready(act, names, [*stopped, *busy]) if free else ():
        if task.recipient in busy and not _can_leave_its_author(act, task):
            continue
        pool = task.pool or task.recipient
        able = [name for name in rosters[pool] if name in free and _may_take(act, task, name)]
        if able:
            # Whoever has had it before comes last, and whoever has been idle longest comes first.
            name = min(able, key=lambda name: (act.tx.get(DeliveryRow, task.seq, name) is not None, free[name]))
            how = stopped.get(task.recipient, "busy")
            why = f"{task.recipient} is {how}, so {pool} gave" if task.pool else f"{pool} gave"
            _give(act, task, name, f"{why} it to {name}.", pool)
            del free[name]
        if not free:
            break
    _forward_replies(act, names)
    act.tx.scratch.pop("touched", None)


def _standing(act: Act, names: Iterable[str]) -> tuple[dict[str, float], dict[str, str], set[str]]:
    """Those that are free, with when they were last rung; those that have stopped, with how; and those at work."""
    free: dict[str, float] = {}
    stopped: dict[str, str] = {}
    busy: set[str] = set()
    taken = seats.taken(act)
    agents = act.tx.select(AgentRow, "WHERE name IN :names", names=[*names])
    for agent in agents:
        if (seat := taken.get(agent.name)) and seat.by != "wait":
            busy.add(agent.name)
            continue
        condition = seats.condition(act, agent, seat)
        if condition in ("idle", "connected"):
            own = f"SELECT 1 FROM deliveries WHERE recipient = :name AND {_READY} AND kind = 'task' LIMIT 1"
            if not act.tx.value(own, name=agent.name, now=act.now):
                free[agent.name] = agent.last_ring_at or 0
        # An agent that listens for itself is unreachable between two waits, which is when it works.
        elif condition != "unreachable" or agent.startable:
            stopped[agent.name] = (
                "stopped by its breaker" if condition == "breaker_open" else condition.replace("_", " ")
            )
    return free, stopped, busy


def _ready(act: Act, pools: Sequence[str], agents: Sequence[str]) -> Iterable[DeliveryRow]:
    """What waits in these pools, and what they gave to these agents. Most urgent, then oldest, first."""
    waiting = (
        f"WHERE recipient IN :inboxes AND {_READY} AND kind = 'task' AND coalesce(pool, recipient) IN :pools "
        f"AND (rank, seq) >= (:rank, :seq) ORDER BY rank, seq LIMIT {_PER_STEP}"
    )
    rank = seq = 0
    while True:
        step = act.tx.select(
            DeliveryRow, waiting, inboxes=[*pools, *agents], pools=[*pools], now=act.now, rank=rank, seq=seq
        )
        yield from (task for task in step if not _may_have_acted_once(act, task))
        if len(step) < _PER_STEP:
            return
        rank, seq = step[-1].rank, step[-1].seq + 1


def _can_leave_its_author(act: Act, task: DeliveryRow) -> bool:
    """It has come back to an agent that is at other work, and that cannot have started on it again."""
    runs = [run for run in stops.running(act, task.recipient) if run.kind == "main"]
    if task.attempt == 1 or task.claimed_at is not None or any(run.lead == task.message for run in runs):
        return False
    if task.rung_at is not None and not (runs and reviewers.spec(act, task.recipient).one_task):
        return False
    # A second author could leave a pool that reviews it with nobody who may.
    rosters = members.pools(act)
    reviewing = {agent for name in reviewers.of_task(act, task.seq) for agent in rosters.get(name, ())}
    return reviewing.isdisjoint(rosters[task.pool or ""])


def _may_have_acted_once(act: Act, task: DeliveryRow) -> bool:
    began = task.pool is not None and (task.started or task.rung_at is not None)
    return began and bool(act.tx.need(MessageRow, task.seq).once)


def _may_take(act: Act, task: DeliveryRow, name: str) -> bool:
    earlier = act.tx.get(DeliveryRow, task.seq, name)
    return (earlier is None or earlier.reassigned_to is not None) and reviewers.may_hold(act, task.seq, name)


def _give(act: Act, old: DeliveryRow, name: str, reason: str, pool: str | None) -> None:
    kept = {"due": old.due, "depth": old.depth, "redirects": old.redirects, "strikes": old.strikes, "pool": pool}
    directing.pass_on(act, act.tx.need(MessageRow, old.seq), old, name, reason, None, **kept)


def _forward_replies(act: Act, pools: Sequence[str]) -> None:
    """A reply to a task that waits in a pool goes where the task goes."""
    notes = "WHERE recipient IN :pools AND ring_at IS NOT NULL AND kind = 'note'"
    for note in act.tx.select(DeliveryRow, notes, pools=[*pools]):
        task = get_message(act, act.tx.need(MessageRow, note.seq).reply_to or "")
        current = [row for row in deliveries_of(act, task.seq) if row.closed_at is None] if task else []
        if any(row.recipient == note.recipient for row in current):
            continue
        names = [row.recipient for row in current if act.tx.get(DeliveryRow, note.seq, row.recipient) is None]
        if names:
            _give(act, note, names[0], f"It follows its task to {names[0]}.", None)
        else:
            transitions.withdraw(act, note, "The task that it is about has left the pool.")
