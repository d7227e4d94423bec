"""What a blocked delivery waits for: messages and jobs."""

from collections.abc import Sequence
from typing import NamedTuple

from postbell.hub.ids import JOB_PREFIX, fold_id
from postbell.hub.messages import deliveries_of, find_message, is_party
from postbell.hub.operation import Act
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import DeliveryRow, DependencyRow
from postbell.wire.base import clip
from postbell.wire.errors import Conflict, NotFound


class Standing(NamedTuple):
    """Of some dependencies: those still open, and why one can never be met, if so."""

    open: list[str]
    broken: str | None


def checked(act: Act, targets: Sequence[str]) -> list[str]:
    ids = [*dict.fromkeys(map(fold_id, targets))]
    for target in ids:
        if not target.startswith(JOB_PREFIX):
            find_message(act, target)
        elif act.tx.get(JobRow, target) is None:
            raise NotFound(f"There is no job {target!r}. `postbell job check --all` lists them.", "unknown_job")
    return ids


def standing(act: Act, targets: Sequence[str], waiter: DeliveryRow) -> Standing:
    still_open, broken = [], None
    for target in targets:
        if target.startswith(JOB_PREFIX):
            status = act.tx.need(JobRow, target).status
            if status == "running":
                still_open.append(target)
            elif status != "completed":
                broken = f"It waited for {target}, which ended as {status}."
            continue
        message = find_message(act, target)
        final = [delivery for delivery in deliveries_of(act, message.seq) if delivery.reassigned_to is None]
        if lost := next((delivery for delivery in final if delivery.state in ("failed", "cancelled")), None):
            may_know = is_party(act, waiter.recipient, message) or is_party(act, waiter.sender, message)
            why = f": {clip(lost.reason, 1000)}" if may_know and lost.reason else "."
            broken = f"It waited for {target}, which {lost.closed_by} marked {lost.state}{why}"
        elif any(delivery.closed_at is None for delivery in final):
            still_open.append(target)
    return Standing(still_open, broken)


def refuse_cycle(act: Act, message_id: str, targets: Sequence[str]) -> None:
    seen: set[str] = set()
    frontier = [*targets]
    while frontier:
        if message_id in frontier:
            raise Conflict(
                f"{message_id} cannot wait for that: it would end up waiting for itself. "
                "Block on something else, or fail one of the tasks.",
                "dependency_cycle",
            )
        seen.update(frontier)
        further = "SELECT DISTINCT target FROM dependencies JOIN messages USING (seq) WHERE messages.id IN :ids"
        frontier = [target for target in act.tx.column(further, ids=frontier) if target not in seen]


def link(act: Act, waiter: DeliveryRow, targets: Sequence[str]) -> None:
    for target in targets:
        act.tx.insert(DependencyRow, target=target, seq=waiter.seq, recipient=waiter.recipient)


def unlink(act: Act, waiter: DeliveryRow) -> None:
    act.tx.execute("DELETE FROM dependencies WHERE seq = :seq AND recipient = :to", seq=waiter.seq, to=waiter.recipient)


def waiting_for(act: Act, target: str) -> list[DeliveryRow]:
    return act.tx.select(DeliveryRow, "JOIN dependencies USING (seq, recipient) WHERE target = :target", target=target)
