"""The client's way in to the console."""

from postbell.client.nouns import Noun
from postbell.wire.logins import LoginLink


class Logins(Noun):
    def link(self) -> LoginLink:
        """A one-time link that signs a browser in as this member, who must be a human."""
        return self._http.write("/v1/logins", LoginLink)
