"""A person decides on a request from outside, in a chat or through their folder."""

from collections.abc import Sequence

from postbell.hub.core.operation import Act
from postbell.hub.work import deliveries
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.base import parse
from postbell.wire.errors import Conflict
from postbell.wire.mail import Done, Fail


def undecided(act: Act, request: MessageRow) -> DeliveryRow:
    """The caller's own delivery of it, which must still be waiting for them."""
    if (delivery := act.tx.get(DeliveryRow, request.seq, act.caller.member)) is None:
        raise Conflict("That was not asked of you, so nothing was done.")
    if delivery.state not in ("pending", "claimed"):
        state = f"with {delivery.reassigned_to}" if delivery.reassigned_to else delivery.state
        raise Conflict(f"{named(request)} is already {state}, so nothing was done.")
    return delivery


def decide(act: Act, request: MessageRow, verb: str, text: str, attachments: Sequence[str]) -> None:
    """`verb` is one of those that the request offers."""
    if verb == "refuse":
        deliveries.fail.run(act, request.id, parse(Fail, {"reason": text}))
    else:
        verdict = verb if verb in ("accept", "send_back") else None
        done = {"summary": text, "attachments": attachments, "verdict": verdict}
        deliveries.done.run(act, request.id, parse(Done, done))


def named(request: MessageRow) -> str:
    return f'{request.id} "{request.subject}"'
