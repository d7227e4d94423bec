"""What a chat service's module provides: a class named `Bot`."""

import functools
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import httpx

from postbell.hub.alerts.rooms import Room
from postbell.hub.chat.updates import Update
from postbell.wire.base import MAX_ATTACHMENT_BYTES, clip
from postbell.wire.chats import SERVICES, AddChat
from postbell.wire.errors import Invalid, TooLarge

logging.getLogger("httpx").disabled = True  # It would log addresses, and Telegram's hold the token.

_tls = functools.cache(httpx.create_ssl_context)


class Trouble(Exception):
    """The service did not do it. The text holds no token."""


class SlowDown(Trouble):
    def __init__(self, seconds: float) -> None:
        super().__init__("it asks for fewer requests")
        self.seconds = seconds


class ShutOut(Trouble):
    """The bot may not post in that chat."""


class Refused(Trouble):
    """It would give the same answer again."""


class File(NamedTuple):
    name: str
    source: str
    size: int


Handle = Callable[[Update, Sequence[File]], Awaitable[None]]


class BaseBot(ABC):
    api: ClassVar[str]
    max_units: ClassVar[int]
    """How much of a text one post takes, in UTF-16 code units."""

    def __init__(self, chat: AddChat) -> None:
        self.tokens, self.url = [token.strip() for token in chat.tokens], (chat.url or self.api).rstrip("/")
        self._http = httpx.AsyncClient(timeout=30, verify=_tls())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._http.aclose()

    @abstractmethod
    async def name(self) -> str:
        """Try every token, and say what people know the bot as."""

    @abstractmethod
    async def listen(self, handle: Handle, heard: Callable[[], Awaitable[None]], since: str | None) -> None:
        """Confirm an update to the service only after `handle` has returned. Call `heard` once it is answering.

        `since` is the highest `place` of any update that was handled.
        """

    @abstractmethod
    async def post(
        self, room: Room, thread: str | None, text: str, link: str | None, buttons: Mapping[str, str]
    ) -> tuple[Room, str]:
        """Show `text` with no markup and no mentions. `buttons` has labels by verb. Returns its room and its ref."""

    @abstractmethod
    async def upload(self, room: Room, thread: str | None, name: str, content: bytes) -> tuple[Room, str | None]:
        """Show a file. Returns its room, and its ref if the service gives one."""

    @abstractmethod
    async def fetch(self, file: File) -> bytes: ...

    def gap_secs(self, room: Room) -> float:
        return 1

    async def request(self, method: str, url: str, **options: Any) -> tuple[httpx.Response, bytes]:
        content = bytearray()
        try:
            async with self._http.stream(method, url, **options) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_ATTACHMENT_BYTES:
                        raise TooLarge("A file may hold at most 25 MiB, so nothing was sent. Send a link instead.")
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Trouble(f"it could not be reached ({type(error).__name__})") from None
        return response, bytes(content)

    async def download(self, url: str, **options: Any) -> bytes:
        response, content = await self.request("GET", url, **options)
        if response.status_code != 200:
            raise Trouble(f"it answered {response.status_code}")
        return content


def open_bot(chat: AddChat) -> BaseBot:
    if (needed := SERVICES.get(chat.service)) is None:
        raise Invalid(f"There is no chat service {clip(chat.service, 20)!r}. Choose {' or '.join(SERVICES)}.")
    if len(chat.tokens) != len(needed):
        raise Invalid(f"{chat.service} needs these tokens, in this order: {', '.join(needed)}.")
    bot: BaseBot = import_module(f"{__package__}.{chat.service}").Bot(chat)
    return bot


async def working_name(chat: AddChat) -> str:
    async with open_bot(chat) as bot:
        try:
            return await bot.name()
        except Trouble as trouble:
            advice = "Check the tokens, and that the hub's machine can reach the service."
            raise Invalid(f"No {chat.service} bot was added: {trouble}. {advice}", "channel_failed") from None
