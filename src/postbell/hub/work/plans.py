"""A plan is many sends in one transaction: a goal's parts, which may wait for one another."""

import difflib
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec import structs

from postbell.hub.core import portions
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import JOB_PREFIX, fold_id
from postbell.hub.core.operation import Act, writes
from postbell.hub.core.views import when
from postbell.hub.gating import approvals, goals, holds, releasing, reviewers
from postbell.hub.mail import gates
from postbell.hub.states.new_mail import store_message
from postbell.hub.waking import seats
from postbell.hub.work import sending
from postbell.store.tables.mail import GateRow, MessageRow
from postbell.store.transaction import changed
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.mail import Send
from postbell.wire.plans import Plan, Planned, PlanTask, naming

_MAX_WARNINGS = 20
_MAX_RECIPIENTS = 300


@writes(Capability.DIRECT)
def plan(act: Act, request: Plan) -> Planned:
    """A dry run does all of it and takes it back, so it refuses exactly what a real one would."""
    adding = sum(1 if isinstance(task.to, str) else len(task.to) for task in request.tasks)
    if adding > _MAX_RECIPIENTS:
        raise Invalid(
            f"This plan's tasks have {adding:,} recipients in all, and can have {_MAX_RECIPIENTS}. "
            "Split it, or send to a pool if one member should do each task. Nothing was sent."
        )
    goal = goals.to_join(act, request.part_of, adding=adding) if request.part_of else None
    if goal is None and not (request.subject or "").strip():
        raise Invalid("A plan needs a `subject` for its goal, or `part_of` to join a goal. Nothing was sent.")
    tasks = _by_key(act, request.tasks)
    order = _order(tasks)
    ids: dict[str, str] = {}
    batch = _Batch(act, tasks, goal)
    for key in (key for step in order for key in step):
        parts = [ids[other] for other, task in tasks.items() if task.part_of == key]
        with naming(key):
            message = batch.send(_as_send(act, request, tasks[key], ids), parts, f"Task {key!r}")
        ids[key] = message.id
    if goal is None:
        own: dict[str, Any] = _fields(act, request) | {"review": []}
        own["to"] = own["to"] or [act.caller.member]
        parts = [ids[key] for key, task in tasks.items() if task.part_of is None]
        goal = batch.send(Send(**own), parts, "The goal")
    else:
        goals.hand_down(act, goal)
    warnings = batch.finish()
    if request.dry_run:
        act.tx.undo()
        return Planned(goal.id if request.part_of else None, {}, order, warnings)
    return Planned(goal.id, {key: ids[key] for key in tasks}, order, warnings)


def _by_key(act: Act, listed: list[PlanTask]) -> dict[str, PlanTask]:
    tasks: dict[str, PlanTask] = {}
    for task in listed:
        with naming(task.key):
            if tasks.setdefault(task.key, task) is not task:
                raise Invalid("Two tasks have this key. Give each its own.", "duplicate_key")
    names = {fold_id(name) for task in listed for name in _outside(task, tasks)}
    stored = {*act.tx.column("SELECT id FROM messages WHERE id IN :ids", ids=[*names])}
    for task in listed:
        with naming(task.key):
            if task.part_of is not None and task.part_of not in tasks:
                raise _unknown("part_of", task.part_of, tasks)
            for name in _outside(task, tasks):
                if fold_id(name).startswith(JOB_PREFIX):
                    gates.may_know(act, fold_id(name))
                elif fold_id(name) not in stored:
                    raise _unknown("after" if name in task.after else "after_end", name, tasks)
    return tasks


def _outside(task: PlanTask, tasks: dict[str, PlanTask]) -> list[str]:
    return [name for name in (*task.after, *task.after_end) if name not in tasks]


def _unknown(field: str, name: str, tasks: dict[str, PlanTask]) -> Invalid:
    near = difflib.get_close_matches(name.lower(), tasks, n=1)
    advice = f"Did you mean {near[0]!r}?" if near else "Add that task, or correct the name."
    return Invalid(f"`{field}` names {name!r}, and no task of this plan has that key. {advice}", "unknown_key")


def _order(tasks: dict[str, PlanTask]) -> list[list[str]]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for key, task in tasks.items():
        sorter.add(key, *(name for name in (*task.after, *task.after_end) if name in tasks))
        if task.part_of:
            sorter.add(task.part_of, key)
    try:
        sorter.prepare()
    except CycleError as error:
        ring = error.args[1][::-1]
        with naming(ring[0]):
            raise Conflict(f"It would wait for itself: {' after '.join(ring)}.", "dependency_cycle") from None
    steps = []
    while ready := {*sorter.get_ready()}:
        steps.append([key for key in tasks if key in ready])
        sorter.done(*ready)
    return steps


def _as_send(act: Act, request: Plan, task: PlanTask, ids: dict[str, str]) -> Send:
    fields: dict[str, Any] = _fields(act, task) | {
        "kind": task.kind or "task",
        "priority": task.priority or request.priority,
        "review": request.reviewers_of(task),
        "after": [ids.get(name, name) for name in task.after],
        "after_end": [ids.get(name, name) for name in task.after_end],
        "part_of": None if task.part_of else request.part_of,
    }
    if fields["kind"] != "task":
        raise Invalid("A plan holds only tasks. Send the note by itself.")
    return Send(**fields)


def _fields(act: Act, written: Plan | PlanTask) -> dict[str, Any]:
    """Those that it shares with a Send, as a Send has them."""
    fields = {name: value for name, value in structs.asdict(written).items() if name in Send.__struct_fields__}
    for name in ("due", "at"):
        if isinstance(fields.get(name), int | float):
            fields[name] = when(act.now + fields[name])
    return fields | {"to": [written.to] if isinstance(written.to, str) else written.to}


class _Batch:
    """The sends of one plan. What they have in common is read once, since a query would flush the waiting inserts."""

    def __init__(self, act: Act, tasks: dict[str, PlanTask], goal: MessageRow | None) -> None:
        self._act, self._goal = act, goal
        self._outside = self._gates_on_other_work(tasks)
        unmet = [*{gate.target for gate in self._outside.values() if gate.outcome != "met"}]
        held = holds.causes_behind(act, unmet)
        self._causes = {target: holds.causes_behind(act, [target]) if held else set() for target in unmet}
        self._inherited = cache(partial(reviewers.of_open_work, act))
        self._room = portions.ROOM
        self._to_tell: list[str] = []
        self._addressed = {act.caller.member}
        self._warnings: list[str] = []

    def send(self, request: Send, parts: list[str], label: str) -> MessageRow:
        """As `sending.submit`."""
        act = self._act
        parent, recipients = sending.envelope(act, request)
        kinds = sending.awaited(request) | gates.named(parts, "part")
        behind = [self._outside.get(pair) or gates.on_new_task(*pair) for pair in kinds.items()]
        causes = {gate.target for gate in behind if gate.outcome == "broken"}
        causes.update(*(self._causes[gate.target] for gate in behind if gate.outcome != "met"))
        if request.approve:
            behind.append(changed(approvals.drafted(act, request.approve), unsettled=True))
        review = reviewers.for_new_task(act, request.review, recipients, self._inherited)
        message = store_message(act, request, recipients, parent=parent, behind=behind)
        reviewers.keep(act, message.seq, review)
        if self._goal and request.part_of:
            goals.join(act, self._goal, message)
        if request.approve and self._room > 0:  # The sweep asks for the rest.
            self._room -= 2 * portions.MOVE
            releasing.settle_task(act, message.seq)
        self._causes[message.id] = causes
        if causes:
            self._to_tell += sorted(causes)[: holds.CAUSES_TOLD]
            self._warnings.append(f"{label}: {holds.warning(sorted(causes))}")
        self._warnings += [f"{label}: {each}" for each in sending.as_a_reply(act, request, message, parent, recipients)]
        for member in recipients:
            if member.name == act.caller.member:
                self._inherited.cache_clear()
            elif member.name not in self._addressed:
                self._addressed.add(member.name)
                self._warnings += filter(None, [seats.why_unwakeable(act, member, "task")])
        return message

    def finish(self) -> list[str]:
        """Returns the warnings."""
        holds.tell_sender(self._act, self._act.caller.member, dict.fromkeys(self._to_tell))
        return self._warnings[:_MAX_WARNINGS]

    def _gates_on_other_work(self, tasks: dict[str, PlanTask]) -> dict[tuple[str, str], GateRow]:
        found: dict[tuple[str, str], GateRow] = {}
        for kind in ("after", "after_end"):
            if names := [name for task in tasks.values() for name in getattr(task, kind) if name not in tasks]:
                found |= {(gate.target, kind): gate for gate in gates.drafted(self._act, gates.named(names, kind))}
        unmet = [gate.target for gate in found.values() if gate.outcome != "met"]
        if self._goal and gates.leads_to(self._act, unmet, self._goal.id):
            for key, task in tasks.items():
                with naming(key):
                    kinds = sending.awaited(Send(after=task.after, after_end=task.after_end))
                    goals.refuse_cycle(self._act, self._goal, [found[pair] for pair in kinds.items() if pair in found])
        return found
