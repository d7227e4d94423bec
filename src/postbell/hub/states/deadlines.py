"""When an open delivery has waited too long."""

from postbell.hub.core.cadence import Hours
from postbell.hub.core.ids import JOB_PREFIX
from postbell.hub.core.operation import Act
from postbell.hub.mail import gates
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import DAY

SENDER_TOLD, PERSON_TOLD = 1, 2
LONGEST_LEASE_SECS = 7 * DAY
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


def is_in_line(delivery: DeliveryRow) -> bool:
    """It waits for other mail, which escalates by itself. A job has no due time, so its waiter has to."""
    return delivery.waiting_on != "[]" and delivery.held_by == "[]" and JOB_PREFIX not in delivery.waiting_on


def escalation_time(act: Act, delivery: DeliveryRow) -> float | None:
    """For a delivery that has just entered its state."""
    since = max(act.now, delivery.starts_at)
    match delivery.state:
        case "pending" if _is_only_news(act, delivery):
            return delivery.due
        case "pending":
            return min(patience(act, delivery, since), delivery.due)
        case "claimed":
            return min(delivery.estimate_at or delivery.due, delivery.due, since + LONGEST_LEASE_SECS)
        case "blocked" if is_in_line(delivery):
            return delivery.due
        case "blocked":
            return min(since + act.settings.blocked_after_secs, delivery.due)
    return None


def _is_only_news(act: Act, delivery: DeliveryRow) -> bool:
    """A note for a person, or a person's own goal whose parts are done, or a reply that waits in a pool."""
    if delivery.kind == "note":
        return act.tx.need(MemberRow, delivery.recipient).kind in ("human", "pool")
    own = delivery.sender == delivery.recipient and act.tx.need(MemberRow, delivery.sender).kind == "human"
    return own and gates.has_parts(act, delivery.seq)
