"""Stored rows as clients see them."""

import functools
from datetime import UTC, datetime
from typing import Any, TypeVar, cast, get_args, get_type_hints, overload

import msgspec

from postbell.store.tables.mail import DeliveryRow
from postbell.wire.mail import PRIORITIES, Attachment, Commit, Delivery, Item

V = TypeVar("V")

ITEM_COLUMNS = (
    "m.id, m.sender, d.recipient, m.subject, m.preview, m.kind, m.rank, d.state, d.attempt, m.created_at, "
    "coalesce(d.due, m.due) AS due, m.thread, m.origin, d.closed_by, d.held_by, d.in_review, m.seq"
)
"""What `item` needs from `messages m` joined to `deliveries d`."""

names_in = msgspec.json.Decoder(list[str]).decode
attachments_in = msgspec.json.Decoder(list[Attachment]).decode


@overload
def when(moment: float) -> datetime: ...
@overload
def when(moment: float | None) -> datetime | None: ...
def when(moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC)


def commit_in(stored: str | None) -> Commit | None:
    return msgspec.json.decode(stored, type=Commit) if stored else None


def as_literal(stored: str | None) -> Any:
    """A stored state or kind as its wire Literal. Only the hub writes those columns."""
    return cast(Any, stored)


def view_of(view: type[V], row: Any, /, **given: Any) -> V:
    """Each field that is not `given` is the row's column of the same name, decoded as the field's type asks."""
    for name, decode in _shared_fields(cast(Any, view), row._fields):
        if name not in given:
            stored = getattr(row, name)
            given[name] = decode(stored) if decode and stored is not None else stored
    return view(**given)


@functools.cache
def _shared_fields(view: Any, columns: tuple[str, ...]) -> list[tuple[str, Any]]:
    decoders = {datetime: when, bool: bool, list[str]: names_in, list[Attachment]: attachments_in}
    return [
        (name, next((decoders[kind] for kind in (hint, *get_args(hint)) if kind in decoders), None))
        for name, hint in get_type_hints(view).items()
        if name in columns
    ]


def span(seconds: float) -> str:
    """A length of time for a sentence: 45 s, 30 min, 2 h 5 min, 3 days."""
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h" + (f" {minutes % 60} min" if minutes % 60 else "")
    return f"{minutes // (24 * 60)} days"


def item(row: Any) -> Item:
    """Written out, since a list makes one for every row."""
    return Item(
        id=row.id,
        sender=row.sender,
        to=row.recipient,
        subject=row.subject,
        preview=row.preview,
        kind=row.kind,
        priority=PRIORITIES[row.rank],
        state=row.state,
        attempt=row.attempt or 0,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        due=datetime.fromtimestamp(row.due, UTC),
        thread=row.thread,
        origin=row.origin,
        closed_by=row.closed_by,
        held=row.held_by not in (None, "[]"),
        in_review=bool(row.in_review),
    )


def delivery(row: DeliveryRow) -> Delivery:
    question = row.block_note if row.waiting_on == "[]" else None
    return view_of(
        Delivery,
        row,
        to=row.recipient,
        claimed_by=row.holder,
        question=question,
        set_aside=bool(row.aside),
        commit=commit_in(row.change),
    )
