"""What a running bridge and the hub hand each other."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from postbell.wire.bridges import FileProblem
from postbell.wire.mail import Attachment, Item, Message, Send


class FileState(Struct):
    """Without `state` the file is forgotten."""

    key: str
    state: str | None
    problems: list[FileProblem] = []


class Seen(Struct, frozen=True):
    """An entry of a file. `marks` counts the places where it says that it is done.

    `message` is None for one that was left out. `open` is that message's standing when this was fetched, and is
    looked up only for an entry that has changed, moved or gone.
    """

    file: str
    key: str
    traits: tuple[str, ...]
    modified: str
    marks: int
    message: str | None = None
    gone: bool = False
    open: bool = False


class Claim(Struct, frozen=True):
    """A file suggests that a message needs no more work. With `member`, that is about one delivery only."""

    says: Literal["done", "deleted"]
    file: str
    message: str | None
    member: str | None = None
    text: str | None = None


class Reply(Struct, frozen=True):
    """What a person wrote in their own folder about a message. Only plain words `say` anything."""

    to: str
    text: str
    says: Literal["yes", "no", "answer"] | None
    noticed_at: float
    with_file: bool = False


class Step(Struct):
    """What one entry calls for. Entries and claims that name no message get the one that `send` makes.

    A reply that names no recipients goes to whoever has the message that it follows.
    `import_key` is the key that `postbell import` would have given the entry.
    """

    entries: list[Seen] = []
    send: Send | None = None
    origin: str | None = None
    import_key: str | None = None
    claim: Claim | None = None
    reply: Reply | None = None


class Batch(Struct):
    """Stored whole or not at all. `original` is a name and bytes, attached to every message that the steps send."""

    steps: list[Step] = []
    files: list[FileState] = []
    original: tuple[str, bytes] | None = None
    cursor: str | None = None
    path: str | None = None
    """The file that the steps come from."""


class News(Struct):
    """The members that a bridge serves, and those whose mail may have changed up to audit event `seq`."""

    seq: int
    members: list[str]
    changed: list[str]


class Slot(Struct):
    """A message worth mirroring. `stamp` changes whenever its copy should."""

    item: Item
    stamp: str


class Mailbox(Struct):
    """`unlisted` counts open mail beyond the limit. `changes_at` is when scheduled mail next arrives.

    A `private` one lists nothing, whatever it holds.
    """

    open: list[Slot]
    closed: list[Slot]
    unlisted: int
    changes_at: datetime | None
    private: bool = False
    person: str | None = None
    """Whose folder it is. Another member's mailbox then lists only what that person sent."""
    last_erasure: int = 0


class Letter(Struct):
    """A message, with one recipient's replies to it.

    In a person's folder, `files` are to be copied there, and `offers` says how they can decide on their own mail.
    """

    message: Message
    replies: list[Message]
    files: list[Attachment] = []
    offers: tuple[str, ...] | None = None
