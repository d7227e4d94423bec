import re

import pytest

from postbell.hub.alerts import alerts
from postbell.hub.core import members
from postbell.hub.states import breakers
from postbell.hub.states.new_mail import store_message
from postbell.wire.mail import MessageQuery, Send
from tests.harness import eventually
from tests.server.console.story import pages
from tests.server.console.visitor import Visitor


def needs(visitor):
    return visitor.read("/").partition("Sign out")[2].partition(" Agents ")[0].partition(" Since ")[0]


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text)


class TestOnBothStores:
    @pytest.fixture(params=["sqlite", "postgresql"])
    def database(self, request):
        return request.getfixturevalue("postgres_store") if request.param == "postgresql" else None

    def test_every_page_tells_the_story(self, hub, story):
        owner = Visitor(hub)
        owner.follow(hub.owner.logins.link().url)
        text = {path: owner.read(path) for path in pages(story)}
        assert in_order(
            text["/"],
            *("Approval", "May I post", "Question", "Thursday or Friday?", "Failed", "refuses our API key"),
            *("Overdue", "March invoices", "bob", "Stuck", "not answered", "Cost today$0.42", "Working"),
            *("Reconcile the refunds", "Matched 180", "Recently finished", "North is up 8%"),
        )
        assert in_order(
            text[f"/messages/{story.done}"],
            *("orders.csv", "in a main session", "The same next week", "Sent owner main", "Rung li main"),
            *("Refused li heartbeat", "Claimed li main", "Progress li main", "Done li main"),
        )
        current = f"{story.working} task from owner"
        assert in_order(text["/agents/li"], "Cost per day $0.42", story.run, "refund ledger", current, '"seen": 3')
        assert in_order(text["/agents"], "Median time to done 0 s", "Cost per day $0.42")
        assert "nothing new" in text[f"/runs/{story.run}"]
        assert "reading ledger.csv 180 rows" in text[f"/jobs/{story.job.id}"]
        assert "The chain verifies" in text["/audit/verify"]

    def test_someone_who_is_no_admin_sees_only_their_own_mail(self, hub, story):
        ann = hub.human("ann")
        story.li.send("ann", "For Ann", reply_to=story.done)
        story.bob.done(ann.send("bob", "Ann's errand").id, "Run.")
        visitor = Visitor(hub).sign_in(ann.token)
        assert in_order(visitor.read("/"), "bob", "Stuck", "Recently finished", "Ann's errand")
        answers = {path: visitor.get(path) for path in [*pages(story), f"/messages/{ann.inbox().items[0].id}"]}
        assert {answer.status for answer in answers.values()} == {200, 403}
        seen = " ".join(answer.html for answer in answers.values())
        assert "For Ann" in seen
        assert not re.findall("Summarise last|Reconcile|Matched|DNS|March|May I|Thursday|ledger|next week", seen)
        assert visitor.submit("/agents/li/pause").status == 403
        assert visitor.submit(f"/messages/{story.overdue}/cancel").status == 403


def test_revoking_the_owners_own_token_says_how_to_get_another(hub, owner):
    assert "until you restart the hub" in owner.read("/sessions")
    owner.submit(f"/sessions/{hub.owner.whoami().session}/revoke")
    assert "restart the hub" in hub.http("GET", "/v1/me").json["detail"]
    assert hub.restart().http("GET", "/v1/me").status == 200


def test_an_empty_hub_shows_how_to_add_the_first_agent(owner):
    assert in_order(owner.read("/"), "Nothing needs you", "Add your first agent", "postbell agent add")


def test_looking_changes_nothing(hub, story, owner):
    before = hub.events()
    for path in pages(story):
        owner.read(path)
    assert hub.events() == before


def test_a_breaker_and_a_pause_each_end_with_one_press(hub, owner):
    hub.agent("li")
    hub.do(breakers.trip, "li", "chain", "it is going round in circles")
    assert in_order(needs(owner), "Breaker", "going round in circles", "Unpause")
    owner.submit("/agents/li/pause")
    assert in_order(needs(owner), "Paused", "owner paused it", "Unpause")
    owner.submit("/agents/li/unpause")
    assert "Nothing needs you" in needs(owner)


def test_a_broken_bridge_is_on_home_until_it_is_mended(make_hub, tmp_path):
    hub, folder = make_hub(), tmp_path / "shared"
    owner = Visitor(hub).sign_in()
    folder.mkdir()
    hub.http("POST", "/v1/bridges", {"kind": "folder", "location": str(folder), "poll_seconds": 0.05})
    eventually(lambda: hub.owner.bridges.list().items[0].state == "working")
    folder.rename(tmp_path / "away")
    eventually(lambda: in_order(needs(owner), "Bridge", "is failing", "Try again"), pause=0.2)
    (tmp_path / "away").rename(folder)
    assert owner.submit("/bridges/folder/retry").status == 303
    eventually(lambda: "Nothing needs you" in needs(owner), pause=0.2)


def test_an_alert_of_any_kind_is_shown_with_its_remedy(hub, owner):
    hub.do(alerts.raise_alert, "weather", "weather", "It rains.", "Run `umbrella`.")
    assert in_order(owner.get("/").html.replace("\n", ""), "Alert", "It rains.", "Run <code>umbrella</code>.")


def test_a_failure_leaves_home_when_dismissed_and_a_refusal_never_comes(hub, story, owner):
    note = hub.owner.messages(MessageQuery(sender="bob")).items[0]
    owner.submit("/mail/read", ids=note.id)
    owner.submit(f"/messages/{story.failed}/reply", body="Why?")
    assert "Failed Renew" in needs(owner)
    owner.submit(f"/messages/{story.failed}/dismiss")
    owner.submit(f"/messages/{story.approval}/refuse")
    assert hub.delivery(story.approval).reason == "Refused by owner."
    assert "Failed" not in needs(owner)
    hub.owner.reopen(story.failed)
    story.bob.fail(story.failed, "Still refused.")
    assert in_order(needs(owner), "Failed Renew", "Still refused.") and hub.owner.audit.verify().ok


def test_home_says_when_it_leaves_some_out(hub, owner):
    li = hub.agent("li")
    for number in range(13):
        li.send("owner", f"Request {number}.")
    text = needs(owner)
    assert "Request 11." in text and "Request 12." not in text and "More are waiting" in text


def test_charts_show_each_days_median(hub, owner):
    li = hub.agent("li")
    tasks = [hub.owner.send("li", "Count").id for _ in range(3)]
    for task, wait in zip(tasks, (60, 60, 600), strict=True):
        hub.advance(wait)
        li.claim(task)
        hub.advance(60)
        li.done(task, "Counted.")
    hub.advance(86_400)
    for path in ("/agents", "/agents/li"):
        charts = re.findall(r'aria-label="(Median[^"]*) "', owner.get(path).html)
        assert charts == ["Median time to claim. 15 Jan: 3 min.", "Median time to done. 15 Jan: 4 min."]


def test_lists_follow_the_filters_in_their_address(story, owner):
    assert "staging certificate" in owner.read("/mail/team?state=failed&to=bob")
    assert "staging certificate" not in owner.read("/mail/team?to=bob")
    assert "May I post" not in owner.read("/mail/sent")
    assert "March invoices" not in owner.read("/mail?state=all")
    assert "Search all of it" in owner.read("/mail/team?q=region")
    refusals = owner.get("/audit?member=li&session_kind=heartbeat")
    assert refusals.html.count('<tr id="event') == refusals.html.count('class="refusal"') == 1


def test_the_next_page_keeps_the_filters(hub, owner):
    for number in range(51):
        hub.owner.send("owner", f"Chore {number}.")
    following = re.search(r'rel="next" href="(.*?)"', owner.get("/mail/sent?q=chore").html)[1].replace("&amp;", "&")
    assert "q=chore" in following
    assert re.findall(r"Chore \d+", owner.read(following)) == ["Chore 0"]


def test_the_audits_dates_are_the_viewers_days(story, owner):
    owner.cookies["postbell_zone"] = "Pacific/Kiritimati"
    assert "16 Jan, 02:05" in owner.read("/audit?action=done&since=2027-01-16&until=2027-01-16")
    assert "Nothing matches" in owner.read("/audit?action=done&until=2027-01-15")


def test_an_export_follows_the_filters_and_holds_no_formula(hub, owner):
    hub.owner.send("owner", "=1+1")
    rows = owner.get("/audit/export?action=send&format=csv").html.splitlines()
    assert len(rows) == 2 and '"\'=1+1"' in rows[1]
    assert owner.get("/audit/export?action=send&format=jsonl").html.count('"subject":"=1+1"') == 1


def test_verification_shows_an_edited_message(hub, story, owner):
    hub.do(lambda act: act.tx.execute("UPDATE messages SET body = 'Edited' WHERE id = :id", id=story.done))
    assert in_order(owner.read("/audit/verify"), "does not verify", story.done)


def test_a_bad_address_gets_a_reason(owner):
    owner.cookies["postbell_zone"] = "../nowhere"
    for path, status, reason in (
        ("/messages/none", 404, "no message"),
        ("/messages/%00", 400, "not an id"),
        ("/agents/owner", 404, "no agent"),
        ("/attachments/none", 404, "no attachment"),
        ("/static/none.js", 404, "no such file"),
        ("/mail?state=lost", 400, "state"),
        ("/mail?cursor=x", 400, "cursor"),
        ("/mail/team?to=nobody%00%ff", 404, "no member"),
        ("/audit?since=soon", 400, "not a date"),
        ("/audit?until=9999-12-31", 400, "year 9999"),
        ("/audit/verify?anchor=x", 400, "SEQ:HASH"),
        ("/audit/export?format=pdf", 400, "csv"),
        ("/sessions?ended=perhaps", 400, "ended"),
    ):
        answer = owner.get(path)
        assert answer.status == status and reason in answer.text, path


def test_dismissing_a_failure_closes_the_note_that_told_of_it(hub, owner):
    li = hub.agent("li")
    task = hub.owner.send("li", "Renew it").id
    for reason in ("No key.", "Still no key."):
        li.send("owner", "Failed: a first try", reply_to=task)
        hub.advance(1)
        li.fail(task, reason)
        hub.advance(1)
        if reason == "No key.":
            hub.owner.reopen(task)
    owner.submit(f"/messages/{task}/dismiss", read=re.search(r'name="read" value="(\w+)"', owner.get("/").html)[1])
    assert "Nothing needs you" in needs(owner)
    assert "Still no key." not in [item.preview for item in hub.owner.inbox().items]


def test_answering_a_question_closes_its_note_and_no_other(hub, owner):
    li = hub.agent("li")
    task = hub.owner.send("li", "Book it").id
    unread = {li.reply(task, f"Venue {number} is full.").id for number in range(20)}
    hub.advance(1)
    li.block(task, "Thursday or Friday?")
    note = re.search(r'name="answers" value="(\w+)"', owner.get("/").html)[1]
    owner.submit(f"/messages/{task}/reply", to="li", body="Friday.", answers=note)
    assert {item.id for item in hub.owner.inbox().items} == unread


def test_a_question_about_a_bridges_task_goes_to_its_steward(hub, owner):
    li = hub.agent("li")
    hub.do(lambda act: members.create_member(act, "drive", "bridge", steward="owner"))
    task = hub.do(
        lambda act: store_message(act, Send(subject="Book it"), [members.find_member(act, "li")], sender="drive")
    )
    li.block(task.id, "Thursday or Friday?")
    assert in_order(needs(owner), "Question", "Book it", "Thursday or Friday?", "Answer")


def test_a_schedule_that_cannot_be_sent_is_on_home(hub, story, owner):
    hub.do(lambda act: act.tx.execute("UPDATE schedules SET timezone = 'Gone/Away', next_at = 0"))
    hub.sweep()
    assert in_order(needs(owner), "Settings", "was not sent", "Look at schedules")
