"""Saying no: the words, the audit event, and the ring that keeps refused work from being stranded."""

from collections.abc import Sequence

from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import BY_SESSION_KIND, Capability
from postbell.hub.core.operation import Act
from postbell.hub.mail.messages import get_message
from postbell.hub.states import transitions
from postbell.store.tables.audit import RefusalRow
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.errors import Forbidden

_INSTEAD = {
    "heartbeat": "Heartbeat sessions are read-only and may not `{verb}`. Pass on what you saw with `postbell report`.",
    "job": "A job's token may not `{verb}`: it can only update its own job. The result goes back by itself.",
    "bridge": "A bridge may not `{verb}`: it only posts and mirrors mail. Use a member's main session.",
    "runner": "A runner may not `{verb}`: it only starts runs. Use the token that came with the run.",
    "monitor": "A monitor may not `{verb}`: it only reads /metrics. Use a member's main session.",
}


def refuse(act: Act, verb: str, capability: Capability, message_ids: Sequence[str]) -> Forbidden:
    """The caller's kind of session does not have the capability."""
    kind, member = act.caller.kind or "", act.caller.member
    if kind != "main":
        detail = _INSTEAD.get(kind, "This session may not `{verb}`.").format(verb=verb)
    elif act.caller.auditor:
        detail = "An auditor reads, exports and verifies the audit, and can do nothing else. Ask an admin."
    elif capability is Capability.AUDIT_ALL:
        detail = "Only an admin or an auditor may verify the audit. Ask the owner."
    elif capability in (Capability.ADMINISTER, Capability.METRICS):
        detail = "Only an admin may do that. Ask the owner."
    else:
        kinds = " or ".join(kind for kind, granted in BY_SESSION_KIND.items() if capability in granted) or "other"
        detail = f"`{verb}` is for {kinds} sessions, and this is a main one. `postbell session open` makes one."
    messages = record(act, verb, message_ids, "not_permitted")
    if kind == "heartbeat" and capability is Capability.WORK:
        for message in messages:
            if delivery := act.tx.get(DeliveryRow, message.seq, member):
                detail = _leave_to_main(act, delivery, verb)
    return Forbidden(detail, "not_permitted")


def record(act: Act, verb: str, message_ids: Sequence[str], code: str) -> list[MessageRow]:
    """One event per session, verb and message. Repeats only raise its count."""
    messages = [message for message_id in message_ids[:100] if (message := get_message(act, message_id))]
    targets: list[MessageRow | None] = [*messages] or [None]
    for message in targets:
        key = f"{act.caller.session} {verb} {message.id if message else ''}"
        if earlier := act.tx.get(RefusalRow, key):
            act.tx.update(earlier, count=earlier.count + 1)
        else:
            act.tx.insert(RefusalRow, key=key, seq=act.record(Action.DENIED, message, operation=verb, code=code))
    return messages


def _leave_to_main(act: Act, delivery: DeliveryRow, verb: str) -> str:
    refused = f"A heartbeat session is read-only: it cannot `{verb}` {delivery.message}, which stays {delivery.state}."
    if delivery.state != "pending" or verb not in ("done", "fail"):
        return f"{refused} Leave it to the main session of {delivery.recipient}."
    transitions.nudge(act, delivery)
    return f"{refused} The doorbell rings the main session of {delivery.recipient} for it; you need do nothing more."
