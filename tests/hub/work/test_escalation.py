from datetime import UTC, datetime
from itertools import pairwise

from tests.harness import eventually
from tests.hub.service import all_sent

HOUR = 3600


def test_an_unanswered_task_is_rung_again_then_its_sender_is_told_then_a_person(make_hub, channel):
    hub = make_hub(notify_urls=[channel.url])
    li, bob = hub.agent("li"), hub.agent("bob")
    task = bob.send("li", "Audit the LAN").id
    assert li.wait(0).messages == [task]
    hub.advance(1790)
    assert (li.wait(0).messages, bob.inbox().items) == ([task], [])
    hub.advance(11)
    assert ([item.subject for item in bob.inbox().items], hub.owner.alerts().items) == (["Stuck: Audit the LAN"], [])
    hub.advance(1801)
    assert [(alert.kind, alert.message) for alert in hub.owner.alerts().items] == [("unanswered", task)]
    assert task in eventually(lambda: channel.received)[0]
    li.claim(task)
    assert hub.owner.alerts().items == bob.inbox().items == []


def test_a_live_heartbeat_is_never_rung_in_place_of_an_unreachable_main(hub):
    hub.owner.members.add("li")
    heartbeat = hub.session("li", "heartbeat")
    task = hub.owner.send("li", "Task").id
    assert hub.http("POST", "/v1/rings/wait", {"timeout_seconds": 0}, heartbeat.token).status == 403
    hub.owner.agents.pause("li")
    hub.advance(1801)
    assert hub.events(action="ring") == []
    assert [(alert.message, alert.person) for alert in hub.owner.alerts().items] == [(task, "owner")]
    assert "No notification channel" in hub.owner.status().warnings[0]


def test_an_agent_that_says_on_it_and_goes_quiet_is_escalated_though_it_is_alive(hub):
    li = hub.agent("li")
    estimated = hub.owner.send("li", "Has an estimate").id
    due = hub.owner.send("li", "Has a due time", due=datetime.fromtimestamp(hub.now() + 1500, UTC)).id
    li.claim(estimated, estimate_seconds=700)
    alerted = []
    for _ in range(4):
        for task in (estimated, due):
            li.progress(task, "On it")
        hub.advance(400)
        alerted.append({alert.message for alert in hub.owner.alerts().items})
    assert alerted == [set(), {estimated}, {estimated}, {estimated, due}]
    li.progress(due, "Still on it")
    assert len(hub.owner.alerts(ended=True).items) == len(hub.owner.alerts().items) == 2


def test_unhandled_replies_and_long_blocks_reach_a_person(hub):
    li = hub.agent("li")
    blocked = hub.owner.send("li", "Task").id
    li.block(blocked, "Which one?")
    reply = hub.owner.send("li", "An answer", kind="note").id
    hub.advance(4 * HOUR + 1)
    assert {alert.message: alert.kind for alert in hub.owner.alerts().items} == {
        blocked: "blocked",
        reply: "unanswered",
    }


def test_quiet_hours_put_escalation_off_except_for_urgent_mail(make_hub):
    hub = make_hub(
        now=datetime(2027, 1, 1, 23, tzinfo=UTC).timestamp(), quiet_hours="22:00-07:00", timezone="Europe/Paris"
    )
    hub.agent("li")
    normal, urgent = (hub.owner.send("li", "Task", priority=priority).id for priority in ("normal", "urgent"))
    hub.advance(7 * HOUR - 1)
    assert [alert.message for alert in hub.owner.alerts().items] == [urgent]
    hub.advance(1)
    assert {alert.message for alert in hub.owner.alerts().items} == {urgent, normal}


def test_asking_for_approval_notifies_once_reminds_at_widening_gaps_and_the_answer_wakes_the_asker(make_hub, channel):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url]}, blocked_after_secs=1e6)
    li = hub.agent("li")
    task = hub.owner.send("li", "Deploy").id
    approval = li.send("owner", "May I deploy?").id
    li.block(task, "Needs approval", on=[approval])
    all_sent(hub)
    assert len(channel.received) == 1
    assert f"postbell done {approval}" in channel.received[0]
    reminded_at = []
    for step in range(1, 17):
        hub.advance(1800)
        all_sent(hub)
        reminded_at += [step] * (len(channel.received) - 1 - len(reminded_at))
    assert [later - earlier for earlier, later in pairwise(reminded_at)] == [2, 4, 8]
    hub.owner.done(approval, "Go ahead")
    assert task in li.wait(0).messages
    li.done(task, "Deployed")
    all_sent(hub)
    assert (channel.received[-1].splitlines()[:2], hub.owner.alerts().items) == (["Done by li: Deploy", "Deployed"], [])


def test_a_notification_is_retried_across_a_restart_until_it_arrives(make_hub, channel):
    hub = make_hub(now=1e9, notify_urls=[channel.url])
    channel.status = 500
    hub.agent("li").send("owner", "Look at this")
    eventually(lambda: hub.do(lambda act: act.tx.value("SELECT attempts FROM outbox")))
    assert (len(channel.refused), hub.owner.status().unsent_notifications) == (1, 1)
    channel.status = 200
    hub.restart(down_for=10)
    all_sent(hub)
    assert len(channel.received) == 1


def test_many_alerts_at_once_are_one_notification(make_hub, channel):
    hub = make_hub(notify_urls=[channel.url])
    hub.agent("li")
    for _ in range(15):
        hub.owner.send("li", "Task")
    hub.advance(1801)
    all_sent(hub)
    assert [notice.splitlines()[0] for notice in channel.received] == ["Postbell: 15 things need you"]


def test_the_dead_mans_switch_is_pinged_and_health_fails_when_sweeps_stop(make_hub, channel):
    hub = make_hub(dead_man_url=f"http://127.0.0.1:{channel.server_port}/", dead_man_secs=0.02, sweep_secs=1000)
    eventually(lambda: channel.pings > 1)
    assert hub.http("GET", "/healthz", token="").status == 200
    hub.hub.swept_at -= 6000
    assert hub.http("GET", "/healthz", token="").json["code"] == "sweeps_stopped"


def test_an_agent_that_keeps_reassigning_stuck_work_cannot_keep_it_from_a_person(hub):
    bob, _, _ = (hub.agent(name) for name in ("bob", "li", "harvey"))
    task = bob.send("li", "Nobody is home").id
    hub.advance(1801)
    bob.reassign(task, "harvey")
    hub.advance(1801)
    assert [(alert.message, alert.member) for alert in hub.owner.alerts().items] == [(task, "harvey")]


def test_whoever_asked_a_person_is_told_once_the_task_is_due(hub):
    li = hub.agent("li")
    task = li.send("owner", "May I?").id
    hub.advance(23 * HOUR, step=12 * HOUR)
    assert ([alert.message for alert in hub.owner.alerts().items], li.inbox().items) == ([task], [])
    hub.advance(HOUR)
    assert [item.subject for item in li.inbox().items] == ["Stuck: May I?"]


def test_an_unread_note_about_a_block_that_has_ended_troubles_nobody(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Report").id
    li.block(task, "Which week?")
    li.done(task, "Found out myself")
    hub.advance(25 * HOUR)
    assert hub.owner.alerts().items == hub.owner.inbox().items == []


def test_a_person_is_told_of_a_task_that_waits_only_when_it_is_ready(make_hub, channel):
    hub = make_hub(notify_people={"owner": [channel.url]})
    li = hub.agent("li")
    first = li.send("li", "Draft").id
    li.send("owner", "Approve the draft", after=[first])
    all_sent(hub)
    assert channel.received == []
    li.done(first, "Drafted")
    assert "Approve the draft" in eventually(lambda: channel.received)[0]


def test_correcting_a_wrong_address_delivers_what_was_waiting_for_it(make_hub, channel):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url + "wrong"]})
    channel.status = 404
    hub.agent("li").send("owner", "Look at this")
    eventually(lambda: hub.do(lambda act: act.tx.value("SELECT attempts FROM outbox")))
    channel.status, hub.settings["notify_people"] = 200, {"owner": [channel.url]}
    hub.restart(down_for=10)
    assert "Look at this" in eventually(lambda: channel.received)[0]


def test_one_damaged_row_stops_neither_the_start_nor_other_escalations(hub):
    hub.agent("li")
    damaged, whole = (hub.owner.send("li", "Task").id for _ in range(2))
    hub.do(lambda act: act.tx.execute("DELETE FROM messages WHERE id = :id", id=damaged))
    hub.restart(down_for=HOUR)
    assert {(alert.kind, alert.message) for alert in hub.owner.alerts().items} == {
        ("store", None),
        ("unanswered", whole),
    }
