"""The audit's chain. Each event's hash covers the one before it, under a key that is not in the database.

An event also seals the rows that it wrote, as (subject, digest before, digest after), where the subject is
"" for the message and the recipient for a delivery. What is hashed here is a stored format.
"""

import functools
import hashlib
import hmac
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec

from postbell.store.tables.audit import EventRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.transaction import Transaction, shape_of

Seal = tuple[str, str | None, str]

_encode = msgspec.json.Encoder().encode


def _columns(names: str) -> Callable[[Any], tuple[Any, ...]]:
    """Named here rather than read from the table, so that adding a column changes no stored hash."""
    return attrgetter(*names.split())


hashed_fields = _columns(
    "seq at action member session session_kind opened_by message message_seq recipient detail seals"
)
_message_heading = _columns(
    "seq id sender origin source kind rank subject preview created_at starts_at due thread reply_to after expect "
    "attachments"
)
# Timers and counters change without an event, so they are left out.
_delivery_fields = _columns(
    "seq recipient message sender kind rank starts_at due state attempt updated_at holder progress reason waiting_on "
    "summary attachments closed_at closed_by closed_session closed_session_kind closed_opened_by reassigned_to"
)


def event_hash(key: bytes, previous: str, fields: tuple[Any, ...]) -> str:
    mac = _keyed(key).copy()
    mac.update(previous.encode() + _encode(fields))
    return mac.hexdigest()


@functools.cache
def _keyed(key: bytes) -> hmac.HMAC:
    # hmac.digest would give up the GIL for every event, and the writer would have to wait to get it back.
    return hmac.new(key, digestmod="sha256")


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


def last_erasure(tx: Transaction) -> int:
    """The seq of its event. Any copy of mail that is older may hold erased text."""
    return tx.value("SELECT max(seq) FROM audit_events WHERE action = 'erase'") or 0


def append(tx: Transaction, key: bytes, *fields: Any) -> int:
    """Add an event, given its hashed fields after `seq`, and return its seq."""
    seq, previous = head(tx)
    fields = (seq + 1, *fields)
    tx.scratch["head"] = (seq + 1, digest := event_hash(key, previous, fields))
    tx.add(shape_of(EventRow).row(*fields, digest))
    return seq + 1


def message_digest(row: MessageRow) -> str:
    return _digest((*_message_heading(row), int(row.notify), row.body))


def delivery_digest(row: DeliveryRow) -> str:
    return _digest(_delivery_fields(row))


def _digest(values: tuple[Any, ...]) -> str:
    return hashlib.blake2b(_encode(values), digest_size=16).hexdigest()
