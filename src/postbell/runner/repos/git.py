"""The runner's git. It is not confined, so it reads no setting and runs no hook that a run could have written."""

import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired

from postbell.wire.base import clip
from postbell.wire.errors import Conflict

SETTINGS_FILE = "gitconfig"

_INHERITED = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS")
_FORCED = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false", "gc.autoDetach=false")


class GitFailed(Conflict):
    """Git could not do what it was asked."""


@dataclass(frozen=True)
class Git:
    """`home` is Postbell's, which runs cannot reach: its `gitconfig` stands in for the user's own."""

    home: Path
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    give_up: Callable[[], bool] = lambda: False
    timeout: float = 600

    def __call__(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)[1]).removesuffix("\n")

    def paths(self, *args: str) -> list[str]:
        """For a command that was given -z."""
        return os.fsdecode(self.run(*args)[1]).split("\0")[:-1]

    def holds(self, *args: str) -> bool:
        return self.run(*args, fine=(0, 1))[0] == 0

    def run(self, *args: str, stdin: bytes = b"", fine: tuple[int, ...] = (0,)) -> tuple[int, bytes]:
        argv = ["git", *(word for setting in _FORCED for word in ("-c", setting)), "-C", str(self.folder), *args]
        try:
            process = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=self._env(), start_new_session=True)
        except FileNotFoundError:
            raise GitFailed("git is not on the runner's PATH. Install git 2.38 or later.") from None
        with process:
            output, complaint = self._follow(process, stdin)
        if process.returncode not in fine:
            lines = complaint.decode(errors="replace").splitlines()
            said = " ".join(line.strip() for line in lines if line.strip() and not line.startswith("hint:"))
            raise GitFailed(f"git says: {clip(said, 2000).removesuffix('.') or f'exit status {process.returncode}'}.")
        return process.returncode, output

    def _follow(self, process: Popen[bytes], stdin: bytes) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + self.timeout
        with suppress(TimeoutExpired):
            # Python stops feeding a process once a wait for it has timed out.
            return process.communicate(stdin, self.timeout if stdin else 0.2)
        while time.monotonic() < deadline and not self.give_up():
            with suppress(TimeoutExpired):
                return process.communicate(timeout=0.2)
        os.killpg(process.pid, signal.SIGTERM)
        raise GitFailed("git did not finish in time, and was stopped.")

    def _env(self) -> dict[str, str]:
        return {
            "GIT_SSH_COMMAND": "ssh -F /dev/null -o BatchMode=yes",
            **{k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)},
            "GIT_CONFIG_GLOBAL": str(self.home / SETTINGS_FILE),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_NO_LAZY_FETCH": "1",
            "LC_ALL": "C",
            **self.env,
        }
