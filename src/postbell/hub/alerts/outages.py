"""Which channels are not accepting notifications, and who can therefore not be told."""

from postbell.hub.alerts import addresses
from postbell.hub.core.operation import Act
from postbell.store.tables.alerts import OutageRow
from postbell.wire.errors import Unavailable

_GRACE_SECS = 20
"""Long enough for three retries. With a try that hangs until it times out, it is still under a minute."""


def lasting(act: Act) -> list[OutageRow]:
    return [outage for outage in act.tx.select(OutageRow) if abs(act.now - outage.since) >= _GRACE_SECS]


def route_alert(act: Act, person: str | None) -> tuple[set[str], bool]:
    """The channels for an alert, and whether any works. It is better heard by others than by nobody."""
    down, channels = {outage.channel for outage in lasting(act)}, set[str]()
    nearer = [addresses.owned_by(act, person), addresses.owned_by(act, None)] if person else []
    for circle in (*nearer, addresses.for_admins(act)):
        channels |= circle
        if circle - down:
            return channels, True
    return channels, False


def require_a_way_out(act: Act) -> None:
    down = {outage.channel: outage.error for outage in lasting(act)}
    if not down:
        return
    channels = addresses.for_admins(act) or {address.handle for address in addresses.every(act)}
    if channels and channels <= down.keys():
        raise Unavailable(
            "No alert can get out: every channel that would carry one is failing. `postbell notify list` says why.",
            "alerts_unsent",
        )


def end(act: Act, channel: str, target: str = "") -> None:
    """The channel has accepted something, so what failed only because it was down need wait no longer."""
    if outage := act.tx.get(OutageRow, channel, target):
        act.tx.delete(outage)
        act.tx.execute(
            "UPDATE outbox SET next_at = :now WHERE channel = :channel AND attempts > 0 AND refusals = 0",
            now=act.now,
            channel=channel,
        )


def forget_idle(act: Act) -> None:
    """With nothing left to send to it, as when it was removed, nothing could show that a channel is back."""
    for outage in act.tx.select(
        OutageRow,
        "WHERE NOT EXISTS (SELECT 1 FROM outbox WHERE outbox.channel = outages.channel "
        "AND outages.target IN ('', outbox.target))",
    ):
        act.tx.delete(outage)
