"""The agents folder as it is now. One agent's mistake is that agent's problem and nobody else's."""

import os
import re
import threading
from pathlib import Path
from typing import NamedTuple

from postbell.wire.base import MAX_NOTE_CHARS, clip, fold_name, storable
from postbell.wire.errors import Invalid
from postbell.wire.runs import AgentSpec, Heartbeat
from postbell.workspace.config import CONFIG_FILE, AgentConfig, config_file, load_agent

MAX_AGENTS = 5000
_NAME = re.compile(r"[^\ud800-\udfff]{1,64}")


class _Entry(NamedTuple):
    stamp: tuple[int, ...]
    config: AgentConfig | None
    problem: str | None = None
    workspace: Path | None = None


class Roster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.specs: list[AgentSpec] = []
        self.skipped: dict[str, str] = {}
        """Folders that the hub cannot even be told about, and why."""
        self._entries: dict[str, _Entry] = {}
        self._folders: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Costs one `stat` for each agent that has not changed. `specs` is a new list only after a change."""
        with self._lock:
            names = [name for name in os.listdir(self.folder) if not name.startswith(".")]  # noqa: PTH208
            entries = {name: entry for name in names if (entry := self._read(name))}
            if entries != self._entries:
                self._entries = entries
                self._settle()

    def config(self, agent: str) -> AgentConfig:
        """The agent's file as it is at this moment, or Invalid."""
        name = fold_name(agent)
        with self._lock:
            folder = self._folders.get(name)
            entry = self._read(folder) if folder else None
            if entry is None:
                raise Invalid(f"{agent} has no {CONFIG_FILE} under {self.folder} any more.")
            if entry.config is None or name in self._problems:
                raise Invalid(entry.problem or self._problems[name])
            return entry.config

    def webhook_secrets(self) -> set[str]:
        """The variables with which anyone could forge a ring."""
        configs = (entry.config for entry in self._entries.values())
        return {config.main.secret_env for config in configs if config and config.main.secret_env}

    def _read(self, name: str) -> _Entry | None:
        # Plain strings and os.stat, since with a thousand agents Path would be most of an idle runner's work.
        stamp = _stamp(f"{self.folder}/{name}/{CONFIG_FILE}")
        if not stamp:
            if (path := config_file(self.folder / name)) is None:
                return None
            stamp = _stamp(str(path))
        if (known := self._entries.get(name)) and known.stamp == stamp:
            return known
        try:
            config = load_agent(self.folder / name)
        except Invalid as mistake:
            return _Entry(stamp, None, mistake.detail)
        return _Entry(stamp, config, workspace=Path(os.path.realpath(config.workspace)))

    def _settle(self) -> None:
        folders: dict[str, str] = {}
        workspaces: dict[Path, str] = {}
        problems, skipped = {}, {}
        for folder, entry in sorted(self._entries.items()):
            name = fold_name(folder)
            if not _NAME.fullmatch(name):
                skipped[storable(folder)] = "Its folder's name cannot be a member's name. Rename the folder."
            elif len(folders) == MAX_AGENTS:
                skipped[folder] = f"One runner serves at most {MAX_AGENTS:,} agents. Move it to another folder."
            elif (twin := folders.setdefault(name, folder)) != folder:
                problems[name] = f"The folders {twin} and {folder} in {self.folder} name one agent. Rename one."
            elif entry.workspace and (owner := workspaces.setdefault(entry.workspace, name)) != name:
                problems[name] = (
                    f"{self.folder / folder / CONFIG_FILE}: `workspace` is also {owner}'s, and two agents must not "
                    "work in one folder. Give each its own."
                )
        self._folders, self._problems, self.skipped = folders, problems, skipped
        self.specs = [_spec(name, self._entries[folder], problems.get(name)) for name, folder in folders.items()]


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _spec(name: str, entry: _Entry, clash: str | None) -> AgentSpec:
    if (config := entry.config) is None or clash:
        return AgentSpec(name, problem=clip(storable(entry.problem or clash or ""), MAX_NOTE_CHARS))
    heartbeat = None
    if beat := config.heartbeat:
        heartbeat = Heartbeat(
            tick_interval_secs=beat.tick_interval_secs,
            cron=beat.cron,
            timezone=beat.timezone,
            active_hours=beat.active_hours,
            max_ticks=beat.max_ticks,
            starts_run=bool(beat.command or beat.goal),
            max_run_secs=beat.max_run_secs,
        )
    return AgentSpec(
        name=name,
        runtime=config.main.runtime,
        model=config.model,
        max_run_secs=config.main.max_run_secs,
        max_runs_per_hour=config.limits.max_runs_per_hour,
        max_daily_cost_usd=config.limits.max_daily_cost_usd,
        heartbeat=heartbeat,
    )
