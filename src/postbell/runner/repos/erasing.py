"""Taking the unlanded work on erased tasks out of the repository, an agent's mirror and its clone."""

import os
from collections.abc import Callable
from dataclasses import replace

from postbell.files import write_atomically
from postbell.runner.machine import Machine
from postbell.runner.repos.clone import Clone
from postbell.runner.repos.mirror import Mirror
from postbell.workspace.config import AgentConfig


def erase_work(
    machine: Machine, config: AgentConfig, tasks: frozenset[str], give_up: Callable[[], bool], patience: float | None
) -> bool:
    """Only while the agent has no main run. False if it must wait for the next one to save a dead runner's work.

    `patience` is how many seconds each exchange with the repository may take.
    """
    mirror = Mirror(machine, config)
    if not mirror.folder.is_dir():
        return True
    mirror.git = local = replace(mirror.git, give_up=give_up)
    mirror.open()
    clone, record, unsaved = Clone(mirror, config.workspace), mirror.folder / "erased", mirror.folder / "unsaved.json"
    heads = clone.folder / ".git/refs/heads/postbell"
    checked_out = {task for task in tasks if os.path.lexists(heads / task)} if clone.exists() else set()
    # A run that was ordered before the erasure may have worked on a task after it was cleared.
    cleared = {*(record.read_text().split() if record.exists() else ())} - mirror.tasks() - checked_out
    if not (new := tasks - cleared):
        return True
    write_atomically(record, "\n".join(cleared))
    if unsaved.exists() and not any(f'"{task}"' in unsaved.read_text() for task in new):
        return False
    mirror.git = replace(local, timeout=patience or local.timeout)
    mirror.fetch(give_up, pack=False)
    mirror.delete([branch for task in new for branch in mirror.branches(task)])
    for task in new & mirror.kept().keys():
        mirror.keep(task, None)
    base = mirror.fetch(give_up, pack=False)
    unsaved.unlink(missing_ok=True)
    if checked_out:
        clone.check_out(base, base, "idle")
    local("gc", "--quiet", "--prune=now")
    write_atomically(record, "\n".join(tasks))
    return True
