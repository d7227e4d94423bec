"""Finding a message, and deciding who may read it."""

from postbell.hub.core.ids import fold_id
from postbell.hub.core.operation import Act
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.base import clip
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Forbidden, NotFound

SHARED_WITH_ME = (
    "EXISTS (SELECT 1 FROM gates g CROSS JOIN deliveries waiter WHERE g.target = m.id AND g.shared "
    "AND waiter.seq = g.seq AND waiter.recipient = :me AND g.recipient IN ('', :me))"
)
"""SQL: a task for :me waits, or waited, for the message `m`, and whoever made it wait could read `m`."""

INHERITED_BY_ME = (
    "EXISTS (SELECT 1 FROM members gone CROSS JOIN deliveries left_open WHERE m.kind = 'task' AND gone.name = m.sender "
    "AND gone.steward = :me AND gone.removed_at IS NOT NULL AND left_open.seq = m.seq "
    "AND (coalesce(left_open.closed_at, gone.removed_at) >= gone.removed_at OR left_open.state = 'failed'))"
)
"""SQL: the task `m` was unfinished when its sender was removed, and :me took over their work."""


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
    """With its thread and its audit, and to reply to."""
    message = find_message(act, message_id)
    if not (act.caller.admin or is_party(act, act.caller.member, message)):
        raise _not_yours(act, message)
    return message


def viewable_message(act: Act, message_id: str) -> MessageRow:
    if not may_view(act, message := find_message(act, message_id)):
        raise _not_yours(act, message)
    return message


def may_view(act: Act, message: MessageRow) -> bool:
    """The message itself and its results, which a task's recipient may also see of what the task waited for."""
    me = act.caller.member
    shared = f"SELECT 1 FROM messages m WHERE m.seq = :seq AND {SHARED_WITH_ME}"
    return act.caller.admin or is_party(act, me, message) or bool(act.tx.value(shared, seq=message.seq, me=me))


def is_erased(message: MessageRow) -> bool:
    """No message that was sent has a preview and no body."""
    return message.preview == ERASED and not message.body


def is_party(act: Act, member: str, message: MessageRow) -> bool:
    return message.sender == member or is_recipient(act, member, message.seq) or inherits(act, member, message)


def inherits(act: Act, member: str, message: MessageRow) -> bool:
    found = f"SELECT 1 FROM messages m WHERE m.seq = :seq AND {INHERITED_BY_ME}"
    return bool(act.tx.value(found, seq=message.seq, me=member))


def is_recipient(act: Act, member: str, seq: int) -> bool:
    """Now, or before it was reassigned."""
    return act.tx.get(DeliveryRow, seq, member) is not None


def deliveries_of(act: Act, seq: int) -> list[DeliveryRow]:
    return act.tx.select(DeliveryRow, "WHERE seq = :seq ORDER BY recipient", seq=seq)


def cause_of(delivery: DeliveryRow) -> str:
    """Names a delivery as the cause of an alert or a notification."""
    return f"delivery {delivery.message} {delivery.recipient}"


def hold_of(target: str) -> str:
    """Names something that holds work as the cause of a note or an alert."""
    return f"held {target}"


def _not_yours(act: Act, message: MessageRow) -> Forbidden:
    return Forbidden(f"{message.id} is neither from nor to {act.caller.member}. Ask its sender.", "not_yours")


def subject_of(act: Act, delivery: DeliveryRow) -> str:
    subject: str = act.tx.value("SELECT subject FROM messages WHERE seq = :seq", seq=delivery.seq)
    return subject
