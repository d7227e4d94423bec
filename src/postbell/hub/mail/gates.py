"""What a task waits for. Each gate stores how its target stands, so judging a task reads only its own gates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from postbell.hub.core.ids import JOB_PREFIX, fold_id
from postbell.hub.core.operation import Act, to_json
from postbell.hub.mail.messages import find_message, may_view
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.transaction import draft
from postbell.wire.base import abridge
from postbell.wire.errors import Conflict, NotFound

EVERY_RECIPIENT = ""
UNASKED = "@"
"""How the target of an approval starts until its person, whose name follows, has been asked."""

SHUT = (
    "d.seq = g.seq AND g.active AND g.outcome <> 'met' AND d.closed_at IS NULL "
    "AND (g.recipient = d.recipient OR (g.recipient = '' AND NOT d.started))"
)
"""SQL: the gate `g` keeps the delivery `d` waiting."""
FIRST_UNSTARTED = (
    "SELECT d.recipient FROM deliveries d WHERE d.seq = m.seq AND d.closed_at IS NULL AND NOT d.started "
    "ORDER BY d.recipient LIMIT 1"
)
"""SQL: a recipient of the message `m` whom its sender's gates can still keep waiting."""


class Standing(NamedTuple):
    """Of a message or job. One with several recipients can be `lost` before it has `ended`."""

    ended: bool
    lost: bool

    def outcome(self, kind: str) -> str:
        if self.lost and kind != "after_end":
            return "broken"
        return "met" if self.ended else "open"


def drafted(act: Act, kinds: dict[str, str], recipient: str = EVERY_RECIPIENT) -> list[GateRow]:
    """Gates on the targets that the caller names, each of the kind that it maps to. Their `seq` is left to fill."""
    # One query settles the usual case: the caller is an admin, or sent the message.
    senders = act.tx.rows("SELECT id, sender FROM messages WHERE id IN :ids", ids=[*kinds])
    known = {row.id for row in senders if act.caller.admin or row.sender == act.caller.member}
    shared = {target: target in known or may_know(act, target) for target in kinds}
    found = standings(act, [*kinds])
    return [
        draft(
            GateRow,
            seq=0,
            recipient=recipient,
            target=target,
            kind=kind,
            outcome=found[target].outcome(kind),
            shared=shared[target],
        )
        for target, kind in kinds.items()
    ]


def on_new_task(target: str, kind: str) -> GateRow:
    """As `drafted`, for a task that the caller has sent in this very request."""
    return draft(GateRow, seq=0, recipient=EVERY_RECIPIENT, target=target, kind=kind, outcome="open", shared=True)


def named(targets: Sequence[str], kind: str) -> dict[str, str]:
    return dict.fromkeys(map(fold_id, targets), kind)


def standings(act: Act, targets: Sequence[str]) -> dict[str, Standing]:
    """A message's deliveries are followed through reassignment."""
    found = dict.fromkeys(targets, Standing(ended=True, lost=False))
    for target in targets:
        if target.startswith(JOB_PREFIX):
            status = act.tx.need(JobRow, target).status
            found[target] = Standing(status != "running", status not in ("running", "completed"))
    unfinished = act.tx.rows(
        "SELECT m.id, count(*) AS total, count(d.closed_at) AS lost FROM messages m CROSS JOIN deliveries d "
        "WHERE m.id IN :ids AND d.seq = m.seq AND d.reassigned_to IS NULL AND d.state || '' <> 'done' GROUP BY m.id",
        ids=[*targets],
    )
    return found | {row.id: Standing(row.total == row.lost, row.lost > 0) for row in unfinished}


def refresh(act: Act, *targets: str) -> None:
    """Messages or jobs have closed or opened. `releasing.settle` then moves the tasks behind the gates that changed."""
    if not act.tx.value("SELECT 1 FROM gates WHERE target IN :targets LIMIT 1", targets=[*targets]):
        return
    found = standings(act, targets)
    outcome = "CASE WHEN kind = 'after_end' THEN :any_end ELSE :success END"
    for standing in {*found.values()}:
        act.tx.execute(
            f"UPDATE gates SET outcome = {outcome}, unsettled = (unsettled OR active) "
            f"WHERE target IN :targets AND outcome <> {outcome}",
            targets=[target for target in found if found[target] == standing],
            any_end=standing.outcome("after_end"),
            success=standing.outcome("after"),
        )


def of_task(act: Act, seq: int) -> list[GateRow]:
    return act.tx.select(GateRow, "WHERE seq = :seq ORDER BY target", seq=seq)


def shut(gates: Sequence[GateRow], recipient: str, *, started: bool) -> list[GateRow]:
    """As SHUT. The sender's gates say when work may start, so they no longer stop work that has."""
    whose = (recipient,) if started else (recipient, EVERY_RECIPIENT)
    return [gate for gate in gates if gate.active and gate.outcome != "met" and gate.recipient in whose]


def unfinished_parts(gates: Sequence[GateRow]) -> list[GateRow]:
    """These stop a goal's `done` whether or not it has started."""
    return [gate for gate in gates if gate.kind == "part" and gate.active and gate.outcome != "met"]


def goal_of(act: Act, part_id: str, *, active: bool = False) -> MessageRow | None:
    """With `active`, only a goal that has not waived the part."""
    gate = f"SELECT seq FROM gates WHERE target = :id AND kind = 'part' {'AND active' * active}"
    seq = act.tx.value(gate, id=part_id)
    return act.tx.get(MessageRow, seq) if seq else None


def has_parts(act: Act, seq: int) -> bool:
    return bool(act.tx.value("SELECT 1 FROM gates WHERE seq = :seq AND kind = 'part' LIMIT 1", seq=seq))


def blocking(act: Act, gates: Sequence[GateRow]) -> dict[str, Any]:
    """The columns of a delivery that starts behind these gates, which are shut. Empty if there are none."""
    if not gates:
        return {}
    broken = [gate for gate in gates if gate.outcome == "broken"]
    targets = [gate.target for gate in gates if not gate.target.startswith(UNASKED)]
    if broken:
        reason = f"Held: it waits for {ending(act, broken[0].target, shared=broken[0].shared)}"
    elif all(gate.kind == "part" for gate in gates):
        reason = f"It waits for its parts, of which {len(gates)} {'is' if len(gates) == 1 else 'are'} open."
    elif [gate.kind for gate in gates] == ["review"]:
        reason = f"In review: see {gates[0].target}."
    elif [gate.kind for gate in gates] == ["approve"]:
        reason = f"It starts once it is approved: see {gates[0].target}."
    else:
        reason = f"It starts after {', '.join(targets)}."
    held_by = to_json([gate.target for gate in broken])
    return {"state": "blocked", "waiting_on": to_json(targets), "held_by": held_by, "reason": reason}


def ending(act: Act, target: str, *, shared: bool) -> str:
    """The end of a sentence about something that was lost."""
    if target.startswith(JOB_PREFIX):
        return f"{target}, which ended as {act.tx.need(JobRow, target).status}."
    lost = act.tx.rows(
        "SELECT d.closed_by, d.state, d.reason FROM messages m CROSS JOIN deliveries d WHERE m.id = :id "
        "AND d.seq = m.seq AND d.reassigned_to IS NULL AND d.state || '' IN ('failed', 'cancelled') LIMIT 1",
        id=target,
    )[0]
    why = f": {abridge(lost.reason, 1000)}" if shared and lost.reason else "."
    return f"{target}, which {lost.closed_by} marked {lost.state}{why}"


def refuse_cycle(act: Act, delivery: DeliveryRow, targets: Sequence[str]) -> None:
    if leads_to(act, targets, delivery.message):
        raise Conflict(
            f"{delivery.message} cannot wait for that: it would end up waiting for itself. "
            "Block on something else, or fail one of the tasks.",
            "dependency_cycle",
        )


def leads_to(act: Act, targets: Sequence[str], message_id: str) -> bool:
    """Whether waiting for these is waiting for that message."""
    return message_id in targets or any(gate.target == message_id for gate in upstream(act, targets, all_parts=True))


def upstream(act: Act, targets: Sequence[str], *, all_parts: bool = False) -> list[Any]:
    """The `target` and `outcome` of every shut gate that these wait behind, directly or not.

    With `all_parts`, also those on the parts of goals that have started.
    """
    if not targets:
        return []
    # `waiter` settles the usual case once for each task, which may have hundreds of gates.
    still_shut = (
        f"LEFT JOIN deliveries waiter ON waiter.seq = m.seq AND waiter.recipient = ({FIRST_UNSTARTED}) "
        "CROSS JOIN gates g WHERE g.seq = m.seq AND g.active AND g.outcome <> 'met' AND CASE "
        f"WHEN g.kind = 'part' AND {'TRUE' if all_parts else 'FALSE'} THEN TRUE WHEN g.recipient = '' "
        f"THEN waiter.seq IS NOT NULL ELSE EXISTS (SELECT 1 FROM deliveries d WHERE {SHUT}) END"
    )
    return act.tx.rows(
        "WITH RECURSIVE ahead(target, outcome) AS ("
        f"SELECT g.target, g.outcome FROM messages m {still_shut} AND m.id IN :ids UNION "
        f"SELECT g.target, g.outcome FROM ahead CROSS JOIN messages m {still_shut} AND m.id = ahead.target"
        ") SELECT target, outcome FROM ahead",
        ids=[*targets],
    )


def may_know(act: Act, target: str) -> bool:
    if not target.startswith(JOB_PREFIX):
        return may_view(act, find_message(act, target))
    if (job := act.tx.get(JobRow, target)) is None:
        raise NotFound(f"There is no job {target!r}. `postbell job check --all` lists them.", "unknown_job")
    return act.caller.admin or job.member == act.caller.member
