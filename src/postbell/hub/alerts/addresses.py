"""Where each person is reached: the addresses in the settings, and those that were added since."""

import base64
import hashlib
import hmac
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from postbell.hub.alerts import rooms
from postbell.hub.core.operation import Act
from postbell.store.tables.alerts import ChannelRow

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


@dataclass(frozen=True)
class Address:
    """`handle` stands for the URL in the outbox. `url` is known only for one that is in the settings."""

    id: str
    handle: str
    person: str | None
    scheme: str
    url: str | None = field(default=None, repr=False)


def address_of(url: str, person: str | None) -> Address:
    handle = _digest(url)[:16]
    return Address(f"chan-{_digest(f'{person} {handle}')[:8]}", handle, person, url.partition(":")[0].lower(), url)


def every(act: Act) -> list[Address]:
    """A linked person's private chat is one of their addresses."""
    chats = [Address(f"{one.person}'s {one.service}", one.channel, one.person, one.service) for one in rooms.links(act)]
    return with_urls(act) + chats


def with_urls(act: Act) -> list[Address]:
    added = act.tx.select(ChannelRow, "ORDER BY added_at, id")
    known = [Address(row.id, row.handle, row.person, row.scheme) for row in added]
    known += [address_of(url, None) for url in act.settings.notify_urls]
    known += [address_of(url, person) for person, urls in act.settings.notify_people.items() for url in urls]
    return [*{address.id: address for address in known}.values()]


def owned_by(act: Act, person: str | None) -> set[str]:
    """The handles of a person's own addresses, or with None of the team's."""
    return {address.handle for address in every(act) if address.person == person}


def for_mail(act: Act, person: str) -> set[str]:
    known = every(act)
    return {one.handle for one in known if one.person == person} or {one.handle for one in known if one.person is None}


def for_admins(act: Act) -> set[str]:
    admins = {None, *act.tx.column("SELECT name FROM members WHERE admin")}
    return {address.handle for address in every(act) if address.person in admins}


def url_of(act: Act, address: Address) -> str:
    return address.url or unseal(act, act.tx.need(ChannelRow, address.id).sealed)


def seal(act: Act, url: str) -> str:
    """Every hub has the audit key and the store does not, so all hubs can use an address and the store leaks none."""
    return _cipher(act).encrypt(url.encode()).decode()


def unseal(act: Act, sealed: str) -> str:
    return _cipher(act).decrypt(sealed).decode()


def _cipher(act: Act) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(hmac.digest(act.audit_key, b"channel addresses", "sha256")))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
