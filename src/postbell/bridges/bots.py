"""Keeping each chat bot listening, for as long as this hub leads."""

import asyncio

from postbell.hub.hub import Hub
from postbell.hub.sessions import chats
from postbell.wire.chats import AddChat

_LOOK_SECS = 60


async def run_bots(hub: Hub) -> None:
    """Runs until it is cancelled."""
    running: dict[str, tuple[AddChat, asyncio.Task[None]]] = {}
    try:
        with hub.signals.listen([chats.TOPIC]) as listener:
            while True:
                wanted = await hub.read_unchecked(chats.credentials)
                for service, (chat, task) in [*running.items()]:
                    if wanted.get(service) != chat or task.done():
                        running.pop(service)[1].cancel()
                for service in wanted.keys() - running.keys():
                    from postbell.bridges.chat.listening import keep_listening

                    running[service] = wanted[service], asyncio.create_task(keep_listening(hub, wanted[service]))
                await listener.wait(_LOOK_SECS)
    finally:
        for _, task in running.values():
            task.cancel()
        await asyncio.gather(*(task for _, task in running.values()), return_exceptions=True)
