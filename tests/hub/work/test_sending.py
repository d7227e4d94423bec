from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from postbell.wire.mail import ImportEntry, InboxQuery, MessageQuery, Send
from postbell.wire.team import AddSchedule
from tests.harness import refused


def ids(page):
    return [item.id for item in page.items]


def test_listing_showing_searching_and_ringing_handle_nothing(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Renew the certificate").id
    before = hub.delivery(task)
    assert ids(li.inbox()) == ids(li.search("certificate")) == [li.show(task).id] == li.wait(0).messages
    assert [work.id for work in li.resume().pending] == [task]
    after = hub.delivery(task)
    assert (after.state, after.attempt, after.updated_at) == ("pending", 1, before.updated_at)
    assert [event.action for event in hub.events(message=task)] == ["send", "ring"]


def test_a_typo_in_a_name_gets_a_suggestion_and_creates_nothing(hub):
    hub.agent("li"), hub.agent("harvey")
    with refused("unknown_member", "Did you mean harvey?"):
        hub.owner.send(["li", "harvy"], "Do the work")
    assert hub.owner.sent().items == hub.events(action="send") == []
    assert hub.owner.send(["@Harvey", "harvey"], "Do the work").to == ["harvey"]


def test_a_send_repeated_with_its_key_is_one_message_even_at_once_or_after_a_restart(hub):
    li = hub.agent("li")
    with ThreadPoolExecutor(8) as pool:
        answers = {*pool.map(lambda _: hub.owner.send("li", "Once", idempotency_key="k").id, range(8))}
    hub.restart()
    answers.add(hub.owner.send("li", "Once", idempotency_key="k").id)
    assert ids(li.inbox()) == [*answers]
    with refused("idempotency_conflict"):
        hub.owner.send("li", "Something else", idempotency_key="k")
    assert li.send("owner", "Keys are per member", idempotency_key="k").id not in answers


def test_a_replayed_session_gives_the_same_token_though_the_store_holds_none(hub):
    hub.agent("li")
    request = ("POST", "/v1/sessions", {"member": "li", "kind": "main"}, None, {"Idempotency-Key": "k"})
    first, second = hub.http(*request).json, hub.http(*request).json
    assert first == second
    stored = hub.do(lambda act: [act.tx.rows(f"SELECT * FROM {table}") for table in ("replays", "sessions")])
    assert first["token"] not in repr(stored)
    assert first["token"].encode().hex() not in repr(stored)


def test_a_refused_request_leaves_no_trace_on_the_others_in_its_group(hub):
    li = hub.agent("li")
    notes = [hub.owner.send("li", "Note", kind="note").id for _ in range(3)]
    task = hub.owner.send("li", "Task").id

    def act(number):
        if number % 2:
            return hub.owner.send("li", "More").id
        with refused("not_a_note"):
            li.done_notes([*notes, task])
        return None

    with ThreadPoolExecutor(8) as pool:
        sent = {*pool.map(act, range(24))} - {None}
    assert {*ids(li.inbox())} == {*notes, task, *sent}
    assert hub.owner.audit.verify().ok


def test_the_inbox_is_most_urgent_then_oldest_first_across_pages_and_stays_small(hub):
    li = hub.agent("li")
    priorities = ["low", "normal", "urgent", "normal", "high"]
    sent = [hub.owner.send("li", "Task", "x" * 200_000, priority=priority).id for priority in priorities]
    seen, cursor = [], None
    while (page := li.inbox(InboxQuery(limit=2, cursor=cursor))) and (cursor := page.next):
        seen += ids(page)
    assert seen + ids(page) == [sent[index] for index in (2, 4, 1, 3, 0)]
    assert len(hub.http("GET", "/v1/inbox", token=li.token).body) < 3000
    with refused("bad_cursor"):
        li.inbox(InboxQuery(cursor="nonsense"))


def test_search_ignores_case_accents_and_plurals_and_treats_syntax_as_text(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    french = hub.owner.send("li", "Réviser les certificates", "请检查备份 by Friday").id
    other = hub.owner.send("bob", "Certificate for bob", "don't drop table").id
    assert ids(li.search("REVISER certificate")) == ids(li.search("备份")) == ids(li.search("cert*")) == [french]
    assert ids(hub.owner.search("certificate")) == [other, french]
    assert ids(hub.owner.search("\"don't\" (drop) table:'")) == [other]
    assert ids(hub.owner.search("certificate OR NOT")) == ids(hub.owner.search("*'&|")) == []
    first = hub.owner.search("certificate", limit=1)
    assert ids(hub.owner.search("certificate", limit=1, cursor=first.next)) == [french]
    hub.owner.reassign(french, "bob")
    assert {*ids(bob.search("reviser"))} == {french}
    assert ids(hub.owner.messages(MessageQuery(q="certificate", state="cancelled"))) == [french]


def test_filters_combine_and_find_a_rare_message_behind_many_others(hub):
    li, _ = hub.agent("li"), hub.agent("bob")
    rare = hub.owner.send("li", "Weekly report", priority="urgent").id
    note = li.reply(rare, "Weekly figures are late").id
    li.fail(rare, "No data")
    for batch in range(2):
        hub.owner.import_entries([ImportEntry(f"{batch} {n}", Send(to=["li"], subject="Weekly")) for n in range(150)])
    for filters in ({"state": "failed"}, {"priority": "urgent", "kind": "task"}, {"thread": rare, "sender": "owner"}):
        for words in (None, "weekly"):
            assert ids(li.messages(MessageQuery(q=words, **filters))) == [rare]
    assert ids(hub.owner.messages(MessageQuery(sender="li", to="owner", priority="normal"))) == [note]
    assert ids(hub.session("bob").messages(MessageQuery(sender="owner", q="weekly"))) == []


def test_a_reply_goes_to_the_other_side_and_a_comment_on_ones_own_work_rings_nobody(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Draft the post").id
    reply = hub.owner.show(li.reply(task, "Which tone?").id)
    assert (reply.sender, reply.kind, reply.subject, reply.thread) == ("li", "note", "Re: Draft the post", task)
    assert [row.to for row in reply.deliveries] == ["owner"]
    li.claim(task)
    comment = li.send("li", None, "Note to self", reply_to=task)
    assert (li.show(comment.id).sender, comment.to, li.wait(0).messages) == ("li", [], [])
    assert ids(li.messages(MessageQuery(thread=task))) == [comment.id, reply.id, task]


def test_sending_warns_when_nothing_can_wake_the_recipient(hub):
    li = hub.agent("li")
    assert "Nothing can wake li" in hub.owner.send("li", "First").warnings[0]
    li.claim(li.wait(0).messages[0])
    assert hub.owner.send("li", "Second").warnings == []
    hub.owner.agents.pause("li")
    assert "agent unpause li" in hub.owner.send("li", "Third").warnings[0]


def test_an_attachment_is_readable_by_the_parties_to_its_message_and_nobody_else(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    content = bytes(range(256))
    file = hub.owner.attach("données.bin", content)
    with refused("not_yours"):
        li.download(file.id)
    hub.owner.send("li", "See attached", attachments=[file.id])
    assert li.download(file.id) == content
    with refused("not_yours"):
        bob.send("bob", "Borrowed", attachments=[file.id])
    with refused("invalid", "no folder"):
        li.attach("../escape", b"")


def test_a_delayed_task_stays_out_of_the_inbox_until_its_time(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Later", at=datetime.fromtimestamp(hub.now() + 7200, UTC)).id
    hub.advance(7100)
    assert ids(li.inbox()) == li.wait(0).messages == hub.owner.alerts().items == []
    with refused("not_started"):
        li.done(task, "Early")
    hub.advance(101)
    assert ids(li.inbox()) == li.wait(0).messages == [task]


def test_a_schedule_sends_at_each_time_and_once_for_all_that_were_missed(make_hub):
    friday = datetime(2027, 1, 1, 12, tzinfo=UTC)
    hub = make_hub(now=friday.timestamp())
    li = hub.agent("li")
    schedule = hub.owner.schedules.add(AddSchedule("0 9 * * 1-5", ["li"], "Stand-up", timezone="Europe/Paris"))
    assert schedule.next_at == friday + timedelta(days=2, hours=20)
    hub.advance(3 * 86_400, step=43_200)
    assert [(item.sender, item.subject) for item in li.inbox().items] == [("owner", "Stand-up")]
    li.done(li.inbox().items[0].id, "Held")
    hub.restart(down_for=3 * 86_400)
    li.claim(li.inbox().items[0].id, lease_seconds=7 * 86_400)
    hub.owner.schedules.remove(schedule.id)
    hub.advance(6 * 86_400)
    assert len(li.inbox().items) == 1


def test_an_import_keeps_each_entry_once_and_a_bad_one_stops_nothing(hub):
    li = hub.agent("li")
    entries = [
        ImportEntry(key, Send(to=[to], subject="Task"), "Harvey") for key, to in ("1x", ("2", "li"), ("2", "li"))
    ]
    bad, good, twin = hub.owner.import_entries(entries)
    assert ("no member" in bad.problem, good.created, twin.created, twin.id) == (True, True, False, good.id)
    assert [(item.sender, item.origin) for item in li.inbox().items] == [("owner", "Harvey")]
