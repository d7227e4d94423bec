"""A client that writes down what it asked and what it was told.

It shares no code with postbell.client, whose retries would hide the tries that got no answer.
"""

import http.client
import json
import time
from urllib.parse import urlencode, urlsplit

from tests.torture.history import OK, REFUSED, UNKNOWN, Call

# verb: method, path, and the field of the body that carries the call's mark
ROUTES = {
    "send": ("POST", "/v1/messages", "subject"),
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
    "audit": ("GET", "/v1/audit", None),
}

_ANSWER_SECS = 3
_RETRY_SECS = 0.2


class Line:
    """`write_down` is given each call before it is made, and `settled`, if any, once it is over."""

    def __init__(self, url, name, write_down, settled=None):
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=_ANSWER_SECS)
        self._name, self._count = name, 0
        self._write_down, self._settled = write_down, settled

    @property
    def next_mark(self):
        return f"{self._name}x{self._count}"

    def call(self, who, verb, target=None, body=None, query=None, patience=10):
        """Tries again with the same key until an answer comes, or `patience` seconds have passed."""
        method, path, marked = ROUTES[verb]
        mark, self._count = self.next_mark, self._count + 1
        body = {**(body or {}), marked: mark} if marked else body
        path = path.format(target) + (f"?{urlencode(query)}" if query else "")
        headers = {"Authorization": f"Bearer {who.token}", "Idempotency-Key": mark}
        request = method, path, None if body is None else json.dumps(body).encode(), headers
        self._write_down(call := Call(mark, who, verb, target, body, time.time()))
        while (status := self._try(call, request)) is None and time.time() < call.began + patience:
            call.tries += 1
        # A refusal is not kept for replay, so it says nothing about an earlier try that got no answer.
        call.outcome = OK if status and status < 300 else REFUSED if status and call.tries == 1 else UNKNOWN
        if call.outcome != UNKNOWN:
            call.ended = time.time()
        if self._settled:
            self._settled(call)
        return call

    def close(self):
        self._connection.close()

    def _try(self, call, request):
        try:
            self._connection.request(*request)
            response = self._connection.getresponse()
            answer = json.loads(response.read())
        except (OSError, http.client.HTTPException):
            self.close()
        else:
            if response.status < 300:
                call.answer = answer
            elif call.error != "internal":
                call.error = "internal" if response.status == 500 else answer["code"]
            if response.status < 500:
                return response.status
        time.sleep(_RETRY_SECS)
        return None
