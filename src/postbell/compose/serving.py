"""A hub's life: open the store, serve, reap before anything rings, and stop promptly."""

import asyncio
import contextlib
import errno
import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import uvicorn

from postbell.bridges import notifications
from postbell.bridges.bots import run_bots
from postbell.bridges.service import run_bridges
from postbell.compose import backups, drafts, local_runner
from postbell.compose.home import Home
from postbell.hub import sweeps
from postbell.hub.erasing import retention
from postbell.hub.hub import Clock, Hub
from postbell.hub.sessions import sessions
from postbell.hub.upkeep import cluster
from postbell.runner.service import Runner
from postbell.server import connections
from postbell.server.app import create_app
from postbell.server.connections import Connection
from postbell.store.database import Database
from postbell.wire.errors import Conflict, Invalid, PostbellError, Unavailable
from postbell.workspace import current
from postbell.workspace.agents import record_agents

log = logging.getLogger("postbell")

_BACKLOG = 4096
_LEAD_CHECK_SECS = 0.5
_RESTART_SECS = 1


@dataclass(frozen=True)
class Serving:
    hub: Hub
    url: str
    owner_token: str
    runner: Runner | None


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second to look for a signal. Nothing here needs more than one."""
        second = 0
        while not self.stopping.is_set():
            await self.on_tick(0)
            if (second := second + 1) % connections.TICK_SECS == 0:
                for connection in [*self.server_state.connections]:
                    cast(Connection, connection).tick()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), 1)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The runner must stop before the server does, so signals are handled further out."""
        yield


@contextlib.asynccontextmanager
async def serving(
    home: Home, host: str, port: int, agents: Path | None, clock: Clock = time.time
) -> AsyncIterator[Serving]:
    notifications.check_addresses(home.settings)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(home.held(alone=False))
        backups.require_its_team(home)
        for folder in (home.path, home.path / "backups"):
            drafts.remove_abandoned(folder)
        database = stack.enter_context(contextlib.closing(home.exclusive_database()))
        listener = stack.enter_context(_bind(host, port))
        hub = await stack.enter_async_context(_joined(home, database, clock))
        token = await hub.write_unchecked(sessions.owner_token, home.owner_token())
        home.keep_owner_token(token)
        url = _url(host, listener.getsockname()[1])
        listener.listen(_BACKLOG)  # Only now: whoever finds the port open can rely on the owner's token.
        await stack.enter_async_context(_listening(hub, home, listener))
        home.keep_url(url)
        home.note_store(database)
        runner = None
        if agents:
            record_agents(home.path, agents)
            running = local_runner.running(hub, home.path, url, agents, shared=database.shared)
            runner = await stack.enter_async_context(running)
        with contextlib.suppress(Exception):  # The sweeps that follow log it, and `audit verify` needs a hub.
            await sweeps.sweep(hub)
        hub.ready.set()
        duties = [
            sweeps.keep_sweeping(hub),
            _while_leading(hub, lambda: retention.keep_erasing(hub)),
            _while_leading(hub, lambda: notifications.keep_sending(hub, url)),
            _while_leading(hub, lambda: run_bots(hub)),
            _while_leading(hub, lambda: run_bridges(hub, home.path)),
        ]
        if home.settings.dead_man_url:
            duties.append(_while_leading(hub, lambda: notifications.keep_pinging(hub)))
        for duty in duties:
            stack.push_async_callback(_cancel, asyncio.create_task(duty))
        yield Serving(hub, url, token, runner)


def _bind(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with contextlib.ExitStack() as on_failure:
            listener = on_failure.enter_context(socket.socket(family, kind, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            on_failure.pop_all()
            return listener
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Conflict(
                f"Port {port} on {host} is in use. Stop what is using it, or choose another with --port.", "port_in_use"
            ) from None
        raise Invalid(f"Cannot listen on {host}:{port} ({error}). Check --host and --port.") from None


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def _joined(home: Home, database: Database, clock: Clock) -> AsyncIterator[Hub]:
    backups.upgrade(home, database)
    had_key = home.audit_key()
    hub = Hub(database, home.settings, had_key or home.create_audit_key(), clock)
    try:
        try:
            await hub.write_unchecked(cluster.join, hub.id, alone=not database.shared)
        except Conflict:
            if not had_key:
                home.key_file.unlink()
            raise
        try:
            yield hub
        finally:
            with contextlib.suppress(Unavailable):
                await hub.write_unchecked(sessions.end_local_runners, hub.id)
                await hub.write_unchecked(cluster.leave, hub.id)
    finally:
        await hub.close()


@contextlib.asynccontextmanager
async def _listening(hub: Hub, home: Home, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        create_app(hub, home.path, current.render),
        lifespan="off",
        http=Connection,
        ws="none",
        log_config=None,
        access_log=False,  # A path may hold a sign-in link's code.
        server_header=False,
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        hub.signals.close()  # Every long poll and event stream answers and ends.
        hub.ready.set()
        server.stopping.set()
        await task


async def _while_leading(hub: Hub, duty: Callable[[], Awaitable[None]]) -> None:
    """Keep a duty going for as long as this hub leads, and start it again if it fails."""
    while True:
        if hub.leads:
            task = asyncio.ensure_future(duty())
            try:
                while hub.leads and not task.done():
                    await asyncio.wait([task], timeout=_LEAD_CHECK_SECS)
            finally:
                await _cancel(task)
            if not task.cancelled() and (error := task.exception()):
                if not isinstance(error, Unavailable):
                    log.error("%s", error, exc_info=None if isinstance(error, PostbellError) else error)
                await asyncio.sleep(_RESTART_SECS)
        await asyncio.sleep(_LEAD_CHECK_SECS)


async def _cancel(task: asyncio.Future[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
