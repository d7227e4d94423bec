"""Two-way chat: the hub's bots, and the people who have linked an account to one."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from postbell.wire.base import Id, Input, Line, Name

SERVICES: dict[str, tuple[str, ...]] = {
    "telegram": ("Bot token",),
    "slack": ("Bot token (xoxb-…)", "App-level token (xapp-…)"),
}
"""The tokens that each service needs. Each has a module of its name in `postbell.bridges.chat`."""


class AddChat(Input, frozen=True):
    """Telegram takes the bot's token; Slack, the bot token and then the app-level one. `url` replaces the API's."""

    service: Id
    tokens: Annotated[list[Line], Meta(max_length=4)]
    url: Line | None = None


class Chat(Struct):
    """`people` have linked an account. `problem` says why the bot has not been able to listen."""

    service: str
    bot: str
    people: list[str]
    problem: str | None


class Whose(Input, frozen=True):
    """The caller, unless an admin names another person."""

    person: Name | None = None


class ChatCode(Struct):
    """Whoever sends `link CODE` to a bot in private acts as `person` from then on."""

    code: str
    person: str
    expires_at: datetime
    bots: dict[str, str]
