"""Streams of one task share what they read, so that each shows the same changes in the same order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from weakref import WeakSet, WeakValueDictionary

from postbell.hub.work.delegation import Delegated


class _Shared:
    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.readers: WeakSet[Reader] = WeakSet()


_shared: WeakValueDictionary[Hashable, _Shared] = WeakValueDictionary()


class Reader:
    """`unseen` gains each change that any reader with this `key` finds after this one was made."""

    def __init__(self, key: Hashable) -> None:
        self.unseen: deque[Delegated] = deque()
        self._shared = _shared.setdefault(key, _Shared())
        self._shared.readers.add(self)

    async def read(self, show: Callable[[], Awaitable[Delegated]]) -> None:
        async with self._shared.turn:
            readers = [*self._shared.readers]  # One that joins during the read may already know of something later.
            task = await show()
            for reader in readers:
                if not reader.unseen or reader.unseen[-1] != task:
                    reader.unseen.append(task)
