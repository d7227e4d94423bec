"""The open store: durable writes through the writer, and reads from snapshots."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from postbell.store.database import Connection, Database, no_room
from postbell.store.transaction import Transaction
from postbell.store.writer import Writer
from postbell.wire.errors import Unavailable

T = TypeVar("T")

_TRIAL_BYTES = 256 * 1024


def _trial(tx: Transaction) -> None:
    tx.execute("INSERT INTO facts (name, value) VALUES ('trial', :filler)", filler=os.urandom(_TRIAL_BYTES // 2).hex())
    tx.execute("DELETE FROM facts WHERE name = 'trial'")


class Store:
    """`on_topics` is called on the event loop after each commit here or on another hub."""

    def __init__(self, database: Database, on_topics: Callable[[Collection[str] | None], None]) -> None:
        database.moor()
        self.database = database
        self._loop = asyncio.get_running_loop()
        self._on_topics = on_topics
        self._writer = Writer(database, on_topics)
        self._readers = ThreadPoolExecutor(4, thread_name_prefix="postbell-reader")
        self._idle: list[Connection] = []
        self._purging = asyncio.Lock()
        database.listen(self._heard)

    def write(self, work: Callable[[Transaction], T], replay_key: str | None = None) -> Awaitable[T]:
        """`replay_key` is the row of `replays` that the work will look for, so that a group's are fetched at once."""
        return self._writer.submit(work, replay_key)

    async def read(self, work: Callable[[Transaction], T], *, quick: bool = False) -> T:
        """`quick` promises a few indexed rows, which SQLite finds faster than a thread can be woken."""
        if quick and not self.database.shared:
            return self._read(work)
        return await self._loop.run_in_executor(self._readers, self._read, work)

    async def require_writable(self) -> None:
        """Refuse, with the cause, while mail could not be stored. It writes only to see whether trouble is over."""
        self.database.require_sound()
        if self._writer.refused:
            try:
                await self.write(_trial)
            except Unavailable as error:
                raise no_room() if error.code == "disk_full" else error from None
            self._writer.refused = False

    async def purge(self, deadline: float) -> bool:
        """Take deleted data out of the store's files, and free its space. False if `deadline` came first."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()), self._purging:
                steps = self.database.purge()
                while (pause := await self._loop.run_in_executor(self._readers, self._next, steps)) is not None:
                    await asyncio.sleep(pause)
                return True
        return False

    def _next(self, steps: Iterator[float]) -> float | None:
        try:
            return next(steps, None)
        except OSError as error:
            raise Unavailable(
                f"The hub cannot clear erased text from its store's file ({error.strerror}). Check the disk's space "
                "and health. The hub will try again by itself.",
                "store_unavailable",
            ) from None
        except self.database.error as error:
            raise self.database.outage(error) or error from None

    async def close(self) -> None:
        await self._writer.close()
        await asyncio.to_thread(self._readers.shutdown, cancel_futures=True)
        while self._idle:
            self._idle.pop().close()
        self.database.close()

    def _heard(self, topics: Collection[str] | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._on_topics, topics)

    def _read(self, work: Callable[[Transaction], T]) -> T:
        try:
            connection = self._begin()
            try:
                return work(Transaction(connection))
            finally:
                self._end(connection)
        except self.database.error as error:
            raise self.database.outage(error) or error from None

    def _begin(self) -> Connection:
        while True:
            try:
                connection, fresh = self._idle.pop(), False
            except IndexError:
                connection, fresh = self.database.connect(), True
            try:
                connection.begin(write=False)
                return connection
            except self.database.error:
                connection.close()
                if fresh:
                    raise

    def _end(self, connection: Connection) -> None:
        try:
            connection.commit()
        except self.database.error:
            connection.close()
        else:
            self._idle.append(connection)
