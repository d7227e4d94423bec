"""The one place where turns, ticks, checks, jobs and their supervisors are started, and where they are confined."""

import marshal
import math
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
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
    wanted = {**env, **(cell.env if cell else {}), "PWD": str(cwd)}
    variables = {name: value for name, value in wanted.items() if value is not None}

    def start(words: Sequence[str], env: Mapping[str, str], *fds: int) -> Process:
        return Process(
            words, 0, None, stdin, PIPE, stderr, cwd=cwd, env=env, start_new_session=own_session, pass_fds=fds
        )

    if not (cell or kept):
        process = start(argv, variables, *pass_fds)
        process.program = process.pid
        return process
    confined = (cell.wrapped(argv), str(cwd), variables, cell.mechanism, cell.walls) if cell else None
    order = (*(confined or (list(argv), str(cwd), variables, "", ())), kept, list(filter(os.path.isabs, sys.path)))
    with ExitStack() as unless_kept:
        (orders, lifeline), (report, reporter) = _pipe(unless_kept), _pipe(unless_kept)
        with orders, reporter:
            fds = orders.fileno(), reporter.fileno()
            loader = {name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}
            process = start([*_KEEPER, *map(str, fds)], loader, *fds)
        with report:
            marshal.dump(order, lifeline)
            lifeline.flush()
            pid, _, failure = os.fsdecode(report.read()).partition("\n")
        if failure or not pid:
            said = b"".join(filter(None, process.communicate())).decode(errors="replace")
            number, _, reason = (failure or f"0 Postbell's launcher failed: {said[-300:]}").partition(" ")
            raise OSError(int(number), reason)
        process.program = int(pid)
        if kept:
            process.lifeline = lifeline
            unless_kept.pop_all()
    return process


def _pipe(files: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return files.enter_context(os.fdopen(reading, "rb")), files.enter_context(os.fdopen(writing, "wb"))
