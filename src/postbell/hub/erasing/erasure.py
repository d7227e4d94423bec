"""An admin erases a message. Readers find what holds its text, and the writer changes that in small steps."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.operation import Act, reads, required_text, writes
from postbell.hub.erasing import beyond, remains
from postbell.hub.erasing import reach as reaching
from postbell.hub.erasing.reach import Reach
from postbell.hub.erasing.sealed import Eraser, Work
from postbell.hub.hub import Hub
from postbell.hub.mail.messages import deliveries_of, find_message, is_erased
from postbell.hub.runs import runners
from postbell.hub.work import directing, schedules
from postbell.store.tables.mail import MessageRow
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
def _step(act: Act, request: Erase, *, work: Work) -> object:
    """It is given the request so that a live token in the reason is refused."""
    return work(act)


async def erase(hub: Hub, caller: Caller, message_id: str, request: Erase) -> Erasure:
    """Safe to repeat, which also finishes one that broke off. The answer lists no backups: the hub knows no home."""
    began = hub.clock()
    root, reach, checksums = await hub.call(caller, survey, message_id)
    reason = required_text(request.reason, "Say why it is erased, in `reason`. The audit keeps that for ever.")
    grounds = {"reason": reach.quotes.without_secrets(reason)}

    async def write(work: Work) -> object:
        return await hub.call(caller, _step, request, work=work)

    for schedule in (removed := await hub.read_unchecked(reaching.schedules_of, root)):
        await write(partial(schedules.remove_schedule.run, schedule_id=schedule))
    await write(partial(_drop_branches, reach=reach, root=root))
    changed = await carry_out(hub, Eraser(reach, grounds), write)
    blanked_at = hub.clock()
    # Only now, so that the notices of the cancellation have nothing to quote.
    cancelled = []
    for name in await hub.read_unchecked(_left_without_a_task, root):
        with suppress(Conflict):  # It has just been closed, or is landing.
            why = Direct(name, "An admin erased it. Send a new task if the work is still wanted.")
            await write(partial(directing.cancel.run, message_id=root.id, request=why))
            cancelled.append(name)
    late = await hub.read_unchecked(reaching.of_stragglers, reach, root, began, blanked_at)
    changed |= await carry_out(hub, Eraser(late, grounds), write)
    return Erasure(
        id=root.id,
        erased=[*reach.whole.values()],
        trimmed=[id for seq, id in (reach.quoting | late.quoting).items() if seq in changed - reach.whole.keys()],
        cancelled_for=cancelled,
        files=len(checksums),
        schedules=removed,
        also_in=await hub.read_unchecked(reaching.elsewhere, reach, root, removed, checksums),
        backups=[],
        out_of_reach=await hub.read_unchecked(beyond.places, reach, root, hub.store_name),
        purged=await purge(hub, time.monotonic() + _PURGE_WAIT_SECS),
    )


async def carry_out(hub: Hub, eraser: Eraser, write: Callable[[Work], Awaitable[Any]]) -> set[int]:
    """Returns the messages that had something to lose. The root is the oldest of `whole`, and so comes last."""
    reach, changed = eraser.reach, set[int]()
    for work in await hub.read_unchecked(lambda act: [*remains.steps(act, reach), *eraser.of_other_events(act)]):
        await write(work)
    for seq in (*reach.quoting, *sorted(reach.whole, reverse=True)):
        for work in await hub.read_unchecked(eraser.of_message, seq):
            if reach.root and seq == reach.root.seq and seq in reach.whole:
                whole, edited = await write(partial(_with_newcomers, work=work, eraser=eraser))
                reach.whole |= whole
                changed |= edited
            else:
                await write(work)
            changed.add(seq)
    return changed


def _with_newcomers(act: Act, *, work: Work, eraser: Eraser) -> tuple[dict[int, str], set[int]]:
    """Once the root has lost a text, no repeat could recognise it. So what has quoted it meanwhile goes with it.

    Returns the newcomers that went whole, and all that changed. Until this commits, their numbers may go to other mail.
    """
    work(act)
    assert eraser.reach.root
    root = act.tx.need(MessageRow, eraser.reach.root.seq)
    late = reaching.of_newcomers(act, eraser.reach, root)
    if not (late.whole or late.quoting or late.runs):
        return {}, set()
    catching_up, changed = Eraser(late, eraser.grounds), set[int]()
    for step in (*remains.steps_for_newcomers(act, late), *catching_up.of_other_events(act)):
        step(act)
    for seq in (*late.quoting, *late.whole):
        for step in catching_up.of_message(act, seq) if seq != root.seq or is_erased(root) else ():
            step(act)
            changed.add(seq)
    return late.whole, changed


async def purge(hub: Hub, deadline: float = float("inf")) -> bool:
    """Take what was erased out of the store's files. False if that is not done yet."""
    if (covered := await hub.read_unchecked(remains.unpurged)) is None:
        return True
    while await hub.write_unchecked(remains.drop_a_blob):
        pass
    if purged := await hub.purge_store(deadline):
        await hub.write_unchecked(remains.note_purge, covered)
    return purged


def _goes_on(act: Act, root: MessageRow) -> bool:
    """An open goal's work is in its parts."""
    is_goal = act.tx.value("SELECT 1 FROM gates WHERE seq = :seq AND kind = 'part'", seq=root.seq)
    return bool(is_goal) and any(delivery.closed_at is None for delivery in deliveries_of(act, root.seq))


def _drop_branches(act: Act, *, reach: Reach, root: MessageRow) -> None:
    """A reviewer's clone goes by the id of its review."""
    if not _goes_on(act, root):
        for id in act.tx.column("SELECT id FROM messages WHERE seq IN :seqs AND kind = 'task'", seqs=[*reach.whole]):
            runners.drop_work_on(act, id)


def _left_without_a_task(act: Act, root: MessageRow) -> list[str]:
    """Nobody can do a task that has no text."""
    if root.kind != "task" or _goes_on(act, root):
        return []
    return [delivery.recipient for delivery in deliveries_of(act, root.seq) if delivery.closed_at is None]
