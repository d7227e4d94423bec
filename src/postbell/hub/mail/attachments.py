"""Files that travel with mail. They live in the store, so every hub has them and a backup covers them."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import fold_id, new_id
from postbell.hub.core.operation import Act, Step, reads, to_json, writes
from postbell.hub.core.paging import find
from postbell.hub.core.views import names_in, view_of
from postbell.hub.mail.messages import INHERITED_BY_ME, SHARED_WITH_ME
from postbell.store.tables.mail import AttachmentRow, AttachmentUseRow, BlobRow
from postbell.wire.base import MAX_ATTACHMENT_BYTES
from postbell.wire.errors import Conflict, Forbidden, Invalid, TooLarge
from postbell.wire.mail import Attachment

SLICE_BYTES = 512 * 1024
"""A download is read in slices, so that a slow reader does not keep all of it in memory."""
PIECE_BYTES = 4 * SLICE_BYTES
"""A larger file is stored as several blobs, each under its own checksum. Stored files depend on this size."""


class Cut(NamedTuple):
    """A file's content, as the checksum and bytes of each piece."""

    sha256: str
    pieces: list[tuple[str, bytes]]


def cut(content: bytes) -> Cut:
    if len(content) > MAX_ATTACHMENT_BYTES:
        raise TooLarge("An attachment may hold at most 25 MiB. Send its path or a link instead.")
    pieces = [content[start : start + PIECE_BYTES] for start in range(0, len(content) or 1, PIECE_BYTES)]
    return Cut(hashlib.sha256(content).hexdigest(), [(hashlib.sha256(piece).hexdigest(), piece) for piece in pieces])


def piece_steps(act: Act, content: Cut) -> list[Step]:
    """After these, `store` has little left to write."""
    return [partial(_store_piece, piece=piece) for piece in content.pieces if not _has_blob(act, piece[0])]


def store(act: Act, name: str, content: Cut) -> Attachment:
    row = act.tx.insert(
        AttachmentRow,
        id=new_id("att-"),
        name=checked_name(name),
        size=sum(len(piece) for _, piece in content.pieces),
        sha256=content.sha256,
        member=act.caller.member,
        created_at=act.now,
        pieces=to_json([sha256 for sha256, _ in content.pieces]) if len(content.pieces) > 1 else None,
    )
    for piece in content.pieces:
        _store_piece(act, piece=piece)
    act.record(Action.ATTACH, id=row.id, name=row.name, sha256=row.sha256)
    return view_of(Attachment, row)


def checked_name(name: str) -> str:
    name = name.strip()
    if not name.strip(".") or len(name) > 255 or "/" in name or "\\" in name or not name.isprintable():
        raise Invalid(
            f"{name[:80]!r} is not a file name. Give up to 255 printable characters with no folder, like report.csv."
        )
    return name


def use(act: Act, ids: Sequence[str], seq: int) -> list[Attachment]:
    """Put attachments that the caller may read on a message, so that its parties may read them too."""
    return share(act, [_readable(act, attachment_id) for attachment_id in dict.fromkeys(map(fold_id, ids))], seq)


def share(act: Act, files: Sequence[Attachment], seq: int) -> list[Attachment]:
    for file in files:
        if act.tx.get(AttachmentUseRow, file.id, seq) is None:
            act.tx.insert(AttachmentUseRow, attachment=file.id, seq=seq)
    return [*files]


def _attach_steps(act: Act, name: str, content: bytes) -> list[Step]:
    if len(content) <= PIECE_BYTES:
        return []
    name, pieces = checked_name(name), cut(content)
    return [*piece_steps(act, pieces), lambda act, _: store(act, name, pieces)]


@writes(Capability.SEND, steps=_attach_steps)
def attach(act: Act, name: str, content: bytes) -> Attachment:
    return store(act, name, cut(content))


@reads(Capability.READ, name="download")
def vouch_for(act: Act, attachment_id: str) -> Attachment:
    """Settle the caller's right to a file, and its checksum, before any of it is handed over."""
    attachment, digest = _readable(act, attachment_id), hashlib.sha256()
    for offset in range(0, attachment.size + 1, SLICE_BYTES):
        digest.update(slice_at(act, attachment, offset))
    if digest.hexdigest() != attachment.sha256:
        raise Conflict(
            f"{attachment.name} no longer matches its checksum. Restore it from a backup.", "damaged_attachment"
        )
    return attachment


def slice_at(act: Act, attachment: Attachment, offset: int) -> bytes:
    """`offset` is a multiple of SLICE_BYTES, so no slice spans two pieces."""
    if (pieces := act.tx.need(AttachmentRow, attachment.id).pieces) is None:
        return act.tx.blob_slice(attachment.sha256, offset, SLICE_BYTES)
    if offset >= attachment.size:
        return b""
    return act.tx.blob_slice(names_in(pieces)[offset // PIECE_BYTES], offset % PIECE_BYTES, SLICE_BYTES)


@reads(Capability.READ)
def download(act: Act, attachment_id: str) -> tuple[Attachment, bytes]:
    attachment = vouch_for.run(act, attachment_id)
    return attachment, b"".join(slice_at(act, attachment, offset) for offset in range(0, attachment.size, SLICE_BYTES))


def _has_blob(act: Act, sha256: str) -> bool:
    return bool(act.tx.value("SELECT 1 FROM blobs WHERE sha256 = :sha256", sha256=sha256))


def _store_piece(act: Act, _: object = None, *, piece: tuple[str, bytes]) -> None:
    if not _has_blob(act, piece[0]):
        act.tx.insert(BlobRow, sha256=piece[0], content=piece[1])


def _readable(act: Act, attachment_id: str) -> Attachment:
    row = find(
        act.tx, AttachmentRow, attachment_id, "attachment", "Upload the file, then pass the id that you get back."
    )
    on_my_mail = (
        "SELECT 1 FROM attachment_uses u CROSS JOIN messages m WHERE u.attachment = :id AND m.seq = u.seq AND ("
        "m.sender = :me OR EXISTS (SELECT 1 FROM deliveries d WHERE d.seq = m.seq AND d.recipient = :me) "
        f"OR {SHARED_WITH_ME} OR {INHERITED_BY_ME}) LIMIT 1"
    )
    me = act.caller.member
    if not (act.caller.admin or row.member == me or act.tx.value(on_my_mail, id=row.id, me=me)):
        raise Forbidden(f"{row.id} is not on any mail of {me}'s. Ask its owner to send it.", "not_yours")
    return view_of(Attachment, row)
