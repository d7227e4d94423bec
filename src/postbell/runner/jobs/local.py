"""What `postbell job` does with this machine's jobs: for a person by itself, and for a run within its runner."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from postbell.client import Client
from postbell.runner.confinement.cell import Bounds
from postbell.runner.jobs.check import Inspector, is_running
from postbell.runner.jobs.folder import JobFolder
from postbell.runner.jobs.logfile import read_log
from postbell.runner.jobs.start import Plan, plan_retry, start
from postbell.wire.errors import Invalid, NotFound


class LocalJobs(Inspector):
    """A job that it starts gets `env`, and is held within `bounds`. With `member`, only that member's are here."""

    def __init__(
        self,
        jobs_dir: Path,
        url: str | None,
        token: str,
        warn: Callable[[str], None],
        env: Mapping[str, str],
        bounds: Bounds | None = None,
        member: str | None = None,
    ) -> None:
        super().__init__(jobs_dir, Client(url, token, timeout=10, retries=1), warn, member)
        self._url, self._token, self._env, self._bounds = url, token, env, bounds

    def close(self) -> None:
        self._client.close()

    def start(self, plan: Plan, force: bool) -> str:
        return start(self._jobs_dir, self._url, self._token, plan, force=force, env=self._env, bounds=self._bounds).id

    def retry(self, id: str, reason: str, force: bool) -> str:
        self.check(id)  # The hub retries only what it knows has ended, and this waits for news on its way.
        return self.start(plan_retry(JobFolder(self._jobs_dir, id), reason, self._member), force)

    def logs(self, id: str, stream: bool, follow: bool) -> Iterator[bytes]:
        found, job = self.check(id), JobFolder(self._jobs_dir, id)
        if stream and not found.agent:
            raise Invalid(f"Job {id} is not a coding agent, so it has no stream. Leave out --stream.")
        if job.files.is_dir() and self._member in (None, found.member):
            return read_log(job.stream if stream else job.output, lambda: follow and is_running(job))
        if stream or (follow and found.status == "running"):
            raise NotFound(
                f"The files of job {id} are not here; it ran on {found.host}. `job logs {id}` shows its tail."
            )
        return iter([found.output_tail.encode()])
