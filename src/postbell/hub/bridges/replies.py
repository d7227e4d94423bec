"""A reply that a person drops in their own folder answers a question, or decides on a request."""

from postbell.hub.alerts.mail_notices import offers
from postbell.hub.bridges.records import Reply
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.gating import approvals
from postbell.hub.mail.messages import get_message, readable_message
from postbell.hub.work import deciding, deliveries, finishing, sending
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.base import parse
from postbell.wire.errors import Conflict
from postbell.wire.mail import Done, Send

_VERBS = {"yes": ("approve", "accept"), "no": ("refuse", "send_back"), "answer": ("answer",)}
_WORDS = {
    "approve": '"Approved." to grant it',
    "refuse": '"Refused:" and your reason',
    "answer": '"Answer:" and your answer, which finishes it',
    "accept": '"Accepted." to accept the work',
    "send_back": '"Send back:" and what must change',
}


def how_to_reply(message_id: str, offered: tuple[str, ...]) -> str:
    start = f" Start it with {', or '.join(_WORDS[verb] for verb in offered)}." if offered else ""
    return f'To reply, put a text file in your folder that says "Re: {message_id}".{start}'


@reads(Capability.BRIDGE, name="bridge_sync")
def existing(act: Act, ids: list[str]) -> list[str]:
    return [id for id in ids if get_message(act, id)]


def take(act: Act, reply: Reply, files: list[str]) -> tuple[MessageRow, list[str]]:
    """The caller is the folder's person. Returns the message, and what they should be told."""
    message = readable_message(act, reply.to)
    own = act.tx.get(DeliveryRow, message.seq, act.caller.member)
    offered = offers(act, message) if own else ()
    if verb := next((verb for verb in offered if verb in _VERBS.get(reply.says or "", ())), None):
        asked = finishing.last_ready(act, deciding.undecided(act, message))
        if (act.tx.value("SELECT at FROM audit_events WHERE seq = :seq", seq=asked) or 0) > reply.noticed_at:
            raise Conflict(f"{deciding.named(message)} has been asked again since, so nothing was done. Read it anew.")
        deciding.decide(act, message, verb, reply.text, files)
        return message, []
    sent = sending.send.run(act, parse(Send, {"reply_to": message.id, "body": reply.text, "attachments": files}))
    for_a_shell = approvals.still_unanswered(act, message)
    warnings = [warning for warning in sent.warnings if warning not in for_a_shell]
    if own and own.state in ("pending", "claimed"):
        if offered:
            still_open = f"{deciding.named(message)} is still open: your reply was passed on, but decides nothing."
            warnings.append(f"{still_open} {how_to_reply(message.id, offered)}")
        elif own.holder is None:
            deliveries.done.run(act, message.id, Done())
    elif own is None and message.kind == "task" and reply.says in ("yes", "no"):
        not_asked = f"{deciding.named(message)} was not asked of you: your reply was passed on, but decides nothing."
        warnings.append(f"{not_asked} What waits for you is in {act.caller.member}/POSTBELL.md.")
    return message, warnings
