"""The agents folder as it is now. One agent's mistake is that agent's problem and nobody else's."""

import os
import re
import threading
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from postbell.runner.billing import billed_to, reserved_keys
from postbell.runner.confinement.verdict import Proof, prove, verdict
from postbell.runner.pools import POOLS_FILE, read_pools
from postbell.runner.programs import missing_programs
from postbell.wire.base import DAY, MAX_NOTE_CHARS, clip, fold_name, storable
from postbell.wire.errors import Invalid
from postbell.wire.runner_protocol import AgentSpec, FallbackSpec, PoolSpec
from postbell.wire.runs import Heartbeat
from postbell.workspace.config import CONFIG_FILE, AgentConfig, config_file, load_agent
from postbell.workspace.presence import KnownFolders
from postbell.workspace.runtimes import RUNTIMES

MAX_AGENTS = 5000
_GIT_SECS = 600
_NAME = re.compile(r"[^\ud800-\udfff]{1,64}")


class _Entry(NamedTuple):
    stamp: tuple[int, ...]
    config: AgentConfig | None
    problem: str | None = None
    workspace: Path | None = None


class Roster:
    def __init__(self, folder: Path, known: KnownFolders) -> None:
        self.folder = folder
        self.specs: list[AgentSpec] = []
        self.pools: list[PoolSpec] = []
        self.pools_problem: str | None = None
        self._pools_stamp: tuple[int, ...] = ()
        self.skipped: dict[str, str] = {}
        """Folders that the hub cannot even be told about, and why."""
        self._entries: dict[str, _Entry] = {}
        self._last_valid: dict[str, AgentConfig] = {}
        self._folders: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._known = known
        self._losses: dict[str, str | None] = {}
        self._missing: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Two system calls for each agent that has not changed. `specs` is a new list only after a change."""
        with self._lock:
            names = [name for name in os.listdir(self.folder) if not name.startswith(".")]  # noqa: PTH208
            entries = {name: entry for name in names if (entry := self._read(name))}
        # Outside the lock, since a look at one agent's network disk may hang.
        losses = {name: self._loss(entry.config) for name, entry in entries.items() if entry.config}
        found: set[tuple[str, str]] = set()
        missing = {name: missing_programs(entry.config, found) for name, entry in entries.items() if entry.config}
        for name in self._entries.keys() - names:
            if (retired := self._entries[name].config) and retired.workspace.is_relative_to(retired.folder):
                self._known.forget(retired.workspace)
        with self._lock:
            if (entries, losses, missing) != (self._entries, self._losses, self._missing):
                self._entries, self._losses, self._missing = entries, losses, missing
                self._settle()
            self._refresh_pools()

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
        if loss := self._loss(entry.config):
            raise Invalid(loss)
        return entry.config

    def expect_workspaces(self, agents: Collection[str]) -> None:
        """These agents have worked, so a workspace of theirs that is not there is lost, and not yet to be made."""
        for entry in self._entries.values():
            if entry.config and entry.config.name in agents:
                self._known.note(entry.config.workspace)
        if agents:
            self.refresh()

    def configs(self) -> list[AgentConfig]:
        return [entry.config for entry in self._entries.values() if entry.config]

    @property
    def team(self) -> list[AgentConfig]:
        """Each agent's last valid file, so that a slip in editing one does not hand its key to the others."""
        return [*self._last_valid.values()]

    def _refresh_pools(self) -> None:
        if (stamp := _stamp(f"{self.folder}/{POOLS_FILE}")) != self._pools_stamp:
            try:
                self.pools, self.pools_problem = read_pools(self.folder / POOLS_FILE) if stamp else [], None
            except Invalid as mistake:
                self.pools, self.pools_problem = [], clip(storable(mistake.detail), MAX_NOTE_CHARS)
            self._pools_stamp, self.specs = stamp, [*self.specs]

    def _loss(self, config: AgentConfig) -> str | None:
        loss = self._known.loss(config.workspace)
        return loss and f"Its workspace {loss} To start afresh there, run `postbell agent add {config.name}`."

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
        self._last_valid = {
            folder: config
            for folder, entry in self._entries.items()
            if (config := entry.config or self._last_valid.get(folder))
        }
        reserved = reserved_keys(self.team)
        proof = prove(entry.config for entry in self._entries.values() if entry.config)
        self.specs = [
            _spec(
                name,
                self._entries[folder],
                problems.get(name),
                self._losses.get(folder),
                proof,
                self._missing.get(folder, []),
                reserved,
            )
            for name, folder in folders.items()
        ]


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _run_limit(config: AgentConfig) -> float:
    """A checker's limit is for each command, and it may run `setup` and its check on both the work and the branch."""
    limit = config.main.max_run_secs
    return max(limit, min(4 * limit + _GIT_SECS, 7 * DAY)) if config.checks else limit


def _spec(
    name: str, entry: _Entry, clash: str | None, loss: str | None, proof: Proof, missing: list[str], reserved: set[str]
) -> AgentSpec:
    if (config := entry.config) is None or clash:
        return AgentSpec(name, problem=clip(storable(entry.problem or clash or ""), MAX_NOTE_CHARS))
    confined_by, unconfinable = verdict(config, proof)
    loss = loss or unconfinable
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
    lacking = clip(storable(" ".join(missing)), MAX_NOTE_CHARS) or None
    # A problem stops every run, and a watch must go on without the program of the main session.
    helpless = len(missing) > len(config.fallback) and not (heartbeat and heartbeat.starts_run)
    return AgentSpec(
        name=name,
        runtime=config.main.runtime,
        model=config.model,
        description=config.description,
        max_run_secs=_run_limit(config),
        review=config.main.review,
        checks=config.checks,
        repo=config.repo is not None,
        lands=bool(config.repo and config.repo.land),
        protect=config.repo.protect if config.repo else [],
        one_task=config.checks or config.repo is not None,
        max_runs_per_hour=config.limits.max_runs_per_hour,
        max_daily_cost_usd=config.limits.max_daily_cost_usd,
        heartbeat=heartbeat,
        hands_on=RUNTIMES[config.main.runtime].hands_on,
        ticks_call_model=bool(beat and beat.goal and not beat.command),
        confined_by=confined_by,
        billed_to=billed_to(config, reserved),
        problem=clip(storable(loss), MAX_NOTE_CHARS) if loss else lacking if helpless else None,
        missing=None if helpless else lacking,
        small_model=config.has_small_model,
        fallbacks=[
            FallbackSpec(way.runtime, way.model, way.max_run_secs, config.using(number).has_small_model)
            for number, way in enumerate(config.fallback, 1)
        ],
    )
