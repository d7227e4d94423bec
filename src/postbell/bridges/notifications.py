"""Sending the outbox through Apprise, and pinging the dead man's switch."""

import asyncio
import contextlib
import logging
import threading
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from http.client import HTTPException
from typing import TYPE_CHECKING, TypeVar

from postbell.bridges import desktop
from postbell.hub.alerts import outages, outbox, rooms
from postbell.hub.core.settings import Settings
from postbell.hub.core.signals import OUTBOX
from postbell.hub.hub import Hub
from postbell.wire.errors import Invalid, Unavailable

if TYPE_CHECKING:
    import apprise

T = TypeVar("T")

_TIMEOUT_SECS = 20
_LOOK_SECS = 0.05
_MAX_PAUSE_SECS = 4
_NEXT_STEP_CHARS = 200
_LIKE = "Write it like tgram://BOT_TOKEN/CHAT_ID."

log = logging.getLogger("postbell.notifications")


def check_addresses(settings: Settings) -> None:
    """A mistyped address must stop the start, not lose the first alert. Errors never quote one: they hold secrets."""
    named = {f"Address {number} in notify_urls": url for number, url in enumerate(settings.notify_urls, 1)}
    for name, urls in settings.notify_people.items():
        named |= {f"Address {number} of {name} in notify_people": url for number, url in enumerate(urls, 1)}
    named |= {f"The channel {name}": url for name, url in settings.channels.items() if "{target}" not in url}
    for label, url in named.items():
        if _service(url) is None:
            raise Invalid(f"{label} is not an Apprise URL. {_LIKE}", "bad_config")


async def require_working(url: str) -> None:
    if await asyncio.to_thread(_service, url) is None:
        raise Invalid(f"That is not an Apprise URL, so it was not added. {_LIKE}")
    if problem := await _try(url):
        raise Invalid(
            f"The test notification failed, so nothing was added: {problem}. "
            "Check the address, and that the hub's machine can reach the service.",
            "channel_failed",
        )


async def try_each(urls: Mapping[str, str]) -> dict[str, str | None]:
    """Send each a test notification, and say what went wrong."""
    return dict(zip(urls, await asyncio.gather(*map(_try, urls.values())), strict=True))


async def keep_sending(hub: Hub, url: str) -> None:
    """Runs until cancelled. Each lane has a task of its own, so one that hangs holds up no other."""
    console = (hub.settings.public_url or url).rstrip("/")
    sending: dict[outbox.Lane, asyncio.Task[None]] = {}
    try:
        with hub.signals.listen([OUTBOX]) as listener:
            while True:
                due = await hub.read_unchecked(outbox.due_lanes)
                for lane in [lane for lane, task in sending.items() if task.done()]:
                    sending.pop(lane).result()
                for lane in due - sending.keys():
                    sending[lane] = asyncio.create_task(_drain(hub, lane, console))
                await asyncio.sleep(_LOOK_SECS)
                await listener.wait(1)
    finally:
        for task in sending.values():
            task.cancel()
        await asyncio.gather(*sending.values(), return_exceptions=True)


async def keep_pinging(hub: Hub) -> None:
    """Runs until cancelled. Silence is the signal: nothing is sent while sweeps have stopped or no alert gets out."""
    while url := hub.settings.dead_man_url:
        with contextlib.suppress(Unavailable):
            hub.require_sweeping()
            await hub.read_unchecked(outages.require_a_way_out)
            await _in_thread(_ping, url)
        await asyncio.sleep(hub.settings.dead_man_secs)


async def _drain(hub: Hub, lane: outbox.Lane, console: str) -> None:
    if lane.channel.startswith(rooms.BOT):
        from postbell.bridges.chat import posting

        await posting.drain(hub, lane, console)
        return
    pause = 0.0
    while notices := await hub.write_unchecked(outbox.take_due, lane):
        for notice in notices:
            notice = replace(notice, body=_with_link(notice.body, console + (notice.page or "/")))
            await hub.write_unchecked(outbox.settle, notice.id, error := await _in_thread(_send, notice))
            # A service that is down, or asks us to slow down, is not sent its whole backlog at full speed.
            pause = min(2 * pause or _LOOK_SECS, _MAX_PAUSE_SECS) if error else 0
        await asyncio.sleep(pause)


def _with_link(body: str, link: str) -> str:
    """In the last paragraph, which is kept when a text is cut."""
    return f"{body}\n{link}" if "\n\n" in body[-_NEXT_STEP_CHARS:] else f"{body}\n\n{link}"


async def _try(url: str) -> str | None:
    return await _in_thread(_send, outbox.Notice("", url, "Postbell: A test", "Notifications will arrive here."))


def _service(url: str) -> "apprise.NotifyBase | None":
    import apprise

    logging.getLogger("apprise").disabled = True  # It would log addresses.
    return apprise.Apprise.instantiate(url)


def _send(notice: outbox.Notice) -> str | None:
    if notice.url == outbox.HERE:
        desktop.show(notice.title, notice.body)
        return None
    import apprise

    scheme, body = notice.url.partition(":")[0], notice.body
    if (service := _service(notice.url)) is None:
        return f"a {scheme}:// address is not valid with that target"
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        # Apprise would cut off the next step. It still cuts what a service's markup makes longer.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
        for_title = max(len(notice.title), service.title_maxlen * service.overflow_amalgamate_title)
        body = outbox.fit(body, max(service.body_maxlen - for_title - 10, service.body_maxlen // 2))
    if apprise.Apprise(service).notify(
        body, notice.title, body_format=apprise.NotifyFormat.TEXT, timeout=_TIMEOUT_SECS
    ):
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
