"""An agent at a machine: li's sessions, a workdir, and the `postbell job` commands run in this process."""

import os
import signal
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from postbell.runner.jobs.folder import ACTIVE, TOKENS, Damaged, JobFolder, jobs_in, prepare
from postbell.runner.process import stop_tree
from postbell.wire.jobs import StartJob
from tests.command_line import run_command
from tests.harness import eventually

WAIT = "until [ -e go ]; do sleep 0.03; done"
"""Shell that holds a job until `Desk.release`."""


class Desk:
    def __init__(self, hub, workdir, monkeypatch, capsys):
        self.hub, self.workdir, self.jobs = hub, workdir, hub.home / "jobs"
        self.main = hub.agent("li")
        self.heartbeat = hub.session("li", "heartbeat")
        self._monkeypatch, self._capsys = monkeypatch, capsys
        workdir.mkdir()
        prepare(self.jobs)
        monkeypatch.chdir(workdir)
        monkeypatch.setenv("POSTBELL_TOKEN", self.main.token)
        monkeypatch.setenv("POSTBELL_JOB_KILL_GRACE_SECS", "0.2")

    def cli(self, *words, session=None):
        self._monkeypatch.setenv("POSTBELL_TOKEN", (session or self.main).token)
        return run_command(self._capsys, "job", *words, code=None)

    def start(self, script, *options):
        return self.cli("start", *options, "--json", "--", "sh", "-c", script).json["id"]

    def release(self):
        (self.workdir / "go").touch()

    def check(self, id):
        return self.cli("check", id, "--json").json

    def register(self, session=None, **fields):
        """A job that the hub knows of and no machine runs."""
        return (session or self.main).jobs.start(StartJob(summary="Scan the archive", **fields))

    def folder(self, id):
        return JobFolder(self.jobs, id)

    def manifest(self, id):
        return self.folder(id).load()

    def notes(self):
        return [self.main.show(item.id) for item in self.main.inbox().items if item.kind == "note"]

    def results(self, id):
        """The notes that name this job, once its supervisor has nothing more to say."""
        eventually(lambda: not self.folder(id).ticket.exists())
        return [note for note in self.notes() if id in note.subject]

    def kill_supervisor(self, id):
        supervisor = self.manifest(id).supervisor
        os.kill(supervisor.pid, signal.SIGKILL)
        eventually(lambda: not supervisor.alive())

    @contextmanager
    def hub_down(self):
        self.hub.stop()
        # The commands of this process then run through their retries without the pauses.
        self._monkeypatch.setattr("postbell.client.transport.time", SimpleNamespace(sleep=lambda _: None))
        yield
        self.hub.start()

    def clear(self):
        self.release()
        for job in jobs_in(self.jobs, ACTIVE, TOKENS):
            with suppress(Damaged):
                if (manifest := job.load()) and manifest.supervisor:
                    stop_tree(manifest.supervisor, grace=0)
                    if manifest.process:
                        stop_tree(manifest.process, grace=0)
