"""Judging a run by its lead task: a task that keeps failing its runs is set aside, so that the others go on."""

from typing import Any, Literal

from postbell.hub.alerts import alerts
from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act, to_json
from postbell.hub.core.views import names_in
from postbell.hub.gating import outcomes, releasing, reviewers
from postbell.hub.mail import gates
from postbell.hub.mail.messages import cause_of
from postbell.hub.states import breakers, transitions
from postbell.hub.states.deadlines import PERSON_TOLD
from postbell.hub.states.new_mail import hub_note
from postbell.hub.waking import leads
from postbell.store.tables.mail import ClaimRow, DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import clip
from postbell.wire.errors import Conflict

_MAX_STRUCK = 100
_ONCE = "It was sent with `once`, and an attempt that may have acted did not finish."


def after_run(act: Act, run: RunRow, *, handed_on: bool) -> None:
    """A main run has ended, and its claims with it. One that `handed_on` its ring was not there to do the work."""
    counts = not (handed_on or run.trouble or run.outcome in ("limited", "lost", "stopped"))
    counts = counts and not reviewers.spec(act, run.agent).checks
    agent, lead = act.tx.need(AgentRow, run.agent), leads.of_run(act, run)
    if run.moved:
        close_streak(act, agent, release=agent.on_trial)
    if lead is not None and lead.state == "pending":
        if not handed_on or _claimed(act, run, lead):
            _judge(act, run, lead, counts=counts)
    elif lead is not None:
        transitions.ring_again(act, run.agent)
    elif counts and not run.moved and _has_rung_mail(act, run.agent):
        _count_against_agent(act, run, "")


def set_aside(act: Act, delivery: DeliveryRow, cause: str, why: Literal["strikes", "other"] = "other") -> DeliveryRow:
    """Block an open task until its sender decides, and tell them. `cause` is one or more whole sentences."""
    act, task = act.by_hub(), act.tx.need(MessageRow, delivery.seq)
    ways = (
        f"`postbell reopen {task.id}` or a reply gives it to {delivery.recipient} again. "
        f"Otherwise use `postbell reassign {task.id} NAME` or `postbell cancel {task.id}`."
    )
    note = None
    if (sender := outcomes.other_side(act, task)) and sender.name != delivery.recipient:
        # A step in a chain, or an agent that answers every such note would keep the task failing for ever.
        depth = breakers.next_depth(act, act.tx.need(MemberRow, delivery.recipient))
        note = hub_note(act, sender, f"Set aside: {task.subject}", f"{cause}\n\n{ways}", parent=task, depth=depth).id
    changes: dict[str, Any] = {"reason": f"Set aside. {cause}", "aside": why, "block_note": note, "started": True}
    delivery = act.tx.need(DeliveryRow, delivery.seq, delivery.recipient)
    delivery = transitions.move(act, delivery, Action.SET_ASIDE, "blocked", {"reason": cause}, **changes)
    if note is None:
        transitions.set_escalation(act, delivery, PERSON_TOLD, None)
        text = f'Task {task.id} "{clip(task.subject, 120)}" is set aside. {cause}'
        alerts.raise_alert(act, cause_of(delivery), "set_aside", text, ways, member=delivery.recipient, about=delivery)
    transitions.ring_again(act, delivery.recipient)
    return act.tx.need(DeliveryRow, delivery.seq, delivery.recipient)


def lapse(act: Act, delivery: DeliveryRow, reason: str) -> None:
    """A claim has ended without an outcome. Its progress is kept. A run's lead is judged when that run ends."""
    ended = "SELECT 1 FROM runs WHERE agent = :name AND session = :holder AND lead = :id AND state = 'ended'"
    once = act.tx.need(MessageRow, delivery.seq).once
    judged = once and act.tx.value(ended, name=delivery.recipient, holder=delivery.holder, id=delivery.message)
    delivery = transitions.lapse(act, delivery, reason)
    if once and not judged:
        set_aside(act, delivery, f"{_ONCE} {reason}")
    elif gates.has_parts(act, delivery.seq):
        releasing.settle_task(act, delivery.seq)


def require_not_aside(act: Act, delivery: DeliveryRow) -> None:
    """A session whose claim only ran out is still on its first attempt, and may go on with it."""
    if delivery.aside and not act.tx.get(ClaimRow, delivery.seq, act.caller.session):
        raise Conflict(
            f"{delivery.message} is set aside until its sender decides, so do not work on it. Go on with other mail.",
            "set_aside",
        )


def close_streak(act: Act, agent: AgentRow, *, release: bool) -> None:
    """With `release`, the fault was the agent's, so the tasks that were blamed for it are tried again."""
    act.tx.update(agent, idle_runs=0, struck="[]", on_trial=False)
    if not release:
        return
    if agent.on_trial or agent.breaker == "no_progress":
        breakers.close(act, agent.name, "no_progress")
    blamed = "WHERE recipient = :name AND closed_at IS NULL AND message IN :ids"
    for task in act.tx.select(DeliveryRow, blamed, name=agent.name, ids=names_in(agent.struck) or [""]):
        if task.aside == "strikes":
            task = transitions.unblock(act, task, f"{agent.name} works again, so this is tried again.")
        # One strike stays, so that a task that really is at fault cannot open the breaker again.
        transitions.keep_strikes(act, task, 1)


def try_again(act: Act) -> None:
    """The sweep's part: a `no_progress` breaker lets one run through after each gap, and closes when no mail waits."""
    for agent in act.tx.select(AgentRow, "WHERE breaker = 'no_progress' OR (on_trial AND breaker IS NULL)"):
        if not _has_open_mail(act, agent.name):
            close_streak(act, agent, release=True)
        elif agent.breaker and breakers.trial_time(act, agent) <= act.now:
            act.tx.update(agent, breaker=None, breaker_reason=None, on_trial=True)
            transitions.ring_again(act, agent.name)


def _judge(act: Act, run: RunRow, lead: DeliveryRow, *, counts: bool) -> None:
    succeeded, once = run.outcome == "succeeded", act.tx.need(MessageRow, lead.seq).once
    if succeeded and run.moved == "lead":
        transitions.note_setback(act, lead, None)
    elif succeeded and run.moved and not once and not _claimed(act, run, lead):
        # A program may take its mail in an order of its own.
        transitions.ring_again(act, run.agent, [lead.message])
    else:
        lead = transitions.note_setback(act, lead, "unfinished" if succeeded else "interrupted")
        if once:
            set_aside(act, lead, f"{_ONCE} {breakers.account_of(act, run)}")
        elif counts and run.moved != "lead":
            _strike(act, run, lead, breakers.account_of(act, run))


def _claimed(act: Act, run: RunRow, lead: DeliveryRow) -> bool:
    return act.tx.get(ClaimRow, lead.seq, run.session) is not None


def _strike(act: Act, run: RunRow, lead: DeliveryRow, cause: str) -> None:
    agent = act.tx.need(AgentRow, run.agent)
    # Once the agent has done other work since a task's first strike, the next ones say nothing about the agent.
    proven = run.moved or (lead.strikes and lead.message not in names_in(agent.struck) and not agent.on_trial)
    lead = transitions.strike(act, lead, cause)
    if not proven and _count_against_agent(act, run, lead.message):
        return
    if 0 < act.settings.max_idle_runs <= lead.strikes:
        set_aside(act, lead, f"{lead.strikes} runs in a row moved it nowhere. {cause}", "strikes")
        act.tx.update(act.tx.need(AgentRow, run.agent), idle_runs=0)


def _count_against_agent(act: Act, run: RunRow, task_id: str) -> bool:
    """Returns whether the agent is taken to be at fault. `task_id` is empty for a run that had only notes."""
    agent = act.tx.need(AgentRow, run.agent)
    struck = [*dict.fromkeys([*names_in(agent.struck), task_id])][:_MAX_STRUCK]
    agent = act.tx.update(agent, idle_runs=agent.idle_runs + 1, struck=to_json(struck))
    if at_fault := 0 < act.settings.max_idle_runs <= agent.idle_runs and (len(struck) > 1 or not task_id):
        breakers.trip(act, agent.name, "no_progress", f"its last {agent.idle_runs} runs ended without moving any mail")
    return at_fault


def _has_rung_mail(act: Act, name: str) -> bool:
    rung = "SELECT 1 FROM deliveries WHERE recipient = :name AND ring_at IS NOT NULL AND rung_at IS NOT NULL LIMIT 1"
    return bool(act.tx.value(rung, name=name))


def _has_open_mail(act: Act, name: str) -> bool:
    waiting = "SELECT 1 FROM deliveries WHERE recipient = :name AND closed_at IS NULL AND state <> 'blocked' LIMIT 1"
    return bool(act.tx.value(waiting, name=name))
