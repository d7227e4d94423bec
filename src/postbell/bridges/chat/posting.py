"""Sending one chat's lane of the outbox, no faster than its service allows."""

import asyncio
from collections.abc import Iterator
from weakref import WeakValueDictionary

from msgspec.structs import replace

from postbell.bridges.chat.bot import BaseBot, ShutOut, SlowDown, Trouble, open_bot
from postbell.hub.alerts import outbox
from postbell.hub.alerts.rooms import Room
from postbell.hub.chat import buttons, updates
from postbell.hub.hub import Hub
from postbell.hub.sessions import chats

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
    """The buttons are under the last part, so nobody can approve what has not all arrived."""
    parts = [*_parts(f"{notice.title}\n\n{notice.body}".strip(), bot.max_units)]
    for number, text in [*enumerate(parts, 1)][notice.post.parts_sent :]:
        last = number == len(parts)
        post = notice.post if last else replace(notice.post, offers=())
        link = console + notice.page if last and notice.page else None
        labels = {verb: buttons.LABELS[verb] for verb in post.offers}
        while True:
            try:
                async with in_flight(hub, room):
                    sent = await bot.post(room, post.thread, text, link, labels)
                    await hub.write_unchecked(updates.note_part_sent, notice.id, post, *sent)
                break
            except SlowDown as asked:
                await asyncio.sleep(asked.seconds)
        if not last:
            await asyncio.sleep(bot.gap_secs(room))


def _parts(text: str, max_units: int) -> Iterator[str]:
    while text:
        part = text.encode("utf-16-le")[: 2 * max_units].decode("utf-16-le", "ignore")
        if len(part) < len(text) and (line_end := part.rfind("\n", len(part) // 2)) > 0:
            part = part[: line_end + 1]
        text = text[len(part) :]
        if part.strip():
            yield part
