"""One message: its thread, its timeline, and everything that a person can do with it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from litestar import Response
from litestar.handlers import HTTPRouteHandler

from postbell.hub import attachments, audit, deliveries, directing, members, overview_mail, sending
from postbell.server.api.mail import download_response
from postbell.server.console.steps import timeline
from postbell.server.console.uploads import attached
from postbell.server.console.visit import Visit, action, page
from postbell.wire.audit import AuditQuery
from postbell.wire.base import parse
from postbell.wire.errors import Invalid, PostbellError
from postbell.wire.mail import Direct, Done, DoneNotes, Fail, Reassign, Send

_TIMELINE_EVENTS = 200

Verb = Callable[[Visit], Awaitable[list[str]]]


@page("/messages/{id}")
async def message_page(visit: Visit) -> Response[str]:
    return await _show(visit)


@page("/attachments/{id}")
async def download(visit: Visit) -> Response[bytes]:
    return download_response(*await visit.call(attachments.download, visit.target))


async def _show(visit: Visit, error: PostbellError | None = None) -> Response[str]:
    conversation = await visit.call(overview_mail.conversation, visit.target)
    message = conversation.message
    events = await visit.call(audit.list_events, AuditQuery(message=message.id, order="newest", limit=_TIMELINE_EVENTS))
    return await visit.show(
        "message.html",
        here=f"/messages/{message.id}",
        error=error,
        conversation=conversation,
        message=message,
        steps=timeline(events.items[::-1]),
        earlier_steps=events.next is not None,
        members=(await visit.call(members.list_members)).items,
    )


async def _reply(visit: Visit) -> list[str]:
    files, body = await attached(visit), visit.fields.text("body")
    if not (body.strip() or files):
        raise Invalid("The reply is empty. Write something, or attach a file.")
    if not (to := visit.fields.listed("to")) and visit.fields.text("choosing"):
        raise Invalid("Nobody is ticked, so the reply was not sent. Tick who should get it.")
    note = {"reply_to": visit.target, "body": body, "attachments": files, "to": to}
    sent = await visit.call(sending.send, parse(Send, note))
    return [f"Replied to {', '.join(sent.to)}." if sent.to else "Comment added.", *sent.warnings]


async def _approve(visit: Visit) -> list[str]:
    return await _finish(visit, "Approved.")


async def _done(visit: Visit) -> list[str]:
    return await _finish(visit, "Done.")


async def _finish(visit: Visit, word: str) -> list[str]:
    request = {"summary": visit.fields.text("comment").strip() or word, "attachments": await attached(visit)}
    await visit.call(deliveries.done, visit.target, parse(Done, request))
    return [word]


async def _refuse(visit: Visit) -> list[str]:
    reason = visit.fields.text("comment").strip() or f"Refused by {visit.caller.member}."
    await visit.call(deliveries.fail, visit.target, parse(Fail, {"reason": reason}))
    return ["Refused."]


async def _cancel(visit: Visit) -> list[str]:
    delivery = await visit.call(
        directing.cancel, visit.target, parse(Direct, visit.fields.given("recipient", "reason"))
    )
    return [f"Cancelled for {delivery.to}."]


async def _reopen(visit: Visit) -> list[str]:
    delivery = await visit.call(
        directing.reopen, visit.target, parse(Direct, visit.fields.given("recipient", "reason"))
    )
    return [f"Reopened for {delivery.to}."]


async def _reassign(visit: Visit) -> list[str]:
    request = parse(Reassign, visit.fields.given("to", "recipient", "reason"))
    return [f"Reassigned to {(await visit.call(directing.reassign, visit.target, request)).to}."]


def _action(verb: Verb) -> HTTPRouteHandler:
    async def serve(visit: Visit) -> Response[Any]:
        try:
            notice = await verb(visit)
        except PostbellError as error:
            return await _show(visit, error)
        # Whoever acts on a failure or a question has read the note that told of it.
        if notes := visit.fields.listed("read"):
            with suppress(PostbellError):
                await visit.call(deliveries.done_notes, parse(DoneNotes, {"ids": notes}))
        return visit.go_back(*notice)

    return action(f"/messages/{{id}}/{verb.__name__.lstrip('_')}", files=verb in (_reply, _approve, _done, _refuse))(
        serve
    )


HANDLERS = [message_page, download, *map(_action, (_reply, _approve, _done, _refuse, _cancel, _reopen, _reassign))]
