"""One message: its thread, its timeline, and everything that a person can do with it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from litestar import Response
from litestar.handlers import HTTPRouteHandler

from postbell.hub.audit import audit
from postbell.hub.core import members
from postbell.hub.overview import goals, threads
from postbell.hub.work import deliveries, directing, sending
from postbell.server.console.steps import timeline
from postbell.server.console.visit import Visit, action, page
from postbell.server.downloads import download_response
from postbell.wire.audit import AuditQuery, Event
from postbell.wire.base import Page, parse
from postbell.wire.errors import Invalid, PostbellError
from postbell.wire.mail import Direct, Done, DoneNotes, Edit, Fail, Reassign, Send, Verdict, Waive

_TIMELINE_EVENTS = 200

Verb = Callable[[Visit], Awaitable[list[str]]]


@page("/attachments/{id}")
async def download(visit: Visit) -> Response[Any]:
    return await download_response(visit.hub, visit.caller, visit.target)


async def _show(visit: Visit, error: PostbellError | None = None) -> Response[str]:
    conversation = await visit.call(threads.conversation, visit.target)
    message = conversation.message
    events: Page[Event] = Page([])
    if conversation.is_party:
        query = AuditQuery(message=message.id, order="newest", limit=_TIMELINE_EVENTS)
        events = await visit.call(audit.list_events, query)
    return await visit.show(
        "message.html",
        here=f"/messages/{message.id}",
        error=error,
        conversation=conversation,
        message=message,
        goal=await visit.call(goals.show_goal, message.id) if message.parts and conversation.is_party else None,
        steps=timeline(events.items[::-1]),
        earlier_steps=events.next is not None,
        members=(await visit.call(members.list_members)).items,
    )


message_page = page("/messages/{id}")(_show)


def _verb(name: str, *, files: bool = False) -> Callable[[Verb], HTTPRouteHandler]:
    return lambda verb: action(f"/messages/{{id}}/{name}", files=files)(partial(_serve, verb))


async def _serve(verb: Verb, visit: Visit) -> Response[str]:
    try:
        notice = await verb(visit)
    except PostbellError as error:
        return await _show(visit, error)
    # Whoever acts on a failure or a question has read the note that told of it.
    if notes := visit.fields.listed("read"):
        with suppress(PostbellError):
            await visit.call(deliveries.done_notes, parse(DoneNotes, {"ids": notes}))
    subject = await visit.call(threads.subject, visit.target)
    return visit.go_back(*notice, about=(subject or visit.target, f"/messages/{quote(visit.target)}"))


@_verb("reply", files=True)
async def reply(visit: Visit) -> list[str]:
    files, body = await visit.attached(), visit.fields.text("body")
    if not (body.strip() or files):
        raise Invalid("The reply is empty. Write something, or attach a file.")
    if not (to := visit.fields.listed("to")) and visit.fields.text("choosing"):
        raise Invalid("Nobody is ticked, so the reply was not sent. Tick who should get it.")
    note = {"reply_to": visit.target, "body": body, "attachments": files, "to": to}
    # Always a list: left out, it would mean whatever is being asked by now.
    sent = await visit.call(sending.send, parse(Send, {**note, "answers": visit.fields.listed("answers")}))
    return [f"Replied to {', '.join(sent.to)}." if sent.to else "Comment added.", *sent.warnings]


async def _finish(visit: Visit, word: str) -> list[str]:
    request = {"summary": visit.fields.text("body").strip() or word, "attachments": await visit.attached()}
    await visit.call(deliveries.done, visit.target, parse(Done, request))
    return [word]


approve = _verb("approve", files=True)(partial(_finish, word="Approved."))
done = _verb("done", files=True)(partial(_finish, word="Done."))


@_verb("answer", files=True)
async def answer(visit: Visit) -> list[str]:
    if not visit.fields.text("body").strip():
        raise Invalid("The answer is empty. Write it, then send it again.")
    return await _finish(visit, "Answered.")


async def _words_alone(visit: Visit) -> str:
    if await visit.attached():
        raise Invalid("That button sends no files, so nothing was done. Untick them, or send them with Reply only.")
    return visit.fields.text("body").strip()


async def _judge(visit: Visit, verdict: Verdict, word: str) -> list[str]:
    request = {"summary": await _words_alone(visit), "verdict": verdict}
    await visit.call(deliveries.done, visit.target, parse(Done, request))
    return [word]


accept = _verb("accept", files=True)(partial(_judge, verdict="accept", word="Accepted."))
send_back = _verb("send-back", files=True)(partial(_judge, verdict="send_back", word="Sent back."))


@_verb("refuse", files=True)
async def refuse(visit: Visit) -> list[str]:
    reason = await _words_alone(visit) or f"Refused by {visit.caller.member}."
    await visit.call(deliveries.fail, visit.target, parse(Fail, {"reason": reason}))
    return ["Refused."]


@_verb("cancel")
async def cancel(visit: Visit) -> list[str]:
    request = parse(Direct, visit.fields.given("recipient", "reason"))
    return [f"Cancelled for {(await visit.call(directing.cancel, visit.target, request)).to}."]


@_verb("reopen")
async def reopen(visit: Visit) -> list[str]:
    request = parse(Direct, visit.fields.given("recipient", "reason"))
    to = (await visit.call(directing.reopen, visit.target, request)).to
    return [f"Reopened for {to}.", *await visit.call(threads.unwakeable, [to])]


@_verb("reassign")
async def reassign(visit: Visit) -> list[str]:
    request = parse(Reassign, visit.fields.given("to", "recipient", "reason"))
    to = (await visit.call(directing.reassign, visit.target, request)).to
    return [f"Reassigned to {to}.", *await visit.call(threads.unwakeable, [to])]


@_verb("waive")
async def waive(visit: Visit) -> list[str]:
    request = parse(Waive, {"on": visit.fields.text("on"), "reason": visit.fields.text("reason")})
    message = await visit.call(directing.waive, visit.target, request)
    return [f"{message.id} no longer waits for {request.on}."]


@_verb("edit")
async def edit(visit: Visit) -> list[str]:
    request = {**visit.fields.given("priority"), "due": visit.fields.moment("due", visit.clock.zone)}
    await visit.call(directing.edit, visit.target, parse(Edit, request))
    return ["Changed."]


@_verb("dismiss")
async def dismiss(visit: Visit) -> list[str]:
    await visit.call(directing.dismiss, visit.target, parse(Direct, visit.fields.given("recipient")))
    return ["Dismissed."]
