"""Drive as teams really have it: in a shared drive, behind a proxy, and with pictures in their Docs."""

import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from postbell.bridges.backend import Broken
from postbell.bridges.drive import Drive
from tests.bridges.drive_standin import DOC, exported


@pytest.mark.parametrize("member_at_first", [False, True])
def test_a_folder_in_a_shared_drive_works_for_an_account_that_is_no_member(make_rig, drive, member_at_first):
    drive.google.shared_drive, drive.google.member = "team-drive", member_at_first
    rig = make_rig(drive).add()
    drive.google.member = False
    drive.write("li/Count the stock.txt", "All of it.")
    rig.settle()
    assert (rig.subjects("li"), rig.bridge().state) == (["Count the stock"], "working")
    assert "Count the stock" in drive.read("li/POSTBELL.md")


def test_a_docs_images_stay_in_the_attached_export_and_out_of_every_body(drive_rig):
    rig, picture = drive_rig, b"\x89PNG" * 300_000
    first = "## [NEW] Fix the sign\nIt looks like this: ![][image1]"
    rig.place.write("li/Inbox", exported(first, picture), DOC)
    rig.place.write("bob/Logo", "Use ![logo](data:image/png;base64,iVBORw0K) here.", DOC)
    rig.settle()
    rig.place.write("li/Inbox", exported(first + "\n\n## [NEW] Oil the gate\nIt squeaks.", picture), DOC)
    rig.settle()
    bodies = [message.body for message in rig.mail("li") + rig.mail("bob")]
    assert bodies == ["It looks like this: ![][image1]", "It squeaks.", "Use ![logo]() here."]
    assert rig.mail("li")[0].attachments[0].size > len(picture)


@pytest.fixture
def proxy(google, monkeypatch):
    """Whatever it is asked for, it tunnels to the stand-in."""

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            server.asked.append(self.path)
            self.send_response(200 if server.allows else 403)
            self.end_headers()
            with socket.create_connection(google.server.server_address) as far:
                other = {far: self.connection, self.connection: far}
                while server.allows and (data := (end := select.select([*other], [], [])[0][0]).recv(65536)):
                    other[end].sendall(data)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Tunnel)
    server.asked, server.allows, server.url = [], True, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("no_proxy", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    yield server
    server.shutdown()
    server.server_close()


def test_drive_is_reached_through_the_proxy_in_the_environment(drive, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    backend = drive.backend()
    assert (backend.connect(), {*proxy.asked}) == ("bridge@example.com", {drive.google.url.removeprefix("http://")})
    backend.close()


def test_https_proxy_is_asked_and_its_refusal_is_reported(drive, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    proxy.allows, address = False, drive.google.url.removeprefix("http://")
    with pytest.raises(Broken, match="403"):
        Drive(drive.location, drive.credentials, f"https://{address}", drive.pauses.append).connect()
    assert {*proxy.asked} == {address}
