"""What a running bridge and the hub hand each other."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from postbell.wire.bridges import FileProblem
from postbell.wire.mail import Item, Message, Send


class FileState(Struct):
    """Without `state` the file is forgotten."""

    key: str
    state: str | None
    problems: list[FileProblem] = []


class Memory(Struct):
    cursor: str | None
    states: list[str]


class Seen(Struct, frozen=True):
    """An entry of a file. `marks` counts the places where it says that it is done.

    `message` is None for one that was left out. `open` is that message's standing when this was fetched.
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


class Batch(Struct):
    """Stored whole or not at all. `original` is a name and bytes, attached to every message that the steps send."""

    steps: list[Step] = []
    files: list[FileState] = []
    original: tuple[str, bytes] | None = None
    cursor: str | None = None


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
    """`unlisted` counts open mail beyond the limit. `changes_at` is when scheduled mail next arrives."""

    open: list[Slot]
    closed: list[Slot]
    unlisted: int
    changes_at: datetime | None


class Letter(Struct):
    """A message, with one recipient's replies to it."""

    message: Message
    replies: list[Message]
