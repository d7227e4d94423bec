"""One thread does all writing. Requests that arrive together share a transaction, and so one sync to disk."""

import asyncio
import contextlib
import queue
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from postbell.store.database import Connection, Database, shutting_down
from postbell.store.tables.members import ReplayRow
from postbell.store.transaction import Known, SavepointNeededError, Transaction

T = TypeVar("T")

_MAX_GROUP = 128
_OFTEN_READ = ("sessions", "members", "agents", "waits", "claims")
"""Tables of small rows, which are remembered from one group to the next while nobody else writes to the store."""
_MAX_REMEMBERED = 10_000
_LONGEST_HOLD_SECS = 0.005


@dataclass(slots=True)
class _Request:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    replay_key: str | None
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, database: Database, on_topics: Callable[[Collection[str]], None]) -> None:
        self._database = database
        self._on_topics = on_topics
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[list[_Request] | None] = queue.SimpleQueue()
        self._arrived: list[_Request] = []
        self._connection: Connection | None = None
        self._known: Known = defaultdict(dict)
        self._settled: deque[tuple[list[_Request], set[str]]] = deque()
        self._hold: asyncio.TimerHandle | None = None
        self._closed = False
        self.refused = False
        """Set when the store could not take a write. Later ones may fit where that did not, so none clears it."""
        self._thread = threading.Thread(target=self._serve, name="postbell-writer", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Transaction], T], replay_key: str | None) -> asyncio.Future[T]:
        """Resolves once the work is on disk. The work may be run again, so it must only touch its transaction."""
        if self._closed:
            raise shutting_down()
        future: asyncio.Future[T] = self._loop.create_future()
        if not self._arrived:
            self._loop.call_soon(self._hand_over)
        self._arrived.append(_Request(work, future, replay_key))
        return future

    async def close(self) -> None:
        self._closed = True
        self._hand_over()
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)
        self._answer()

    def _hand_over(self) -> None:
        # Waking the thread once per turn of the event loop makes groups larger and GIL hand-offs fewer.
        if self._arrived:
            self._queue.put(self._arrived)
            self._arrived = []

    def _serve(self) -> None:
        while (group := self._queue.get()) is not None:
            while len(group) < _MAX_GROUP and not self._queue.empty():
                if (more := self._queue.get()) is None:
                    self._queue.put(None)
                    break
                group += more
            self._settle(group, tries=2)
        self._disconnect()

    def _settle(self, group: list[_Request], tries: int) -> None:
        try:
            topics = self._commit(group)
        except Exception as error:
            self._disconnect()
            outage = self._database.outage(error)
            if outage is None and (len(group) > 1 or tries > 1):
                # One request broke the group, perhaps by drawing an id that is taken. Give each its own try.
                for request in group:
                    self._settle([request], tries if len(group) > 1 else tries - 1)
                return
            self.refused |= outage is not None
            topics = set()
            for request in group:
                request.error = outage or error
        self._settled.append((group, topics))
        # A server's statements leave the GIL free all along, so there nothing is gained by waiting.
        at_once = self._queue.empty() or self._database.shared
        self._loop.call_soon_threadsafe(self._answer if at_once else self._answer_shortly)

    def _commit(self, group: list[_Request]) -> set[str]:
        connection = self._begin()
        try:
            # Few requests are refused after they have written, so a group is first tried without savepoints.
            topics, known = self._run(group, connection, savepoints=len(group) == 1)
        except SavepointNeededError:
            connection.rollback()
            topics, known = self._run(group, connection := self._begin(), savepoints=True)
        if self._settled:
            self._loop.call_soon_threadsafe(self._answer)
        connection.commit(topics)
        self._known |= {table: known[table] for table in _OFTEN_READ if len(known[table]) <= _MAX_REMEMBERED}
        return topics

    def _run(self, group: list[_Request], connection: Connection, *, savepoints: bool) -> tuple[set[str], Known]:
        known, self._known = self._known, defaultdict(dict)  # Only a commit makes it true again.
        if connection.others_have_written():
            known.clear()
        transaction = Transaction(connection, known, savepoints=savepoints)
        if len(keys := [request.replay_key for request in group if request.replay_key]) > 1:
            transaction.prefetch(ReplayRow, keys)
        for request in group:
            try:
                request.result, request.error = request.work(transaction), None
            except self._database.error:
                raise
            except Exception as error:
                request.error = error
                transaction.undo()
            else:
                transaction.keep()
        transaction.flush()
        return transaction.topics, known

    def _begin(self) -> Connection:
        if self._connection is not None:
            try:
                self._connection.begin(write=True)
                return self._connection
            except self._database.error:
                self._disconnect()  # It may have gone stale while the server restarted.
        self._connection = self._database.connect()
        self._connection.begin(write=True)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(self._database.error):
                self._connection.close()
            self._connection = None

    def _answer_shortly(self) -> None:
        """Answering now would take the GIL from the next group, so wait until that one commits, but not for long."""
        self._hold = self._hold or self._loop.call_later(_LONGEST_HOLD_SECS, self._answer)

    def _answer(self) -> None:
        if self._hold:
            self._hold.cancel()
            self._hold = None
        while self._settled:
            group, topics = self._settled.popleft()
            self._on_topics(topics)
            for request in group:
                if request.future.cancelled():
                    continue
                if request.error is None:
                    request.future.set_result(request.result)
                else:
                    request.future.set_exception(request.error)
