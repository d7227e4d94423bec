"""The hub's half of the runner protocol. The hub says which agent to start, never what to run."""

from collections.abc import Collection

from msgspec import structs

from postbell.hub import alerts, breakers, chain, doorbell, heartbeats, outputs, runs
from postbell.hub.capabilities import Capability
from postbell.hub.members import create_member
from postbell.hub.operation import Act, reads, to_json, writes
from postbell.hub.resume import resume_of
from postbell.hub.signals import runner_topic
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow, RunnerRow, RunRow
from postbell.wire.base import fold_name
from postbell.wire.errors import Conflict, Forbidden, Invalid, PostbellError
from postbell.wire.runs import (
    PROTOCOL,
    AgentSpec,
    Changes,
    EndRun,
    Order,
    Orders,
    Register,
    Registered,
    Renew,
    Renewed,
    Run,
    RunnerCall,
    Take,
    Watch,
)

_BETWEEN_CALLS_SECS = 10
_MAX_ORDERS = 50
_MAX_EVENTS_TO_SIFT = 5000


@writes(Capability.RUN, name="runner_register", routine=True)
def register(act: Act, request: Register) -> Registered:
    _arrive(act, request, request.running, 0)
    names, problems = [], {}
    for spec in request.agents:
        try:
            agent = _adopt(act, request.runner, spec)
        except PostbellError as error:
            problems[spec.name] = error.detail
            continue
        names.append(agent.name)
        if agent.problem:
            problems[spec.name] = agent.problem
    for name in {*served_by(act, request.runner)} - {*names}:
        _configure(act, act.tx.need(AgentRow, name), None, None, None)
    act.tx.topics.add(runner_topic(request.runner))
    return Registered(names, problems, act.settings.run_lease_secs)


@writes(Capability.RUN, name="runner_take", routine=True)
def take(act: Act, request: Take, first_look: bool) -> Orders:
    if first_look:
        _arrive(act, request, request.running, request.timeout_seconds)
    mine = {"runner": request.runner, "now": act.now}
    orders: list[Order] = []
    for agent in act.tx.select(AgentRow, f"WHERE runner = :runner AND startable AND {doorbell.IS_DUE}", **mine):
        if len(orders) < _MAX_ORDERS and act.caller.serves(agent.name) and (spec := breakers.spec_of(agent)):
            run = doorbell.queue(act, agent.name, "main", "mail")
            if doorbell.seat_is_free(act, agent.name) and breakers.may_start(act, agent, spec):
                orders.append(runs.start(act, run, agent, spec))
    ticks = (
        "JOIN agents ON agents.name = runs.agent "
        "WHERE agents.runner = :runner AND ended_at IS NULL AND kind = 'heartbeat' AND state = 'queued'"
    )
    for run in act.tx.select(RunRow, ticks, runner=request.runner)[:_MAX_ORDERS]:
        agent = act.tx.need(AgentRow, run.agent)
        if act.caller.serves(agent.name) and heartbeats.may_run(agent) and (spec := breakers.spec_of(agent)):
            orders.append(runs.start(act, run, agent, spec))
    return Orders(orders)


@writes(Capability.RUN, name="runner_renew", routine=True)
def renew(act: Act, request: Renew) -> Renewed:
    _require_protocol(request)
    stop = []
    for alive in request.runs:
        run = act.tx.get(RunRow, alive.run)
        if run is None or run.state != "running" or not _supervises(act, request, run):
            stop.append(alive.run)
            continue
        # Only the supervisor renews. Mail that did so would keep a dead run alive.
        act.tx.update(run, lease_until=act.now + act.settings.run_lease_secs, pid=alive.pid or run.pid)
        outputs.keep(act, run.id, alive.output)
    return Renewed(stop)


@writes(Capability.RUN, name="runner_end", routine=True)
def end_run(act: Act, request: EndRun) -> Run:
    _require_protocol(request)
    run = runs.find_run(act, request.run)
    if not _supervises(act, request, run):
        raise Forbidden(f"{run.id} was not started by this runner, so it cannot end it.")
    outputs.keep(act, run.id, request.output, request.last_text)
    results = {"exit_code": request.exit_code, **structs.asdict(request.usage)}
    if run.state == "running":
        return runs.view(act, runs.end(act, run, request.outcome, request.note, state=request.state, **results))
    return runs.view(act, act.tx.update(run, **results))


@reads(Capability.RUN, name="runner_watch")
def changes(act: Act, request: Watch) -> Changes:
    """The audit is the feed of changes: whatever alters an agent's work has an event."""
    _require_protocol(request)
    names, (seq, _) = served_by(act, request.runner), chain.head(act.tx)
    if request.after is not None and 0 <= seq - request.after <= _MAX_EVENTS_TO_SIFT:
        touched = act.tx.rows(
            "SELECT e.recipient AS subject, d.recipient, d.sender FROM audit_events e "
            "LEFT JOIN deliveries d ON d.seq = e.message_seq WHERE e.seq > :after AND e.action NOT IN :idle",
            after=request.after,
            idle=["ring", "denied", "session_open", "session_end", "run_start", "run_end"],
        )
        names = sorted({*names} & {name for row in touched for name in row})
    return Changes(seq, [resume_of(act, name) for name in names])


@reads(Capability.RUN, name="runner_take")
def agents_of(act: Act, request: RunnerCall) -> list[str]:
    return served_by(act, request.runner)


def served_by(act: Act, runner: str) -> list[str]:
    names = act.tx.column("SELECT name FROM agents WHERE runner = :runner", runner=runner)
    return [name for name in names if act.caller.serves(name)]


def depart(act: Act, runner_id: str) -> None:
    """A runner has hung up in the middle of a wait, as it does when it stops or dies."""
    if runner := act.tx.get(RunnerRow, runner_id):
        act.tx.update(runner, present_until=act.now)


def _require_protocol(request: RunnerCall) -> None:
    if request.protocol != PROTOCOL:
        raise Invalid(
            f"This hub speaks runner protocol {PROTOCOL}, not {request.protocol}. Install the same Postbell on both.",
            "unsupported_protocol",
        )


def _supervises(act: Act, request: RunnerCall, run: RunRow) -> bool:
    return run.runner == request.runner and act.caller.serves(run.agent)


def _arrive(act: Act, request: RunnerCall, running: Collection[str] | None, staying_secs: float) -> None:
    _require_protocol(request)
    until = act.now + staying_secs + _BETWEEN_CALLS_SECS
    if (runner := act.tx.get(RunnerRow, request.runner)) is None:
        act.tx.insert(RunnerRow, id=request.runner, present_until=until)
    else:
        act.tx.update(runner, present_until=max(until, runner.present_until))
    if running is not None:
        for run in act.tx.select(RunRow, f"WHERE {runs.RUNNING} AND runner = :runner", runner=request.runner):
            if run.id not in running and act.caller.serves(run.agent):
                runs.end(act, run, "lost", "Its runner no longer has its process.")


def _adopt(act: Act, runner: str, spec: AgentSpec) -> AgentRow:
    name = fold_name(spec.name)
    if not act.caller.serves(name):
        raise Forbidden(f"This runner's token does not cover {name}. Ask an admin for one whose scope names it.")
    member = act.tx.get(MemberRow, name) or create_member(act, name, "agent")
    if member.kind != "agent":
        raise Conflict(f"{name} is a {member.kind} on this team, not an agent. Rename the agent's folder.")
    if (agent := act.tx.need(AgentRow, name)).runner != runner and doorbell.runner_is_present(act, agent):
        raise Conflict(f"The runner {agent.runner} already has {name}. Stop that one, or remove the agent from it.")
    problem = spec.problem
    if spec.heartbeat and not problem:
        try:
            heartbeats.next_tick(act, spec.heartbeat)
        except Invalid as error:
            problem, spec = f"agent.toml of {name}: {error.detail}", structs.replace(spec, heartbeat=None)
    _configure(act, agent, runner, spec, problem)
    return act.tx.need(AgentRow, name)


def _configure(act: Act, agent: AgentRow, runner: str | None, spec: AgentSpec | None, problem: str | None) -> None:
    """Registering again with nothing changed keeps every deadline and count."""
    encoded = spec and to_json(spec)
    if (agent.runner, agent.spec, agent.problem) == (runner, encoded, problem):
        return
    before = breakers.spec_of(agent)
    startable = spec is not None and spec.runtime != "listen" and problem is None
    act.tx.update(agent, runner=runner, spec=encoded, startable=startable, problem=problem)
    if (before and before.heartbeat) != (heartbeat := spec.heartbeat if spec else None):
        heartbeats.replan(act, agent, heartbeat)
    act.record("agent_configure", recipient=agent.name, runner=runner, runtime=spec and spec.runtime, problem=problem)
    if problem != agent.problem:
        alerts.end_alert(act, f"config {agent.name}")
    if problem:
        text, remedy = f"{agent.name} cannot be started. {problem}", "The file is read again as soon as it is saved."
        alerts.raise_alert(act, f"config {agent.name}", "config", text, remedy, member=agent.name)
