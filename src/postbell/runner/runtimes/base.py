"""What a runtime gets and returns. It describes a process and reads its output; the runner supervises it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from postbell.wire.mail import Ring
from postbell.wire.runs import RunKind, Trouble, Usage
from postbell.workspace.config import AgentConfig


@dataclass(frozen=True)
class Turn:
    """One run of one agent. Both folders exist, are private, and lie outside the workspace."""

    config: AgentConfig
    kind: RunKind
    run: str
    url: str
    token: str = field(repr=False)
    prompt: str
    ring: Ring
    max_run_secs: float
    cwd: Path
    """The workspace, or a heartbeat's workdir."""
    state_dir: Path
    """Kept between this agent's runs: the place for a conversation's id, never for a token."""
    run_dir: Path
    """Deleted when the run ends, or when the runner next starts: the only place for a file that holds the token."""
    env: Mapping[str, str] = field(repr=False)
    """The environment that the process gets, before the changes in its Launch."""


@dataclass(frozen=True)
class Launch:
    """A process to start. Any user can read `argv`, so it never holds a token.

    `stdin` and `cwd` default to the turn's. A variable set to None is removed. `secrets` are kept out of the output.
    With `notice_secs`, the program alone is sent TERM that long before the rest of the run, to stop them in order.
    """

    argv: Sequence[str]
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    stdin: str | None = field(default=None, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    cwd: Path | None = None
    notice_secs: float = 0


@dataclass(frozen=True)
class Result:
    """With an `error`, or a non-zero exit, the run has failed.

    `again` asks for one more launch within this run, as when the conversation to resume turns out to be gone.
    """

    last_text: str | None = None
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    again: bool = False
    trouble: Trouble | None = None
    retry_at: datetime | None = None
    note: str | None = None
    """Worth saying, however the run ended."""

    def __post_init__(self) -> None:
        # The hub would refuse the whole ending for a time that is out of all reason.
        if self.retry_at and not 2000 <= self.retry_at.year < 3000:
            object.__setattr__(self, "retry_at", None)


class Runtime(ABC):
    """Made anew for each turn, and called from one thread: `launch`, `read` for each line, then `finish`."""

    state: ClassVar[Sequence[str]] = ()
    """What it must write outside its workspace. Folders end in /, and a path with an unset variable is left out."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._end_at: float | None = None

    def end_within(self, secs: float | None) -> None:
        """Have the process ended if it has not exited by then. None takes that back.

        `finish` is then given the exit code 0, so the outcome rests on what the process said.
        """
        self._end_at = None if secs is None else time.monotonic() + secs

    @property
    def overstays(self) -> bool:
        return self._end_at is not None and time.monotonic() >= self._end_at

    @classmethod
    def held_to_workspace(cls, argv: Sequence[str]) -> list[str]:
        """The command for where only its workspace, its state and $TMPDIR can be written."""
        return list(argv)

    @classmethod
    def without_own_sandbox(cls, argv: Sequence[str]) -> tuple[list[str], bool] | None:
        """If the command starts a sandbox: one that does not, and whether that sandbox lets it edit its workspace."""
        return None

    @abstractmethod
    def launch(self) -> Launch:
        """Raises a PostbellError if the turn cannot start. Its detail becomes the run's note."""

    def read(self, line: str) -> None:  # noqa: B027
        """One line of the process's stdout, without its line end."""

    def read_error(self, line: str) -> None:  # noqa: B027
        """One line of its stderr."""

    def finish(self, exit_code: int, stderr: str) -> Result:
        """Also called when the process was stopped. `stderr` is its capped head and tail."""
        return Result()
