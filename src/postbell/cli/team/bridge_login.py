"""Google credentials for a Drive bridge, signing in through a browser if the file is an OAuth client's."""

import json
import select
import sys
import webbrowser
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from postbell.cli.output import say
from postbell.files import decode
from postbell.wire.base import clip
from postbell.wire.errors import Invalid

_SCOPE = "https://www.googleapis.com/auth/drive"  # The narrower drive.file cannot see files that others drop.
_MAX_FILE_BYTES = 64 * 1024
_PATIENCE_SECS = 900
_WHICH_FILE = "Give a service account's key, or the JSON of an OAuth client of type Desktop app, from Google Cloud."


def obtain_credentials(file: str, *, browser: bool) -> dict[str, Any]:
    try:
        with Path(file).expanduser().open("rb") as stream:
            document = json.loads(decode(stream.read(_MAX_FILE_BYTES)).text)
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}. {_WHICH_FILE}") from None
    except (ValueError, RecursionError):
        raise Invalid(f"{file} is not a JSON credentials file. {_WHICH_FILE}") from None
    if isinstance(document, dict):
        if document.get("type") in ("service_account", "authorized_user"):
            return document
        if isinstance(document.get("installed"), dict):
            return _sign_in(file, document, browser=browser)
        if "web" in document:
            raise Invalid(f"{file} is for an OAuth client of type Web application. {_WHICH_FILE}")
    raise Invalid(f"{file} holds no Google credentials that a bridge can use. {_WHICH_FILE}")


def _sign_in(file: str, document: dict[str, Any], *, browser: bool) -> dict[str, Any]:
    from google_auth_oauthlib.flow import Flow
    from oauthlib.oauth2 import OAuth2Error  # type: ignore[import-untyped]

    client = document["installed"]
    for key in ("client_id", "client_secret", "auth_uri", "token_uri"):
        if not isinstance(client.get(key), str):
            raise Invalid(f"{file} lacks `{key}`. Download it from Google Cloud again.")
    with _Landing() as landing:
        flow = Flow.from_client_config(document, [_SCOPE], redirect_uri=f"http://127.0.0.1:{landing.server_port}/")
        try:
            # Without `consent`, Google gives a refresh token only the first time.
            address, state = flow.authorization_url(prompt="consent")
            say(f"Open this address in a browser, on any machine, and allow access:\n\n{address}\n", err=True)
            say("If the browser then cannot load a page at 127.0.0.1, paste that page's address here.", err=True)
            if browser:
                webbrowser.open(address)
            answer = landing.wait(state)
            if "code" not in answer:
                raise Invalid(f"Google did not grant access ({answer['error']}). Run this again, and allow it.")
            token = flow.fetch_token(code=answer["code"], timeout=60)
        except (OAuth2Error, OSError, ValueError, Warning) as error:  # oauthlib raises Warning for a withheld scope.
            raise Invalid(f"Signing in failed: {clip(str(error), 300).rstrip('. ')}. Run this again.") from None
    if "refresh_token" not in token:
        raise Invalid("Google gave no lasting access. Remove the app at myaccount.google.com/connections, then retry.")
    kept = {key: client[key] for key in ("client_id", "client_secret", "token_uri")}
    return {"type": "authorized_user", "refresh_token": token["refresh_token"], **kept}


class _Landing(HTTPServer):
    """Where Google sends the browser. A browser on another machine cannot get here, so stdin is heard as well."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Page)
        self.visited = ""

    def wait(self, state: str) -> dict[str, str]:
        sources: list[Any] = [self, sys.stdin] if sys.stdin else [self]
        while ready := select.select(sources, [], [], _PATIENCE_SECS)[0]:
            if self in ready:
                self.handle_request()
                address = self.visited
            elif not (address := sys.stdin.readline()):
                sources.remove(sys.stdin)
            answer = dict(parse_qsl(address.strip().partition("?")[2]))
            if answer.get("state") == state and answer.keys() & {"code", "error"}:
                return answer
            if self not in ready and address.strip():
                say("That is not this sign-in's address. Paste all of it, from http://127.0.0.1 on.", err=True)
        raise Invalid("Nobody signed in within 15 minutes. Run this again.")


class _Page(BaseHTTPRequestHandler):
    server: _Landing
    timeout = 2  # Browsers open spare connections and say nothing on them.

    def do_GET(self) -> None:
        self.server.visited = self.path
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can close this page and go back to the terminal.")

    def log_message(self, format: str, *args: Any) -> None:
        """The address holds the sign-in code."""
