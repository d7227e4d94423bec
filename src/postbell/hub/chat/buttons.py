"""A person decides on a request. A button stands for the request as it was when its post was written."""

from postbell.hub.alerts.rooms import Post
from postbell.hub.chat.updates import Update, answer
from postbell.hub.core.operation import Act
from postbell.hub.core.views import names_in
from postbell.hub.mail.messages import find_message
from postbell.hub.work import deciding, finishing
from postbell.store.tables.chats import ChatPostRow
from postbell.store.tables.mail import MessageRow
from postbell.wire.errors import Conflict

LABELS = {"approve": "Approve", "refuse": "Refuse", "answer": "Answer…", "accept": "Accept", "send_back": "Send back…"}

_NEED_TEXT = {
    "answer": "your answer. That finishes it, and lets what waits for it go on",
    "send_back": "what must change",
}
_SAID = {
    "approve": "Approved",
    "refuse": "Refused",
    "answer": "Answered",
    "accept": "Accepted",
    "send_back": "Sent back",
}


def press(act: Act, update: Update, post: ChatPostRow | None) -> str:
    if post is None or update.button is None or update.button not in names_in(post.offers):
        raise Conflict("That button no longer stands for anything, so nothing was done.")
    if update.button not in _NEED_TEXT:
        return decide(act, update, post, update.button)
    request = _as_shown(act, post)
    prompt = Post(request.id, awaits=update.button, attempt=post.attempt, shown=post.shown)
    answer(act, update, f"{deciding.named(request)}: reply to this with {_NEED_TEXT[update.button]}.", prompt)
    return request.id


def decide(act: Act, update: Update, post: ChatPostRow, verb: str) -> str:
    request = _as_shown(act, post)
    text = update.text if verb in _NEED_TEXT else f"{_SAID[verb]} in {update.room.service.capitalize()}."
    deciding.decide(act, request, verb, text, update.attachments)
    answer(act, update, f"{_SAID[verb]}: {deciding.named(request)}.", Post(request.id))
    return request.id


def _as_shown(act: Act, post: ChatPostRow) -> MessageRow:
    request = find_message(act, post.message)
    if post.person != act.caller.member:
        raise Conflict("That was not asked of you, so nothing was done.")
    delivery = deciding.undecided(act, request)
    if delivery.attempt != post.attempt or finishing.last_ready(act, delivery) > post.shown:
        again = "has been asked again since, so nothing was done. Use the newer buttons."
        raise Conflict(f"{deciding.named(request)} {again}")
    return request
