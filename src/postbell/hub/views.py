"""Stored mail as clients see it."""

from datetime import UTC, datetime
from typing import Any, cast, overload

import msgspec

from postbell.store.tables.mail import DeliveryRow
from postbell.wire.mail import PRIORITIES, Attachment, Delivery, Item

ITEM_COLUMNS = (
    "m.id, m.sender, d.recipient, m.subject, m.preview, m.kind, m.rank, d.state, d.attempt, m.created_at, "
    "coalesce(d.due, m.due) AS due, m.thread, m.origin, d.closed_by, m.seq"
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


def word(stored: str | None) -> Any:
    """A stored state or kind as its wire Literal. Only the hub writes those columns."""
    return cast(Any, stored)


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
    )


def delivery(row: DeliveryRow) -> Delivery:
    return Delivery(
        message=row.message,
        to=row.recipient,
        state=word(row.state),
        attempt=row.attempt,
        due=when(row.due),
        updated_at=when(row.updated_at),
        rings=row.rings,
        progress=row.progress,
        reason=row.reason,
        waiting_on=names_in(row.waiting_on),
        claimed_by=row.holder,
        lease_until=when(row.lease_until),
        estimate_at=when(row.estimate_at),
        summary=row.summary,
        attachments=attachments_in(row.attachments),
        closed_at=when(row.closed_at),
        closed_by=row.closed_by,
        closed_session=row.closed_session,
        closed_session_kind=word(row.closed_session_kind),
        closed_opened_by=row.closed_opened_by,
        reassigned_to=row.reassigned_to,
    )
