"""What a runtime gets and returns. It describes a process and reads its output; the runner supervises it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from postbell.wire.mail import Ring
from postbell.wire.runs import RunKind, Usage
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
    """

    argv: Sequence[str]
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    stdin: str | None = field(default=None, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    cwd: Path | None = None


@dataclass(frozen=True)
class Result:
    """With an `error`, or a non-zero exit, the run has failed. `state` is a heartbeat's JSON state, for display.

    `again` asks for one more launch within this run, as when the conversation to resume turns out to be gone.
    """

    last_text: str | None = None
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    state: str | None = None
    again: bool = False


class Runtime(ABC):
    """Made anew for each turn, and called from one thread: `launch`, `read` for each line, then `finish`."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    @abstractmethod
    def launch(self) -> Launch:
        """Raises a PostbellError if the turn cannot start. Its detail becomes the run's note."""

    def read(self, line: str) -> None:  # noqa: B027
        """One line of the process's stdout, without its line end."""

    def finish(self, exit_code: int, stderr: str) -> Result:
        """Also called when the process was stopped. `stderr` is its capped head and tail."""
        return Result()
