"""Assigning work."""

from litestar import Response

from postbell.hub.core import members
from postbell.hub.mail import inbox
from postbell.hub.work import sending
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import parse
from postbell.wire.errors import PostbellError
from postbell.wire.mail import MessageQuery, Send


@action("/assign", files=True)
async def assign(visit: Visit) -> Response[str]:
    form = visit.fields
    try:
        files = await visit.attached()
        task = {
            **form.given("subject", "priority", "approve", "part_of"),
            "to": form.listed("to"),
            "body": form.text("body"),
            "due": form.moment("due", visit.clock.zone),
            "after": form.listed("after"),
            "after_end": form.listed("after_end"),
            "expect": form.listed("expect", r"[,;\n]"),
            "review": form.listed("review"),
            "attachments": files,
            "once": bool(form.text("once")),
        }
        sent = await visit.call(sending.send, parse(Send, task))
    except PostbellError as error:
        return await _form(visit, error)
    address = f"/messages/{sent.id}"
    return visit.go(address, f"Sent to {', '.join(sent.to)}.", *sent.warnings, about=(form.text("subject"), address))


async def _form(visit: Visit, error: PostbellError | None = None) -> Response[str]:
    open_tasks = await visit.call(inbox.search, MessageQuery(state="open", kind="task", limit=30))
    return await visit.show(
        "assign.html",
        error=error,
        form=visit.fields,
        due_after=visit.hub.settings.due_after_secs,
        members=(await visit.call(members.list_members)).items,
        open_tasks={item.id: item.subject for item in open_tasks.items},
    )


assign_page = page("/assign")(_form)
