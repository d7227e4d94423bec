"""A live token is never stored: whoever read the mail, a chat channel or a mirror could act as its holder."""

import re
from typing import Any

import msgspec

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import token_hash
from postbell.hub.core.operation import Act, Operation
from postbell.store.tables.members import SessionRow
from postbell.wire.errors import Invalid

# The second finds a token whose start the first has passed, as in `pb_token-pb_…`.
_SHAPES = (re.compile(rb"pb_[\w-]{43}"), re.compile(rb"pb_[\w-]{43}(?![\w-])"))
_REMOVED = b"(a live Postbell token was removed by the hub)"
"""As long as a token, so that it can take one's place in encoded arguments."""

_RELAYING = (Capability.RUN, Capability.SUPERVISE_JOB, Capability.BRIDGE)

_encode = msgspec.msgpack.Encoder().encode


def suspected(args: tuple[Any, ...]) -> bool:
    """Every write asks this, so it is one pass in C."""
    return b"pb_" in _encode(args)


def screened(act: Act, operation: Operation[Any, Any], args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuse arguments that hold a live token.

    Runners, supervisors and bridges pass on what others wrote and cannot reword it. Refusing them would lose a result
    or stop a bridge, so there the token is replaced.
    """
    encoded = [_encode(arg) for arg in args]
    found = {token_hash(token.decode()): token for one in encoded for shape in _SHAPES for token in shape.findall(one)}
    live = "WHERE ended_at IS NULL AND (expires_at IS NULL OR expires_at > :now)"
    leaked = [row for row in act.tx.select(SessionRow, live, now=act.now) if row.token_hash in found] if found else []
    if not leaked:
        return args
    if operation.capability not in _RELAYING:
        session = leaked[0]
        raise Invalid(
            f"This holds a live Postbell token, that of {session.member}'s {session.kind} session {session.id}, so "
            "nothing was stored: whoever read it could act as that session. Take the token out and try again.",
            "live_token",
        )
    for session in leaked:
        encoded = [one.replace(found[session.token_hash], _REMOVED) for one in encoded]
    return tuple(msgspec.msgpack.decode(one, type=type(arg)) for one, arg in zip(encoded, args, strict=True))
