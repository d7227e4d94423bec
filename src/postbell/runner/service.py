"""The runner: it dials out to the hub, and starts on this machine what the agents' own files say."""

import logging
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

from postbell.runner.erasing import Eraser
from postbell.runner.jobs.scan import scan
from postbell.runner.ledger import Ledger
from postbell.runner.line import Line
from postbell.runner.machine import Machine, jobs_dir
from postbell.runner.pools import POOLS_FILE
from postbell.runner.repos.watch import HoldWatch
from postbell.runner.roster import Roster
from postbell.runner.runs import Runs
from postbell.wire.errors import Forbidden, Invalid, PostbellError, Unauthorized
from postbell.wire.resume import Resume
from postbell.wire.runner_protocol import PROTOCOL, AgentSpec, Recheck, Register, Take, Watch
from postbell.workspace.agents import keep_out_of_git
from postbell.workspace.current import write_current
from postbell.workspace.presence import KnownFolders

log = logging.getLogger("postbell.runner")

_SCAN_SECS = 1.0
_ASK_AGAIN_SECS = 3.0
_DEBOUNCE_SECS = 0.2
_FIRST_RETRY_SECS, _LAST_RETRY_SECS = 0.1, 2.0
_IDLE_SHARE = 0.005
_FAREWELL_SECS = 2.0


class Runner:
    """Started once and stopped once. A `start` that raised may be tried again."""

    def __init__(self, agents: Path, home: Path, url: str, token: str, max_parallel_runs: int | None = None) -> None:
        self._max_parallel_runs = max_parallel_runs
        self.agents: list[str] = []
        self.problems: dict[str, str] = {}
        self.refusal: PostbellError | None = None
        """Set once the hub no longer accepts the runner's token."""
        self._line = Line(url, token)
        self._watch_line = Line(url, token)
        self._ledger = Ledger(home, agents)
        self._machine = Machine(self._line.url, home.absolute(), self._ledger, token)
        self._roster = Roster(agents.absolute(), KnownFolders(home.absolute()))
        self._stopping = threading.Event()
        self._eraser = Eraser(self._machine, self._roster, self._stopping)
        self._runs = Runs(self._machine, self._roster, self._eraser)
        self._holds = HoldWatch(
            self._machine, lambda agent: self._line.hub.recheck(Recheck(PROTOCOL, self.name, agent))
        )
        self._registered: list[AgentSpec] | None = None
        self._ask_again_at = math.inf
        self._watched: tuple[Line, int] | None = None
        self._complaints: dict[str, str] = {}

    @property
    def name(self) -> str:
        return self._ledger.name

    def start(self) -> None:
        """Returns when orphans are stopped and the hub knows the agents, so nothing can merge into a dead run."""
        try:
            self._open()
        except BaseException:
            self._ledger.close()
            raise
        finally:
            self._line.close()
        threading.Thread(target=self._runs.keep_renewing, name="runner renew", daemon=True).start()
        for step in (
            self._take,
            self._follow_folder,
            self._refresh_current,
            self._scan_jobs,
            self._watch_repos,
            self._erase,
        ):
            threading.Thread(target=self._repeat, args=(step,), name=f"runner {step.__name__}", daemon=True).start()

    def stop(self) -> None:
        """Stop every run, and tell the hub if it still listens."""
        self._stopping.set()
        self._line.abort_all_calls()
        self._watch_line.abort_all_calls()
        self._runs.close(_FAREWELL_SECS)
        self._ledger.close()

    def _open(self) -> None:
        try:
            self._roster.folder.mkdir(parents=True, exist_ok=True)
            self._ledger.open()
            keep_out_of_git(self._roster.folder)
            self._ledger.stop_orphans()
            self._machine.install_command()
            self._roster.refresh()
            with self._ledger.unrecorded_workers() as agents:
                self._roster.expect_workspaces(agents)
            for ending in self._ledger.kept():
                self._runs.deliver(ending)
        except OSError as error:
            raise Invalid(
                f"The runner cannot use {error.filename or self._ledger.folder}: {error.strerror}. "
                "It needs a folder of agents that it can read, and a home that it can write."
            ) from None
        self._register(running=[])

    def _repeat(self, step: Callable[[], float]) -> None:
        """Each step returns how long to rest. No failure ends its loop, and the same one is logged once."""
        retry = _FIRST_RETRY_SECS
        while not self._stopping.is_set():
            try:
                rest, retry = step(), _FIRST_RETRY_SECS
                self._complaints.pop(step.__name__, None)
            except Exception as error:
                rest, retry = retry, min(retry * 2, _LAST_RETRY_SECS)
                if isinstance(error, Unauthorized | Forbidden):
                    self.refusal = error
                self._complain(step.__name__, error)
            self._stopping.wait(rest)
        self._line.close()
        self._watch_line.close()

    def _complain(self, subject: str, error: Exception) -> None:
        if str(error) not in self._complaints.copy().values() and not self._stopping.is_set():
            expected = isinstance(error, PostbellError | OSError)
            log.warning("%s", error, exc_info=None if expected else error)
        self._complaints[subject] = str(error)

    def _take(self) -> float:
        try:
            running, stopping, most = self._runs.ids(), self._runs.stopping(), self._max_parallel_runs
            orders = self._line.hub.take(Take(PROTOCOL, self.name, running, stopping=stopping, max_parallel_runs=most))
        except PostbellError:
            self._registered = None  # The hub that comes back may have been restored from a backup.
            raise
        self._runs.stop(orders.stop)
        for order in orders.runs:
            self._runs.start(order)
        return 0 if orders.runs else _FIRST_RETRY_SECS

    def _follow_folder(self) -> float:
        began = time.thread_time()
        known = self._roster.specs
        self._roster.refresh()
        cost = time.thread_time() - began if self._roster.specs is known else 0
        if self._roster.specs is not self._registered or time.monotonic() > self._ask_again_at:
            self._register(running=None)
            stale, self._watch_line = self._watch_line, Line(self._machine.url, self._machine.token)
            stale.abort_all_calls()  # A new line asks for every agent afresh, the newcomers too.
        return max(_SCAN_SECS, cost / _IDLE_SHARE)

    def _register(self, running: list[str] | None) -> None:
        specs = self._roster.specs
        pools = self._roster.pools, self._roster.pools_problem
        answer = self._line.hub.register(Register(PROTOCOL, self.name, specs, running, *pools))
        problems = {spec.name: spec.problem for spec in specs if spec.problem} | answer.problems | self._roster.skipped
        for name, problem in problems.items():
            if self.problems.get(name) != problem:
                log.warning("%s", problem if name == POOLS_FILE else f"{name} will not be started. {problem}")
        self.agents, self.problems = [name for name in answer.agents if name not in problems], problems
        self._registered = specs
        # An agent that another runner has is ours once that one has gone.
        refused = len(answer.agents) < len(specs) or POOLS_FILE in answer.problems  # It may name one yet to come.
        self._ask_again_at = time.monotonic() + _ASK_AGAIN_SECS if refused else math.inf

    def _refresh_current(self) -> float:
        line, watched, self._watched = self._watch_line, self._watched, None
        after = watched[1] if watched and watched[0] is line else None
        try:
            changes = line.hub.watch(Watch(PROTOCOL, self.name, after))
        except PostbellError:
            if line is self._watch_line:
                raise
            return 0
        for resume in changes.resumes:
            if not self._stopping.is_set():
                self._write_current(resume)
        if changes.erased:
            self._eraser.hear(changes.erased)
        self._watched = line, changes.seq
        return _DEBOUNCE_SECS

    def _write_current(self, resume: Resume) -> None:
        try:
            workspace = self._roster.config(resume.member).workspace
        except Invalid:
            return  # It is already among the problems.
        try:
            if workspace.is_dir():
                write_current(workspace, resume)
        except (PostbellError, OSError) as error:
            self._complain(str(workspace), error)

    def _watch_repos(self) -> float:
        self._holds.look(config for config in self._roster.configs() if config.checks and config.repo)
        return _SCAN_SECS

    def _scan_jobs(self) -> float:
        scan(jobs_dir(self._machine.home))
        return _SCAN_SECS

    def _erase(self) -> float:
        self._eraser.look()
        return _SCAN_SECS
