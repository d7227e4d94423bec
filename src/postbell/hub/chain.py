"""The audit's chain. Each event's hash covers the one before it, under a key that is not in the database.

An event also seals the rows that it wrote, as (subject, digest before, digest after), where the subject is
"" for the message and the recipient for a delivery. What is hashed here is a stored format.
"""

import functools
import hashlib
import hmac
from typing import Any

import msgspec

from postbell.store.tables.audit import EventRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.transaction import Transaction, shape_of

Seal = tuple[str, str | None, str]

_encode = msgspec.json.Encoder().encode


def event_hash(key: bytes, previous: str, fields: tuple[Any, ...]) -> str:
    mac = _keyed(key).copy()
    mac.update(previous.encode() + _encode(fields))
    return mac.hexdigest()


@functools.cache
def _keyed(key: bytes) -> hmac.HMAC:
    # hmac.digest would give up the GIL for every event, and the writer would have to wait to get it back.
    return hmac.new(key, digestmod="sha256")


def hashed_fields(event: EventRow) -> tuple[Any, ...]:
    return (
        *(event.seq, event.at, event.action, event.member, event.session, event.session_kind, event.opened_by),
        *(event.message, event.message_seq, event.recipient, event.detail, event.seals),
    )


def key_fingerprint(key: bytes) -> str:
    return hmac.digest(key, b"fingerprint", "sha256").hex()[:16]


def head(tx: Transaction) -> tuple[int, str]:
    """The last event's seq and hash."""
    if "head" not in tx.scratch:
        rows = tx.rows(
            "SELECT (SELECT max(seq) FROM messages) AS sent, (SELECT max(seq) FROM audit_events) AS seq, "
            "(SELECT hash FROM audit_events ORDER BY seq DESC LIMIT 1) AS hash"
        )
        # A message takes its event's seq. If the tail was cut off, that number must not be used again.
        tx.scratch["head"] = max(rows[0].seq or 0, rows[0].sent or 0), rows[0].hash or ""
    last: tuple[int, str] = tx.scratch["head"]
    return last


def append(tx: Transaction, key: bytes, *fields: Any) -> int:
    """Add an event, given its hashed fields after `seq`, and return its seq."""
    seq, previous = head(tx)
    fields = (seq + 1, *fields)
    tx.scratch["head"] = (seq + 1, digest := event_hash(key, previous, fields))
    tx.add(shape_of(EventRow).row(*fields, digest))
    return seq + 1


def message_digest(row: MessageRow) -> str:
    return _digest(
        *(row.seq, row.id, row.sender, row.origin, row.source, row.kind, row.rank, row.subject, row.preview),
        *(row.created_at, row.starts_at, row.due, row.thread, row.reply_to, row.after, row.expect),
        *(row.attachments, int(row.notify), row.body),
    )


def delivery_digest(row: DeliveryRow) -> str:
    """Timers and counters change without an event, so they are left out."""
    return _digest(
        *(row.seq, row.recipient, row.message, row.sender, row.kind, row.rank, row.starts_at, row.due, row.state),
        *(row.attempt, row.updated_at, row.holder, row.progress, row.reason, row.waiting_on, row.summary),
        *(row.attachments, row.closed_at, row.closed_by, row.closed_session, row.closed_session_kind),
        *(row.closed_opened_by, row.reassigned_to),
    )


def _digest(*values: Any) -> str:
    return hashlib.blake2b(_encode(values), digest_size=16).hexdigest()
