"""The pools that a runner's pools.toml declares."""

from collections.abc import Sequence

from postbell.hub.alerts import alerts
from postbell.hub.core import members
from postbell.hub.core.operation import Act
from postbell.store.tables.members import MemberRow
from postbell.store.tables.pools import PoolRow
from postbell.wire.base import fold_name
from postbell.wire.errors import Conflict, Forbidden, PostbellError
from postbell.wire.runner_protocol import PoolSpec, Register

FILE = "pools.toml"


def declare(act: Act, request: Register) -> dict[str, str]:
    """Returns the file's problem, by its name. A pool that has a mistake, or has left the file, stays as it was."""
    problems = [request.pools_problem] if request.pools_problem else _apply(act, request.runner, request.pools)
    cause = f"config pools {request.runner}"
    if not problems:
        alerts.end_alert(act, cause)
        return {}
    text = " ".join(problems[:5])
    alerts.raise_alert(act, cause, "config", text, f"Correct {FILE}. Until then, those pools stay as they were.")
    return {FILE: text}


def _apply(act: Act, runner: str, specs: Sequence[PoolSpec]) -> list[str]:
    problems = []
    for spec in specs:
        try:
            _adopt(act, runner, spec)
        except PostbellError as error:
            problems.append(f"{FILE}, [{spec.name}]: {error.detail}")
    for pool in act.tx.select(PoolRow, "WHERE runner = :runner", runner=runner):
        if pool.name not in (fold_name(spec.name) for spec in specs):
            act.tx.update(pool, runner=None)
    return problems


def _adopt(act: Act, runner: str, spec: PoolSpec) -> None:
    name, agents = fold_name(spec.name), members.agents_named(act, spec.members)
    if not all(map(act.caller.serves, (name, *agents))):
        raise Forbidden("This runner's token must cover the pool and each of its agents. Ask an admin for one.")
    member = act.tx.get(MemberRow, name) or members.create_member(act, name, "pool")
    members.active_member(act, name)
    if member.kind != "pool":
        raise Conflict(f"The team already has a {member.kind} named {name}. Give the pool another name.")
    act.tx.update(member, description=spec.description)
    members.fill_pool(act, name, agents, runner)
