"""Running the bridges, a thread each, for as long as this hub leads."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from postbell.bridges.access import Keyring, open_backend
from postbell.bridges.backend import Backend, Broken
from postbell.bridges.engine import Engine
from postbell.bridges.link import Link, Stopped
from postbell.hub import bridges
from postbell.hub.hub import Hub
from postbell.wire.bridges import Bridge
from postbell.wire.errors import NotFound, Unauthorized, Unavailable

_log = logging.getLogger(__name__)

_LOOK_SECS = 10  # For a thread that has ended because its session did.
_LONGEST_BACKOFF_SECS = 60
_GOODBYE_SECS = 1


class Worker:
    """One bridge, kept going through failures."""

    def __init__(self, bridge: Bridge, link: Link, connect: Callable[[], Backend]) -> None:
        self._bridge = bridge
        self._link = link
        self._connect = connect
        self._backend: Backend | None = None
        self._engine: Engine | None = None
        self._reported = (bridge.problem, bridge.remedy) if bridge.state != "starting" else None

    def run(self) -> None:
        poll, failures = self._bridge.poll_seconds, 0
        try:
            with suppress(Stopped, Unauthorized):  # Its session ends when it is removed, or starts on another hub.
                while True:
                    try:
                        failures = 0 if self.poll() else min(failures + 1, 20)
                    except Unavailable as error:
                        _log.warning("The bridge %s is waiting for the store: %s", self._bridge.name, error)
                        self.close()
                    self._link.pause(max(poll, min(poll * 2**failures, _LONGEST_BACKOFF_SECS)))
        finally:
            self.close()

    def poll(self) -> bool:
        """One pass, with its outcome reported. False means that the next had better wait."""
        try:
            if self._engine is None:
                self._backend = self._connect()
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
            self._link.report_health(*health)
            self._reported = health


class _Running:
    def __init__(self, revision: str, link: Link, worker: Worker) -> None:
        self.revision, self.link = revision, link
        # A daemon, so that a request that hangs cannot hold up the hub's exit.
        self.thread = threading.Thread(target=worker.run, name="postbell-bridge", daemon=True)
        self.thread.start()

    async def stop(self) -> None:
        self.link.stop()
        await asyncio.to_thread(self.thread.join, _GOODBYE_SECS)


async def run_bridges(hub: Hub, home: Path) -> None:
    """For the leading hub. Runs until it is cancelled."""
    running: dict[str, _Running] = {}
    try:
        with hub.signals.listen([bridges.TOPIC]) as listener:
            while True:
                with suppress(NotFound):  # One was removed just now, and its signal is on the way.
                    await _match(hub, home, running, await hub.look(bridges.revisions))
                await listener.wait(_LOOK_SECS)
    finally:
        await asyncio.gather(*(each.stop() for each in running.values()))


async def _match(hub: Hub, home: Path, running: dict[str, _Running], wanted: dict[str, str]) -> None:
    for name, each in list(running.items()):
        if wanted.get(name) != each.revision or not each.thread.is_alive():
            await running.pop(name).stop()
    for name in wanted.keys() - running.keys():
        running[name] = _Running(wanted[name], *await take_over(hub, home, name))


async def take_over(hub: Hub, home: Path, name: str) -> tuple[Link, Worker]:
    bridge, caller = await hub.do(bridges.take_over, name)
    link = Link(hub, caller, asyncio.get_running_loop())

    def connect() -> Backend:
        credentials = Keyring(home).load(name)
        return open_backend(bridge.kind, bridge.location, credentials, hub.settings.drive_url, link.pause)

    return link, Worker(bridge, link, connect)
