"""A team on a day when a little of everything has happened."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from postbell.wire.jobs import RenewJob, StartJob
from postbell.wire.runner_protocol import PROTOCOL
from postbell.wire.team import AddSchedule

BRIEF = """\
Summarise last week's orders for the **Monday meeting**.

- Totals by region, and the change from the week before
- Leave out test orders (`status = test`)

| Region | Last week |
|---|---|
| North | 1,240 |
| South | 980 |
"""


def play(hub):
    """Returns its agents and the ids of what it made."""
    owner, (li, harvey, bob) = hub.owner, (hub.agent(name) for name in ("li", "harvey", "bob"))
    run = _heartbeat_run(hub)
    soon = datetime.fromtimestamp(hub.now(), UTC) + timedelta(minutes=5)

    done = owner.send("li", "Summarise last week's orders", BRIEF, expect=["orders.csv"], priority="high").id
    li.wait(0)
    hub.http("POST", f"/v1/messages/{done}/done", {"summary": "All handled."}, hub.session("li", "heartbeat").token)
    li.claim(done)
    li.progress(done, "Read 2,310 orders. Next: totals by region.")
    li.done(done, "North is up 8%, South is flat.", attachments=[li.attach("orders.csv", b"north,1340\n").id])
    owner.reply(done, "Thank you. The same next week, please.")

    failed = owner.send("bob", "Renew the staging certificate").id
    bob.fail(failed, "The DNS provider refuses our API key.")
    overdue = owner.send("bob", "Export the March invoices", due=soon).id
    hub.advance(1)
    bob.wait(0)

    launch = owner.send("harvey", "Publish the launch announcement").id
    approval = harvey.send("owner", "May I post the announcement?", "It goes to 4,200 subscribers at nine.").id
    harvey.block(launch, "Waiting for approval.", on=[approval])
    question = owner.send("harvey", "Book the venue for the workshop").id
    harvey.block(question, "Thursday or Friday?")
    hub.advance(600)

    working = owner.send("li", "Reconcile the refunds").id
    li.wait(0)
    li.progress(working, "Matched 180 of 240 refunds.")
    job = li.jobs.start(StartJob("Import the refund ledger", command="python3 import.py", reply_to=working))
    hub.client(job.token).jobs.renew(job.id, RenewJob(output="\x1b[32mreading\x1b[0m ledger.csv\n180 rows\n"))
    owner.schedules.add(AddSchedule("0 9 * * mon", ["li"], "Summarise last week's orders"))
    ids = SimpleNamespace(done=done, failed=failed, overdue=overdue, launch=launch, approval=approval, job=job)
    return SimpleNamespace(**vars(ids), question=question, working=working, li=li, harvey=harvey, bob=bob, run=run)


def pages(story):
    """The address of every page."""
    lists = ["/", "/assign", "/mail", "/mail/sent", "/mail/team", "/audit", "/audit/verify", "/agents", "/runs"]
    details = [f"/messages/{story.done}", f"/messages/{story.approval}", f"/runs/{story.run}", f"/jobs/{story.job.id}"]
    return [*lists, "/jobs", "/schedules", "/sessions", "/agents/li", *details]


def _heartbeat_run(hub):
    """Act as the agents' runner for one tick, and return its run's id."""

    def tell(verb, **fields):
        return hub.http("POST", f"/v1/runner/{verb}", {"protocol": PROTOCOL, "runner": "desk", **fields}, token).json

    token, heartbeat = hub.session("owner", "runner").token, {"tick_interval_secs": 300, "starts_run": True}
    tell("register", agents=[{"name": "li", "runtime": "command", "model": "opus", "heartbeat": heartbeat}])
    hub.advance(301)
    run = tell("take", timeout_seconds=0)["runs"][0]["run"]
    tell("end", run=run, outcome="succeeded", output="nothing new\n", usage={"cost_usd": 0.42}, state='{"seen":3}')
    return run
