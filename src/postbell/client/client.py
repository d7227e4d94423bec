"""The client: mail verbs on the client itself, everything else under a noun."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Self
from urllib.parse import urlencode

from postbell import wire
from postbell.client import nouns
from postbell.client.credentials import find_token, find_url
from postbell.client.nouns import listed
from postbell.client.transport import Transport, segment
from postbell.wire import mail
from postbell.wire.base import MAX_ATTACHMENT_BYTES, Input, Page
from postbell.wire.errors import TooLarge
from postbell.wire.mail import Attachment, Delivery, Item, MessageKind, Priority
from postbell.wire.steering import NewMail


class Client:
    """One session's view of a hub. A refusal raises a `postbell.wire.errors.PostbellError`.

    Without arguments it finds its hub and token as the CLI does. Every write carries an idempotency key,
    so retrying after a lost answer, a 429 or a 503 never does anything twice.

    In a run, `on_new_mail` is called once with each reply or urgent message that has arrived since the run began.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        retries: int = 4,
        on_new_mail: Callable[[NewMail], None] | None = None,
    ) -> None:
        token = find_token() if token is None else token
        self._http = Transport(url or find_url(), token, timeout=timeout, retries=retries)
        self._http.on_new_mail = on_new_mail or self._http.on_new_mail
        self.url = self._http.url
        self.members = nouns.Members(self._http)
        self.sessions = nouns.Sessions(self._http)
        self.agents = nouns.Agents(self._http)
        self.audit = nouns.Audit(self._http)
        self.runs = nouns.Runs(self._http)
        self.jobs = nouns.Jobs(self._http)
        self.schedules = nouns.Schedules(self._http)
        self.logins = nouns.Logins(self._http)
        self.channels = nouns.Channels(self._http)
        self.chats = nouns.Chats(self._http)
        self.bridges = nouns.Bridges(self._http)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def health(self) -> wire.team.Health:
        return self._http.get("/healthz", wire.team.Health)

    def whoami(self) -> wire.members.Me:
        return self._http.get("/v1/me", wire.members.Me)

    def status(self) -> wire.team.Status:
        return self._http.get("/v1/status", wire.team.Status)

    def digest(self, since: datetime | None = None) -> wire.digest.Digest:
        """By default of the last 24 hours."""
        return self._http.get("/v1/digest", wire.digest.Digest, wire.digest.DigestQuery(since))

    def alerts(self, *, ended: bool = False, limit: int = 50, cursor: str | None = None) -> Page[wire.team.Alert]:
        return self._http.get(
            "/v1/alerts", Page[wire.team.Alert], wire.team.AlertQuery(ended=ended, limit=limit, cursor=cursor)
        )

    def send(
        self,
        to: str | Sequence[str],
        subject: str | None,
        body: str = "",
        *,
        kind: MessageKind | None = None,
        priority: Priority = "normal",
        due: datetime | None = None,
        at: datetime | None = None,
        reply_to: str | None = None,
        after: Sequence[str] = (),
        after_end: Sequence[str] = (),
        approve: str | None = None,
        review: Sequence[str] = (),
        expect: Sequence[str] = (),
        attachments: Sequence[str] = (),
        notify: bool = True,
        once: bool = False,
        part_of: str | None = None,
        idempotency_key: str | None = None,
    ) -> mail.Sent:
        request = mail.Send(
            to=listed(to),
            subject=subject,
            body=body,
            kind=kind,
            priority=priority,
            due=due,
            at=at,
            reply_to=reply_to,
            after=listed(after),
            after_end=listed(after_end),
            approve=approve,
            review=listed(review),
            expect=listed(expect),
            attachments=listed(attachments),
            notify=notify,
            once=once,
            part_of=part_of,
        )
        return self._http.write("/v1/messages", mail.Sent, request, key=idempotency_key)

    def reply(
        self, id: str, body: str, *, attachments: Sequence[str] = (), idempotency_key: str | None = None
    ) -> mail.Sent:
        """A note to the other side of a message."""
        return self.send((), None, body, reply_to=id, attachments=attachments, idempotency_key=idempotency_key)

    def plan(self, plan: wire.plans.Plan, *, idempotency_key: str | None = None) -> wire.plans.Planned:
        """Send all of its tasks, or none."""
        return self._http.write("/v1/plans", wire.plans.Planned, plan, key=idempotency_key)

    def import_entries(self, entries: Sequence[mail.ImportEntry]) -> list[mail.Imported]:
        return self._http.write("/v1/imports", Page[mail.Imported], mail.Import(list(entries))).items

    def attach(self, name: str, content: bytes | str, *, idempotency_key: str | None = None) -> Attachment:
        """Store a file, for the `attachments` of a `send`, `reply` or `done`. Text is stored as UTF-8."""
        content = content.encode() if isinstance(content, str) else bytes(memoryview(content))
        if len(content) > MAX_ATTACHMENT_BYTES:
            raise TooLarge(f"{name} is over the 25 MiB limit for an attachment. Send its path or a link instead.")
        path = f"/v1/attachments?{urlencode({'name': name}, errors='replace')}"
        return self._http.write(path, Attachment, content, key=idempotency_key)

    def download(self, attachment: str) -> bytes:
        return self._http.request("GET", f"/v1/attachments/{segment(attachment)}")

    def inbox(self, query: mail.InboxQuery | None = None) -> Page[Item]:
        return self._http.get("/v1/inbox", Page[Item], query)

    def messages(self, query: mail.MessageQuery | None = None) -> Page[Item]:
        return self._http.get("/v1/messages", Page[Item], query)

    def sent(self, query: mail.MessageQuery | None = None) -> Page[Item]:
        return self._http.get("/v1/sent", Page[Item], query)

    def search(
        self, text: str, *, since: datetime | None = None, limit: int = 50, cursor: str | None = None
    ) -> Page[Item]:
        return self.messages(mail.MessageQuery(q=text, since=since, limit=limit, cursor=cursor))

    def show(self, id: str) -> mail.Message:
        return self._http.get(f"/v1/messages/{segment(id)}", mail.Message)

    def goal(self, id: str) -> wire.plans.Goal:
        """A task's tree of parts, with their states and cost."""
        return self._http.get(f"/v1/messages/{segment(id)}/parts", wire.plans.Goal)

    def resume(self, member: str | None = None) -> wire.resume.Resume:
        """Only an admin may name another member."""
        return self._http.get(
            "/v1/resume" + (f"?{urlencode({'member': member})}" if member else ""), wire.resume.Resume
        )

    def lead(self, member: str) -> wire.resume.Lead:
        """The task that the agent's next run would be started for. Only an admin may name another member."""
        return self._http.get(f"/v1/lead?{urlencode({'member': member})}", wire.resume.Lead)

    def wait(self, timeout_seconds: float = 60) -> mail.Ring:
        """Hold the main seat until the doorbell rings. The ring is empty if the time ran out."""
        return self._http.write("/v1/rings/wait", mail.Ring, mail.Wait(timeout_seconds), wait=timeout_seconds)

    def report(self, key: str, text: str, *, urgent: bool = False) -> mail.Reported:
        return self._http.write("/v1/reports", mail.Reported, mail.Report(key, text, urgent))

    def claim(self, id: str, *, lease_seconds: float | None = None, estimate_seconds: float | None = None) -> Delivery:
        return self._move(id, "claim", mail.Claim(lease_seconds, estimate_seconds))

    def progress(self, id: str, note: str) -> Delivery:
        return self._move(id, "progress", mail.Progress(note))

    def block(self, id: str, reason: str, *, on: Sequence[str] = ()) -> Delivery:
        return self._move(id, "block", mail.Block(reason, listed(on)))

    def done(
        self,
        id: str,
        summary: str = "",
        *,
        attachments: Sequence[str] = (),
        attempt: int | None = None,
        verdict: mail.Verdict | None = None,
        conflict: bool = False,
    ) -> mail.Finished:
        """Work that needs review comes back `in_review`. A review needs a `verdict`."""
        request = mail.Done(summary, listed(attachments), attempt, verdict, conflict)
        return self._http.write(f"/v1/messages/{segment(id)}/done", mail.Finished, request)

    def done_notes(self, ids: Sequence[str]) -> list[Delivery]:
        """Close several notes. If one of them cannot be closed, the call is refused before any is."""
        return self._http.write("/v1/notes/done", Page[Delivery], mail.DoneNotes(listed(ids))).items

    def fail(self, id: str, reason: str) -> Delivery:
        return self._move(id, "fail", mail.Fail(reason))

    def cancel(self, id: str, *, recipient: str | None = None, reason: str | None = None) -> Delivery:
        return self._move(id, "cancel", mail.Direct(recipient, reason))

    def reopen(self, id: str, *, recipient: str | None = None, reason: str | None = None) -> Delivery:
        return self._move(id, "reopen", mail.Direct(recipient, reason))

    def reassign(self, id: str, to: str, *, recipient: str | None = None, reason: str | None = None) -> Delivery:
        """Returns the new recipient's delivery."""
        return self._move(id, "reassign", mail.Reassign(to, recipient, reason))

    def waive(self, id: str, on: str, reason: str) -> mail.Message:
        """Let the task `id` go on without the message or job `on`."""
        return self._http.write(f"/v1/messages/{segment(id)}/waive", mail.Message, mail.Waive(on, reason))

    def edit(self, id: str, *, priority: Priority | None = None, due: datetime | None = None) -> mail.Message:
        return self._http.write(f"/v1/messages/{segment(id)}/edit", mail.Message, mail.Edit(priority, due))

    def erase(self, id: str, reason: str) -> wire.erasure.Erasure:
        """Admins only. It cannot be undone, and an open task is cancelled."""
        return self._http.write(f"/v1/messages/{segment(id)}/erase", wire.erasure.Erasure, wire.erasure.Erase(reason))

    def _move(self, id: str, verb: str, request: Input) -> Delivery:
        return self._http.write(f"/v1/messages/{segment(id)}/{verb}", Delivery, request)
