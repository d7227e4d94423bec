"""What a task's `done` must meet: a result, every file that was asked for, and no word from its sender left unread."""

import re
from collections.abc import Sequence

from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.core.views import attachments_in, names_in
from postbell.hub.waking import leads
from postbell.store.tables.mail import ClaimRow, DeliveryRow, MessageRow
from postbell.store.tables.runs import RunRow
from postbell.wire.base import clip
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.mail import Attachment

_GIVES_UP = re.compile(
    r"\bI(?:['’]m| am) (?:sorry, but|unable|not able|not capable|an? (?:\S+ ){0,2}(?:assistant|model))\b"
    r"|\bI (?:can(?:not|['’]t)|could(?: not|n['’]t)|was unable|do(?: not|n['’]t) (?:have|know))\b"
    r"|\bI (?:would )?need (?:more|to know|to determine)\b",
    re.IGNORECASE,
)


def require_a_result(act: Act, task: MessageRow, summary: str) -> None:
    """A model may hand the request back, and a small one gives up through `done`. Either would close undone work."""
    small, run = leads.has_small_model(act), act.caller.run and act.tx.get(RunRow, act.caller.run)
    if not run or (run.runtime == "command" and not small):  # A script means what it says, and cannot reword it.
        return
    said, subject, body = (" ".join(text.split()) for text in (summary, task.subject, task.body))
    # A body's letter case, punctuation and layout count, since changing them can be the whole task.
    repeats = summary == task.body.strip() or said in (subject, f"{subject}.", f"{subject} {body}")
    if repeats or (small and (said == body or _words(said) == _words(subject) != [])):
        raise Invalid(
            "That only repeats the task, which is still open. Give `done` the result, or use `fail`.", "not_a_result"
        )
    if small and (words := _GIVES_UP.search(summary)) and words[0].casefold() not in f"{subject} {body}".casefold():
        raise Invalid(
            f'"{words[0]}" says that it is not done, so it is still open. Use `fail` with the reason.', "not_a_result"
        )


def require_deliverables(act: Act, task: MessageRow, delivery: DeliveryRow, files: Sequence[Attachment]) -> None:
    if not (expected := names_in(task.expect)):
        return
    given = _sent_by_its_sender(act, task) if task.sender != delivery.recipient else _digests([task.attachments])
    made = {file.name.casefold() for file in files if file.size and file.sha256 not in given}
    if not (missing := [name for name in expected if name.casefold() not in made]):
        return
    offered = next((file for file in files if file.name.casefold() == missing[0].casefold()), None)
    if offered is None:
        fault, remedy = f"asks for {', '.join(missing)}, which is not attached", f"Attach it (`--attach {missing[0]}`)"
    else:
        what = "is its sender's own file, unchanged" if offered.size else "is empty"
        fault, remedy = f"asks for {missing[0]}, and the one attached {what}", "Attach the finished file"
    raise Conflict(
        f"{task.id} {fault}, so it is still {delivery.state}. {remedy}, or use `fail` with the reason.",
        "missing_deliverable",
    )


def require_replies_read(act: Act, task: MessageRow, delivery: DeliveryRow) -> None:
    """An admin's reply counts as the sender's does, since an admin directs the task too."""
    sender = answerable_for(act, task.sender)
    unread = act.tx.rows(
        "SELECT m.seq, m.id, m.sender, substr(m.body, 1, 1001) AS body, m.subject "
        "FROM messages m CROSS JOIN deliveries d WHERE m.thread = :thread AND m.reply_to IS NOT NULL AND m.seq > :seq "
        "AND d.seq = m.seq AND d.recipient = :me AND d.kind = 'note' AND d.closed_at IS NULL AND d.starts_at <= :now "
        "AND (m.sender || '' IN :senders OR m.sender || '' IN (SELECT name FROM members WHERE admin)) "
        "AND (m.reply_to = :task OR EXISTS (SELECT 1 FROM messages p WHERE p.id = m.reply_to AND p.kind = 'note')) "
        "ORDER BY m.seq DESC LIMIT 5",
        thread=task.thread,
        seq=task.seq,
        task=task.id,
        me=delivery.recipient,
        now=act.now,
        senders=[task.sender, sender.name if sender else ""],
    )
    began = _began(act, delivery) if unread else 0
    if replies := [reply for reply in reversed(unread) if reply.seq > began]:
        quoted = " ".join(f'{r.sender} wrote in {r.id}: "{clip(r.body or r.subject, 1000)}"' for r in replies)
        raise Conflict(
            f"{task.id} is still {delivery.state}, because a reply came while you worked. {quoted} Act on that, close "
            f"it with `postbell done {' '.join(reply.id for reply in replies)}`, then finish or fail the task.",
            "unread_reply",
        )


def last_ready(act: Act, delivery: DeliveryRow) -> int:
    ready = (
        "SELECT max(seq) FROM audit_events WHERE message_seq = :seq "
        "AND action || '' IN ('unblock', 'reopen', 'deliver', 'send_back') AND recipient = :me"
    )
    return act.tx.value(ready, seq=delivery.seq, me=delivery.recipient) or 0


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _began(act: Act, delivery: DeliveryRow) -> int:
    """Where in the audit this run or claim began. A block ends a claim, so what released the task is not news."""
    run = act.tx.get(RunRow, act.caller.run) if act.caller.run else None
    claim = act.tx.get(ClaimRow, delivery.seq, act.caller.session)
    began = max(claim.since if claim else 0, last_ready(act, delivery))
    return run.since if run and run.since else began


def _sent_by_its_sender(act: Act, task: MessageRow) -> set[str]:
    later = (
        "SELECT attachments FROM messages WHERE thread = :thread AND reply_to = :task AND sender || '' = :sender "
        "AND attachments <> '[]'"
    )
    return _digests([task.attachments, *act.tx.column(later, thread=task.thread, task=task.id, sender=task.sender)])


def _digests(lists: Sequence[str]) -> set[str]:
    return {file.sha256 for files in lists for file in attachments_in(files)}
