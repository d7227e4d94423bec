"""Equal failures come in bursts. The first two are told at once, and the rest together, at widening gaps."""

import hashlib
import re

from postbell.hub.core.operation import Act
from postbell.store.tables.alerts import BurstRow

_GAPS_SECS = (0, 60, 600, 3600)
_OVER_AFTER_SECS = 2 * _GAPS_SECS[-1]
_COMPARED_CHARS = 2000
_NUMBER_OR_ID = re.compile(r"\d|^\W*(job|run)-")


def likeness(person: str | None, text: str, *particulars: str | None, exact: bool = False) -> str:
    """The same for texts that differ only in these particulars and, unless `exact`, in numbers and ids."""
    text = text[:_COMPARED_CHARS]
    for particular in filter(None, particulars):
        text = re.sub(rf"(?<!\w){re.escape(particular)}(?!\w)", "0", text)
    words = [word for word in text.split() if exact or not _NUMBER_OR_ID.search(word)]
    return "burst " + hashlib.sha256(f"{person} {words}".encode()).hexdigest()[:16]


def next_turn(act: Act, key: str) -> float:
    """The soonest that this may be told again."""
    if (burst := _going_on(act, key)) is None:
        return act.now
    return max(act.now, burst.told_at + _GAPS_SECS[min(burst.told, len(_GAPS_SECS)) - 1])


def take_turn(act: Act, key: str) -> float:
    at, burst = next_turn(act, key), _going_on(act, key)
    act.tx.put(BurstRow, key, told=burst.told + 1 if burst else 1, told_at=at)
    return at


def turn_ahead(act: Act, key: str) -> float | None:
    """When a turn that has been taken, and has not yet come, will."""
    burst = _going_on(act, key)
    return burst.told_at if burst and burst.told_at > act.now else None


def forget_old(act: Act) -> None:
    for burst in act.tx.select(BurstRow, "WHERE told_at < :old LIMIT 200", old=act.now - _OVER_AFTER_SECS):
        act.tx.delete(burst)


def _going_on(act: Act, key: str) -> BurstRow | None:
    burst = act.tx.get(BurstRow, key)
    return burst if burst and abs(act.now - burst.told_at) < _OVER_AFTER_SECS else None
