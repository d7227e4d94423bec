"""A week of a team that nobody watches, on a clock that the test moves.

The hub is the real server. Runners speak the real protocol but start no processes: `make torture` has those.
"""

import contextlib
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

import pytest

from postbell.client import Client
from postbell.wire.audit import AuditQuery
from postbell.wire.base import DAY
from postbell.wire.errors import Conflict, Forbidden, Unauthorized
from postbell.wire.mail import OPEN_STATES, InboxQuery, MessageQuery
from postbell.wire.runner_protocol import AgentSpec, Order
from postbell.wire.runs import Heartbeat, RunQuery
from postbell.wire.team import AddSchedule
from tests.hub.by_hand import HandRunner

MONDAY = 1_798_416_000
HOUR = 3600
# Steps are long, so that a week takes few; leases are longer still, so that a renewed run outlives a step.
STEP_SECS = (60, 600, 1500)
# Only the test sweeps, so that a seed always gives the same week.
SETTINGS = {"sweep_secs": DAY, "run_lease_secs": 1800, "quiet_hours": "22:00-07:00", "rate_limit": 0}

HABITS = {
    "li": {"finish": 8, "ignore": 1, "crash": 1, "stall": 1},
    "harvey": {"finish": 3, "delegate": 3, "ask": 1, "crash": 2, "stall": 2},
    "bob": {"finish": 1, "ignore": 5, "crash": 2, "stall": 1},
}
FAULTS = {None: 150, "hub": 2, "sleep": 2, "runner": 4, "freeze": 4, "run": 12}


@dataclass
class Turn:
    order: Order
    client: Client
    habit: str
    begun: bool = False


class Week:
    def __init__(self, hub, seed):
        self.hub, self.dice = hub, random.Random(seed)
        heartbeat = Heartbeat(tick_interval_secs=12 * HOUR, starts_run=True, max_run_secs=HOUR)
        specs = [AgentSpec(name, "command", max_run_secs=2 * HOUR, heartbeat=heartbeat) for name in HABITS]
        self.runner = HandRunner(hub, *specs)
        self.turns, self.away_until = {}, 0
        self.main_clients = defaultdict(list)
        self.sent, self.seen = set(), Counter()
        hub.owner.schedules.add(AddSchedule("0 9 * * *", ["li"], "Write the morning report"))

    def step(self):
        if self.dice.random() < 0.2:
            self.sent.add(self.hub.owner.send(self.dice.choice([*HABITS]), "Count the words").id)
        if self.dice.random() < 0.03:
            self.hub.owner.agents.unpause(self.dice.choice([*HABITS]))
        self._strike(self._draw(FAULTS))
        if self.hub.now() >= self.away_until:
            self._supervise()
        # Runs go on working while their runner is away, for as long as their tokens do.
        for turn in [*self.turns.values()]:
            with contextlib.suppress(Conflict, Unauthorized):
                self._work(turn)
        self.hub.advance(self.dice.choice(STEP_SECS))

    def _draw(self, weights):
        return self.dice.choices([*weights], weights.values())[0]

    def _strike(self, fault):
        gap = self.dice.choice([30, HOUR, 4 * HOUR])
        if fault == "hub":
            # A killed hub says no goodbye, so its successor finds it still listed.
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("postbell.hub.upkeep.cluster.leave", lambda act, hub_id: None)
                self.hub.stop()
            self.hub.restart(down_for=gap)
        elif fault == "sleep":
            self.hub.jump(gap)
        elif fault in ("runner", "freeze"):
            self.away_until = self.hub.now() + gap
            if fault == "runner":
                self.runner.running.clear()
        elif fault == "run" and self.turns:
            self.dice.choice([*self.turns.values()]).habit = "killed"
        else:
            return
        self.seen[fault] += 1

    def _supervise(self):
        if self.away_until:
            self.away_until = 0
            self.runner.register()
        disowned = self.runner.renew() if self.runner.running else []
        for run, turn in [*self.turns.items()]:
            if run not in self.runner.running:
                del self.turns[run]
            elif run in disowned or turn.habit == "killed" or (turn.begun and turn.habit != "stall"):
                failed = turn.habit in ("crash", "killed")
                self.runner.end(turn.order, "stopped" if run in disowned else "failed" if failed else "succeeded")
                del self.turns[run]
        for order in self.runner.take():
            client = self.hub.client(order.token)
            self.turns[order.run] = Turn(order, client, self._draw(HABITS[order.agent]))
            if order.kind == "main":
                self._require_alone(order.agent, client)

    def _require_alone(self, agent, client):
        client.whoami()
        for earlier in self.main_clients[agent][-1:]:
            with pytest.raises(Unauthorized):
                earlier.whoami()
            earlier.close()
        self.main_clients[agent].append(client)

    def _work(self, turn):
        if turn.begun or turn.habit == "killed":
            return
        turn.begun, client = True, turn.client
        mail = client.inbox(InboxQuery(state="pending", limit=6)).items
        if turn.order.kind == "heartbeat":
            for item in mail[:1]:
                with pytest.raises((Forbidden, Unauthorized)):
                    client.done(item.id, "Looks fine to me.")
            client.close()
            return
        self.seen[turn.habit] += 1
        for item in mail:
            self._handle(client, turn.habit, item)

    def _handle(self, client, habit, item):
        if habit in ("crash", "stall"):
            client.claim(item.id, lease_seconds=DAY)
        elif habit == "finish" or (habit != "ignore" and item.kind == "note"):
            client.done(item.id, "Counted.")
        elif habit == "ask":
            client.block(item.id, "Which words?")
        elif habit == "delegate":
            self.sent.add(part := client.send(self.dice.choice(["li", "bob"]), "Count the first half").id)
            client.block(item.id, "It is with a colleague.", on=[part])


def everything(fetch):
    page = fetch(None)
    yield from page.items
    while page.next:
        yield from (page := fetch(page.next)).items


def open_and_covered(hub):
    mail = everything(lambda cursor: hub.owner.messages(MessageQuery(state="open", limit=1000, cursor=cursor)))
    alerts = everything(lambda cursor: hub.owner.alerts(limit=1000, cursor=cursor))
    return {(item.id, item.to): item for item in mail}, {(alert.message, alert.member) for alert in alerts}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", [1])
def test_a_week_of_kills_leaves_nothing_unnoticed_and_never_two_main_runs(make_hub, seed):
    hub = make_hub(now=MONDAY, **SETTINGS)
    week = Week(hub, seed)
    for day in range(1, 8):
        while hub.now() < MONDAY + day * DAY:
            week.step()
        hub.advance(1)
        still_open, covered = open_and_covered(hub)
        # The longest wait: overdue at night, when the sender is told first and a person in the morning.
        late = {place for place, item in still_open.items() if item.due.timestamp() + 13 * HOUR < hub.now()}
        assert late <= covered

    # Nobody works or sends any more, so what is open can only be escalated.
    hub.owner.schedules.remove(hub.owner.schedules.list().items[0].id)
    hub.advance(3 * DAY, step=HOUR)
    still_open, covered = open_and_covered(hub)
    assert still_open and {*still_open} <= covered

    mail = [*everything(lambda cursor: hub.owner.messages(MessageQuery(limit=1000, cursor=cursor)))]
    assert week.sent <= {item.id for item in mail}
    work = [item for item in mail if not item.subject.startswith("Heartbeat finding")]
    closed = sum(item.state not in OPEN_STATES for item in work)
    assert closed > len(work) - closed
    done = {"action": "done", "notes": True, "limit": 1000}
    finished = everything(lambda cursor: hub.owner.audit.list(AuditQuery(**done, cursor=cursor)))
    assert {(event.session_kind, event.member == event.recipient) for event in finished} == {("main", True)}

    runs = [*everything(lambda cursor: hub.owner.runs.list(RunQuery(kind="main", state="ended", cursor=cursor)))]
    for agent in HABITS:
        spans = sorted((run.started_at, run.ended_at) for run in runs if run.agent == agent)
        assert len(spans) == len(week.main_clients[agent])
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
    assert hub.owner.audit.verify().ok

    # A week in which nothing went wrong would prove nothing.
    assert {*week.seen} == {*filter(None, FAULTS), *HABITS["li"], *HABITS["harvey"]}
    assert {run.outcome for run in runs} >= {"succeeded", "failed", "timed_out", "lost"}
