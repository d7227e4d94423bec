"""`keep_days`: closed mail is erased once it is old enough, and its space is given back."""

import asyncio
from functools import partial

from postbell.hub.core.operation import Act
from postbell.hub.erasing import reach
from postbell.hub.erasing.erasure import carry_out, purge
from postbell.hub.erasing.sealed import Eraser, Work
from postbell.hub.hub import Hub
from postbell.wire.base import DAY
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Conflict

_LOOK_SECS = 5
_EXPIRE_EVERY_SECS = 3600
_BATCH = 50
_BATCHES_PER_PURGE = 200

_OPEN_TASK = "d.closed_at IS NULL AND d.kind = 'task'"
_EXPIRED = (
    "m.created_at < :old AND NOT (m.preview = :erased AND m.body = '') "
    "AND NOT EXISTS (SELECT 1 FROM deliveries d WHERE d.seq = m.seq AND coalesce(d.closed_at, :old) >= :old) "
    # Open work still needs its inputs, its thread, and what its running jobs are for.
    f"AND NOT EXISTS (SELECT 1 FROM gates g JOIN deliveries d ON d.seq = g.seq WHERE g.target = m.id AND {_OPEN_TASK}) "
    "AND NOT EXISTS (SELECT 1 FROM messages t JOIN deliveries d ON d.seq = t.seq "
    f"WHERE t.id = m.thread AND {_OPEN_TASK}) "
    "AND NOT EXISTS (SELECT 1 FROM messages t JOIN deliveries d ON d.seq = t.seq "
    f"WHERE t.thread = m.thread AND t.reply_to IS NOT NULL AND {_OPEN_TASK}) "
    "AND NOT EXISTS (SELECT 1 FROM jobs j WHERE j.lease_until IS NOT NULL AND j.message = m.id)"
)


async def keep_erasing(hub: Hub) -> None:
    """Runs until cancelled. It also finishes the purge of an erasure that had to leave it undone."""
    expired_at = float("-inf")
    while True:
        await asyncio.sleep(_LOOK_SECS)
        if hub.settings.keep_days and abs(hub.clock() - expired_at) >= _EXPIRE_EVERY_SECS:
            expired_at = hub.clock()
            await expire(hub)
        await purge(hub)


async def expire(hub: Hub) -> None:
    after = batches = 0
    while hub.settings.keep_days and (seqs := await hub.read_unchecked(_expired, after)):
        eraser = Eraser(await hub.read_unchecked(reach.of_expired, seqs), {"keep_days": hub.settings.keep_days})
        try:
            await carry_out(hub, eraser, partial(_write_if_closed, hub, seqs))
        except Conflict:
            continue
        after, batches = seqs[-1], batches + 1
        if batches % _BATCHES_PER_PURGE == 0:  # A step of the purge is as long as what it finds deleted.
            await purge(hub)
    await purge(hub)


def _expired(act: Act, after: int) -> list[int]:
    return act.tx.column(
        f"SELECT m.seq FROM messages m WHERE m.seq > :after AND {_EXPIRED} ORDER BY m.seq LIMIT {_BATCH}",
        old=act.now - act.settings.keep_days * DAY,
        erased=ERASED,
        after=after,
    )


async def _write_if_closed(hub: Hub, seqs: list[int], work: Work) -> None:
    def write(act: Act) -> None:
        if act.tx.value("SELECT 1 FROM deliveries WHERE seq IN :seqs AND closed_at + 0 IS NULL LIMIT 1", seqs=seqs):
            raise Conflict("Some of it has just been reopened.")
        work(act)

    await hub.write_unchecked(write)
