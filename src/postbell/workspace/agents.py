"""An agent's folder: finding one by name, and making a new one."""

import base64
import os
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from msgspec import Struct

from postbell.files import default_home, write_atomically
from postbell.wire.base import clip, fold_name, storable
from postbell.wire.errors import Conflict, Invalid, NotFound
from postbell.wire.members import HUB
from postbell.workspace import edits, scaffold
from postbell.workspace.config import CONFIG_FILE, AgentConfig, config_file, load_agent
from postbell.workspace.presence import KnownFolders
from postbell.workspace.runtimes import RUNTIMES

STARTER_COMMAND = ["python3", "worker.py"]

_AGENTS_FILE = "agents.path"
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_HEARTBEAT_EXAMPLE = """
# A heartbeat looks and reports. Mail wakes the agent without one.
# [heartbeat]
# tick_interval_secs = 1800
# goal = "Report it if the nightly build is red."
"""
_NOT_FOR_GIT = """\
# What Postbell writes while agents run. It makes this file again wherever it is missing.
/.gitignore
/*/workspace/CURRENT.md
/*/workspace/.postbell-agent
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
    def plan(
        cls,
        agents: Path,
        name: str,
        model: str | None,
        main: dict[str, object],
        adopt: Path | None,
        repo: dict[str, object] | None = None,
        description: str | None = None,
    ) -> Self:
        """`main` and `repo` are the keys asked for. Asking again for an agent that exists refreshes its workspace."""
        name = agent_name(name)
        folder = agent_folders(agents).get(name, agents / name).absolute()
        settings = None
        if config_file(folder):
            config = load_agent(folder)
            _require_same(config, model, main, adopt, repo or {}, description)
            workspace = config.workspace
        else:
            workspace = _adoptable(adopt) if adopt else folder / "workspace"
            settings = _settings(model, main, workspace if adopt else None, repo, description)
            config = _checked(settings)
        changes = scaffold.workspace_changes(workspace, name, config.main.runtime)
        scaffold.rehearse(changes)
        return cls(name, folder, workspace, config.main.runtime, config.model, settings, changes)

    def write(self) -> list[Path]:
        """Returns the files that changed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        keep_out_of_git(self.folder.parent)
        changed = scaffold.apply(self.changes)
        if not os.path.lexists(self.workspace / "memory"):
            (self.workspace / "memory").mkdir()
        KnownFolders(default_home()).note(self.workspace)
        if self.settings is None:
            return changed
        # Last, because a runner starts the agent as soon as this file is there.
        write_atomically(self.folder / CONFIG_FILE, self.settings, private="secret" in RUNTIMES[self.runtime].settings)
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


def _settings(
    model: str | None,
    main: dict[str, object],
    workspace: Path | None,
    repo: dict[str, object] | None,
    description: str | None,
) -> str:
    main = {"runtime": "listen"} | main
    settings = RUNTIMES[str(main["runtime"])].settings
    if main["runtime"] == "acp" and "command" not in main:
        raise Invalid('The acp runtime needs the command that starts the agent. Add it, like --command "qwen --acp".')
    if main["runtime"] == "check" and "command" not in main:
        raise Invalid('A checker needs a command. Give it one, like --check "pytest -q".')
    if "command" in settings:
        main.setdefault("command", STARTER_COMMAND)
    if "url" in settings and "url" not in main:
        raise Invalid(f"The {main['runtime']} runtime needs an address to call. Add --url.")
    if "secret" in settings:
        main["secret"] = "whsec_" + base64.b64encode(os.urandom(32)).decode()
    top = {"description": description, "model": model, "workspace": workspace and str(workspace)}
    if any(storable(text) != text for text in map(str, (*top.values(), *main.values(), *(repo or {}).values()))):
        raise Invalid("An option holds bytes that are not text, which agent.toml cannot keep. Type it again.")
    document = {key: value for key, value in (top | {"main": main, "repo": repo}).items() if value}
    import tomlkit  # Not at the top, because `status` finds agents through this module.

    return tomlkit.dumps(document) + _HEARTBEAT_EXAMPLE


def _checked(settings: str) -> AgentConfig:
    with TemporaryDirectory() as scratch:
        (path := Path(scratch, CONFIG_FILE)).write_text(settings, encoding="utf-8")
        try:
            return load_agent(path.parent)
        except Invalid as error:
            raise Invalid(error.detail.replace(str(path), f"The new {CONFIG_FILE} would not load")) from None


def _require_same(
    config: AgentConfig,
    model: str | None,
    main: dict[str, object],
    adopt: Path | None,
    repo: dict[str, object],
    description: str | None,
) -> None:
    different = [key for key, value in main.items() if getattr(config.main, key) != value]
    different += [f"repo.{key}" for key, value in repo.items() if getattr(config.repo, key, None) != value]
    different += ["model"] if model and model != config.model else []
    different += ["description"] if description and description != config.description else []
    different += ["workspace"] if adopt and not edits.same_file(adopt.expanduser(), config.workspace) else []
    if different:
        raise Conflict(
            f"{config.name} exists already, with another {' and '.join(different)}. Edit "
            f"{config.folder / CONFIG_FILE}, then run `postbell agent add {config.name}` to refresh its workspace.",
            "agent_exists",
        )
