"""A checker's command, and a repository's `setup`: programs that are judged by their exit status alone."""

import os
import shlex
import signal
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from postbell.runner.redaction import keys_in
from postbell.runner.runtimes.base import Launch, Result, Runtime, Turn
from postbell.runner.runtimes.editable import import_roots
from postbell.wire.base import clip
from postbell.wire.errors import Invalid

_TAIL_CHARS = 4000
# By a person, or for want of memory, which may say nothing of the work. A shell reports it as 128 plus the signal.
_KILLED = (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGKILL, 128 + signal.SIGTERM)


class Stopped(Exception):
    """The run was told to stop, so how its command ended says nothing."""


class Check(Runtime):
    """It may run what a model wrote, so it gets no token and none of the runner's keys."""

    def __init__(self, turn: Turn, argv: Sequence[str] | None = None) -> None:
        super().__init__(turn)
        self._argv = argv or turn.config.main.command or ()
        self._lines: deque[str] = deque(maxlen=200)

    def launch(self) -> Launch:
        config = self.turn.config
        self.end_within(config.main.max_run_secs)
        inherited = {name: value for name, value in self.turn.env.items() if name not in config.env}
        keys = [name for name, value in inherited.items() if config.checks and any(keys_in({name: value}))]
        agents = ["SSH_AUTH_SOCK"] if config.checks else []
        env: dict[str, str | None] = dict.fromkeys([*keys, *agents, "POSTBELL_TOKEN", "POSTBELL_URL"])
        checkout = config.repo.folder if config.checks and config.repo else None
        if checkout and (roots := import_roots(checkout, self._argv, self.turn.env.get("PATH") or "")):
            in_clone = [str(self.turn.cwd / root) for root in roots]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*in_clone, self.turn.env.get("PYTHONPATH")]))
        return Launch(self._argv, env, stdin="")

    def read(self, line: str) -> None:
        self._lines.append(clip(line, 1000))

    def finish(self, exit_code: int, stderr: str) -> Result:
        tails = "\n".join(self._lines)[-_TAIL_CHARS:].strip(), stderr[-_TAIL_CHARS // 2 :].strip()
        return Result(last_text="\n".join(filter(None, tails)))


@dataclass(frozen=True)
class Steps:
    """Runs such programs within one run. `launch` gives no exit code for one that it had to end."""

    turn: Turn
    launch: Callable[[Runtime], tuple[int | None, Result]]
    should_stop: Callable[[], bool]

    def check(self, folder: Path) -> str | None:
        return self.failure(self.turn.config.main.command or (), folder, must_start=True)

    def failure(self, argv: Sequence[str], folder: Path, *, must_start: bool) -> str | None:
        """How it failed, with the end of its output. With `must_start`, one that cannot start raises."""
        command = clip(shlex.join(argv), 200)
        turn = replace(self.turn, cwd=folder)
        try:
            exit_code, result = self.launch(Check(turn, argv))
            if exit_code in _KILLED and not self.should_stop():
                exit_code, result = self.launch(Check(turn, argv))
        except Invalid as error:
            if must_start:
                raise
            return f"`{command}` could not be started. {error.detail}"
        if self.should_stop():
            raise Stopped
        if exit_code == 0:
            return None
        limit = self.turn.config.main.max_run_secs
        ending = f"ended with status {exit_code}" if exit_code else f"was stopped, unfinished after {limit:g} seconds"
        return f"`{command}` {ending}" + (f":\n\n{result.last_text}" if result.last_text else ".")
