"""Making an agent's folder, or refreshing one."""

import base64
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import tomlkit
from msgspec import Struct

from postbell.files import default_home, write_atomically
from postbell.wire.base import storable
from postbell.wire.errors import Conflict, Invalid, NotFound
from postbell.workspace import edits, scaffold
from postbell.workspace.agents import agent_folders, agent_name, keep_out_of_git
from postbell.workspace.config import CONFIG_FILE, AgentConfig, config_file, load_agent
from postbell.workspace.presence import KnownFolders
from postbell.workspace.runtimes import RUNTIMES

STARTER_COMMAND = ["python3", "worker.py"]

_HEARTBEAT_EXAMPLE = """
# A heartbeat looks and reports. Mail wakes the agent without one.
# [heartbeat]
# tick_interval_secs = 1800
# goal = "Report it if the nightly build is red."
"""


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
