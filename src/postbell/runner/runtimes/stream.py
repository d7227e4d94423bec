"""Reading an agent CLI's JSON lines. Formats change between versions, so anything unexpected is skipped."""

import json
from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any

from postbell.wire.base import MAX_NOTE_CHARS, clip, storable
from postbell.wire.runs import Usage

Event = dict[str, Any]

LINGER_SECS = 10.0
"""How long a CLI may take to exit once it has given its result."""

_MOST_TOKENS = 2**53
_MOST_USD = 1e9


class Stream(ABC):
    """What one process has said so far. With an `error` it has failed, whatever its exit code."""

    def __init__(self) -> None:
        self.conversation: str | None = None
        self.usage = Usage()
        self.finished = False
        """It has given its result, and has not gone on working since."""
        self.status: int | None = None
        """The provider's HTTP status behind `error`."""
        self.code = ""
        """The CLI's own name for `error`."""
        self.resets_at: datetime | None = None
        """The end of a usage limit that the CLI says it has met."""
        self.stray = ""
        """The last thing that the CLI said for itself outside an event."""
        self.refusals: str | None = None
        """The tools that the CLI would not let its model use, and how to allow them."""
        self.has_mail: bool | None = None
        """Whether the CLI has Postbell's tools, once it has shown that."""
        self._acted = False
        self._last_text = ""
        self._error = ""

    @property
    def last_text(self) -> str | None:
        return _as_note(self._last_text)

    @property
    def worked(self) -> bool:
        """The model has answered, so starting again might repeat something."""
        return bool(self._acted or self._last_text or self.usage.output_tokens)

    @property
    def error(self) -> str | None:
        return _as_note(self._error)

    def feed(self, line: str | bytes) -> None:
        line = line if isinstance(line, str) else line.decode(errors="replace")
        if (event := parse(line)) is not None:
            self._take(event)
        elif not line.startswith("{"):
            self.stray = line[:1000]

    @abstractmethod
    def _take(self, event: Event) -> None: ...


def parse(document: str) -> Event | None:
    try:
        # Unlike msgspec, json accepts half a surrogate pair, which JavaScript leaves where it cuts text.
        event = json.loads(document)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: object, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def items(value: object, *path: str) -> list[object]:
    found = at(value, *path)
    return found if isinstance(found, list) else []


def tokens(value: object, *names: str) -> int:
    """The sum of these fields."""
    counts = (at(value, name) for name in names)
    return min(sum(count for count in counts if type(count) is int and count > 0), _MOST_TOKENS)


def whole(value: object, *path: str) -> int | None:
    found = at(value, *path)
    return found if type(found) is int else None


def usd(value: object, *path: str) -> float | None:
    found = at(value, *path)
    return float(found) if isinstance(found, int | float) and 0 <= found <= _MOST_USD else None


def added(one: Usage, other: Usage) -> Usage:
    costs = [cost for cost in (one.cost_usd, other.cost_usd) if cost is not None]
    return Usage(
        input_tokens=min(one.input_tokens + other.input_tokens, _MOST_TOKENS),
        output_tokens=min(one.output_tokens + other.output_tokens, _MOST_TOKENS),
        cost_usd=min(round(sum(costs), 9), _MOST_USD) if costs else None,
    )


def _as_note(said: str) -> str | None:
    return storable(clip(said.strip(), MAX_NOTE_CHARS)) or None
