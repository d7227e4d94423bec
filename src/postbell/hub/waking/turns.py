"""A runner has only so many runs going at once. The others stay queued, and start in the order that they came."""

from postbell.hub.core.operation import Act
from postbell.hub.waking import seats
from postbell.store.tables.runs import AgentRow

_GOING = "SELECT count(*) FROM runs WHERE ended_at IS NULL AND state = 'running' AND runner = :runner"


def room(act: Act, runner: str, own_limit: int | None) -> float:
    """How many more it may start. A runner's own limit takes the place of the hub's."""
    limit = act.settings.max_parallel_runs if own_limit is None else own_limit
    return limit - int(act.tx.value(_GOING, runner=runner)) if limit else float("inf")


def waits_its_turn(act: Act, agent: AgentRow) -> bool:
    """It has ignored no ring, and its run is still queued while its runner is busy with other agents."""
    own = "SELECT state FROM runs WHERE agent = :name AND kind = 'main' AND ended_at IS NULL"
    if not agent.startable or act.tx.column(own, name=agent.name) != ["queued"] or not seats.is_free(act, agent.name):
        return False
    ignored = "SELECT 1 FROM deliveries WHERE recipient = :name AND ring_at IS NOT NULL AND rings > 0 LIMIT 1"
    return bool(act.tx.value(_GOING, runner=agent.runner)) and not act.tx.value(ignored, name=agent.name)
