"""The client's view of bridges."""

from typing import Any

from postbell.client.nouns import Noun
from postbell.client.transport import segment
from postbell.wire.base import Page
from postbell.wire.bridges import AddBridge, Bridge, BridgeCheck, BridgeLogin

_CHECK_SECS = 300  # The hub answers once it has made a folder for every member.


class Bridges(Noun):
    def add(self, request: AddBridge) -> BridgeCheck:
        return self._http.write("/v1/bridges", BridgeCheck, request, wait=_CHECK_SECS)

    def list(self) -> Page[Bridge]:
        return self._http.get("/v1/bridges", Page[Bridge])

    def check(self, name: str) -> BridgeCheck:
        """Try the folder now, making any member's folder that is missing."""
        return self._http.write(f"/v1/bridges/{segment(name)}/check", BridgeCheck, wait=_CHECK_SECS)

    def login(self, name: str, credentials: dict[str, Any]) -> BridgeCheck:
        """Give the hub that answers new credentials for a Drive bridge. They are kept only if they work."""
        path = f"/v1/bridges/{segment(name)}/login"
        return self._http.write(path, BridgeCheck, BridgeLogin(credentials), wait=_CHECK_SECS)

    def remove(self, name: str) -> Bridge:
        """The folder and the mail stay as they are."""
        return self._http.write(f"/v1/bridges/{segment(name)}", Bridge, method="DELETE")
