"""Adding, listing and removing channels. Only admins do, since the hub calls whatever address it is given."""

from postbell.hub.alerts import addresses, alerts, outages
from postbell.hub.alerts.addresses import Address
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import active_member
from postbell.hub.core.operation import Act, reads, writes
from postbell.hub.core.signals import OUTBOX
from postbell.hub.core.views import when
from postbell.store.tables.alerts import ChannelRow, OutageRow
from postbell.wire.base import Page, clip
from postbell.wire.channels import AddChannel, Channel, TryChannels
from postbell.wire.errors import Conflict, Invalid, NotFound

_MAX_CHANNELS = 200


@reads(Capability.ADMINISTER, name="channel_add")
def plan_channel(act: Act, request: AddChannel) -> Address:
    """The address that would be added, or the reason why it cannot be."""
    if request.team and request.person:
        raise Invalid("A channel is the team's or one person's. Name only one of them.")
    person = None if request.team else active_member(act, request.person or act.caller.member)
    if person and person.kind != "human":
        raise Invalid(f"{person.name} is not a person, and is rung rather than notified. Name a person.")
    if len(addresses.with_urls(act)) >= _MAX_CHANNELS:
        raise Conflict(f"There are already {_MAX_CHANNELS} channels. Remove one with `postbell notify remove`.")
    return addresses.address_of(request.url.strip(), person.name if person else None)


@writes(Capability.ADMINISTER, name="channel_add")
def add_channel(act: Act, request: AddChannel) -> Channel:
    """For an address that has just accepted a notification."""
    new = plan_channel.run(act, request)
    if new.id not in {address.id for address in addresses.with_urls(act)}:
        alerts.repeat_unheard(act)
        sealed = addresses.seal(act, addresses.url_of(act, new))
        act.tx.insert(
            ChannelRow,
            id=new.id,
            handle=new.handle,
            person=new.person,
            scheme=new.scheme,
            sealed=sealed,
            added_at=act.now,
        )
        act.record(Action.CHANNEL_ADD, recipient=new.person, id=new.id, scheme=new.scheme)
    outages.end(act, new.handle)
    return _view(act, _find(act, new.id))


@reads(Capability.ADMINISTER, name="channel_list")
def list_channels(act: Act) -> Page[Channel]:
    return Page([_view(act, address) for address in addresses.with_urls(act)])


@reads(Capability.ADMINISTER, name="channel_test")
def urls_to_try(act: Act, request: TryChannels) -> dict[str, str]:
    """By the id of their channel. They are for the hub's own use, and never part of an answer."""
    chosen = [_find(act, request.id)] if request.id else addresses.with_urls(act)
    return {address.id: addresses.url_of(act, address) for address in chosen}


@writes(Capability.ADMINISTER, name="channel_test", routine=True)
def note_tries(act: Act, problems: dict[str, str | None]) -> Page[Channel]:
    tried = [address for address in addresses.with_urls(act) if address.id in problems]
    for address in tried:
        if problems[address.id] is None:
            outages.end(act, address.handle)
    return Page([_view(act, address, problems[address.id]) for address in tried])


@writes(Capability.ADMINISTER, name="channel_remove")
def remove_channel(act: Act, channel_id: str) -> Channel:
    """What was waiting for it goes to the channels that remain."""
    address = _find(act, channel_id)
    if address.url:
        raise Conflict(
            f"{address.id} is in the hub's settings. Take it out of "
            f"{'[notify_people]' if address.person else 'notify_urls'} in postbell.toml, and restart the hub."
        )
    removed = _view(act, address)
    act.tx.delete(act.tx.need(ChannelRow, address.id))
    act.tx.execute(
        "UPDATE outbox SET next_at = :now WHERE channel = :handle AND attempts > 0", now=act.now, handle=address.handle
    )
    act.record(Action.CHANNEL_REMOVE, recipient=address.person, id=address.id, scheme=address.scheme)
    act.tx.topics.add(OUTBOX)
    return removed


def remove_all_of(act: Act, person: str) -> None:
    """What was waiting for them was their own mail, so it goes nowhere else."""
    handles = addresses.owned_by(act, person) - {one.handle for one in addresses.every(act) if one.person != person}
    act.tx.execute("DELETE FROM outbox WHERE channel IN :handles", handles=sorted(handles))
    for row in act.tx.select(ChannelRow, "WHERE person = :person", person=person):
        act.tx.delete(row)
        act.record(Action.CHANNEL_REMOVE, recipient=person, id=row.id, scheme=row.scheme)


def _find(act: Act, channel_id: str) -> Address:
    for address in addresses.with_urls(act):
        if address.id == channel_id.strip().lower():
            return address
    # What was given may be the address itself, which is not to be repeated.
    named = "with that id" if ":" in channel_id else repr(clip(channel_id, 20))
    raise NotFound(f"There is no channel {named}. `postbell notify list` shows the ids.")


def _view(act: Act, address: Address, problem: str | None = None) -> Channel:
    outage = act.tx.get(OutageRow, address.handle, "")
    return Channel(
        id=address.id,
        person=address.person,
        scheme=address.scheme,
        source="settings" if address.url else "added",
        waiting=act.tx.value("SELECT count(*) FROM outbox WHERE channel = :handle", handle=address.handle),
        problem=problem or (outage.error if outage else None),
        failing_since=when(outage.since if outage else None),
    )
