"""A person stops a run."""

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, writes
from postbell.hub.gating import strikes
from postbell.hub.runs import runs
from postbell.hub.states import stops
from postbell.hub.waking import leads
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.runs import RunRow
from postbell.wire.errors import Conflict
from postbell.wire.runs import Run, StopRun


@writes(Capability.ADMINISTER, name="run_stop")
def stop_run(act: Act, run_id: str, request: StopRun) -> Run:
    """Its tasks are set aside, or the next run would take them straight up again."""
    run = runs.find_run(act, run_id)
    if run.state == "ended":
        raise Conflict(f"{run.id} has already ended as {run.outcome}, so there is nothing to stop.", "run_ended")
    if run.state == "queued":
        raise Conflict(
            f"{run.id} has not started. To keep it from starting, use `postbell agent pause {run.agent}`, "
            "or cancel its mail.",
            "run_queued",
        )
    why = f"{act.caller.member} stopped {run.id}" + (f" ({request.reason})." if request.reason else ".")
    run = stops.order(act, run, why)
    for task in _at_hand(act, run):
        strikes.set_aside(act, task, why)
    return runs.view(act, run)


def _at_hand(act: Act, run: RunRow) -> list[DeliveryRow]:
    claimed, lead = stops.claims_of(act, run), leads.of_run(act, run)
    return [*claimed, lead] if lead and lead.state == "pending" else claimed
