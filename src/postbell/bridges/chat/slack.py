"""Slack's Web API, and its events by Socket Mode."""

import asyncio
import html
import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from postbell.bridges.chat.bot import BaseBot, File, Handle, Refused, ShutOut, SlowDown, Trouble
from postbell.hub.alerts.rooms import Room
from postbell.hub.chat.updates import Update
from postbell.wire.base import DAY, clip
from postbell.wire.errors import Invalid

_SHUT_OUT = ("channel_not_found", "not_in_channel", "is_archived", "restricted_action")
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited")
_BOT_TOKEN, _APP_TOKEN = 0, 1
_ROOMS = "im,public_channel,private_channel"
_THREAD_SECS = 30 * DAY
"""Slack lists a reply only under its thread, so the threads that began this much earlier are looked at too."""
_HEAD_START_SECS = 2.0
"""How long new events wait for missed ones, to keep their order. Slack wants each confirmed within three seconds."""
_FIRST_RETRY_SECS, _LAST_RETRY_SECS = 0.1, 60.0

_log = logging.getLogger(__name__)


class Bot(BaseBot):
    api = "https://slack.com/api"
    max_units = 3000

    async def name(self) -> str:
        await self._call("apps.connections.open", _APP_TOKEN)
        me = await self._call("auth.test", _BOT_TOKEN)
        await self._ask("users.conversations", types=_ROOMS, limit=1)
        return f"@{me['user']} in {me['team']}"

    async def listen(self, handle: Handle, heard: Callable[[], Awaitable[None]], since: str | None) -> None:
        """Returns when Slack asks for a new socket."""
        me = (await self._call("auth.test", _BOT_TOKEN))["user_id"]
        events = _Events(me, handle)
        try:
            async with connect((await self._call("apps.connections.open", _APP_TOKEN))["url"], close_timeout=1) as line:
                async for frame in line:
                    envelope = json.loads(frame)
                    kind, payload = envelope.get("type"), envelope.get("payload", {})
                    if kind == "disconnect":
                        return
                    if kind == "hello":
                        if since:
                            await events.catch_up(partial(self._missed, me, since))
                        await heard()
                    elif kind == "events_api" and _is_for_the_bot(event := payload.get("event", {})):
                        await events.take(event)
                    elif kind == "interactive" and payload.get("type") == "block_actions" and "message" in payload:
                        await handle(_pressed(payload), ())
                    if "envelope_id" in envelope:
                        await line.send(json.dumps({"envelope_id": envelope["envelope_id"]}))
        except (OSError, WebSocketException) as error:
            raise Trouble(f"its socket failed ({type(error).__name__})") from None
        finally:
            await events.close()

    async def post(
        self, room: Room, thread: str | None, text: str, link: str | None, buttons: Mapping[str, str]
    ) -> tuple[Room, str]:
        # Slack reads no markup in a rich text element.
        runs = [{"type": "text", "text": text + "\n" * bool(link)}, *([{"type": "link", "url": link}] if link else [])]
        blocks = [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": runs}]}]
        keys = [
            {"type": "button", "action_id": verb, "text": {"type": "plain_text", "text": label}}
            for verb, label in buttons.items()
        ]
        sent = await self._call(
            "chat.postMessage",
            _BOT_TOKEN,
            channel=room.id,
            text=html.escape(clip(text, 200), quote=False),  # What a phone's notification shows.
            blocks=[*blocks, {"type": "actions", "elements": keys}] if keys else blocks,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
            **({"thread_ts": thread} if thread else {}),
        )
        return room, sent["ts"]

    async def upload(self, room: Room, thread: str | None, name: str, content: bytes) -> tuple[Room, str | None]:
        slot = await self._ask("files.getUploadURLExternal", filename=name, length=len(content))
        if (status := (await self.request("POST", slot["upload_url"], content=content))[0].status_code) != 200:
            raise Trouble(f"it answered {status}")
        where = {"channel_id": room.id} | ({"thread_ts": thread} if thread else {})
        await self._ask("files.completeUploadExternal", files=json.dumps([{"id": slot["file_id"]}]), **where)
        return room, None

    async def fetch(self, file: File) -> bytes:
        # The address of a file that is kept elsewhere is its sender's choice, and must not be given the token.
        if not file.source.startswith(("https://files.slack.com/", f"{self.url}/")):
            raise Invalid(f"{file.name} is not kept by Slack, so nothing was sent. Upload the file itself.")
        content = await self.download(file.source, headers=self._as(_BOT_TOKEN))
        if len(content) != file.size:
            raise Trouble("it gave something else, as it does when the app lacks the files:read scope")
        return content

    async def _missed(self, me: str, since: str) -> list[dict[str, Any]]:
        """Slack soon gives up on an event that no socket takes. These are rebuilt from its history, oldest first."""
        events = {}
        for room in await self._all("users.conversations", "channels", types=_ROOMS, exclude_archived="true"):
            earliest = f"{float(since) - _THREAD_SECS:.6f}"
            said = await self._all("conversations.history", "messages", channel=room["id"], oldest=earliest)
            for start in [post["ts"] for post in said if post.get("latest_reply", "") > since]:
                said += await self._all("conversations.replies", "messages", channel=room["id"], ts=start, oldest=since)
            for post in said:
                kind = "app_mention" if f"<@{me}>" in post.get("text", "") else "message"
                event: dict[str, Any] = post | {
                    "type": kind,
                    "channel": room["id"],
                    "channel_type": room.get("is_im") and "im",
                }
                if event.get("thread_ts") == event["ts"]:  # It has got replies since, and is none itself.
                    del event["thread_ts"]
                if event["ts"] > since and _is_for_the_bot(event):
                    events[event["ts"], room["id"]] = event
        return [events[key] for key in sorted(events)]

    async def _all(self, method: str, key: str, **fields: Any) -> list[dict[str, Any]]:
        """A chat that cannot be read must not keep the bot from listening to the others."""
        found: list[dict[str, Any]] = []
        pause = _FIRST_RETRY_SECS
        while True:
            try:
                page = await self._ask(method, limit=200, **fields)
            except SlowDown as asked:
                await asyncio.sleep(asked.seconds)
                continue
            except (Refused, ShutOut) as trouble:
                _log.warning("Slack's %s failed, so messages may have been missed: %s", method, trouble)
                return found
            except Trouble as trouble:
                _log.warning("Slack's %s failed, and is tried again: %s", method, trouble)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LAST_RETRY_SECS)
                continue
            found += page[key]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return found
            fields["cursor"] = cursor

    def _as(self, token: int) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.tokens[token]}"}

    async def _call(self, method: str, token: int, **fields: Any) -> Any:
        headers = self._as(token) | {"Content-Type": "application/json; charset=utf-8"}
        return await self._answer(method, json=fields, headers=headers)

    async def _ask(self, method: str, **fields: Any) -> Any:
        """As a form, which every method takes. Not all take JSON."""
        return await self._answer(method, data=fields, headers=self._as(_BOT_TOKEN))

    async def _answer(self, method: str, **options: Any) -> Any:
        response, content = await self.request("POST", f"{self.url}/{method}", **options)
        try:
            if response.status_code == 429:
                raise SlowDown(float(response.headers.get("Retry-After", 30)))
            if (answer := json.loads(content))["ok"]:
                return answer
        except (ValueError, LookupError, TypeError):
            raise Trouble(f"it answered {response.status_code}") from None
        error = answer.get("error", "")
        kind = ShutOut if error.startswith(_SHUT_OUT) else Trouble if error in _PASSING else Refused
        raise kind(f"it answered {error!r}" + (f" for {answer['needed']}" if "needed" in answer else ""))


class _Events:
    """One socket's messages, and beside them the missed ones, which Slack may take minutes to list."""

    def __init__(self, me: str, handle: Handle) -> None:
        self._me, self._handle = me, handle
        self._turn = asyncio.Lock()
        self._catching_up: asyncio.Task[None] | None = None
        self._ahead: dict[tuple[str, str], dict[str, Any]] | None = None
        """While some may still be missed: those that were handled out of turn."""

    async def catch_up(self, missed: Callable[[], Awaitable[list[dict[str, Any]]]]) -> None:
        ahead: dict[tuple[str, str], dict[str, Any]] = {}
        self._ahead = ahead

        async def replay() -> None:
            for event in await missed():
                async with self._turn:
                    if (event["ts"], event["channel"]) not in ahead:
                        await self._handle(_written(self._me, event), _files(event))
            async with self._turn:
                if ahead:  # It only moves the place, since no update is acted on twice.
                    await self._handle(_written(self._me, ahead[max(ahead)]), ())
                self._ahead = None

        self._catching_up = asyncio.create_task(replay())
        await asyncio.wait([self._catching_up], timeout=_HEAD_START_SECS)
        self._raise_its_failure()

    async def take(self, event: dict[str, Any]) -> None:
        self._raise_its_failure()
        async with self._turn:
            update = _written(self._me, event)
            if self._ahead is not None:  # The next socket must still look for what came before it.
                self._ahead[event["ts"], event["channel"]], update = event, replace(update, place=None)
            await self._handle(update, _files(event))

    async def close(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()
            await asyncio.wait([self._catching_up])

    def _raise_its_failure(self) -> None:
        if self._catching_up and self._catching_up.done():
            self._catching_up.result()


def _is_for_the_bot(event: dict[str, Any]) -> bool:
    """In a channel only a mention is, so that people can talk in a task's thread without answering its agent."""
    addressed = event.get("type") == "app_mention" or (event.get("type"), event.get("channel_type")) == (
        "message",
        "im",
    )
    by_a_person = "user" in event and "bot_id" not in event
    return addressed and by_a_person and event.get("subtype") in (None, "file_share", "thread_broadcast")


def _written(me: str, event: dict[str, Any]) -> Update:
    text = event.get("text", "").replace(f"<@{me}>", "").strip()
    text = re.sub(r"<(?:mailto:)?([^<>|@#!][^<>|]*)(?:\|([^<>]*))?>", _link_as_text, text)
    return Update(
        key=f"{event['channel']} {event['ts']}",
        room=_room(event["channel"]),
        account=event["user"],
        ref=event["ts"],
        thread=event.get("thread_ts", event["ts"]),
        parent=event.get("thread_ts"),
        in_thread="thread_ts" in event,
        place=event["ts"],
        text=text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
    )


def _link_as_text(link: re.Match[str]) -> str:
    url, label = link.groups()
    return url if not label else label if url.endswith(label) else f"{label} ({url})"


def _pressed(payload: dict[str, Any]) -> Update:
    post, action, channel = payload["message"], payload["actions"][0], payload["channel"]["id"]
    return Update(
        key=f"{channel} {post['ts']} {action['action_ts']}",
        room=_room(channel),
        account=payload["user"]["id"],
        thread=post.get("thread_ts", post["ts"]),
        parent=post["ts"],
        button=action["action_id"],
    )


def _room(channel: str) -> Room:
    return Room("slack", channel, channel.startswith("D"))


def _files(event: dict[str, Any]) -> list[File]:
    return [
        File(file.get("name") or "file", file.get("url_private_download", ""), file.get("size", 0))
        for file in event.get("files", [])
    ]
