"""What tells a run's `done` from that of a session opened by hand."""

from typing import Any

from postbell.hub.core.operation import Act
from postbell.store.tables.members import SessionRow
from postbell.store.tables.runs import RunRow


def run_behind(act: Act, session_id: str | None) -> dict[str, Any]:
    """For an event's detail. It is empty if the session is no run's."""
    run_id = act.tx.need(SessionRow, session_id).run
    run = act.tx.get(RunRow, run_id) if run_id else None
    return {"run": run.id, "runtime": run.runtime, "model": run.model} if run else {}
