"""agent.toml: what this machine may run for one agent. Commands and addresses never leave it for the hub."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from postbell.files import read_toml
from postbell.wire.base import fold_name
from postbell.wire.errors import Invalid
from postbell.workspace.config.checks import check
from postbell.workspace.config.spelling import command_words, in_toml_words, tidied
from postbell.workspace.config.tables import (
    CONFIG_FILE,
    DEFAULT_TICK_SECS,
    PROVIDERS_KEY,
    VENDOR_RUNTIMES,
    AgentConfig,
    FallbackConfig,
    HeartbeatConfig,
    Limits,
    LlmConfig,
    MainConfig,
)
from postbell.workspace.repo_config import checked
from postbell.workspace.runtimes import RUNTIMES

__all__ = [
    "CONFIG_FILE",
    "DEFAULT_TICK_SECS",
    "PROVIDERS_KEY",
    "VENDOR_RUNTIMES",
    "AgentConfig",
    "FallbackConfig",
    "HeartbeatConfig",
    "Limits",
    "LlmConfig",
    "MainConfig",
    "command_words",
    "config_file",
    "load_agent",
]


def config_file(folder: Path) -> Path | None:
    """The folder's agent.toml, in whatever letter case it was saved."""
    try:
        if (path := folder / CONFIG_FILE).exists() or path.is_symlink():
            return path
        return next((entry for entry in folder.iterdir() if entry.name.lower() == CONFIG_FILE), None)
    except PermissionError:
        return folder / CONFIG_FILE  # Reading it will say what is wrong.
    except OSError:
        return None


def load_agent(folder: Path) -> AgentConfig:
    """Raises Invalid, naming the file, the key and the fix."""
    folder = folder.absolute()
    path = config_file(folder) or folder / CONFIG_FILE
    document = read_toml(path)
    try:
        fields: dict[str, Any] = tidied(document, "") | {"name": fold_name(folder.name), "folder": str(folder)}
        if isinstance(fields.get("llm"), dict) and "model" in fields:
            fields["llm"].setdefault("model", fields["model"])
        _complete_fallbacks(fields)
        config = _with_repo(_located(msgspec.convert(fields, AgentConfig, dec_hook=_path)))
        if config.checks and "confine" not in fields:
            config = replace(config, confine="workspace")
        check(config)
    except msgspec.ValidationError as error:
        raise Invalid(f"{path}: {in_toml_words(str(error))}", "bad_config") from None
    except Invalid as mistake:
        raise Invalid(f"{path}: {mistake.detail}", "bad_config") from None
    return config


def _complete_fallbacks(fields: dict[str, Any]) -> None:
    if isinstance(main := fields.get("main"), dict):
        time_allowed = {key: main[key] for key in main.keys() & {"max_run_secs"}}
        same_model = main | {"model": fields.get("model")}
        other_model = {key: value for key, value in main.items() if (key, value) != ("small_model", True)}
        fields["fallback"] = [
            (time_allowed if "runtime" in one else other_model if "model" in one else same_model) | one
            for one in fields.get("fallback", ())
        ]


def _path(kind: type, value: object) -> Path:
    if not isinstance(value, str) or not value.strip():
        raise TypeError("give a path, in quotes")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise ValueError("its ~ names no user of this machine; write the full path") from None


def _located(config: AgentConfig) -> AgentConfig:
    workspace = config.folder / config.workspace
    writable, readable = ([workspace / path for path in paths] for paths in (config.writable, config.readable))
    config = replace(config, workspace=workspace, writable=writable, readable=readable)
    if (beat := config.heartbeat) is None:
        return config
    workdir = workspace / beat.workdir
    beat = replace(
        beat,
        goal=(beat.goal or "").strip() or None,
        workdir=workdir,
        watch=[workdir / path for path in beat.watch],
        tick_interval_secs=beat.tick_interval_secs or (None if beat.cron else DEFAULT_TICK_SECS),
    )
    return replace(config, heartbeat=beat)


def _with_repo(config: AgentConfig) -> AgentConfig:
    if config.checks and config.main.review:
        raise Invalid("Reviews are not reviewed, so a checker takes no `main.review`. Remove it.")
    if config.repo is None:
        return config
    if (traits := RUNTIMES[config.main.runtime]).driver is None or traits.hands_on:
        raise Invalid(
            f"[repo] needs a runtime whose work the runner can wait for, and {config.main.runtime} is not one. "
            "Choose an agent CLI, a command or a check."
        )
    return replace(config, repo=checked(config.repo, config.folder, checks=config.checks))
