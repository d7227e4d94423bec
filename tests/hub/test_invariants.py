"""Random histories of every verb by every kind of session, checked against the invariants after each step."""

import contextlib
import itertools

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from postbell.store.tables.mail import DeliveryRow
from postbell.wire.errors import Conflict, Forbidden, Invalid, Unauthorized

picks = st.integers(0, 11)
LOST = ("failed", "cancelled")
REFUSALS = (Conflict, Forbidden, Invalid, Unauthorized)


def test_no_history_breaks_an_invariant(make_hub):
    hub, teams = make_hub(now=1e9, rate_limit=0, sweep_secs=1e6), itertools.count()

    class Team(RuleBasedStateMachine):
        @initialize()
        def form(self):
            number = next(teams)
            self.names = [f"li{number}", f"bob{number}"]
            self.mains = [hub.agent(name) for name in self.names] + [hub.session(self.names[0])]
            self.others = [hub.session(self.names[0], kind) for kind in ("heartbeat", "job", "bridge", "runner")]
            self.messages = [hub.owner.send(self.names, "First").id]
            self.finished, self.after = set(), {}

        def message(self, pick):
            return self.messages[pick % len(self.messages)]

        def rows(self):
            return hub.do(
                lambda act: act.tx.select(DeliveryRow, "WHERE recipient IN :names ORDER BY seq", names=self.names)
            )

        @rule(sender=picks, to=picks, after=st.none() | picks)
        def send(self, sender, to, after):
            waits = [] if after is None else [self.message(after)]
            with contextlib.suppress(Unauthorized):
                self.messages.append(self.mains[sender % 3].send(self.names[to % 2], "Task", after=waits).id)
                self.after[self.messages[-1]] = waits

        @rule(who=picks, what=picks, on=picks, verb=st.sampled_from(["claim", "progress", "block", "fail", "done"]))
        def work(self, who, what, on, verb):
            client, message = self.mains[who % 3], self.message(what)
            with contextlib.suppress(*REFUSALS):
                if verb == "block":
                    client.block(message, "Waiting", on=[self.message(on)] * (on % 2))
                elif verb == "claim":
                    client.claim(message, lease_seconds=60)
                else:
                    getattr(client, verb)(message, "Some words")
                if verb == "done":
                    self.finished.add((message, client.session_id))

        @rule(who=picks, what=picks, verb=st.sampled_from(["done", "fail", "progress"]))
        def meddle(self, who, what, verb):
            before = self.states()
            with contextlib.suppress(Forbidden):
                getattr([*self.others, hub.owner][who % 5], verb)(self.message(what), "Invented")
                raise AssertionError("it was not refused")
            assert self.states() == before

        @rule(what=picks, of=picks, verb=st.sampled_from(["cancel", "reopen", "reassign"]))
        def direct(self, what, of, verb):
            deliveries = hub.owner.show(message := self.message(what)).deliveries
            recipient = deliveries[of % len(deliveries)].to
            others = [name for name in self.names if name != recipient] * (verb == "reassign")
            with contextlib.suppress(Conflict):
                getattr(hub.owner, verb)(message, *others, recipient=recipient)

        @rule(who=picks)
        def read_and_be_rung(self, who):
            before, client = self.states(), self.mains[who % 3]
            with contextlib.suppress(Unauthorized):
                client.inbox(), client.search("task"), client.resume(), client.wait(0)
            assert self.states() == before

        @rule(seconds=st.sampled_from([61, 2000, 90_000]))
        def pass_time(self, seconds):
            hub.advance(seconds)
            assert not [row for row in self.rows() if (row.lease_until or 2e9) <= hub.now()]

        @rule()
        def revoke(self):
            hub.owner.sessions.revoke(session := self.mains[2].session_id)
            assert session not in {row.holder for row in self.rows()}

        def states(self):
            return {(row.message, row.recipient): (row.state, row.attempt, row.holder) for row in self.rows()}

        @invariant()
        def work_is_finished_by_its_recipient_or_has_a_deadline_that_ends_at_a_person(self):
            rows = self.rows()
            causes = hub.do(lambda act: act.tx.column("SELECT cause FROM alerts WHERE ended_at IS NULL"))
            for row in rows:
                assert (row.state == "pending") == (row.ring_at is not None)
                assert (row.state == "claimed") == (row.holder is not None) == (row.lease_until is not None)
                if row.state == "done":
                    assert (row.closed_by, row.closed_session_kind) == (row.recipient, "main")
                    assert (row.message, row.closed_session) in self.finished
                if row.held_by != "[]":
                    assert row.escalate_at or any(cause.split()[1] in row.held_by for cause in causes)
                    assert any(other.message in row.held_by and other.state in LOST for other in rows)
                    continue
                told = f"delivery {row.message} {row.recipient}" in causes
                assert told == (row.closed_at is None and row.escalate_at is None)
                if row.waiting_on != "[]":
                    assert any(other.message in row.waiting_on and other.closed_at is None for other in rows)
                if row.state == "pending" and not row.started:
                    before = [other for other in rows if other.message in self.after.get(row.message, ())]
                    assert {other.state for other in before if not other.reassigned_to} <= {"done"}

    quick = settings(
        max_examples=4,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        database=None,
        suppress_health_check=HealthCheck,
    )
    run_state_machine_as_test(Team, settings=quick)
    assert hub.owner.audit.verify().ok
