"""Was it the out-of-memory killer? No one sign says so: a KILL may be anyone's, and a kill may be another's."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.memory import ROOT, Memory, count_oom_kills

_STALLED_PERCENT = 10
_SCARCE_SHARE = 0.05
_CLOCK_SLACK_SECS = 60
_VICTIM = re.compile(rb"^\d+,\d+,(\d+),[^;\n]*;.*(?i:out of memory): Killed process (\d+)", re.MULTILINE)


def explain_death(
    manifest: Manifest, *, killed: bool, pids: Collection[int], last_seen: Memory | None = None, root: Path = ROOT
) -> str | None:
    """A verdict with its evidence, or None if nothing points at memory. `killed`: by a KILL that was not ours."""
    victims = sorted(_kernel_victims(root, manifest.duration_secs).intersection(pids))
    kills = 0 if manifest.oom_kills_before is None else (count_oom_kills(root) or 0) - manifest.oom_kills_before
    signs = []
    if killed:
        signs.append("exit 137 that Postbell did not cause")
    if victims:
        signs.append(f"the kernel log names process {victims[0]} as killed for memory")
    if kills > 0:
        signs.append(f"the control group's oom_kill count rose by {kills}")
    if not signs:
        return None
    if shortage := _shortage(root, last_seen):
        signs.append(shortage)
    verdict = "Likely an out-of-memory kill" if victims or len(signs) > 1 else "Too little evidence to blame memory"
    return f"{verdict}: {'; '.join(signs)}."


def _shortage(root: Path, last_seen: Memory | None) -> str | None:
    with suppress(OSError):
        pressure = re.match(r"some avg10=(\d+)", (root / "proc/pressure/memory").read_text())
        if pressure and int(pressure[1]) >= _STALLED_PERCENT:
            return f"memory pressure held processes up for {pressure[1]}% of the last 10 seconds"
    if last_seen and last_seen.available < last_seen.total * _SCARCE_SHARE:
        return f"memory was last seen at {last_seen}"
    return None


def _kernel_victims(root: Path, within_secs: float) -> set[int]:
    since_micros = (time.monotonic() - within_secs - _CLOCK_SLACK_SECS) * 1e6
    return {int(pid) for record in _kernel_log(root) for at, pid in _VICTIM.findall(record) if int(at) >= since_micros}


def _kernel_log(root: Path) -> Iterator[bytes]:
    with suppress(OSError):  # It is often closed to us, and its end is an error too.
        descriptor = os.open(root / "dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        try:
            while record := os.read(descriptor, 8192):
                yield record
        finally:
            os.close(descriptor)
