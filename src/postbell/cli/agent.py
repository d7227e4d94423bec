"""`postbell agent`: add, list, pause and unpause agents."""

import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

import click

from postbell.cli import options
from postbell.cli.completion import member_names
from postbell.cli.output import emit, fields, hint, plural, say, table, warn
from postbell.cli.status import condition
from postbell.client import Client
from postbell.files import default_home
from postbell.runner.runtimes.providers import provider_of
from postbell.wire.errors import Conflict, Invalid, PostbellError, Unreachable
from postbell.workspace.agents import STARTER_COMMAND, NewAgent, default_agents
from postbell.workspace.config import RUNTIMES, VENDOR_RUNTIMES
from postbell.workspace.lint import lint

_RUNNER_WAIT_SECS = 3

agents_folder = click.option(
    "--agents",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder that holds a folder for each agent. By default, the one that `up` last used.",
)
_name = click.argument("name", shell_complete=member_names)


@click.group()
def agent() -> None:
    """Add, list and pause agents."""


@agent.command()
@click.argument("name")
@click.option("--model", help="Passed to the runtime. It also picks the startup instructions.")
@options.choice("--runtime", RUNTIMES, "What wakes the agent. By default nothing does: it listens for itself.")
@click.option("--workspace", type=click.Path(path_type=Path), metavar="DIR", help="Adopt this existing workspace.")
@click.option("--command", metavar="TEXT", help="What the command runtime starts, split into words as a shell would.")
@click.option("--url", metavar="URL", help="What the webhook runtime calls.")
@agents_folder
def add(
    name: str,
    model: str | None,
    runtime: str | None,
    workspace: Path | None,
    command: str | None,
    url: str | None,
    agents: Path | None,
) -> None:
    """Make an agent: its agent.toml, and a workspace that its runtime loads.

    No hub is needed. With one running, the agent can be sent mail at once. For an agent that exists, this refreshes
    Postbell's blocks in its workspace.
    """
    runtime = runtime or ("command" if command else "webhook" if url else None)
    asked = {"runtime": runtime, "command": _words(command), "url": url}
    main: dict[str, object] = {key: value for key, value in asked.items() if value is not None}
    new = NewAgent.plan(agents or default_agents(), name, model and model.strip(), main, workspace)
    absent = _register(new.name)
    changed = new.write()
    if absent is None and new.runtime != "listen" and not _taken_up(new.name):
        warn(f"No runner has taken {new.name} up yet. Is {new.folder.parent} the --agents folder of `up` or a runner?")
    if new.settings:
        _warn_if_it_cannot_start(new)
    findings = lint(new.workspace, new.runtime) if workspace else []
    answer = {"name": new.name, "model": new.model, "runtime": new.runtime, "registered": absent is None}
    places = {"folder": str(new.folder), "workspace": str(new.workspace), "changed": list(map(str, changed))}
    emit(answer | places, lambda: _describe(new, absent))
    if new.settings and not command and (step := _next_step(new)):
        hint(step)
    if findings:
        warn(f"{plural(len(findings), 'finding')} in its files. See `postbell lint {shlex.quote(str(new.workspace))}`.")


def _warn_if_it_cannot_start(new: NewAgent) -> None:
    if new.runtime in VENDOR_RUNTIMES and not shutil.which(new.runtime):
        warn(f"`{new.runtime}` is not on this PATH. Install it, or give its path as `main.program` in agent.toml.")
    if new.runtime == "opencode" and new.model and "/" not in new.model and not provider_of(new.model):
        warn(f"opencode needs to know who serves {new.model}. In agent.toml, name it as `provider/{new.model}`.")


def _next_step(new: NewAgent) -> str | None:
    enrol = shlex.join(["openclaw", "agents", "add", new.name, "--workspace", str(new.workspace), "--non-interactive"])
    return {
        "command": f"It runs `{shlex.join(STARTER_COMMAND)}` in its workspace. Write that, or edit agent.toml.",
        "webhook": "Its calls are signed with the new `secret` in agent.toml.",
        "openclaw": f"OpenClaw must know it too: run `{enrol}`, or name an agent that it has in `main.openclaw_agent`.",
        "listen": "Nothing is started for it: it calls `postbell wait` itself. To change that, edit agent.toml.",
    }.get(new.runtime)


def _words(command: str | None) -> list[str] | None:
    try:
        return None if command is None else shlex.split(command)
    except ValueError as error:
        raise Invalid(f"--command cannot be split into words: {error}. Check its quotes.") from None


def _register(name: str) -> str | None:
    """Make the name a member now, without waiting for a runner to notice the folder. Returns why not, if not."""
    try:
        with Client(timeout=5, retries=1) as client:
            ensure_agent(client, name)
    except Conflict:
        raise
    except PostbellError as error:
        if isinstance(error, Unreachable) or (error.code == "no_token" and not (default_home() / "url").exists()):
            return "No hub is running. `postbell up` will register it."
        return f"Its runner will register it; this command could not. {error.detail}"
    return None


def _taken_up(name: str) -> bool:
    """Wait for a runner to notice the folder, so that the first sender is not told that nothing can wake it."""
    deadline = time.monotonic() + _RUNNER_WAIT_SECS
    with suppress(PostbellError), Client(timeout=5, retries=0) as client:
        while time.monotonic() < deadline:
            if any(one.name == name and one.reachable for one in client.agents.list().items):
                return True
            time.sleep(0.1)
    return False


def ensure_agent(client: Client, name: str) -> None:
    try:
        client.members.add(name)
    except Conflict:
        kinds = {member.name: member.kind for member in client.members.list().items}
        if kinds.get(name, "agent") != "agent":
            raise Conflict(f"{name} is a {kinds[name]} on this hub. Choose another name for the agent.") from None


def _describe(new: NewAgent, absent: str | None) -> None:
    say(f"Added {new.name}." if new.settings else f"{new.name} exists already; its workspace is up to date.")
    fields(
        [("Runtime", new.runtime), ("Model", new.model), ("Folder", new.folder), ("Workspace", new.workspace)], indent=2
    )
    say(absent or f'Give it work: postbell send {new.name} "Say hello"')


@agent.command("list")
def list_agents() -> None:
    """List the hub's agents."""
    page = Client().agents.list()
    rows = [(one.name, one.runtime, one.model, condition(one), one.backlog, one.problem) for one in page.items]
    headings = ("agent", "runtime", "model", "state", "open", "problem")
    emit(page, lambda: table(headings, rows, empty="There are no agents yet. Add one with `postbell agent add NAME`."))


@agent.command()
@_name
@click.option("--reason", help="Why. It is shown in `postbell status`.")
def pause(name: str, reason: str | None) -> None:
    """Stop waking an agent. Its mail is kept, and still escalates."""
    paused = Client().agents.pause(name, reason=reason or None)
    emit(paused, f"Paused {paused.name}. Its mail is kept; `postbell agent unpause {paused.name}` wakes it again.")


@agent.command()
@_name
def unpause(name: str) -> None:
    """Wake an agent again, after a pause or an open breaker."""
    woken = Client().agents.unpause(name)
    emit(woken, f"{woken.name} can be woken again, and has {plural(woken.backlog, 'open message')}.")
