"""When an open delivery has waited too long."""

from postbell.hub.cadence import Hours
from postbell.hub.operation import Act
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow

_URGENT = 0


def patience(act: Act, delivery: DeliveryRow, since: float) -> float:
    """When to take the next step of escalation. Quiet hours put it off, but not for urgent mail."""
    settings = act.settings
    deadline = since + settings.escalate_after_secs
    if settings.quiet_hours and delivery.rank != _URGENT:
        quiet = Hours.parse(settings.quiet_hours, settings.timezone)
        if quiet.holds(deadline):
            return max(deadline, min(quiet.next_end(deadline), since + settings.quiet_escalate_after_secs))
    return deadline


def escalation_time(act: Act, delivery: DeliveryRow) -> float | None:
    """For a delivery that has just entered its state."""
    since = max(act.now, delivery.starts_at)
    match delivery.state:
        case "pending" if delivery.kind == "note" and act.tx.need(MemberRow, delivery.recipient).kind == "human":
            return delivery.due
        case "pending":
            return min(patience(act, delivery, since), delivery.due)
        case "claimed":
            return min(delivery.estimate_at or delivery.due, delivery.due)
        case "blocked":
            return min(since + act.settings.blocked_after_secs, delivery.due)
    return None
