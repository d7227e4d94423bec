"""Routes for messages, deliveries and the doorbell."""

from postbell.hub import waiting
from postbell.hub.mail import attachments, inbox
from postbell.hub.overview import goals
from postbell.hub.waking import doorbell
from postbell.hub.work import deliveries, directing, plans, reports, resume, sending
from postbell.server import downloads
from postbell.server.api.route import Call, Route
from postbell.server.requests import while_connected
from postbell.wire import mail
from postbell.wire.base import Input, Name
from postbell.wire.resume import Lead, Resume


class Upload(Input, frozen=True):
    name: mail.FileName


class Whose(Input, frozen=True):
    member: Name | None = None


async def _attach(call: Call, upload: Upload, content: bytes) -> mail.Attachment:
    return await call.run(attachments.attach, upload.name, content)


async def _download(call: Call, id: str) -> object:
    return await downloads.download_response(call.hub, call.caller, id)


async def _resume(call: Call, query: Whose) -> Resume:
    return await call.hub.call(call.caller, resume.resume, query.member)


async def _lead(call: Call, query: Whose) -> Lead:
    return await call.hub.call(call.caller, resume.next_lead, query.member)


async def _wait(call: Call, request: mail.Wait) -> mail.Ring:
    return await while_connected(call.request, waiting.wait_for_ring(call.hub, call.caller, request))


_ONE = "/v1/messages/{id}"

ROUTES = [
    Route("POST", "/v1/messages", sending.send, "Send a task or a note", status=201),
    Route("GET", "/v1/inbox", inbox.inbox, "List open mail"),
    Route("GET", "/v1/sent", inbox.sent, "List sent mail"),
    Route("GET", "/v1/messages", inbox.search, "Search and filter mail"),
    Route("GET", _ONE, inbox.show, "Read a message"),
    Route("POST", f"{_ONE}/claim", deliveries.claim, "Take a lease on a delivery"),
    Route("POST", f"{_ONE}/progress", deliveries.progress, "Record the next step"),
    Route("POST", f"{_ONE}/block", deliveries.block, "Wait for an answer, a message or a job"),
    Route("POST", f"{_ONE}/done", deliveries.done, "Finish a delivery"),
    Route("POST", f"{_ONE}/fail", deliveries.fail, "Give a delivery up, with the reason"),
    Route("POST", f"{_ONE}/cancel", directing.cancel, "Take a message back"),
    Route("POST", f"{_ONE}/reopen", directing.reopen, "Ask for another attempt"),
    Route("POST", f"{_ONE}/reassign", directing.reassign, "Give a delivery to someone else"),
    Route("POST", f"{_ONE}/waive", directing.waive, "Let a task go without what it waits for"),
    Route("POST", f"{_ONE}/edit", directing.edit, "Change an open task's priority or due time"),
    Route("GET", f"{_ONE}/parts", goals.show_goal, "Read a goal's tree of parts, with states and cost"),
    Route("POST", "/v1/plans", plans.plan, "Send many tasks as one goal, all or none", status=201),
    Route("POST", "/v1/notes/done", deliveries.done_notes, "Close several notes"),
    Route("POST", "/v1/imports", sending.import_entries, "Send a file's entries, each once"),
    Route("POST", "/v1/attachments", attachments.attach, "Upload a file", status=201, serve=_attach),
    Route(
        "GET",
        "/v1/attachments/{id}",
        attachments.download,
        "Download a file",
        serve=_download,
        media_types=[downloads.MEDIA_TYPE],
    ),
    Route("POST", "/v1/rings/wait", doorbell.listen, "Wait for the doorbell", serve=_wait),
    Route("GET", "/v1/resume", resume.resume, "Pick work up again", serve=_resume),
    Route("GET", "/v1/lead", resume.next_lead, "Show the task that the next run would lead with", serve=_lead),
    Route("POST", "/v1/reports", reports.report, "File a heartbeat's finding"),
]
