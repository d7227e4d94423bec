"""The parts of the client that are not mail, a class per noun."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import msgspec

from postbell.client.transport import Transport, segment, with_query
from postbell.wire import audit, jobs, members, runs, team
from postbell.wire.base import Page
from postbell.wire.errors import Unreachable
from postbell.wire.mail import Progress


def listed(values: str | Sequence[str]) -> list[str]:
    """One string is one value, not a sequence of letters."""
    return [values] if isinstance(values, str) else list(values)


class Noun:
    def __init__(self, http: Transport) -> None:
        self._http = http


class Members(Noun):
    def add(self, name: str, kind: Literal["agent", "human"] = "agent", *, admin: bool = False) -> members.Member:
        return self._http.write("/v1/members", members.Member, members.AddMember(name, kind, admin))

    def list(self) -> Page[members.Member]:
        return self._http.get("/v1/members", Page[members.Member])


class Sessions(Noun):
    def open(
        self,
        member: str,
        kind: members.SessionKind = "main",
        *,
        ttl_seconds: float | None = None,
        scope: Sequence[str] | None = None,
    ) -> members.OpenedSession:
        request = members.OpenSession(member, kind, ttl_seconds, None if scope is None else listed(scope))
        return self._http.write("/v1/sessions", members.OpenedSession, request)

    def list(self, query: members.SessionQuery | None = None) -> Page[members.Session]:
        return self._http.get("/v1/sessions", Page[members.Session], query)

    def revoke(self, id: str) -> members.Session:
        return self._http.write(f"/v1/sessions/{segment(id)}", members.Session, method="DELETE")


class Agents(Noun):
    def list(self) -> Page[team.Agent]:
        return self._http.get("/v1/agents", Page[team.Agent])

    def pause(self, name: str, *, reason: str | None = None) -> team.Agent:
        return self._http.write(f"/v1/agents/{segment(name)}/pause", team.Agent, team.Pause(reason))

    def unpause(self, name: str) -> team.Agent:
        return self._http.write(f"/v1/agents/{segment(name)}/unpause", team.Agent)


class Audit(Noun):
    def list(self, query: audit.AuditQuery | None = None) -> Page[audit.Event]:
        return self._http.get("/v1/audit", Page[audit.Event], query)

    def export(self, query: audit.ExportQuery | None = None) -> Iterator[bytes]:
        """Every matching event, as chunks of JSON Lines or CSV."""
        return self._http.stream(with_query("/v1/audit/export", query))

    def verify(
        self, anchor: str | None = None, *, on_progress: Callable[[audit.Verification], None] | None = None
    ) -> audit.Verification:
        unread = b""
        for chunk in self._http.stream(with_query("/v1/audit/verify/progress", audit.Verify(anchor))):
            *lines, unread = (unread + chunk).split(b"\n")
            for line in lines:
                state = msgspec.json.decode(line, type=audit.Verification)
                if state.finished:
                    return state
                if on_progress:
                    on_progress(state)
        raise Unreachable("The hub stopped before the audit was verified. Run the check again.")


class Runs(Noun):
    def list(self, query: runs.RunQuery | None = None) -> Page[runs.Run]:
        return self._http.get("/v1/runs", Page[runs.Run], query)

    def show(self, id: str) -> runs.Run:
        return self._http.get(f"/v1/runs/{segment(id)}", runs.Run)

    def logs(self, id: str) -> runs.RunLog:
        return self._http.get(f"/v1/runs/{segment(id)}/logs", runs.RunLog)


class Jobs(Noun):
    """The hub's record of jobs. `postbell job start` is what runs and supervises one."""

    def start(self, request: jobs.StartJob) -> jobs.StartedJob:
        return self._http.write("/v1/jobs", jobs.StartedJob, request)

    def list(self, query: jobs.JobQuery | None = None) -> Page[jobs.Job]:
        return self._http.get("/v1/jobs", Page[jobs.Job], query)

    def show(self, id: str) -> jobs.Job:
        return self._http.get(f"/v1/jobs/{segment(id)}", jobs.Job)

    def renew(self, id: str, request: jobs.RenewJob) -> jobs.Job:
        return self._http.write(f"/v1/jobs/{segment(id)}/renew", jobs.Job, request)

    def progress(self, id: str, note: str) -> jobs.Job:
        return self._http.write(f"/v1/jobs/{segment(id)}/progress", jobs.Job, Progress(note))

    def end(self, id: str, request: jobs.EndJob) -> jobs.Job:
        return self._http.write(f"/v1/jobs/{segment(id)}/end", jobs.Job, request)

    def cancel(self, id: str) -> jobs.Job:
        """Ask the job's supervisor to stop it. It learns of this when it next renews."""
        return self._http.write(f"/v1/jobs/{segment(id)}/cancel", jobs.Job)

    def summarise(self, id: str, message: str, *, dry_run: bool = False) -> jobs.Summarised:
        return self._http.write(f"/v1/jobs/{segment(id)}/summary", jobs.Summarised, jobs.Summarise(message, dry_run))


class Schedules(Noun):
    def add(self, request: team.AddSchedule) -> team.Schedule:
        return self._http.write("/v1/schedules", team.Schedule, request)

    def list(self) -> Page[team.Schedule]:
        return self._http.get("/v1/schedules", Page[team.Schedule])

    def remove(self, id: str) -> team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}", team.Schedule, method="DELETE")


class Runner(Noun):
    """The runner protocol. It is versioned on its own, and is not part of the client's public surface."""

    def register(self, request: runs.Register) -> runs.Registered:
        return self._http.write("/v1/runner/register", runs.Registered, request)

    def take(self, request: runs.Take) -> runs.Orders:
        return self._http.write("/v1/runner/take", runs.Orders, request, wait=request.timeout_seconds)

    def renew(self, request: runs.Renew) -> runs.Renewed:
        return self._http.write("/v1/runner/renew", runs.Renewed, request)

    def end(self, request: runs.EndRun) -> runs.Run:
        return self._http.write("/v1/runner/end", runs.Run, request)

    def watch(self, request: runs.Watch) -> runs.Changes:
        return self._http.write("/v1/runner/watch", runs.Changes, request, wait=request.timeout_seconds)
