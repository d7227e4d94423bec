"""The one place where turns, ticks, checks, jobs and their supervisors are started, and where they are confined."""

import marshal
import math
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import IO

import postbell
from postbell.runner.confinement.cell import Cell
from postbell.runner.keeper import PULSE_BYTES, PULSE_SECS

# Isolated and without `site`: nothing in a workspace or an environment can stand in for a module, and it starts sooner.
_KEEPER = (
    *(sys.executable, "-I", "-S", "-c"),
    "import sys; sys.path.append(sys.argv[1]); from postbell.runner.keeper import main; main(*map(int, sys.argv[2:]))",
    str(Path(postbell.__file__).parents[1]),
)
_SPARE_DELAY_SECS = 0.15


class Process(Popen[bytes]):
    """`program` is the PID of what was asked for. It differs from `pid` where that is a keeper's."""

    program: int
    lifeline: IO[bytes] | None = None

    def communicate(self, input: bytes | None = None, timeout: float | None = None) -> tuple[bytes, bytes]:
        output = super().communicate(input, timeout)
        self.stop_kept()
        return output

    def pulse(self, secs: float) -> None:
        """Have the keeper end it all unless this is called again within `secs`."""
        if self.lifeline:
            with suppress(OSError):
                os.set_blocking(self.lifeline.fileno(), False)
                os.write(self.lifeline.fileno(), math.ceil(secs / PULSE_SECS).to_bytes(PULSE_BYTES))

    def stop_kept(self) -> None:
        """Have the keeper end the program and all that descends from it, and then exit as the program did."""
        if self.lifeline:
            self.lifeline.close()


class Keeper:
    """A keeper that waits for its program. Made early, it starts up while the run is still being prepared."""

    def __init__(self, stdin: int | IO[bytes] = PIPE, stderr: int | IO[bytes] = PIPE, own_session: bool = True) -> None:
        with ExitStack() as unless_started:
            (orders, self._lifeline), (self._report, reporter) = _pipe(unless_started), _pipe(unless_started)
            with orders, reporter:
                fds = orders.fileno(), reporter.fileno()
                loader = {name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}
                self._process = _start([*_KEEPER, *map(str, fds)], Path("/"), loader, stdin, stderr, own_session, fds)
            unless_started.pop_all()
        self.used = False

    def launch(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str | None], cell: Cell | None, *, kept: bool = True
    ) -> Process:
        """As the function `launch`, and only once."""
        process, variables = self._process, _variables(cwd, env, cell)
        confined = (cell.wrapped(argv), str(cwd), variables, cell.mechanism, cell.walls) if cell else None
        order = (*(confined or (list(argv), str(cwd), variables, "", ())), kept, list(filter(os.path.isabs, sys.path)))
        with suppress(BrokenPipeError):  # Its report, or the lack of one, says why.
            marshal.dump(order, self._lifeline)
            self._lifeline.flush()
        with self._report:
            pid, _, failure = os.fsdecode(self._report.read()).partition("\n")
        if failure or not pid:
            said = self.close().decode(errors="replace")
            number, _, reason = (failure or f"0 Postbell's launcher failed: {said[-300:]}").partition(" ")
            raise OSError(int(number), reason)
        self.used, process.program, process.lifeline = True, int(pid), self._lifeline
        if not kept:
            process.stop_kept()
        return process

    @property
    def waits(self) -> bool:
        return not self.used and self._process.poll() is None

    def close(self) -> bytes:
        """Unless it has a program. Returns what it said."""
        if self.used:
            return b""
        self.used = True
        for pipe in (self._lifeline, self._report):
            with suppress(BrokenPipeError):
                pipe.close()
        return b"".join(filter(None, self._process.communicate()))


class Spare:
    """One keeper ahead of need, since runs tend to start together: a task's review, and its author's next task."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keeper: Keeper | None = None
        self._closed = False

    def take(self) -> Keeper:
        with self._lock:
            keeper, self._keeper = self._keeper, None
        timer = threading.Timer(_SPARE_DELAY_SECS, self._replace)
        timer.daemon = True
        timer.start()
        if keeper and not keeper.waits:
            keeper.close()
        return keeper if keeper and not keeper.used else Keeper()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._keeper:
                self._keeper.close()

    def _replace(self) -> None:
        with self._lock, suppress(OSError):  # The next run then makes its own, and reports why it cannot.
            if not (self._keeper or self._closed):
                self._keeper = Keeper()


def launch(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str | None],
    *,
    cell: Cell | None = None,
    kept: bool = False,
    stdin: int | IO[bytes] = DEVNULL,
    stderr: int | IO[bytes] = STDOUT,
    own_session: bool = True,
    pass_fds: Sequence[int] = (),
) -> Process:
    """Its stdout is an unbuffered pipe. A variable whose value is None is left out. Raises OSError.

    Without a `cell`, it is as confined as the caller. If it is `kept`, nothing of it outlives it or the caller.
    """
    if cell or kept:
        with closing(Keeper(stdin, stderr, own_session)) as keeper:
            return keeper.launch(argv, cwd, env, cell, kept=kept)
    process = _start(argv, cwd, _variables(cwd, env, None), stdin, stderr, own_session, pass_fds)
    process.program = process.pid
    return process


def _variables(cwd: Path, env: Mapping[str, str | None], cell: Cell | None) -> dict[str, str]:
    wanted = {**env, **(cell.env if cell else {}), "PWD": str(cwd)}
    return {name: value for name, value in wanted.items() if value is not None}


def _start(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    stdin: int | IO[bytes],
    stderr: int | IO[bytes],
    own_session: bool,
    fds: Sequence[int],
) -> Process:
    return Process(argv, 0, None, stdin, PIPE, stderr, cwd=cwd, env=env, start_new_session=own_session, pass_fds=fds)


def _pipe(files: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return files.enter_context(os.fdopen(reading, "rb")), files.enter_context(os.fdopen(writing, "wb"))
