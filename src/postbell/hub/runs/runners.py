"""The hub's half of the runner protocol. The hub says which agent to start, never what to run."""

from collections.abc import Collection

from msgspec import structs

from postbell.hub.alerts import alerts
from postbell.hub.core import chain
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import create_member
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.signals import runner_topic
from postbell.hub.gating import reviews
from postbell.hub.runs import declared_pools, heartbeats, outputs, runs
from postbell.hub.states import breakers, stops, transitions
from postbell.hub.waking import doorbell, rests, seats, turns
from postbell.hub.work import landing, pools
from postbell.hub.work.resume import resume_of
from postbell.store.tables.audit import FactRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow, RunnerRow, RunRow
from postbell.wire.base import fold_name
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Conflict, Forbidden, Invalid, PostbellError
from postbell.wire.runner_protocol import (
    PROTOCOL,
    AgentSpec,
    Changes,
    EndRun,
    Erased,
    Order,
    Orders,
    Recheck,
    Rechecked,
    Register,
    Registered,
    Renew,
    Renewed,
    RunnerCall,
    Take,
    Watch,
)
from postbell.wire.runs import Run

_BETWEEN_CALLS_SECS = 10
_MAX_ORDERS = 50
_MAX_ERASED = 10_000
_ERASED_TASK = "erased task "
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
    problems |= declared_pools.declare(act, request)
    return Registered(names, problems, act.settings.run_lease_secs)


@writes(Capability.RUN, name="runner_take", routine=True)
def take(act: Act, request: Take, first_look: bool) -> Orders:
    if first_look:
        _arrive(act, request, request.running, request.timeout_seconds)
        pools.follow(act)  # Its agents may have been unreachable until now.
    mine = {"runner": request.runner, "now": act.now}
    due = act.tx.column(f"SELECT name FROM agents WHERE runner = :runner AND startable AND {doorbell.IS_DUE}", **mine)
    ticks = (
        "JOIN agents ON agents.name = runs.agent "
        "WHERE agents.runner = :runner AND ended_at IS NULL AND kind = 'heartbeat' AND state = 'queued'"
    )
    queued = [doorbell.queue(act, name, "main", "mail") for name in due if act.caller.serves(name)]
    untried = [name for name in rests.trials_due(act, request.runner) if name not in due and act.caller.serves(name)]
    queued += [doorbell.queue(act, name, "main", "sign-in trial") for name in untried if seats.is_free(act, name)]
    queued += [run for run in act.tx.select(RunRow, ticks, runner=request.runner) if act.caller.serves(run.agent)]
    room = min(turns.room(act, request.runner, request.max_parallel_runs), _MAX_ORDERS)
    orders: list[Order] = []
    for run in sorted(queued, key=lambda run: run.queued_at):
        if len(orders) >= room:
            break
        agent = act.tx.need(AgentRow, run.agent)
        if seats.obstacle(agent, run.kind) or (spec := breakers.spec_of(agent)) is None:
            continue
        if run.kind != "main" or (seats.is_free(act, agent.name) and breakers.may_start(act, agent, spec)):
            orders.append(runs.start(act, run, agent, spec))
    told = f"SELECT id FROM runs WHERE {stops.RUNNING} AND runner = :runner AND stopping IS NOT NULL"
    stop = {*act.tx.column(told, runner=request.runner)} & {*request.running} - {*request.stopping}
    return Orders(orders, sorted(stop))


@writes(Capability.RUN, name="runner_renew", routine=True)
def renew(act: Act, request: Renew) -> Renewed:
    _require_protocol(request)
    stop = []
    for alive in request.runs:
        run = act.tx.get(RunRow, alive.run)
        if run is None or run.state != "running" or not _supervises(act, request, run):
            stop.append(alive.run)
            continue
        if run.stopping:
            stop.append(run.id)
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
    if outputs.is_erased(act, run.id):
        state = heartbeats.reworded(request.state, lambda _: ERASED)
        ended = _end(act, run, structs.replace(request, note=request.note and ERASED, state=state))
        return structs.replace(ended, note=ERASED) if run.kind == "heartbeat" else ended
    outputs.keep(act, run.id, request.output, request.last_text)
    return _end(act, run, request)


def _end(act: Act, run: RunRow, request: EndRun) -> Run:
    results = {"exit_code": request.exit_code, **structs.asdict(request.usage)}
    if run.state == "running":
        if request.change or request.rejected:
            reviews.after_run(act, run.id, request.change, request.rejected)
        results["trouble"] = "limited" if request.outcome == "limited" else request.trouble
        retry_at = request.retry_at.timestamp() if request.retry_at else None
        ended = runs.end(act, run, request.outcome, request.note, state=request.state, retry_at=retry_at, **results)
        return runs.view(act, ended)
    return runs.view(act, act.tx.update(run, **results))


@writes(Capability.RUN, name="runner_recheck", routine=True)
def recheck(act: Act, request: Recheck) -> Rechecked:
    _require_protocol(request)
    name = fold_name(request.agent)
    return Rechecked(landing.release(act, name) if name in served_by(act, request.runner) else 0)


@reads(Capability.RUN, name="runner_watch")
def changes(act: Act, request: Watch) -> Changes:
    """The audit is the feed of changes: whatever alters an agent's work has an event."""
    _require_protocol(request)
    names, (seq, _) = served_by(act, request.runner), chain.head(act.tx)
    erased = None
    if chain.last_erasure(act.tx) > (request.after or 0):
        erased = _erased(act, names)
    elif request.after is not None and 0 <= seq - request.after <= _MAX_EVENTS_TO_SIFT:
        touched = act.tx.rows(
            "SELECT e.recipient AS subject, d.recipient, d.sender FROM audit_events e "
            "LEFT JOIN deliveries d ON d.seq = e.message_seq WHERE e.seq > :after AND e.action NOT IN :idle",
            after=request.after,
            idle=["ring", "denied", "session_open", "session_end", "run_start", "run_end"],
        )
        names = sorted({*names} & {name for row in touched for name in row})
    return Changes(seq, [resume_of(act, name) for name in names], erased)


def drop_work_on(act: Act, task: str) -> None:
    """From the next `erase` event on, runners are told to delete its branches."""
    act.tx.put(FactRow, _ERASED_TASK + task, value=str(act.now))


def _erased(act: Act, agents: list[str]) -> Erased:
    jobs = f"SELECT id FROM jobs WHERE summary = :erased ORDER BY started_at DESC LIMIT {_MAX_ERASED}"
    tasks = f"SELECT name FROM facts WHERE name LIKE :any ORDER BY value DESC LIMIT {_MAX_ERASED}"
    return Erased(
        act.tx.column(jobs, erased=ERASED),
        [name.removeprefix(_ERASED_TASK) for name in act.tx.column(tasks, any=f"{_ERASED_TASK}%")],
        {name: state for name in agents if (state := heartbeats.erased_notes(act.tx.need(AgentRow, name)))},
    )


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


def retire(act: Act, name: str) -> None:
    """The agent has been removed, so nothing may start it or wait for it."""
    _configure(act, act.tx.need(AgentRow, name), None, None, None)
    act.tx.update(act.tx.need(AgentRow, name), breaker=None, breaker_reason=None, on_trial=False)
    for kind in ("main", "heartbeat"):
        doorbell.unqueue(act, name, kind)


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
        for run in act.tx.select(RunRow, f"WHERE {stops.RUNNING} AND runner = :runner", runner=request.runner):
            if run.id not in running and act.caller.serves(run.agent):
                runs.end(act, run, "lost", "Its runner no longer has its process.")


def _adopt(act: Act, runner: str, spec: AgentSpec) -> AgentRow:
    name = fold_name(spec.name)
    if not act.caller.serves(name):
        raise Forbidden(f"This runner's token does not cover {name}. Ask an admin for one whose scope names it.")
    member = act.tx.get(MemberRow, name) or create_member(act, name, "agent")
    if member.removed_at is not None:
        raise Conflict(f"{name} was removed from the team. Delete its folder, or rename it.", "member_removed")
    if member.kind != "agent":
        raise Conflict(f"{name} is a {member.kind} on this team, not an agent. Rename the agent's folder.")
    if (agent := act.tx.need(AgentRow, name)).runner != runner and seats.runner_is_present(act, agent):
        raise Conflict(f"The runner {agent.runner} already has {name}. Stop that one, or remove the agent from it.")
    if spec.description:
        act.tx.update(member, description=spec.description)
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
    act.record(
        Action.AGENT_CONFIGURE, recipient=agent.name, runner=runner, runtime=spec and spec.runtime, problem=problem
    )
    if spec and not spec.problem:
        _note_models(act, agent, before, spec)
    rests.forget(act, agent.name)
    if problem != agent.problem:
        alerts.end_alert(act, f"config {agent.name}")
    if agent.problem and startable:
        transitions.ring_again(act, agent.name)
    if problem:
        text, remedy = f"{agent.name} cannot be started. {problem}", "Its mail is kept until that is mended."
        alerts.raise_alert(act, f"config {agent.name}", "config", text, remedy, member=agent.name)


def _note_models(act: Act, agent: AgentRow, before: AgentSpec | None, spec: AgentSpec) -> None:
    """Against the last valid file, so that a change is not hidden by a spell with a broken one or none."""

    def in_words(spec: AgentSpec) -> str:
        return ", then ".join(rests.label(spec, way) for way in range(len(spec.fallbacks) + 1))

    earlier = agent.models or (in_words(before) if before and not before.problem else None)
    if earlier not in (None, now := in_words(spec)):
        act.record(Action.MODEL_CHANGE, recipient=agent.name, before=earlier, after=now)
    act.tx.update(act.tx.need(AgentRow, agent.name), models=now)
