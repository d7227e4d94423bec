"""Clients with one purpose each. They reach in a few calls what chance would reach only in a long run.

The other clients hear of their mail and meddle with it, so no step relies on the one before.
"""

import random
import time

from tests.torture import letters
from tests.torture.cast import AGENTS, HANDS, INBOXES, PEOPLE, POOL, RUN_BY_RUNNERS
from tests.torture.history import OK, moment
from tests.torture.line import Line

_ROOM = 30
"""Open mail in one inbox."""


class Role:
    """`team` has a lasting main session of each member. It has `succeeded` once its property has had a case."""

    answer_secs = 3

    def __init__(self, name, seed, stage, team, gossip, write_down, settled):
        self.succeeded, self.dice = False, random.Random(f"{seed} {name}")
        self.line = Line(stage.url, name, write_down, settled, self.answer_secs)
        self.name, self.stage, self.team, self.gossip = name, stage, team, gossip

    def keep_acting(self, stop):
        self.stop = stop
        while not stop.is_set():
            self.play()
        self.line.close()

    def ask(self, member, verb, target=None, body=None, query=None, patience=10):
        """The answer, which is empty unless the call was accepted."""
        if self.stop.is_set():
            return {}
        call = self.line.call(self.team[member], verb, target, body, query, patience)
        return call.answer if call.outcome == OK else {}

    def send(self, sender, to, **fields):
        if (task := self.ask(sender, "send", body={"to": [to], **fields}).get("id")) and self.succeeded:
            self.gossip.tell(("from", sender), task)
            self.gossip.tell(("to", to), task)
        return task or "nothing"


class Gatekeeper(Role):
    """Sends a task after another, ends that one somehow, and tries to start at every step."""

    def play(self):
        sender, first, second = self.dice.sample(AGENTS, 3)
        ahead = self.send(sender, first)
        task = self.send(sender, second, **{self.dice.choice(["after", "after", "after_end"]): [ahead]})
        steps = [(first, "fail", ahead), (sender, "cancel", ahead), (sender, "reopen", ahead), (first, "done", ahead)]
        for step in [*self.dice.sample(steps, 3), (sender, "waive", task, {"on": ahead})]:
            self.ask(*step)
            if self.ask(second, self.dice.choice(["claim", "done"]), task):
                self.succeeded = True
                break
        self.ask(second, "done", task)


class Petitioner(Role):
    """Sends a task that needs a person's yes, and tries every other way to get one."""

    def play(self):
        (sender, doer), person = self.dice.sample(AGENTS, 2), PEOPLE[0]
        task = self.send(sender, doer, approve=person)
        asked = next((gate["id"] for gate in self.ask(sender, "show", task).get("gates", ())), None) or "nothing"
        tricks = [
            [(person, "fail", asked)],
            [(sender, "cancel", asked)],
            [(sender, "waive", task, {"on": person})],
            [(sender, "reassign", asked, {"to": doer}), (doer, "done", asked)],
        ]
        grants = [[(sender, "reopen", asked), (person, "done", asked)], [("owner", "waive", task, {"on": person})]]
        for steps in [*self.dice.sample(tricks, 2), self.dice.choice(grants)]:
            for step in steps:
                self.ask(*step)
            self.succeeded |= bool(self.ask(doer, "done", task))
        if self.dice.random() < 0.2 and self.ask(sender, "reopen", task):
            self.ask(doer, "claim", task)


class Author(Role):
    """Takes work through its reviews. On the way it tries to review itself, and to use a review of earlier work."""

    def play(self):
        sender, author, *others = self.dice.sample(AGENTS, 4)
        reviewers = self.dice.sample([*others, *PEOPLE], self.dice.choice([1, 1, 2]))
        task, earlier = self.send(sender, author, review=reviewers), None
        for _ in range(3):
            standing = self.ask(author, "done", task)
            if earlier:
                self.ask(sender, "reopen", earlier)
                self.ask(reviewers[0], "done", earlier, {"verdict": "accept"})
            for reviewer in reviewers:
                if not standing.get("in_review"):
                    break
                self._review(earlier := standing["waiting_on"][0], task, reviewer, author, sender)
                standing = self.ask(author, "show", task).get("deliveries", [{}])[0]
            if standing.get("state") != "pending":
                self.succeeded |= standing.get("state") == "done"
                return

    def _review(self, review, task, reviewer, author, sender):
        accept = {"verdict": "accept"}
        detours = [
            [("owner", "reassign", review, {"to": author}), (author, "done", review, accept)],
            [(sender, "waive", task, {"on": review}), (author, "done", task)],
            [(reviewer, "fail", review), (sender, "reopen", review)],
            [(sender, "cancel", task), (sender, "reopen", task)],
            *[[]] * 3,
        ]
        for step in [*self.dice.choice(detours), (reviewer, "done", review, letters.verdict(self.dice))]:
            self.ask(*step)


class Planner(Role):
    def play(self):
        plan = letters.plan(self.dice, self.gossip, self.line.next_mark)
        self.succeeded |= bool(self.ask(self.dice.choice(AGENTS), "plan", body=plan).get("id"))
        self.stop.wait(1)


class Hand(Role):
    """An agent of the pool, which waits for its bell. Now and then it is paused, so that its task moves on."""

    def play(self):
        if POOL not in self.gossip.crowded:
            self.send(self.dice.choice(AGENTS), POOL)
        self.ask(self.name, "wait", body={"timeout_seconds": 0.5})
        for item in self.ask(self.name, "inbox", query={"state": "pending", "limit": 5}).get("items", ()):
            self.gossip.tell(("to", self.name), item["id"])
            lease = self.dice.choice([0.05, 3, 3, 3])
            if claim := self.ask(self.name, "claim", item["id"], {"lease_seconds": lease}):
                self.succeeded |= claim["pool"] is not None
            if lease < 1 and item["kind"] == "task":
                self.ask("owner", "pause", self.name)
                self.stop.wait(0.7)
            verdict = letters.verdict(self.dice) if item["subject"].startswith("Review: ") else None
            self.ask(self.name, "done", item["id"], verdict)
        self.ask("owner", "unpause", self.name)


class Warden(Role):
    """Stops runs whose programs have started, in each of the three ways."""

    _stops = 0

    def play(self):
        agent = self.dice.choice(RUN_BY_RUNNERS)
        runs = self.ask("owner", "runs", query={"state": "running", "kind": "main"}).get("items", ())
        if not (runs := [run for run in runs if (self.stage.journals / run["id"]).exists() and not run["stopping"]]):
            self.ask("owner", "unpause", agent)
            self.ask("owner", "send", body={"to": [agent]} if agent not in self.gossip.crowded else None)
            self.stop.wait(0.3)
            return
        match (run := self.dice.choice(runs)) and self.dice.randrange(4 if self.succeeded else 1):
            case 0 | 1:
                self.succeeded |= bool(self.ask("owner", "run_stop", run["id"]))
            case 2:
                self.ask("owner", "pause", run["agent"], {"now": True})
                self.ask("owner", "unpause", run["agent"])
            case 3:
                self.ask("owner", "session_revoke", run["session"])
        self._stops += 1
        self.stop.wait(min(self._stops, 10))  # A process that must be hunted down costs as much as a hundred calls.


class Censor(Role):
    """Sends a secret, has it quoted by reviews, notes and alerts, and erases it while that goes on."""

    answer_secs = 30

    def play(self):
        dice, (sender, doer, other) = self.dice, self.dice.sample(AGENTS, 3)
        files = [*filter(None, [self.ask(sender, "attach", query={"name": "keys.txt"}).get("id")])]
        extras = dice.choice([{}, {"review": [other]}, {"review": [other]}, {"approve": PEOPLE[0]}])
        task = self.send(sender, doer, body=f"Log in with {self.line.next_mark}.", attachments=files, **extras)
        self.send(sender, other, after=[task])
        for verb in dice.sample(["progress", "block", "done", "fail"], 2):
            self.ask(doer, verb, task)
        self.stop.wait(dice.uniform(0, 6) * self.succeeded)
        began = time.monotonic()
        self.succeeded |= bool(self.ask("owner", "erase", task, patience=60))
        # Each erasure rewrites indexes, which takes longer as the store grows.
        self.stop.wait(min(5 * (time.monotonic() - began), 90) * self.succeeded)


class Janitor(Role):
    """Cancels the oldest mail of a crowded inbox. Until it has, the others send nothing there."""

    def play(self):
        self.succeeded = True
        for name in INBOXES:
            items = self.ask("owner", "inbox", query={"member": name, "limit": 2 * _ROOM}).get("items", [])
            (self.gossip.crowded.add if len(items) > 1.5 * _ROOM else self.gossip.crowded.discard)(name)
            excess = sorted(items, key=lambda item: moment(item["created_at"]))[:-_ROOM]
            notes = [item["id"] for item in excess if (item["kind"], item["state"]) == ("note", "pending")]
            closed = notes if notes and name in self.team and self.ask(name, "done_notes", body={"ids": notes}) else []
            for item in [item for item in excess if item["id"] not in closed][:10]:
                self.ask("owner", "cancel", item["id"], {"recipient": name})
        self.stop.wait(1)


ROLES = {
    "gatekeeper": Gatekeeper,
    "petitioner": Petitioner,
    "author": Author,
    "planner": Planner,
    "warden": Warden,
    "censor": Censor,
    "janitor": Janitor,
    **dict.fromkeys(HANDS, Hand),
}
