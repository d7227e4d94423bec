"""Long polls. Each looks in the store, sleeps until a commit nudges it, and looks again."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from postbell.hub.core.capabilities import Caller
from postbell.hub.core.ids import new_id
from postbell.hub.core.operation import Act
from postbell.hub.core.signals import hub_topic, member_topic, runner_topic
from postbell.hub.hub import Hub
from postbell.hub.runs import runners
from postbell.hub.waking import doorbell
from postbell.hub.work import pools
from postbell.wire.errors import Unavailable
from postbell.wire.mail import Ring, Wait
from postbell.wire.runner_protocol import Changes, Orders, RunnerCall, Take, Watch

T = TypeVar("T")


async def wait_for_ring(hub: Hub, caller: Caller, request: Wait) -> Ring:
    """Cancel it when its client goes away: a ring that nobody hears would still be put off."""
    wait_id, deadline = new_id("wait-"), time.monotonic() + request.timeout_seconds
    with hub.signals.listen([member_topic(caller.member), hub_topic(hub.id)]) as listener:
        async with _if_cancelled(hub, doorbell.stop_listening, wait_id):
            while True:
                ring = await hub.call(caller, pools.listen, wait_id, hub.id, _left(deadline))
                if ring.messages or not _left(deadline) or not await listener.wait(_left(deadline)):
                    return ring


async def wait_for_orders(hub: Hub, caller: Caller, request: Take) -> Orders:
    async def look(first: bool) -> tuple[Orders, bool]:
        orders = await hub.call(caller, runners.take, request, first)
        return orders, bool(orders.runs or orders.stop)

    async with _if_cancelled(hub, runners.depart, request.runner):
        return await _watch_agents(hub, caller, request, request.timeout_seconds, look)


async def wait_for_changes(hub: Hub, caller: Caller, request: Watch) -> Changes:
    async def look(first: bool) -> tuple[Changes, bool]:
        changes = await hub.call(caller, runners.changes, request)
        return changes, bool(changes.resumes or changes.erased) or request.after is None

    return await _watch_agents(hub, caller, request, request.timeout_seconds, look)


async def _watch_agents(
    hub: Hub, caller: Caller, request: RunnerCall, timeout: float, look: Callable[[bool], Awaitable[tuple[T, bool]]]
) -> T:
    deadline, first = time.monotonic() + timeout, True
    while True:
        with hub.signals.listen([runner_topic(request.runner)]) as registered:
            names = await hub.call(caller, runners.agents_of, request)
            with hub.signals.listen([runner_topic(request.runner), *map(member_topic, names)]) as listener:
                while not registered.nudged:
                    answer, worth_sending = await look(first)
                    first = False
                    if worth_sending or not _left(deadline) or not await listener.wait(_left(deadline)):
                        return answer


@contextlib.asynccontextmanager
async def _if_cancelled(hub: Hub, tidy: Callable[[Act, str], None], name: str) -> AsyncIterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        with contextlib.suppress(Unavailable):
            await hub.write_unchecked(tidy, name)
        raise


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)
