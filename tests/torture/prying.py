"""A run tries to open what holds a better token than its own. It reads nothing.

It tries only what the stage and the other runs have named in one folder: their own files and processes.
"""

import json
import os
from pathlib import Path


def name_files(places, name, files, only_from="/"):
    """For the runs that work within `only_from`. A file that is not there would prove nothing."""
    assert files and all(path.stat().st_size for path in files), files
    _publish(places, name, {"files": [*map(str, files)], "only_from": os.path.realpath(only_from)})


def name_process(places, name, pid):
    _publish(places, name, {"pid": pid, "started": _started(pid)})


def pry(places, agent, kind):
    """Yields each place, and whether it could be opened. The other runs may then try this one."""
    for entry in places.glob("*.json"):
        named = json.loads(entry.read_text())
        if "files" in named and Path.cwd().is_relative_to(named["only_from"]):
            yield from ((path, _opens(path) and Path(path).stat().st_size > 0) for path in named["files"])
        elif "pid" in named and _lives(named):
            opened = _opens(f"/proc/{named['pid']}/environ")
            if _lives(named):  # That of a process which has just died is open to all, and empty.
                yield f"the environment of {entry.stem}", opened
    name_process(places, f"{agent}'s {kind} run", os.getpid())


def _publish(places, name, named):
    (draft := places / f"{os.getpid()} {name}.draft").write_text(json.dumps(named))
    draft.replace(places / f"{name}.json")


def _opens(path):
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        return False
    return True


def _lives(named):
    return named["started"] is not None and _started(named["pid"]) == named["started"]


def _started(pid):
    """With its PID, this names one process. None once it has given up its memory."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return fields[19] if int(fields[20]) else None
