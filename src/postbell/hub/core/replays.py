"""Idempotency keys. The answer is stored in the transaction that earned it, and given again to a repeat."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import msgspec

from postbell.hub.core.operation import Act, Operation
from postbell.store.tables.members import ReplayRow
from postbell.wire.base import DAY
from postbell.wire.errors import Conflict, Invalid

R = TypeVar("R")

KEEP_SECS = 7 * DAY
_MAX_KEY_CHARS = 255


@dataclass(frozen=True, slots=True)
class Replay:
    key: bytes
    row_key: str
    request: str

    @classmethod
    def of(cls, member: str, key: str, operation: Operation[Any, Any], arguments: object) -> "Replay":
        if len(key) > _MAX_KEY_CHARS:
            raise Invalid(f"The idempotency key is longer than {_MAX_KEY_CHARS} characters. Use a UUID.")
        scoped = f"{member} {key}".encode(errors="replace")
        return cls(scoped, _digest(scoped), _digest(msgspec.msgpack.encode((operation.name, arguments))))

    def once(self, act: Act, operation: Operation[Any, R], run: Callable[[], R]) -> R:
        if (earlier := act.tx.get(ReplayRow, self.row_key)) is None:
            answer = run()
            encoded = msgspec.json.encode(answer)
            stored = self._masked(act, encoded, act.now).hex() if operation.secret else encoded.decode()
            act.tx.insert(ReplayRow, key=self.row_key, request=self.request, answer=stored, created_at=act.now)
            return answer
        if earlier.request != self.request:
            raise Conflict(
                "This idempotency key was already used for a different request. Use a new key for a new request.",
                "idempotency_conflict",
            )
        text = self._masked(act, bytes.fromhex(earlier.answer), earlier.created_at) if operation.secret else None
        return cast(R, msgspec.json.decode(text or earlier.answer, type=operation.answer))

    def _masked(self, act: Act, text: bytes, moment: float) -> bytes:
        """A stored token is readable only with both the audit key and the client's key, and neither is stored."""
        mask = hashlib.shake_256(b"replay %b %r %b" % (act.audit_key, moment, self.key)).digest(len(text))
        return bytes(a ^ b for a, b in zip(text, mask, strict=True))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def forget_old(act: Act) -> None:
    act.tx.execute(
        "DELETE FROM replays WHERE key IN (SELECT key FROM replays WHERE created_at < :old LIMIT 2000)",
        old=act.now - KEEP_SECS,
    )
