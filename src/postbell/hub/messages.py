"""Finding a message, and deciding who may read it."""

from postbell.hub.ids import fold_id
from postbell.hub.operation import Act
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.base import clip
from postbell.wire.errors import Forbidden, NotFound

BLOCK_NOTE = "block "
"""How the `source` starts of the note that tells a sender that their task is blocked."""


def get_message(act: Act, message_id: str) -> MessageRow | None:
    return act.tx.first(MessageRow, "WHERE id = :id", id=fold_id(message_id))


def find_message(act: Act, message_id: str) -> MessageRow:
    if message := get_message(act, message_id):
        return message
    raise NotFound(
        f"There is no message {clip(message_id, 64)!r}. `postbell inbox` and `postbell sent` list the ids.",
        "unknown_message",
    )


def readable_message(act: Act, message_id: str) -> MessageRow:
    message = find_message(act, message_id)
    if not (act.caller.admin or is_party(act, act.caller.member, message)):
        raise Forbidden(f"{message.id} is neither from nor to {act.caller.member}. Ask its sender.", "not_yours")
    return message


def is_party(act: Act, member: str, message: MessageRow) -> bool:
    return message.sender == member or act.tx.get(DeliveryRow, message.seq, member) is not None


def deliveries_of(act: Act, seq: int) -> list[DeliveryRow]:
    return act.tx.select(DeliveryRow, "WHERE seq = :seq ORDER BY recipient", seq=seq)


def cause_of(delivery: DeliveryRow) -> str:
    """Names a delivery as the cause of an alert or a notification."""
    return f"delivery {delivery.message} {delivery.recipient}"


def subject_of(act: Act, delivery: DeliveryRow) -> str:
    subject: str = act.tx.value("SELECT subject FROM messages WHERE seq = :seq", seq=delivery.seq)
    return subject
