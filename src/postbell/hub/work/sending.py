"""A member sends mail: who it goes to, what it releases, and whether anything can wake them."""

from collections.abc import Sequence

from postbell.hub.core import portions
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import active_member, answerable_for, pools
from postbell.hub.core.operation import Act, Step, writes
from postbell.hub.gating import approvals, goals, holds, questions, releasing, reviewers
from postbell.hub.mail import gates
from postbell.hub.mail.messages import deliveries_of, get_message, readable_message
from postbell.hub.states.new_mail import kind_of, store_message
from postbell.hub.waking import seats
from postbell.store.tables.mail import GateRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import Page
from postbell.wire.errors import Forbidden, Invalid, PostbellError
from postbell.wire.mail import Import, Imported, ImportEntry, Send, Sent
from postbell.wire.members import HUB

_WORTH_ONE_QUERY = 4


@writes(Capability.SEND)
def send(act: Act, request: Send) -> Sent:
    message, recipients, warnings = submit(act, request)
    if goal := request.part_of and gates.goal_of(act, message.id):
        releasing.settle_task(act, goal.seq)
    warnings += [warning for member in recipients if (warning := seats.why_unwakeable(act, member, message.kind))]
    if message.due < act.now:
        warnings.append("Its due time has already passed, so it will be escalated at once.")
    if not recipients:
        warnings.append("Nobody else is on that message, so this is kept as a comment in its thread.")
    return Sent(message.id, [member.name for member in recipients], warnings)


def _import_steps(act: Act, request: Import) -> list[Step]:
    parts = portions.cut(request.entries, lambda entry: portions.weight(entry.message))
    return portions.paged(import_entries, [*map(Import, parts)])


@writes(Capability.DIRECT, name="import", steps=_import_steps)
def import_entries(act: Act, request: Import) -> Page[Imported]:
    return Page([_import(act, entry) for entry in request.entries])


def submit(
    act: Act, request: Send, *, origin: str | None = None, source: str | None = None
) -> tuple[MessageRow, list[MemberRow], list[str]]:
    """Send as the caller. Returns warnings too. Only attachments' uses are written before every check has passed."""
    parent, recipients = envelope(act, request)
    if kind_of(request) == "note":
        if request.expect or request.after or request.after_end or request.approve or request.review:
            raise Invalid("Only a task can have `expect`, `after`, `after_end`, `approve` or `review`. Send a task.")
        if request.once or request.part_of:
            raise Invalid("Only a task can be sent with `once` or `part_of`. Send a task.")
        if request.to and any(member.kind == "pool" for member in recipients):
            recipients = addressed(act, [name for to in recipients for name in pools(act).get(to.name, [to.name])])
        if parent and not request.at:
            recipients = [member for member in recipients if member.name != act.caller.member]
    behind, warnings = _gates(act, request), []
    goal = goals.to_join(act, request.part_of, behind, adding=len(recipients)) if request.part_of else None
    review = reviewers.for_new_task(act, request.review, recipients) if kind_of(request) == "task" else []
    message = store_message(act, request, recipients, parent=parent, origin=origin, source=source, behind=behind)
    reviewers.keep(act, message.seq, review)
    if goal:
        goals.join(act, goal, message)
    if request.approve:
        releasing.settle_task(act, message.seq)
    if behind and (causes := holds.tell_newcomer(act, message)):
        warnings.append(holds.warning(causes))
    return message, recipients, warnings + as_a_reply(act, request, message, parent, recipients)


def envelope(act: Act, request: Send) -> tuple[MessageRow | None, list[MemberRow]]:
    """What it replies to, and whom it goes to."""
    parent = readable_message(act, request.reply_to) if request.reply_to else None
    recipients = addressed(act, request.to) if request.to else _other_side(act, parent)
    if not recipients and kind_of(request) == "task":
        raise Invalid("A task needs a recipient. Name one in `to`.")
    return parent, recipients


def as_a_reply(
    act: Act, request: Send, message: MessageRow, parent: MessageRow | None, recipients: Sequence[MemberRow]
) -> list[str]:
    """Release what was waiting for this answer. Returns warnings."""
    if parent is None or request.at:
        return []
    warnings = questions.answer(act, message, parent, [member.name for member in recipients], request.answers)
    return [*warnings, *approvals.still_unanswered(act, parent)]


def awaited(request: Send) -> dict[str, str]:
    """The kind of its gate on each message or job that it names."""
    return gates.named(request.after_end, "after_end") | gates.named(request.after, "after")


def addressed(act: Act, names: Sequence[str]) -> list[MemberRow]:
    if len(names) > _WORTH_ONE_QUERY:
        for model in (MemberRow, AgentRow):
            act.tx.prefetch(model, names)
    members = {member.name: member for member in (active_member(act, name) for name in names)}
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
    if parent.sender == HUB and parent.reply_to and (task := get_message(act, parent.reply_to)):
        aside = [row.recipient for row in deliveries_of(act, task.seq) if row.block_note == parent.id]
        if aside:
            return addressed(act, aside)
    current = [row.recipient for row in deliveries_of(act, parent.seq) if row.reassigned_to is None]
    present = [name for name in current if act.tx.need(MemberRow, name).removed_at is None]
    return addressed(act, [name for name in present if name != act.caller.member])


def _gates(act: Act, request: Send) -> list[GateRow]:
    behind = gates.drafted(act, kinds) if (kinds := awaited(request)) else []
    return [*behind, approvals.drafted(act, request.approve)] if request.approve else behind


def _import(act: Act, entry: ImportEntry) -> Imported:
    source = f"import {act.caller.member} {entry.key}"
    former = entry.former_key and sent_from(act, f"import {act.caller.member} {entry.former_key}")
    if message_id := sent_from(act, source) or former:
        return Imported(entry.key, message_id, created=False)
    if entry.message.attachments:
        return Imported(entry.key, None, created=False, problem="An imported entry cannot have attachments.")
    try:
        message, *_ = submit(act, entry.message, origin=entry.origin, source=source)
    except PostbellError as error:
        return Imported(entry.key, None, created=False, problem=error.detail)
    return Imported(entry.key, message.id, created=True)
