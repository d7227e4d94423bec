"""The ways to wake an agent, a module each. A module is imported when its first run starts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from postbell.runner.runtimes.base import Runtime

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
    if (entry := REGISTRY[name]) is None:
        return None
    module, _, attribute = entry.partition(":")
    runtime: type[Runtime] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return runtime
