"""Startup instructions: a template per model family and role, filled with the agent's state."""

import re
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from string import Template
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from postbell.files import default_home, read_text, read_toml
from postbell.shipped import shipped
from postbell.wire.base import explain
from postbell.wire.errors import Invalid
from postbell.wire.mail import Message
from postbell.wire.resume import SIMPLE_CHARS, Resume, Work
from postbell.wire.runs import RunKind
from postbell.workspace import briefing, current
from postbell.workspace.config import AgentConfig
from postbell.workspace.injection import injected
from postbell.workspace.runtimes import RUNTIMES

DEFAULT = "default"
SETTINGS_FILE = "family.toml"

_MIN_STATE_CHARS = 650
_MAX_NAMES_CHARS = 90
_GATEWAY_LINE_CHARS = 200
_CLI_VERBS: dict[RunKind, str] = {
    "main": "Verbs are shell commands: postbell show ID, postbell done ID --summary TEXT.",
    "heartbeat": "Verbs are shell commands: postbell show ID, postbell report KEY TEXT.",
}


class Family(Struct, forbid_unknown_fields=True):
    """`runtimes` picks the family for an agent that names no model. The state shrinks to fit `max_chars`.

    The lead task comes on top of that, with up to `task_chars` of its body.
    """

    models: list[str] = field(default_factory=list)
    runtimes: list[str] = field(default_factory=list)
    inbox_items: Annotated[int, Meta(ge=0, le=20)] = 5
    max_chars: Annotated[int, Meta(ge=500, le=1_000_000)] = 1750
    task_chars: Annotated[int, Meta(ge=500, le=1_000_000)] = 8000


def startup_prompt(
    config: AgentConfig, role: RunKind, resume: Resume, task: Message | None = None, work: Work | None = None
) -> str:
    """What a run reads first. The state is in it, because some runtimes never inject CURRENT.md."""
    name, family = family_of(config)
    template = Template(_template(config, name, role))
    fields = {
        "agent": config.name,
        "context": _context(config, role),
        "verbs": _verbs(config, role),
    }
    room = family.max_chars - len(template.safe_substitute(fields, state="", task=""))
    room -= _GATEWAY_LINE_CHARS if through_gateway(config, role) else 0
    state = partial(current.render, max_chars=max(room, _MIN_STATE_CHARS), inbox_items=family.inbox_items)
    if task is None or work is None:
        return template.safe_substitute(fields, state=state(resume), task="").rstrip() + "\n"
    # Gemini CLI takes any @ for the start of a path, and the others only one that starts a word.
    options = {"tools": _has_tools(config, role), "keep_addresses": config.main.runtime != "gemini"}
    if is_question(config, work):
        return briefing.render(task, work, body_chars=max(family.task_chars, SIMPLE_CHARS), alone=True, **options)
    lead = briefing.render(task, work, body_chars=family.task_chars, **options)
    others = state(briefing.without(resume, work), idle="Nothing but the task below.")
    return template.safe_substitute(fields, state=others, task=lead)


def is_question(config: AgentConfig, work: Work | None) -> bool:
    """A small model gets a simple task as a question, without the template."""
    return bool(work and work.simple and config.has_small_model)


def through_gateway(config: AgentConfig, role: RunKind) -> bool:
    """OpenClaw's Gateway cannot be given an MCP token for one turn, so the run adds a line that names a command."""
    return role == "main" and config.main.runtime == "openclaw" and "--local" not in config.main.args


def family_of(config: AgentConfig) -> tuple[str, Family]:
    """The first family that claims the agent's model. A team's folders are asked before the shipped one."""
    roots = _roots(config)
    names = dict.fromkeys(path.parent.name for root in roots for path in sorted(root.glob(f"*/{SETTINGS_FILE}")))
    model = (config.model or "").lower()
    for name in names:
        family = _settings(roots, name)
        # A provider's prefix, as in openrouter/deepseek/deepseek-chat, does not hide the model.
        spellings = (model, model.rpartition("/")[2]) if model else ()
        named = any(fnmatchcase(spelling, pattern.lower()) for spelling in spellings for pattern in family.models)
        if named or (not model and config.main.runtime in family.runtimes):
            return name, family
    return DEFAULT, _settings(roots, DEFAULT)


def template_files(config: AgentConfig, family: str, role: RunKind) -> list[Path]:
    """The first is the template. `$base` in one stands for the next."""
    paths = (root / name / f"{role}.md" for name in dict.fromkeys((family, DEFAULT)) for root in _roots(config))
    return [path for path in paths if path.is_file()]


def _roots(config: AgentConfig) -> list[Path]:
    places = (config.folder, config.folder.parent.parent, default_home())
    own = dict.fromkeys((place / "prompts").resolve() for place in places)
    last = shipped("prompts").resolve()
    return [*(root for root in own if root != last), last]


def _settings(roots: list[Path], name: str) -> Family:
    fields: dict[str, object] = {}
    family = Family()
    for root in reversed(roots):
        if (path := root / name / SETTINGS_FILE).is_file():
            fields |= {key.lower().replace("-", "_"): value for key, value in read_toml(path).items()}
            try:
                family = msgspec.convert(fields, Family)
            except msgspec.ValidationError as error:
                complaint = explain(Family, str(error)).replace("The request", "It")
                raise Invalid(f"{path}: {complaint}", "bad_config") from None
    return family


def _template(config: AgentConfig, family: str, role: RunKind) -> str:
    text = "$base"
    for path in template_files(config, family, role):
        try:
            base = read_text(path).strip()
        except OSError as error:
            raise Invalid(f"Cannot read {path}: {error.strerror}. Check its permissions.", "bad_config") from None
        text = base.join(re.split(r"(?<!\$)\$(?:base\b|\{base\})", text))
        if "base" not in Template(text).get_identifiers():
            break
    if "state" not in Template(text).get_identifiers():
        text = f"{current.FILE}:\n$state\n\n{text}"
    return text + ("\n" if "task" in Template(text).get_identifiers() else "\n\n$task\n")


def _reader(config: AgentConfig, role: RunKind) -> str:
    """What gets the prompt. A heartbeat with a command or an [llm] does not go through the agent's runtime."""
    if role == "main":
        return config.main.runtime
    return "command" if config.heartbeat and config.heartbeat.command else "llm" if config.llm else config.main.runtime


def _verbs(config: AgentConfig, role: RunKind) -> str:
    if _reader(config, role) == "llm":
        return "Verbs are your tools."
    return "Verbs are tools of the postbell MCP server." if _has_tools(config, role) else _CLI_VERBS[role]


def _has_tools(config: AgentConfig, role: RunKind) -> bool:
    return RUNTIMES[_reader(config, role)].has_model and not through_gateway(config, role)


def _context(config: AgentConfig, role: RunKind) -> str:
    folder = config.heartbeat.workdir if role == "heartbeat" and config.heartbeat else config.workspace
    files = injected(folder, _reader(config, role))
    names = ", ".join(name for name in files if name != current.FILE)
    if not names or len(names) > _MAX_NAMES_CHARS or "@" in names:
        names = "any file that your runtime has injected"
    sentence = f"Do not re-read {names}: {'they are' if ',' in names else 'it is'} already in your context."
    if role == "main" and current.FILE not in files and current.has_notes(config.workspace):
        sentence += f" Only your own notes in {current.FILE} are not shown above."
    return sentence
