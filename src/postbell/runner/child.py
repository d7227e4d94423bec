"""A run's process: held at a gate until it is recorded, fed, listened to, and stopped with all that it started."""

import os
import selectors
import shutil
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import IO, Self

from postbell.runner.confinement.cell import Cell
from postbell.runner.keeper import PULSE_SECS, STOP_GRACE_SECS
from postbell.runner.launcher import Keeper
from postbell.runner.process import Identity, identify, stop_tree
from postbell.runner.redaction import Redactor
from postbell.wire.errors import Invalid

_CHUNK = 65_536

# The shell becomes the program, keeping its PID and start time, once it has read one line. If the runner dies
# before sending that line, the pipe closes and the program never starts: so no unrecorded program ever runs.
_GATE = ("/bin/sh", "-c", 'read -r postbell_gate && exec "$@"', "postbell")


class NotInstalled(Invalid):
    """A program that an agent.toml names cannot be run on this machine."""


def find_program(name: str, cwd: Path, search_path: str) -> str:
    if "/" not in name:
        folders = (str(cwd / folder) for folder in search_path.split(os.pathsep))
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
        here = f" For the file in {cwd}, write ./{name}." if name and (cwd / name).is_file() else ""
        raise NotInstalled(
            f"{name!r} is not on the runner's PATH. Install it, or give its full path in agent.toml.{here}"
        )
    path = cwd / os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    if not path.is_file():
        raise NotInstalled(f"There is no program {path}. Correct its path in agent.toml.")
    if not os.access(path, os.X_OK):
        raise NotInstalled(
            f"{path} is not executable. Run `chmod +x` on it, or name its interpreter first in agent.toml."
        )
    return str(path)


class Child:
    """Leaving its `with` block stops whatever is left of the run; `gone` then says whether that worked."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str | None],
        stdout: Redactor,
        stderr: Redactor,
        cell: Cell | None = None,
        keeper: Keeper | None = None,
    ) -> None:
        program = find_program(argv[0], cwd, env.get("PATH") or os.defpath)
        with closing(keeper if keeper and not keeper.used else Keeper()) as keeper:
            self._process = process = keeper.launch([*_GATE, program, *argv[1:]], cwd, env, cell)
        assert process.stdin and process.stdout and process.stderr
        self.identity = identify(process.program) or Identity(process.program, "")
        self.gone = False
        self.neglected = False
        """This process was frozen for so long that the keeper may have ended the run."""
        self._stdin: IO[bytes] = process.stdin
        self._unsent = memoryview(b"")
        self._pipes = selectors.PollSelector()
        self._streams = {process.stdout: stdout, process.stderr: stderr}
        for pipe in self._streams:
            self._pipes.register(pipe, selectors.EVENT_READ, pipe)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            with ThreadPoolExecutor(1) as pool:
                stopping = pool.submit(self._stop)
                # A program that says goodbye must not block on a full pipe.
                while not wait([stopping], 0 if self._exchange(0) else 0.02).done:
                    pass
            self.gone = stopping.result()
            # Bounded, and not until the end of the file: a process that got away may hold the pipes for ever.
            for _ in range(32):
                if not self._exchange(0):
                    break
            for stream in self._streams.values():
                stream.close()
        finally:
            for pipe in (self._stdin, *self._streams):
                pipe.close()
            with suppress(TimeoutExpired):
                self._process.wait(1)

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal."""
        return self._process.poll()

    def run(self, stdin: str, should_stop: Callable[[], bool], lease_secs: float) -> None:
        """Open the gate and follow the program until it exits or should stop."""
        patience, pulsed_at = max(lease_secs, 4 * PULSE_SECS), time.monotonic()
        self._process.pulse(patience)
        self._unsent = memoryview(b"\n" + stdin.encode(errors="replace"))
        os.set_blocking(self._stdin.fileno(), False)
        while self.exit_code is None and not should_stop():
            if (gap := time.monotonic() - pulsed_at) > PULSE_SECS:
                self.neglected |= gap >= patience
                pulsed_at += gap
                self._process.pulse(patience)
            if self._unsent and self._stdin not in self._pipes.get_map():
                self._pipes.register(self._stdin, selectors.EVENT_WRITE, self._stdin)
            if self._pipes.get_map():
                self._exchange(0.1)
            else:
                with suppress(TimeoutExpired):
                    self._process.wait(0.1)
        self.neglected |= time.monotonic() - pulsed_at >= patience

    def give_notice(self, secs: float) -> None:
        deadline = time.monotonic() + secs
        if secs and self.identity.alive():
            with suppress(OSError):
                os.kill(self.identity.pid, signal.SIGTERM)
            while self.exit_code is None and time.monotonic() < deadline:
                self._exchange(0.02)

    def _stop(self) -> bool:
        self._process.stop_kept()
        try:
            self._process.wait(STOP_GRACE_SECS + 5)
        except TimeoutExpired:
            self._process.kill()
        return stop_tree(self.identity, STOP_GRACE_SECS)  # For a keeper that was killed.

    def _exchange(self, timeout: float) -> bool:
        ready = self._pipes.select(timeout)
        for key, _ in ready:
            if key.data is self._stdin:
                self._feed()
            elif chunk := os.read(key.fd, _CHUNK):
                self._streams[key.data].write(chunk)
            else:
                self._pipes.unregister(key.data)
        return bool(ready)

    def _feed(self) -> None:
        try:
            sent = os.write(self._stdin.fileno(), self._unsent[:_CHUNK])
        except BlockingIOError:
            return
        except BrokenPipeError:
            sent = len(self._unsent)  # A program need not read its prompt.
        self._unsent = self._unsent[sent:]
        if not self._unsent:
            self._pipes.unregister(self._stdin)
            self._stdin.close()
