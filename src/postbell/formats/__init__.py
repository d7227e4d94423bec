"""Readers for inbox files and task lists. They are pure: bytes in, entries and problems out."""

from collections.abc import Callable

from postbell.formats import delimited, mailbox, messages, task_list, xlsx, yaml_mailbox
from postbell.formats.entry import MAX_FILE_BYTES, DateOrder, Entry, Problem, Reading, Unreadable, find_edits, scope_of
from postbell.formats.interpret import interpret
from postbell.formats.recipients import is_everyone, needs_members, readdressed
from postbell.formats.source import Draft, Source
from postbell.wire.errors import TooLarge

__all__ = [
    "MAX_FILE_BYTES",
    "DateOrder",
    "Entry",
    "Problem",
    "Reading",
    "Unreadable",
    "find_edits",
    "is_everyone",
    "needs_members",
    "read",
    "readdressed",
    "scope_of",
]

# Tried in this order. A reader returns None for a file that is not in its format.
FORMATS: dict[str, Callable[[Source], list[Draft] | None]] = {
    "xlsx": xlsx.read,
    "json": mailbox.read,
    "yaml": yaml_mailbox.read,
    "delimited": delimited.read,
    "messages": messages.read,
    "task-list": task_list.read,
}


def read(raw: bytes, name: str, dates: DateOrder | None = None) -> Reading:
    """Read a file in the format that its content shows. Raises `TooLarge` or `Unreadable`, naming the file."""
    if len(raw) > MAX_FILE_BYTES:
        raise TooLarge(f"{name} is over the 10 MiB limit for an inbox file. Split it into smaller files.")
    source = Source(raw, name)
    for format, reader in FORMATS.items():
        if (drafts := reader(source)) is not None:
            return interpret(format, drafts, dates)
    return Reading(None, [], [])
