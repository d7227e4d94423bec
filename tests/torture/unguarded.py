"""Hubs and runners with one guard taken out, to show that the checker notices. The product has no such switch.

`python -m tests.torture.unguarded GUARD COMMAND …` patches its own process, then runs the real command.
"""

import sys
from contextlib import suppress

from tests.torture.cast import POOL


def idempotency():
    from postbell.hub.core.replays import Replay

    Replay.once = lambda self, act, operation, run: run()


def durability():
    from postbell.store.postgres import Postgres

    def connect(self, guarded=Postgres.connect):
        connection = guarded(self)
        connection.run("SET synchronous_commit = off", {})
        return connection

    Postgres.connect = connect


def capability():
    from postbell.hub.core.capabilities import BY_SESSION_KIND, Capability

    BY_SESSION_KIND["heartbeat"] |= {Capability.WORK}


def claim():
    from postbell.hub.work import deliveries
    from postbell.store.transaction import changed

    guarded = deliveries._require_free
    deliveries._require_free = lambda act, delivery: guarded(act, changed(delivery, holder=None))


def seat():
    """Two guards in fact: without the check, the store's unique index still refuses a second run."""
    from postbell.hub.upkeep import cluster
    from postbell.hub.waking import seats

    def join(act, hub_id, *, alone, guarded=cluster.join):
        act.tx.execute("DROP INDEX IF EXISTS runs_open")
        guarded(act, hub_id, alone=alone)

    cluster.join = join
    seats.is_free = lambda act, agent: True


def escalation():
    from postbell.hub import sweeps
    from postbell.hub.work import escalation

    sweeps.STEPS = tuple(step for step in sweeps.STEPS if step is not escalation.escalate_late)


def chain():
    from postbell.hub.core import chain

    guarded = chain.head
    chain.head = lambda tx: (guarded(tx)[0], "")


def plan():
    """A task that is refused is left out, and the rest are sent."""
    from postbell.hub.work.plans import _Batch
    from postbell.wire.errors import PostbellError

    def send(self, *arguments, guarded=_Batch.send):
        with suppress(PostbellError):
            self.last = guarded(self, *arguments)
        return self.last

    _Batch.send = send


def pool():
    """A pool keeps a task that it has handed out."""
    from postbell.hub.states import transitions

    def move(act, delivery, action, *arguments, guarded=transitions.move, **changes):
        keeps = action == "reassign" and delivery.recipient == POOL and delivery.kind == "task"
        return delivery if keeps else guarded(act, delivery, action, *arguments, **changes)

    transitions.move = move


def gate():
    from postbell.hub.mail.gates import Standing

    Standing.outcome = lambda self, kind: "met" if self.ended else "open"


def approval():
    """An agent may pass a person's request to an agent."""
    from postbell.hub.gating import approvals

    approvals.require_may_pass = lambda act, request, to: None


def verdict():
    from msgspec.structs import replace

    from postbell.hub.gating import reviews

    guarded = reviews.after_verdict
    reviews.after_verdict = lambda act, review, request: guarded(act, review, replace(request, verdict="accept"))


def author():
    from postbell.hub.gating import reviewers

    reviewers.may_hold = lambda act, seq, name: True


def confinement():
    from postbell.runner import machine

    machine.bounds_for = lambda *arguments, **options: None


def stop():
    """The runner says that a run is gone, and leaves it to its keeper to find out."""
    from postbell.runner.child import Child

    neglected = []
    Child._stop = lambda self: neglected.append(self) or True


def erasure():
    from postbell.hub.erasing.sealed import Eraser

    Eraser._detail = lambda self, event, edit: None


def seal():
    """An erasure does not vouch for the events that it has blanked."""
    from postbell.hub.core.operation import Act

    guarded = Act.record
    Act.record = lambda *arguments, events=None, **detail: guarded(*arguments, **detail)


# guard: how it is removed, the property that must then fail, and the store that shows it
GUARDS = {
    "idempotency": (idempotency, "writes", "sqlite"),
    "durability": (durability, "writes", "postgresql"),
    "capability": (capability, "done", "sqlite"),
    "claim": (claim, "claims", "sqlite"),
    "seat": (seat, "runs", "sqlite"),
    "escalation": (escalation, "deadlines", "sqlite"),
    "chain": (chain, "audit", "sqlite"),
    "plan": (plan, "plans", "sqlite"),
    "pool": (pool, "pools", "sqlite"),
    "gate": (gate, "gates", "sqlite"),
    "approval": (approval, "approvals", "sqlite"),
    "verdict": (verdict, "reviews", "sqlite"),
    "author": (author, "reviews", "sqlite"),
    "confinement": (confinement, "tokens", "sqlite"),
    "stop": (stop, "stops", "sqlite"),
    "erasure": (erasure, "erasure", "sqlite"),
    "seal": (seal, "erasure", "sqlite"),
}

if __name__ == "__main__":
    from postbell.cli import main

    GUARDS[sys.argv.pop(1)][0]()
    main()
