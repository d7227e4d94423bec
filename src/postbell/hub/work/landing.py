"""What a checker with a repository says besides a verdict: that it is landing, or that the work is not at fault."""

from postbell.hub.alerts import alerts
from postbell.hub.core import views
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act, to_json, writes
from postbell.hub.gating import reviewers
from postbell.hub.mail.messages import find_message
from postbell.hub.states import transitions
from postbell.hub.states.deadlines import PERSON_TOLD
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.reviews import ReviewRow, SubmissionRow
from postbell.wire.base import abridge
from postbell.wire.errors import Conflict, Forbidden
from postbell.wire.mail import Delivery
from postbell.wire.runner_protocol import Hold, Land

_ALERT = "branch"
_HELD = (
    "SELECT r.seq FROM reviews r CROSS JOIN deliveries d "
    "WHERE r.held IS NOT NULL AND d.seq = r.seq AND d.closed_at IS NULL"
)
_REMEDIES = {
    "setup": "Mend the branch, or `repo.setup` in its agent.toml.",
    "branch": "Mend the branch, or send a task that does.",
    "checkout": "Commit or stash the uncommitted work that is in the way.",
    "push": "Allow the checker to push to the branch.",
    "git": "Check `repo.url` and `repo.branch` in its agent.toml, and its access to the repository.",
}


@writes(Capability.WORK, names_message=True)
def land(act: Act, message_id: str, request: Land) -> Delivery:
    """From here on the work cannot be taken back."""
    review, delivery = _claimed(act, message_id)
    if not reviewers.spec(act, act.caller.member).lands:
        raise Forbidden(f"{act.caller.member} does not land work. Give a verdict with `done`.")
    if waiting := views.names_in(act.tx.need(SubmissionRow, review.task, review.author).remaining):
        raise Conflict(f"It cannot land before {waiting[0]} has reviewed it. Reassign {delivery.message}.", "in_review")
    act.tx.update(review, landing=request.commit)
    act.record(Action.LAND, delivery, commit=request.commit)
    return views.delivery(delivery)


@writes(Capability.WORK, names_message=True)
def hold(act: Act, message_id: str, request: Hold) -> Delivery:
    """The review waits until its runner asks for another check. A person hears of each cause once."""
    review, delivery = _claimed(act, message_id)
    checker = delivery.recipient
    cause = f"{_ALERT} {checker} {request.cause}"
    # While git fails, nobody can tell whether a push that had begun arrived.
    act.tx.update(review, held=cause, landing=review.landing if request.cause == "git" else None)
    reason, detail = f"Held, through no fault of the work. {request.reason}", {"reason": request.reason}
    delivery = transitions.move(act, delivery, Action.HOLD, "blocked", detail, reason=reason, aside="other")
    transitions.set_escalation(act, delivery, PERSON_TOLD, None)
    work = _tell_the_work(act, review, Action.HOLD, reason, held_by=to_json([delivery.message]))
    transitions.set_escalation(act, work, PERSON_TOLD, work.due if work.due_given else None)
    transitions.ring_again(act, checker)
    sender = answerable_for(act, delivery.sender)
    alerts.raise_alert(
        act,
        cause,
        _ALERT,
        f"{checker} is holding work, first {work.message}. {abridge(request.reason, 600)}",
        f"{_REMEDIES[request.cause]} The work is then checked again by itself.",
        member=checker,
        person=sender.name if sender and sender.kind == "human" else None,
    )
    return views.delivery(delivery)


def release(act: Act, name: str) -> int:
    """Have all that this checker holds checked again. Returns how many reviews that is."""
    held = act.tx.column(f"{_HELD} AND d.recipient || '' = :name AND d.state || '' = 'blocked'", name=name)
    for seq in held:
        review = transitions.unblock(act, act.tx.need(DeliveryRow, seq, name), "It is checked again.")
        _tell_the_work(act, act.tx.need(ReviewRow, seq), Action.WAIT, f"In review by {name}: see {review.message}.")
    return len(held)


def end_alerts(act: Act) -> None:
    """The sweep's part. An alert lasts through checks that fail again, until none of the work that it held is left."""
    for cause in act.tx.column(f"SELECT cause FROM alerts WHERE ended_at IS NULL AND cause LIKE '{_ALERT} %'"):
        if act.tx.value(f"{_HELD} AND r.held = :cause LIMIT 1", cause=cause) is None:
            alerts.end_alert(act, cause)


def _claimed(act: Act, message_id: str) -> tuple[ReviewRow, DeliveryRow]:
    message = find_message(act, message_id)
    review, delivery = act.tx.get(ReviewRow, message.seq), act.tx.get(DeliveryRow, message.seq, act.caller.member)
    if review is None or delivery is None or not reviewers.spec(act, act.caller.member).checks:
        raise Forbidden(f"Only the checker that reviews {message.id} can say this. Use `done` or `fail`.")
    if delivery.holder != act.caller.session:
        raise Conflict(f"{message.id} is {delivery.state}, and this session has no claim on it.", "closed")
    return review, delivery


def _tell_the_work(act: Act, review: ReviewRow, action: Action, reason: str, held_by: str = "[]") -> DeliveryRow:
    work = act.tx.need(DeliveryRow, review.task, review.author)
    changes = {"reason": reason, "waiting_on": work.waiting_on, "held_by": held_by}
    return transitions.move(act.by_hub(), work, action, "blocked", {"reason": reason}, answered=True, **changes)
