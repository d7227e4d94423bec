"""Taking the unlanded work on erased tasks out of the repository, an agent's mirror and its clone."""

import os

from postbell.files import write_atomically
from postbell.runner.machine import Machine
from postbell.runner.repos.clone import Clone
from postbell.runner.repos.mirror import Mirror
from postbell.workspace.config import AgentConfig


def erase_work(machine: Machine, config: AgentConfig, tasks: frozenset[str]) -> bool:
    """Only while the agent has no main run. False if it must wait for the next one to save a dead runner's work."""
    mirror = Mirror(machine, config)
    record, unsaved = mirror.folder / "erased", mirror.folder / "unsaved.json"
    if not mirror.folder.is_dir() or not (new := tasks - {*(record.read_text().split() if record.exists() else ())}):
        return True
    if unsaved.exists() and not any(f'"{task}"' in unsaved.read_text() for task in new):
        return False
    mirror.open()
    mirror.fetch()
    mirror.delete([branch for task in new for branch in mirror.branches(task)])
    for task in new & mirror.kept().keys():
        mirror.keep(task, None)
    base = mirror.fetch()
    unsaved.unlink(missing_ok=True)
    clone = Clone(mirror, config.workspace)
    if clone.exists() and any(os.path.lexists(clone.folder / ".git/refs/heads/postbell" / task) for task in new):
        clone.check_out(base, base, "idle")
    mirror.git("gc", "--quiet", "--prune=now")
    write_atomically(record, "\n".join(tasks))
    return True
