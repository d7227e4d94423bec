"""Slack's Web API, and its events by Socket Mode."""

import html
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from postbell.bridges.chat.bot import BaseBot, File, Handle, ShutOut, SlowDown, Trouble
from postbell.hub.alerts.rooms import Room
from postbell.hub.chat.updates import Update
from postbell.wire.base import clip
from postbell.wire.errors import Invalid

_SHUT_OUT = ("channel_not_found", "not_in_channel", "is_archived", "restricted_action")
_BOT_TOKEN, _APP_TOKEN = 0, 1


class Bot(BaseBot):
    api = "https://slack.com/api"
    max_units = 3000

    async def name(self) -> str:
        await self._call("apps.connections.open", _APP_TOKEN)
        me = await self._call("auth.test", _BOT_TOKEN)
        return f"@{me['user']} in {me['team']}"

    async def listen(self, handle: Handle, heard: Callable[[], Awaitable[None]]) -> None:
        """Returns when Slack asks for a new socket."""
        me = (await self._call("auth.test", _BOT_TOKEN))["user_id"]
        try:
            async with connect((await self._call("apps.connections.open", _APP_TOKEN))["url"], close_timeout=1) as line:
                async for frame in line:
                    envelope = json.loads(frame)
                    kind, payload = envelope.get("type"), envelope.get("payload", {})
                    if kind == "disconnect":
                        return
                    if kind == "hello":
                        await heard()
                    elif kind == "events_api" and _is_for_the_bot(event := payload.get("event", {})):
                        await handle(_written(me, event), _files(event))
                    elif kind == "interactive" and payload.get("type") == "block_actions" and "message" in payload:
                        await handle(_pressed(payload), ())
                    if "envelope_id" in envelope:
                        await line.send(json.dumps({"envelope_id": envelope["envelope_id"]}))
        except (OSError, WebSocketException) as error:
            raise Trouble(f"its socket failed ({type(error).__name__})") from None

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

    async def fetch(self, file: File) -> bytes:
        # The address of a file that is kept elsewhere is its sender's choice, and must not be given the token.
        if not file.source.startswith(("https://files.slack.com/", f"{self.url}/")):
            raise Invalid(f"{file.name} is not kept by Slack, so nothing was sent. Upload the file itself.")
        content = await self.download(file.source, headers=self._as(_BOT_TOKEN))
        if len(content) != file.size:
            raise Trouble("it gave something else, as it does when the app lacks the files:read scope")
        return content

    def _as(self, token: int) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.tokens[token]}", "Content-Type": "application/json; charset=utf-8"}

    async def _call(self, method: str, token: int, **fields: Any) -> Any:
        response, content = await self.request("POST", f"{self.url}/{method}", json=fields, headers=self._as(token))
        try:
            if response.status_code == 429:
                raise SlowDown(float(response.headers.get("Retry-After", 30)))
            if (answer := json.loads(content))["ok"]:
                return answer
        except (ValueError, LookupError, TypeError):
            raise Trouble(f"it answered {response.status_code}") from None
        error = answer.get("error", "")
        raise (ShutOut if error.startswith(_SHUT_OUT) else Trouble)(f"it answered {error!r}")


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
