"""The runner inside a hub's process, for the agents on that hub's machine."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from postbell.hub.hub import Hub
from postbell.hub.sessions import sessions
from postbell.runner.service import Runner
from postbell.wire.errors import Conflict, PostbellError, Unauthorized, Unavailable

log = logging.getLogger("postbell")

_CHECK_SECS = 1


@contextlib.asynccontextmanager
async def running(hub: Hub, home: Path, url: str, agents: Path, *, shared: bool) -> AsyncIterator[Runner | None]:
    """Yields None where another hub of a shared store already runs these agents."""
    stopping = asyncio.get_running_loop().create_future()

    async def start() -> Runner:
        await hub.write_unchecked(sessions.end_local_runners, hub.id)
        runner = Runner(agents, home, url, await hub.write_unchecked(sessions.open_local_runner, hub.id))
        await asyncio.to_thread(runner.start)
        return runner

    async def keep_going(runner: Runner | None) -> None:
        """Its session ends while this hub is taken for dead, and nobody else can give it a new token."""
        while stopping not in (await asyncio.wait([stopping], timeout=_CHECK_SECS))[0]:
            if runner and isinstance(runner.refusal, Unauthorized):
                log.warning("The session of this hub's runner has ended, so the runner starts again.")
                await asyncio.to_thread(runner.stop)
                runner = None
            if runner is None:
                try:
                    runner = await start()
                except Unavailable:
                    continue
                except PostbellError as error:
                    log.error("This hub starts no agents until it is restarted. %s", error)
                    return
        if runner:
            await asyncio.to_thread(runner.stop)

    try:
        first = await start()
    except Conflict as error:
        if not shared:
            raise
        log.warning("This hub starts no agents. %s", error)
        await hub.write_unchecked(sessions.end_local_runners, hub.id)
        yield None
        return
    task = asyncio.create_task(keep_going(first))
    try:
        yield first
    finally:
        stopping.set_result(None)
        await task
