"""A run's lead task: which it is, whether the run has moved it, and what comes after it."""

from collections.abc import Sequence

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.mail import attempts
from postbell.hub.states import breakers
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.errors import Conflict, Invalid

_NOTES_NAMED = 5
_STOP = "Nothing else is for this run. Stop now."


def choose(agent: AgentRow, due: Sequence[DeliveryRow]) -> DeliveryRow | None:
    """The most urgent task. A trial run is there to test the agent, so it takes the task least likely to fail it."""
    tasks = [delivery for delivery in due if delivery.kind == "task"]
    return min(
        tasks, key=lambda task: (agent.on_trial and task.strikes, task.rank, task.strikes, task.seq), default=None
    )


def of_run(act: Act, run: RunRow) -> DeliveryRow | None:
    seq = run.lead and act.tx.value("SELECT seq FROM messages WHERE id = :id", id=run.lead)
    return act.tx.get(DeliveryRow, seq, run.agent) if seq else None


@reads(Capability.READ, name="show")
def lead_id(act: Act) -> str:
    """What a call means that names no message."""
    if (run := _callers_run(act)) is None or run.lead is None:
        raise Invalid("This session has no lead task, so the call needs `id`. `inbox` lists the ids.")
    return run.lead


def has_small_model(act: Act) -> bool:
    """Whether the caller is a main run, on a [main] or [[fallback]] whose model is a small one."""
    run = _callers_run(act)
    if run is None or run.kind != "main" or not (spec := breakers.spec_of(act.tx.need(AgentRow, run.agent))):
        return False
    return [spec.small_model, *(way.small_model for way in spec.fallbacks)][run.fallback :][:1] == [True]


def note_move(act: Act, delivery: DeliveryRow) -> None:
    if (run := _callers_run(act)) and run.moved != "lead":
        act.tx.update(run, moved="lead" if run.lead == delivery.message else "other")


def is_new_progress(act: Act, delivery: DeliveryRow, note: str) -> bool:
    """Any earlier note counts as a repeat, since a run that starts over writes the same series again."""
    if delivery.progress is None or note == delivery.progress:
        return delivery.progress is None
    return all(note not in attempt.progress for attempt in attempts.of_task(act, delivery.seq, delivery.recipient))


def require_allowed(act: Act, message: MessageRow) -> None:
    if message.kind == "task" and (run := _bound_run(act)) and message.id != run.lead:
        own = f"only on {run.lead}" if run.lead else "on no task"
        raise Conflict(f"This run works {own}. Leave {message.id}: it gets a run of its own.", "one_task")


def what_is_next(act: Act) -> str:
    """For a session that has just closed something, so that it need not ask."""
    run = _callers_run(act)
    waiting = act.tx.rows(
        "SELECT message, kind, sender FROM deliveries WHERE recipient = :me AND closed_at IS NULL "
        "AND starts_at <= :now AND (state || '' = 'pending' OR holder = :session) ORDER BY rank, seq LIMIT 50",
        me=act.caller.member,
        session=act.caller.session,
        now=act.now,
    )
    if run and any(row.message == run.lead for row in waiting):
        return f"Your task {run.lead} is still open. Finish that next."
    if waiting and run and run.lead and has_small_model(act):  # It may have no tool to read more mail with.
        return _STOP
    if notes := [row.message for row in waiting if row.kind == "note"][:_NOTES_NAMED]:
        return f"Next, show and then close with done each of these notes: {', '.join(notes)}."
    if not waiting or _bound_run(act):
        return _STOP if run else "Nothing else is pending."
    task = f"Next is task {waiting[0].message} from {waiting[0].sender}."
    return f"{task} Stop now to be woken with it, or show and claim it by its id." if run else task


def _callers_run(act: Act) -> RunRow | None:
    return act.tx.get(RunRow, act.caller.run) if act.caller.run else None


def _bound_run(act: Act) -> RunRow | None:
    run = _callers_run(act)
    spec = breakers.spec_of(act.tx.need(AgentRow, run.agent)) if run else None
    return run if spec and spec.one_task else None
