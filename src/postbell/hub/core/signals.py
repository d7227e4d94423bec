"""Nudges after a commit. They carry no data and may be spurious: whoever wakes looks in the store."""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from postbell.store.database import shutting_down

AUDIT = "audit"
OUTBOX = "outbox"


def member_topic(name: str) -> str:
    return f"@{name}"


def hub_topic(hub_id: str) -> str:
    return f"hub {hub_id}"


def runner_topic(runner: str) -> str:
    return f"runner {runner.encode().hex()}"


class Listener:
    def __init__(self, signals: "Signals") -> None:
        self._signals = signals
        self._nudged = asyncio.Event()

    @property
    def nudged(self) -> bool:
        return self._nudged.is_set()

    def nudge(self) -> None:
        self._nudged.set()

    async def wait(self, timeout: float) -> bool:
        """Whether a nudge came, since the last wait or within `timeout`. Raises once the hub is stopping."""
        if not self._signals.closed:
            try:
                async with asyncio.timeout(timeout):
                    await self._nudged.wait()
            except TimeoutError:
                return False
        self._signals.require_open()
        self._nudged.clear()
        return True


class Signals:
    def __init__(self) -> None:
        self._listeners: dict[str, set[Listener]] = {}
        self.closed = False

    def require_open(self) -> None:
        if self.closed:
            raise shutting_down()

    @contextmanager
    def listen(self, topics: Iterable[str]) -> Iterator[Listener]:
        """Listen before looking, so that nothing can happen unseen between the two."""
        listener, topics = Listener(self), set(topics)
        for topic in topics:
            self._listeners.setdefault(topic, set()).add(listener)
        try:
            yield listener
        finally:
            for topic in topics:
                self._listeners[topic].discard(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def send(self, topics: Collection[str] | None) -> None:
        """None nudges everyone."""
        for topic in self._listeners if topics is None else topics:
            for listener in self._listeners.get(topic, ()):
                listener.nudge()

    def close(self) -> None:
        self.closed = True
        self.send(None)
