"""Telling a run to stop. Its token dies at once, but it keeps the seat until its runner says that it is gone."""

from collections.abc import Sequence

from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act
from postbell.hub.core.signals import runner_topic
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.runs import RunRow

RUNNING = "ended_at IS NULL AND state = 'running'"


def order(act: Act, run: RunRow, why: str) -> RunRow:
    """`why` is a sentence that names who did it. The first order stands."""
    if run.stopping or run.state != "running":
        return run
    act.record(Action.RUN_STOP, recipient=run.agent, run=run.id, reason=why)
    act.tx.topics.add(runner_topic(run.runner or ""))
    return act.tx.update(run, stopping=why)


def running(act: Act, agent: str) -> list[RunRow]:
    return act.tx.select(RunRow, f"WHERE agent = :agent AND {RUNNING}", agent=agent)


def claims_of(act: Act, run: RunRow) -> list[DeliveryRow]:
    held = "WHERE recipient = :agent AND lease_until IS NOT NULL AND holder = :session"
    return act.tx.select(DeliveryRow, held, agent=run.agent, session=run.session)


def after_withdrawal(act: Act, tasks: Sequence[DeliveryRow], how: str) -> None:
    """`tasks` are as they were before they were cancelled or reassigned. A run is never stopped for its own act."""
    cause = act.instigator or act.caller
    agents = [*{task.recipient for task in tasks}]
    for run in act.tx.select(RunRow, f"WHERE agent IN :agents AND {RUNNING}", agents=agents):
        if run.id == cause.run or run.kind != "main":
            continue
        for task in (task for task in tasks if task.recipient == run.agent):
            if task.holder == run.session or (run.lead == task.message and not claims_of(act, run)):
                order(act.by(cause), run, f"{cause.member} {how} {task.message}.")
                break
