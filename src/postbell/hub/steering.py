"""Replies and urgent mail reach a run that is under way, once each. They stay pending, so they are still rung for."""

from contextlib import suppress

from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.views import names_in
from postbell.hub.hub import Hub
from postbell.store.tables.mail import MessageRow
from postbell.store.tables.runs import RunRow
from postbell.wire.base import clip
from postbell.wire.errors import PostbellError
from postbell.wire.mail import PRIORITIES
from postbell.wire.steering import NewMail

_AT_ONCE = 5
_BODY_CHARS = 1500


async def new_mail(hub: Hub, caller: Caller) -> list[NewMail]:
    """Costs a main run one quick read, and any other session nothing."""
    if caller.kind == "main" and caller.run:
        with suppress(PostbellError):  # The call itself has had its effect, and must get its answer.
            if await hub.call(caller, _unseen):
                return await hub.call(caller, _show)
    return []


@reads(Capability.READ, name="new_mail", quick=True)
def _unseen(act: Act) -> list[int]:
    if (run := act.tx.get(RunRow, act.caller.run)) is None:
        return []
    unrung = act.tx.rows(
        "SELECT d.rank, d.seq FROM deliveries d WHERE d.recipient = :agent AND d.ring_at <= :now AND d.rings = 0 "
        "AND d.message NOT IN :known "
        "AND (d.rank = 0 OR (SELECT m.reply_to FROM messages m WHERE m.seq = d.seq) IS NOT NULL)",
        agent=run.agent,
        now=act.now,
        known=[*names_in(run.messages), *names_in(run.shown)] or [""],
    )
    return [seq for _, seq in sorted(unrung)[:_AT_ONCE]]


@writes(Capability.READ, name="new_mail", routine=True)
def _show(act: Act) -> list[NewMail]:
    run = act.tx.need(RunRow, act.caller.run)
    messages = [act.tx.need(MessageRow, seq) for seq in _unseen.run(act)]
    act.tx.update(run, shown=to_json([*names_in(run.shown), *(message.id for message in messages)]))
    return [
        NewMail(m.id, m.sender, m.origin, PRIORITIES[m.rank], m.reply_to, m.subject, clip(m.body, _BODY_CHARS))
        for m in messages
    ]
