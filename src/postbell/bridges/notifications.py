"""Sending the outbox through Apprise, and pinging the dead man's switch."""

import asyncio
import contextlib
import logging
import threading
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from http.client import HTTPException
from typing import TypeVar

from postbell.hub import outbox
from postbell.hub.hub import Hub
from postbell.hub.settings import Settings
from postbell.hub.signals import OUTBOX
from postbell.wire.errors import Invalid, Unavailable

T = TypeVar("T")

_TIMEOUT_SECS = 20

log = logging.getLogger("postbell.notifications")


def check_addresses(settings: Settings) -> None:
    """A mistyped address must stop the start, not lose the first alert. Errors never quote one: they hold secrets."""
    named = {f"Address {number} in notify_urls": url for number, url in enumerate(settings.notify_urls, 1)}
    for name, urls in settings.notify_people.items():
        named |= {f"Address {number} of {name} in notify_people": url for number, url in enumerate(urls, 1)}
    named |= {f"The channel {name}": url for name, url in settings.channels.items() if "{target}" not in url}
    if not named:
        return
    import apprise

    logging.getLogger("apprise").disabled = True
    for label, url in named.items():
        if apprise.Apprise.instantiate(url) is None:
            raise Invalid(f"{label} is not an Apprise URL. Write it like tgram://BOT_TOKEN/CHAT_ID.", "bad_config")


async def keep_sending(hub: Hub) -> None:
    """Runs until cancelled."""
    with hub.signals.listen([OUTBOX]) as listener:
        while True:
            if not await send_due(hub):
                await listener.wait(1)


async def send_due(hub: Hub) -> int:
    by_url: dict[str, list[outbox.Notice]] = {}
    for notice in await hub.do(outbox.take_due):
        by_url.setdefault(notice.url, []).append(notice)
    await asyncio.gather(*(_send_in_order(hub, notices) for notices in by_url.values()))
    return sum(map(len, by_url.values()))


async def keep_pinging(hub: Hub) -> None:
    """Runs until cancelled. Silence is the signal: nothing is sent once sweeps have stopped."""
    while url := hub.settings.dead_man_url:
        with contextlib.suppress(Unavailable):
            hub.require_sweeping()
            await _in_thread(_ping, url)
        await asyncio.sleep(hub.settings.dead_man_secs)


async def _send_in_order(hub: Hub, notices: list[outbox.Notice]) -> None:
    error = None
    for notice in notices:
        if error:
            # The rest would most likely wait out the same timeout, and hold up other channels.
            await hub.do(outbox.put_back, notice.id)
        else:
            await hub.do(outbox.settle, notice.id, error := await _in_thread(_send, notice))


def _send(notice: outbox.Notice) -> str | None:
    import apprise

    logging.getLogger("apprise").disabled = True
    sender, scheme = apprise.Apprise(), notice.url.partition(":")[0]
    if not sender.add(notice.url):
        return f"a {scheme}:// address is not valid with that target"
    if sender.notify(notice.body, notice.title, body_format=apprise.NotifyFormat.TEXT, timeout=_TIMEOUT_SECS):
        return None
    return f"the {scheme}:// channel refused it or did not answer"


def _ping(url: str) -> None:
    try:
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECS).close()
    except (OSError, HTTPException, ValueError) as error:
        log.warning("The dead man's switch was not pinged: %s", type(error).__name__)


async def _in_thread(work: Callable[[T], str | None], argument: T) -> str | None:
    """On a daemon thread, so that a channel that hangs cannot hold up shutdown."""
    future: Future[str | None] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(argument))
            except Exception as error:
                future.set_result(f"sending failed with {type(error).__name__}")

    threading.Thread(target=run, name="postbell-notify", daemon=True).start()
    return await asyncio.wrap_future(future)
