"""The launcher's other half: it confines a program and becomes it, or else stays as its keeper.

A keeper is the parent of a run's program, outside its confinement. It adopts whatever the program orphans, and ends
all of it when the program exits, when the pipe from the runner closes, as it does however the runner dies, or when the
runner's pulse on that pipe stops, as it does when the runner is frozen.
This runs at every start, so it imports only what it must.
"""

import marshal
import os
import select
import sys

from postbell.runner.confinement import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same without its enums, whose import would be a third of this process's start.

STOP_GRACE_SECS = 2.0
PULSE_SECS = 0.5
PULSE_BYTES = 4


def main(lifeline: int, report: int) -> None:
    """The order comes down the lifeline. The report is the program's PID, and then why it did not start."""
    for descriptor in (lifeline, report):
        os.set_inheritable(descriptor, False)
    with open(lifeline, "rb", closefd=False) as pipe:
        if not pipe.peek():
            os._exit(0)  # The run needed no program after all.
        argv, cwd, env, mechanism, walls, kept, sys.path[:] = marshal.load(pipe)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If our starter ignored it, no exit code would reach us.
    if kept:
        linux.adopt_orphans()
        if program := os.fork():
            for descriptor in (report, 0, 1):
                os.close(descriptor)
            _exit_as(_keep(program, lifeline))
        os.setsid()
    os.write(report, b"%d\n" % os.getpid())
    try:
        if mechanism == "namespaces":
            linux.by_namespaces(*walls)
        elif mechanism == "landlock":
            linux.by_landlock(walls[0])
    except OSError as error:
        os.write(report, os.fsencode(f"0 it could not be confined ({error.strerror}) {error.filename or ''}".strip()))
        os._exit(126)
    try:
        os.chdir(cwd)  # Only now, or `..` would lead behind the mounts.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and its programs would too.
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        place = f": {cwd}" if error.filename == cwd else ""
        os.write(report, os.fsencode(f"{error.errno} {error.strerror}{place}"))
        os._exit(126)


def _keep(program: int, lifeline: int) -> int:
    """The program's exit code, once nothing that it started is left."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    events = select.poll()
    for descriptor in (lifeline, signals):
        events.register(descriptor, select.POLLIN)
    codes: dict[int, int | None] = {program: None}
    # Counted in waits and not by a clock, so that a machine which was suspended as a whole loses no run.
    waits_left = float("inf")
    while (any_left := _reap(codes)) and codes[program] is None and waits_left > 0:
        ready = dict(events.poll(PULSE_SECS * 1000))
        if signals in ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            break
        if lifeline in ready:
            waits_left = int.from_bytes(os.read(lifeline, PULSE_BYTES))  # Nothing, once the pipe is closed.
        elif not ready:
            waits_left -= 1
    if any_left or sys.platform != "linux":
        from postbell.runner.process import Identity, descendants, identify, stop_members

        leader = identify(program) or Identity(program, "")
        stop_members(lambda: descendants(leader), STOP_GRACE_SECS)
        _reap(codes)
    return -signal.SIGKILL if (code := codes[program]) is None else code


def _reap(codes: dict[int, int | None]) -> bool:
    """Whether any child still lives. The exit codes of those in `codes` are noted there."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if codes.get(ended[0], 0) is None:
                codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _exit_as(code: int) -> None:
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if code != -signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code & 0xFF)
