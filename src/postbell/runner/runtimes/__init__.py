"""The ways to wake an agent, a module each. A module is imported when its first run starts."""

from pkgutil import resolve_name

from postbell.runner.runtimes.base import Runtime
from postbell.wire.runs import RunKind
from postbell.workspace.config import AgentConfig
from postbell.workspace.runtimes import RUNTIMES


def runtime_named(name: str) -> type[Runtime] | None:
    return _load(driver) if (driver := RUNTIMES[name].driver) else None


def runtime_for(config: AgentConfig, kind: RunKind) -> type[Runtime] | None:
    """What carries out this kind of run, if anything does."""
    if kind == "main":
        return runtime_named(config.main.runtime)
    if (beat := config.heartbeat) is None or not (beat.command or beat.goal):
        return None
    if beat.command:
        return runtime_named("command")
    return _load("loop:Loop") if config.llm else runtime_named(config.main.runtime)


def _load(driver: str) -> type[Runtime]:
    runtime: type[Runtime] = resolve_name(f"{__name__}.{driver}")
    return runtime
