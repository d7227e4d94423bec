"""Hubs with one guard taken out, to show that the checker notices. The product has no such switch.

`python -m tests.torture.unguarded GUARD up …` patches its own process, then runs the real command.
"""

import sys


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


# guard: how it is removed, the property that must then fail, and the store that shows it
GUARDS = {
    "idempotency": (idempotency, "writes", "sqlite"),
    "durability": (durability, "writes", "postgresql"),
    "capability": (capability, "done", "sqlite"),
    "claim": (claim, "claims", "sqlite"),
    "seat": (seat, "runs", "sqlite"),
    "escalation": (escalation, "deadlines", "sqlite"),
    "chain": (chain, "audit", "sqlite"),
}

if __name__ == "__main__":
    from postbell.cli import main

    GUARDS[sys.argv.pop(1)][0]()
    main()
