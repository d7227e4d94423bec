"""Mail that has waited too long goes to its sender, then to a person. Neither seat nor breaker holds this up."""

from postbell.hub.alerts import alerts, lateness
from postbell.hub.core.actions import Action
from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.core.views import names_in
from postbell.hub.mail.messages import cause_of, hold_of
from postbell.hub.states import transitions
from postbell.hub.states.deadlines import PERSON_TOLD, SENDER_TOLD, is_in_line, patience
from postbell.hub.states.new_mail import hub_note
from postbell.hub.waking import doorbell, rests, turns
from postbell.hub.work import pools
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import clip


def escalate_late(act: Act) -> None:
    for late in act.tx.select(DeliveryRow, "WHERE escalate_at <= :now ORDER BY escalate_at LIMIT 200", now=act.now):
        delivery = act.tx.need(DeliveryRow, late.seq, late.recipient)  # An earlier one may have moved it.
        if (delivery.escalate_at or act.now + 1) > act.now:
            continue
        message, recipient = act.tx.get(MessageRow, delivery.seq), act.tx.get(MemberRow, delivery.recipient)
        if message is None or recipient is None:
            transitions.set_escalation(act, delivery, PERSON_TOLD, None)
            text = f"Part of {delivery.message} for {delivery.recipient} is missing from the store."
            alerts.raise_alert(act, cause_of(delivery), "store", text, "Run `postbell audit verify`.")
        elif delivery.held_by != "[]" and not (delivery.due_given and delivery.due <= act.now):
            _escalate_hold(act, delivery, message)
        elif is_in_line(delivery) and not (delivery.due_given or delivery.started):
            _put_off_due(act, delivery)
        elif _is_behind_a_moving_queue(act, delivery):
            later = min(patience(act, delivery, act.now), delivery.due)
            transitions.set_escalation(act, delivery, delivery.escalation, later)
        else:
            _escalate(act, delivery, message, recipient)


def _escalate(act: Act, delivery: DeliveryRow, message: MessageRow, recipient: MemberRow) -> None:
    sender = answerable_for(act, delivery.sender)
    other = sender if sender and sender.name != recipient.name else None
    kind, text = lateness.describe(act, delivery, message)
    agent = act.tx.get(AgentRow, recipient.name)
    rest = rests.in_force(act, agent) if agent and agent.resting_until else None
    why = f"{recipient.name} is resting ({rest.cause}). " if rest else ""
    choices = f"`postbell reassign {message.id} NAME` or `postbell cancel {message.id}`"

    def tell_sender(to: MemberRow, outlook: str) -> str:
        act.record(Action.ESCALATE, delivery, to=to.name, kind=kind)
        body = f"{text} {why}You can wait, or use {choices}. {outlook}"
        return hub_note(
            act, to, f"Stuck: {message.subject}", body, parent=message, depth=delivery.depth, late_only_when_due=True
        ).id

    def tell_person(person: str | None, remedy: str) -> None:
        act.record(Action.ESCALATE, delivery, to=person or "admins", kind=kind)
        alerts.raise_alert(
            act, cause_of(delivery), kind, text, remedy, member=recipient.name, about=delivery, person=person
        )

    if recipient.kind == "human":
        if delivery.escalation != PERSON_TOLD:
            tell_person(
                recipient.name, f"Read it with `postbell show {message.id}`, then answer with `done` or `fail`."
            )
        # People take their time, so whoever asked is not troubled until the task is due.
        if other is None or delivery.kind == "note":
            transitions.set_escalation(act, delivery, PERSON_TOLD, None)
        elif delivery.due > act.now:
            transitions.set_escalation(act, delivery, PERSON_TOLD, delivery.due)
        else:
            note = tell_sender(other, f"{recipient.name} is being reminded.")
            transitions.set_escalation(act, delivery, PERSON_TOLD, None, note)
    elif other and other.kind == "agent" and not delivery.escalation:
        note = tell_sender(other, "If nothing changes, a person is told.")
        transitions.set_escalation(act, delivery, SENDER_TOLD, patience(act, delivery, act.now), note)
    else:
        transitions.set_escalation(act, delivery, PERSON_TOLD, None)
        remedy = f"{why}`postbell status` shows whether {recipient.name} can be woken. Otherwise use {choices}."
        tell_person(other.name if other and other.kind == "human" else None, remedy)


def _escalate_hold(act: Act, delivery: DeliveryRow, message: MessageRow) -> None:
    """Its sender was told at once, and has done nothing. A person gets one alert for all that the cause holds."""
    sender = answerable_for(act, delivery.sender)
    person = sender.name if sender and sender.kind == "human" else None
    transitions.set_escalation(act, delivery, PERSON_TOLD, delivery.due if delivery.due_given else None)
    act.record(Action.ESCALATE, delivery, to=person or "admins", kind="held")
    for target in names_in(delivery.held_by):
        text = f'Task {message.id} "{clip(message.subject, 120)}" from {message.sender} is still held by {target}.'
        remedy = f"`postbell show {message.id}` says why. Reopen or reassign {target}, `waive` it, or cancel the task."
        cause = f"{hold_of(target)} {delivery.sender}"
        alerts.raise_alert(act, cause, "held", text, remedy, member=delivery.recipient, about=delivery, person=person)


def _put_off_due(act: Act, delivery: DeliveryRow) -> None:
    """A default due time counts from the release, which has not come."""
    due = act.now + act.settings.due_after_secs
    transitions.move(
        act, delivery, Action.WAIT, "blocked", {"reason": delivery.reason}, waiting_on=delivery.waiting_on, due=due
    )


def _is_behind_a_moving_queue(act: Act, delivery: DeliveryRow) -> bool:
    """Its agent rests, waits its turn, has lately answered other mail, or is at work on some that is not late."""
    if delivery.state != "pending" or delivery.due <= act.now or delivery.escalation:
        return False
    # A run need not claim its lead, and its own time limit judges it.
    run = doorbell.open_run(act, delivery.recipient, "main", "running")
    if run and run.lead and (run.lead == delivery.message or not delivery.started):
        return True
    agent = act.tx.get(AgentRow, delivery.recipient)
    if agent and not agent.breaker and (rests.explains_silence(act, agent) or turns.waits_its_turn(act, agent)):
        return True
    if delivery.started:
        return False
    if act.tx.need(MemberRow, delivery.recipient).kind == "pool":
        return pools.is_moving(act, delivery)
    if agent is None or agent.breaker:
        return False
    working = "SELECT 1 FROM deliveries WHERE recipient = :name AND lease_until > :now AND escalation = 0 LIMIT 1"
    answered = (agent.last_answer_at or 0) > act.now - act.settings.escalate_after_secs
    return answered or bool(act.tx.value(working, name=agent.name, now=act.now))
