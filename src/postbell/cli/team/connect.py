"""`postbell connect`: give a person's own Claude Code, Codex or Gemini CLI an inbox."""

import os
from pathlib import Path

import click

from postbell.cli import options
from postbell.cli.output import emit, say, warn
from postbell.cli.team.agent import ensure_agent
from postbell.client import Client
from postbell.wire.errors import Conflict, Forbidden, PostbellError, Unauthorized
from postbell.workspace import connection, scaffold, wiring
from postbell.workspace.agents import agent_name
from postbell.workspace.connection import Connection

_NEXT_STEPS = {
    "claude": "Start `claude` in that folder.",
    "codex": "Start `codex` in that folder, trust the folder, and approve the new hooks under /hooks.",
    "gemini": "Start `gemini` in that folder, and trust the folder: otherwise it loads none of this.",
}


@click.command()
@click.argument("program", type=click.Choice(tuple(_NEXT_STEPS), case_sensitive=False))
@options.member("--agent", "The member it acts as, added if new. By default the workspace's agent, else PROGRAM.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that you start the program in. By default, this one.",
)
@click.option("--undo", is_flag=True, help="Take it all out again, and revoke its session.")
def connect(program: str, agent: str | None, folder: Path, undo: bool) -> None:
    """Give your own interactive agent an inbox, in one project folder.

    It adds Postbell's MCP server, its skill, and hooks that restore the agent's state after a compaction and announce
    new mail between turns. Your settings are kept, and no token is written to the folder.
    """
    path = connection.connection_file(program, folder)
    if undo:
        _disconnect(program, folder, path)
        return
    old = connection.load(path)
    name = _member(program, agent, folder, old)
    changes = [(folder / setting.file, setting.add) for setting in wiring.settings_for(program, name, path)]
    scaffold.rehearse(changes)
    if not (old and old.agent == name and _is_live(path, old)):
        connection.save(path, _open(program, name, folder))
        if old and old.agent != name:
            _revoke(path, old)
    changed = scaffold.apply(changes)
    summary = f"Connected {program} in {folder} as {name}. {_NEXT_STEPS[program]}"
    _report({"program": program, "folder": str(folder), "agent": name}, summary, changed)


def _member(program: str, asked: str | None, folder: Path, old: Connection | None) -> str:
    owner = scaffold.agent_of(folder)
    name = agent_name(asked or owner or (old.agent if old else program))
    if owner not in (None, name):
        raise Conflict(f"{folder} is the workspace of {owner}. Leave out --agent, or connect another folder.")
    return name


def _is_live(path: Path, old: Connection) -> bool:
    if os.environ.get("POSTBELL_URL", old.url) != old.url:
        return False
    try:
        with connection.quick_client(connection.hub_url(path, old), old.token) as client:
            client.whoami()
    except Unauthorized:
        return False
    return True


def _open(program: str, name: str, folder: Path) -> Connection:
    try:
        client = Client()
    except Unauthorized as error:
        if scaffold.agent_of(folder):
            raise Unauthorized(f"{error.detail} From there, add --dir {folder}.", error.code) from None
        raise
    with client:
        try:
            ensure_agent(client, name)
            session = client.sessions.open(name, "main")
        except Forbidden as error:
            raise Forbidden(f"Connecting opens a main session, which needs an admin. {error.detail}") from None
    shown = os.fsencode(folder).decode(errors="replace")
    return Connection(1, program, shown, name, os.environ.get("POSTBELL_URL") or None, session.id, session.token)


def _revoke(path: Path, old: Connection) -> None:
    try:
        with connection.quick_client(connection.hub_url(path, old), old.token) as client:
            client.sessions.revoke(old.session)
    except Unauthorized:
        pass  # It has ended already.
    except PostbellError as error:
        warn(f"Its session is still open. Run `postbell session revoke {old.session}`. {error.detail}")


def _disconnect(program: str, folder: Path, path: Path) -> None:
    settings = wiring.settings_for(program, "", path)
    # An agent's own workspace had the skill before it was connected.
    kept = scaffold.skill_file(program) if scaffold.agent_of(folder) else None
    files = {setting.file for setting in settings if (folder / setting.file).exists()} - {kept}
    changes = [(folder / setting.file, setting.remove) for setting in reversed(settings) if setting.file in files]
    scaffold.rehearse(changes)
    changed = scaffold.apply(changes)
    wiring.prune(folder, changed)
    if old := connection.load(path):
        _revoke(path, old)
    connection.forget(path)
    summary = f"Disconnected {program} in {folder}." if old or changed else f"{program} is not connected in {folder}."
    _report({"program": program, "folder": str(folder), "agent": old.agent if old else None}, summary, changed)


def _report(answer: dict[str, object], summary: str, changed: list[Path]) -> None:
    files = list(map(str, changed))
    emit(answer | {"changed": files}, lambda: say("\n".join([*(f"Changed {file}" for file in files), summary])))
