"""Telling a person, on their channels, that mail is ready for them."""

from postbell.hub import outbox
from postbell.hub.messages import cause_of
from postbell.hub.operation import Act
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip


def tell_person(act: Act, delivery: DeliveryRow) -> None:
    if delivery.state != "pending" or act.tx.need(MemberRow, delivery.recipient).kind != "human":
        return
    message = act.tx.need(MessageRow, delivery.seq)
    if delivery.recipient == act.caller.member and message.starts_at <= act.now:
        return
    answer = f'Answer with `postbell done {message.id} --summary "…"` or `postbell fail {message.id} --reason "…"`.'
    next_step = answer if message.kind == "task" else f"`postbell show {message.id}`"
    outbox.notify(
        act,
        delivery.recipient,
        f"{message.kind.capitalize()} for {delivery.recipient} from {message.sender}: {message.subject}",
        f"{clip(message.body, 1500)}\n\n{next_step}".strip(),
        about=cause_of(delivery),
        at=message.starts_at,
    )
