"""Mail as Markdown files, and how to know those files again.

Mail is other people's text. It appears only escaped within a line or quoted line by line, so it cannot pass for
a heading, a state or a row. The first line holds a checksum of the rest: any hub can tell its own output, and
whether someone has touched it, from the bytes alone.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from postbell.files import decode
from postbell.hub.bridges.records import Letter, Mailbox, Slot
from postbell.hub.bridges.replies import how_to_reply
from postbell.wire.bridges import FileProblem
from postbell.wire.mail import Attachment, Delivery

INDEX = "POSTBELL"
COPIES = "postbell"
"""The subfolder, in each member's folder, that holds a file per message."""
FILES = "files"
"""The subfolder of that which, in a person's own folder, holds attachments."""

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
    if not (found := _MARK.match(decode(content[:400]).text)):
        return None
    return Mark(found[1], found[2] == _checksum(decode(content).text.lstrip().partition("\n")[2]))


def done_marks(text: str) -> int:
    """How many times a text says that something is done, in the ways that people type that."""
    return sum(1 for _ in _DONE.finditer(text))


def without_done_marks(text: str) -> list[str]:
    """What a text may have been before it was marked done, on a line of its own or within one."""
    lines = text.splitlines()
    return ["\n".join(line for line in lines if not done_marks(line)), _DONE.sub("", text), _DONE.sub("[ ]", text)]


def message_file(letter: Letter, member: str) -> bytes:
    lines = _letter(letter, member, "#", _BODY_CHARS)
    if links := [f"- [{_text(file.name)}]({FILES}/{quote(copy_name(file))})" for file in letter.files]:
        lines += ["## Files", "", *links, ""]
    return _signed(letter.message.id, lines)


def copy_name(file: Attachment) -> str:
    """Names repeat, as a second draft's does. This one is unique, and fits any file system."""
    path = PurePosixPath(re.sub(r'[<>:"|?*]', "_", file.name))
    return f"{path.stem[:40].lstrip('.')}-{file.id.removeprefix('att-')}{path.suffix[:12]}"


def copied_from(name: str) -> list[str]:
    """The attachments of which a file with this name could be the copy."""
    return [f"att-{id}" for id in re.findall(r"-([a-z0-9]{8})(?=\.|$)", name)]


def index_file(
    member: str, mailbox: Mailbox, copied: Collection[str], inline: Sequence[Letter], problems: Sequence[FileProblem]
) -> bytes:
    """`copied` holds the ids that have a file of their own. Those in `inline` are written out here instead."""
    lines = [f"# Mail for {_text(member)}", "", "To send mail, drop a file in this folder.", ""]
    if mailbox.person == member:
        lines[2] = "To ask for something, drop a file in that member's folder. Its result appears there too."
    elif mailbox.person:
        lines += [f"Only what {_text(mailbox.person)} sent is shown.", ""]
    if mailbox.private:
        lines += ["A person's mail is shown here only if the bridge was added with `--member` and their name.", ""]
    else:
        lines += [f"## Open ({len(mailbox.open) + mailbox.unlisted})", "", *_table(mailbox.open, copied)]
        if more := mailbox.unlisted:
            lines += [f"{more} more are open. They appear as these are closed, and in `postbell inbox`.", ""]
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
            f"{item.state} by {_text(item.closed_by)}" if item.closed_by else "held" if item.held else item.state,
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
    if letter.offers is not None and not delivery.closed_at:
        lines += [how_to_reply(message.id, letter.offers), ""]
    sections = [
        ("Message", message.body),
        *(
            (f"Result of {gate.id} from {_text(result.by)}", result.summary)
            for gate in (message.gates if letter.offers is not None else ())
            for result in gate.results
        ),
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
    if delivery.held_by:
        return f"held by {', '.join(delivery.held_by)}"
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
