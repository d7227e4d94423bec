"""Sending one chat's lane of the outbox, no faster than its service allows."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from postbell.bridges.chat.bot import BaseBot, Refused, ShutOut, SlowDown, Trouble, open_bot
from postbell.hub.alerts import outbox
from postbell.hub.alerts.rooms import Room
from postbell.hub.chat import buttons, updates
from postbell.hub.core.operation import Act
from postbell.hub.hub import Hub
from postbell.hub.sessions import chats
from postbell.wire.errors import Conflict

T = TypeVar("T")

_in_flight: WeakValueDictionary[tuple[str, Room], asyncio.Lock] = WeakValueDictionary()


def in_flight(hub: Hub, room: Room) -> asyncio.Lock:
    """Held from sending a post until it is on record, since an answer to it can come in between."""
    return _in_flight.setdefault((hub.id, room), asyncio.Lock())


async def drain(hub: Hub, lane: outbox.Lane, console: str) -> None:
    room = Room.of(lane.channel)
    while notices := await hub.write_unchecked(outbox.take_due, lane):
        if (chat := (await hub.read_unchecked(chats.credentials)).get(room.service)) is None:
            return
        async with open_bot(chat) as bot:
            for notice in notices:
                try:
                    await _send(hub, bot, room, notice, console)
                except Trouble as trouble:
                    if isinstance(trouble, ShutOut) and not room.private:
                        await hub.write_unchecked(outbox.send_elsewhere, notice.id)
                    else:
                        await hub.write_unchecked(outbox.settle, notice.id, f"{room.service}: {trouble}")
                else:
                    await hub.write_unchecked(outbox.settle, notice.id, None)
                await asyncio.sleep(bot.gap_secs(room))


async def _send(hub: Hub, bot: BaseBot, room: Room, notice: outbox.Notice, console: str) -> None:
    """The buttons come last, so nobody can approve what has not all arrived. A new try skips the parts sent."""
    how, sender = notice.post, _Sender(hub, bot, room, notice, console + notice.page if notice.page else None)
    *early, last = _parts(f"{notice.title}\n\n{notice.body}".strip() or "…", bot.max_units)
    files: list[Callable[[], Awaitable[None]]] = []
    if how.long:
        whole = await hub.read_unchecked(updates.whole_text, how.message or "")
        parts = [*_parts(whole, bot.max_units)] or ["…"]
        if how.parts_sent > len([*early, last]):  # An earlier try got this far, so count in parts, as it did.
            files += [partial(sender.text, part) for part in parts]
        else:
            files.append(partial(sender.whole_text, whole, parts))
    files += [partial(sender.attachment, id) for id in how.files]
    steps: list[Callable[[], Awaitable[None]]] = [partial(sender.text, text) for text in early]
    if files and how.offers:
        steps += [partial(sender.text, last), *files, partial(sender.text, notice.title, ends=True)]
    else:
        steps += [partial(sender.text, last, ends=True), *files]
    for number, step in enumerate(steps[how.parts_sent :]):
        await asyncio.sleep(bot.gap_secs(room) if number else 0)
        await step()


@dataclass(frozen=True)
class _Sender:
    """Each public method is one step of a notice, and records each part that it sends."""

    hub: Hub
    bot: BaseBot
    room: Room
    notice: outbox.Notice
    link: str | None

    async def text(self, text: str, *, ends: bool = False) -> None:
        post = self.notice.post if ends else replace(self.notice.post, offers=())
        labels = {verb: buttons.LABELS[verb] for verb in post.offers}

        async def send() -> None:
            async with in_flight(self.hub, self.room):
                sent = await self.bot.post(self.room, post.thread, text, self.link if ends else None, labels)
                await self.hub.write_unchecked(updates.note_part_sent, self.notice.id, post, *sent)

        await _patiently(send)

    async def whole_text(self, text: str, parts: list[str]) -> None:
        """As a file, which counts as all its `parts`, or as those parts if the service refuses the file."""
        with suppress(Refused):
            file = (f"{self.notice.post.message}.txt", text.encode()) if text else None
            await self._file(file, counts_as=len(parts))
            return
        for number, part in enumerate(parts):
            await asyncio.sleep(self.bot.gap_secs(self.room) if number else 0)
            await self.text(part)

    async def attachment(self, attachment_id: str) -> None:
        file = None
        try:
            await self._file(file := await self.hub.read_unchecked(updates.file_of, attachment_id))
        except Conflict as damage:
            await self.text(damage.detail)
        except Refused as refusal:
            name, service = file[0] if file else "it", self.room.service.capitalize()
            await self.text(f"{service} did not take {name}: {refusal}. Download it in the console.")

    async def _file(self, file: tuple[str, bytes] | None, counts_as: int = 1) -> None:
        post = replace(self.notice.post, offers=())
        sent = await _patiently(partial(self.bot.upload, self.room, post.thread, *file)) if file else (self.room, None)

        def note_file_sent(act: Act) -> None:
            for _ in range(counts_as):
                updates.note_part_sent(act, self.notice.id, post, *sent)

        await self.hub.write_unchecked(note_file_sent)


async def _patiently(send: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await send()
        except SlowDown as asked:
            await asyncio.sleep(asked.seconds)


def _parts(text: str, max_units: int) -> Iterator[str]:
    while text:
        part = text.encode("utf-16-le")[: 2 * max_units].decode("utf-16-le", "ignore")
        if len(part) < len(text) and (line_end := part.rfind("\n", len(part) // 2)) > 0:
            part = part[: line_end + 1]
        text = text[len(part) :]
        if part.strip():
            yield part
