"""Sending each person their digest, at the time of day that the settings name."""

from postbell.hub.alerts import addresses, outbox
from postbell.hub.core import cadence
from postbell.hub.core.capabilities import Caller, granted
from postbell.hub.core.members import OWNER
from postbell.hub.core.operation import Act
from postbell.hub.core.views import when
from postbell.hub.overview.digest import digest
from postbell.store.tables.audit import FactRow
from postbell.store.tables.members import MemberRow
from postbell.wire.digest import DigestQuery, in_words

_LAST_SENT = "digest_sent_at"
_LINES = 5
_THE_REST = "`postbell digest` and the console's Home show all of it."


def send_due(act: Act) -> None:
    """The sweep's part. Each covers the time since the last, so a hub that was down sends one, late."""
    if not act.settings.digest_at:
        return
    fact = act.tx.get(FactRow, _LAST_SENT)
    if fact and (last := float(fact.value)) <= act.now:
        if cadence.next_cron(cadence.daily(act.settings.digest_at), act.settings.timezone, last) > act.now:
            return
        reachable = {OWNER, *(address.person for address in addresses.every(act))}
        for person in act.tx.select(
            MemberRow, "WHERE kind = 'human' AND removed_at IS NULL AND NOT auditor ORDER BY name"
        ):
            if person.name in reachable:
                _send(act, person, last)
    act.tx.put(FactRow, _LAST_SENT, value=str(act.now))


def _send(act: Act, person: MemberRow, since: float) -> None:
    """An admin's goes even when it is empty, so that silence means a fault."""
    reader = Caller(person.name, capabilities=granted("main", admin=bool(person.admin)))
    found = digest.run(act.by(reader), DigestQuery(when(since)))
    sections = ["\n".join([f"{heading}:", *lines]) for heading, lines in in_words(found, _LINES).items()]
    if sections or person.admin:
        title, body = f"Postbell digest: {found.headline}", "\n\n".join([*sections, _THE_REST])
        outbox.notify(act, person.name, title, body, unquoted=_THE_REST)
