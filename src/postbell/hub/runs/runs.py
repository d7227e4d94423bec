"""A run's life in the hub: it takes the seat with a token of its own, and gives both up however it ends."""

from typing import Any

from postbell.hub.core import chain
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import member_filter, self_unless_admin
from postbell.hub.core.operation import Act, reads, to_json
from postbell.hub.core.paging import Where, find, newest_first
from postbell.hub.core.views import as_literal, names_in, view_of
from postbell.hub.gating import reviews, strikes
from postbell.hub.mail.inbox import message_view
from postbell.hub.runs import heartbeats, outputs
from postbell.hub.sessions.sessions import caller_of, create_session, end_session
from postbell.hub.states import breakers, transitions
from postbell.hub.states.stops import RUNNING
from postbell.hub.waking import doorbell, leads, rests
from postbell.hub.work.resume import resume_of, work_of
from postbell.store.tables.mail import MessageRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import Page
from postbell.wire.mail import Ring
from postbell.wire.runner_protocol import AgentSpec, Order
from postbell.wire.runs import Run, RunLog, RunQuery, Usage

_LISTED_MESSAGES = 50


def start(act: Act, run: RunRow, agent: AgentRow, spec: AgentSpec) -> Order:
    """The caller is the runner, and has checked the seat and the budget in this transaction."""
    session, token = create_session(act, agent.name, run.kind, run=run.id)
    ring, limit, lead = Ring([]), spec.max_run_secs, None
    fallback = 0
    if run.kind == "main":
        due = doorbell.due_for(act, agent.name)
        if fallback := rests.fallback_due(act, agent, spec) if due else rests.begin_trial(act, agent):
            limit = spec.fallbacks[fallback - 1].max_run_secs
        lead = leads.choose(agent, due)
        if due := sorted(due, key=lambda delivery: delivery is not lead):
            ring = doorbell.ring(act.by(caller_of(act, session)), due)
    elif spec.heartbeat:
        limit = spec.heartbeat.max_run_secs
    lease = act.settings.run_lease_secs
    way = spec.fallbacks[fallback - 1] if fallback else spec
    engine: dict[str, Any] = {"runtime": way.runtime, "model": way.model} if run.kind == "main" else {}
    act.tx.update(
        run,
        state="running",
        messages=to_json(ring.messages),
        lead=lead and lead.message,
        fallback=fallback,
        started_at=act.now,
        since=chain.head(act.tx)[0],
        runner=agent.runner,
        session=session.id,
        lease_until=act.now + lease,
        deadline=act.now + limit + lease,
        **engine,
    )
    act.record(
        Action.RUN_START,
        recipient=agent.name,
        run=run.id,
        kind=run.kind,
        cause=run.cause,
        runner=agent.runner,
        **engine,
    )
    order = Order(
        run.id, agent.name, as_literal(run.kind), token, run.cause, ring, resume_of(act, agent.name), limit, lease
    )
    order.fallback = fallback
    order.erased_notes = heartbeats.erased_notes(agent) if run.kind == "heartbeat" else None
    order.bridged_folders = act.tx.column("SELECT location FROM bridges WHERE kind = 'folder'")
    if lead:
        order.lead = message_view(act.by(caller_of(act, session)), act.tx.need(MessageRow, lead.seq))
        order.work = work_of(act, lead)
    return order


def end(
    act: Act,
    run: RunRow,
    outcome: str,
    note: str | None,
    *,
    state: str | None = None,
    retry_at: float | None = None,
    **results: Any,
) -> RunRow:
    reviews.after_run(act, run.id, None, None)
    if run.stopping:  # Whatever it made of its dead token is no failure.
        outcome, note = "stopped", f"{run.stopping} {note}" if outcome == "lost" else run.stopping
        results["trouble"] = None
    run = act.tx.update(run, state="ended", ended_at=act.now, lease_until=None, outcome=outcome, note=note, **results)
    act.record(Action.RUN_END, recipient=run.agent, run=run.id, outcome=outcome, exit_code=run.exit_code)
    if run.session:
        end_session(act, run.session, f"{run.id} ended as {outcome}")
    spec = breakers.spec_of(act.tx.need(AgentRow, run.agent))
    if run.kind == "heartbeat":
        heartbeats.after_run(act, run, state, retry_at)
    else:
        if outcome in ("lost", "stopped"):
            transitions.ring_again(act, run.agent, names_in(run.messages))
        handed_on = outcome == "succeeded" and spec is not None and spec.hands_on
        strikes.after_run(act, run, handed_on=handed_on)
        rests.after_run(act, run, retry_at)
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
    where.add("queued_at >= :since", since=query.since and query.since.timestamp())
    if query.state in ("queued", "running"):
        where.add("ended_at IS NULL")
    return newest_first(act.tx, RunRow, "queued_at", where, query, lambda run: view(act, run))


@reads(Capability.OVERSEE)
def show_run(act: Act, run_id: str) -> Run:
    return view(act, _readable(act, run_id))


@reads(Capability.OVERSEE)
def run_logs(act: Act, run_id: str) -> RunLog:
    run = _readable(act, run_id)
    return RunLog(run.id, as_literal(run.state), *outputs.kept(act, run.id))


def find_run(act: Act, run_id: str) -> RunRow:
    return find(act.tx, RunRow, run_id, "run", "`postbell run list` shows them.")


def _readable(act: Act, run_id: str) -> RunRow:
    run = find_run(act, run_id)
    self_unless_admin(act, run.agent)
    return run


def view(act: Act, run: RunRow) -> Run:
    messages = names_in(run.messages)
    if run.state == "queued" and run.kind == "main":
        messages = [delivery.message for delivery in doorbell.due_for(act, run.agent)]
    return view_of(
        Run, run, messages=messages[:_LISTED_MESSAGES], usage=Usage(run.input_tokens, run.output_tokens, run.cost_usd)
    )
