"""What agent.toml may hold."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from postbell.wire.base import Count, Line, Name, Note, Seconds
from postbell.wire.errors import Invalid
from postbell.workspace.repo_config import RepoConfig
from postbell.workspace.runtimes import RUNTIMES

CONFIG_FILE = "agent.toml"
DEFAULT_TICK_SECS = 1800

VENDOR_RUNTIMES = tuple(name for name, traits in RUNTIMES.items() if traits.has_model)

Argv = Annotated[list[str], Meta(min_length=1)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

PROVIDERS_KEY = re.compile(r"(ANTHROPIC|CODEX|DEEPSEEK|GEMINI|GOOGLE|MOONSHOT|OPENAI|OPENROUTER|XAI)_API_KEY")
"""Where a model's client looks by itself. Only [keys] makes one of these one agent's alone."""

_UNDER_TWO_BILLION = re.compile(r"[-_:](?:\d{3}m|[01](?:\.\d+)?b)(?![a-z0-9])", re.IGNORECASE)
_BILLIONS = re.compile(r"[-_:/x](\d+)(?:\.\d+)?b(?![a-z0-9])", re.IGNORECASE)


class MainConfig(Struct, frozen=True):
    """`RUNTIMES` says which of these each runtime reads."""

    runtime: str = "listen"
    command: Argv | None = None
    program: Line | None = None
    args: list[str] = field(default_factory=list)
    bypass_permissions: bool = False
    openclaw_agent: Line | None = None
    url: str | None = None
    secret: Line | None = None
    secret_env: Line | None = None
    max_run_secs: Seconds = 3600
    small_model: bool | None = None
    review: Annotated[list[Name], Meta(max_length=10)] = field(default_factory=list)
    input_usd_per_million: Dollars | None = None
    output_usd_per_million: Dollars | None = None


class FallbackConfig(MainConfig, frozen=True):
    """One that names no runtime or command takes what it leaves out from [main]."""

    model: Line | None = None


class HeartbeatConfig(Struct, frozen=True):
    """Once loaded, `workdir` and `watch` are absolute, and exactly one of `tick_interval_secs` and `cron` is set."""

    goal: Note | None = None
    command: Argv | None = None
    tick_interval_secs: Seconds | None = None
    cron: Line | None = None
    timezone: Line | None = None
    active_hours: Line | None = None
    max_ticks: Count = 0
    max_iterations_per_tick: Annotated[int, Meta(ge=1, le=1000)] = 5
    enable_tools: bool = True
    workdir: Path = Path()
    watch: list[Path] = field(default_factory=list)
    checks: dict[str, Argv] = field(default_factory=dict)
    check_timeout_secs: Seconds = 60
    max_run_secs: Seconds = 600


class LlmConfig(Struct, frozen=True):
    """`api_key_env` names the variable that holds the key. `model` defaults to the agent's."""

    model: Line
    provider: Line | None = None
    system_prompt: Note | None = None
    base_url: str | None = None
    api_key_env: Line | None = None
    timeout_secs: Seconds = 120
    input_usd_per_million: Dollars | None = None
    output_usd_per_million: Dollars | None = None


class Limits(Struct, frozen=True):
    """A limit left out is the hub's."""

    max_runs_per_hour: Count | None = None
    max_daily_cost_usd: Dollars | None = None


class AgentConfig(Struct, frozen=True):
    """`name` and `folder` come from where the file is. Once loaded, every path is absolute."""

    name: str
    folder: Path
    model: Line | None = None
    workspace: Path = Path("workspace")
    confine: Literal["postbell", "workspace", "none"] = "postbell"
    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    main: MainConfig = field(default_factory=MainConfig)
    heartbeat: HeartbeatConfig | None = None
    llm: LlmConfig | None = None
    limits: Limits = field(default_factory=Limits)
    env: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """For each variable that its runs get, the variable of the runner that holds the value."""
    description: Line | None = None
    fallback: Annotated[list[FallbackConfig], Meta(max_length=10)] = field(default_factory=list)
    repo: RepoConfig | None = None
    on_fallback: int = 0
    """Which fallback stands in `main` and `model`, from 1."""

    def using(self, fallback: int) -> "AgentConfig":
        if fallback > len(self.fallback):
            raise Invalid(f"{self.name}'s agent.toml no longer has a [[fallback]] number {fallback}.")
        if not fallback:
            return self
        return replace(self, main=(way := self.fallback[fallback - 1]), model=way.model, on_fallback=fallback)

    @property
    def checks(self) -> bool:
        return self.main.runtime == "check"

    @property
    def has_small_model(self) -> bool:
        """A name may hold other sizes too, of the active part or of the training data, so the largest counts."""
        if (said := self.main.small_model) is not None:
            return said
        name = self.model or ""
        return bool(_UNDER_TWO_BILLION.search(name)) and all(float(size) < 2 for size in _BILLIONS.findall(name))

    @property
    def secret_variables(self) -> list[str]:
        """The variables that this file names as holding a key."""
        named = self.main.secret_env, self.llm.api_key_env if self.llm else None, *self.keys.values()
        return [name for name in named if name]
