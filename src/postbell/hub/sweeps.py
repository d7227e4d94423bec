"""The timer behind every stored deadline. Nothing is scheduled in memory, so a restart forgets nothing."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from postbell.hub import (
    alerts,
    cluster,
    deliveries,
    doorbell,
    escalation,
    heartbeats,
    jobs,
    outputs,
    replays,
    runs,
    schedules,
    sessions,
)
from postbell.hub.hub import Hub
from postbell.hub.operation import Act
from postbell.wire.errors import Unavailable

log = logging.getLogger("postbell.sweeps")

STEPS: tuple[Callable[[Act], None], ...] = (
    # Reaping comes first, so that no later step takes a dead run for the holder of a seat.
    runs.reap,
    jobs.reap,
    sessions.end_expired,
    deliveries.end_lapsed_claims,
    schedules.send_due,
    heartbeats.tick_due,
    escalation.escalate_late,
    alerts.watch_outbox,
    alerts.remind,
    doorbell.route,
    replays.forget_old,
    outputs.forget_old,
)


async def sweep(hub: Hub) -> None:
    """Act on every deadline that has passed, if this hub leads. One step's failure does not stop the others."""
    began = time.monotonic()
    if await beat(hub):
        outcomes = await asyncio.gather(*(hub.do(step) for step in STEPS), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
    hub.swept_at = began


async def beat(hub: Hub) -> bool:
    began = time.monotonic()
    leads = await hub.do(cluster.beat, hub.id)
    hub.leads_until = began + cluster.LIVE_SECS - cluster.BEAT_SECS if leads else 0
    return leads


async def keep_sweeping(hub: Hub) -> None:
    """Runs until cancelled."""
    due = asyncio.Event()

    async def fall_due() -> None:
        due.set()

    scheduler = AsyncIOScheduler(timezone=UTC)
    timer = scheduler.add_job(fall_due, "interval", seconds=hub.settings.sweep_secs, misfire_grace_time=None)
    scheduler.start()
    due.set()
    failing = False
    try:
        while True:
            try:
                await asyncio.wait_for(due.wait(), cluster.BEAT_SECS)
            except TimeoutError:
                # APScheduler follows the wall clock: if that was set back, it would sleep for as long.
                if time.monotonic() - hub.swept_at > 2 * hub.settings.sweep_secs:
                    timer.modify(next_run_time=datetime.now(UTC))
            work = sweep if due.is_set() else beat
            due.clear()
            try:
                await work(hub)
                failing = False
            except Exception as error:
                if not failing:
                    log.error("Sweeps are failing: %s", error, exc_info=not isinstance(error, Unavailable))
                failing = True
    finally:
        scheduler.shutdown(wait=False)
