"""Which mechanism confines a process on this machine. It is found by trial, since one can be there and not hold."""

import os
import shlex
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from postbell.runner.confinement.cell import Bounds, Cell, Mechanism
from postbell.runner.launcher import launch
from postbell.wire.errors import Invalid

_TRIAL = """
fail() { echo "a trial run $1"; exit 1; }
exec 2>/dev/null
mkdir inner && echo work > file && ln file inner/file && read -r line < ../settings || fail "could not work"
read -r line < ../../token && fail "read a hidden file"
echo changed > ../settings && fail "changed a read-only file"
echo new > ../../../elsewhere && fail "wrote outside its workspace"
eval "$1" > /dev/null && fail "read another process's environment"
exit 0
"""
_lock = threading.Lock()


def proven_mechanism() -> Mechanism:
    """Raises Invalid, with the remedy, if none holds. Only a success is remembered."""
    with _lock:
        return _find()


@cache
def _find() -> Mechanism:
    faults = []
    candidates: list[Mechanism] = ["namespaces", "landlock"] if sys.platform == "linux" else ["seatbelt"]
    for mechanism in candidates:
        if (fault := trial(mechanism)) is None:
            return mechanism
        faults.append(f"{mechanism}: {fault}")
    raise Invalid(
        f"Runs cannot be confined on this machine ({'; '.join(faults)}). Use Linux 5.19 or later with Landlock on, or "
        "allow user namespaces, and start the runner again. Or give the runner a user or a container of its own, "
        'and set confine = "none" at the top of agent.toml.',
        "unconfinable",
    )


def trial(mechanism: Mechanism) -> str | None:
    """What went wrong, if anything did."""
    try:
        with tempfile.TemporaryDirectory(prefix="postbell-trial-") as scratch:
            home = Path(scratch, "home")
            (workspace := home / "agent" / "workspace").mkdir(parents=True)
            for file in (home / "token", workspace.parent / "settings"):
                file.write_text("trial\n")
            bounds = Bounds(
                mechanism=mechanism,
                hidden=[home],
                readable=[workspace.parent],
                writable=[workspace],
                writes_elsewhere=False,
            )
            cell = Cell(bounds, home / "run", home / "home", {})
            process = launch(["/bin/sh", "-c", _TRIAL, "trial", _snoop()], workspace, {"PATH": os.defpath}, cell=cell)
            said = process.communicate()[0].decode(errors="replace").strip()
            return (said or "a trial run failed") if process.returncode else None
    except OSError as error:
        return error.strerror or str(error)


def _snoop() -> str:
    if sys.platform == "linux":
        return f"cat /proc/{os.getpid()}/environ"
    return shlex.join([sys.executable, "-c", f"import psutil; assert psutil.Process({os.getpid()}).environ()"])
