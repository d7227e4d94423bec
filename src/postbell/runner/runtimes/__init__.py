"""The ways to wake an agent, a module each. A module is imported when its first run starts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from postbell.runner.runtimes.base import Runtime
    from postbell.wire.runs import RunKind
    from postbell.workspace.config import AgentConfig

REGISTRY: dict[str, str | None] = {
    "command": "command:Command",
    "claude": "claude:Claude",
    "codex": "codex:Codex",
    "gemini": "gemini:Gemini",
    "opencode": "opencode:Opencode",
    "openclaw": "openclaw:OpenClaw",
    "webhook": "webhook:Webhook",
    "listen": None,
}


def runtime_named(name: str) -> "type[Runtime] | None":
    """None for `listen`: such an agent waits for its own rings, and nothing is started."""
    return None if (entry := REGISTRY[name]) is None else _load(entry)


def runtime_for(config: "AgentConfig", kind: "RunKind") -> "type[Runtime] | None":
    """What carries out this kind of run, if anything does."""
    if kind == "main":
        return runtime_named(config.main.runtime)
    if (beat := config.heartbeat) is None or not (beat.command or beat.goal):
        return None
    if beat.command:
        return runtime_named("command")
    return _load("loop:Loop") if config.llm else runtime_named(config.main.runtime)


def _load(entry: str) -> "type[Runtime]":
    module, _, attribute = entry.partition(":")
    runtime: type[Runtime] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return runtime
