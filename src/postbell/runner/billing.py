"""What an agent's runs are billed to, and what they cost where its runtime does not say."""

import os
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from postbell.runner.runtimes.providers import provider_of
from postbell.wire.base import MAX_SUBJECT_CHARS, clip
from postbell.wire.errors import Invalid
from postbell.wire.runs import RunKind, Usage
from postbell.workspace.config import PROVIDERS_KEY, AgentConfig
from postbell.workspace.runtimes import RUNTIMES

_MOST_USD = 1e9


class NoKey(Invalid):
    """A variable that [keys] names is not set."""


def own_keys(config: AgentConfig) -> dict[str, str]:
    """Without its key a CLI would quietly bill something else, so then there is no run."""
    if unset := [source for source in config.keys.values() if not os.environ.get(source, "").strip()]:
        raise NoKey(f"[keys] in its agent.toml names {unset[0]}, which is not set. Export it where the runner starts.")
    return {name: os.environ[source].strip() for name, source in config.keys.items()}


def reserved_keys(team: Iterable[AgentConfig]) -> set[str]:
    """The runner's variables that some agent's [keys] has made its own."""
    return {source for config in team for source in config.keys.values()}


def billed_to(config: AgentConfig, reserved: Collection[str]) -> list[str]:
    """A line for each way that it calls a model. It goes by the runner's variables, and holds only their names."""
    ways = [config.using(number) for number in range(len(config.fallback) + 1)]
    lines = [
        f"{f'fallback {way.on_fallback}, ' if way.on_fallback else ''}{way.main.runtime}: {_account(way, reserved)}"
        for way in ways
        if RUNTIMES[way.main.runtime].has_model
    ]
    if llm := config.llm:
        usual = f"the usual key of {llm.provider}, if it takes one" if not llm.base_url else "no key"
        lines.append(f"heartbeat: {(_origin(config, key) or f'{key}, not set') if (key := llm.api_key_env) else usual}")
    return [clip(line, MAX_SUBJECT_CHARS) for line in lines]


def _account(config: AgentConfig, reserved: Collection[str]) -> str:
    if first := RUNTIMES[config.main.runtime].billed_by:
        found = [origin for name in first if (origin := _origin(config, name, reserved))]
        return f"{found[0]}, ahead of any sign-in" if found else "its own sign-in or settings"
    provider, slash, _ = (config.model or "").partition("/")
    provider = (provider if slash else provider_of(provider) or "").upper().replace("MOONSHOTAI", "MOONSHOT")
    names = sorted(filter(PROVIDERS_KEY.fullmatch, {*os.environ, *config.env, *config.keys}))
    if config.main.runtime == "gemini":
        provider = "GOOGLE"
    prefixes = ("GOOGLE", "GEMINI") if provider == "GOOGLE" else provider
    found = [origin for name in names if name.startswith(prefixes) and (origin := _origin(config, name, reserved))]
    return f"{' or '.join(found)}, unless its settings say otherwise" if found else "its own sign-in or settings"


def _origin(config: AgentConfig, name: str, reserved: Collection[str] = ()) -> str | None:
    if source := config.keys.get(name):
        return f"{name} (its own, from {source}{'' if os.environ.get(source) else ', which is not set'})"
    if name in config.env:
        return f"{name} (from its agent.toml)" if config.env[name] else None
    return f"{name} (inherited from the runner)" if os.environ.get(name) and name not in reserved else None


def priced(config: AgentConfig, kind: RunKind, usage: Usage) -> Usage:
    """The agent's own prices stand in for a cost that was not reported, or is 0 for want of a price."""
    read, written = config.main.input_usd_per_million, config.main.output_usd_per_million
    if usage.cost_usd or read is None or written is None or not _is_mains(config, kind) or usage == Usage():
        return usage
    return replace(usage, cost_usd=min((usage.input_tokens * read + usage.output_tokens * written) / 1e6, _MOST_USD))


def uncounted(config: AgentConfig, kind: RunKind, usage: Usage) -> str | None:
    """Some runtimes report a cost only for some models, so only a run can show that the limit does nothing."""
    priceless = usage.cost_usd is None or (not usage.cost_usd and usage.input_tokens)
    free = config.main.input_usd_per_million is not None and usage.cost_usd is not None
    if not config.limits.max_daily_cost_usd or not priceless or free or not _is_mains(config, kind):
        return None
    advice = "Give prices under [main]." if usage.input_tokens else "Limit it with `max_runs_per_hour`."
    return f"It reported no cost, so `max_daily_cost_usd` did not count this run. {advice}"


def _is_mains(config: AgentConfig, kind: RunKind) -> bool:
    return kind == "main" or not (config.llm or (config.heartbeat and config.heartbeat.command))
