"""Telegram and Slack on loopback, written from their API descriptions. Each plays the people in its chats too."""

import html
import itertools
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.harness import eventually


@dataclass
class Said:
    """`active` is the text in which the service would find markup and mentions. A file's text is its name."""

    room: str
    ref: str
    thread: str | None
    text: str
    buttons: dict | None = None
    active: str = ""
    content: bytes | None = None


def _fields(kind, body):
    if "multipart" in kind:
        parts = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body, policy=policy.HTTP).iter_parts()
        return {
            part.get_param("name", header="content-disposition"): (name, part.get_payload(decode=True))
            if (name := part.get_filename())
            else json.loads(part.get_payload())
            for part in parts
        }
    return json.loads(body) if "json" in kind else dict(parse_qsl(body.decode())) if "form" in kind else {"raw": body}


class StandIn:
    def __init__(self):
        self.posts, self.files, self.history, self.unconfirmed = [], {}, [], []
        self.faults, self.shut, self.down, self.takes_files = [], set(), False, True
        self.numbers, self.changed = itertools.count(1000), threading.Condition()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                fields = _fields(
                    self.headers.get("Content-Type", ""), self.rfile.read(int(self.headers["Content-Length"] or 0))
                )
                bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
                status, body = (502, b"Bad Gateway") if service.down else service.answer(self.path, bearer, fields)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Retry-After", "0")
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def deliver(self, *updates):
        with self.changed:
            self.history += updates
            self.unconfirmed += [(next(self.numbers), update) for update in updates]
            self.changed.notify_all()

    def deliver_all_again(self):
        self.deliver(*self.history)

    def wait_an_hour(self):
        """With no bot listening."""

    def settle(self):
        eventually(lambda: not self.unconfirmed)

    def sees(self, words, room=None, nth=0):
        def found():
            return [post for post in self.posts if words in post.text and room in (None, post.room)][nth:]

        return eventually(found, timeout=15)[0]

    def file(self, key):
        return (200, self.files[key]) if key in self.files else (404, b"Not Found")

    def keep(self, content):
        self.files[key := f"f{next(self.numbers)}"] = content
        return key


class Telegram(StandIn):
    name, tokens, group = "telegram", ("42:s3cret",), "-500"

    def private(self, account):
        return str(account)

    def say(self, account, text, room=None, reply_to=None, file=None):
        room, ref = reply_to.room if reply_to else room or self.private(account), next(self.numbers)
        message = {"message_id": ref, "date": 1, "from": {"id": account}, "chat": self._chat(room)}
        message["caption" if file else "text"] = f"/{text}" if room == self.group and not reply_to else text
        if file:
            message["document"] = {"file_id": self.keep(file[1]), "file_name": file[0], "file_size": len(file[1])}
        if reply_to:
            message["reply_to_message"] = {"message_id": int(reply_to.ref), "from": {"id": 42}}
        self.deliver({"message": message})
        return Said(room, str(ref), str(ref), text)

    def press(self, account, post, label):
        message = {"message_id": int(post.ref), "chat": self._chat(post.room)}
        press = {"id": str(next(self.numbers)), "from": {"id": account}, "message": message}
        self.deliver({"callback_query": press | {"data": post.buttons[label]}})

    def _chat(self, room):
        return {"id": int(room), "type": "supergroup" if room == self.group else "private"}

    def answer(self, path, bearer, fields):
        place, _, method = path.rpartition("/")
        if place == f"/file/bot{self.tokens[0]}":
            return self.file(method)
        if place != f"/bot{self.tokens[0]}":
            return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}
        if method == "sendMessage":
            return self._send(**fields)
        if method == "sendDocument":
            return self._document(**fields)
        results = {
            "getMe": lambda: {"id": 42, "is_bot": True, "username": "bell_bot"},
            "getWebhookInfo": lambda: {"url": ""},
            "getFile": lambda file_id: {"file_path": file_id},
            "answerCallbackQuery": lambda callback_query_id: True,
            "getUpdates": self._updates,
        }
        return 200, {"ok": True, "result": results[method](**fields)}

    def _document(self, chat_id, document, reply_parameters=None):
        if not (self.takes_files and document[1]):
            return 400, {"ok": False, "description": "Bad Request: file must be non-empty"}
        status, answer = self._send(chat_id, document[0], reply_parameters=reply_parameters)
        if status == 200:
            self.posts[-1].active, self.posts[-1].content = "", document[1]
        return status, answer

    def _updates(self, timeout, allowed_updates, offset=0):
        with self.changed:
            self.unconfirmed = [(number, update) for number, update in self.unconfirmed if number >= offset]
            self.changed.wait_for(lambda: self.unconfirmed, timeout)
            return [{"update_id": number, **update} for number, update in self.unconfirmed[:100]]

    def _send(self, chat_id, text, entities=(), reply_parameters=None, reply_markup=None, **_):
        units, keys = text.encode("utf-16-le"), reply_markup["inline_keyboard"][0] if reply_markup else []
        if fault := self.faults and self.faults.pop(0):
            return fault, {
                "ok": False,
                "description": "Not now",
                "parameters": {"retry_after": 0} if fault == 429 else {},
            }
        if str(chat_id) in self.shut:
            return 403, {"ok": False, "description": "Forbidden: bot was kicked from the supergroup chat"}
        if not 0 < len(units) // 2 <= 4096 or any(len(key["callback_data"].encode()) > 64 for key in keys):
            return 400, {"ok": False, "description": "Bad Request: message is too long"}
        inert = sum(entity["length"] for entity in entities if (entity["type"], entity["offset"]) == ("pre", 0))
        ref, thread = next(self.numbers), reply_parameters and str(reply_parameters["message_id"])
        buttons = {key["text"]: key["callback_data"] for key in keys}
        self.posts.append(Said(str(chat_id), str(ref), thread, text, buttons, units[2 * inert :].decode("utf-16-le")))
        return 200, {"ok": True, "result": {"message_id": ref}}


class Slack(StandIn):
    name, tokens, group = "slack", ("xoxb-s3cret", "xapp-s3cret"), "C500"

    def __init__(self):
        super().__init__()
        self.written, self.uploads, self.read_faults = [], {}, []
        self.sockets = serve(self._socket, "127.0.0.1", 0)
        threading.Thread(target=self.sockets.serve_forever, daemon=True).start()

    def close(self):
        super().close()
        self.sockets.shutdown()

    def private(self, account):
        return f"D{account}"

    def say(self, account, text, room=None, reply_to=None, file=None):
        room, ts = reply_to.room if reply_to else room or self.private(account), self._ts()
        event = {"type": "message", "channel_type": "im", "text": html.escape(text, quote=False)}
        if room == self.group:
            event = {"type": "app_mention", "text": f"<@UBOT> {event['text']}"}
        event |= {"channel": room, "user": f"U{account}", "ts": ts}
        if file:
            url = f"{self.url}/files/{self.keep(file[1])}"
            event["files"] = [{"name": file[0], "size": len(file[1]), "url_private_download": url}]
        if reply_to:
            event["thread_ts"] = reply_to.thread or reply_to.ref
        self.written.append(event)
        self.deliver({"type": "events_api", "payload": {"event_id": f"Ev{ts}", "event": event}})
        return Said(room, ts, event.get("thread_ts", ts), text)

    def press(self, account, post, label):
        payload = {"type": "block_actions", "user": {"id": f"U{account}"}, "channel": {"id": post.room}}
        payload["message"] = {"ts": post.ref} | ({"thread_ts": post.thread} if post.thread else {})
        payload["actions"] = [{"action_id": post.buttons[label], "action_ts": self._ts()}]
        self.deliver({"type": "interactive", "payload": payload})

    def wait_an_hour(self):
        self.unconfirmed = []

    def _ts(self):
        return f"1700000000.{next(self.numbers):06}"

    def answer(self, path, bearer, fields):
        if path.startswith("/upload/") and not bearer:
            self.files[path.removeprefix("/upload/")] = fields["raw"]
            return 200, b"OK"
        if bearer != self.tokens[path == "/apps.connections.open"]:
            return 200, {"ok": False, "error": "invalid_auth"}
        if path.startswith("/files/"):
            return self.file(path.removeprefix("/files/"))
        if path == "/chat.postMessage":
            return self._send(**fields)
        if path.startswith("/files."):
            return self._upload(**fields) if "length" in fields else self._share(**fields)
        if path == "/users.conversations":
            rooms = sorted({event["channel"] for event in self.written})
            return self._page("channels", [{"id": room, "is_im": room != self.group} for room in rooms], **fields)
        if path.startswith("/conversations."):
            return self._page("messages", self._history(**fields), **fields)
        if path == "/auth.test":
            return 200, {"ok": True, "user": "bell", "user_id": "UBOT", "team": "Shop"}
        return 200, {"ok": True, "url": f"ws://127.0.0.1:{self.sockets.socket.getsockname()[1]}/link"}

    def _page(self, key, items, cursor=0, **_):
        if fault := self.read_faults and self.read_faults.pop(0):
            return fault, {"ok": False, "error": "ratelimited" if fault == 429 else "internal_error"}
        end = int(cursor) + 2
        more = {"next_cursor": str(end) if end < len(items) else ""}
        return 200, {"ok": True, key: items[int(cursor) : end], "response_metadata": more}

    def _history(self, channel, oldest, ts=None, **_):
        """The starts of threads, newest first, or with `ts` one thread. They do not say which chat they are in."""
        said = [
            {key: event[key] for key in event if "channel" not in key}
            for event in self.written
            if event["channel"] == channel
        ]
        said += [
            {"ts": post.ref, "text": post.text, "user": "UBOT", "bot_id": "B1"}
            | ({"thread_ts": post.thread} if post.thread else {})
            for post in self.posts
            if post.room == channel
        ]
        said = sorted((post | {"type": "message"} for post in said), key=lambda post: post["ts"])
        for post in said:
            if replies := [reply["ts"] for reply in said if reply.get("thread_ts") == post["ts"]]:
                post |= {"thread_ts": post["ts"], "latest_reply": replies[-1]}
        if ts:
            return [post for post in said if post["ts"] == ts or (post.get("thread_ts") == ts and post["ts"] > oldest)]
        return [post for post in said[::-1] if post.get("thread_ts", post["ts"]) == post["ts"] > oldest]

    def _upload(self, filename, length):
        if not (self.takes_files and int(length)):
            return 200, {"ok": False, "error": "missing_argument" if self.takes_files else "file_uploads_disabled"}
        self.uploads[key := f"F{next(self.numbers)}"] = filename
        return 200, {"ok": True, "file_id": key, "upload_url": f"{self.url}/upload/{key}"}

    def _share(self, files, channel_id, thread_ts=None):
        if fault := self.faults and self.faults.pop(0):
            return fault, {"ok": False, "error": "ratelimited" if fault == 429 else "internal_error"}
        for key in (file["id"] for file in json.loads(files)):
            self.posts.append(Said(channel_id, self._ts(), thread_ts, self.uploads[key], content=self.files[key]))
        return 200, {"ok": True}

    def _socket(self, line):
        """Like Slack, it recycles its sockets, and gives again what was not acknowledged."""
        with suppress(ConnectionClosed):
            line.send(json.dumps({"type": "hello"}))
            for _ in range(4):
                while not self.unconfirmed:
                    with suppress(TimeoutError):
                        line.recv(0.01)
                number, update = self.unconfirmed[0]
                line.send(json.dumps({"envelope_id": str(number), **update}))
                if json.loads(line.recv()) == {"envelope_id": str(number)}:
                    with self.changed:
                        self.unconfirmed = [each for each in self.unconfirmed if each[0] != number]
            line.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def _send(self, channel, text, blocks, thread_ts=None, mrkdwn=True, **_):
        if fault := self.faults and self.faults.pop(0):
            return fault, {"ok": False, "error": "ratelimited" if fault == 429 else "internal_error"}
        if channel in self.shut:
            return 200, {"ok": False, "error": "not_in_channel"}
        parts = {block["type"]: block["elements"] for block in blocks}
        shown = "".join(run.get("text") or run["url"] for run in parts["rich_text"][0]["elements"])
        if len(shown) > 4000:
            return 200, {"ok": False, "error": "msg_blocks_too_long"}
        buttons = {key["text"]["text"]: key["action_id"] for key in parts.get("actions", ())}
        active = text if mrkdwn else "".join(re.findall("<.*?>", text))
        self.posts.append(Said(channel, ts := self._ts(), thread_ts, shown, buttons, active))
        return 200, {"ok": True, "ts": ts}


STAND_INS = {kind.name: kind for kind in (Telegram, Slack)}
