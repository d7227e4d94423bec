"""An agent's folder: finding one by name, and making a new one."""

import base64
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import tomlkit
from msgspec import Struct

from postbell.files import default_home, write_atomically
from postbell.wire.base import clip, fold_name, storable
from postbell.wire.errors import Conflict, Invalid, NotFound
from postbell.wire.members import HUB
from postbell.workspace import edits, scaffold
from postbell.workspace.config import CONFIG_FILE, AgentConfig, config_file, load_agent

STARTER_COMMAND = ["python3", "worker.py"]

_AGENTS_FILE = "agents.path"
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_HEARTBEAT_EXAMPLE = """
# A heartbeat looks and reports. Mail wakes the agent without one.
# [heartbeat]
# tick_interval_secs = 1800
# goal = "Report it if the nightly build is red."
"""


def agent_name(written: str) -> str:
    if not _NAME.fullmatch(name := fold_name(written)) or name == HUB:
        raise Invalid(
            f"{clip(written, 80)!r} cannot be an agent's name. Use up to 64 letters, digits, dots, dashes and "
            f"underscores, starting with a letter or a digit, and not {HUB!r}."
        )
    return name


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


class NewAgent(Struct):
    """An agent that has been checked and not yet written. `settings` is None where its agent.toml exists."""

    name: str
    folder: Path
    workspace: Path
    runtime: str
    model: str | None
    settings: str | None
    changes: scaffold.Changes

    @classmethod
    def plan(cls, agents: Path, name: str, model: str | None, main: dict[str, object], adopt: Path | None) -> Self:
        """`main` is what was asked for under [main]. Asking again for an agent that exists refreshes its workspace."""
        name = agent_name(name)
        folder = agent_folders(agents).get(name, agents / name).absolute()
        settings = None
        if config_file(folder):
            config = load_agent(folder)
            _require_same(config, model, main, adopt)
            workspace = config.workspace
        else:
            workspace = _adoptable(adopt) if adopt else folder / "workspace"
            settings = _settings(model, main, workspace if adopt else None)
            config = _checked(settings)
        changes = scaffold.workspace_changes(workspace, name, config.main.runtime)
        scaffold.rehearse(changes)
        return cls(name, folder, workspace, config.main.runtime, config.model, settings, changes)

    def write(self) -> list[Path]:
        """Returns the files that changed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        changed = scaffold.apply(self.changes)
        if not os.path.lexists(self.workspace / "memory"):
            (self.workspace / "memory").mkdir()
        if self.settings is None:
            return changed
        # Last, because a runner starts the agent as soon as this file is there.
        write_atomically(self.folder / CONFIG_FILE, self.settings, private=self.runtime == "webhook")
        return [self.folder / CONFIG_FILE, *changed]


def _adoptable(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    if not folder.is_dir():
        raise NotFound(f"{folder} is not a folder. Give --workspace one that exists, or leave it out for a new one.")
    if default_home().resolve().is_relative_to(folder):
        raise Invalid(
            f"{folder} holds {default_home()}, so the owner's token would be inside the agent's workspace. "
            "Choose a folder beside it, or move Postbell's home with POSTBELL_HOME."
        )
    return folder


def _settings(model: str | None, main: dict[str, object], workspace: Path | None) -> str:
    main = {"runtime": "listen"} | main
    if main["runtime"] == "command":
        main.setdefault("command", STARTER_COMMAND)
    if main["runtime"] == "webhook":
        if "url" not in main:
            raise Invalid("The webhook runtime needs an address to call. Add --url.")
        main["secret"] = "whsec_" + base64.b64encode(os.urandom(32)).decode()
    top = {"model": model, "workspace": workspace and str(workspace)}
    if any(storable(text) != text for text in map(str, (*top.values(), *main.values()))):
        raise Invalid("An option holds bytes that are not text, which agent.toml cannot keep. Type it again.")
    return tomlkit.dumps({key: value for key, value in top.items() if value} | {"main": main}) + _HEARTBEAT_EXAMPLE


def _checked(settings: str) -> AgentConfig:
    with TemporaryDirectory() as scratch:
        (path := Path(scratch, CONFIG_FILE)).write_text(settings, encoding="utf-8")
        try:
            return load_agent(path.parent)
        except Invalid as error:
            raise Invalid(error.detail.replace(str(path), f"The new {CONFIG_FILE} would not load")) from None


def _require_same(config: AgentConfig, model: str | None, main: dict[str, object], adopt: Path | None) -> None:
    different = [key for key, value in main.items() if getattr(config.main, key) != value]
    different += ["model"] if model and model != config.model else []
    different += ["workspace"] if adopt and not edits.same_file(adopt.expanduser(), config.workspace) else []
    if different:
        raise Conflict(
            f"{config.name} exists already, with another {' and '.join(different)}. Edit "
            f"{config.folder / CONFIG_FILE}, then run `postbell agent add {config.name}` to refresh its workspace.",
            "agent_exists",
        )
