"""What a bridge has seen, stored together with the mail that it caused. Nothing here moves a delivery."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from postbell.hub import attachments, doorbell, sending
from postbell.hub.bridges import own_bridge
from postbell.hub.bridges_types import Batch, Claim, Memory, Seen, Step
from postbell.hub.capabilities import Capability
from postbell.hub.members import answerable_for
from postbell.hub.messages import deliveries_of, get_message, subject_of
from postbell.hub.operation import Act, reads, to_json, writes
from postbell.hub.posting import post
from postbell.hub.views import names_in
from postbell.store.tables.bridges import BridgeEntryRow, BridgeFileRow
from postbell.store.tables.mail import DeliveryRow
from postbell.wire.mail import Send

_SAYS = {"done": "was marked done in", "deleted": "was deleted or moved from"}


@reads(Capability.BRIDGE, name="bridge_sync")
def memory(act: Act) -> Memory:
    bridge = own_bridge(act)
    return Memory(bridge.cursor, act.tx.column("SELECT state FROM bridge_files WHERE place = :at", at=bridge.place))


@reads(Capability.BRIDGE, name="bridge_sync")
def entries(act: Act, file: str, keys: list[str]) -> list[Seen]:
    """Every entry that this file has held, and those of other files that have one of these keys."""
    place = own_bridge(act).place
    rows = act.tx.select(BridgeEntryRow, "WHERE place = :place AND file = :file", place=place, file=file)
    if unseen := [*{*keys} - {row.key for row in rows if not row.gone}]:
        twins = "WHERE place = :place AND key IN :keys AND file <> :file"
        rows += act.tx.select(BridgeEntryRow, twins, place=place, file=file, keys=unseen)
    still_open = set()
    if ids := [row.message for row in rows if row.message and (row.gone or row.file != file)]:
        query = "SELECT id FROM messages JOIN deliveries USING (seq) WHERE id IN :ids AND closed_at IS NULL"
        still_open = set(act.tx.column(query, ids=ids))
    return [
        Seen(
            *(row.file, row.key, tuple(names_in(row.traits)), row.modified, row.marks, row.message),
            gone=bool(row.gone),
            open=row.message in still_open,
        )
        for row in rows
    ]


@writes(Capability.BRIDGE, name="bridge_sync", routine=True)
def record(act: Act, batch: Batch) -> None:
    bridge = own_bridge(act)
    original = []
    if batch.original and any(step.send for step in batch.steps):
        name = "".join(char if char.isprintable() and char not in "/\\" else "_" for char in batch.original[0])
        original = [attachments.store(act, name[-255:] if name.strip(". ") else "file", batch.original[1]).id]
    claims = []
    for step in batch.steps:
        sent = _send(act, step, step.send, original) if step.send else None
        for seen in step.entries:
            _remember(act, bridge.place, seen if seen.message or seen.gone else replace(seen, message=sent))
        if step.claim:
            claims.append(step.claim if step.claim.message else replace(step.claim, message=sent))
    _weigh(act, claims, {step.send.reply_to for step in batch.steps if step.send})
    for file in batch.files:
        if row := act.tx.get(BridgeFileRow, bridge.place, file.key):
            act.tx.delete(row)
        if file.state:
            problems = to_json(file.problems) if file.problems else None
            act.tx.insert(BridgeFileRow, place=bridge.place, key=file.key, state=file.state, problems=problems)
    if batch.cursor:
        act.tx.update(bridge, cursor=batch.cursor)


def _send(act: Act, step: Step, request: Send, original: list[str]) -> str:
    if imported := _imported(act, step):
        return imported
    parent = get_message(act, request.reply_to) if request.reply_to else None
    if request.to or parent is None:
        recipients = sending.addressed(act, request.to)
    else:  # The work may have been reassigned, even to someone who has no folder here.
        holders = [row.recipient for row in deliveries_of(act, parent.seq) if row.reassigned_to is None]
        recipients = sending.addressed(act.by_hub(), holders)
    # Not `submit`: an edit to a file is no answer to a question that someone is blocked on.
    return post(act, replace(request, attachments=original), recipients, parent=parent, origin=step.origin).id


def _imported(act: Act, step: Step) -> str | None:
    """The message that this entry became when the bridge's steward imported its file, the first time it is met."""
    steward = answerable_for(act, act.caller.member)
    if not (step.import_key and steward):
        return None
    message = sending.sent_from(act, f"import {steward.name} {step.import_key}")
    return None if not message or act.tx.first(BridgeEntryRow, "WHERE message = :id", id=message) else message


def _remember(act: Act, place: str, seen: Seen) -> None:
    values = {"traits": to_json(seen.traits), "modified": seen.modified, "marks": seen.marks}
    if row := act.tx.get(BridgeEntryRow, place, seen.file, seen.key):
        act.tx.update(row, **values, message=seen.message, gone=seen.gone)
    else:
        key = {"place": place, "file": seen.file, "key": seen.key}
        act.tx.insert(BridgeEntryRow, **key, **values, message=seen.message, gone=seen.gone)


def _weigh(act: Act, claims: Sequence[Claim], followed_up: Collection[str | None]) -> None:
    """Put claims about open mail on the record, and ring for it. Only its main session can say what is true."""
    to_tell: dict[str, list[str]] = defaultdict(list)
    for claim in claims:
        if claim.message is None:
            act.record("unverified_claim", recipient=claim.member, says=claim.says, file=claim.file, text=claim.text)
        for delivery in _open_deliveries(act, claim):
            act.record("unverified_claim", delivery, says=claim.says, file=claim.file, text=claim.text)
            doorbell.ring_again(act, delivery.recipient, [delivery.message])
            # A claimed or blocked task does not ring, and a bare ring does not say why.
            if delivery.kind == "task" and delivery.message not in followed_up:
                line = f"- {delivery.message} ({subject_of(act, delivery)}) {_SAYS[claim.says]} {claim.file}"
                to_tell[delivery.recipient].append(f"{line}. It is still {delivery.state}.")
    for member, lines in to_tell.items():
        advice = "A file closes nothing. If the work is really finished, use `postbell done ID --summary TEXT`."
        note = Send(
            subject="Unverified: a file says that work is over", body="\n".join([*lines, "", advice]), kind="note"
        )
        post(act, note, sending.addressed(act.by_hub(), [member]))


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
