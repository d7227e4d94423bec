"""What a bridge has seen, stored together with the mail that it caused. Nothing here moves a delivery."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from postbell.hub.bridges import replies
from postbell.hub.bridges.bridges import as_its_person, file_states, own_bridge
from postbell.hub.bridges.records import Batch, Claim, Seen, Step
from postbell.hub.core import operation
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.views import names_in, view_of
from postbell.hub.mail import attachments
from postbell.hub.mail.messages import deliveries_of, get_message, subject_of
from postbell.hub.states import transitions
from postbell.hub.states.new_mail import store_message
from postbell.hub.work import sending
from postbell.store.tables.bridges import BridgeEntryRow, BridgeFileRow, BridgeRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.mail import Attachment, Send

_SAYS = {"done": "was marked done in", "deleted": "was deleted or moved from"}


@reads(Capability.BRIDGE, name="bridge_sync")
def memory(act: Act) -> tuple[str | None, list[str]]:
    """The bridge's place in its folder's feed, and what it remembers of each file."""
    bridge = own_bridge(act)
    return bridge.cursor, file_states(act, bridge)


@reads(Capability.BRIDGE, name="bridge_sync")
def seen_in(act: Act, file: str, keys: list[str]) -> list[Seen]:
    """Every entry that this file has held, and those of other files that have one of these keys."""
    place = own_bridge(act).place
    rows = act.tx.select(BridgeEntryRow, "WHERE place = :place AND file = :file", place=place, file=file)
    unchanged = {*keys} & {row.key for row in rows if not row.gone}
    if unseen := [*{*keys} - unchanged]:
        twins = "WHERE place = :place AND key IN :keys AND file <> :file"
        rows += act.tx.select(BridgeEntryRow, twins, place=place, file=file, keys=unseen)
    still_open = set()
    if ids := [row.message for row in rows if row.message and (row.gone or row.key not in unchanged)]:
        query = "SELECT id FROM messages JOIN deliveries USING (seq) WHERE id IN :ids AND closed_at IS NULL"
        still_open = set(act.tx.column(query, ids=ids))
    return [view_of(Seen, row, traits=tuple(names_in(row.traits)), open=row.message in still_open) for row in rows]


@reads(Capability.BRIDGE, name="bridge_sync")
def texts(act: Act, file: str, key: str) -> list[str]:
    """The body of the message that an entry became, and those of the notes that passed on its edits."""
    row = act.tx.get(BridgeEntryRow, own_bridge(act).place, file, key)
    if not (message := get_message(act, row.message) if row and row.message else None):
        return []
    edits = "SELECT body FROM messages WHERE thread = :thread AND reply_to = :id AND subject LIKE 'Edited: %' "
    bodies = act.tx.column(edits + "AND sender = :sender", thread=message.thread, id=message.id, sender=message.sender)
    return [message.body, *bodies]


def _record_steps(act: Act, batch: Batch) -> list[operation.Step]:
    if (content := _original_content(batch)) is None:
        return []
    return [*attachments.piece_steps(act, content), lambda act, _: _record(act, batch, content)]


@writes(Capability.BRIDGE, name="bridge_sync", routine=True, steps=_record_steps)
def record(act: Act, batch: Batch) -> None:
    _record(act, batch, _original_content(batch))


def _original_content(batch: Batch) -> attachments.Cut | None:
    wanted = any(step.send or (step.reply and step.reply.with_file) for step in batch.steps)
    return attachments.cut(batch.original[1]) if batch.original and wanted else None


def _record(act: Act, batch: Batch, content: attachments.Cut | None) -> None:
    bridge = own_bridge(act)
    theirs, original = as_its_person(act, bridge), []
    if batch.original and content:
        name = "".join(char if char.isprintable() and char not in "/\\" else "_" for char in batch.original[0])
        original = [attachments.store(theirs, name[-255:] if name.strip(". ") else "file", content)]
    claims = []
    for step in batch.steps:
        # A step without entries is the bridge's own word, such as a complaint.
        sent = _send(theirs if step.entries else act, step, step.send, original) if step.send else None
        if sent and step.entries and bridge.person:
            _note_source(theirs, bridge, get_message(act, sent), batch)
        if step.reply and bridge.person:
            message, warnings = replies.take(theirs, step.reply, [file.id for file in original])
            _note_source(theirs, bridge, message, batch)
            if warnings:
                note = Send(subject=f"About your reply to {message.id}", body="\n\n".join(warnings), kind="note")
                store_message(act, note, sending.addressed(act, [bridge.person]))
        for seen in step.entries:
            _remember(act, bridge.place, seen if seen.message or seen.gone else replace(seen, message=sent))
        if step.claim:
            claims.append(step.claim if step.claim.message else replace(step.claim, message=sent))
    _weigh(act, claims, {step.send.reply_to for step in batch.steps if step.send})
    for file in batch.files:
        if file.state:
            problems = to_json(file.problems) if file.problems else None
            act.tx.put(BridgeFileRow, bridge.place, file.key, state=file.state, problems=problems)
        elif row := act.tx.get(BridgeFileRow, bridge.place, file.key):
            act.tx.delete(row)
    if batch.cursor:
        act.tx.update(bridge, cursor=batch.cursor)


def _note_source(act: Act, bridge: BridgeRow, message: MessageRow | None, batch: Batch) -> None:
    act.record(Action.FOLDER, message, bridge=bridge.name, file=batch.path)


def _send(act: Act, step: Step, request: Send, original: list[Attachment]) -> str:
    if imported := _imported(act, step):
        return imported
    parent = get_message(act, request.reply_to) if request.reply_to else None
    if request.to or parent is None:
        recipients = sending.addressed(act, request.to)
    else:  # The work may have been reassigned, even to someone who has no folder here.
        holders = [row.recipient for row in deliveries_of(act, parent.seq) if row.reassigned_to is None]
        recipients = sending.addressed(act.by_hub(), holders)
    # Not `submit`: an edit to a file is no answer to a question that someone is blocked on.
    return store_message(act, request, recipients, parent=parent, origin=step.origin, files=original).id


def _imported(act: Act, step: Step) -> str | None:
    """The message that this entry became when the bridge's steward imported its file, the first time it is met."""
    steward = answerable_for(act, act.caller.member)
    if not (step.import_key and steward):
        return None
    message = sending.sent_from(act, f"import {steward.name} {step.import_key}")
    return None if not message or act.tx.first(BridgeEntryRow, "WHERE message = :id", id=message) else message


def _remember(act: Act, place: str, seen: Seen) -> None:
    values = {"traits": to_json(seen.traits), "modified": seen.modified, "marks": seen.marks}
    act.tx.put(BridgeEntryRow, place, seen.file, seen.key, **values, message=seen.message, gone=seen.gone)


def _weigh(act: Act, claims: Sequence[Claim], followed_up: Collection[str | None]) -> None:
    """Put claims about open mail on the record, and ring for it. Only its main session can say what is true."""
    to_tell: dict[str, list[str]] = defaultdict(list)
    for claim in claims:
        if claim.message is None:
            act.record(
                Action.UNVERIFIED_CLAIM, recipient=claim.member, says=claim.says, file=claim.file, text=claim.text
            )
        for delivery in _open_deliveries(act, claim):
            act.record(Action.UNVERIFIED_CLAIM, delivery, says=claim.says, file=claim.file, text=claim.text)
            transitions.ring_again(act, delivery.recipient, [delivery.message])
            # A claimed or blocked task does not ring, and a bare ring does not say why.
            if delivery.kind == "task" and delivery.message not in followed_up:
                line = f"- {delivery.message} ({subject_of(act, delivery)}) {_SAYS[claim.says]} {claim.file}"
                to_tell[delivery.recipient].append(f"{line}. It is still {delivery.state}.")
    for member, lines in to_tell.items():
        advice = "A file closes nothing. If the work is really finished, use `postbell done ID --summary TEXT`."
        note = Send(
            subject="Unverified: a file says that work is over", body="\n".join([*lines, "", advice]), kind="note"
        )
        store_message(act, note, sending.addressed(act.by_hub(), [member]))


def _open_deliveries(act: Act, claim: Claim) -> list[DeliveryRow]:
    if not (message := get_message(act, claim.message) if claim.message else None):
        return []
    elsewhere = "WHERE message = :id AND NOT gone"
    if claim.says == "deleted" and not claim.member and act.tx.first(BridgeEntryRow, elsewhere, id=message.id):
        return []  # It was only renamed or moved.
    return [
        row
        for row in deliveries_of(act, message.seq)
        if row.closed_at is None and claim.member in (None, row.recipient)
    ]
