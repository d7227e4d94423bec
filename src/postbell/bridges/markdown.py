"""Mail as Markdown files, and how to know those files again.

Mail is other people's text. It appears only escaped within a line or quoted line by line, so it cannot pass for
a heading, a state or a row. The first line holds a checksum of the rest: any hub can tell its own output, and
whether someone has touched it, from the bytes alone.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from postbell.files import decode_text
from postbell.hub.bridges_types import Letter, Mailbox, Slot
from postbell.wire.bridges import FileProblem
from postbell.wire.mail import Attachment, Delivery

INDEX = "POSTBELL"
COPIES = "postbell"
"""The subfolder, in each member's folder, that holds a file per message."""

_BODY_CHARS = 100_000
_INLINE_BODY_CHARS = 4000
_PROBLEMS_SHOWN = 100
_MARK = re.compile(r"[\\<!\s-]*postbell\\?-mirror 1 ([\w-]+) ([0-9a-f]{16})")  # Docs' export adds backslashes.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_DONE = re.compile(
    r"(?<![A-Za-z])(?:DONE|COMPLETED)(?![A-Za-z])|\[[xX]\]|[✅✔☑]"
    r"|(?i:(?:^|\||\bstat(?:us|e)\b)[ \t*_:=\[(-]{0,9}(?:done|completed?|closed|finished)"
    r"[ \t*_.!\])]{0,9}(?=$|\||\bby\b))",
    re.MULTILINE,
)


class Mark(NamedTuple):
    slot: str
    intact: bool


def mark_of(content: bytes) -> Mark | None:
    """What a file's first line says about it, if a bridge wrote that line."""
    if not (found := _MARK.match(decode_text(content[:400]))):
        return None
    return Mark(found[1], found[2] == _checksum(decode_text(content).lstrip().partition("\n")[2]))


def done_marks(text: str) -> int:
    """How many times a text says that something is done, in the ways that people type that."""
    return sum(1 for _ in _DONE.finditer(text))


def message_file(letter: Letter, member: str) -> bytes:
    return _signed(letter.message.id, _letter(letter, member, "#", _BODY_CHARS))


def index_file(
    member: str, mailbox: Mailbox, copied: Collection[str], inline: Sequence[Letter], problems: Sequence[FileProblem]
) -> bytes:
    """`copied` holds the ids that have a file of their own. Those in `inline` are written out here instead."""
    lines = [f"# Mail for {_text(member)}", "", "To send mail, drop a file in this folder.", ""]
    lines += [f"## Open ({len(mailbox.open) + mailbox.unlisted})", "", *_table(mailbox.open, copied)]
    if mailbox.unlisted:
        lines += [f"{mailbox.unlisted} more are open. They appear as these are closed, and in `postbell inbox`.", ""]
    lines += ["## Recently closed", "", *_table(mailbox.closed, copied)]
    if problems:
        lines += ["## Not sent", ""]
        for problem in problems[:_PROBLEMS_SHOWN]:
            line = f", line {problem.line}" if problem.line else ""
            lines.append(f"- **{_text(problem.file)}**{line}: {_text(problem.reason)}")
        lines.append("")
    for letter in inline:
        lines += _letter(letter, member, "##", _INLINE_BODY_CHARS)
    return _signed(INDEX, lines)


def _table(slots: Sequence[Slot], copied: Collection[str]) -> list[str]:
    if not slots:
        return ["Nothing.", ""]
    rows = ["| Id | State | From | Subject | Priority | Due |", "|---|---|---|---|---|---|"]
    for item in (slot.item for slot in slots):
        cells = (
            f"[{item.id}]({COPIES}/{item.id}.md)" if item.id in copied else item.id,
            f"{item.state} by {_text(item.closed_by)}" if item.closed_by else item.state,
            _sender(item.sender, item.origin),
            _text(item.subject),
            item.priority,
            _time(item.due),
        )
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return [*rows, ""]


def _letter(letter: Letter, member: str, level: str, limit: int) -> list[str]:
    message = letter.message
    delivery = next(delivery for delivery in message.deliveries if delivery.to == member)
    facts = {
        "State": _state(delivery),
        "From": _sender(message.sender, message.origin),
        "To": _text(", ".join(delivery.to for delivery in message.deliveries)),
        "Kind": f"{message.kind}, {message.priority} priority",
        "Sent": _time(message.created_at),
        "Due": _time(delivery.due),
        "In reply to": message.reply_to,
        "Expects": _text(", ".join(message.expect)),
        "Attachments": _attachments(message.attachments),
        "Delivered": _attachments(delivery.attachments),
    }
    lines = [f"{level} {message.id}: {_text(message.subject)}", ""]
    lines += [*(f"- **{label}:** {value}" for label, value in facts.items() if value), ""]
    sections = [
        ("Message", message.body),
        ("Latest report", message.report.text if message.report and message.report.count > 1 else None),
        ("Progress", delivery.progress),
        ("Reason", delivery.reason),
        ("Summary", delivery.summary),
        *((f"Reply from {_text(reply.sender)}, {_time(reply.created_at)}", reply.body) for reply in letter.replies),
    ]
    for heading, text in sections:
        if text and text.strip():
            lines += [f"{level}# {heading}", "", *_quoted(text[:limit]), ""]
            if len(text) > limit:
                lines += [f"This is only the start. `postbell show {message.id}` has the rest.", ""]
    return lines


def _state(delivery: Delivery) -> str:
    if delivery.reassigned_to:
        return f"{delivery.state}, reassigned to {_text(delivery.reassigned_to)}"
    if not (delivery.closed_by and delivery.closed_at):
        return delivery.state
    closing = f"{delivery.state} by {_text(delivery.closed_by)}, {_time(delivery.closed_at)}"
    if not delivery.closed_session:
        return closing
    opener = _text(delivery.closed_opened_by or "")
    return f"{closing} ({delivery.closed_session_kind} session {delivery.closed_session}, opened by {opener})"


def _sender(sender: str, origin: str | None) -> str:
    return _text(sender) + (f" (unverified: {_text(origin)})" if origin else "")


def _attachments(attachments: Sequence[Attachment]) -> str:
    return ", ".join(f"{_text(attachment.name)} (id {attachment.id})" for attachment in attachments)


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _UNSEEN.sub("\ufffd", " ".join(text.split())))


def _quoted(text: str) -> list[str]:
    # A closing HTML tag could end the quotation in a renderer.
    lines = re.sub(r"<(?=[A-Za-z/!?])", "&lt;", text.strip("\n")).splitlines()
    return [("> " + _UNSEEN.sub("\ufffd", line)).rstrip() for line in lines]


def _signed(slot: str, lines: Sequence[str]) -> bytes:
    text = "\n".join([*lines, "---", "", "Postbell writes this file. Editing or deleting it closes nothing.", ""])
    return f"<!-- postbell-mirror 1 {slot} {_checksum(text)} -->\n{text}".encode()


def _checksum(text: str) -> str:
    """Blind to line endings and spacing, which editors and sync tools change unasked."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]
