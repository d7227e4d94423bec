"""A real hub with one bridge, whose passes the test makes itself while it moves the clock."""

from postbell.bridges import service
from postbell.wire.bridges import AddBridge
from postbell.wire.mail import MessageQuery


class Rig:
    SETTLE = 2

    def __init__(self, hub, place):
        self.hub, self.place, self.owner, self.now = hub, place, hub.owner, hub.now
        self.li = hub.agent("li")
        self.owner.members.add("bob")
        self.worker = None

    def add(self, **options):
        place = {"kind": self.place.kind, "location": self.place.location, "credentials": self.place.credentials}
        self.added = self.owner.bridges.add(AddBridge(**place, settle_seconds=self.SETTLE, **options))
        self.restart()
        self.poll()
        return self

    def restart(self):
        """As after a crash, or on another hub: only what was stored is left."""
        self.close()
        _, self.worker = self.hub.run(service.take_over(self.hub.hub, self.hub.home, self.added.bridge.name))

    def close(self):
        if self.worker:
            self.worker.close()

    def poll(self, after=0):
        self.hub.advance(after)
        self.worker.poll()
        assert "unexpected" not in (self.bridge().problem or "")

    def settle(self):
        self.poll()
        self.poll(after=self.SETTLE)

    def bridge(self):
        return self.owner.bridges.list().items[0]

    def mail(self, member):
        """Oldest first."""
        return [self.owner.show(item.id) for item in reversed(self.owner.messages(MessageQuery(to=member)).items)]

    def subjects(self, member):
        return [message.subject for message in self.mail(member)]

    def events(self, action):
        return self.hub.events(action=action)

    def alerts(self):
        return [alert for alert in self.owner.alerts().items if alert.kind == "bridge"]
