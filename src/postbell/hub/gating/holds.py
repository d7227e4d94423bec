"""Telling people and agents what an outcome means for the work behind it. Each hears once, however much that is."""

from collections.abc import Iterable, Sequence
from typing import Any

from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.gating import approvals
from postbell.hub.mail import gates
from postbell.hub.mail.messages import get_message, hold_of
from postbell.hub.states import transitions
from postbell.hub.states.new_mail import hub_note
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip

CAUSES_TOLD = 3
"""Of those that hold one new task, how many get a note."""
_LISTED = 20
# As gates.SHUT for a sender's gates, but asking about deliveries once for each task, not once for each gate.
_STOPS = "g.recipient = '' AND g.active AND g.outcome <> 'met'"
_WAITS = f"m.seq = behind.seq AND ({gates.FIRST_UNSTARTED}) IS NOT NULL"
_BEHIND = (
    "WITH RECURSIVE behind(seq) AS ("
    f"SELECT g.seq FROM gates g WHERE g.target = :target AND g.outcome = 'broken' AND {_STOPS} UNION "
    f"SELECT g.seq FROM behind CROSS JOIN messages m CROSS JOIN gates g WHERE {_WAITS} AND g.target = m.id AND {_STOPS}"
    ") SELECT m.id, m.sender, m.subject, g.shared, g.target FROM behind CROSS JOIN messages m "
    f"LEFT JOIN gates g ON g.seq = m.seq AND g.recipient = '' AND g.target = :target WHERE {_WAITS} ORDER BY m.seq"
)


def behind(act: Act, target: str) -> dict[str, list[Any]]:
    """The tasks that `target` holds, directly or not, by who answers for their sender."""
    held: dict[str, list[Any]] = {}
    for task in act.tx.rows(_BEHIND, target=target):
        if sender := answerable_for(act, task.sender):
            held.setdefault(sender.name, []).append(task)
    return held


def tell(act: Act, target: str, held: dict[str, list[Any]] | None = None) -> None:
    """Something was lost. `held` is the part of `behind` whose senders have yet to hear; by default, all of it."""
    for name, tasks in (behind(act, target) if held is None else held).items():
        _note(act, act.tx.need(MemberRow, name), target, tasks)


def tell_of_all(act: Act, targets: Sequence[str]) -> None:
    """As `tell`, for many losses, most of which hold nothing."""
    holding = act.tx.column(
        "SELECT DISTINCT g.target FROM gates g CROSS JOIN deliveries d "
        f"WHERE g.target IN :targets AND g.outcome = 'broken' AND {gates.SHUT}",
        targets=[*targets],
    )
    for target in sorted(holding, key=targets.index):
        tell(act, target)


def causes_behind(act: Act, targets: Sequence[str]) -> set[str]:
    """What holds any of these, directly or not."""
    return {gate.target for gate in gates.upstream(act, targets) if gate.outcome == "broken"}


def tell_newcomer(act: Act, task: MessageRow) -> list[str]:
    """For a task that has just been sent or opened again. Returns what already holds it."""
    causes = sorted(causes_behind(act, [task.id]))
    tell_sender(act, task.sender, causes[:CAUSES_TOLD])
    return causes


def tell_sender(act: Act, name: str, causes: Iterable[str]) -> None:
    sender = answerable_for(act, name)
    for target in causes:
        if sender and (tasks := behind(act, target).get(sender.name)):
            _note(act, sender, target, tasks)


def warning(causes: Sequence[str]) -> str:
    """For whoever has just sent a task that these hold."""
    return (
        f"It is held, because {', '.join(causes[:5])} failed or was cancelled. "
        "Reopen that or `waive` it. To start however it ends, send with `--after-end` instead."
    )


def explanation(act: Act, target: str, tasks: Sequence[Any]) -> str:
    """What is held, and the ways out."""
    first = next((task.id for task in tasks if task.target), None)
    if of_a_person := approvals.requests(act, [target]):
        ways = [f"ask again with `postbell reopen {target}`"]
    else:
        ways = [f"`postbell reopen {target}` or `postbell reassign {target} NAME`"] if get_message(act, target) else []
    if first:
        who = "a person can " if of_a_person else ""
        ways.append(f'{who}go on without it with `postbell waive {first} --on {target} --reason "…"`')
    ways.append(f"give up with `postbell cancel {first or tasks[0].id}`")
    return f"Held until {target} is done:\n\n{_listed(tasks)}\n\nThe ways out: {'; '.join(ways)}."


def recall(act: Act, target: MessageRow) -> None:
    """Finished work was reopened, and some of what was built on it has already started."""
    started = act.tx.rows(
        "SELECT m.id, m.sender, m.subject, d.recipient, d.closed_at FROM gates g CROSS JOIN deliveries d "
        "CROSS JOIN messages m WHERE g.target = :target AND g.active AND g.recipient = '' AND d.seq = g.seq "
        "AND d.started AND (d.closed_at IS NULL OR d.state || '' = 'done') AND m.seq = g.seq ORDER BY g.seq",
        target=target.id,
    )
    concerned: dict[str, dict[str, Any]] = {}
    for task in started:
        for name in (task.sender, *([] if task.closed_at else [task.recipient])):
            if member := answerable_for(act, name):
                concerned.setdefault(member.name, {})[task.id] = task
    for name, tasks in concerned.items():
        body = (
            f"{act.caller.member} reopened {target.id}, so its result may change. "
            f"This work had already started from it, and was not stopped:\n\n{_listed([*tasks.values()])}"
        )
        hub_note(act, act.tx.need(MemberRow, name), f"Reopened: {target.id}, which other work follows", body)


def _note(act: Act, sender: MemberRow, target: str, tasks: Sequence[Any]) -> None:
    """One that is still unread is replaced, and its reader is not disturbed again."""
    unread = act.tx.select(
        DeliveryRow,
        "WHERE about = :hold AND closed_at IS NULL AND recipient = :to",
        hold=hold_of(target),
        to=sender.name,
    )
    for note in unread:
        transitions.withdraw(act, note, f"A newer note lists all that {target} holds.")
    others = f" and {len(tasks) - 1} more" if len(tasks) > 1 else ""
    cause = gates.ending(act, target, shared=any(task.shared for task in tasks))
    body = f"This work waits for {cause}\n\n{explanation(act, target, tasks)}"
    subject = f"Held: {clip(tasks[0].subject, 200)}{others}"
    parent = get_message(act, tasks[0].id)
    hub_note(act, sender, subject, body, parent=parent, about=hold_of(target), announce=not unread)


def _listed(tasks: Sequence[Any]) -> str:
    lines = [f'- {task.id} "{clip(task.subject, 80)}"' for task in tasks[:_LISTED]]
    return "\n".join(lines + [f"- and {len(tasks) - _LISTED} more"] * (len(tasks) > _LISTED))
