"""What `connect` adds to each program's project settings, and how it is taken out again. None of it is secret."""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from postbell.workspace import edits, jsonc, scaffold, toml_lines
from postbell.workspace.connection import RUN_VARIABLES

SERVER = "postbell-inbox"
"""Not `postbell`, which is the server that a runner gives to the runs it starts in the same folder."""

# With -P, a project's own modules cannot stand in for Postbell's.
_HOOK_ARGS = ["-P", "-m", "postbell", "hook"]
_HOOK_SECS = 10


class Setting(NamedTuple):
    file: str
    add: Callable[[str], str]
    remove: Callable[[str], str]


def settings_for(program: str, agent: str, connection: Path) -> list[Setting]:
    skill = scaffold.template("SKILL.md")
    add, remove = partial(scaffold.or_else, skill), lambda text: "" if text == skill else text
    return [*_PROGRAMS[program](agent, connection), Setting(scaffold.skill_file(program), add, remove)]


def prune(folder: Path, changed: list[Path]) -> None:
    """Delete the files that taking Postbell out has left empty, and the folders that held only them."""
    for path in changed:
        if not path.is_symlink() and edits.read(path).text.strip() in ("", "{}"):
            path.unlink()
            with suppress(OSError):
                for parent in path.relative_to(folder).parents[:-1]:
                    (folder / parent).rmdir()


def _claude(agent: str, connection: Path) -> list[Setting]:
    local, enabled = ".claude/settings.local.json", ["enabledMcpjsonServers"]
    return [
        _key(".mcp.json", ["mcpServers", SERVER], _server(connection) | {"alwaysLoad": True}),
        Setting(
            local,
            partial(jsonc.append, path=enabled, value=SERVER),
            partial(jsonc.remove, path=enabled, entries=lambda entry: entry == SERVER),
        ),
        # With this set, `postbell` in the agent's shell does not fall back to the owner's token.
        _key(local, ["env", "POSTBELL_AGENT"], agent),
        *_hooks(local, ("SessionStart", "UserPromptSubmit", "Stop"), connection, _HOOK_SECS),
    ]


def _codex(agent: str, connection: Path) -> list[Setting]:
    # Codex gives a server only the variables that are named, and these tell it that it is inside a run.
    server = _server(connection) | {"env_vars": list(RUN_VARIABLES)}
    return [
        _codex_table(f"mcp_servers.{SERVER}", server, whole=True),
        _codex_table("shell_environment_policy.set", {"POSTBELL_AGENT": agent}, whole=False),
        *_hooks(".codex/hooks.json", ("SessionStart", "UserPromptSubmit", "Stop"), connection, _HOOK_SECS),
    ]


def _gemini(agent: str, connection: Path) -> list[Setting]:
    file, events = ".gemini/settings.json", ("SessionStart", "BeforeAgent", "AfterAgent", "PreCompress")
    # Gemini CLI can be set to hide every variable from a server but those that are named.
    server = _server(connection) | {"env": {name: f"${{{name}:-}}" for name in RUN_VARIABLES}}
    return [_key(file, ["mcpServers", SERVER], server), *_hooks(file, events, connection, _HOOK_SECS * 1000)]


_PROGRAMS = {"claude": _claude, "codex": _codex, "gemini": _gemini}


def _server(connection: Path) -> dict[str, object]:
    return {"command": sys.executable, "args": [*_HOOK_ARGS, "--mcp", str(connection)]}


def _hooks(file: str, events: Sequence[str], connection: Path, timeout: int) -> list[Setting]:
    # A hook that fails can block the person's prompt, and this one would once Postbell is uninstalled.
    command = shlex.join([sys.executable, *_HOOK_ARGS, str(connection)]) + " || true"
    group = {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}

    def add(text: str, path: list[str]) -> str:
        return jsonc.append(jsonc.remove(text, path, lambda entry: _is_ours(entry) and entry != group), path, group)

    paths = [["hooks", event] for event in events]
    return [
        Setting(file, partial(add, path=path), partial(jsonc.remove, path=path, entries=_is_ours)) for path in paths
    ]


def _is_ours(group: Any) -> bool:
    """A group to which someone has added a hook of their own is theirs."""
    match group:
        case {"hooks": [{"command": str(command)}]}:
            return " ".join(_HOOK_ARGS) in command
    return False


def _key(file: str, path: list[str], value: object) -> Setting:
    def add(text: str) -> str:
        # Key by key, so that what the person has added to the entry stays.
        for key, inner in value.items() if isinstance(value, dict) else ():
            text = jsonc.put(text, [*path, key], inner)
        return text if isinstance(value, dict) else jsonc.put(text, path, value)

    return Setting(file, add, partial(jsonc.remove, path=path))


def _codex_table(table: str, values: Mapping[str, object], *, whole: bool) -> Setting:
    return Setting(
        ".codex/config.toml",
        partial(toml_lines.put, table=table, values=values),
        partial(toml_lines.remove, table=table, whole=whole),
    )
