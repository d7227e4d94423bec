"""Chats as channels of the outbox: how one is named, and which mail may go back to it."""

from typing import NamedTuple

from msgspec import Struct

from postbell.hub.core.operation import Act
from postbell.store.tables.chats import ChatLinkRow, ChatPostRow

BOT = "bot "
MAX_CHARS = 30_000
"""More would take a chat minutes to accept, and a person longer to scroll past, so it goes as a file."""

_LIVE = "WHERE NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id IN (session, maker) AND s.ended_at IS NOT NULL)"


class Room(NamedTuple):
    service: str
    id: str
    private: bool

    @property
    def channel(self) -> str:
        return f"{BOT}{self.service} {self.id} {'private' if self.private else 'group'}"

    @classmethod
    def of(cls, channel: str) -> "Room":
        _, service, room, kind = channel.split()
        return cls(service, room, kind == "private")


class Post(Struct, frozen=True, omit_defaults=True):
    """What a notice needs in a chat besides its text. Most fields are those of `ChatPostRow`."""

    message: str | None = None
    thread: str | None = None
    offers: tuple[str, ...] = ()
    awaits: str | None = None
    attempt: int = 0
    shown: int = 0
    parts_sent: int = 0
    files: tuple[str, ...] = ()
    """The ids of the attachments that follow the text."""
    long: bool = False
    """The text is only the start of the message's body, which follows it as a file."""


class Telling(NamedTuple):
    """News as a chat gets it: whole, with no shell commands, and at its `origin` if it was asked for in one."""

    text: str
    post: Post
    origin: ChatPostRow | None = None


def links(act: Act) -> list[ChatLinkRow]:
    return act.tx.select(ChatLinkRow, f"{_LIVE} ORDER BY person")


def origin(act: Act, message_id: str | None) -> ChatPostRow | None:
    """The post that became this message, unless its private chat has since been linked as somebody else."""
    post = act.tx.first(ChatPostRow, "WHERE message = :id AND asked", id=message_id) if message_id else None
    taken = post and any(link.channel == post.channel and link.person != post.person for link in links(act))
    return None if taken else post


def is_open(act: Act, channel: str) -> bool:
    if (room := Room.of(channel)).private:
        return any(link.channel == channel for link in links(act))
    return bool(act.tx.value("SELECT 1 FROM bots WHERE service = :service", service=room.service))
