"""Telegram's Bot API, by long polling."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from postbell.bridges.chat.bot import BaseBot, File, Handle, Refused, ShutOut, SlowDown, Trouble
from postbell.hub.alerts.rooms import Room
from postbell.hub.chat.updates import Update
from postbell.wire.errors import TooLarge

_POLL_SECS = 25
_MAX_DOWNLOAD_BYTES = 20 * 1024 * 1024
_FILES = {"document": "file", "video": "video.mp4", "audio": "audio.mp3", "voice": "voice.ogg"}


class _Moved(Trouble):
    """The group has become a supergroup, whose id this is."""


class Bot(BaseBot):
    api = "https://api.telegram.org"
    max_units = 3800  # Of 4,096. The rest is for the link.

    async def name(self) -> str:
        if (await self._call("getWebhookInfo")).get("url"):
            raise Trouble("another program receives this bot's messages by webhook, so make a new bot for Postbell")
        return f"@{(await self._call('getMe'))['username']}"

    async def listen(self, handle: Handle, heard: Callable[[], Awaitable[None]], since: str | None) -> None:
        me, offset, wait = await self._call("getMe"), None, 0
        while True:
            kinds = ["message", "callback_query"]
            updates = await self._call("getUpdates", offset=offset, timeout=wait, allowed_updates=kinds)
            await heard()
            # No offset outlives its batch: after an idle week, the next id may be a lower one.
            offset, wait = updates[-1]["update_id"] + 1 if updates else None, _POLL_SECS
            for update in updates:
                if (press := update.get("callback_query")) and "message" in press:
                    await handle(_pressed(press), ())
                    with contextlib.suppress(Trouble):  # It only ends the button's spinner.
                        await self._call("answerCallbackQuery", callback_query_id=press["id"])
                elif (message := update.get("message")) and _is_for(me, message):
                    await handle(_written(message), _files(message))

    async def post(
        self, room: Room, thread: str | None, text: str, link: str | None, buttons: Mapping[str, str]
    ) -> tuple[Room, str]:
        keys = [{"text": label, "callback_data": verb} for verb, label in buttons.items()]
        text = text.strip()
        try:
            sent = await self._call(
                "sendMessage",
                **_address(room, thread),
                text=f"{text}\n{link}" if link else text,
                # Even in plain text, Telegram finds mentions and commands. It finds none in a preformatted block.
                entities=[{"type": "pre", "offset": 0, "length": len(text.encode("utf-16-le")) // 2}],
                link_preview_options={"is_disabled": True},
                reply_markup={"inline_keyboard": [keys]} if keys else None,
            )
        except _Moved as moved:
            return await self.post(room._replace(id=str(moved)), None, text, link, buttons)
        return room, str(sent["message_id"])

    async def upload(self, room: Room, thread: str | None, name: str, content: bytes) -> tuple[Room, str | None]:
        """Telegram takes 50 MB, which is more than an attachment can hold."""
        fields = {key: json.dumps(value) for key, value in _address(room, thread).items() if value is not None}
        try:
            sent = await self._ask("sendDocument", data=fields, files={"document": (name, content)})
        except _Moved as moved:
            return await self.upload(room._replace(id=str(moved)), None, name, content)
        return room, str(sent["message_id"])

    async def fetch(self, file: File) -> bytes:
        if file.size > _MAX_DOWNLOAD_BYTES:
            raise TooLarge("Telegram gives a bot no file over 20 MB, so nothing was sent. Send a link instead.")
        path = (await self._call("getFile", file_id=file.source))["file_path"]
        return await self.download(f"{self.url}/file/bot{self.tokens[0]}/{path}")

    def gap_secs(self, room: Room) -> float:
        return 1 if room.private else 3

    async def _call(self, method: str, **fields: Any) -> Any:
        return await self._ask(method, json={name: value for name, value in fields.items() if value is not None})

    async def _ask(self, method: str, **body: Any) -> Any:
        url = f"{self.url}/bot{self.tokens[0]}/{method}"
        response, content = await self.request("POST", url, timeout=_POLL_SECS + 15, **body)
        try:
            if (answer := json.loads(content))["ok"]:
                return answer["result"]
        except (ValueError, LookupError, TypeError):
            raise Trouble(f"it answered {response.status_code}") from None
        hints, said = answer.get("parameters", {}), answer.get("description", "")
        if "retry_after" in hints:
            raise SlowDown(hints["retry_after"])
        if "migrate_to_chat_id" in hints:
            raise _Moved(hints["migrate_to_chat_id"])
        shut_out = response.status_code == 403 or any(
            words in said for words in ("not found", "TOPIC_CLOSED", "not enough rights")
        )
        kind = ShutOut if shut_out else Refused if response.status_code in (400, 413) else Trouble
        raise kind(f"it answered {said!r}")


def _address(room: Room, thread: str | None) -> dict[str, Any]:
    topic, _, parent = (thread or "").partition(":")
    return {
        "chat_id": int(room.id),
        "message_thread_id": int(topic) if topic else None,
        "reply_parameters": {"message_id": int(parent), "allow_sending_without_reply": True} if parent else None,
    }


def _is_for(me: dict[str, Any], message: dict[str, Any]) -> bool:
    """A bot that is a group's admin is given all that is said there."""
    if "from" not in message or "sender_chat" in message:
        return False
    if message["chat"]["type"] == "private":
        return True
    if (text := _text(message)).startswith("/"):
        return text.split()[0].partition("@")[2].lower() in ("", me["username"].lower())
    return bool(_parent(message).get("from", {}).get("id") == me["id"])


def _written(message: dict[str, Any]) -> Update:
    room, ref, parent = _room(message), str(message["message_id"]), _parent(message).get("message_id")
    return Update(
        key=f"{room.id} {ref} {message['date']}",
        room=room,
        account=str(message["from"]["id"]),
        ref=ref,
        thread=_thread(message),
        parent=str(parent) if parent else None,
        text=_text(message),
    )


def _pressed(press: dict[str, Any]) -> Update:
    post = press["message"]
    return Update(
        key=press["id"],
        room=_room(post),
        account=str(press["from"]["id"]),
        thread=_thread(post),
        parent=str(post["message_id"]),
        button=press.get("data") or "?",
    )


def _text(message: dict[str, Any]) -> str:
    return str(message.get("text") or message.get("caption") or "")


def _parent(message: dict[str, Any]) -> dict[str, Any]:
    """In a topic, a message that replies to nothing is given as a reply to the topic's creation."""
    parent: dict[str, Any] = message.get("reply_to_message", {})
    return {} if "forum_topic_created" in parent else parent


def _room(message: dict[str, Any]) -> Room:
    return Room("telegram", str(message["chat"]["id"]), message["chat"]["type"] == "private")


def _thread(message: dict[str, Any]) -> str:
    return f"{message['message_thread_id'] if message.get('is_topic_message') else ''}:{message['message_id']}"


def _files(message: dict[str, Any]) -> list[File]:
    found = [(message[kind], name) for kind, name in _FILES.items() if kind in message]
    found += [(largest, "photo.jpg") for largest in message.get("photo", [])[-1:]]
    return [File(file.get("file_name", name), file["file_id"], file.get("file_size", 0)) for file, name in found]
