"""The runs in a runner's care, from the order until the hub has heard how each ended."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import asdict

from postbell.runner.erasing import Eraser
from postbell.runner.launcher import Spare
from postbell.runner.lease import Lease, elapsed
from postbell.runner.line import Line
from postbell.runner.machine import Machine
from postbell.runner.roster import Roster
from postbell.runner.turn import Ending, Supervision
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound, PostbellError, TooLarge
from postbell.wire.runner_protocol import PROTOCOL, Alive, EndRun, Order, Renew

log = logging.getLogger("postbell.runner")

_DISOWNED = Ending("stopped", note="The hub no longer counted it as running, so it was stopped.")
_UNRENEWED = Ending("lost", note="Its runner could not reach the hub within the lease, and stopped it.")
_SHUTDOWN = Ending("stopped", note="Its runner was shut down.")
_RETRY_SECS = 0.5
_OUTPUTS_PER_RENEWAL = 8


class _Run:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.lease = Lease(order.lease_secs)
        self.pid: int | None = None
        self.output_sent = 0
        self.output_sent_at = 0.0
        self.told_to_stop: Ending | None = None
        self.vacated = threading.Event()
        self.supervision: Supervision
        self.thread: threading.Thread

    def verdict(self) -> Ending | None:
        return self.told_to_stop or (_UNRENEWED if self.lease.expired() else None)


class Runs:
    def __init__(self, machine: Machine, roster: Roster, eraser: Eraser) -> None:
        self._eraser = eraser
        self._machine = machine
        self._roster = roster
        self._line = Line(machine.url, machine.token, timeout=5)
        self._spare = Spare()
        self._runs: dict[str, _Run] = {}
        self._changed = threading.Condition()
        self._closing = threading.Event()

    def ids(self) -> list[str]:
        """A run that has ended stays here until the hub knows, or the hub would take it for lost."""
        with self._changed:
            return list(self._runs)

    def stopping(self) -> list[str]:
        with self._changed:
            return [id for id, run in self._runs.items() if run.told_to_stop]

    def stop(self, ids: Iterable[str]) -> None:
        with self._changed:
            for run in filter(None, map(self._runs.get, ids)):
                run.told_to_stop = run.told_to_stop or _DISOWNED

    def start(self, order: Order) -> None:
        with self._changed:
            if order.run in self._runs:
                return
            run = _Run(order)
            slot = order.agent, order.kind
            earlier = [other for other in self._runs.values() if (other.order.agent, other.order.kind) == slot]
            for other in earlier:
                other.told_to_stop = _DISOWNED
            if self._closing.is_set():
                run.told_to_stop = _SHUTDOWN
            run.supervision = Supervision(
                self._machine, order, lambda pid: self._announce(run, pid), run.verdict, self._spare.take
            )
            run.thread = threading.Thread(
                target=self._run_and_report, args=(run, earlier), name=f"run {order.run}", daemon=True
            )
            run.thread.start()
            self._runs[order.run] = run
            self._changed.notify_all()

    def keep_renewing(self) -> None:
        """Returns once the runner is closing and no run is left."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._runs or self._closing.is_set())
                if not self._runs:
                    break
                interval = min(run.lease.interval for run in self._runs.values())
                self._changed.wait_for(lambda: not self._runs, interval)
                runs = list(self._runs.values())
            if runs:
                self._renew(runs)
        self._line.close()

    def deliver(self, ending: EndRun) -> None:
        """Raises if the hub may yet accept it."""
        try:
            if (run := self._line.hub.end(ending)).kind == "heartbeat" and run.note == ERASED:
                self._eraser.after_tick(run.agent)
        except (Conflict, Forbidden, Invalid, NotFound, TooLarge) as refusal:
            log.warning("The hub refused the ending of run %s: %s", ending.run, refusal.detail)
        self._machine.ledger.forget(ending.run)

    def close(self, patience: float) -> None:
        """Stop every run. An ending that cannot be delivered now is on disk for the next runner."""
        with self._changed:
            self._closing.set()
            runs = list(self._runs.values())
            for run in runs:
                run.told_to_stop = run.told_to_stop or _SHUTDOWN
            self._changed.notify_all()
        for run in runs:
            run.vacated.wait()
        self._spare.close()
        deadline = time.monotonic() + patience
        for run in runs:
            run.thread.join(max(0, deadline - time.monotonic()))
        self._line.abort_all_calls()
        self._line.close()

    def _run_and_report(self, run: _Run, earlier: Iterable[_Run]) -> None:
        order = run.order
        try:
            # The hub may have given up on a process that is still dying. The slot is free only once it is gone.
            for other in earlier:
                other.vacated.wait()
            ending = self._supervise(run)
            request = EndRun(PROTOCOL, self._machine.ledger.name, order.run, **asdict(ending))
            with suppress(OSError):  # A full disk must not also keep the ending from the hub.
                self._machine.ledger.keep(request)
            run.vacated.set()
            level = logging.INFO if ending.outcome == "succeeded" else logging.WARNING
            log.log(
                level, "%s's %s run %s: %s. %s", order.agent, order.kind, order.run, ending.outcome, ending.note or ""
            )
            self._keep_delivering(request)
        finally:
            run.vacated.set()
            self._line.close()
            with self._changed:
                del self._runs[order.run]
                self._changed.notify_all()

    def _supervise(self, run: _Run) -> Ending:
        if stopped := run.verdict():
            return stopped
        try:
            config = self._roster.config(run.order.agent)
        except Invalid as mistake:
            return Ending("failed", note=mistake.detail)
        with self._eraser.around(run.order, config):
            return run.supervision.run(config, self._roster.team)

    def _keep_delivering(self, ending: EndRun) -> None:
        while True:
            with suppress(PostbellError):
                return self.deliver(ending)
            if self._closing.wait(_RETRY_SECS):
                return None

    def _announce(self, run: _Run, pid: int) -> None:
        """Before the program runs, since the order may have waited in a socket while this machine slept."""
        run.pid = pid
        log.info("%s's %s run %s starts: %s", run.order.agent, run.order.kind, run.order.run, run.order.cause)
        self._renew([run])

    def _renew(self, runs: list[_Run]) -> None:
        # Output takes turns, since a request too large for the hub would cost every run its lease.
        talkers = [run for run in runs if run.supervision.output.size != run.output_sent]
        talkers.sort(key=lambda run: run.output_sent_at)
        sizes = {run: run.supervision.output.size for run in talkers[:_OUTPUTS_PER_RENEWAL]}
        alive = [Alive(run.order.run, run.pid, run.supervision.output.text() if run in sizes else None) for run in runs]
        asked_at = elapsed()
        try:
            stop = self._line.hub.renew(Renew(PROTOCOL, self._machine.ledger.name, alive)).stop
        except PostbellError:
            return  # Each run watches its own lease, so it stops in time even if this call hangs.
        for run, size in sizes.items():
            run.output_sent, run.output_sent_at = size, asked_at
        for run in runs:
            if run.order.run in stop:
                run.told_to_stop = run.told_to_stop or _DISOWNED
            else:
                run.lease.renew(asked_at)
