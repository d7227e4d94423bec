"""A heartbeat's one way to speak: the hub turns each finding into one note for the main session."""

from postbell.hub.capabilities import Capability
from postbell.hub.operation import Act, writes
from postbell.hub.posting import hub_note
from postbell.store.tables.mail import DeliveryRow, ReportRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import DAY, clip
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.mail import Report, Reported

_NEW_AGAIN_SECS = 7 * DAY
_MAX_OPEN = 100


@writes(Capability.REPORT)
def report(act: Act, request: Report) -> Reported:
    member, key, text = act.caller.member, request.key.strip(), request.text.strip()
    if not key or not text:
        raise Invalid("A report needs a `key` that names the finding, and `text` that says what was seen.")
    known = act.tx.first(ReportRow, "WHERE member = :member AND key = :key ORDER BY seq DESC", member=member, key=key)
    if known and not _recurs(act, known):
        act.tx.update(known, count=known.count + 1, last_at=act.now, text=text)
        return Reported(known.message, known.count + 1)
    unhandled = "SELECT count(*) FROM deliveries JOIN reports USING (seq) WHERE recipient = :me AND closed_at IS NULL"
    if act.tx.value(unhandled, me=member) >= _MAX_OPEN:
        raise Conflict(
            f"{member} already has {_MAX_OPEN} findings that nobody has handled. Reuse a key for the same finding.",
            "too_many_reports",
        )
    subject = f"Heartbeat finding ({key}): {clip(text.splitlines()[0], 200)}"
    note = hub_note(act, act.tx.need(MemberRow, member), subject, text)
    act.tx.insert(ReportRow, seq=note.seq, message=note.id, member=member, key=key, last_at=act.now, text=text)
    act.record("report", note, recipient=member, key=key)
    return Reported(note.id, 1)


def _recurs(act: Act, known: ReportRow) -> bool:
    """A finding that was dealt with, then went unreported for a week, is news again."""
    handled = act.tx.need(DeliveryRow, known.seq, known.member).closed_at is not None
    return handled and act.now - known.last_at > _NEW_AGAIN_SECS
