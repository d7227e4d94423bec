"""A client that writes down what it asked and what it was told.

It shares no code with postbell.client, whose retries would hide the tries that got no answer. It speaks HTTP
by itself, because http.client would take a good part of the processor time that the hubs need.
"""

import json
import re
import socket
import time
from dataclasses import replace
from urllib.parse import urlencode, urlsplit

from tests.torture.history import OK, REFUSED, UNKNOWN, Call

# verb: method, path, and the field of the body that carries the call's mark
ROUTES = {
    "send": ("POST", "/v1/messages", "subject"),
    "plan": ("POST", "/v1/plans", "subject"),
    "import": ("POST", "/v1/imports", None),
    "attach": ("POST", "/v1/attachments", "content"),
    "claim": ("POST", "/v1/messages/{}/claim", None),
    "progress": ("POST", "/v1/messages/{}/progress", "note"),
    "block": ("POST", "/v1/messages/{}/block", "reason"),
    "done": ("POST", "/v1/messages/{}/done", "summary"),
    "done_notes": ("POST", "/v1/notes/done", None),
    "fail": ("POST", "/v1/messages/{}/fail", "reason"),
    "cancel": ("POST", "/v1/messages/{}/cancel", "reason"),
    "reopen": ("POST", "/v1/messages/{}/reopen", "reason"),
    "reassign": ("POST", "/v1/messages/{}/reassign", "reason"),
    "waive": ("POST", "/v1/messages/{}/waive", "reason"),
    "erase": ("POST", "/v1/messages/{}/erase", "reason"),
    "run_stop": ("POST", "/v1/runs/{}/stop", "reason"),
    "wait": ("POST", "/v1/rings/wait", None),
    "report": ("POST", "/v1/reports", "text"),
    "session_open": ("POST", "/v1/sessions", None),
    "session_revoke": ("DELETE", "/v1/sessions/{}", None),
    "pause": ("POST", "/v1/agents/{}/pause", "reason"),
    "unpause": ("POST", "/v1/agents/{}/unpause", None),
    "schedule_add": ("POST", "/v1/schedules", "subject"),
    "schedule_remove": ("DELETE", "/v1/schedules/{}", None),
    "job_start": ("POST", "/v1/jobs", "summary"),
    "job_renew": ("POST", "/v1/jobs/{}/renew", None),
    "job_progress": ("POST", "/v1/jobs/{}/progress", "note"),
    "job_end": ("POST", "/v1/jobs/{}/end", "note"),
    "job_cancel": ("POST", "/v1/jobs/{}/cancel", None),
    "job_summary": ("POST", "/v1/jobs/{}/summary", "message"),
    "runner_register": ("POST", "/v1/runner/register", None),
    "runner_take": ("POST", "/v1/runner/take", None),
    "runner_renew": ("POST", "/v1/runner/renew", None),
    "runner_end": ("POST", "/v1/runner/end", None),
    "whoami": ("GET", "/v1/me", None),
    "inbox": ("GET", "/v1/inbox", None),
    "show": ("GET", "/v1/messages/{}", None),
    "search": ("GET", "/v1/messages", None),
    "resume": ("GET", "/v1/resume", None),
    "runs": ("GET", "/v1/runs", None),
    "audit": ("GET", "/v1/audit", None),
}

SESSION_OVER = ("session_ended", "token_expired", "unknown_token")

_RETRY_SECS = 0.2
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
# What the checker reads of an answer. The rest would fill the memory in a long run.
_KEPT = {"id", "to", "tasks", "ended_at", "message", "state", "updated_at", "lease_until", "closed_session"}
_KEPT |= {"reassigned_to", "problem", "seq", "hash"}


class Line:
    """`write_down` is given each call before it is made, and `settled`, if any, once it is over."""

    def __init__(self, url, name, write_down, settled=None, answer_secs=3):
        self._address, self._socket, self._answer_secs = urlsplit(url), None, answer_secs
        self._name, self._count, self._last_wait = name, 0, 0
        self._write_down, self._settled = write_down, settled

    @property
    def next_mark(self):
        return f"{self._name}x{self._count}"

    def call(self, who, verb, target=None, body=None, query=None, patience=10):
        """Tries again with the same key until an answer comes, or `patience` seconds have passed."""
        method, path, marked = ROUTES[verb]
        mark, self._count = self.next_mark, self._count + 1
        body = {**(body or {}), marked: mark} if marked else body
        content = "" if body is None else json.dumps(body)
        request = (
            f"{method} {path.format(target)}{f'?{urlencode(query)}' if query else ''} HTTP/1.1\r\n"
            f"Host: {self._address.netloc}\r\nAuthorization: Bearer {who.token}\r\nIdempotency-Key: {mark}\r\n"
            f"Content-Length: {len(content)}\r\n\r\n{content}"
        ).encode()
        self._write_down(call := Call(mark, who, verb, target, body, time.time()))
        while (status := self._try(call, request)) is None and time.time() < call.began + patience:
            call.tries += 1
        # A refusal is not kept for replay, so it says nothing about an earlier try that got no answer.
        had_no_effect = status and call.tries == 1 and not call.partway
        call.outcome = OK if status and status < 300 else REFUSED if had_no_effect else UNKNOWN
        if call.outcome != UNKNOWN:
            call.ended = time.time()
        whole = replace(call)
        if call.answer:
            call.answer = _kept(call.answer) if method != "GET" or verb == "audit" else {}
        if self._settled:
            self._settled(call)
        return whole

    def close(self):
        if self._socket:
            self._socket.close()
            self._socket = None

    def _try(self, call, request):
        """It waits longer after a slow try, or a busy hub would have time only for requests that were given up."""
        began, seconds = time.monotonic(), min(max(self._answer_secs, 3 * self._last_wait), 5 * self._answer_secs)
        try:
            status, answer = self._exchange(request, seconds)
        except OSError:
            self._last_wait = max(self._last_wait, time.monotonic() - began)
            self.close()
        else:
            self._last_wait = time.monotonic() - began
            if status < 300:
                call.answer = json.loads(answer)
            elif call.error != "internal":
                call.error = "internal" if status == 500 else json.loads(answer)["code"]
                call.partway = b"partway through the list" in answer
            if status < 500:
                return status
        time.sleep(_RETRY_SECS)
        return None

    def _exchange(self, request, seconds):
        if self._socket is None:
            self._socket = socket.create_connection((self._address.hostname, self._address.port), seconds)
        self._socket.settimeout(seconds)
        self._socket.sendall(request)
        received = b""
        while chunk := self._socket.recv(65_536):
            received += chunk
            head, blank_line, content = received.partition(b"\r\n\r\n")
            if blank_line and len(content) >= int(_LENGTH.search(head)[1]):
                return int(head[9:12]), content
        raise ConnectionResetError


def _kept(answer):
    if "items" in answer:
        return {"items": [*map(_kept, answer["items"])]}
    return {key: answer[key] for key in _KEPT if key in answer}
