"""The parts of the client that are not mail, a class per noun."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from postbell import wire
from postbell.client.transport import Transport, segment, with_query
from postbell.wire.base import Page, SessionKind
from postbell.wire.errors import Unreachable
from postbell.wire.mail import Delivery, Progress

_TRY_SECS = 30  # The hub answers once a channel's service has, or has timed out.
_CHECK_SECS = 300  # The hub answers once a bridge has made a folder for every member.


def listed(values: str | Sequence[str]) -> list[str]:
    """One string is one value, not a sequence of letters."""
    return [values] if isinstance(values, str) else list(values)


class Noun:
    def __init__(self, http: Transport) -> None:
        self._http = http


class Members(Noun):
    def add(
        self,
        name: str,
        kind: Literal["agent", "human", "pool"] = "agent",
        *,
        admin: bool = False,
        description: str | None = None,
        members: Sequence[str] = (),
        auditor: bool = False,
    ) -> wire.members.Member:
        """`members` are the agents of a pool."""
        request = wire.members.AddMember(name, kind, admin, description, listed(members), auditor)
        return self._http.write("/v1/members", wire.members.Member, request)

    def remove(self, name: str, *, to: str | None = None, dry_run: bool = False) -> wire.members.Removal:
        """Their open work and schedules go `to` that member, or else are cancelled."""
        path = with_query(f"/v1/members/{segment(name)}", wire.members.RemoveMember(to, dry_run))
        return self._http.write(path, wire.members.Removal, method="DELETE")

    def set_admin(self, name: str, admin: bool) -> wire.members.Member:
        return self._http.write(f"/v1/members/{segment(name)}/admin", wire.members.Member, wire.members.SetAdmin(admin))

    def set_public(self, name: str, public: bool = True) -> wire.members.Member:
        """Whether the A2A card of an agent or pool shows its description without a token."""
        return self._http.write(
            f"/v1/members/{segment(name)}/public", wire.members.Member, wire.members.SetPublic(public)
        )

    def set_pool(self, name: str, members: Sequence[str]) -> wire.members.Member:
        return self._http.write(
            f"/v1/pools/{segment(name)}", wire.members.Member, wire.members.SetPool(listed(members))
        )

    def list(self) -> Page[wire.members.Member]:
        return self._http.get("/v1/members", Page[wire.members.Member])


class Sessions(Noun):
    def open(
        self,
        member: str,
        kind: SessionKind = "main",
        *,
        ttl_seconds: float | None = None,
        scope: Sequence[str] | None = None,
    ) -> wire.members.OpenedSession:
        request = wire.members.OpenSession(member, kind, ttl_seconds, None if scope is None else listed(scope))
        return self._http.write("/v1/sessions", wire.members.OpenedSession, request)

    def list(self, query: wire.members.SessionQuery | None = None) -> Page[wire.members.Session]:
        return self._http.get("/v1/sessions", Page[wire.members.Session], query)

    def revoke(self, id: str) -> wire.members.Session:
        return self._http.write(f"/v1/sessions/{segment(id)}", wire.members.Session, method="DELETE")


class Agents(Noun):
    def list(self) -> Page[wire.team.Agent]:
        return self._http.get("/v1/agents", Page[wire.team.Agent])

    def pause(self, name: str, *, reason: str | None = None, now: bool = False) -> wire.team.Agent:
        """With `now`, its runs under way are stopped too."""
        return self._http.write(f"/v1/agents/{segment(name)}/pause", wire.team.Agent, wire.team.Pause(reason, now))

    def pause_all(self, *, reason: str | None = None, now: bool = False) -> Page[wire.team.Agent]:
        return self._http.write("/v1/agents/pause", Page[wire.team.Agent], wire.team.Pause(reason, now))

    def unpause(self, name: str) -> wire.team.Agent:
        return self._http.write(f"/v1/agents/{segment(name)}/unpause", wire.team.Agent)


class Audit(Noun):
    def list(self, query: wire.audit.AuditQuery | None = None) -> Page[wire.audit.Event]:
        return self._http.get("/v1/audit", Page[wire.audit.Event], query)

    def export(self, query: wire.audit.ExportQuery | None = None) -> Iterator[bytes]:
        """Every matching event, as chunks of JSON Lines or CSV."""
        return self._http.stream(with_query("/v1/audit/export", query))

    def tasks(self, query: wire.audit.FinishedQuery | None = None) -> Page[wire.audit.FinishedTask]:
        return self._http.get("/v1/audit/tasks", Page[wire.audit.FinishedTask], query)

    def export_tasks(self, query: wire.audit.ExportFinished | None = None) -> Iterator[bytes]:
        return self._http.stream(with_query("/v1/audit/tasks/export", query))

    def verify(
        self, anchor: str | None = None, *, on_progress: Callable[[wire.audit.Verification], None] | None = None
    ) -> wire.audit.Verification:
        unread = b""
        for chunk in self._http.stream(with_query("/v1/audit/verify/progress", wire.audit.Verify(anchor))):
            *lines, unread = (unread + chunk).split(b"\n")
            for line in lines:
                state = msgspec.json.decode(line, type=wire.audit.Verification)
                if state.finished:
                    return state
                if on_progress:
                    on_progress(state)
        raise Unreachable("The hub stopped before the audit was verified. Run the check again.")


class Runs(Noun):
    def list(self, query: wire.runs.RunQuery | None = None) -> Page[wire.runs.Run]:
        return self._http.get("/v1/runs", Page[wire.runs.Run], query)

    def show(self, id: str) -> wire.runs.Run:
        return self._http.get(f"/v1/runs/{segment(id)}", wire.runs.Run)

    def logs(self, id: str) -> wire.runs.RunLog:
        return self._http.get(f"/v1/runs/{segment(id)}/logs", wire.runs.RunLog)

    def stop(self, id: str, *, reason: str | None = None) -> wire.runs.Run:
        """Its task is set aside. The run is still `running` in the answer, and ends within seconds."""
        return self._http.write(f"/v1/runs/{segment(id)}/stop", wire.runs.Run, wire.runs.StopRun(reason))


class Jobs(Noun):
    """The hub's record of jobs. `postbell job start` is what runs and supervises one."""

    def start(self, request: wire.jobs.StartJob) -> wire.jobs.StartedJob:
        return self._http.write("/v1/jobs", wire.jobs.StartedJob, request)

    def list(self, query: wire.jobs.JobQuery | None = None) -> Page[wire.jobs.Job]:
        return self._http.get("/v1/jobs", Page[wire.jobs.Job], query)

    def show(self, id: str) -> wire.jobs.Job:
        return self._http.get(f"/v1/jobs/{segment(id)}", wire.jobs.Job)

    def renew(self, id: str, request: wire.jobs.RenewJob) -> wire.jobs.Job:
        return self._http.write(f"/v1/jobs/{segment(id)}/renew", wire.jobs.Job, request)

    def progress(self, id: str, note: str) -> wire.jobs.Job:
        return self._http.write(f"/v1/jobs/{segment(id)}/progress", wire.jobs.Job, Progress(note))

    def end(self, id: str, request: wire.jobs.EndJob) -> wire.jobs.Job:
        return self._http.write(f"/v1/jobs/{segment(id)}/end", wire.jobs.Job, request)

    def cancel(self, id: str) -> wire.jobs.Job:
        """Ask the job's supervisor to stop it. It learns of this when it next renews."""
        return self._http.write(f"/v1/jobs/{segment(id)}/cancel", wire.jobs.Job)

    def summarise(self, id: str, message: str, *, dry_run: bool = False) -> wire.jobs.Summarised:
        return self._http.write(
            f"/v1/jobs/{segment(id)}/summary", wire.jobs.Summarised, wire.jobs.Summarise(message, dry_run)
        )


class Schedules(Noun):
    def add(self, request: wire.team.AddSchedule) -> wire.team.Schedule:
        return self._http.write("/v1/schedules", wire.team.Schedule, request)

    def list(self) -> Page[wire.team.Schedule]:
        return self._http.get("/v1/schedules", Page[wire.team.Schedule])

    def pause(self, id: str) -> wire.team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}/pause", wire.team.Schedule)

    def unpause(self, id: str) -> wire.team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}/unpause", wire.team.Schedule)

    def run(self, id: str) -> wire.team.Schedule:
        """Send its task now. That task is the answer's `last_message`."""
        return self._http.write(f"/v1/schedules/{segment(id)}/run", wire.team.Schedule)

    def remove(self, id: str) -> wire.team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}", wire.team.Schedule, method="DELETE")


class Logins(Noun):
    def link(self) -> wire.logins.LoginLink:
        """A one-time link that signs a browser in as this member, who must be a human."""
        return self._http.write("/v1/logins", wire.logins.LoginLink)


class Channels(Noun):
    def add(self, url: str, *, person: str | None = None, team: bool = False) -> wire.channels.Channel:
        """Your own, unless it is another person's or the team's. It is kept only if it accepts a notification."""
        return self._http.write(
            "/v1/channels", wire.channels.Channel, wire.channels.AddChannel(url, person, team), wait=_TRY_SECS
        )

    def list(self) -> Page[wire.channels.Channel]:
        return self._http.get("/v1/channels", Page[wire.channels.Channel])

    def test(self, id: str | None = None) -> Page[wire.channels.Channel]:
        """Send a notification to one channel, or to all. Each that did not accept it has a `problem`."""
        return self._http.write(
            "/v1/channels/test", Page[wire.channels.Channel], wire.channels.TryChannels(id), wait=_TRY_SECS
        )

    def remove(self, id: str) -> wire.channels.Channel:
        return self._http.write(f"/v1/channels/{segment(id)}", wire.channels.Channel, method="DELETE")


class Chats(Noun):
    def add(self, service: str, tokens: str | Sequence[str], *, url: str | None = None) -> wire.chats.Chat:
        """The tokens are kept only if the service accepts them."""
        return self._http.write(
            "/v1/chats", wire.chats.Chat, wire.chats.AddChat(service, listed(tokens), url), wait=_TRY_SECS
        )

    def list(self) -> Page[wire.chats.Chat]:
        return self._http.get("/v1/chats", Page[wire.chats.Chat])

    def link(self, person: str | None = None) -> wire.chats.ChatCode:
        return self._http.write("/v1/chats/codes", wire.chats.ChatCode, wire.chats.Whose(person))

    def unlink(self, service: str, person: str | None = None) -> wire.chats.Chat:
        return self._http.write(f"/v1/chats/{segment(service)}/unlink", wire.chats.Chat, wire.chats.Whose(person))

    def remove(self, service: str) -> wire.chats.Chat:
        return self._http.write(f"/v1/chats/{segment(service)}", wire.chats.Chat, method="DELETE")


class Bridges(Noun):
    def add(self, request: wire.bridges.AddBridge) -> wire.bridges.BridgeCheck:
        return self._http.write("/v1/bridges", wire.bridges.BridgeCheck, request, wait=_CHECK_SECS)

    def list(self) -> Page[wire.bridges.Bridge]:
        return self._http.get("/v1/bridges", Page[wire.bridges.Bridge])

    def check(self, name: str) -> wire.bridges.BridgeCheck:
        """Try the folder now, making any member's folder that is missing."""
        return self._http.write(f"/v1/bridges/{segment(name)}/check", wire.bridges.BridgeCheck, wait=_CHECK_SECS)

    def login(self, name: str, credentials: dict[str, Any]) -> wire.bridges.BridgeCheck:
        """Give the hub that answers new credentials for a Drive bridge. They are kept only if they work."""
        path = f"/v1/bridges/{segment(name)}/login"
        return self._http.write(path, wire.bridges.BridgeCheck, wire.bridges.BridgeLogin(credentials), wait=_CHECK_SECS)

    def remove(self, name: str) -> wire.bridges.Bridge:
        """The folder and the mail stay as they are."""
        return self._http.write(f"/v1/bridges/{segment(name)}", wire.bridges.Bridge, method="DELETE")


class Checks(Noun):
    """What a checker says with its run's token. Like the runner protocol, it is not public."""

    def landing(self, review: str, commit: str) -> Delivery:
        return self._http.write(f"/v1/messages/{segment(review)}/land", Delivery, wire.runner_protocol.Land(commit))

    def hold(self, review: str, request: wire.runner_protocol.Hold) -> Delivery:
        return self._http.write(f"/v1/messages/{segment(review)}/hold", Delivery, request)


class Runner(Noun):
    """The runner protocol. It is versioned on its own, and is not part of the client's public surface."""

    def register(self, request: wire.runner_protocol.Register) -> wire.runner_protocol.Registered:
        return self._http.write("/v1/runner/register", wire.runner_protocol.Registered, request)

    def take(self, request: wire.runner_protocol.Take) -> wire.runner_protocol.Orders:
        return self._http.write("/v1/runner/take", wire.runner_protocol.Orders, request, wait=request.timeout_seconds)

    def renew(self, request: wire.runner_protocol.Renew) -> wire.runner_protocol.Renewed:
        return self._http.write("/v1/runner/renew", wire.runner_protocol.Renewed, request)

    def end(self, request: wire.runner_protocol.EndRun) -> wire.runs.Run:
        return self._http.write("/v1/runner/end", wire.runs.Run, request)

    def recheck(self, request: wire.runner_protocol.Recheck) -> wire.runner_protocol.Rechecked:
        return self._http.write("/v1/runner/recheck", wire.runner_protocol.Rechecked, request)

    def watch(self, request: wire.runner_protocol.Watch) -> wire.runner_protocol.Changes:
        return self._http.write("/v1/runner/watch", wire.runner_protocol.Changes, request, wait=request.timeout_seconds)
