"""A run's life in the hub: it takes the seat with a token of its own, and gives both up however it ends."""

from typing import Any

from postbell.hub import breakers, doorbell, heartbeats, outputs
from postbell.hub.capabilities import Capability
from postbell.hub.ids import fold_id
from postbell.hub.members import member_filter, self_unless_admin
from postbell.hub.operation import Act, reads, to_json
from postbell.hub.paging import Where, newest_first
from postbell.hub.resume import resume_of
from postbell.hub.sessions import caller_of, create_session, end_session
from postbell.hub.views import names_in, when, word
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import Page
from postbell.wire.errors import NotFound
from postbell.wire.mail import Ring
from postbell.wire.runs import AgentSpec, Order, Run, RunLog, RunQuery, Usage

RUNNING = "ended_at IS NULL AND state = 'running'"

_LISTED_MESSAGES = 50


def start(act: Act, run: RunRow, agent: AgentRow, spec: AgentSpec) -> Order:
    """The caller is the runner, and has checked the seat and the budget in this transaction."""
    session, token = create_session(act, agent.name, run.kind, run=run.id)
    ring, limit = Ring([]), spec.max_run_secs
    if run.kind == "main":
        act.tx.update(agent, idle_runs=agent.idle_runs + 1)
        ring = doorbell.ring(act.by(caller_of(act, session)), doorbell.due_for(act, agent.name))
    elif spec.heartbeat:
        limit = spec.heartbeat.max_run_secs
    lease = act.settings.run_lease_secs
    act.tx.update(
        run,
        state="running",
        messages=to_json(ring.messages),
        started_at=act.now,
        runner=agent.runner,
        session=session.id,
        lease_until=act.now + lease,
        deadline=act.now + limit + lease,
    )
    act.record("run_start", recipient=agent.name, run=run.id, kind=run.kind, cause=run.cause, runner=agent.runner)
    return Order(run.id, agent.name, word(run.kind), token, run.cause, ring, resume_of(act, agent.name), limit, lease)


def end(act: Act, run: RunRow, outcome: str, note: str | None, *, state: str | None = None, **results: Any) -> RunRow:
    run = act.tx.update(run, state="ended", ended_at=act.now, lease_until=None, outcome=outcome, note=note, **results)
    act.record("run_end", recipient=run.agent, run=run.id, outcome=outcome, exit_code=run.exit_code)
    if run.session:
        end_session(act, run.session, f"{run.id} ended as {outcome}")
    spec = breakers.spec_of(act.tx.need(AgentRow, run.agent))
    if run.kind == "heartbeat":
        heartbeats.after_run(act, run.agent, outcome, note, state)
    else:
        if outcome in ("lost", "stopped"):
            doorbell.ring_again(act, run.agent, names_in(run.messages))
        # A webhook is answered before its agent has had time to act, so only escalation can judge it.
        handed_on = outcome == "succeeded" and spec is not None and spec.runtime == "webhook"
        breakers.after_main_run(act, run.agent, counts=not handed_on and outcome != "stopped")
    if spec:
        breakers.within_cost(act, act.tx.need(AgentRow, run.agent), spec)
    return run


def reap(act: Act) -> None:
    """Only running runs have leases, so a queued one is never reaped."""
    for run in act.tx.select(RunRow, f"WHERE {RUNNING} AND (lease_until <= :now OR deadline <= :now)", now=act.now):
        if (run.lease_until or 0) <= act.now:
            end(act, run, "lost", "Its runner stopped saying that it lives.")
        else:
            end(act, run, "timed_out", "It ran past its maximum duration.")


def extend_leases(act: Act) -> None:
    until = act.now + act.settings.run_lease_secs
    act.tx.execute(f"UPDATE runs SET lease_until = :until WHERE {RUNNING} AND lease_until < :until", until=until)


@reads(Capability.OVERSEE)
def list_runs(act: Act, query: RunQuery) -> Page[Run]:
    where = Where().equal(agent=member_filter(act, query.agent), kind=query.kind, state=query.state)
    if query.state in ("queued", "running"):
        where.add("ended_at IS NULL")
    return newest_first(act.tx, RunRow, "queued_at", where, query, lambda run: view(act, run))


@reads(Capability.OVERSEE)
def show_run(act: Act, run_id: str) -> Run:
    return view(act, _readable(act, run_id))


@reads(Capability.OVERSEE)
def run_logs(act: Act, run_id: str) -> RunLog:
    run = _readable(act, run_id)
    return RunLog(run.id, word(run.state), *outputs.kept(act, run.id))


def find_run(act: Act, run_id: str) -> RunRow:
    if run := act.tx.get(RunRow, fold_id(run_id)):
        return run
    raise NotFound(f"There is no run {run_id[:64]!r}. `postbell run list` shows them.", "unknown_run")


def _readable(act: Act, run_id: str) -> RunRow:
    run = find_run(act, run_id)
    self_unless_admin(act, run.agent)
    return run


def view(act: Act, run: RunRow) -> Run:
    messages = names_in(run.messages)
    if run.state == "queued" and run.kind == "main":
        messages = [delivery.message for delivery in doorbell.due_for(act, run.agent)]
    return Run(
        id=run.id,
        agent=run.agent,
        kind=word(run.kind),
        state=word(run.state),
        cause=run.cause,
        messages=messages[:_LISTED_MESSAGES],
        queued_at=when(run.queued_at),
        started_at=when(run.started_at),
        ended_at=when(run.ended_at),
        runner=run.runner,
        session=run.session,
        pid=run.pid,
        outcome=word(run.outcome),
        exit_code=run.exit_code,
        note=run.note,
        usage=Usage(run.input_tokens, run.output_tokens, run.cost_usd),
    )
