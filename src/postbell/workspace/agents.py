"""The folder of agents: where it is, and finding an agent in it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from postbell.files import default_home, write_atomically
from postbell.wire.base import clip, fold_name, storable
from postbell.wire.errors import Invalid, NotFound
from postbell.wire.members import HUB
from postbell.workspace import edits
from postbell.workspace.config import AgentConfig, config_file, load_agent

_AGENTS_FILE = "agents.path"
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_NOT_FOR_GIT = """\
# What Postbell writes while agents run. It makes this file again wherever it is missing.
/.gitignore
/*/workspace/CURRENT.md
/*/workspace/.postbell-agent
/*/workspace/**/.*.????????.tmp
/*/workspace/**/heartbeat-*.json
/*/workspace/check/
/*/workspace/repo/
/*/workspace/repo.*/
"""


def keep_out_of_git(agents: Path) -> None:
    """A folder of agents may be kept in git. A .gitignore that a person wrote there gets the lines that it lacks."""
    text = edits.text_or_empty(path := agents / ".gitignore")
    if missing := [line for line in _NOT_FOR_GIT.splitlines()[2:] if line not in text.splitlines()]:
        # Not `edits.edit`, which locks the folder: a runner holds that lock for as long as it lives.
        with suppress(OSError), path.open("a") as file:
            file.write("\n".join(["", *missing, ""]) if text else _NOT_FOR_GIT)


def agent_name(written: str) -> str:
    if not _NAME.fullmatch(name := fold_name(written)) or name == HUB:
        raise Invalid(
            f"{clip(written, 80)!r} cannot be an agent's name. Names are ASCII: use up to 64 letters from a to z, "
            f"digits, dots, dashes and underscores, starting with a letter or a digit, and not {HUB!r}."
        )
    return name


def misnamed_folders(agents: Path) -> list[str]:
    """A warning for each agent's folder whose name no member can have. No hub ever hears of such an agent."""
    warnings = []
    for folder in agent_folders(agents).values():
        try:
            agent_name(storable(folder.name))
        except Invalid as error:
            warnings.append(f"The agent in {storable(str(folder))} is not started. {error.detail} Rename the folder.")
    return warnings


def record_agents(home: Path, agents: Path) -> None:
    """A folder within the home is kept relative to it, so that a copied home does not point at the original."""
    agents = agents.absolute()
    place = agents.relative_to(home) if agents.is_relative_to(home) else agents
    write_atomically(home / _AGENTS_FILE, os.fsencode(place) + b"\n")


def recorded_agents(home: Path) -> Path:
    """The folder of agents that `up` last ran from this home."""
    record = home / _AGENTS_FILE
    recorded = record.read_bytes().rstrip(b"\r\n") if record.exists() else b""
    return home / os.fsdecode(recorded or b"agents")


def default_agents() -> Path:
    try:
        return recorded_agents(default_home())
    except OSError:
        return default_home() / "agents"


def agent_folders(agents: Path) -> dict[str, Path]:
    return {fold_name(folder.name): folder for folder in sorted(agents.glob("[!.]*")) if config_file(folder)}


def valid_agents(agents: Path) -> list[AgentConfig]:
    """A runner reports the mistakes of the others."""
    configs = []
    for folder in agent_folders(agents).values():
        with suppress(Invalid):
            configs.append(load_agent(folder))
    return configs


def find_agent(agent: str, agents: Path | None = None) -> Path:
    """The folder of an agent given by its name, or by its path."""
    if "/" in agent or agent == ".":
        return Path(agent).resolve()
    agents = agents or default_agents()
    known = agent_folders(agents)
    if fold_name(agent) not in known:
        choices = f"Use one of: {', '.join(known)}; or give" if known else "Give"
        raise NotFound(f"There is no agent {agent!r} in {agents}. {choices} its folder with --agents.")
    return known[fold_name(agent)]
