"""Model names for the runtimes that serve many providers, and want `provider/model`."""

import re

_PROVIDERS = {
    "deepseek": r"deepseek",
    "moonshot": r"kimi|moonshot",
    "xai": r"grok",
    "anthropic": r"claude",
    "openai": r"gpt|codex|o\d",
    "google": r"gemini",
}


def provider_of(model: str) -> str | None:
    """The maker of a model that is named without one."""
    return next((name for name, start in _PROVIDERS.items() if re.match(start, model, re.IGNORECASE)), None)
