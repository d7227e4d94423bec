"""A team's work, done through the hub's own operations."""

import itertools
import random

from postbell.hub.core import members
from postbell.hub.jobs import jobs
from postbell.hub.mail import attachments
from postbell.hub.runs import runs
from postbell.hub.sessions import sessions
from postbell.hub.waking import doorbell
from postbell.hub.work import deliveries, directing, plans, sending
from postbell.store.tables.members import SessionRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import DAY
from postbell.wire.jobs import EndJob, StartJob
from postbell.wire.mail import Direct, Done, DoneNotes, Fail, Send
from postbell.wire.plans import Plan, PlanTask
from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Usage

PER_DAY = 2500
"""Messages."""
PLANNER = "planner"
"""A person who is no admin, and sends the goals."""

_PER_ROUND = 50
_PARTS = 5
_VERBS = ("Audit", "Rotate", "Draft", "Review", "Renew", "Summarise", "Check", "Publish")
_NOUNS = ("backup", "certificate", "report", "invoice", "newsletter", "firewall", "roadmap", "dataset")
_ENDINGS = ["".join(letters) for letters in itertools.product("bcdfglmnpt", "aeiou", "bcdfglmnpt")]


def agent_name(number):
    return f"agent{number:04}"


def references(number):
    """What makes a chore's text its own. One in ten names an invoice, and their year changes after 500,000."""
    return f"ticket{number}" + f" INV{2026 + number // 500_000}{number:06}" * (number % 10 == 0)


class Work:
    """Adds a team to the store of `act`. Each step then moves that act's clock on."""

    def __init__(self, act, agents):
        self.act, self.number, self._chance = act, 0, random.Random(7)
        names = [members.create_member(act, agent_name(number), "agent").name for number in range(agents)]
        self._turns = itertools.cycle(names)
        self._callers = {
            name: sessions.caller_of(act, sessions.create_session(act, name, "main", opened_by="owner")[0])
            for name in ("owner", members.create_member(act, PLANNER, "human").name, *names)
        }

    def day(self):
        """All of it is closed. In every 50 messages are a goal, a job and a failure, and the rest are chores."""
        began, rounds = self.act.now, PER_DAY // _PER_ROUND
        for number in range(rounds):
            self.act.now = began + number * DAY / rounds
            before = self.act.tx.value("SELECT max(seq) FROM audit_events")
            self._goal()
            self._failure()
            self.chores(_PER_ROUND - self.act.tx.value("SELECT count(*) FROM messages WHERE seq > :seq", seq=before))
        self.act.now = began + DAY

    def chores(self, count, finished=True):
        for name, task in [self._chore() for _ in range(count)]:
            if finished:
                deliveries.done.run(self._as(name), task, Done("Done and checked."))

    def _as(self, name):
        self.act.now = round(self.act.now + 0.01, 6)
        return self.act.by(self._callers[name])

    def _chore(self):
        """Each has "weekly" and one of 500 words that start "pro". One in 100 has "quarterly" and a "sub" word."""
        name, pick = next(self._turns), self._chance.choice
        rare = f"and quarterly sub{pick(_ENDINGS)} " * (self.number % 100 == 0)
        body = f"Part of the weekly {rare}routine for pro{pick(_ENDINGS)}. See {references(self.number)}."
        self.number += 1
        task = Send(to=[name], subject=f"{pick(_VERBS)} the {pick(_NOUNS)}", body=body)
        return name, sending.submit(self._as("owner"), task)[0].id

    def _failure(self):
        name, task = self._chore()
        deliveries.fail.run(self._as(name), task, Fail("There is no access to the archive."))
        directing.dismiss.run(self._as("owner"), task, Direct())
        self._read_notes("owner")

    def _goal(self):
        """A chain of parts, each done by a run. The last two are reviewed, and the first has a job and a file."""
        *authors, reviewer = itertools.islice(self._turns, _PARTS + 1)
        parts = [
            PlanTask(
                key=f"step{number}",
                to=name,
                subject=f"Write chapter {number + 1}",
                after=[f"step{number - 1}"] if number else [],
                review=[reviewer] if number >= _PARTS - 2 else [],
            )
            for number, name in enumerate(authors)
        ]
        goal = plans.plan.run(self._as(PLANNER), Plan(subject="Ship the handbook", tasks=parts))
        for part in parts:
            files = [] if part.after else [self._job(part.to, goal.tasks[part.key])]
            self._run(part.to, Done("Written and proofread.", attachments=files))
            if part.review:
                self._run(reviewer, Done("It reads well.", verdict="accept"))
        deliveries.done.run(self._as(PLANNER), goal.id, Done("Shipped."))

    def _run(self, name, result):
        act = self._as("owner")
        queued, spec = doorbell.queue(act, name, "main", "mail"), AgentSpec(name, "command")
        order = runs.start(act, queued, act.tx.need(AgentRow, name), spec)
        session = act.tx.need(SessionRow, act.tx.need(RunRow, order.run).session)
        deliveries.done.run(act.by(sessions.caller_of(act, session)), order.lead.id, result)
        runs.end(act, act.tx.need(RunRow, order.run), "succeeded", None, exit_code=0, cost_usd=0.25)

    def _job(self, name, task):
        """Returns the file that it made."""
        job = jobs.start_job.run(self._as(name), StartJob("Build the figures", reply_to=task))
        jobs.end_job.run(self._as(name), job.id, EndJob("completed", 0, usage=Usage(cost_usd=0.5)))
        self._read_notes(name)
        return attachments.attach.run(self._as(name), "figures.csv", b"month,total\nMay,7\n").id

    def _read_notes(self, name):
        unread = "SELECT message FROM deliveries WHERE recipient = :me AND closed_at IS NULL AND kind = 'note'"
        deliveries.done_notes.run(self._as(name), DoneNotes(self.act.tx.column(unread, me=name)))
