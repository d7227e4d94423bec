"""A member sends mail: who it goes to, what it releases, and whether anything can wake them."""

from collections.abc import Sequence

from postbell.hub import doorbell, transitions
from postbell.hub.capabilities import Capability
from postbell.hub.members import answerable_for, find_member
from postbell.hub.messages import deliveries_of, readable_message
from postbell.hub.operation import Act, writes
from postbell.hub.posting import kind_of, post
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import Page
from postbell.wire.errors import Forbidden, Invalid, PostbellError
from postbell.wire.mail import Import, Imported, ImportEntry, Send, Sent


@writes(Capability.SEND)
def send(act: Act, request: Send) -> Sent:
    message, recipients = submit(act, request)
    warnings = [warning for member in recipients if (warning := doorbell.why_unwakeable(act, member, message.kind))]
    if message.due < act.now:
        warnings.append("Its due time has already passed, so it will be escalated at once.")
    if not recipients:
        warnings.append("Nobody else is on that message, so this is kept as a comment in its thread.")
    return Sent(message.id, [member.name for member in recipients], warnings)


@writes(Capability.DIRECT, name="import")
def import_entries(act: Act, request: Import) -> Page[Imported]:
    return Page([_import(act, entry) for entry in request.entries])


def submit(
    act: Act, request: Send, *, origin: str | None = None, source: str | None = None
) -> tuple[MessageRow, list[MemberRow]]:
    """Send as the caller. Nothing is written until every check has passed, except for attachments' uses."""
    parent = readable_message(act, request.reply_to) if request.reply_to else None
    recipients = addressed(act, request.to) if request.to else _other_side(act, parent)
    if kind_of(request) == "note":
        if request.expect or request.after:
            raise Invalid("Only a task can have `expect` or `after`. Send it as a task.")
        if parent and not request.at:
            recipients = [member for member in recipients if member.name != act.caller.member]
    elif not recipients:
        raise Invalid("A task needs a recipient. Name one in `to`.")
    message = post(act, request, recipients, parent=parent, origin=origin, source=source)
    if parent and not request.at:
        _release_questions(act, message, parent, recipients)
    return message, recipients


def addressed(act: Act, names: Sequence[str]) -> list[MemberRow]:
    members = {member.name: member for member in (find_member(act, name) for name in names)}
    for member in members.values():
        if member.kind == "bridge":
            raise Invalid(f"{member.name} is a bridge, and has no inbox. Send it to a person or an agent.")
        if not act.caller.serves(member.name):
            raise Forbidden(f"This bridge is not configured for {member.name}'s inbox. Ask an admin to add it.")
    return [*members.values()]


def sent_from(act: Act, source: str) -> str | None:
    """The id of the message that a file's entry has already become."""
    message_id: str | None = act.tx.value("SELECT id FROM messages WHERE source = :source", source=source)
    return message_id


def _other_side(act: Act, parent: MessageRow | None) -> list[MemberRow]:
    if parent is None:
        raise Invalid("A message needs a recipient. Name one in `to`; `postbell member list` shows the team.")
    sender = answerable_for(act, parent.sender)
    if sender and sender.name != act.caller.member:
        return addressed(act, [sender.name])
    current = [row.recipient for row in deliveries_of(act, parent.seq) if row.reassigned_to is None]
    return addressed(act, [name for name in current if name != act.caller.member])


def _release_questions(act: Act, reply: MessageRow, parent: MessageRow, recipients: Sequence[MemberRow]) -> None:
    """A block that waits on nothing is a question, and a reply in its thread is the answer."""
    asking = (
        "JOIN messages USING (seq) WHERE recipient IN :names AND closed_at IS NULL AND state = 'blocked' "
        "AND waiting_on = '[]' AND (messages.id = :thread OR messages.thread = :thread)"
    )
    names = [member.name for member in recipients]
    for delivery in act.tx.select(DeliveryRow, asking, names=names, thread=parent.thread):
        transitions.unblock(act, delivery, f"{reply.sender} replied: see {reply.id}.")


def _import(act: Act, entry: ImportEntry) -> Imported:
    source = f"import {act.caller.member} {entry.key}"
    if message_id := sent_from(act, source):
        return Imported(entry.key, message_id, created=False)
    if entry.message.attachments:
        return Imported(entry.key, None, created=False, problem="An imported entry cannot have attachments.")
    try:
        message, _ = submit(act, entry.message, origin=entry.origin, source=source)
    except PostbellError as error:
        return Imported(entry.key, None, created=False, problem=error.detail)
    return Imported(entry.key, message.id, created=True)
