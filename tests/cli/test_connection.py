"""The client's HTTP, against a socket that answers as proxies and other servers may."""

import ipaddress
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from postbell.client.transport import Transport
from postbell.wire.errors import Unreachable

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HANG_UP = None


@pytest.fixture
def serve():
    """serve(*answers, tls=None): each request gets the next list of pieces."""
    listener = socket.create_server(("127.0.0.1", 0))
    seen = SimpleNamespace(requests=[], connections=0, port=listener.getsockname()[1])

    def talk(peer, answers):
        with peer, peer.makefile("rb") as lines:
            while answers and (request := b"".join(iter(lambda: lines.readline().strip(b"\r\n"), b""))):
                seen.requests.append(request)
                for piece in answers.pop(0):
                    if piece is HANG_UP:
                        return
                    peer.sendall(piece)

    def accept(answers, tls):
        with suppress(OSError):
            while answers:
                peer, _ = listener.accept()
                seen.connections += 1
                talk(tls.wrap_socket(peer, server_side=True) if tls else peer, answers)

    def start(*answers, tls=None, host="127.0.0.1"):
        threading.Thread(target=accept, args=([*answers], tls), daemon=True).start()
        url = f"{'https' if tls else 'http'}://{host}:{seen.port}/hub"
        seen.line = Transport(url, "pb_token", timeout=10, retries=0)
        return seen

    with listener:
        yield start


@pytest.mark.parametrize(
    ("pieces", "connections"),
    [
        ([HELLO], 1),
        ([bytes([byte]) for byte in HELLO], 1),
        ([CHUNKED, b"2\r\nhe\r\n3\r\nllo\r\n0\r\nA-Trailer: 1\r\n\r\n"], 1),
        ([b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", HELLO], 1),
        ([OK + b"CONTENT-LENGTH: 5\r\nConnection: close\r\n\r\nhello"], 2),
        ([b"HTTP/1.0 200 OK\r\n\r\nhel", b"lo", HANG_UP], 2),
    ],
    ids=["whole", "bytes", "chunks", "hints", "last", "until the end"],
)
def test_an_answer_is_read_however_it_is_framed_and_its_connection_kept_if_it_can_be(serve, pieces, connections):
    server = serve(pieces, pieces)
    assert server.line.request("GET", "/a") == server.line.request("GET", "/b") == b"hello"
    assert server.connections == connections
    assert server.requests[1].startswith(b"GET /hub/b HTTP/1.1Host: 127.0.0.1:%d" % server.port)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"", "no answer"),
        (OK, "no answer"),
        (HELLO[:-1], "cut short"),
        (CHUNKED + b"5\r\nhello\r\n", "cut short"),
        (b"SSH-2.0-OpenSSH\r\n", "not valid HTTP"),
        (HELLO + HELLO, "not valid HTTP"),
    ],
)
@pytest.mark.parametrize("read", [lambda line: line.request("GET", "/a"), lambda line: [*line.stream("/a")]])
def test_a_broken_answer_is_never_taken_for_a_whole_one(serve, sent, cause, read):
    with pytest.raises(Unreachable, match=cause):
        read(serve([sent, HANG_UP]).line)


def test_the_rest_of_one_answer_is_not_taken_for_the_next(serve):
    server = serve([CHUNKED + b"3\r\nold\r\n", HANG_UP], [HELLO])
    unfinished = server.line.stream("/a")
    assert next(unfinished) == b"old"
    assert server.line.request("GET", "/b") == b"hello"


def test_a_header_cannot_add_another(serve):
    server = serve([HELLO])
    with pytest.raises(ValueError, match="control characters"):
        server.line.request("GET", "/a", headers={"Mcp-Name": "send\r\nAuthorization: other"})
    assert not server.requests


@pytest.fixture
def tls(tmp_path):
    """A server's context. Its certificate, for 127.0.0.1, is in hub.pem."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=hub")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    (tmp_path / "hub.pem").write_bytes(
        draft.add_extension(address, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "hub.pem")
    return context


def test_https_reaches_a_hub_with_a_trusted_certificate(serve, tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "hub.pem"))
    assert serve([HELLO], tls=tls).line.request("GET", "/a") == b"hello"


@pytest.mark.parametrize(("trusted", "host"), [("other.pem", "127.0.0.1"), ("hub.pem", "localhost")])
def test_https_sends_no_token_past_an_unknown_certificate_or_one_for_another_name(
    serve, tls, tmp_path, monkeypatch, trusted, host
):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / trusted))
    server = serve([HELLO], tls=tls, host=host)
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        server.line.request("GET", "/a")
    assert not server.requests
