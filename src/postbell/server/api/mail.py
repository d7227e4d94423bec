"""Routes for messages, deliveries and the doorbell."""

from urllib.parse import quote

from litestar import Response

from postbell.hub import attachments, deliveries, directing, doorbell, inbox, reports, resume, sending, waiting
from postbell.server.api.route import Call, Route
from postbell.server.requests import while_connected
from postbell.wire import mail
from postbell.wire.base import Input, Name
from postbell.wire.resume import Resume

_BYTES = "application/octet-stream"


class Upload(Input, frozen=True):
    name: mail.FileName


class Whose(Input, frozen=True):
    member: Name | None = None


async def _attach(call: Call) -> object:
    upload, content = call.args
    return await call.run(attachments.attach, upload.name, content)


async def _download(call: Call) -> Response[bytes]:
    return download_response(*await call.hub.call(call.caller, attachments.download, *call.args))


def download_response(attachment: mail.Attachment, content: bytes) -> Response[bytes]:
    """Saved, never rendered: whoever wrote the file must not get to run anything as this site."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(attachment.name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(content, media_type=_BYTES, headers=headers)


async def _resume(call: Call) -> Resume:
    return await call.hub.call(call.caller, resume.resume, call.args[0].member)


async def _wait(call: Call) -> mail.Ring:
    return await while_connected(call.request, waiting.wait_for_ring(call.hub, call.caller, *call.args))


_ONE = "/v1/messages/{id}"

ROUTES = [
    Route("POST", "/v1/messages", sending.send, "Send a task or a note", body=mail.Send, status=201),
    Route("GET", "/v1/inbox", inbox.inbox, "List open mail", query=mail.InboxQuery),
    Route("GET", "/v1/sent", inbox.sent, "List sent mail", query=mail.MessageQuery),
    Route("GET", "/v1/messages", inbox.search, "Search and filter mail", query=mail.MessageQuery),
    Route("GET", _ONE, inbox.show, "Read a message"),
    Route("POST", f"{_ONE}/claim", deliveries.claim, "Take a lease on a delivery", body=mail.Claim),
    Route("POST", f"{_ONE}/progress", deliveries.progress, "Record the next step", body=mail.Progress),
    Route("POST", f"{_ONE}/block", deliveries.block, "Wait for an answer, a message or a job", body=mail.Block),
    Route("POST", f"{_ONE}/done", deliveries.done, "Finish a delivery", body=mail.Done),
    Route("POST", f"{_ONE}/fail", deliveries.fail, "Give a delivery up, with the reason", body=mail.Fail),
    Route("POST", f"{_ONE}/cancel", directing.cancel, "Take a message back", body=mail.Direct),
    Route("POST", f"{_ONE}/reopen", directing.reopen, "Ask for another attempt", body=mail.Direct),
    Route("POST", f"{_ONE}/reassign", directing.reassign, "Give a delivery to someone else", body=mail.Reassign),
    Route("POST", "/v1/notes/done", deliveries.done_notes, "Close several notes", body=mail.DoneNotes),
    Route("POST", "/v1/imports", sending.import_entries, "Send a file's entries, each once", body=mail.Import),
    Route("POST", "/v1/attachments", attachments.attach, "Upload a file", bytes, Upload, status=201, serve=_attach),
    Route(
        "GET", "/v1/attachments/{id}", attachments.download, "Download a file", serve=_download, media_types=[_BYTES]
    ),
    Route("POST", "/v1/rings/wait", doorbell.listen, "Wait for the doorbell", body=mail.Wait, serve=_wait),
    Route("GET", "/v1/resume", resume.resume, "Pick work up again", query=Whose, serve=_resume),
    Route("POST", "/v1/reports", reports.report, "File a heartbeat's finding", body=mail.Report),
]
