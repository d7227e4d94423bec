"""Erasing what the audit covers: messages, deliveries and events. Each step's own event seals what it changed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from postbell.hub.audit import blanked
from postbell.hub.core import chain, portions
from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act, to_json
from postbell.hub.core.views import attachments_in
from postbell.hub.erasing import remains
from postbell.hub.erasing.quotes import Edit, blank, in_json
from postbell.hub.erasing.reach import Reach, mentioning
from postbell.hub.mail import words
from postbell.hub.mail.messages import deliveries_of, is_erased
from postbell.hub.states import transitions
from postbell.store.tables.audit import EventRow
from postbell.store.tables.mail import AttachmentRow, DeliveryRow, MessageRow
from postbell.store.transaction import changed
from postbell.wire.erasure import ERASED

Work = Callable[[Act], object]

_WORDY = ["alert", "breaker", "pause", "run_start", "run_stop", "job_start", "job_progress", "job_cancel"]
"""The actions that have text, and may be about no message."""
_EVENT_WEIGHT = 4


@dataclass(frozen=True)
class Eraser:
    """Its public methods read, and give the writes. Those look again, so each is safe to repeat or to run late."""

    reach: Reach
    grounds: dict[str, Any]
    """What each of its events says about why."""

    def of_message(self, act: Act, seq: int) -> list[Work]:
        """The message itself goes last: until then, an erasure that broke off can still tell what to look for."""
        edit = blank if seq in self.reach.whole else self.reach.quotes.without_quotes
        events = act.tx.select(EventRow, "WHERE message_seq = :seq ORDER BY seq", seq=seq)
        seqs = [event.seq for event in events if self._detail(event, edit) is not None]
        names = [each.recipient for each in deliveries_of(act, seq) if self._delivery_changes(each, edit)]
        items: list[int | str] = [*seqs, *names]
        *early, last = portions.cut(items, lambda item: portions.MOVE if isinstance(item, str) else _EVENT_WEIGHT)
        if not (items or self._message_changes(act.tx.select(MessageRow, "WHERE seq = :seq", seq=seq)[0], edit)):
            return []
        write = partial(self._write, seq=seq, edit=edit)
        return [*(partial(write, items=part) for part in early), partial(write, items=last, ends=True)]

    def of_other_events(self, act: Act) -> Iterator[Work]:
        reach, quotes = self.reach, self.reach.quotes
        when = "at BETWEEN :since AND :until AND message_seq IS NULL AND action || '' IN :wordy"
        params = {"since": reach.since, "until": reach.until, "wordy": _WORDY}
        found: dict[int, Edit] = {}
        mail = (reach.whole | reach.quoting).values()
        named: dict[Edit, Collection[str]] = {quotes.without_quotes: mail, blank: reach.jobs}
        for edit, ids in named.items():
            events = mentioning(act, EventRow, "detail", ids, when, **params)
            found |= {event.seq: edit for event in events if self._detail(event, edit) is not None}
        for edit in {*found.values()}:
            for part in portions.cut([seq for seq in found if found[seq] == edit], lambda _: _EVENT_WEIGHT):
                yield partial(self._write_events, seqs=part, edit=edit)

    def _write(self, act: Act, *, seq: int, edit: Edit, items: Sequence[int | str], ends: bool = False) -> None:
        message = act.tx.need(MessageRow, seq)
        events = {item: edit for item in items if isinstance(item, int)}
        seals = []
        for name in (item for item in items if isinstance(item, str)):
            delivery = act.tx.need(DeliveryRow, seq, name)
            if changes := self._delivery_changes(delivery, edit):
                seals.append(transitions.reword(act, delivery, changes))
        if ends and (changes := self._message_changes(message, edit)):
            act.tx.delete(message)  # SQLite joins pages that a deletion has emptied, but not those that an update has.
            after = act.tx.add(changed(message, **changes))
            seals.append(("", chain.message_digest(message), chain.message_digest(after)))
        if ends:
            events |= dict.fromkeys(self._drop_files(act, seq), blank)
            words.index(act, act.tx.need(MessageRow, seq))
        self._record(act, message, seals, events)

    def _write_events(self, act: Act, *, seqs: Sequence[int], edit: Edit) -> None:
        self._record(act, None, [], dict.fromkeys(seqs, edit))

    def _record(self, act: Act, about: MessageRow | None, seals: list[chain.Seal], events: dict[int, Edit]) -> None:
        own_seq, digests = chain.head(act.tx)[0] + 1, {}
        for seq, edit in events.items():
            if (detail := self._detail(event := act.tx.need(EventRow, seq), edit)) is None:
                continue
            previous = act.tx.value("SELECT hash FROM audit_events WHERE seq = :seq", seq=seq - 1) or ""
            was_sound = blanked.is_sound(act, previous, event)
            event = act.tx.update(event, detail=to_json(detail | {"erased": own_seq}))
            if was_sound:  # Or erasing would be a way to hide an edit.
                digests[str(seq)] = blanked.digest(previous, event)
        root = self.reach.root
        cause = root.id if root and not (about and about.id == root.id) else None
        act.record(Action.ERASE, about, seals=seals, **self.grounds, quoting=cause, events=digests or None)
        remains.note_erasure(act)

    def _drop_files(self, act: Act, seq: int) -> Iterator[int]:
        """Gives the events that name the files which no mail has any longer."""
        for id in act.tx.column("SELECT attachment FROM attachment_uses WHERE seq = :seq", seq=seq):
            if seq in self.reach.whole or id in self.reach.files:
                act.tx.execute("DELETE FROM attachment_uses WHERE attachment = :id AND seq = :seq", id=id, seq=seq)
                used = act.tx.value("SELECT 1 FROM attachment_uses WHERE attachment = :id LIMIT 1", id=id)
                if not used and (file := act.tx.get(AttachmentRow, id)):
                    remains.drop_file(act, file)
                    upload = (
                        "SELECT seq FROM audit_events WHERE at = :at AND action || '' = 'attach' AND detail LIKE :id"
                    )
                    yield from act.tx.column(upload, at=file.created_at, id=f"%{id}%")

    def _detail(self, event: EventRow, edit: Edit) -> dict[str, Any] | None:
        """None if it has nothing to lose."""
        detail = blanked.detail_of(event)
        edited: dict[str, Any] = in_json(detail, edit)
        return None if event.action == Action.ERASE or edited == detail else edited

    def _message_changes(self, message: MessageRow, edit: Edit) -> dict[str, Any]:
        if is_erased(message):
            return {}
        ids = {}
        if message.source:
            from postbell.hub.work import delegation  # A hub starts without A2A.

            ids = delegation.without_ids(message, edit)
        if edit is blank:
            return {"subject": ERASED, "preview": ERASED, "body": "", "expect": "[]", "attachments": "[]", **ids}
        # What was sent earlier is not quoting, whatever it says.
        later = self.reach.root and message.seq > self.reach.root.seq
        texts = remains.edited(message, ("subject", "preview", "body"), edit) | ids if later else {}
        return texts | self._file_changes(message.attachments, edit)

    def _delivery_changes(self, delivery: DeliveryRow, edit: Edit) -> dict[str, Any]:
        texts = remains.edited(delivery, ("progress", "reason", "summary"), edit)
        return texts | self._file_changes(delivery.attachments, edit)

    def _file_changes(self, listed: str, edit: Edit) -> dict[str, str]:
        files = attachments_in(listed)
        kept = [file for file in files if edit is not blank and file.id not in self.reach.files]
        return {} if len(kept) == len(files) else {"attachments": to_json(kept)}
