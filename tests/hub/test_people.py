"""People come and go, and an auditor can tell afterwards who stood behind each task."""

import csv
import io

import pytest

from postbell.wire.audit import AuditQuery, ExportFinished, ExportQuery, FinishedQuery
from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.team import AddSchedule
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def hub(make_hub):
    return make_hub(sweep_secs=3600)


def tasks_of(client):
    return [item.id for item in client.inbox().items if item.kind == "task"]


def subjects(client):
    return [item.subject for item in client.inbox().items]


def daily(client, to, **options):
    return client.schedules.add(AddSchedule(cron="0 9 * * *", to=to, subject="Daily", **options)).id


def test_removal_hands_over_open_work_and_schedules_and_keeps_the_history(hub):
    ann, bea, li = hub.human("ann"), hub.human("bea"), hub.agent("li")
    old, asked = ann.send("li", "Old").id, ann.send("li", "Open").id
    li.done(old, "Done long ago")
    gated, schedule = hub.owner.send("li", "Deploy", approve="ann").id, daily(ann, ["li"], approve="ann")
    later, request = hub.owner.send("li", "Later", approve="ann", after=[asked]).id, li.send("ann", "May I?").id

    listed = hub.owner.members.remove("ann", to="bea", dry_run=True)
    assert ({asked, request} < {task.id for task in listed.tasks}, listed.schedules[0].id) == (True, schedule)
    assert ann.whoami().member == "ann"

    hub.owner.members.remove("ann", to="bea")
    with refused("session_ended"):
        ann.whoami()
    assert "ann" not in [member.name for member in hub.owner.members.list().items]
    assert [(each.sender, each.approve) for each in hub.owner.schedules.list().items] == [("bea", "bea")]
    assert "Handed over: May I?" in subjects(li)
    for task in tasks_of(bea):
        bea.done(task, "Yes")
    assert hub.delivery(gated).state == "pending"
    bea.edit(asked, priority="high")
    li.done(asked, "Done")
    assert (subjects(bea), hub.delivery(later).state) == (["Approve: Later"], "blocked")
    with refused("not_yours"):
        bea.show(old)
    for again in (
        lambda: li.send("ann", "Hello"),
        lambda: hub.owner.sessions.open("ann"),
        lambda: hub.owner.members.add("ann", "human"),
    ):
        with refused("member_removed"):
            again()
    assert hub.events(member="ann", action="send")
    assert hub.owner.audit.verify().ok


def test_without_an_heir_work_is_cancelled_and_no_gate_opens(hub, channel):
    ann, li = hub.human("ann", admin=True), hub.agent("li")
    hub.owner.channels.add(channel.url, person="ann")
    seen = ann.sessions.open("li").id
    sent, gated = ann.send("li", "Hers").id, hub.owner.send("li", "Deploy", approve="ann").id
    reviewed = hub.owner.send("li", "Write", review=["ann"]).id
    daily(ann, ["li"]), daily(hub.owner, ["li"], approve="ann"), daily(hub.owner, ["ann", "li"])

    assert [each.id for each in hub.owner.members.remove("ann").opened_for_others] == [seen]
    assert (hub.delivery(sent).state, bool(hub.delivery(gated).held_by)) == ("cancelled", True)
    assert [(each.sender, each.to) for each in hub.owner.schedules.list().items] == [("owner", ["li"])]
    assert hub.owner.channels.list().items == []
    li.done(reviewed, "Written")
    assert "Review: Write" in subjects(hub.owner)
    hub.advance(2 * 86400, step=43200)
    assert hub.owner.audit.verify().ok


def test_a_removal_that_would_give_an_approval_to_an_agent_changes_nothing(hub):
    ann, _ = hub.human("ann"), hub.agent("li")
    hub.owner.send("ann", "Ordinary"), hub.owner.send("li", "Deploy", approve="ann")
    with refused("conflict", "nothing has changed"):
        hub.owner.members.remove("ann", to="li")
    assert len(tasks_of(ann)) == 2
    with refused("conflict", "always has an admin"):
        hub.owner.members.remove("owner")
    with refused("not_permitted"):
        ann.members.remove("li")


def test_a_removed_agent_is_stopped_leaves_status_and_its_pools_and_is_not_registered_again(hub):
    runner = HandRunner(hub, "li", "bob")
    hub.owner.members.add("coders", "pool", members=["li", "bob"])
    task = hub.owner.send("li", "Build").id
    (order,) = runner.take()
    assert hub.http("DELETE", "/v1/members/li", {"to": "coders"}).json["pools"] == ["coders"]
    assert runner.renew() == [order.run]
    runner.end(order)
    assert "was removed" in runner.register().problems["li"]
    status = hub.owner.status()
    assert ([agent.name for agent in status.agents], status.alerts) == (["bob"], 0)
    assert [(order.agent, order.lead.id) for order in runner.take()] == [("bob", task)]
    hub.owner.members.remove("coders")
    hub.advance(3600)
    assert [member.name for member in hub.owner.members.list().items] == ["bob", "owner"]


def test_admin_rights_come_and_go_at_once_in_a_session_that_is_already_in_use(hub):
    ann = hub.human("ann")
    assert not ann.whoami().admin
    hub.owner.members.set_admin("ann", True)
    runner = hub.client(ann.sessions.open("ann", "runner").token)
    hub.owner.members.set_admin("ann", False)
    with refused("not_permitted"):
        ann.members.add("eve")
    with refused("session_ended"):
        runner.whoami()
    with refused("conflict"):
        hub.owner.members.set_admin("owner", False)
    assert [event.recipient for event in hub.events() if event.action.startswith("admin_")] == ["ann", "ann"]


def test_a_token_that_a_member_opened_to_read_with_ends_with_their_own(hub):
    ann = hub.human("ann")
    reader = hub.client(ann.sessions.open("ann", "heartbeat").token)
    hub.owner.sessions.revoke(ann.session_id)
    with refused("session_ended"):
        reader.inbox()


def test_a_recipient_hands_a_task_over_and_its_sender_is_told(hub):
    ann, bea, li, bob = hub.human("ann"), hub.human("bea"), hub.agent("li"), hub.agent("bob")
    task = hub.owner.send("li", "Deploy", approve="ann", review=["bob", "ann"]).id
    (approval,) = tasks_of(ann)
    with refused("asked_of_a_person"):
        ann.reassign(approval, "li")
    ann.reassign(approval, "bea", reason="On holiday")
    assert [(e.member, e.detail["to"]) for e in hub.events(action="reassign")] == [("ann", "bea")]
    assert subjects(hub.owner) == ["Handed over: Approve: Deploy"]
    with refused("closed"):
        ann.reassign(approval, "owner")
    bea.done(approval, "Yes")
    with refused("own_review"):
        li.reassign(task, "bob")
    li.done(task, "Deployed")
    with refused("own_review"):
        bob.reassign(*tasks_of(bob), "li")
    bob.done(*tasks_of(bob), "Fine", verdict="accept")
    with refused("asked_of_a_person"):
        ann.reassign(*tasks_of(ann), "bob")
    with refused("not_sender"):
        li.reassign(hub.owner.send("li", "Pay", once=True).id, "bob")
    shared = hub.owner.send(["li", "ann"], "Both").id
    with refused("not_sender"):
        li.reassign(shared, "bob", recipient="ann")
    assert li.reassign(shared, "bob").to == "bob"


def test_an_auditor_reads_exports_and_verifies_everything_and_can_do_nothing_else(hub):
    li = hub.agent("li")
    hub.owner.members.add("iris", "human", auditor=True)
    iris, task = hub.session("iris"), hub.owner.send("li", "Count").id
    li.done(task, "Three")
    assert iris.audit.list().items == hub.owner.audit.list().items
    assert [event.subject for event in iris.audit.list(AuditQuery(message=task)).items] == ["Count", "Count"]
    assert b"Three" in b"".join(iris.audit.export(ExportQuery()))
    assert (iris.audit.verify().ok, iris.audit.tasks().items[0].id) == (True, task)
    for other in (iris.inbox, iris.status, lambda: iris.send("li", "Do"), lambda: iris.sessions.open("iris", "job")):
        with refused("not_permitted", "An auditor"):
            other()
    for given in (lambda: li.send("iris", "Hello"), lambda: hub.session("iris", "heartbeat")):
        with refused("invalid", "is an auditor"):
            given()


def test_one_row_says_who_asked_approved_and_accepted_and_whether_a_run_did_it(hub):
    ann, bea = hub.human("ann"), hub.human("bea")
    runner = HandRunner(hub, AgentSpec("li", "claude", "opus"))
    task = hub.owner.send("li", "=Deploy", approve="ann", review=["bea"]).id
    ann.done(*tasks_of(ann), "Yes")
    (order,) = runner.take()
    hub.client(order.token).done(task, "Deployed")
    runner.end(order)
    runner.specs = [AgentSpec("li", "claude", "haiku")]
    runner.register()
    bea.done(*tasks_of(bea), "Fine", verdict="accept")
    by_hand, li = hub.owner.send("li", "Count").id, hub.session("li")
    li.done(by_hand, "Three")
    hub.owner.reopen(by_hand)
    assert len(hub.owner.audit.tasks().items) == 1
    li.done(by_hand, "Four")

    first, second = hub.owner.audit.tasks().items
    assert (first.asked_by, first.approved_by, first.accepted_by, first.done_by) == ("owner", ["ann"], ["bea"], "li")
    assert (first.through, first.run, first.runtime, first.model) == ("run", order.run, "claude", "opus")
    assert (second.id, second.through, second.model, second.opened_by) == (by_hand, "session", None, "owner")
    assert hub.events(message=task, action="done")[0].detail["model"] == "opus"
    cursor = hub.owner.audit.tasks(FinishedQuery(limit=1)).next
    assert hub.owner.audit.tasks(FinishedQuery(cursor=cursor)).items == [second]
    assert ann.audit.tasks().items == []
    exported = b"".join(hub.owner.audit.export_tasks(ExportFinished(format="csv"))).decode()
    row = next(csv.DictReader(io.StringIO(exported)))
    assert (row["subject"], row["approved_by"], row["model"]) == ("'=Deploy", "ann", "opus")


def test_a_change_of_model_is_an_event_even_across_a_broken_file(hub):
    runner = HandRunner(hub, AgentSpec("li", "claude", "opus"))
    for spec in (AgentSpec("li", "claude", "opus", 60), AgentSpec("li", problem="Bad"), AgentSpec("li", "codex", "o")):
        runner.specs = [spec]
        runner.register()
    changes = [event.detail for event in hub.events(action="model_change")]
    assert changes == [{"before": "claude (opus)", "after": "codex (o)"}]


def test_that_a_note_was_read_is_left_out_unless_asked_for(hub):
    li = hub.agent("li")
    note = hub.owner.send("li", "FYI", kind="note").id
    li.done(note)
    for asked, count in (({}, 0), ({"notes": True}, 1), ({"message": note}, 1)):
        assert len(hub.owner.audit.list(AuditQuery(action="done", **asked)).items) == count
