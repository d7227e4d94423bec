"""Assigning work."""

from litestar import Response

from postbell.hub import inbox, members, sending
from postbell.server.console.uploads import attached
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import parse
from postbell.wire.errors import PostbellError
from postbell.wire.mail import MessageQuery, Send


@page("/assign")
async def assign_page(visit: Visit) -> Response[str]:
    return await _form(visit)


@action("/assign", files=True)
async def assign(visit: Visit) -> Response[str]:
    form = visit.fields
    try:
        files = await attached(visit)
        task = {
            **form.given("subject", "priority"),
            "to": form.listed("to"),
            "body": form.text("body"),
            "due": form.moment("due", visit.clock.zone),
            "after": form.listed("after"),
            "expect": form.listed("expect", r"[,;\n]"),
            "attachments": files,
        }
        sent = await visit.call(sending.send, parse(Send, task))
    except PostbellError as error:
        return await _form(visit, error)
    return visit.go(f"/messages/{sent.id}", f"Sent to {', '.join(sent.to)}.", *sent.warnings)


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


HANDLERS = [assign_page, assign]
