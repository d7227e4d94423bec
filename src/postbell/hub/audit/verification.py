"""Checking the audit: first the chain of events, then every message and delivery against its seals.

It works a window at a time, so memory stays flat and the hub keeps serving.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from postbell.hub.audit import blanked
from postbell.hub.core import chain
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.views import attachments_in
from postbell.hub.states.deadlines import PERSON_TOLD
from postbell.store.tables.audit import EventRow
from postbell.store.tables.mail import AttachmentRow, DeliveryRow, MessageRow
from postbell.wire.audit import Flaw, Verification
from postbell.wire.errors import Invalid
from postbell.wire.members import HUB

_EVENTS_PER_STEP = 2000
_SEQS_PER_STEP = 1000
_LONG_BODY_CHARS = 16_000
_MAX_FLAWS = 100

_seals_in = msgspec.json.Decoder(list[chain.Seal]).decode


class Check:
    """One verification under way. `step` until `finished`."""

    def __init__(self, anchor: str | None) -> None:
        found = re.fullmatch(r"(\d{1,18}):([0-9a-f]{16,64})", (anchor or "").strip().lower())
        if anchor is not None and not found:
            raise Invalid("An anchor reads SEQ:HASH, as `postbell audit verify` prints it. Copy it whole.")
        self._anchor = (int(found[1]), found[2]) if found else None
        self._flaws: list[Flaw] = []
        self._seq, self._hash = 0, ""
        self._events = self._messages = self._last = 0
        self._window: int | None = None
        self._finished = False
        self._admins: set[str | None] = set()

    def step(self, act: Act) -> None:
        if self._window is None:
            self._check_events(act)
        else:
            self._check_rows(act, self._window)

    def state(self) -> Verification:
        total = 2 * max(self._last, self._seq)
        return Verification(
            ok=not self._flaws,
            events=self._events,
            messages=self._messages,
            anchor=f"{self._seq}:{self._hash}" if self._events and self._finished and not self._flaws else None,
            tail_checked=self._anchor is not None,
            flaws=self._flaws[:_MAX_FLAWS],
            finished=self._finished,
            done=total if self._finished else min(self._seq + max(self._window or 0, 0), total),
            total=total,
        )

    def _flag(self, seq: int | None, message: str | None, reason: str) -> None:
        if len(self._flaws) < _MAX_FLAWS:
            self._flaws.append(Flaw(seq, message, reason))

    def _check_events(self, act: Act) -> None:
        if not self._events:
            self._last = act.tx.value("SELECT max(seq) FROM audit_events") or 0
        after = self._seq if self._events else -(2**62)
        events = act.tx.select(EventRow, f"WHERE seq > :after ORDER BY seq LIMIT {_EVENTS_PER_STEP}", after=after)
        for event in events:
            if event.seq != self._seq + 1:
                gone = (
                    f"Event {self._seq + 1} is"
                    if event.seq == self._seq + 2
                    else f"Events {self._seq + 1} to {event.seq - 1} are"
                )
                self._flag(self._seq + 1, None, f"{gone} missing: removed or renumbered.")
            elif not blanked.is_sound(act, self._hash, event):
                self._flag(event.seq, event.message, f"Event {event.seq} does not match its hash: edited or reordered.")
            self._check_authority(event)
            self._seq, self._hash = event.seq, str(event.hash)
        self._events += len(events)
        if len(events) < _EVENTS_PER_STEP:
            self._check_anchor(act)
            self._window = -(2**62)

    def _check_authority(self, event: EventRow) -> None:
        """Who was an admin at the time is read from the chain, since nothing seals the table of members."""
        if event.action == "admin_add" or (event.action == "member_add" and blanked.detail_of(event).get("admin")):
            self._admins.add(event.recipient)
        elif event.action in ("admin_remove", "member_remove"):
            self._admins.discard(event.recipient)
        elif event.action == "erase":
            expired = event.member == HUB and blanked.detail_of(event).get("keep_days")
            if not (expired or (event.member in self._admins and event.session_kind == "main")):
                self._flag(event.seq, event.message, f"Event {event.seq} is an erasure that no admin made.")

    def _check_anchor(self, act: Act) -> None:
        if self._anchor is None:
            return
        seq, digest = self._anchor
        if (event := act.tx.get(EventRow, seq)) is None:
            self._flag(
                seq, None, f"The anchored event {seq} is gone: the audit ends at {self._seq}. Its tail was cut off."
            )
        elif not str(event.hash).startswith(digest):
            self._flag(seq, None, f"Event {seq} is not the one that was anchored: the audit was cut off or replaced.")

    def _check_rows(self, act: Act, start: int) -> None:
        firsts = act.tx.rows(
            "SELECT (SELECT min(seq) FROM messages WHERE seq >= :start) AS message, "
            "(SELECT min(seq) FROM deliveries WHERE seq >= :start) AS delivery, "
            "(SELECT min(message_seq) FROM audit_events WHERE message_seq >= :start) AS event",
            start=start,
        )[0]
        if (low := min((seq for seq in firsts if seq is not None), default=None)) is None:
            self._finished = True
            return
        window = {"low": low, "high": low + _SEQS_PER_STEP}
        sealed = self._sealed(act, window)
        for seq, subject, message_id, digest in self._stored(act, window):
            what = f"The delivery of {message_id} to {subject}" if subject else f"Message {message_id}"
            if (seal := sealed.pop((seq, subject), None)) is None:
                self._flag(None, message_id, f"{what} has no event: it was added behind the audit's back.")
            elif seal[1] != digest:
                self._flag(
                    seal[0].seq, message_id, f"{what} was edited behind the audit's back, after event {seal[0].seq}."
                )
        for (_, subject), (event, _) in sealed.items():
            what = f"The delivery of {event.message} to {subject}" if subject else f"Message {event.message}"
            self._flag(event.seq, event.message, f"{what} was removed behind the audit's back.")
        self._window = window["high"]

    def _sealed(self, act: Act, window: dict[str, int]) -> dict[tuple[int, str], tuple[Any, str]]:
        """Each row's last seal. One that does not start from the seal before it shows an edit between the two."""
        last: dict[tuple[int, str], tuple[Any, str]] = {}
        events = act.tx.rows(
            "SELECT seq, message, message_seq, seals FROM audit_events "
            "WHERE message_seq >= :low AND message_seq < :high AND seals <> '[]' ORDER BY message_seq, seq",
            **window,
        )
        for event in events:
            try:
                seals = _seals_in(event.seals)
            except msgspec.DecodeError:
                continue  # The chain check has already flagged this event.
            for subject, before, after in seals:
                earlier = last.get((event.message_seq, subject))
                if before != (earlier[1] if earlier else None):
                    reason = f"The delivery of {event.message} to {subject} was edited just before event {event.seq}."
                    self._flag(event.seq, event.message, reason)
                last[event.message_seq, subject] = (event, after)
        return last

    def _stored(self, act: Act, window: dict[str, int]) -> Iterator[tuple[int, str, str, str]]:
        within = "WHERE seq >= :low AND seq < :high"
        long_ones = act.tx.column(f"SELECT seq FROM messages {within} AND length(body) > {_LONG_BODY_CHARS}", **window)
        batches = [(f"{within} AND length(body) <= {_LONG_BODY_CHARS}", window)]
        batches += [("WHERE seq = :seq", {"seq": seq}) for seq in long_ones]
        for clause, params in batches:
            for message in act.tx.select(MessageRow, clause, **params):
                self._messages += 1
                self._check_attachments(act, message.id, message.attachments)
                yield message.seq, "", message.id, chain.message_digest(message)
        for delivery in act.tx.select(DeliveryRow, within, **window):
            self._check_attachments(act, delivery.message, delivery.attachments)
            yield delivery.seq, delivery.recipient, delivery.message, chain.delivery_digest(delivery)
            if _lacks_a_deadline(delivery):
                what = f"The delivery of {delivery.message} to {delivery.recipient}"
                self._flag(
                    None, delivery.message, f"{what} is open, and its deadline was removed behind the hub's back."
                )

    def _check_attachments(self, act: Act, message_id: str, sealed: str) -> None:
        with contextlib.suppress(msgspec.DecodeError):  # Then the row no longer matches its seal either.
            for file in attachments_in(sealed) if sealed != "[]" else ():
                row = act.tx.get(AttachmentRow, file.id)
                if row is None or (row.name, row.sha256) != (file.name, file.sha256):
                    self._flag(None, message_id, f"The attachment {file.id} of {message_id} was replaced or removed.")


def _lacks_a_deadline(delivery: DeliveryRow) -> bool:
    timer = {"pending": delivery.ring_at, "claimed": delivery.lease_until}.get(delivery.state, 0)
    unwatched = delivery.escalate_at is None and delivery.escalation != PERSON_TOLD
    return delivery.closed_at is None and (timer is None or unwatched)


@reads(Capability.AUDIT_ALL, name="audit_verify")
def verify_step(act: Act, check: Check) -> Verification:
    check.step(act)
    return check.state()
