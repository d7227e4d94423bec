"""agent.toml: what this machine may run for one agent. Commands and addresses never leave it for the hub."""

import difflib
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from postbell.files import read_toml
from postbell.wire.base import Count, Line, Note, Seconds, clip, explain, fold_name
from postbell.wire.errors import Invalid

CONFIG_FILE = "agent.toml"
DEFAULT_TICK_SECS = 1800

RuntimeName = Literal["command", "claude", "codex", "gemini", "opencode", "openclaw", "webhook", "listen"]
RUNTIMES: tuple[RuntimeName, ...] = get_args(RuntimeName)
VENDOR_RUNTIMES = ("claude", "codex", "gemini", "opencode", "openclaw")

Argv = Annotated[list[str], Meta(min_length=1)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_BY_RUNNER = ("POSTBELL_URL", "POSTBELL_TOKEN", "POSTBELL_AGENT", "POSTBELL_RUN")


class MainConfig(Struct, frozen=True):
    """`program`, `args` and `bypass_permissions` are for vendor runtimes; `url` and the secret are a webhook's."""

    runtime: RuntimeName = "listen"
    command: Argv | None = None
    program: Line | None = None
    args: list[str] = field(default_factory=list)
    bypass_permissions: bool = False
    openclaw_agent: Line | None = None
    url: str | None = None
    secret: Line | None = None
    secret_env: Line | None = None
    max_run_secs: Seconds = 3600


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
    """`name` and `folder` come from where the file is. Once loaded, `workspace` is absolute."""

    name: str
    folder: Path
    model: Line | None = None
    workspace: Path = Path("workspace")
    main: MainConfig = field(default_factory=MainConfig)
    heartbeat: HeartbeatConfig | None = None
    llm: LlmConfig | None = None
    limits: Limits = field(default_factory=Limits)
    env: dict[str, str] = field(default_factory=dict)


_TABLES: dict[str, type[Struct]] = {
    "main": MainConfig,
    "heartbeat": HeartbeatConfig,
    "llm": LlmConfig,
    "limits": Limits,
}
_KEYS = {
    "": ("model", "workspace", *_TABLES, "env"),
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
        config = _located(msgspec.convert(fields, AgentConfig, dec_hook=_path))
        _check_main(config.main)
        _check_heartbeat(config)
        _check_variables(config)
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
        if label in _TABLES and isinstance(value, dict):
            value = _tidy(value, key)
        elif _holds_nul(value):
            raise Invalid(f"`{label}` holds a NUL character. Remove it.")
        elif key in ("command", "args"):
            _require_list(label, value)
        elif key == "checks" and isinstance(value, dict):
            for check, command in value.items():
                _require_list(f"{label}.{check}", command)
        elif key == "env" and isinstance(value, dict):
            value = {variable: _variable_text(variable, setting) for variable, setting in value.items()}
        elif key == "watch" and isinstance(value, str):
            value = [value]
        elif key in ("runtime", "provider") and isinstance(value, str):
            value = value.strip().lower()
        tidy[key] = value
    if name == "main":
        runtime = tidy.setdefault("runtime", "command" if "command" in tidy else "listen")
        if runtime not in RUNTIMES:
            hint = _did_you_mean(str(runtime), RUNTIMES)
            raise Invalid(
                f"`main.runtime` cannot be {clip(repr(runtime), 60)}.{hint} Use one of: {', '.join(RUNTIMES)}."
            )
    return tidy


def _unknown_key(key: str, table: str) -> str:
    unknown = f"`{clip(f'{table}.{key}'.lstrip('.'), 80)}` is not a setting."
    if key == "api_key":
        return f"{unknown} Put the key in an environment variable, and name that in `llm.api_key_env`."
    if places := [f"under [{other}]" if other else "above the first table" for other in _KEYS if key in _KEYS[other]]:
        return f"{unknown} Move `{key}` {' or '.join(places)}."
    return unknown + (_did_you_mean(key, _KEYS[table]) or f" Remove it, or use one of: {', '.join(_KEYS[table])}.")


def _did_you_mean(word: str, known: tuple[str, ...]) -> str:
    near = difflib.get_close_matches(word[:80], known, 1) or [name for name in known if len(word) > 3 and word in name]
    return f" Did you mean `{near[0]}`?" if near else ""


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return any(map(_holds_nul, value)) if isinstance(value, list) else isinstance(value, str) and "\0" in value


def _require_list(label: str, command: object) -> None:
    if not isinstance(command, str):
        return
    try:
        words = ["sh", "-c", command] if re.search(r"[|&;<>$*`]", command) else shlex.split(command)
    except ValueError:
        words = ["sh", "-c", command]
    example = clip(msgspec.json.format(msgspec.json.encode(words), indent=0).decode(), 300)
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
    if (beat := config.heartbeat) is None:
        return replace(config, workspace=workspace)
    workdir = workspace / beat.workdir
    beat = replace(
        beat,
        goal=(beat.goal or "").strip() or None,
        workdir=workdir,
        watch=[workdir / path for path in beat.watch],
        tick_interval_secs=beat.tick_interval_secs or (None if beat.cron else DEFAULT_TICK_SECS),
    )
    return replace(config, workspace=workspace, heartbeat=beat)


def _check_main(main: MainConfig) -> None:
    read_by = {
        **dict.fromkeys(("program", "args", "bypass_permissions"), VENDOR_RUNTIMES),
        **dict.fromkeys(("url", "secret", "secret_env"), ("webhook",)),
        "command": ("command",),
        "openclaw_agent": ("openclaw",),
    }
    for key, runtimes in read_by.items():
        if getattr(main, key) and main.runtime not in runtimes:
            raise Invalid(
                f"`main.{key}` does nothing with the {main.runtime} runtime. "
                f"Remove it, or set `main.runtime` to {' or '.join(runtimes)}."
            )
    if main.runtime == "command" and not main.command:
        raise Invalid('`main.command` is missing. Add it under [main], like command = ["python3", "worker.py"].')
    if main.runtime == "webhook":
        _check_url("main.url", main.url or "")
        if bool(main.secret) == bool(main.secret_env):
            raise Invalid("A webhook is signed. Set one of `main.secret_env` (a variable's name) and `main.secret`.")


def _check_heartbeat(config: AgentConfig) -> None:
    if config.llm and config.llm.base_url is not None:
        _check_url("llm.base_url", config.llm.base_url)
    if (beat := config.heartbeat) is None:
        return
    if beat.cron and beat.tick_interval_secs:
        raise Invalid("`heartbeat.cron` and `heartbeat.tick_interval_secs` are both set. Remove one.")
    if beat.goal and not (beat.command or config.llm or config.main.runtime in VENDOR_RUNTIMES):
        raise Invalid(
            f"`heartbeat.goal` needs a model, and the {config.main.runtime} runtime has none. "
            "Add an [llm] table, or a `heartbeat.command`."
        )


def _check_url(label: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[\x21-\x7e]+", url):
        raise Invalid(f'`{label}` must be an address with no user name or spaces, like "https://example.com/path".')


def _check_variables(config: AgentConfig) -> None:
    for name in config.env:
        if not _VARIABLE.fullmatch(name):
            raise Invalid(f"`env.{clip(name, 80)}` is not a variable's name. Use letters, digits and _.")
        if name in _SET_BY_RUNNER:
            raise Invalid(f"`env.{name}` is set by the runner for each run. Remove it.")
    named = {"main.secret_env": config.main.secret_env, "llm.api_key_env": config.llm and config.llm.api_key_env}
    for label, value in named.items():
        if isinstance(value, str) and (not _VARIABLE.fullmatch(value) or value.startswith("whsec_")):
            raise Invalid(f"`{label}` must be the name of an environment variable, not the secret. Export it first.")
