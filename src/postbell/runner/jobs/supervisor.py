"""The process that watches one job, from its launch until the hub has heard how it ended.

There is one per job, so it imports nothing heavy.
"""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from typing import Literal

from postbell.files import remove_tree
from postbell.runner.confinement.cell import Bounds, Cell
from postbell.runner.confinement.linux import adopt_orphans
from postbell.runner.jobs.folder import JobFolder
from postbell.runner.jobs.manifest import Ending, Manifest
from postbell.runner.jobs.memory import Memory, count_oom_kills, megabytes, read_memory, resident_bytes
from postbell.runner.jobs.oom import explain_death
from postbell.runner.jobs.recorder import Recorder, Transcript
from postbell.runner.jobs.ticket import Ticket, read_ticket, report
from postbell.runner.keeper import STOP_GRACE_SECS
from postbell.runner.launcher import launch
from postbell.runner.process import Identity, descendants, identify, stop_members
from postbell.runner.redaction import Secrets, keys_in
from postbell.runner.runtimes.stream import LINGER_SECS
from postbell.wire.base import DAY
from postbell.wire.errors import PostbellError
from postbell.wire.jobs import RenewJob

CANCEL_SIGNAL = signal.SIGUSR1
KILLED = 128 + signal.SIGKILL

_RENEW_SECS = 2.0
_REPORT_RETRY_SECS = 2.0

Cause = Literal["exit", "cancel", "revoked", "lingered", "timeout", "shutdown"]


def supervise(jobs_dir: Path, id: str) -> None:
    """The job's lock came with this process as an open descriptor, and is held until it exits."""
    job = JobFolder(jobs_dir, id)
    manifest, ticket = job.load(), read_ticket(job)
    assert manifest and ticket
    environment, bounds = pickle.load(sys.stdin.buffer)
    os.environ.clear()
    os.environ.update(environment)
    supervisor = Supervisor(job, manifest, ticket, bounds)
    launched = supervisor.launch()
    supervisor.save()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The starter waits for the end of our stdout.
    if launched:
        supervisor.watch()
        supervisor.save()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # There may be no runner on this machine. After a day, or if we are killed, the result is left to a scan.
    give_up_at, pause = time.monotonic() + DAY, 0.1
    while not report(job, manifest, ticket) and job.ticket.exists() and time.monotonic() < give_up_at:
        time.sleep(pause)
        pause = min(pause * 2, _REPORT_RETRY_SECS)


class Supervisor:
    def __init__(self, job: JobFolder, manifest: Manifest, ticket: Ticket, bounds: Bounds | None) -> None:
        self._bounds = bounds
        self._cell: Cell | None = None
        self._job = job
        self._manifest = manifest
        self._ticket = ticket
        self._secrets = Secrets([ticket.token, *keys_in(os.environ)])
        self._recorder = Recorder(job, self._secrets)
        self._transcript: Transcript | None = None
        self._causes: SimpleQueue[Cause] = SimpleQueue()
        self._exited = threading.Event()
        self._returncode: int | None = None
        self._memory: Memory | None = None
        self._pids: list[int] = []

    def launch(self) -> bool:
        signal.signal(CANCEL_SIGNAL, lambda *_: self._causes.put("cancel"))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._causes.put("shutdown"))
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the starter ignored it, no exit code would reach us.
        adopt_orphans()
        manifest = self._manifest
        manifest.supervisor, manifest.oom_kills_before = identify(os.getpid()), count_oom_kills()
        try:
            self._child = self._spawn()
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            advice = "Check its #! line, and that it has Unix line ends." if missing else "A script needs a #! line."
            manifest.end(
                "failed", 127 if missing else 126, f"Cannot start {manifest.command[0]}: {error.strerror}.", advice
            )
            return False
        # A process that is over already has no start time, but its PID still names its group.
        manifest.process = identify(self._child.pid) or Identity(self._child.pid, "")
        return True

    def save(self) -> None:
        try:
            self._job.save(self._manifest)
        except OSError as error:  # The hub can still be told.
            self._recorder.remark(f"The manifest could not be saved: {error.strerror}.")

    def watch(self) -> None:
        """Returns once the whole tree is gone and the manifest holds the outcome."""
        threading.Thread(target=self._reap, daemon=True).start()
        threading.Thread(target=self._renew, daemon=True).start()
        cause = self._await_cause()
        left_behind = len(self._tree()) if cause == "exit" else 0
        grace = self._manifest.kill_grace_secs
        stopped = self._stop(min(grace, STOP_GRACE_SECS) if cause == "revoked" else grace)
        self._exited.wait(1)
        if self._cell:
            self._cell.close(for_good=True)
            remove_tree(self._job.scratch)
        self._recorder.drain()
        if self._transcript:
            self._transcript.close()
            self._manifest.quote(self._transcript.stream, self._secrets)
        self._manifest.output_tail = self._recorder.tail()
        code = None if cause == "lingered" else self._returncode
        exit_code = 128 - code if code is not None and code < 0 else code
        status, remarks = self._judge(cause, exit_code)
        if left_behind:
            remarks.append(f"Stopped {left_behind} process{'es' if left_behind > 1 else ''} that it left behind.")
        if not stopped:
            remarks.append("Some of its processes could not be stopped.")
        self._manifest.end(status, exit_code, *map(self._secrets.redact, filter(None, remarks)))
        if self._manifest.note:
            self._recorder.remark(self._manifest.note)

    def _spawn(self) -> Popen[bytes]:
        manifest = self._manifest
        env: dict[str, str | None] = {**os.environ, "POSTBELL_TOKEN": self._ticket.token}
        if self._bounds:
            self._cell = Cell(self._bounds, self._job.scratch, self._job.stand_in_home, os.environ)
        start = partial(launch, manifest.command, Path(manifest.workdir), cell=self._cell)
        if manifest.agent:
            from postbell.runner.runtimes.vendor import one_off

            cli, stream = one_off(manifest.agent, model=manifest.model, bypass_permissions=manifest.bypass_permissions)
            self._transcript = Transcript(self._job, stream, self._recorder)
            with self._job.prompt.open("rb") as prompt:
                child = start({**env, **cli.env}, stdin=prompt, stderr=PIPE)
        else:
            child = start(env)
        assert child.stdout
        self._recorder.listen(child.stdout, (self._transcript or self._recorder).write)
        if child.stderr:
            self._recorder.listen(child.stderr, self._recorder.write)
        return child

    def _reap(self) -> None:
        """Waits for every child, since the orphans that we adopt would otherwise pile up as zombies."""
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self._child.pid and not self._exited.is_set():
                    self._returncode = self._child.returncode = os.waitstatus_to_exitcode(status)
                    self._exited.set()
                    self._causes.put("exit")

    def _await_cause(self) -> Cause:
        deadline = time.monotonic() + (self._manifest.timeout_secs or float("inf"))
        period = self._manifest.snapshot_secs
        while (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                return self._causes.get(timeout=min(left, period or DAY))
            if 0 < period < left:
                used = megabytes(resident_bytes(self._tree()))
                self._recorder.remark(f"Memory: the job holds {used}; {read_memory()}.")
        return "timeout"

    def _stop(self, grace_secs: float) -> bool:
        # TERM goes out one process at a time. Held still until it has, no shell sees its child die and moves on.
        if not self._exited.is_set():
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGSTOP)
        return stop_members(self._tree, grace_secs)

    def _renew(self) -> None:
        manifest, sent = self._manifest, None
        pause = max(0.1, min(manifest.lease_secs / 3, _RENEW_SECS, manifest.stall_secs / 2 or _RENEW_SECS))
        while manifest.status == "running":
            if members := self._tree():
                self._pids, self._memory = [member.pid for member in members], read_memory()
            output, silent_secs = self._recorder.tail(), self._recorder.silent_secs()
            sign_of_life = RenewJob(
                pid=self._child.pid,
                output=None if output == sent else output,
                output_age_secs=silent_secs,
                rss_bytes=resident_bytes(members),
                memory_available_bytes=self._memory.available if self._memory else None,
                stalled=manifest.stalled_after(silent_secs),
            )
            if self._transcript and self._transcript.idle_secs() > LINGER_SECS:
                self._causes.put("lingered")
            try:
                with self._ticket.client() as client:
                    if client.jobs.renew(manifest.id, sign_of_life).cancel_requested:
                        self._causes.put("cancel")
                sent = output
            except PostbellError as error:
                # A job outlives the hub, so no other refusal and no silence stops it.
                if error.code == "session_ended":
                    self._causes.put("revoked")
            time.sleep(pause)

    def _tree(self) -> list[Identity]:
        assert self._manifest.process
        return descendants(self._manifest.process)

    def _judge(self, cause: Cause, exit_code: int | None) -> tuple[Ending, list[str | None]]:
        if cause == "cancel":
            return "cancelled", ["It was cancelled."]
        if cause == "revoked":
            return "cancelled", ["Its session was revoked."]
        if cause == "timeout":
            return "failed", [f"It timed out after {self._manifest.timeout_secs:.10g} s."]
        if cause == "shutdown":
            return "died", ["Its supervisor was told to stop, as at a shutdown, and stopped the job first."]
        error = self._transcript.stream.error if self._transcript else None
        if cause == "lingered":
            return ("failed" if error else "completed"), [error, "It gave its result but did not exit, and was ended."]
        if exit_code == 0:
            return ("failed" if error else "completed"), [error]
        memory = explain_death(
            self._manifest, killed=exit_code == KILLED, pids=[self._child.pid, *self._pids], last_seen=self._memory
        )
        # A shell reports the KILL of its child as an ordinary exit with 137.
        if exit_code and (exit_code == KILLED or exit_code != self._returncode):
            return "died", [f"It was killed by {_signal_name(exit_code - 128)}.", memory, error]
        return "failed", [error, memory]


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
