"""Noticing that whatever held a checker's reviews may have changed, so that they are checked again."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from postbell.files import write_atomically
from postbell.runner.machine import Machine
from postbell.runner.repos.git import GitFailed
from postbell.runner.repos.origin import Origin
from postbell.wire.runner_protocol import HoldCause
from postbell.workspace.config import AgentConfig

_REMOTE_SECS = 15
_ANYWAY_SECS = 600
_HELD_FILE = "held"


def note_hold(machine: Machine, config: AgentConfig, cause: HoldCause, base: str) -> None:
    """`base` is the branch as it was checked, since it may have been mended since."""
    assert config.repo
    with suppress(GitFailed):  # Or a fetch that keeps failing would look like a branch that keeps moving.
        base = base or Origin(config.repo, machine.home).tip()
    in_the_way = _uncommitted(machine, config) if cause == "checkout" else ""
    held = machine.ledger.mirror(config.name) / f"{_HELD_FILE}-{cause}"
    write_atomically(held, f"{base}\n{_digest(repr(config))}\n{in_the_way}")


class HoldWatch:
    def __init__(self, machine: Machine, recheck: Callable[[str], object]) -> None:
        self._machine, self._recheck = machine, recheck
        self._looked: dict[str, float] = {}

    def look(self, checkers: Iterable[AgentConfig]) -> None:
        """A runner that has just started does not know what is held, so it has everything checked again."""
        for config in checkers:
            assert config.repo
            first = config.name not in self._looked
            if not first and not config.repo.folder and time.monotonic() < self._looked[config.name] + _REMOTE_SECS:
                continue
            holds = [*self._machine.ledger.mirror(config.name).glob(f"{_HELD_FILE}-*")]
            if first or any(self._is_stale(config, hold.read_text(), hold.stat().st_mtime) for hold in holds):
                self._looked.pop(config.name, None)  # So that a call that fails is made again.
                for hold in holds:
                    hold.unlink()
                self._recheck(config.name)
            self._looked[config.name] = time.monotonic()

    def _is_stale(self, config: AgentConfig, record: str, written_at: float) -> bool:
        assert config.repo
        base, settings, in_the_way = record.split("\n")
        if settings != _digest(repr(config)) or abs(time.time() - written_at) > _ANYWAY_SECS:
            return True
        with suppress(GitFailed):
            moved = Origin(config.repo, self._machine.home).tip() != base
            return moved or (in_the_way != "" and in_the_way != _uncommitted(self._machine, config))
        return False


def _uncommitted(machine: Machine, config: AgentConfig) -> str:
    assert config.repo
    return _digest(repr(Origin(config.repo, machine.home).uncommitted()))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
