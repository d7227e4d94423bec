"""A chat service on this machine, which Apprise posts to."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness import eventually

PATIENT = "?rto=60"
"""Added to a channel's URL, so that Apprise does not give up on an answer after four seconds."""


@contextlib.contextmanager
def chat_service():
    """It answers `status`, refuses a notice that holds `banned`, and answers nothing while `awake` is clear.

    The next `drops` notices are lost on their way, so they are neither received nor answered.
    """
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = notice.get("content") or f"{notice['title']}\n{notice['message']}"
            lost, server.drops = server.drops > 0, max(server.drops - 1, 0)
            server.arrived.set()
            if lost:
                closing.wait()
                return
            server.awake.wait()
            status = 400 if server.banned and server.banned in text else server.status
            (server.received if status == 200 else server.refused).append(text)
            self.answer(status)

        def do_GET(self):
            server.pings += 1
            self.answer(200)

        def answer(self, status):
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.refused, server.status, server.banned, server.pings = [], [], 200, None, 0
        server.awake, server.arrived, server.drops = threading.Event(), threading.Event(), 0
        server.awake.set()
        server.url = f"json://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            closing.set()
            server.shutdown()


def all_sent(hub):
    """Wait until the outbox holds nothing but what is kept back for later."""
    held = "SELECT 1 FROM bursts WHERE key = about AND told_at = next_at AND told_at > :now"
    sending = f"SELECT count(*) FROM outbox WHERE NOT EXISTS ({held})"
    eventually(lambda: hub.do(lambda act: not act.tx.value(sending, now=act.now)))
