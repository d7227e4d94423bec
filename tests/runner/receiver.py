"""A webhook's other end."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "whsec_c2VjcmV0LWZvci10aGUtdGVzdHMtb25seQ=="


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        with suppress(OSError):
            self.server.answer(self)

    def log_message(self, *ignored):
        pass


def status(code, body=b"", **headers):
    def answer(handler):
        handler.send_response(code)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return answer


@contextmanager
def receiving(answer=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.calls, server.answer = [], answer or status(200)
        server.url = f"http://127.0.0.1:{server.server_port}/ring?key=hush"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def webhook(url, secret=f'secret = "{SECRET}"'):
    return f'[main]\nruntime = "webhook"\nurl = "{url}"\n{secret}\n'
