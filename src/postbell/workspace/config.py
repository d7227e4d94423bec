"""agent.toml: what this machine may run for one agent. Commands and addresses never leave it for the hub."""

import difflib
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from postbell.files import read_toml
from postbell.wire.base import Count, Line, Name, Note, Seconds, clip, explain, fold_name
from postbell.wire.errors import Invalid
from postbell.workspace.repo_config import RepoConfig, checked
from postbell.workspace.runtimes import RUNTIMES

CONFIG_FILE = "agent.toml"
DEFAULT_TICK_SECS = 1800

VENDOR_RUNTIMES = tuple(name for name, traits in RUNTIMES.items() if traits.has_model)

Argv = Annotated[list[str], Meta(min_length=1)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

PROVIDERS_KEY = re.compile(r"(ANTHROPIC|CODEX|DEEPSEEK|GEMINI|GOOGLE|MOONSHOT|OPENAI|OPENROUTER|XAI)_API_KEY")
"""Where a model's client looks by itself. Only [keys] makes one of these one agent's alone."""

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_BY_RUNNER = ("POSTBELL_URL", "POSTBELL_TOKEN", "POSTBELL_AGENT", "POSTBELL_RUN", "POSTBELL_TASK")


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
    def secret_variables(self) -> list[str]:
        """The variables that this file names as holding a key."""
        named = self.main.secret_env, self.llm.api_key_env if self.llm else None, *self.keys.values()
        return [name for name in named if name]


_TABLES: dict[str, type[Struct]] = {
    "main": MainConfig,
    "heartbeat": HeartbeatConfig,
    "llm": LlmConfig,
    "limits": Limits,
    "fallback": FallbackConfig,
    "repo": RepoConfig,
}
_KEYS = {
    "": ("description", "model", "workspace", "confine", "writable", "readable", *_TABLES, "env", "keys"),
    **{table: kind.__struct_fields__ for table, kind in _TABLES.items()},
}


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
        fields: dict[str, Any] = _tidy(document, "") | {"name": fold_name(folder.name), "folder": str(folder)}
        if isinstance(fields.get("llm"), dict) and "model" in fields:
            fields["llm"].setdefault("model", fields["model"])
        _complete_fallbacks(fields)
        config = _with_repo(_located(msgspec.convert(fields, AgentConfig, dec_hook=_path)))
        if config.checks and "confine" not in fields:
            config = replace(config, confine="workspace")
        _check_main(config.main)
        _check_fallbacks(config)
        _check_heartbeat(config)
        _check_variables(config)
        _check_prices(config)
    except msgspec.ValidationError as error:
        raise Invalid(f"{path}: {_in_toml_words(str(error))}", "bad_config") from None
    except Invalid as mistake:
        raise Invalid(f"{path}: {mistake.detail}", "bad_config") from None
    return config


def _tidy(table: dict[str, Any], name: str) -> dict[str, Any]:
    """The table with its keys in their usual spelling. Anything unknown is refused: it would be silently ignored."""
    tidy: dict[str, Any] = {}
    for written, value in table.items():
        key = written.strip().lower().replace("-", "_")
        label = f"{name}.{key}".lstrip(".")
        if key not in _KEYS[name]:
            raise Invalid(_unknown_key(key, name))
        if key in tidy:
            raise Invalid(f"`{label}` is set twice, in different spellings. Remove one.")
        if label == "fallback":
            if not isinstance(value, list) or not all(isinstance(one, dict) for one in value):
                raise Invalid("`fallback` is a list of tables. Head each with [[fallback]], in double brackets.")
            value = [_tidy(one, key) for one in value]
        elif label in _TABLES and isinstance(value, dict):
            value = _tidy(value, key)
        elif _holds_nul(value):
            raise Invalid(f"`{label}` holds a NUL character. Remove it.")
        elif key in ("command", "args", "setup"):
            _require_list(label, value)
        elif key == "checks" and isinstance(value, dict):
            for check, command in value.items():
                _require_list(f"{label}.{check}", command)
        elif key == "env" and isinstance(value, dict):
            value = {variable: _variable_text(variable, setting) for variable, setting in value.items()}
        elif key in ("watch", "writable", "readable", "review", "protect") and isinstance(value, str):
            value = [value]
        elif key in ("runtime", "provider", "confine") and isinstance(value, str):
            value = value.strip().lower()
        tidy[key] = value
    if name == "main" or (name == "fallback" and tidy.keys() & {"runtime", "command"}):
        runtime = tidy.setdefault("runtime", "command" if "command" in tidy else "listen")
        if str(runtime) not in RUNTIMES:
            hint = _did_you_mean(str(runtime), tuple(RUNTIMES))
            raise Invalid(
                f"`{name}.runtime` cannot be {clip(repr(runtime), 60)}.{hint} Use one of: {', '.join(RUNTIMES)}."
            )
    return tidy


def _complete_fallbacks(fields: dict[str, Any]) -> None:
    if isinstance(main := fields.get("main"), dict):
        time_allowed = {key: main[key] for key in main.keys() & {"max_run_secs"}}
        fields["fallback"] = [
            (time_allowed if "runtime" in one else main | {"model": fields.get("model")}) | one
            for one in fields.get("fallback", ())
        ]


def _unknown_key(key: str, table: str) -> str:
    unknown = f"`{clip(f'{table}.{key}'.lstrip('.'), 80)}` is not a setting."
    if key == "api_key":
        return f"{unknown} Put the key in an environment variable, and name that in `llm.api_key_env` or under [keys]."
    homes = [other for other in _KEYS if key in _KEYS[other] and other != "fallback"]
    if places := [f"under [{other}]" if other else "above the first table" for other in homes]:
        return f"{unknown} Move `{key}` {' or '.join(places)}."
    return unknown + (_did_you_mean(key, _KEYS[table]) or f" Remove it, or use one of: {', '.join(_KEYS[table])}.")


def _did_you_mean(word: str, known: tuple[str, ...]) -> str:
    near = difflib.get_close_matches(word[:80], known, 1) or [name for name in known if len(word) > 3 and word in name]
    return f" Did you mean `{near[0]}`?" if near else ""


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return any(map(_holds_nul, value)) if isinstance(value, list) else isinstance(value, str) and "\0" in value


def command_words(command: str) -> list[str]:
    """A command line as a list of words, which start a shell only if it needs one."""
    try:
        return ["sh", "-c", command] if re.search(r"[|&;<>$*`]|^\w+=", command) else shlex.split(command)
    except ValueError:
        return ["sh", "-c", command]


def _require_list(label: str, command: object) -> None:
    if not isinstance(command, str):
        return
    example = clip(msgspec.json.format(msgspec.json.encode(command_words(command)), indent=0).decode(), 300)
    raise Invalid(f"`{label}` must be a list of words, because no shell reads it. Write {example}.")


def _variable_text(name: str, value: object) -> str:
    if not isinstance(value, str | int):
        raise Invalid(f"`env.{clip(name, 80)}` must be text. Put its value in quotes.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _path(kind: type, value: object) -> Path:
    if not isinstance(value, str) or not value.strip():
        raise TypeError("give a path, in quotes")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise ValueError("its ~ names no user of this machine; write the full path") from None


def _in_toml_words(complaint: str) -> str:
    text = explain(AgentConfig, complaint.replace(" | null", ""))
    words = {"str": "text in quotes", "int": "a whole number", "float": "a number", "bool": "true or false"}
    for kind, word in (words | {"array": "a list", "object": "a table"}).items():
        text = re.sub(f"(must be|, not) `{kind}`", rf"\1 {word}", text)
    return text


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
