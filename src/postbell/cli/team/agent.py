"""`postbell agent`: add, list, pause and unpause agents."""

import difflib
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

import click

from postbell.cli import options
from postbell.cli.completion import member_names
from postbell.cli.output import emit, fields, hint, plural, say, table, warn
from postbell.cli.start.status import condition
from postbell.client import Client
from postbell.files import default_home
from postbell.runner.programs import missing_programs, program_of
from postbell.runner.repos.git import GitFailed
from postbell.runner.repos.origin import Origin
from postbell.runner.runtimes.providers import provider_of
from postbell.wire.base import Page, fold_name
from postbell.wire.errors import Conflict, Invalid, PostbellError, Unreachable
from postbell.wire.team import Agent
from postbell.workspace.agents import agent_folders, default_agents
from postbell.workspace.config import VENDOR_RUNTIMES, command_words, load_agent
from postbell.workspace.lint import lint
from postbell.workspace.new_agent import STARTER_COMMAND, NewAgent
from postbell.workspace.repo_config import RepoConfig, located_url
from postbell.workspace.runtimes import RUNTIMES

_RUNNER_WAIT_SECS = 3

agents_folder = click.option(
    "--agents",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder that holds a folder for each agent. By default, the one that `up` last used.",
)
_name = click.argument("name", required=False, shell_complete=member_names)


@click.group()
def agent() -> None:
    """Add, list and pause agents."""


@agent.command()
@click.argument("name")
@click.option("--description", metavar="TEXT", help="What it is for, in a line that its teammates can read.")
@click.option("--model", help="Passed to the runtime. It also picks the startup instructions.")
@options.choice("--runtime", tuple(RUNTIMES), "What wakes the agent. By default nothing does: it listens for itself.")
@click.option("--workspace", type=click.Path(path_type=Path), metavar="DIR", help="Adopt this existing workspace.")
@click.option("--command", metavar="TEXT", help="What the command runtime starts, split into words as a shell would.")
@click.option("--url", metavar="URL", help="What the webhook runtime calls.")
@click.option("--check", metavar="TEXT", help="Make it a checker, which reviews work by running this command.")
@click.option("--repo", metavar="URL", help="The git repository that it works in or checks: a path or an address.")
@click.option("--branch", metavar="NAME", help="The branch that work starts from. By default, the repository's own.")
@click.option("--land", is_flag=True, help="Have the checker merge what passes into the branch.")
@click.option("--review", metavar="NAMES", help="Who reviews all of its work, in order, separated by commas.")
@agents_folder
def add(
    name: str,
    description: str | None,
    model: str | None,
    runtime: str | None,
    workspace: Path | None,
    command: str | None,
    url: str | None,
    check: str | None,
    repo: str | None,
    branch: str | None,
    land: bool,
    review: str | None,
    agents: Path | None,
) -> None:
    """Make an agent: its agent.toml, and a workspace that its runtime loads.

    No hub is needed. With one running, the agent can be sent mail at once. For an agent that exists, this refreshes
    Postbell's blocks in its workspace.
    """
    if check is not None and (command or runtime not in (None, "check")):
        raise click.UsageError("--check makes a checker, which takes no --command or --runtime.")
    runtime = runtime or ("check" if check is not None else "command" if command else "webhook" if url else None)
    words = _words(command) if check is None else command_words(check)
    reviewers = [fold_name(one) for one in (review or "").split(",") if one.strip()]
    asked = {"runtime": runtime, "command": words, "url": url, "review": reviewers or None}
    main: dict[str, object] = {key: value for key, value in asked.items() if value is not None}
    agents = agents or default_agents()
    if repo and not runtime and fold_name(name) not in agent_folders(agents):
        main["runtime"] = _installed_runtime()
    model, description = model and model.strip(), description and description.strip()
    new = NewAgent.plan(agents, name, model, main, workspace, _repository(repo, branch, land), description)
    absent = _register(new.name)
    changed = new.write()
    _warn_if_it_cannot_start(new, ask_runner=absent is None and bool(RUNTIMES[new.runtime].driver))
    if absent is None:
        _warn_of_unknown(reviewers)
    findings = lint(new.workspace, new.runtime) if workspace else []
    answer = {"name": new.name, "model": new.model, "runtime": new.runtime, "registered": absent is None}
    places = {"folder": str(new.folder), "workspace": str(new.workspace), "changed": list(map(str, changed))}
    emit(answer | places, lambda: _describe(new, absent))
    if new.settings and not command and (step := RUNTIMES[new.runtime].next_step):
        hint(step.format(command=shlex.join(STARTER_COMMAND), name=new.name, workspace=shlex.quote(str(new.workspace))))
    if findings:
        warn(f"{plural(len(findings), 'finding')} in its files. See `postbell lint {shlex.quote(str(new.workspace))}`.")


def _installed_runtime() -> str:
    """Work in a repository needs a runtime, since only a run's end is committed."""
    if found := next((name for name in VENDOR_RUNTIMES if shutil.which(name)), None):
        return found
    raise Invalid(
        f"An agent with --repo needs --runtime or --command: none of {', '.join(VENDOR_RUNTIMES)} is on this PATH."
    )


def _repository(url: str | None, branch: str | None, land: bool) -> dict[str, object]:
    if not url:
        if branch or land:
            raise click.UsageError("--branch and --land need --repo.")
        return {}
    repo = RepoConfig(located_url(url, Path.cwd()))
    try:
        branch = branch or Origin(repo, default_home()).default_branch() or repo.branch
        if not Origin(RepoConfig(repo.url, branch), default_home()).tip():
            raise Invalid(
                f"{url} has no commit on a branch {branch}. Commit something there, or name one with --branch."
            )
    except GitFailed as error:
        if repo.folder:
            raise Invalid(f"{repo.url} is not the top folder of a git repository. Give --repo one that is.") from None
        warn(f"The repository cannot be reached from here, and its runner will need to. {error.detail}")
    return {"url": repo.url, "branch": branch or repo.branch, **({"land": True} if land else {})}


def _warn_if_it_cannot_start(new: NewAgent, *, ask_runner: bool) -> None:
    """The runner has the PATH of the terminal that started it, so this one's counts only until there is a runner."""
    config = load_agent(new.folder)
    seen = _taken_up(new.name) if ask_runner else None
    if seen is None:
        if ask_runner:
            agents = new.folder.parent
            warn(f"No runner has taken {new.name} up yet. Is {agents} the --agents folder of `up` or a runner?")
        for missing in missing_programs(config, set()):
            warn(missing)
    elif seen.problem:
        program = program_of(config.main)
        here = program and repr(program) in seen.problem and shutil.which(program)
        warn(seen.problem + (f" In this terminal it is {here}." if here else ""))
    if new.runtime == "opencode" and new.model and "/" not in new.model and not provider_of(new.model):
        warn(f"opencode needs to know who serves {new.model}. In agent.toml, name it as `provider/{new.model}`.")


def _warn_of_unknown(reviewers: list[str]) -> None:
    """Only a warning, since they may be added next."""
    with suppress(PostbellError), Client(timeout=5, retries=0) as client:
        team = [member.name for member in client.members.list().items] if reviewers else []
        for name in (name for name in reviewers if name not in team):
            guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, team, 1))
            warn(f"The reviewer {name} is not on the team, so a person is asked until it is added.{guess}")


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


def _taken_up(name: str) -> Agent | None:
    """Wait for a runner to notice the folder, so that the first sender is not told that nothing can wake it."""
    deadline = time.monotonic() + _RUNNER_WAIT_SECS
    seen = None
    with suppress(PostbellError), Client(timeout=5, retries=0) as client:
        while time.monotonic() < deadline:
            agents = client.agents.list().items
            seen = next((one for one in agents if one.name == name and (one.reachable or one.problem)), None)
            if seen and not seen.problem:  # A problem may be from before the folder's last change.
                break
            time.sleep(0.1)
    return seen


def ensure_agent(client: Client, name: str) -> None:
    try:
        client.members.add(name)
    except Conflict as conflict:
        if conflict.code == "member_removed":
            raise
        kinds = {member.name: member.kind for member in client.members.list().items}
        if kinds.get(name, "agent") != "agent":
            raise Conflict(f"{name} is a {kinds[name]} on this hub. Choose another name for the agent.") from None


def _describe(new: NewAgent, absent: str | None) -> None:
    say(f"Added {new.name}." if new.settings else f"{new.name} exists already; its workspace is up to date.")
    fields(
        [("Runtime", new.runtime), ("Model", new.model), ("Folder", new.folder), ("Workspace", new.workspace)], indent=2
    )
    sent_to = f'AGENT "A task" --review {new.name}' if new.runtime == "check" else f'{new.name} "Say hello"'
    say(absent or f"Give it work: postbell send {sent_to}")


@agent.command("list")
def list_agents() -> None:
    """List the hub's agents."""
    page = Client().agents.list()
    rows = [(one.name, one.runtime, one.model, condition(one), one.backlog, one.problem) for one in page.items]
    headings = ("agent", "runtime", "model", "state", "open", "problem")
    emit(page, lambda: table(headings, rows, empty="There are no agents yet. Add one with `postbell agent add NAME`."))


@agent.command()
@_name
@click.option("--all", "every", is_flag=True, help="Every agent.")
@click.option("--now", is_flag=True, help="Also stop runs under way. Their tasks are tried again after `unpause`.")
@click.option("--reason", help="Why. It is shown in `postbell status`.")
def pause(name: str | None, every: bool, now: bool, reason: str | None) -> None:
    """Stop waking an agent. Its mail is kept, and still escalates."""
    _require_one_or_all(name, every)
    client = Client()
    if name:
        agents = [paused := client.agents.pause(name, reason=reason or None, now=now)]
        emit(paused, f"Paused {paused.name}. Its mail is kept; `postbell agent unpause {paused.name}` wakes it again.")
    else:
        agents = (page := client.agents.pause_all(reason=reason or None, now=now)).items
        emit(page, f"Paused {plural(len(agents), 'agent')}. Mail is kept; `postbell agent unpause --all` wakes them.")
    if runs := ", ".join(one.seat for one in agents if one.seat and one.seat.startswith("run-")):
        hint(f"Stopping {runs}." if now else f"Still under way: {runs}. Add --now to stop runs too.")


def _require_one_or_all(name: str | None, every: bool) -> None:
    if bool(name) == every:
        raise click.UsageError("Give either an agent's name or --all.")


@agent.command()
@_name
@click.option("--all", "every", is_flag=True, help="Every paused agent. Open breakers stay open.")
def unpause(name: str | None, every: bool) -> None:
    """Wake an agent again, after a pause or an open breaker."""
    _require_one_or_all(name, every)
    agents = Client().agents
    if not name:
        page = Page([agents.unpause(one.name) for one in agents.list().items if one.condition == "paused"])
        emit(page, f"{plural(len(page.items), 'agent')} can be woken again.")
        return
    woken = agents.unpause(name)
    emit(woken, f"{woken.name} can be woken again, and has {plural(woken.backlog, 'open message')}.")
