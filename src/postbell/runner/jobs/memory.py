"""How much memory there is, as a process in a container would find out the hard way."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

from postbell.runner.process import Identity

ROOT = Path("/")
MB = 1024 * 1024

# The limit, the usage, and the line of memory.stat that counts cache which the kernel can drop: cgroup v2, then v1.
_ACCOUNTS = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


class Memory(Struct, frozen=True):
    available: int
    total: int

    def __str__(self) -> str:
        return f"{megabytes(self.available)} of {megabytes(self.total)} available"


def megabytes(count: int) -> str:
    return f"{count // MB:,} MB"


def read_memory(root: Path = ROOT) -> Memory:
    """The machine's memory, or that of the tightest control group above this process."""
    machine = psutil.virtual_memory()
    available, total = machine.available, machine.total
    for group in _control_groups(root):
        for limit_file, usage_file, cache in _ACCOUNTS:
            with suppress(OSError, ValueError):  # A group without a limit reads "max".
                limit = int((group / limit_file).read_text())
                used = int((group / usage_file).read_text()) - (_counter(group / "memory.stat", cache) or 0)
                available, total = min(available, max(0, limit - used)), min(total, limit)
    return Memory(available, total)


def resident_bytes(members: Iterable[Identity]) -> int:
    total = 0
    for member in members:
        with suppress(psutil.Error):
            total += psutil.Process(member.pid).memory_info().rss
    return total


def count_oom_kills(root: Path = ROOT) -> int | None:
    """How many processes of this control group the kernel has killed for want of memory."""
    for group in _control_groups(root):
        for name in ("memory.events", "memory.oom_control"):
            if (count := _counter(group / name, "oom_kill")) is not None:
                return count
    return None


def _control_groups(root: Path) -> Iterator[Path]:
    """From this process's own group up to the mount, which in a container is often the only one that exists."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (mount / part for part in (group, *group.parents))


def _counter(path: Path, name: str) -> int | None:
    with suppress(OSError, ValueError):
        for line in path.read_text().splitlines():
            key, _, value = line.partition(" ")
            if key == name:
                return int(value)
    return None
