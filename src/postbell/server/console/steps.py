"""Audit events in words, and a message's events as its timeline."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from postbell.wire.audit import Event
from postbell.wire.base import clip

_PHRASES = {
    "send": "Sent",
    "ring": "Rung",
    "claim": "Claimed",
    "progress": "Progress",
    "block": "Blocked",
    "unblock": "Unblocked",
    "done": "Done",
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
    "attach": "File attached",
    "unverified_claim": "Unverified claim",
    "login": "Signed in",
    "session_open": "Session opened",
    "session_end": "Session ended",
    "run_start": "Run started",
    "run_end": "Run ended",
    "job_start": "Job started",
    "job_progress": "Job progress",
    "job_stall": "Job stalled",
    "job_cancel": "Job cancelled",
    "job_end": "Job ended",
    "job_summary": "Job summarised",
    "breaker": "Breaker opened",
    "pause": "Paused",
    "unpause": "Unpaused",
    "member_add": "Member added",
    "agent_configure": "Agent configured",
    "schedule_add": "Schedule added",
    "schedule_remove": "Schedule removed",
    "bridge_add": "Bridge added",
    "bridge_login": "Bridge signed in",
    "bridge_remove": "Bridge removed",
    "restore": "Store restored",
    "migrate_store": "Store moved",
}
_SAYINGS = ("summary", "note", "reason", "text")
_WORDINGS = {
    "denied": "Tried `{operation}`, which this session may not do.",
    "login": "With a {way}, as {id}.",
    "session_open": "A {kind} session, {id}.",
    "session_end": "{id}, because {cause}.",
    "run_start": "A {kind} run, {run}. Cause: {cause}.",
    "run_end": "{run} {outcome}.",
    "job_end": "{job} {status}.",
    "member_add": "A new {kind}.",
    "attach": "“{name}”",
    "agent_configure": "The {runtime} runtime.",
}
_REMARK_CHARS = 400

ACTIONS = sorted(_PHRASES.items(), key=lambda action: action[1])


def phrase(event: Event) -> str:
    if event.action == "done" and event.detail.get("kind") == "note":
        return "Note read"
    return _PHRASES.get(event.action) or event.action.replace("_", " ").capitalize()


def remark(event: Event) -> str:
    """What the event adds to its action, in a line."""
    said = _said(event)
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
    """Rings in a row for one recipient become one step, with their count and the time of the last."""
    steps: list[Event] = []
    for event in events:
        if steps and event.action == steps[-1].action == "ring" and event.recipient == steps[-1].recipient:
            steps[-1] = structs.replace(event, count=steps[-1].count + 1)
        else:
            steps.append(event)
    return steps
