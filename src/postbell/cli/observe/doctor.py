"""`doctor`: test the hub, each agent's doorbell and each workspace, by using them."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import click
from msgspec import Struct, field

from postbell.cli.completion import member_names
from postbell.cli.meter import meter
from postbell.cli.output import emit, fields, plural, say, table
from postbell.cli.start.status import say_confinement
from postbell.cli.times import duration, span
from postbell.client import Client
from postbell.wire.audit import AuditQuery
from postbell.wire.base import fold_name
from postbell.wire.errors import Conflict, Invalid, NotFound, PostbellError
from postbell.wire.team import Agent
from postbell.workspace.agents import default_agents
from postbell.workspace.config import config_file, load_agent
from postbell.workspace.lint import Finding, lint

Stage = Literal["stored", "rung", "claimed"]

_POLL_SECS = 0.25
_ANSWERS = frozenset(("claim", "done", "block", "fail"))
_CANARY = "`postbell doctor` is testing that your doorbell works. Mark this note done. Nothing else is needed."


class Canary(Struct):
    """`seconds` is how long it took to get as far as `reached`."""

    agent: str
    message: str
    reached: Stage = "stored"
    seconds: float = 0
    problem: str | None = None


class Workspace(Struct):
    agent: str
    path: str
    findings: list[Finding]


class Checkup(Struct):
    ok: bool = False
    hub: str | None = None
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    confined_by: dict[str, str | None] = field(default_factory=dict)
    canaries: list[Canary] = field(default_factory=list)
    workspaces: list[Workspace] = field(default_factory=list)
    billed_to: dict[str, list[str]] = field(default_factory=dict)


@click.command()
@click.argument("names", nargs=-1, metavar="[AGENT]...", shell_complete=member_names)
@click.option("--timeout", type=duration, default="30s", show_default=True, help="How long to wait for claims.")
@click.option(
    "--agents",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The agents folder to lint. By default, the one that `up` last used.",
)
def doctor(names: tuple[str, ...], timeout: float, agents: Path | None) -> None:
    """Send each agent a canary note and say how far it got: stored, rung, claimed. Also lint the workspaces.

    A canary wakes its agent as any mail does, so it costs one run. Exits 1 if anything needs fixing.
    """
    wanted = set(map(fold_name, names))
    checkup = Checkup()
    try:
        _check_hub(checkup, wanted, timeout)
    except PostbellError as error:
        checkup.problems.append(error.detail)
    _check_workspaces(checkup, wanted, agents or default_agents())
    checkup.ok = not _trouble_count(checkup)
    emit(checkup, lambda: _describe(checkup))
    if not checkup.ok:
        raise SystemExit(1)


def _check_hub(checkup: Checkup, wanted: set[str], timeout: float) -> None:
    client = Client(retries=1)
    try:
        client.health()
    except PostbellError as error:
        if error.code != "alerts_unsent":
            raise
        checkup.problems.append(error.detail)
    me, status = client.whoami(), client.status()
    checkup.hub, checkup.warnings = client.url, status.warnings
    if status.alerts:
        checkup.warnings.append(f"The hub has {plural(status.alerts, 'open alert')}. See `postbell alerts`.")
    agents = {fold_name(agent.name): agent for agent in status.agents}
    if unknown := wanted - set(agents):
        raise NotFound(f"There is no agent {min(unknown)!r}. The agents are: {', '.join(agents) or 'none'}.")
    checkup.confined_by = {one.name: one.confined_by for name, one in agents.items() if not wanted or name in wanted}
    checkup.billed_to = {name: agents[name].billed_to for name in sorted(wanted or agents) if agents[name].billed_to}
    # Nobody is rung for their own mail.
    tested = [agent for name, agent in agents.items() if agent.name != me.member and (not wanted or name in wanted)]
    try:
        for agent in tested:
            sent = client.send(agent.name, "Doorbell test", _CANARY, kind="note")
            checkup.canaries.append(Canary(agent.name, sent.id))
        _follow(client, [one for one in checkup.canaries if not _obstacle(agents[fold_name(one.agent)])], timeout)
        for canary in checkup.canaries:
            _read_trail(client, canary)
        latest = {agent.name: agent for agent in client.status().agents}
        for canary in checkup.canaries:
            canary.problem = _diagnose(canary, latest[canary.agent], timeout)
    finally:
        for canary in checkup.canaries:
            with suppress(Conflict):  # It is closed already.
                client.cancel(canary.message, reason="The doorbell test is over.")


def _follow(client: Client, canaries: list[Canary], timeout: float) -> None:
    """Waits for each to be closed and not only claimed, so that no agent finds its canary cancelled under it."""
    deadline = time.monotonic() + timeout
    waiting = canaries
    with meter("Waiting for agents to answer") as advance:
        while waiting and time.monotonic() < deadline:
            advance(len(canaries) - len(waiting), len(canaries))
            time.sleep(_POLL_SECS)
            waiting = [canary for canary in waiting if not _read_trail(client, canary)]


def _read_trail(client: Client, canary: Canary) -> bool:
    """Record how far the audit says the canary got, and return whether its agent is through with it."""
    events = client.audit.list(AuditQuery(message=canary.message)).items
    rings = [event for event in events if event.action == "ring"]
    answers = [event for event in events if event.action in _ANSWERS and event.session_kind == "main"]
    if furthest := answers or rings:
        canary.reached = "claimed" if answers else "rung"
        canary.seconds = round((furthest[0].at - events[0].at).total_seconds(), 3)
    return any(event.action != "claim" for event in answers)


def _obstacle(agent: Agent) -> str | None:
    """What keeps an agent from being rung, however long one waits."""
    if agent.condition == "misconfigured":
        return agent.problem
    if agent.breaker:
        return f"Its rings are held ({agent.breaker}). Resume them with `postbell agent unpause {agent.name}`."
    if agent.resting_until:
        return f"It is resting. {agent.resting_cause} `postbell agent unpause {agent.name}` tries it at once."
    if not agent.reachable:
        return "Nothing can wake it. Start its runner, or have a main session run `postbell wait`."
    return None


def _diagnose(canary: Canary, agent: Agent, timeout: float) -> str | None:
    if canary.reached == "claimed":
        return None
    if canary.reached == "rung":
        return f"No main session answered within {span(timeout)}. See `postbell run list --agent {agent.name}`."
    busy = f"It is busy: {agent.seat} holds its main seat. Try again later, or raise --timeout."
    return _obstacle(agent) or (busy if agent.seat else f"No ring came within {span(timeout)}. See the hub's log.")


def _check_workspaces(checkup: Checkup, wanted: set[str], agents: Path) -> None:
    for folder in sorted(agents.glob("[!.]*")):
        if not config_file(folder) or (wanted and fold_name(folder.name) not in wanted):
            continue
        try:
            config = load_agent(folder)
            # A workspace that is not there yet is made by the agent's first run.
            findings = lint(config.workspace, config.main.runtime) if config.workspace.exists() else []
            checkup.workspaces.append(Workspace(config.name, str(config.workspace), findings))
        except Invalid as error:
            if all(canary.problem != error.detail for canary in checkup.canaries):
                checkup.problems.append(error.detail)


def _trouble_count(checkup: Checkup) -> int:
    unanswered = sum(canary.problem is not None for canary in checkup.canaries)
    return len(checkup.problems) + unanswered + sum(len(workspace.findings) for workspace in checkup.workspaces)


def _describe(checkup: Checkup) -> None:
    findings = [(Path(one.path, found.file), found) for one in checkup.workspaces for found in one.findings]
    linted = f"{len(checkup.workspaces)} checked, {plural(len(findings), 'finding')}"
    fields([("Hub", f"{checkup.hub} is healthy" if checkup.hub else "failed"), ("Workspaces", linted)])
    if checkup.canaries:
        say()
        rows = [
            (one.agent, one.message, one.reached, f"{one.seconds:.1f}s" if one.seconds else "", one.problem or "ok")
            for one in checkup.canaries
        ]
        table(("agent", "canary", "got as far as", "after", "result"), rows, flex=None)
    say_confinement(checkup.confined_by)
    if checkup.billed_to:
        say()
        accounts = [(name, line) for name, lines in checkup.billed_to.items() for line in lines]
        table(("agent", "billed to"), accounts, flex=None)
        if any("inherited" in line for _, line in accounts):
            say("To give a key to one agent only, export it under another name, and put that under [keys] in its file.")
    say()
    for path, found in findings:
        say(f"{path}:{found.line}: {found.message} ({found.rule})")
    for warning in checkup.warnings:
        say(f"Warning: {warning}", color="yellow")
    for problem in checkup.problems:
        say(f"Problem: {problem}", color="red")
    if checkup.ok:
        say("Nothing needs fixing.", color="green")
    else:
        say(f"{plural(_trouble_count(checkup), 'thing')} to fix.", color="red")
