"""The timer behind every stored deadline. Nothing is scheduled in memory, so a restart forgets nothing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from postbell.hub.alerts import alerts
from postbell.hub.core import replays
from postbell.hub.core.operation import Act
from postbell.hub.gating import releasing, strikes
from postbell.hub.hub import Hub
from postbell.hub.jobs import jobs
from postbell.hub.overview import daily_digest
from postbell.hub.runs import heartbeats, outputs, runs
from postbell.hub.sessions import sessions
from postbell.hub.states import breakers
from postbell.hub.upkeep import cluster, recovery, setbacks
from postbell.hub.waking import doorbell
from postbell.hub.work import deliveries, escalation, landing, pools, schedules
from postbell.wire.errors import Unavailable

log = logging.getLogger("postbell.sweeps")

_INDEXING_SECS = 1

STEPS: tuple[Callable[[Act], None], ...] = (
    # Reaping comes first, so that no later step takes a dead run for the holder of a seat.
    runs.reap,
    jobs.reap,
    sessions.end_expired,
    deliveries.end_lapsed_claims,
    schedules.send_due,
    breakers.close_passed,
    strikes.try_again,
    heartbeats.tick_due,
    heartbeats.watch_runners,
    pools.hand_over,
    escalation.escalate_late,
    landing.end_alerts,
    alerts.watch_outbox,
    alerts.remind,
    daily_digest.send_due,
    doorbell.route,
    replays.forget_old,
    outputs.forget_old,
    setbacks.note_reading,
)


async def sweep(hub: Hub) -> None:
    """Act on every deadline that has passed, if this hub leads. One step's failure does not stop the others."""
    began = time.monotonic()
    if await beat(hub):
        while await hub.write_unchecked(releasing.settle):
            pass
        outcomes = await asyncio.gather(*(hub.write_unchecked(step) for step in STEPS), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        until = time.monotonic() + _INDEXING_SECS
        while await hub.write_unchecked(recovery.renew_index) and time.monotonic() < until:
            pass
    hub.swept_at = began


async def beat(hub: Hub) -> bool:
    began = time.monotonic()
    await hub.keep_time()
    leads = await hub.write_unchecked(cluster.beat, hub.id)
    hub.leads_until = began + cluster.LIVE_SECS - cluster.BEAT_SECS if leads else 0
    return leads


async def keep_sweeping(hub: Hub) -> None:
    """Runs until cancelled. The monotonic clock paces it, so a jump neither stalls nor floods it."""
    due, failing = time.monotonic(), False
    while True:
        work: Callable[[Hub], Awaitable[object]] = beat
        if time.monotonic() >= due:
            work, due = sweep, time.monotonic() + hub.settings.sweep_secs
        try:
            await work(hub)
            failing = False
        except Exception as error:
            if not failing:
                log.error("Sweeps are failing: %s", error, exc_info=not isinstance(error, Unavailable))
            failing = True
        await asyncio.sleep(min(due - time.monotonic(), cluster.BEAT_SECS))
