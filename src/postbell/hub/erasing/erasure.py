"""An admin erases a message. Readers find what holds its text, and the writer changes that in small steps."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from postbell.hub.alerts import addresses, rooms
from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.operation import Act, reads, required_text, writes
from postbell.hub.erasing import reach as reaching
from postbell.hub.erasing import remains
from postbell.hub.erasing.reach import Reach
from postbell.hub.erasing.sealed import Eraser, Work
from postbell.hub.hub import Hub
from postbell.hub.mail.messages import deliveries_of, find_message
from postbell.hub.work import directing
from postbell.store.tables.mail import MessageRow, ScheduleRow
from postbell.wire.erasure import Erase, Erasure
from postbell.wire.errors import Conflict
from postbell.wire.mail import Direct

_PURGE_WAIT_SECS = 10


@reads(Capability.ADMINISTER, name="erase", names_message=True)
def survey(act: Act, message_id: str) -> tuple[MessageRow, Reach, list[str]]:
    """The message, what goes with it, and the checksums of its files."""
    root = find_message(act, message_id)
    files = "SELECT a.sha256 FROM attachment_uses u JOIN attachments a ON a.id = u.attachment WHERE u.seq = :seq"
    return root, reaching.of_message(act, root), act.tx.column(files, seq=root.seq)


@writes(Capability.ADMINISTER, name="erase", routine=True)
def _step(act: Act, request: Erase, *, work: Work) -> None:
    """It is given the request so that a live token in the reason is refused."""
    work(act)


async def erase(hub: Hub, caller: Caller, message_id: str, request: Erase) -> Erasure:
    """Safe to repeat, which also finishes one that broke off. The answer lists no backups: the hub knows no home."""
    began = hub.clock()
    root, reach, checksums = await hub.call(caller, survey, message_id)
    reason = required_text(request.reason, "Say why it is erased, in `reason`. The audit keeps that for ever.")
    grounds = {"reason": reach.quotes.without_secrets(reason)}

    async def write(work: Work) -> None:
        await hub.call(caller, _step, request, work=work)

    changed = await carry_out(hub, Eraser(reach, grounds), write)
    # Only now, so that the notices of the cancellation have nothing to quote.
    cancelled = []
    for name in await hub.read_unchecked(_left_without_a_task, root):
        with suppress(Conflict):  # It has just been closed, or is landing.
            why = Direct(name, "An admin erased it. Send a new task if the work is still wanted.")
            await write(partial(directing.cancel.run, message_id=root.id, request=why))
            cancelled.append(name)
    late = await hub.read_unchecked(reaching.of_stragglers, reach, root, began)
    changed |= await carry_out(hub, Eraser(late, grounds), write)
    return Erasure(
        id=root.id,
        erased=[*reach.whole.values()],
        trimmed=[id for seq, id in (reach.quoting | late.quoting).items() if seq in changed - reach.whole.keys()],
        cancelled_for=cancelled,
        files=len(checksums),
        also_in=await hub.read_unchecked(reaching.elsewhere, reach, checksums),
        backups=[],
        out_of_reach=await hub.read_unchecked(_out_of_reach, reach, root, hub.store_name),
        purged=await purge(hub, time.monotonic() + _PURGE_WAIT_SECS),
    )


async def carry_out(hub: Hub, eraser: Eraser, write: Callable[[Work], Awaitable[Any]]) -> set[int]:
    """Returns the messages that had something to lose. The root is the oldest of `whole`, and so comes last."""
    reach, changed = eraser.reach, set()
    for work in await hub.read_unchecked(lambda act: [*remains.steps(act, reach), *eraser.of_other_events(act)]):
        await write(work)
    for seq in (*reach.quoting, *sorted(reach.whole, reverse=True)):
        for work in await hub.read_unchecked(eraser.of_message, seq):
            await write(work)
            changed.add(seq)
    return changed


async def purge(hub: Hub, deadline: float = float("inf")) -> bool:
    """Take what was erased out of the store's files. False if that is not done yet."""
    if (covered := await hub.read_unchecked(remains.unpurged)) is None:
        return True
    while await hub.write_unchecked(remains.drop_a_blob):
        pass
    if purged := await hub.purge_store(deadline):
        await hub.write_unchecked(remains.note_purge, covered)
    return purged


def _left_without_a_task(act: Act, root: MessageRow) -> list[str]:
    """Nobody can do a task that has no text. A goal's work is in its parts, so it goes on."""
    if root.kind != "task" or act.tx.value("SELECT 1 FROM gates WHERE seq = :seq AND kind = 'part'", seq=root.seq):
        return []
    return [delivery.recipient for delivery in deliveries_of(act, root.seq) if delivery.closed_at is None]


def _out_of_reach(act: Act, reach: Reach, root: MessageRow, store: str) -> list[str]:
    from postbell.hub.work import delegation  # A hub starts without A2A.

    places = ["Backups, exports and downloads that were saved elsewhere."]
    places.append("What agents kept: their runtimes' conversations and providers' logs, their own notes and commits.")
    places.append("Git commits that a runner made for it, which have its subject, in repositories and their mirrors.")
    if ticking := act.tx.column("SELECT name FROM agents WHERE heartbeat_state IS NOT NULL ORDER BY name"):
        files = ", ".join(f"heartbeat-{name}.json" for name in ticking)
        places.append(f"Heartbeats' notes, which their next ticks read and report again: {files}.")
    if addresses.every(act) or rooms.origin(act, root.id):
        places.append("Notifications and chat messages that were already sent.")
    if delegation.is_delegated(root):
        places.append("What the agent system that sent it over A2A kept, and the message and context ids that it gave.")
    for bridge in act.tx.rows("SELECT name, location, person FROM bridges ORDER BY name"):
        places.append(
            f"Files that people wrote in {bridge.location} (bridge {bridge.name}), and their version history."
        )
        if bridge.person:
            places.append(f"Attachments that were copied to the postbell/files folders in {bridge.location}.")
    sent_by = act.tx.column("SELECT schedule FROM scheduled WHERE seq = :seq", seq=root.seq)
    for schedule in act.tx.select(ScheduleRow, "ORDER BY id"):
        if schedule.id in sent_by or remains.edited(schedule, ("subject", "body"), reach.quotes.without_quotes):
            places.append(f"A schedule with its text, until `postbell schedule remove {schedule.id}`, and its tasks.")
    if store == "postgresql":
        places.append("PostgreSQL's write-ahead log, replicas and dumps, and its free space until `VACUUM FULL`.")
    return places
