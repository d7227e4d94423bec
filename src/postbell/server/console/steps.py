"""Audit events in words, and a message's events as its timeline."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from postbell.hub.core.actions import Action
from postbell.wire.audit import Event
from postbell.wire.base import clip

_PHRASES = {
    "send": "Sent",
    "ring": "Rung",
    "claim": "Claimed",
    "block": "Blocked",
    "unblock": "Unblocked",
    "wait": "Waiting",
    "hold": "Held",
    "waive": "Waived",
    "edit": "Edited",
    "dismiss": "Dismissed",
    "erase": "Erased",
    "submit": "Handed in",
    "send_back": "Sent back",
    "land": "Landing",
    "fail": "Failed",
    "cancel": "Cancelled",
    "reopen": "Reopened",
    "reassign": "Reassigned",
    "deliver": "Delivered",
    "release": "Claim ended",
    "denied": "Refused",
    "escalate": "Escalated",
    "alert": "Alert raised",
    "alert_end": "Alert ended",
    "report": "Reported",
    "repeat": "Due again",
    "clock": "Clock set back",
    "attach": "File attached",
    "login": "Signed in",
    "session_open": "Session opened",
    "session_end": "Session ended",
    "run_start": "Run started",
    "run_stop": "Run stopped",
    "run_end": "Run ended",
    "job_start": "Job started",
    "job_stall": "Job stalled",
    "job_cancel": "Job cancelled",
    "job_end": "Job ended",
    "job_summary": "Job summarised",
    "breaker": "Breaker opened",
    "breaker_end": "Breaker closed",
    "pause": "Paused",
    "unpause": "Unpaused",
    "member_add": "Member added",
    "member_remove": "Member removed",
    "admin_add": "Admin made",
    "admin_remove": "Admin unmade",
    "model_change": "Model changed",
    "schedule_edit": "Schedule changed",
    "agent_configure": "Agent configured",
    "schedule_add": "Schedule added",
    "schedule_remove": "Schedule removed",
    "channel_add": "Channel added",
    "channel_remove": "Channel removed",
    "bridge_add": "Bridge added",
    "bridge_login": "Bridge signed in",
    "bridge_remove": "Bridge removed",
    "restore": "Store restored",
    "migrate_store": "Store moved",
}
_SAYINGS = ("summary", "note", "reason", "text")
_WORDINGS = {
    "denied": "Tried `{operation}`, which this session may not do.",
    "waive": "It goes on without {on}: {reason}",
    "login": "With a {way}, as {id}.",
    "session_open": "A {kind} session, {id}.",
    "session_end": "{id}, because {cause}.",
    "run_start": "A {kind} run, {run}. Cause: {cause}.",
    "run_end": "{run} {outcome}.",
    "job_end": "{job} {status}.",
    "member_add": "A new {kind}.",
    "member_remove": "",
    "model_change": "From {before} to {after}.",
    "attach": "“{name}”",
    "agent_configure": "The {runtime} runtime.",
}
_REMARK_CHARS = 400
_REPEATED = ("ring", "wait")


def _in_words(action: str) -> str:
    return _PHRASES.get(action) or action.replace("_", " ").capitalize()


ACTIONS = sorted(((action.value, _in_words(action)) for action in Action), key=lambda pair: pair[1])


def phrase(event: Event) -> str:
    if event.action == "done" and event.detail.get("kind") == "note":
        return "Note read"
    return _in_words(event.action)


def remark(event: Event) -> str:
    """What the event adds to its action, in a line."""
    said = _said(event)
    if event.action == "done" and "run" in event.detail:
        said += f" ({' '.join(str(event.detail[key]) for key in ('run', 'runtime', 'model') if key in event.detail)})"
    if to := event.detail.get("to"):
        said = f"To {', '.join(map(str, to)) if isinstance(to, list) else to}. {said}"
    elif event.recipient and event.recipient != event.member:
        said = f"For {event.recipient}: {said}" if said else f"For {event.recipient}."
    return clip(said.strip(), _REMARK_CHARS)


def _said(event: Event) -> str:
    with suppress(KeyError):
        return _WORDINGS[event.action].format_map(event.detail)
    if sayings := [str(event.detail[key]) for key in _SAYINGS if event.detail.get(key)]:
        return " ".join(sayings)
    return "" if event.message else ", ".join(f"{key} {value}" for key, value in event.detail.items() if key != "to")


def timeline(events: Sequence[Event]) -> list[Event]:
    """Rings, or waits, in a row for one recipient become one step, with their count and the time of the last."""
    steps: list[Event] = []
    for event in events:
        if (
            steps
            and event.action in _REPEATED
            and (event.action, event.recipient) == (steps[-1].action, steps[-1].recipient)
        ):
            steps[-1] = structs.replace(event, count=steps[-1].count + 1)
        else:
            steps.append(event)
    return steps
