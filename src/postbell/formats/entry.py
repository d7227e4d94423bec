"""What reading a file gives: entries, problems, and the means to recognise an entry when it is seen again."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from postbell.wire.errors import Invalid
from postbell.wire.mail import MessageKind, Priority, Send

MAX_FILE_BYTES = 10 * 1024 * 1024

DateOrder = Literal["day-first", "month-first"]


class Entry(Struct, frozen=True, kw_only=True):
    """One message or task of a file.

    `key` stands for what the entry says. It ignores the file's name, encoding and order, and the entry's status.
    Entries that say the same within one file are numbered apart. `traits` outlive an edit: see `find_edits`.
    """

    key: str
    traits: tuple[str, ...]
    line: int
    sheet: str | None = None
    origin: str | None = None
    to: tuple[str, ...] = ()
    subject: str
    body: str
    details: tuple[tuple[str, str], ...] = ()
    kind: MessageKind = "task"
    priority: Priority = "normal"
    due: datetime | None = None
    marked_done: bool = False
    former_key: str | None = None
    """Another key under which it may have been stored."""

    @property
    def text(self) -> str:
        """The body, then the fields for which a message has no place."""
        details = "\n".join(f"{label}: {value}" for label, value in self.details)
        return "\n\n".join(filter(None, (self.body, details)))

    def message(self, default_to: Sequence[str] = ()) -> Send:
        """The entry as mail. A deadline that names no time zone is in this machine's."""
        return Send(
            to=list(self.to or default_to),
            subject=self.subject,
            body=self.text,
            kind=self.kind,
            priority=self.priority,
            due=self.due and self.due.astimezone(),
        )


class Problem(Struct, frozen=True):
    """An entry that cannot be read. In a workbook, `line` is the row."""

    line: int
    reason: str
    sheet: str | None = None
    code: Literal["bad_entry", "ambiguous_date", "introduction"] = "bad_entry"


class Reading(Struct, frozen=True):
    """`format` is None for a file that is no inbox or task list, and set for one that is merely empty.

    `passed_over` points at text that belongs to no entry. It may be a mere remark, or a task in an unknown shape.
    `notices` are what programs tell each other, such as that an agent is idle. They are no mail.
    """

    format: str | None
    entries: list[Entry]
    problems: list[Problem]
    passed_over: list[Problem] = []
    notices: list[Entry] = []


class Unreadable(Invalid):
    """The file as a whole is damaged, so nothing is known about its entries."""

    code = "unreadable_file"

    def __init__(self, detail: str, line: int = 1) -> None:
        super().__init__(detail)
        self.line = line


def scope_of(recipients: Iterable[str]) -> str:
    """What is added to the key of an entry that does not name its recipients: it can be given to others later."""
    return hashlib.sha256(",".join(sorted(recipients)).encode()).hexdigest()[:12]


def find_edits(gone: Mapping[str, Sequence[str]], new: Iterable[Entry]) -> dict[str, str]:
    """Map the key of each new entry that is an edit to the key that it had before.

    `gone` holds the traits, by key, of the entries that have left the same file. An edit keeps the entry's id, or its
    sender, recipients and subject, or its body, and that is the order in which they are trusted.
    """
    holders: dict[str, deque[str]] = defaultdict(deque)
    for key, traits in gone.items():
        for trait in traits:
            holders[trait].append(key)
    edits: dict[str, str] = {}
    taken: set[str] = set()
    # A trait starts with its rank.
    for trait, key in sorted(((trait, entry.key) for entry in new for trait in entry.traits), key=lambda p: p[0][0]):
        while key not in edits and holders[trait]:
            if (earlier := holders[trait].popleft()) not in taken:
                edits[key] = earlier
                taken.add(earlier)
    return edits
