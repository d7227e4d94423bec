"""Running the bridges, a thread each, for as long as this hub leads."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from postbell.bridges.access import Keyring, kind_named, open_backend
from postbell.bridges.backend import Backend, Broken, Kind
from postbell.bridges.engine import Engine
from postbell.bridges.link import Link, Stopped
from postbell.hub.bridges import bridges
from postbell.hub.hub import Hub
from postbell.wire.bridges import Bridge
from postbell.wire.errors import NotFound, Unauthorized, Unavailable

_log = logging.getLogger(__name__)

_LOOK_SECS = 10  # For a thread that has ended because its session did.
_GOODBYE_SECS = 1


class Worker(threading.Thread):
    """One bridge, kept going through failures."""

    def __init__(self, bridge: Bridge, link: Link, connect: Callable[[Kind], Backend]) -> None:
        super().__init__(name="postbell-bridge", daemon=True)  # A request that hangs must not hold up the hub's exit.
        self._bridge = bridge
        self._link = link
        self._connect = connect
        self._longest_backoff_secs = 0.0
        self._backend: Backend | None = None
        self._engine: Engine | None = None
        self._reported = (bridge.problem, bridge.remedy) if bridge.state != "starting" else None

    def run(self) -> None:
        poll, failures = self._bridge.poll_seconds, 0
        # Its session ends when it is removed, or starts on another hub.
        with closing(self), suppress(Stopped, Unauthorized):
            while True:
                try:
                    failures = 0 if self.poll() else min(failures + 1, 20)
                except Unavailable as error:
                    _log.warning("The bridge %s is waiting for the store: %s", self._bridge.name, error)
                    self.close()
                self._link.pause(max(poll, min(poll * 2**failures, self._longest_backoff_secs)))

    async def stop(self) -> None:
        self._link.stop()
        await asyncio.to_thread(self.join, _GOODBYE_SECS)

    def poll(self) -> bool:
        """One pass, with its outcome reported. False means that the next had better wait."""
        try:
            if self._engine is None:
                kind = kind_named(self._bridge.kind)
                self._longest_backoff_secs = kind.longest_backoff_secs
                self._backend = self._connect(kind)
                self._engine = Engine(self._bridge, self._backend, self._link)
            self._report(self._engine.sync())
            return True
        except Broken as broken:
            failure = broken
        except (Unavailable, Unauthorized):
            raise
        except Exception as error:
            _log.exception("The bridge %s failed", self._bridge.name)
            failure = Broken(f"It met an unexpected {type(error).__name__}.", "The hub's log has the details.")
        self.close()  # The next pass starts from what is stored, and reads the credentials again.
        self._report(failure)
        return False

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = self._engine = None

    def _report(self, trouble: Broken | None) -> None:
        health = (trouble.problem, trouble.remedy_for(self._bridge.name)) if trouble else (None, None)
        if health != self._reported:
            self._link.call(bridges.report_health, *health)
            self._reported = health


async def run_bridges(hub: Hub, home: Path) -> None:
    """For the leading hub. Runs until it is cancelled."""
    running: dict[tuple[str, str], Worker] = {}
    try:
        with hub.signals.listen([bridges.TOPIC]) as listener:
            while True:
                with suppress(NotFound):  # One was removed just now, and its signal is on the way.
                    await _match(hub, home, running, await hub.read_unchecked(bridges.revisions))
                await listener.wait(_LOOK_SECS)
    finally:
        await asyncio.gather(*(each.stop() for each in running.values()))


async def _match(hub: Hub, home: Path, running: dict[tuple[str, str], Worker], wanted: dict[str, str]) -> None:
    """`running` is keyed by each bridge's name and revision."""
    for key, worker in list(running.items()):
        if key not in wanted.items() or not worker.is_alive():
            await running.pop(key).stop()
    for name, revision in wanted.items() - running.keys():
        _, worker = await take_over(hub, home, name)
        worker.start()
        running[name, revision] = worker


async def take_over(hub: Hub, home: Path, name: str) -> tuple[Link, Worker]:
    bridge, caller = await hub.write_unchecked(bridges.take_over, name)
    link = Link(hub, caller, asyncio.get_running_loop())

    def connect(kind: Kind) -> Backend:
        return open_backend(kind, bridge.location, Keyring(home).load(name), hub.settings, link.pause)

    return link, Worker(bridge, link, connect)
