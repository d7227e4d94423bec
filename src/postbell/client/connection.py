"""One HTTP/1.1 connection, whose answers httptools parses.

It stands in for http.client, which imports `email` and `ssl` and would add a fifth to a short command's time.
"""

import socket
from collections import deque
from collections.abc import Iterator, Mapping

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_READ_BYTES = 65536


class Answer:
    """What has arrived of an answer. The parser calls the `on_` methods. Header names are in lower case."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.unread: deque[bytes] = deque()
        self.whole = self.keep_alive = False
        self.parser = HttpResponseParser(self)

    def on_message_begin(self) -> None:
        if self.whole:
            raise ValueError("A second answer follows the first.")
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200:  # Any other comes ahead of the real answer.
            self.status, self.keep_alive = status, self.parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self.unread.append(body)

    def on_message_complete(self) -> None:
        self.whole = bool(self.status)


class Connection:
    """Every failure is an OSError. It is `idle` while it can take a request."""

    def __init__(self, host: str, port: int | None, *, secure: bool, timeout: float) -> None:
        usual_port = 443 if secure else 80
        port = usual_port if port is None else port
        self._authority = f"[{host.partition('%')[0]}]" if ":" in host else host
        self._authority += "" if port == usual_port else f":{port}"
        # Python would load its IDNA codec for a name that is text.
        self.socket = socket.create_connection((host.encode(), port), timeout)  # type: ignore[arg-type]
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if secure:
            import ssl

            self.socket = ssl.create_default_context().wrap_socket(self.socket, server_hostname=host)
        self.idle = True

    def ask(self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, timeout: float) -> Answer:
        """Send a request, and wait for the head of its answer. `timeout` holds for `chunks` too."""
        headers = {"Host": self._authority, "Accept-Encoding": "identity", **headers}
        if body is not None:
            headers["Content-Length"] = str(len(body))
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        if not all(line.isprintable() for line in lines):
            raise ValueError("A request's path and headers cannot hold control characters.")
        self.idle = False
        self.socket.settimeout(timeout)
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode("ascii"))
        if body:
            self.socket.sendall(body)
        answer = Answer()
        while not answer.status:
            if not self._receive(answer):
                raise ConnectionResetError("the connection was closed with no answer")
        return answer

    def chunks(self, answer: Answer) -> Iterator[bytes]:
        """The answer's body, as it arrives."""
        framed = "content-length" in answer.headers or "transfer-encoding" in answer.headers
        while answer.unread or not answer.whole:
            if answer.unread:
                yield answer.unread.popleft()
            elif not self._receive(answer):
                if framed:
                    raise OSError("the answer was cut short")
                break
        self.idle = answer.whole and answer.keep_alive
        if not self.idle:
            self.close()

    def close(self) -> None:
        self.idle = False
        self.socket.close()

    def _receive(self, answer: Answer) -> bool:
        """False once the other end has closed the connection."""
        received = self.socket.recv(_READ_BYTES)
        try:
            answer.parser.feed_data(received)
        except (HttpParserError, HttpParserUpgrade):
            raise OSError("the answer is not valid HTTP") from None
        return bool(received)
