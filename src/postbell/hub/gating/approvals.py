"""What is asked of a person. Only a person grants or waives it, and nothing else counts as a yes."""

from typing import Any

from postbell.hub.core.members import OWNER, active_member, answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.core.views import attachments_in
from postbell.hub.mail import gates
from postbell.hub.states import transitions
from postbell.hub.states.new_mail import store_message
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.transaction import changed, draft
from postbell.wire.base import MAX_SUBJECT_CHARS, clip
from postbell.wire.errors import Conflict, Forbidden, Invalid
from postbell.wire.mail import OPEN_STATES, PRIORITIES, Send

_QUOTED_CHARS = 100_000
_AWAITED = f"SELECT 1 FROM gates g CROSS JOIN deliveries d WHERE g.target = :target AND {gates.SHUT} LIMIT 1"
_OF_PEOPLE = (
    "SELECT m.id, d.seq, d.recipient, d.sender, d.state, d.reason FROM messages m CROSS JOIN deliveries d "
    "CROSS JOIN members p WHERE m.id IN :ids AND d.seq = m.seq AND p.name = d.recipient AND p.kind = 'human' "
    "AND d.kind = 'task' AND d.reassigned_to IS NULL"
)


def drafted(act: Act, name: str) -> GateRow:
    """The gate of `approve`."""
    if (person := active_member(act, name)).kind != "human":
        raise Invalid(f"Only a person can approve, and {person.name} is not one. To wait for an agent, use `after`.")
    target = gates.UNASKED + person.name
    return draft(GateRow, seq=0, recipient="", target=target, kind="approve", outcome="open", person=person.name)


def keep_in_step(act: Act, seq: int) -> None:
    """The person is asked when all else is ready, and asked again if it is done again: a yes is to those results."""
    own = gates.of_task(act, seq)
    if (approval := next((gate for gate in own if gate.kind == "approve" and gate.active), None)) is None:
        return
    others = [gate for gate in own if gate.recipient == gates.EVERY_RECIPIENT and gate.kind not in ("approve", "part")]
    if not gates.shut(others, "", started=False):
        if approval.target.startswith(gates.UNASKED):
            _ask(act, approval, others)
    elif approval.outcome != "broken":
        _forget(act, approval, "What it follows from is being done again.")


def ask_again(act: Act, task: DeliveryRow) -> None:
    """Before a new attempt. A yes is to one act on the results that were shown, so if either is past, it is spent."""
    for approval in act.tx.select(GateRow, "WHERE seq = :seq AND kind = 'approve'", seq=task.seq):
        if task.state == "done" or (approval.active and approval.outcome == "met" and _is_outdated(act, approval)):
            _forget(act, approval, "It is asked for again.")


def withdraw_requests(act: Act, *tasks: DeliveryRow) -> None:
    """These have closed, so nobody should still be asked about them."""
    asking = "SELECT seq FROM gates WHERE seq IN :seqs AND outcome = 'open' AND kind IN ('approve', 'on')"
    seqs = {*act.tx.column(asking, seqs=[task.seq for task in tasks])}
    for task in tasks:
        for gate in gates.of_task(act, task.seq) if task.seq in seqs else ():
            is_its_own = gate.kind == "approve" or (gate.kind, gate.recipient) == ("on", task.recipient)
            if gate.outcome == "open" and is_its_own:
                withdraw_request(act, gate, f"{task.message}, which this was asked for, is {task.state}.")


def withdraw_request(act: Act, gate: GateRow, reason: str) -> None:
    """Unless other work still waits for it, or it is somebody else's request."""
    if act.tx.value(_AWAITED, target=gate.target):
        return
    if gate.kind != "approve":
        askers = act.tx.column("SELECT recipient FROM deliveries WHERE seq = :seq", seq=gate.seq)
        if any(request.sender in askers for request in requests(act, [gate.target])):
            _cancel(act, gate.target, reason)
    elif gate.waived_by:
        _cancel(act, gate.target, reason)
    else:
        _forget(act, gate, reason)


def requests(act: Act, targets: list[str]) -> list[Any]:
    """The deliveries of these that are tasks for a person."""
    return act.tx.rows(_OF_PEOPLE, ids=targets) if targets else []


def still_unanswered(act: Act, request: MessageRow) -> list[str]:
    """A warning for a person who replies "yes" or "no" to a request that work is waiting for."""
    own = (each for each in requests(act, [request.id]) if each.recipient == act.caller.member)
    if not (any(each.state in OPEN_STATES for each in own) and act.tx.value(_AWAITED, target=request.id)):
        return []
    return [
        f"A reply neither grants nor refuses {request.id}, and work still waits for it. "
        f"Say yes with `postbell done {request.id} --summary yes`, or no with `postbell fail {request.id} --reason …`."
    ]


def withheld(act: Act, own: list[GateRow], recipient: str) -> Any | None:
    """A request that this recipient blocked on, and that was neither granted, nor waived, nor granted anew."""
    blocked_on = {
        gate.target: gate for gate in own if (gate.kind, gate.recipient, gate.waived_by) == ("on", recipient, None)
    }
    asked = requests(act, [*blocked_on])
    granted = [request for request in asked if request.state == "done" and blocked_on[request.id].shared]
    for request in sorted(asked, key=lambda request: -request.seq):
        if request.state == "done":
            continue
        endings = _endings(act, request)
        since = max(endings.values(), default=None)
        renewed = [new for new in granted if since and new.seq > since]
        if not any(new.recipient == request.recipient or "fail" not in endings for new in renewed):
            return request if blocked_on[request.id].shared else request._replace(reason=None)
    return None


def refusal(request: Any) -> str | None:
    """A withheld request that has ended, in words."""
    if request.state == "failed":
        return f"{request.recipient} refused {request.id}" + (f": {request.reason}" if request.reason else ".")
    if request.state == "cancelled":
        return f"{request.id} was cancelled before {request.recipient} granted it."
    return None


def require_granted(act: Act, own: list[GateRow], delivery: DeliveryRow) -> None:
    if act.tx.need(MemberRow, delivery.recipient).kind == "human":
        return
    if (request := withheld(act, own, delivery.recipient)) is None:
        return
    task = delivery.message
    if said := refusal(request):
        raise Conflict(
            f"{task} cannot be marked done. Use `fail`, or send {request.recipient} a new request and `block` on it. "
            f"Only a person can waive the last one. {clip(said, 1000)}",
            "not_granted",
        )
    raise Conflict(
        f"{task} cannot be marked done while {request.recipient} has not answered {request.id}. "
        f"Wait with `postbell block {task} --on {request.id}`, or use `fail`.",
        "not_granted",
    )


def require_may_pass(act: Act, request: DeliveryRow, to: MemberRow) -> None:
    """Reassigning must not turn a person's answer into anyone else's."""
    if request.kind != "task" or act.tx.need(MemberRow, request.recipient).kind != "human":
        return
    by_person = act.tx.need(MemberRow, act.caller.member).kind == "human"
    if not by_person and "fail" in _endings(act, request):
        raise Forbidden(
            f"{request.recipient} refused {request.message}, so only a person can pass it on. "
            f"Send {request.recipient} a new request, or `fail` the work that needs it.",
            "asked_of_a_person",
        )
    approves = "SELECT 1 FROM gates WHERE target = :id AND kind = 'approve' LIMIT 1"
    if to.kind != "human" and (not by_person or act.tx.value(approves, id=request.message)):
        raise _only_a_person(request, to)


def require_not_awaited(act: Act, request: DeliveryRow, to: MemberRow) -> None:
    """Before a person hands a task to an agent: not if other work takes its `done` for a person's yes."""
    awaits = "SELECT 1 FROM gates WHERE target = :id AND kind IN ('approve', 'on', 'review') LIMIT 1"
    if act.tx.value(awaits, id=request.message):
        raise _only_a_person(request, to)


def _only_a_person(request: DeliveryRow, to: MemberRow) -> Forbidden:
    return Forbidden(
        f"{request.message} was asked of a person, so it cannot go to {to.name}. Pass it to another person.",
        "asked_of_a_person",
    )


def _approver(act: Act, approval: GateRow) -> MemberRow:
    """If they were removed, the person who took over their work, or else the owner."""
    person = answerable_for(act, approval.person or "")
    return person if person and person.kind == "human" else act.tx.need(MemberRow, OWNER)


def _endings(act: Act, request: Any) -> dict[str, int]:
    """When it was last refused and last cancelled. Reopening erases that from the delivery, but not from the audit."""
    last = (
        "SELECT action, max(seq) FROM audit_events WHERE message_seq = :seq AND recipient = :person "
        "AND action || '' IN ('fail', 'cancel') GROUP BY action"
    )
    return dict(act.tx.rows(last, seq=request.seq, person=request.recipient))


def _is_outdated(act: Act, approval: GateRow) -> bool:
    reopened_since = (
        "SELECT 1 FROM gates g CROSS JOIN messages m CROSS JOIN audit_events e WHERE g.seq = :seq AND g.active "
        "AND g.recipient = '' AND g.kind <> 'approve' AND m.id = g.target AND e.message_seq = m.seq "
        "AND e.action || '' IN ('reopen', 'reassign') AND e.seq > (SELECT seq FROM messages WHERE id = :asked) LIMIT 1"
    )
    return bool(act.tx.value(reopened_since, seq=approval.seq, asked=approval.target))


def _ask(act: Act, approval: GateRow, inputs: list[GateRow]) -> None:
    task = act.tx.need(MessageRow, approval.seq)
    doers = act.tx.column("SELECT recipient FROM deliveries WHERE seq = :seq AND closed_at IS NULL", seq=task.seq)
    question = f"May {', '.join(doers)} start {task.id}? It starts only if you approve this, which marks it done."
    if len(task.body) > _QUOTED_CHARS:
        question += f" Only its start is quoted here, so read all of {task.id} first."
    request = Send(
        subject=clip(f"Approve: {task.subject}", MAX_SUBJECT_CHARS),
        body=f"{question}\n\n{clip(task.body, _QUOTED_CHARS)}".strip(),
        kind="task",
        priority=PRIORITIES[task.rank],
        notify=False,
    )
    shown = [changed(gate, active=False, unsettled=False) for gate in inputs]
    shown.append(changed(approval, target=task.id, kind="about", active=False, shared=True, person=None))
    person = _approver(act, approval)
    files = attachments_in(task.attachments)
    asked = store_message(
        act.by_hub(), request, [person], sender=task.sender, parent=task, depth=0, behind=shown, files=files
    )
    act.tx.delete(approval)
    act.tx.add(changed(approval, target=asked.id, shared=True, person=person.name))


def _forget(act: Act, approval: GateRow, reason: str) -> None:
    if approval.waived_by or not approval.target.startswith(gates.UNASKED):
        act.tx.delete(approval)
        act.tx.add(changed(drafted(act, _approver(act, approval).name), seq=approval.seq))
        _cancel(act, approval.target, reason)


def _cancel(act: Act, request_id: str, reason: str) -> None:
    for request in requests(act, [request_id]):
        if (delivery := act.tx.need(DeliveryRow, request.seq, request.recipient)).closed_at is None:
            transitions.withdraw(act, delivery, reason)
