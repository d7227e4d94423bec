"""A runner driven by the test: the real protocol, with no processes."""

from postbell.client.nouns import Runner
from postbell.client.transport import Transport
from postbell.wire.runner_protocol import PROTOCOL, AgentSpec, Alive, EndRun, Register, Renew, Take


class HandRunner:
    def __init__(self, hub, *specs, name="by-hand"):
        self.hub, self.name, self.running = hub, name, []
        token = hub.owner.sessions.open("owner", "runner").token
        self.line = Runner(Transport(hub.url, token, timeout=30, retries=2))
        self.specs = [AgentSpec(spec, "command") if isinstance(spec, str) else spec for spec in specs]
        self.registered = self.register()

    def register(self):
        return self.line.register(Register(PROTOCOL, self.name, self.specs, self.running))

    def take(self, timeout=0):
        orders = self.line.take(Take(PROTOCOL, self.name, self.running, timeout)).runs
        self.running += [order.run for order in orders]
        return orders

    def renew(self):
        return self.line.renew(Renew(PROTOCOL, self.name, [Alive(run) for run in self.running])).stop

    def end(self, order, outcome="succeeded", **results):
        self.running.remove(order.run)
        return self.line.end(EndRun(PROTOCOL, self.name, order.run, outcome, **results))
