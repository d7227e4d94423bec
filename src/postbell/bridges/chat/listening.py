"""Taking a bot's updates. Each is one operation under an idempotency key, so a second delivery does nothing."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from postbell.bridges.chat.bot import BaseBot, File, SlowDown, Trouble, open_bot
from postbell.bridges.chat.posting import in_flight
from postbell.hub.chat import commands
from postbell.hub.chat.updates import Update
from postbell.hub.core.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.hub.mail import attachments
from postbell.hub.sessions import chats
from postbell.wire.base import storable
from postbell.wire.chats import AddChat
from postbell.wire.errors import Invalid, PostbellError, RateLimited, Unauthorized, Unavailable

_log = logging.getLogger(__name__)

_CODE = re.compile(r"[0-9a-f]{16}\s*", re.IGNORECASE)
_RETRY_SECS = 1.0
_FAILURES_BEFORE_ALERT = 6
_FETCH_TRIES = 4


async def keep_listening(hub: Hub, chat: AddChat) -> None:
    """Runs until cancelled."""
    failures, alerted = 0, True  # The hub that led before this one may have raised the alert.

    async def heard() -> None:
        nonlocal failures, alerted
        if alerted:
            await hub.write_unchecked(chats.note_health, chat.service, None)
        failures, alerted = 0, False

    async with open_bot(chat) as bot:
        while True:
            pause = _RETRY_SECS * 2 ** min(failures, 5)
            try:
                await bot.listen(partial(_handle, hub, bot), heard, await hub.read_unchecked(chats.place, chat.service))
            except SlowDown as asked:
                pause = asked.seconds
            except Exception as error:
                if not isinstance(error, Trouble | Unavailable):
                    _log.exception("Listening on %s failed", chat.service)
                if (failures := failures + 1) >= _FAILURES_BEFORE_ALERT:
                    problem, alerted = str(error) if isinstance(error, Trouble) else "the hub's log says why", True
                    with contextlib.suppress(Unavailable):
                        await hub.write_unchecked(chats.note_health, chat.service, problem)
            await asyncio.sleep(pause)


async def _handle(hub: Hub, bot: BaseBot, update: Update, files: Sequence[File]) -> None:
    """Returns only when the update has been dealt with for good."""
    update = replace(update, text=storable(update.text))
    word, code = commands.words(update.text)
    while True:
        try:
            if word in ("link", "start") and _CODE.fullmatch(code):
                await hub.write_unchecked(chats.link, update.room, update.account, code, commands.HELP)
            elif caller := await hub.read_unchecked(chats.caller_for, update.room.service, update.account):
                with contextlib.suppress(Unauthorized):
                    await _act(hub, bot, caller, update, files)
            if update.place:
                await hub.write_unchecked(chats.note_place, update.room.service, update.place)
            return
        except Unauthorized:
            return
        except (Unavailable, RateLimited):
            await asyncio.sleep(_RETRY_SECS)


async def _act(hub: Hub, bot: BaseBot, caller: Caller, update: Update, files: Sequence[File]) -> None:
    key = f"chat {update.room.service} {update.key}"
    try:
        async with in_flight(hub, update.room) if update.parent else contextlib.nullcontext():
            command, stored = await hub.call(caller, commands.interpret, update), []
        for number, file in enumerate(files if commands.takes_files(command) else ()):
            content = await _fetch(bot, file)
            stored.append((await hub.call_once(f"{key} {number}", caller, attachments.attach, file.name, content)).id)
        await hub.call_once(key, caller, command, replace(update, attachments=tuple(stored)))
        return
    except (Unauthorized, Unavailable, RateLimited):
        raise
    except PostbellError as refusal:
        reason = refusal.detail
    except Exception:
        _log.exception("An update from %s failed", update.room.service)
        reason = "Postbell failed on this, so nothing was done. The hub's log has the details."
    # The refusal takes the key, so that a later delivery cannot do what the person was told was not done.
    try:
        await hub.call_once(key, caller, commands.tell_refusal, replace(update, text=""), reason)
    except PostbellError as error:
        if error.code != "idempotency_conflict":
            raise


async def _fetch(bot: BaseBot, file: File) -> bytes:
    for tries in range(_FETCH_TRIES):
        try:
            return await bot.fetch(file)
        except Trouble as trouble:
            problem = str(trouble)
            await asyncio.sleep(_RETRY_SECS * 2**tries)
    raise Invalid(f"Nothing was sent, because the service did not hand over {file.name}: {problem}. Send it again.")
