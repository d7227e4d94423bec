"""A long history from one day's: its rows are stored again for each later day, with ids and times of their own.

Each copy is sealed, chained and indexed by the hub's own code, so its audit verifies. The seal of a state that a
delivery only passed through is the first day's, since no row is left to take it from.
"""

import os
import re
from collections import defaultdict

import msgspec

from benchmarks.history import references
from postbell.hub.core import chain
from postbell.hub.core.ids import new_id
from postbell.hub.mail import words
from postbell.store.tables.audit import EventRow
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import AttachmentRow, AttachmentUseRow, DeliveryRow, GateRow, MessageRow
from postbell.store.tables.members import SessionRow
from postbell.store.tables.reviews import ReviewersRow, ReviewRow
from postbell.store.tables.runs import RunRow
from postbell.store.transaction import shape_of
from postbell.wire.base import DAY

_MODELS = (
    *(MessageRow, DeliveryRow, EventRow, GateRow, ReviewersRow, ReviewRow),
    *(RunRow, JobRow, SessionRow, AttachmentRow, AttachmentUseRow),
)
_SEQS = ("seq", "message_seq", "task", "since")
_A_TIME = 1e9
_TOKEN = re.compile(r"\b(ticket\d+(?: INV\d+)?|[0-9a-f]{32}|[0-9a-f]{64}|[a-z][a-z2-9]{7})\b")


def repeat_day(store, work, days):
    """Have `work` do one day, and then store it until there are `days`."""
    tx = work.act.tx
    marks = {model: tx.value(f"SELECT coalesce(max(rowid), 0) FROM {model.__tablename__}") for model in _MODELS}
    work.day()
    tx.flush()
    rows = {model: tx.select(model, "WHERE rowid > :mark ORDER BY rowid", mark=mark) for model, mark in marks.items()}
    day = _Day(rows, work.number)
    for later in range(1, days):
        with store.step() as work.act.tx:
            day.store_again(store, work.act, later)
    work.act.tx = tx
    tx.execute("SELECT 1")  # It forgets the rows that it had read.
    tx.scratch.clear()
    work.act.now += (days - 1) * DAY
    work.number *= days


class _Day:
    def __init__(self, rows, chores):
        self._chores, self._events = chores, len(rows[EventRow])
        self._ids = {row.id[-8:] for each in rows.values() for row in each if hasattr(row, "id")}
        self._ids |= {ring for row in rows[EventRow] for ring in re.findall(r"ring-(\w+)", row.detail)}
        self._tokens = [row.token_hash for row in rows[SessionRow]]
        self._digests, self._drawn = _digests(rows[MessageRow], rows[DeliveryRow]), set()
        changing = {*self._ids, *self._tokens, *self._digests, *map(references, range(chores))}
        self._columns = {
            model: [
                self._column(name, values, changing)
                for name, values in zip(shape_of(model).columns, zip(*each, strict=True), strict=True)
            ]
            for model, each in rows.items()
        }

    def store_again(self, store, act, later):
        new = {old: self._new_id() for old in self._ids} | {old: os.urandom(32).hex() for old in self._tokens}
        new |= {references(number): references(number + later * self._chores) for number in range(self._chores)}

        def copied(model):
            columns = (column(later, new) for column in self._columns[model])
            return [*map(shape_of(model).row._make, zip(*columns, strict=True))]

        rows = {model: copied(model) for model in _MODELS if model is not EventRow}
        new |= zip(self._digests, _digests(rows[MessageRow], rows[DeliveryRow]), strict=True)
        rows[EventRow], (_, previous) = [], chain.head(act.tx)
        for event in copied(EventRow):
            previous = chain.event_hash(act.audit_key, previous, fields := chain.hashed_fields(event))
            rows[EventRow].append((*fields, previous))
        for model, each in rows.items():
            store.load(model.__table__, each)
        deliveries = defaultdict(list)
        for delivery in rows[DeliveryRow]:
            deliveries[delivery.seq].append(delivery)
        for message in rows[MessageRow]:
            words.index(act, message, deliveries[message.seq])

    def _column(self, name, values, changing):
        """A function that gives the column's values on a later day."""
        if name in _SEQS:
            return lambda later, _: [seq and seq + later * self._events for seq in values]
        if any(isinstance(value, float) and value > _A_TIME for value in values):
            return lambda later, _: [moment and moment + later * DAY for moment in values]
        pieces = _TOKEN.split(msgspec.json.encode(values).decode())
        if changing.isdisjoint(tokens := pieces[1::2]):
            return lambda *_: values

        def reworded(_, new):
            pieces[1::2] = map(new.get, tokens, tokens)
            return msgspec.json.decode("".join(pieces))

        return reworded

    def _new_id(self):
        # Two of a million would otherwise be the same. The hub never draws a 0, so none of its own can be.
        while (drawn := f"{new_id()[:-1]}0") in self._drawn:
            pass
        self._drawn.add(drawn)
        return drawn


def _digests(messages, deliveries):
    return [*map(chain.message_digest, messages), *map(chain.delivery_digest, deliveries)]
