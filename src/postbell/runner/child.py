"""A run's process: held at a gate until it is recorded, fed, listened to, and stopped with its whole group."""

import os
import selectors
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from postbell.runner.output import Stream
from postbell.runner.process import Identity, identify, stop_group
from postbell.wire.errors import Invalid

STOP_GRACE_SECS = 3.0
_CHUNK = 65_536

# The shell becomes the program, keeping its PID and start time, once it has read one line. If the runner dies
# before sending that line, the pipe closes and the program never starts: so no unrecorded program ever runs.
_GATE = ("/bin/sh", "-c", 'read -r postbell_gate && exec "$@"', "postbell")


def find_program(name: str, cwd: Path, env: Mapping[str, str]) -> str:
    if "/" not in name:
        folders = (str(cwd / folder) for folder in os.get_exec_path(env))
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
        here = f" For the file in {cwd}, write ./{name}." if name and (cwd / name).is_file() else ""
        raise Invalid(f"{name!r} is not on the runner's PATH. Install it, or give its full path in agent.toml.{here}")
    path = cwd / os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    if not path.is_file():
        raise Invalid(f"There is no program {path}. Correct its path in agent.toml.")
    if not os.access(path, os.X_OK):
        raise Invalid(f"{path} is not executable. Run `chmod +x` on it, or name its interpreter first in agent.toml.")
    return str(path)


class Child:
    """Leaving its `with` block stops whatever is left of the group; `gone` then says whether that worked."""

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdout: Stream, stderr: Stream) -> None:
        self._process = process = subprocess.Popen(
            [*_GATE, find_program(argv[0], cwd, env), *argv[1:]],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env={**env, "PWD": str(cwd)},
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        self.identity = identify(process.pid) or Identity(process.pid, "")
        self.gone = False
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
                stopping = pool.submit(stop_group, self.identity, STOP_GRACE_SECS)
                # A program that says goodbye must not block on a full pipe.
                while not wait([stopping], 0 if self._exchange(0) else 0.02).done:
                    pass
            self.gone = stopping.result()
            # Bounded, and not until the end of the file: a process that left the group may hold the pipes for ever.
            for _ in range(32):
                if not self._exchange(0):
                    break
            for stream in self._streams.values():
                stream.close()
        finally:
            for pipe in (self._stdin, *self._streams):
                pipe.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal."""
        return self._process.poll()

    def run(self, stdin: str, should_stop: Callable[[], bool]) -> None:
        """Open the gate and follow the program until it exits or should stop."""
        self._unsent = memoryview(b"\n" + stdin.encode(errors="replace"))
        os.set_blocking(self._stdin.fileno(), False)
        while self.exit_code is None and not should_stop():
            if self._unsent and self._stdin not in self._pipes.get_map():
                self._pipes.register(self._stdin, selectors.EVENT_WRITE, self._stdin)
            if self._pipes.get_map():
                self._exchange(0.1)
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(0.1)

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
