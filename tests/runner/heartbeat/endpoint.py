"""A local OpenAI-compatible endpoint that answers from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(message, finish_reason="stop", prompt_tokens=100):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 10}}


def says(text):
    return completion({"content": text})


def calls(*pairs, **extra):
    """Each pair is a tool's name and its arguments: a dict, or raw text."""
    functions = [{"name": name, "arguments": json.dumps(it) if isinstance(it, dict) else it} for name, it in pairs]
    tool_calls = [{"id": f"call{n}", "type": "function", "function": it} for n, it in enumerate(functions)]
    return completion({"content": None, "tool_calls": tool_calls, **extra})


SILENCE = None, None


class Endpoint(ThreadingHTTPServer):
    """The script's last answer is repeated."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = []
        self.requests = []
        self.keys = []
        self.paths = []
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def tool_answers(self):
        return [json.loads(it["content"]) for it in self.requests[-1]["messages"] if it["role"] == "tool"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = server.script.pop(0) if len(server.script) > 1 else server.script[0]
        server.keys.append(self.headers["Authorization"])
        server.paths.append(self.path)
        server.requests.append(request)
        if status is None:
            server.stopping.wait()
            return
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(answer, str) else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
