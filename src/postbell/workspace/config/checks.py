"""Settings of agent.toml that are well formed and still cannot work."""

import re
from urllib.parse import urlsplit

from postbell.wire.base import clip
from postbell.wire.errors import Invalid
from postbell.workspace.config.tables import AgentConfig, MainConfig
from postbell.workspace.runtimes import RUNTIMES

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_BY_RUNNER = ("POSTBELL_URL", "POSTBELL_TOKEN", "POSTBELL_AGENT", "POSTBELL_RUN", "POSTBELL_TASK")


def check(config: AgentConfig) -> None:
    _check_main(config.main)
    _check_fallbacks(config)
    _check_heartbeat(config)
    _check_variables(config)
    _check_prices(config)


def _check_main(main: MainConfig) -> None:
    settings = RUNTIMES[main.runtime].settings
    for key in main.__struct_fields__:
        runtimes = [name for name, traits in RUNTIMES.items() if key in traits.settings]
        if runtimes and getattr(main, key) and key not in settings:
            raise Invalid(
                f"`main.{key}` does nothing with the {main.runtime} runtime. "
                f"Remove it, or set `main.runtime` to {' or '.join(runtimes)}."
            )
    if "command" in settings and not main.command:
        raise Invalid('`main.command` is missing. Add it under [main], like command = ["python3", "worker.py"].')
    if "url" in settings:
        _check_url("main.url", main.url or "")
    if "secret" in settings and bool(main.secret) == bool(main.secret_env):
        raise Invalid("A webhook is signed. Set one of `main.secret_env` (a variable's name) and `main.secret`.")


def _check_fallbacks(config: AgentConfig) -> None:
    usable = [name for name, traits in RUNTIMES.items() if traits.has_model or name == "command"]
    for number, way in enumerate(config.fallback, 1):
        if unfit := next((one.runtime for one in (config.main, way) if one.runtime not in usable), None):
            raise Invalid(
                f"The {unfit} runtime can neither have nor be a [[fallback]]. Use one of: {', '.join(usable)}."
            )
        if way.review not in ([], config.main.review):
            raise Invalid("An agent's reviewers are the same whatever runs it. Move `review` under [main].")
        try:
            _check_main(way)
        except Invalid as mistake:
            detail = mistake.detail.replace("`main.", "`fallback.").replace("[main]", "[[fallback]]")
            raise Invalid(f"In fallback {number}, {detail}") from None


def _check_heartbeat(config: AgentConfig) -> None:
    if config.llm and config.llm.base_url is not None:
        _check_url("llm.base_url", config.llm.base_url)
    if (beat := config.heartbeat) is None:
        return
    if beat.cron and beat.tick_interval_secs:
        raise Invalid("`heartbeat.cron` and `heartbeat.tick_interval_secs` are both set. Remove one.")
    if beat.goal and not (beat.command or config.llm or RUNTIMES[config.main.runtime].has_model):
        raise Invalid(
            f"`heartbeat.goal` needs a model, and the {config.main.runtime} runtime has none. "
            "Add an [llm] table, or a `heartbeat.command`."
        )


def _check_prices(config: AgentConfig) -> None:
    """A limit on cost that nothing would count toward is refused."""
    prices, ways = "`input_usd_per_million` and `output_usd_per_million`", (config.main, *config.fallback)
    if any((way.input_usd_per_million is None) != (way.output_usd_per_million is None) for way in ways):
        raise Invalid(f"One price is missing. Give both {prices}, with 0 for what is free.")
    if not config.limits.max_daily_cost_usd:
        return
    blind = [
        f"{way.runtime} reports no cost. Give its {prices} under {'[[fallback]]' if number else '[main]'}"
        for number, way in enumerate(ways)
        if RUNTIMES[way.runtime].reports == "tokens" and way.input_usd_per_million is None
    ]
    llm, beat = config.llm, config.heartbeat
    if llm and llm.provider != "ollama" and (llm.input_usd_per_million, llm.output_usd_per_million) == (None, None):
        blind.append(f"the heartbeat's model has no price. Give its {prices} under [llm]")
    if RUNTIMES[config.main.runtime].reports == "nothing" and not (llm or (beat and beat.command)):
        blind.append(f"the {config.main.runtime} runtime reports no usage. Use `max_runs_per_hour`")
    if blind:
        raise Invalid(f"`limits.max_daily_cost_usd` cannot be kept, because {blind[0]}, or remove the limit.")


def _check_url(label: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[\x21-\x7e]+", url):
        raise Invalid(f'`{label}` must be an address with no user name or spaces, like "https://example.com/path".')


def _check_variables(config: AgentConfig) -> None:
    for table, name in (*(("env", name) for name in config.env), *(("keys", name) for name in config.keys)):
        if not _VARIABLE.fullmatch(name):
            raise Invalid(f"`{table}.{clip(name, 80)}` is not a variable's name. Use letters, digits and _.")
        if name in _SET_BY_RUNNER:
            raise Invalid(f"`{table}.{name}` is set by the runner for each run. Remove it.")
    for name, source in config.keys.items():
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", source):
            raise Invalid(f"`keys.{name}` must be the name of a variable, in capitals, not the key. Export it first.")
        if source.startswith("POSTBELL_"):
            raise Invalid(
                f"`keys.{name}` names {source}, but such names are Postbell's own. "
                f"Export the key under a name of its own, such as MY_{name}, and name that."
            )
    named = {"main.secret_env": config.main.secret_env, "llm.api_key_env": config.llm and config.llm.api_key_env}
    for label, value in named.items():
        if isinstance(value, str) and (not _VARIABLE.fullmatch(value) or value.startswith("whsec_")):
            raise Invalid(f"`{label}` must be the name of an environment variable, not the secret. Export it first.")
