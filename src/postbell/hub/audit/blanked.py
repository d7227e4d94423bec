"""Events whose text was erased. This is a stored format.

Such an event keeps its hash, so the chain and old anchors hold, but no longer matches it. Its detail names the `erase`
event under `erased`, and that event's detail has, under `events`, a digest of all that the blanked one now says.
"""

import hashlib
from typing import Any

import msgspec

from postbell.hub.core import chain
from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act
from postbell.store.tables.audit import EventRow


def detail_of(event: EventRow) -> dict[str, Any]:
    try:
        return msgspec.json.decode(event.detail, type=dict[str, Any])
    except msgspec.DecodeError:
        return {}


def digest(previous: str, event: EventRow) -> str:
    said = msgspec.json.encode((previous, chain.hashed_fields(event), event.hash))
    return hashlib.blake2b(said, digest_size=16).hexdigest()


def is_sound(act: Act, previous: str, event: EventRow) -> bool:
    """As it was written, or as an erasure left it. That erasure's own event is checked in its turn."""
    if event.hash == chain.event_hash(act.audit_key, previous, chain.hashed_fields(event)):
        return True
    seq = detail_of(event).get("erased")
    if event.action == Action.ERASE or not isinstance(seq, int) or not event.seq < seq < 2**62:
        return False
    erasure = act.tx.get(EventRow, seq)
    sealed = detail_of(erasure).get("events") if erasure and erasure.action == Action.ERASE else None
    return isinstance(sealed, dict) and sealed.get(str(event.seq)) == digest(previous, event)
