"""agent.toml as people type it, put into its usual spelling, and mistakes put into TOML's words."""

import difflib
import re
import shlex
from typing import Any

import msgspec
from msgspec import Struct

from postbell.wire.base import clip, explain
from postbell.wire.errors import Invalid
from postbell.workspace.config.tables import (
    AgentConfig,
    FallbackConfig,
    HeartbeatConfig,
    Limits,
    LlmConfig,
    MainConfig,
)
from postbell.workspace.repo_config import RepoConfig
from postbell.workspace.runtimes import RUNTIMES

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


def tidied(table: dict[str, Any], name: str) -> dict[str, Any]:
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
            value = [tidied(one, key) for one in value]
        elif label in _TABLES and isinstance(value, dict):
            value = tidied(value, key)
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


def in_toml_words(complaint: str) -> str:
    text = explain(AgentConfig, complaint.replace(" | null", ""))
    words = {"str": "text in quotes", "int": "a whole number", "float": "a number", "bool": "true or false"}
    for kind, word in (words | {"array": "a list", "object": "a table"}).items():
        text = re.sub(f"(must be|, not) `{kind}`", rf"\1 {word}", text)
    return text
