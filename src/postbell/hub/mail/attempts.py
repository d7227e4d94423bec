"""Every attempt at a task, read back from the audit, which is the one record that no later step overwrites."""

from contextlib import suppress
from typing import Any

import msgspec

from postbell.hub.core.operation import Act
from postbell.hub.core.views import as_literal, when
from postbell.wire.mail import Attachment, Attempt

_ENDINGS = {"done": "done", "fail": "failed", "cancel": "cancelled", "reassign": "cancelled"}
_RETURNS = ("reopen", "send_back")
_MAX_EVENTS = 500
"""The latest of each task. `postbell audit --message` has the rest."""

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def of_task(act: Act, seq: int, recipient: str | None = None) -> list[Attempt]:
    """Oldest first. An attempt that left no word behind is not among them.

    With `recipient`, they are its own, and those of whoever the task was taken from.
    """
    theirs = (
        "AND recipient IN (SELECT recipient FROM deliveries WHERE seq = :seq "
        "AND (recipient = :name OR reassigned_to IS NOT NULL))"
    )
    events = act.tx.rows(
        "SELECT at, action, member, recipient, detail FROM audit_events WHERE message_seq = :seq "
        "AND recipient NOT IN (SELECT name FROM pools) "
        f"AND action || '' IN :actions {theirs if recipient else ''} ORDER BY seq DESC LIMIT {_MAX_EVENTS}",
        seq=seq,
        actions=["progress", "submit", *_RETURNS, *_ENDINGS],
        name=recipient,
    )
    found: dict[tuple[str, int], Attempt] = {}
    for event in reversed(events):
        with suppress(msgspec.DecodeError):  # It was edited, which `audit verify` reports.
            detail = _decode(event.detail)
            number = detail.get("attempt", 1) - (event.action in _RETURNS)
            _add(act, seq, found.setdefault((event.recipient, number), Attempt(event.recipient, number)), event, detail)
    return [*found.values()]


def _add(act: Act, seq: int, attempt: Attempt, event: Any, detail: dict[str, Any]) -> None:
    if event.action == "progress":
        if attempt.progress[-1:] != [detail["note"]]:
            attempt.progress.append(detail["note"])
    elif event.action in _RETURNS:
        attempt.sent_back_by, attempt.sent_back = event.member, detail.get("reason")
    elif attempt.state is None:
        if event.action in _ENDINGS:
            attempt.state, attempt.ended_at = as_literal(_ENDINGS[event.action]), when(event.at)
        attempt.summary, attempt.reason = detail.get("summary", attempt.summary), detail.get("reason")
        if detail.get("attachments"):
            attempt.attachments = _files(act, seq, event, detail)


def _files(act: Act, seq: int, done: Any, detail: dict[str, Any]) -> list[Attachment]:
    """Events of store 0002 give only the names. Each then stands for its author's latest upload of that name."""
    rows = act.tx.rows(
        "SELECT a.id, a.name, a.size, a.sha256 FROM attachment_uses u JOIN attachments a ON a.id = u.attachment "
        "WHERE u.seq = :seq AND a.name IN :names ORDER BY a.created_at <= :at, a.member = :by, a.created_at",
        seq=seq,
        names=detail["attachments"],
        at=done.at,
        by=done.member,
    )
    ids = detail.get("files") or {row.name: row.id for row in rows}.values()
    return [Attachment(*row) for row in rows if row.id in ids]
