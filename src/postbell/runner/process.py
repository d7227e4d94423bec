"""Processes that must be found again, stopped whole, and listened to without filling memory.

Job supervisors import this, so psutil is loaded only when a process table is needed.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

GRACE_SECS = 5.0
_KILL_SECS = 2.0
_LINUX = sys.platform == "linux"


class Identity(Struct, frozen=True):
    """A PID alone may be handed to another process. With its start time, an opaque text, it names just one."""

    pid: int
    started: str

    def alive(self) -> bool:
        return identify(self.pid) == self


def identify(pid: int) -> Identity | None:
    """None if no process has this PID, or only a zombie."""
    if pid <= 0:
        return None
    if _LINUX:
        # Ticks since boot, because a start time by the wall clock shifts whenever that clock is set.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return None
        return Identity(pid, f"{_boot()}+{int(fields[19])}") if fields and fields[0] not in (b"Z", b"X") else None
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # The kernel's own stamp, by which psutil tells processes apart. On macOS, create_time() adds to it however
        # far the clock has been set since psutil was imported.
        return Identity(pid, f"{process._ident[1]:.6f}")  # type: ignore[attr-defined]
    except psutil.Error:
        return None


@cache
def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def group_members(group: int) -> list[Identity]:
    """The living processes of a process group."""
    if group <= 1:
        return []
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return []
    except PermissionError:
        pass
    import psutil

    members = []
    for pid in psutil.pids():
        with suppress(OSError):
            if pid and os.getpgid(pid) == group and (member := identify(pid)):
                members.append(member)
    return members


def tree_members(leader: Identity) -> list[Identity]:
    """The leader, its process group, and all that descend from them, whichever group they have moved to."""
    import psutil

    if identify(leader.pid) not in (None, leader):
        return []
    members = {*group_members(leader.pid), *([leader] if leader.alive() else [])}
    children: dict[int, list[int]] = {}
    for pid in psutil.pids() if members else ():
        with suppress(psutil.Error):
            children.setdefault(psutil.Process(pid).ppid(), []).append(pid)
    parents = [member.pid for member in members]
    while parents:
        found = children.pop(parents.pop(), [])
        parents += found
        members.update(filter(None, map(identify, found)))
    return list(members)


def descendants(leader: Identity) -> list[Identity]:
    """All that this process started through `leader`, given that it adopts orphans.

    Only Linux lets it. Elsewhere an orphan is found only while it is in the leader's group.
    """
    me = identify(os.getpid())
    assert me
    return list({*tree_members(me), *(() if _LINUX else tree_members(leader))} - {me})


def stop_group(leader: Identity, grace: float = GRACE_SECS) -> bool:
    """TERM, then KILL after `grace`, to the group that `leader` leads or led. True once none of it lives.

    Nothing is signalled if the PID now belongs to another process. A PID is not reused while a group bears it.
    """

    def living() -> bool:
        return identify(leader.pid) in (None, leader) and bool(group_members(leader.pid))

    def send(number: int) -> None:
        with suppress(OSError):
            os.killpg(leader.pid, number)

    return _stop(living, send, grace)


def stop_tree(leader: Identity, grace: float = GRACE_SECS) -> bool:
    """Like `stop_group`, but it also follows descendants that left the group."""
    return stop_members(lambda: tree_members(leader), grace)


def stop_members(find: Callable[[], Iterable[Identity]], grace: float = GRACE_SECS) -> bool:
    """TERM, then KILL after `grace`, to every process that `find` names at any time. True once none of them lives."""
    known: dict[Identity, None] = {}

    def living() -> bool:
        known.update(dict.fromkeys(find()))  # Remembered, since a child loses its ancestry when its parent dies.
        return any(member.alive() for member in known)

    def send(number: int) -> None:
        if number == signal.SIGTERM:
            send(signal.SIGSTOP)  # Or a shell would see its child end, and start the next command before its own turn.
        for member in known:
            if member.alive():
                with suppress(OSError):
                    os.kill(member.pid, number)

    return _stop(living, send, grace)


def _stop(living: Callable[[], bool], send: Callable[[int], None], grace: float) -> bool:
    if not living():
        return True
    send(signal.SIGTERM)
    send(signal.SIGCONT)  # A suspended process acts on TERM only once it runs.
    kill_at, killed_at = time.monotonic() + grace, None
    pause = 0.005
    while True:
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
        if not living():
            return True
        # Counted from the first KILL, since this process may itself have been held up for longer than that.
        if killed_at and time.monotonic() > killed_at + _KILL_SECS:
            return False
        if time.monotonic() >= kill_at:
            send(signal.SIGKILL)
            killed_at = killed_at or time.monotonic()


class Capture:
    """The first and the last of a stream, `limit` bytes in all however long it runs."""

    def __init__(self, limit: int) -> None:
        self.total = 0
        self._head_limit = limit // 4
        self._tail_limit = limit - self._head_limit
        self._head = bytearray()
        self._tail = bytearray()

    def write(self, chunk: bytes) -> None:
        self.total += len(chunk)
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._tail_limit]

    def text(self) -> str:
        """Fit for a request. Where bytes were dropped, a line of under 50 characters says how many."""
        dropped = self.total - len(self._head) - len(self._tail)
        gap = f"\n[{dropped:,} bytes left out]\n".encode() if dropped > 0 else b""
        return (self._head + gap + self._tail).decode(errors="replace").replace("\0", "\ufffd")
