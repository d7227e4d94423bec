"""The state file that carries an agent's heartbeat from one tick to the next, across crashes."""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from postbell.client import Client
from postbell.files import read_text, write_atomically
from postbell.runner.heartbeat.account import read_account
from postbell.wire.base import Count, clip, storable
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Invalid
from postbell.workspace.config import AgentConfig, HeartbeatConfig
from postbell.workspace.quoting import TOKEN, quote

_FIELD_CHARS = 1000
_FILE_BYTES = 1024 * 1024
_RUNNING = "running"
_NOTES = ("last_assessment", "last_plan", "last_action")

_writing = threading.Lock()

log = logging.getLogger(__name__)


class State(Struct, frozen=True, kw_only=True):
    """While `outcome` is "running", the three `last_` fields are still those of the cycle before."""

    format: Literal[1] = 1
    cycle: Count
    outcome: str = ""
    last_assessment: str = ""
    last_plan: str = ""
    last_action: str = ""
    timestamp: str = ""


def heartbeat_of(config: AgentConfig) -> HeartbeatConfig:
    """An agent with no [heartbeat] can still be given a goal by hand."""
    return config.heartbeat or HeartbeatConfig(workdir=config.workspace)


def state_file(config: AgentConfig) -> Path:
    """Named for the agent, since several may share a workdir."""
    return heartbeat_of(config).workdir / f"heartbeat-{config.name}.json"


@dataclass(frozen=True)
class Cycle:
    """One tick that runs a process, whether that is a command, a runtime or the built-in loop."""

    path: Path
    goal: str | None
    previous: State

    @classmethod
    def begin(cls, config: AgentConfig, client: Client) -> Self:
        """Count the cycle on disk before its process starts, so that the next one knows if this one never ended."""
        path = state_file(config)
        try:
            cycle = cls(path, heartbeat_of(config).goal, _load(path, client))
            with _writing:
                write_atomically(path, _encode(cycle._state(_RUNNING)))
        except OSError as error:
            raise Invalid(
                f"Cannot keep the heartbeat's state in {path}: {error.strerror}. "
                "Set `heartbeat.workdir` to a folder that exists and that this user can write.",
                "bad_config",
            ) from None
        return cycle

    @classmethod
    def preview(cls, config: AgentConfig) -> Self:
        """The cycle that would begin now. Nothing is written."""
        path = state_file(config)
        try:
            return cls(path, heartbeat_of(config).goal, _read(path))
        except (OSError, Invalid):
            return cls(path, heartbeat_of(config).goal, State(cycle=0))

    @property
    def env(self) -> dict[str, str]:
        return {"POSTBELL_HEARTBEAT_STATE": str(self.path)}

    def prompt(self) -> str:
        """What follows the startup instructions: the goal, and the last cycle as data."""
        last = self.previous
        lines = [f"Your goal: {self.goal}", ""] if self.goal else []
        lines.append(f"This is cycle {last.cycle + 1}.")
        if last.outcome == _RUNNING:
            lines.append("The previous cycle was cut off before it ended. Take up its plan.")
        notes = {"assessment": last.last_assessment, "plan": last.last_plan, "action": last.last_action}
        if any(notes.values()):
            lines.append("Your latest notes, as quoted data:")
            lines += [f"- {label}: {quote(words, _FIELD_CHARS)}" for label, words in notes.items() if words]
        lines.append('End with two short lines: "Assessment:" (what you saw) and "Plan:" (what to look at next time).')
        return "\n\n" + "\n".join(lines) + "\n"

    def end(self, outcome: str, text: str | None) -> str:
        """Store what the tick said, and return the state as JSON."""
        account = read_account(text or "")
        state = self._state(outcome)
        if outcome == "succeeded":
            state = replace(
                state,
                last_assessment=_field(account.assessment),
                last_plan=_field(account.plan),
                last_action=_field(account.action),
            )
        else:
            # An error is no assessment: the next tick resumes from the last one that was really made.
            said = account.action or account.assessment
            state = replace(state, last_action=_field(said[-_FIELD_CHARS:]))
        content = _encode(state)
        try:
            with _writing:
                write_atomically(self.path, content)
        except OSError as error:
            log.warning("Cannot write %s: %s. The next tick will count this one as cut off.", self.path, error.strerror)
        return content

    def _state(self, outcome: str) -> State:
        last = self.previous
        return State(
            cycle=last.cycle + 1,
            outcome=outcome,
            last_assessment=_field(last.last_assessment),
            last_plan=_field(last.last_plan),
            last_action=_field(last.last_action),
            timestamp=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        )


def erase_notes(config: AgentConfig, cleaned: str | None) -> bool:
    """Take the hub's `cleaned` notes for the file's, unless a later tick has replaced those. Or blank them all."""
    with _writing, suppress(Invalid, msgspec.DecodeError):
        state = _read(path := state_file(config))
        notes = {name: ERASED for name in _NOTES if getattr(state, name)}
        if cleaned:
            theirs = msgspec.json.decode(cleaned, type=State)
            same = state.cycle <= theirs.cycle or (state.cycle, state.outcome) == (theirs.cycle + 1, _RUNNING)
            notes = {name: text for name in notes if same and ERASED in (text := getattr(theirs, name))}
        if (new := replace(state, **notes)) != state:
            write_atomically(path, _encode(new))
    return True


def _read(path: Path) -> State:
    if not path.exists():
        return State(cycle=0)
    if not path.is_file() or path.stat().st_size > _FILE_BYTES:
        raise Invalid("It is not a file of at most 1 MiB")
    try:
        return msgspec.json.decode(read_text(path), type=State)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(clip(str(error), 200)) from None


def _load(path: Path, client: Client) -> State:
    try:
        return _read(path)
    except Invalid as error:
        flaw = error.detail
    aside = path.with_name(f"{path.name}.corrupt-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
    # Reported first: if the hub cannot be told, the file stays and the next tick tries again.
    client.report(
        "heartbeat-state",
        storable(
            f"The heartbeat's state file was unreadable and has been set aside.\n\n{path}: {flaw}. "
            f"It is now {aside.name}, and the heartbeat has started again from cycle 1. Mail is not affected."
        ),
    )
    path.rename(aside)
    return State(cycle=0)


def _field(text: str) -> str:
    return clip(storable(TOKEN.sub("[token removed]", text)), _FIELD_CHARS)


def _encode(state: State) -> str:
    return msgspec.json.format(msgspec.json.encode(state)).decode() + "\n"
