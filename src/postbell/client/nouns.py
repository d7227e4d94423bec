"""The parts of the client that are not mail, a class per noun."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from postbell.client.transport import Transport, segment, with_query
from postbell.wire import audit, bridges, channels, chats, jobs, logins, members, runner_protocol, runs, team
from postbell.wire.base import Page
from postbell.wire.errors import Unreachable
from postbell.wire.mail import Delivery, Progress
from postbell.wire.members import AddMember, Member, SetPool, SetPublic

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
    ) -> Member:
        """`members` are the agents of a pool."""
        request = AddMember(name, kind, admin, description, listed(members), auditor)
        return self._http.write("/v1/members", Member, request)

    def remove(self, name: str, *, to: str | None = None, dry_run: bool = False) -> members.Removal:
        """Their open work and schedules go `to` that member, or else are cancelled."""
        path = with_query(f"/v1/members/{segment(name)}", members.RemoveMember(to, dry_run))
        return self._http.write(path, members.Removal, method="DELETE")

    def set_admin(self, name: str, admin: bool) -> Member:
        return self._http.write(f"/v1/members/{segment(name)}/admin", Member, members.SetAdmin(admin))

    def set_public(self, name: str, public: bool = True) -> Member:
        """Whether the A2A card of an agent or pool shows its description without a token."""
        return self._http.write(f"/v1/members/{segment(name)}/public", Member, SetPublic(public))

    def set_pool(self, name: str, members: Sequence[str]) -> Member:
        return self._http.write(f"/v1/pools/{segment(name)}", Member, SetPool(listed(members)))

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

    def pause(self, name: str, *, reason: str | None = None, now: bool = False) -> team.Agent:
        """With `now`, its runs under way are stopped too."""
        return self._http.write(f"/v1/agents/{segment(name)}/pause", team.Agent, team.Pause(reason, now))

    def pause_all(self, *, reason: str | None = None, now: bool = False) -> Page[team.Agent]:
        return self._http.write("/v1/agents/pause", Page[team.Agent], team.Pause(reason, now))

    def unpause(self, name: str) -> team.Agent:
        return self._http.write(f"/v1/agents/{segment(name)}/unpause", team.Agent)


class Audit(Noun):
    def list(self, query: audit.AuditQuery | None = None) -> Page[audit.Event]:
        return self._http.get("/v1/audit", Page[audit.Event], query)

    def export(self, query: audit.ExportQuery | None = None) -> Iterator[bytes]:
        """Every matching event, as chunks of JSON Lines or CSV."""
        return self._http.stream(with_query("/v1/audit/export", query))

    def tasks(self, query: audit.FinishedQuery | None = None) -> Page[audit.FinishedTask]:
        return self._http.get("/v1/audit/tasks", Page[audit.FinishedTask], query)

    def export_tasks(self, query: audit.ExportFinished | None = None) -> Iterator[bytes]:
        return self._http.stream(with_query("/v1/audit/tasks/export", query))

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

    def stop(self, id: str, *, reason: str | None = None) -> runs.Run:
        """Its task is set aside. The run is still `running` in the answer, and ends within seconds."""
        return self._http.write(f"/v1/runs/{segment(id)}/stop", runs.Run, runs.StopRun(reason))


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

    def pause(self, id: str) -> team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}/pause", team.Schedule)

    def unpause(self, id: str) -> team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}/unpause", team.Schedule)

    def run(self, id: str) -> team.Schedule:
        """Send its task now. That task is the answer's `last_message`."""
        return self._http.write(f"/v1/schedules/{segment(id)}/run", team.Schedule)

    def remove(self, id: str) -> team.Schedule:
        return self._http.write(f"/v1/schedules/{segment(id)}", team.Schedule, method="DELETE")


class Logins(Noun):
    def link(self) -> logins.LoginLink:
        """A one-time link that signs a browser in as this member, who must be a human."""
        return self._http.write("/v1/logins", logins.LoginLink)


class Channels(Noun):
    def add(self, url: str, *, person: str | None = None, team: bool = False) -> channels.Channel:
        """Your own, unless it is another person's or the team's. It is kept only if it accepts a notification."""
        return self._http.write(
            "/v1/channels", channels.Channel, channels.AddChannel(url, person, team), wait=_TRY_SECS
        )

    def list(self) -> Page[channels.Channel]:
        return self._http.get("/v1/channels", Page[channels.Channel])

    def test(self, id: str | None = None) -> Page[channels.Channel]:
        """Send a notification to one channel, or to all. Each that did not accept it has a `problem`."""
        return self._http.write("/v1/channels/test", Page[channels.Channel], channels.TryChannels(id), wait=_TRY_SECS)

    def remove(self, id: str) -> channels.Channel:
        return self._http.write(f"/v1/channels/{segment(id)}", channels.Channel, method="DELETE")


class Chats(Noun):
    def add(self, service: str, tokens: str | Sequence[str], *, url: str | None = None) -> chats.Chat:
        """The tokens are kept only if the service accepts them."""
        return self._http.write("/v1/chats", chats.Chat, chats.AddChat(service, listed(tokens), url), wait=_TRY_SECS)

    def list(self) -> Page[chats.Chat]:
        return self._http.get("/v1/chats", Page[chats.Chat])

    def link(self, person: str | None = None) -> chats.ChatCode:
        return self._http.write("/v1/chats/codes", chats.ChatCode, chats.Whose(person))

    def unlink(self, service: str, person: str | None = None) -> chats.Chat:
        return self._http.write(f"/v1/chats/{segment(service)}/unlink", chats.Chat, chats.Whose(person))

    def remove(self, service: str) -> chats.Chat:
        return self._http.write(f"/v1/chats/{segment(service)}", chats.Chat, method="DELETE")


class Bridges(Noun):
    def add(self, request: bridges.AddBridge) -> bridges.BridgeCheck:
        return self._http.write("/v1/bridges", bridges.BridgeCheck, request, wait=_CHECK_SECS)

    def list(self) -> Page[bridges.Bridge]:
        return self._http.get("/v1/bridges", Page[bridges.Bridge])

    def check(self, name: str) -> bridges.BridgeCheck:
        """Try the folder now, making any member's folder that is missing."""
        return self._http.write(f"/v1/bridges/{segment(name)}/check", bridges.BridgeCheck, wait=_CHECK_SECS)

    def login(self, name: str, credentials: dict[str, Any]) -> bridges.BridgeCheck:
        """Give the hub that answers new credentials for a Drive bridge. They are kept only if they work."""
        path = f"/v1/bridges/{segment(name)}/login"
        return self._http.write(path, bridges.BridgeCheck, bridges.BridgeLogin(credentials), wait=_CHECK_SECS)

    def remove(self, name: str) -> bridges.Bridge:
        """The folder and the mail stay as they are."""
        return self._http.write(f"/v1/bridges/{segment(name)}", bridges.Bridge, method="DELETE")


class Checks(Noun):
    """What a checker says with its run's token. Like the runner protocol, it is not public."""

    def landing(self, review: str, commit: str) -> Delivery:
        return self._http.write(f"/v1/messages/{segment(review)}/land", Delivery, runner_protocol.Land(commit))

    def hold(self, review: str, request: runner_protocol.Hold) -> Delivery:
        return self._http.write(f"/v1/messages/{segment(review)}/hold", Delivery, request)


class Runner(Noun):
    """The runner protocol. It is versioned on its own, and is not part of the client's public surface."""

    def register(self, request: runner_protocol.Register) -> runner_protocol.Registered:
        return self._http.write("/v1/runner/register", runner_protocol.Registered, request)

    def take(self, request: runner_protocol.Take) -> runner_protocol.Orders:
        return self._http.write("/v1/runner/take", runner_protocol.Orders, request, wait=request.timeout_seconds)

    def renew(self, request: runner_protocol.Renew) -> runner_protocol.Renewed:
        return self._http.write("/v1/runner/renew", runner_protocol.Renewed, request)

    def end(self, request: runner_protocol.EndRun) -> runs.Run:
        return self._http.write("/v1/runner/end", runs.Run, request)

    def recheck(self, request: runner_protocol.Recheck) -> runner_protocol.Rechecked:
        return self._http.write("/v1/runner/recheck", runner_protocol.Rechecked, request)

    def watch(self, request: runner_protocol.Watch) -> runner_protocol.Changes:
        return self._http.write("/v1/runner/watch", runner_protocol.Changes, request, wait=request.timeout_seconds)
