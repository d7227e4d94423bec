"""Which of a runtime's conversations is the agent's main one."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from postbell.files import write_atomically
from postbell.wire.runs import Usage

# An id comes from a process's output and goes into a command line, where it must not pass for an option.
_ID = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)


class Conversation(Struct, frozen=True, kw_only=True):
    """`reported` is the usage that the runtime last gave: some count from the conversation's start.

    `failures` counts its last turns in a row that failed for no known reason.
    """

    format: Literal[1] = 1
    id: str
    workspace: str
    reported: Usage = field(default_factory=Usage)
    failures: int = 0


def recall(path: Path, workspace: Path) -> Conversation | None:
    """None if there is none to resume, which a damaged file or a changed workspace also means."""
    try:
        conversation = msgspec.json.decode(path.read_bytes(), type=Conversation)
    except (OSError, ValueError, RecursionError):
        return None
    return conversation if conversation.workspace == str(workspace) and _ID.fullmatch(conversation.id) else None


def remember(path: Path, conversation: Conversation) -> None:
    # The turn is under way. Failing it would not bring the file back, and the next turn can start from CURRENT.md.
    with suppress(OSError, UnicodeError):
        write_atomically(path, msgspec.json.encode(conversation), private=True)


def forget(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
