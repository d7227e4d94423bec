"""Channels: the addresses at which people are notified."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from postbell.wire.base import Id, Input, Name


class AddChannel(Input, frozen=True):
    """An Apprise URL. It is the caller's own, unless it is another `person`'s or the `team`'s."""

    url: Annotated[str, Meta(min_length=1, max_length=4000)]
    person: Name | None = None
    team: bool = False


class TryChannels(Input, frozen=True):
    """One channel, or all of them."""

    id: Id | None = None


class Channel(Struct):
    """An address holds secrets, so only its `scheme` is shown. `person` is null for the team's.

    `problem` says why the last try failed, and `waiting` counts the notifications that it has yet to accept.
    """

    id: str
    person: str | None
    scheme: str
    source: Literal["added", "settings"]
    waiting: int
    problem: str | None
    failing_since: datetime | None
