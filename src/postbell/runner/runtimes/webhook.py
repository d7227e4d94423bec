"""An agent that lives behind an address: it is sent the ring, and fetches its mail with a session of its own.

The call is made by this module run as a process, so that it is recorded, limited and stopped like any other run.
"""

import base64
import http.client
import os
import signal
import sys
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from standardwebhooks import Webhook as Signer

from postbell.runner.runtimes.base import Launch, Result, Runtime
from postbell.runner.runtimes.trouble import classify
from postbell.wire.errors import Invalid

TIMEOUT_SECS = 15
MAX_ANSWER_BYTES = 2000
_ADVICE = {2: "", 3: " Redirects are not followed: put the final address in `main.url`."}


class _Call(Struct):
    url: str
    headers: dict[str, str]
    body: str


class Webhook(Runtime):
    _verdict: str | None = None

    def launch(self) -> Launch:
        turn, now = self.turn, datetime.now(UTC)
        ring = {"agent": turn.config.name, "run": turn.run, "messages": turn.ring.messages, "count": turn.ring.count}
        body = msgspec.json.encode({"type": "postbell.ring", "timestamp": now, "data": ring}).decode()
        headers = {
            "content-type": "application/json",
            "user-agent": "postbell",
            "webhook-id": turn.run,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Signer(self._key()).sign(turn.run, now, body),
        }
        call = msgspec.json.encode(_Call(turn.config.main.url or "", headers, body)).decode()
        return Launch([sys.executable, "-P", "-m", __name__], env={"POSTBELL_TOKEN": None}, stdin=call)

    def read(self, line: str) -> None:
        self._verdict = self._verdict or line

    def finish(self, exit_code: int, stderr: str) -> Result:
        if exit_code == -signal.SIGALRM:
            error = f"The webhook did not answer within {TIMEOUT_SECS} seconds. It should answer at once."
            return Result(error=error, trouble="outage")
        if not exit_code:
            return Result(last_text=self._verdict)
        trouble = classify(self._verdict or "")
        return Result(error=self._verdict, trouble=None if trouble == "conversation" else trouble)

    def _key(self) -> bytes:
        main = self.turn.config.main
        source = f"the runner's variable {main.secret_env}" if main.secret_env else "`main.secret`"
        secret = (main.secret or self.turn.env.get(main.secret_env or "", "")).strip().removeprefix("whsec_")
        try:
            key = base64.b64decode(secret + "=" * (-len(secret) % 4), validate=True)
        except ValueError:
            key = b""
        if not key:
            raise Invalid(
                f"The webhook's secret, {source}, is {'not base64' if secret else 'not set'}. "
                'Make one with: echo "whsec_$(openssl rand -base64 32)"'
            )
        return key


def _post(call: _Call) -> int:
    """Prints a verdict, then the start of a refusal. The address is not shown whole: its path may be a secret."""
    parts = urlsplit(call.url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(connect(parts.netloc)) as connection:
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("POST", target, call.body.encode(), call.headers)
            response = connection.getresponse()
            answer = b"" if response.status // 100 == 2 else response.read1(MAX_ANSWER_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(f"The webhook at {parts.netloc} cannot be reached ({error}). Start it, or correct `main.url`.")
        return 1
    advice = _ADVICE.get(response.status // 100, " Its own log may say why.")
    print(f"The webhook at {parts.netloc} answered {response.status}.{advice}", flush=True)
    os.write(1, answer)
    return 0 if response.status // 100 == 2 else 1


if __name__ == "__main__":
    signal.alarm(TIMEOUT_SECS)  # Unlike a socket's timeout, this also ends a slow name look-up or a dripping answer.
    sys.exit(_post(msgspec.json.decode(sys.stdin.buffer.read(), type=_Call)))
