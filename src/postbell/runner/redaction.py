"""Keys and tokens, found in an environment and taken out of what a program prints.

Job supervisors import this, so it imports nothing heavy.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import unquote

from postbell.wire.base import storable
from postbell.workspace.quoting import TOKEN

REDACTED = b"[redacted]"
_SHORTEST_SECRET = 8  # Anything shorter is a placeholder, like the key "ollama", and would mangle ordinary words.
_SHORTEST_LINE = 16
_START_OF_TOKEN = re.compile(rb"p(b(_[\w-]{0,42})?)?\Z")

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|(?<![A-Z])(PASS|PAT|DSN|HOOK|CRED)|_PWD?|AUTH(ORIZATION)?"
    r"|BEARER|COOKIE|WEBHOOK)S?(?![A-Z])",
    re.IGNORECASE,
)
_PUBLIC_NAME = re.compile(r"(SHA\d*|COMMIT|REV|REVISION|HASH|VERSION|ID|PATH|DIR|HOME|HOSTNAME)$", re.IGNORECASE)
_KEY_SHAPE = re.compile(r"(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xai-|hf_|whsec_|AIza|AKIA)\S{8,}")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_INNER_SECRET = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@|(?:key|token|secret|password)=([^\s&;]+)|\bBearer (\S+)", re.IGNORECASE
)


def keys_in(env: Mapping[str, str]) -> Iterator[str]:
    """The values that are keys by their names or by their looks. The others, such as a region, stay readable."""
    for name, written in env.items():
        value = written.strip()
        if value.startswith("/") and os.path.exists(value):  # noqa: PTH110 (Path.exists raises on an overlong name)
            continue
        if _SECRET_NAME.search(name) or _KEY_SHAPE.fullmatch(value) or _looks_random(name, value):
            yield value if len(value) >= _SHORTEST_SECRET or not value else f"{name}={value}"
            yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE)
        for match in _INNER_SECRET.finditer(value):
            inner = match[match.lastindex or 0]
            yield from (inner, unquote(inner)) if len(inner) >= _SHORTEST_SECRET else (match[0],)


def _looks_random(name: str, value: str) -> bool:
    if _PUBLIC_NAME.search(name) or value.startswith("/") or " " in value:
        return False
    return any(not (word.isalpha() or word.isdigit()) for word in _LONG_WORD.findall(value))


class Secrets:
    """Those that were named, and every Postbell token: a run can open sessions, and print theirs."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: set[bytes] = set()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if len(secret) >= _SHORTEST_SECRET:
                self._known |= {os.fsencode(secret), json.dumps(secret)[1:-1].encode()}
        longest_first = sorted(self._known, key=len, reverse=True)
        self._pattern = re.compile(b"|".join([*map(re.escape, longest_first), TOKEN.pattern.encode()]))

    def redact(self, text: str) -> str:
        return self.split(storable(text).encode(), final=True)[0].decode(errors="replace")

    def split(self, data: bytes, *, final: bool) -> tuple[bytes, bytes]:
        """What may be shown, and the last bytes, which more data could yet make a secret of."""
        pieces, done, cut = [], 0, len(data) if final else self._undecided_from(data, 0)
        if b"pb_" in data or any(secret in data for secret in self._known):  # Far quicker than the pattern.
            for match in self._pattern.finditer(data):
                if match.start() >= cut:
                    break
                pieces += [data[done : match.start()], REDACTED]
                if (done := match.end()) > cut:
                    cut = self._undecided_from(data, done)
        return b"".join([*pieces, data[done:cut]]), data[cut:]

    def _undecided_from(self, data: bytes, start: int) -> int:
        token = _START_OF_TOKEN.search(data, max(start, len(data) - 45))
        cut = token.start() if token else len(data)
        for secret in self._known:
            at = max(start, len(data) - len(secret) + 1)
            while (at := data.find(secret[0], at, cut)) >= 0:
                if secret.startswith(data[at:]):
                    cut = at
                at += 1
        return cut


def inherited() -> Secrets:
    """The keys in this process's environment."""
    return Secrets(keys_in(os.environ))


class Redactor:
    """One pipe. A secret is caught even when it arrives in pieces."""

    def __init__(self, secrets: Secrets, *sinks: Callable[[bytes], None]) -> None:
        self._secrets = secrets
        self._sinks = sinks
        self._held = b""

    def write(self, chunk: bytes) -> None:
        self._pass_on(self._held + chunk, final=False)

    def close(self) -> None:
        self._pass_on(self._held, final=True)

    def _pass_on(self, data: bytes, *, final: bool) -> None:
        shown, self._held = self._secrets.split(data, final=final)
        for sink in self._sinks if shown else ():
            sink(shown)
