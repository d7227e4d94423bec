"""Taking what the hub has erased off this machine. The runner is told ids and cleaned notes, never the old text."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from postbell.runner.heartbeat.cycle import erase_notes
from postbell.runner.jobs.erasing import erase_job
from postbell.runner.machine import Machine, jobs_dir
from postbell.runner.repos.erasing import erase_work
from postbell.runner.repos.git import GitFailed
from postbell.runner.roster import Roster
from postbell.wire.errors import PostbellError
from postbell.wire.runner_protocol import Erased, Order
from postbell.workspace.config import AgentConfig

log = logging.getLogger("postbell.runner")

_AFTER_FAILURE_SECS = 60
_PATIENCE_AFTER_RUN_SECS = 5


class Eraser:
    """It keeps no list on disk: the hub tells a runner that starts of everything again."""

    def __init__(self, machine: Machine, roster: Roster, stopping: threading.Event) -> None:
        self._machine, self._roster, self._stopping = machine, roster, stopping
        self._jobs: set[str] = set()
        self._notes: dict[str, str] = {}
        self._tasks: frozenset[str] = frozenset()
        self._cleared_of: dict[str, frozenset[str]] = {}
        self._mirrors: dict[str, threading.Lock] = {}
        self._awaited: set[str] = set()
        """The agents whose run waits for its mirror."""
        self._failed_at: dict[str, float] = {}

    def hear(self, erased: Erased) -> None:
        self._jobs.update(erased.jobs)
        self._notes.update(erased.notes)
        self._tasks = self._tasks.union(erased.tasks)

    def look(self) -> None:
        for id in self._jobs.copy():
            if self._done(id, partial(erase_job, jobs_dir(self._machine.home), id)):
                self._jobs.discard(id)
        for config in self._roster.team if self._notes or self._tasks else ():
            if (state := self._notes.pop(config.name, None)) and not self._erase_notes(config, state):
                self._notes.setdefault(config.name, state)
            if (mirror := self._mirror(config)).acquire(blocking=False):
                try:
                    self._erase_work(config)
                finally:
                    mirror.release()

    @contextmanager
    def around(self, order: Order, config: AgentConfig) -> Iterator[None]:
        """A tick must not start from erased notes, and a main run must have its mirror to itself."""
        if order.kind == "main":
            self._awaited.add(config.name)
            with self._mirror(config):
                self._awaited.discard(config.name)
                self._cleared_of.pop(config.name, None)
                yield
                self._erase_work(config, _PATIENCE_AFTER_RUN_SECS)  # A busy agent may never be found idle.
        else:
            if order.erased_notes:
                self._erase_notes(config, order.erased_notes)
            yield

    def after_tick(self, agent: str) -> None:
        """For one that was under way at an erasure."""
        for config in self._roster.team:
            if config.name == agent:
                self._erase_notes(config, None)

    def _mirror(self, config: AgentConfig) -> threading.Lock:
        return self._mirrors.setdefault(config.name, threading.Lock())

    def _erase_notes(self, config: AgentConfig, state: str | None) -> bool:
        return self._done(f"{config.name}'s heartbeat", partial(erase_notes, config, state))

    def _erase_work(self, config: AgentConfig, patience: float | None = None) -> None:
        def in_the_way() -> bool:
            return self._stopping.is_set() or config.name in self._awaited

        def erase() -> bool:
            try:
                return erase_work(self._machine, config, tasks, in_the_way, patience)
            except GitFailed:
                if in_the_way():  # No failure, so the next try need not wait.
                    return False
                raise

        tasks = self._tasks
        due = config.repo and tasks and self._cleared_of.get(config.name) != tasks
        if due and self._done(f"{config.name}'s repository", erase):
            self._cleared_of[config.name] = tasks

    def _done(self, what: str, erase: Callable[[], bool]) -> bool:
        if what in self._failed_at and time.monotonic() < self._failed_at[what] + _AFTER_FAILURE_SECS:
            return False
        try:
            return erase()
        except (PostbellError, OSError) as error:
            if what not in self._failed_at:
                log.warning("Erased text cannot be taken out of %s yet, so it is tried again. %s", what, error)
            self._failed_at[what] = time.monotonic()
            return False
