"""Files that travel with mail. They live in the store, so every hub has them and a backup covers them."""

import hashlib
from collections.abc import Sequence

from postbell.hub.capabilities import Capability
from postbell.hub.ids import fold_id, new_id
from postbell.hub.operation import Act, reads, writes
from postbell.store.tables.mail import AttachmentRow, AttachmentUseRow, BlobRow
from postbell.wire.base import MAX_ATTACHMENT_BYTES
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from postbell.wire.mail import Attachment


def store(act: Act, name: str, content: bytes) -> Attachment:
    if len(content) > MAX_ATTACHMENT_BYTES:
        raise TooLarge("An attachment may hold at most 25 MiB. Send its path or a link instead.")
    sha256 = hashlib.sha256(content).hexdigest()
    row = act.tx.insert(
        AttachmentRow,
        id=new_id("att-"),
        name=checked_name(name),
        size=len(content),
        sha256=sha256,
        member=act.caller.member,
        created_at=act.now,
    )
    if not act.tx.value("SELECT 1 FROM blobs WHERE sha256 = :sha256", sha256=sha256):
        act.tx.insert(BlobRow, sha256=sha256, content=content)
    act.record("attach", id=row.id, name=row.name, sha256=sha256)
    return _view(row)


def checked_name(name: str) -> str:
    name = name.strip()
    if not name.strip(".") or len(name) > 255 or "/" in name or "\\" in name or not name.isprintable():
        raise Invalid(
            f"{name[:80]!r} is not a file name. Give up to 255 printable characters with no folder, like report.csv."
        )
    return name


def use(act: Act, ids: Sequence[str], seq: int) -> list[Attachment]:
    """Put attachments that the caller may read on a message, so that its parties may read them too."""
    rows = [_readable(act, attachment_id) for attachment_id in dict.fromkeys(map(fold_id, ids))]
    for row in rows:
        if act.tx.get(AttachmentUseRow, row.id, seq) is None:
            act.tx.insert(AttachmentUseRow, attachment=row.id, seq=seq)
    return [_view(row) for row in rows]


@writes(Capability.SEND)
def attach(act: Act, name: str, content: bytes) -> Attachment:
    return store(act, name, content)


@reads(Capability.READ)
def download(act: Act, attachment_id: str) -> tuple[Attachment, bytes]:
    row = _readable(act, fold_id(attachment_id))
    content = act.tx.need(BlobRow, row.sha256).content
    if hashlib.sha256(content).hexdigest() != row.sha256:
        raise Conflict(f"{row.name} no longer matches its checksum. Restore it from a backup.", "damaged_attachment")
    return _view(row), content


def _readable(act: Act, attachment_id: str) -> AttachmentRow:
    if (row := act.tx.get(AttachmentRow, attachment_id)) is None:
        raise NotFound(
            f"There is no attachment {attachment_id[:64]!r}. Upload the file, then pass the id that you get back.",
            "unknown_attachment",
        )
    on_my_mail = (
        "SELECT 1 FROM attachment_uses JOIN deliveries USING (seq) "
        "WHERE attachment = :id AND (recipient = :me OR sender = :me) LIMIT 1"
    )
    me = act.caller.member
    if not (act.caller.admin or row.member == me or act.tx.value(on_my_mail, id=row.id, me=me)):
        raise Forbidden(f"{row.id} is not on any mail of {me}'s. Ask its owner to send it.", "not_yours")
    return row


def _view(row: AttachmentRow) -> Attachment:
    return Attachment(row.id, row.name, row.size, row.sha256)
