"""What every chat service must do. Ann, an admin, is account 1; account 9 is a stranger."""

import subprocess
import sys
from importlib import import_module

import pytest

from postbell.hub.sessions import chats
from postbell.wire.chats import SERVICES
from postbell.wire.jobs import EndJob, StartJob
from tests.chat.standins import STAND_INS
from tests.harness import eventually, refused
from tests.hub.by_hand import HandRunner
from tests.hub.service import chat_service

ANN, BEN, STRANGER = 1, 2, 9


@pytest.fixture(params=SERVICES)
def service(request, monkeypatch):
    monkeypatch.setattr(import_module(f"postbell.bridges.chat.{request.param}").Bot, "gap_secs", lambda *_: 0)
    monkeypatch.setattr("postbell.bridges.chat.listening._RETRY_SECS", 0.005)
    stand_in = STAND_INS[request.param]()
    yield stand_in
    stand_in.close()


@pytest.fixture
def chat(service, hub):
    set_up(service, hub)
    return service


def set_up(service, hub):
    hub.ann, hub.li = hub.human("ann", admin=True), hub.agent("li")
    hub.owner.chats.add(service.name, service.tokens, url=service.url)
    link(service, hub.ann, ANN)


def link(chat, person, account):
    chat.say(account, f"link {person.chats.link().code}")
    chat.sees("You are linked", chat.private(account))


def assign(chat, hub, subject, **options):
    said = chat.say(ANN, f"task li {subject}", **options)
    chat.settle()
    return said, next(item.id for item in hub.li.inbox().items if item.subject == subject.splitlines()[0])


def all_posted(chat, hub):
    chat.settle()
    eventually(lambda: not hub.owner.status().unsent_notifications and not hub.do(_in_outbox))


def _in_outbox(act):
    return act.tx.value("SELECT count(*) FROM outbox")


def test_a_task_with_a_file_is_assigned_and_its_question_jobs_and_outcome_return_to_its_thread(chat, hub):
    said, task = assign(chat, hub, "Count <a> & b\nBy Friday", room=chat.group, file=("stock.csv", b"a,1\n"))
    message = hub.li.show(task)
    assert (message.sender, message.body) == ("ann", "Count <a> & b\nBy Friday")
    assert hub.li.download(message.attachments[0].id) == b"a,1\n"

    hub.li.block(task, "Which shelf?")
    chat.say(ANN, "stop at the third", reply_to=(question := chat.sees("Which shelf?")))
    eventually(lambda: hub.delivery(task).state == "pending")
    assert "stop at the third" in [item.preview for item in hub.li.inbox().items]

    job = hub.li.jobs.start(StartJob("Scan", reply_to=task))
    hub.client(job.token).jobs.end(job.id, EndJob("completed", 0))
    hub.li.done(task, "There are 12")
    for post in (question, chat.sees(f"Job {job.id} completed"), chat.sees("There are 12")):
        assert (post.room, post.thread) == (chat.group, said.thread)
    assert chat.sees("There are 12").text.endswith(f"{hub.url}/messages/{task}")
    sent, through = (hub.events(message=task, action=action)[0] for action in ("send", "chat"))
    assert (through.member, through.session) == ("ann", sent.session)
    assert (through.detail["service"], through.detail["chat"]) == (chat.name, chat.group)


def test_a_button_acts_once_on_the_request_that_it_was_shown_with(chat, hub):
    deploy, drop = (hub.owner.send("li", subject, approve="ann").id for subject in ("Deploy", "Drop the table"))
    yes, no = chat.sees("Approve: Deploy"), chat.sees("Approve: Drop the table")
    assert [*yes.buttons] == ["Approve", "Refuse"]
    chat.say(ANN, "yes", reply_to=no)
    chat.sees("neither grants nor refuses")
    for post, label in ((yes, "Approve"), (no, "Refuse"), (no, "Approve"), (yes, "Refuse")):
        chat.press(ANN, post, label)
    chat.sees("nothing was done", nth=1)
    assert (hub.delivery(deploy).state, hub.delivery(drop).state) == ("pending", "blocked")

    hub.owner.reopen(request := hub.delivery(drop).held_by[0], reason="Think again")
    again = chat.sees("Task for ann from owner: Approve: Drop", nth=1)
    chat.press(ANN, no, "Approve")
    chat.sees("asked again since")
    assert hub.delivery(request).state == "pending"
    chat.press(ANN, again, "Approve")
    eventually(lambda: hub.delivery(drop).state == "pending")


def test_a_request_that_is_passed_on_is_decided_only_by_its_new_holder(chat, hub):
    link(chat, hub.human("ben"), BEN)
    request = hub.li.send("ann", "May I?").id
    hers = chat.sees("May I?")
    hub.owner.reassign(request, "ben")
    chat.press(ANN, hers, "Approve")
    chat.sees("is already with ben")
    chat.press(BEN, chat.sees("May I?", chat.private(BEN)), "Refuse")
    eventually(lambda: hub.delivery(request, "ben").state == "failed")


def test_a_file_that_cannot_be_fetched_sends_no_task_without_it(chat, hub):
    chat.keep = lambda content: "lost"
    chat.say(ANN, "task li Count", file=("stock.csv", b"a,1\n"))
    chat.sees("did not hand over stock.csv")
    assert hub.li.inbox().items == []


def test_work_is_sent_back_with_a_reason_then_accepted_and_an_open_question_is_answered(chat, hub):
    task = hub.owner.send("li", "Write it", review=["ann"]).id
    hub.li.done(task, "First draft")
    chat.press(ANN, chat.sees("First draft"), "Send back…")
    chat.say(ANN, "Shorter", reply_to=chat.sees("reply to this with what must change"))
    eventually(lambda: hub.delivery(task).reason == "Shorter")
    hub.li.done(task, "Second draft")
    chat.press(ANN, chat.sees("Second draft"), "Accept")
    eventually(lambda: hub.delivery(task).state == "done")

    question = hub.li.send("ann", "Which colour?").id
    chat.press(ANN, chat.sees("Which colour?"), "Answer…")
    chat.say(ANN, "Green", reply_to=chat.sees("reply to this with your answer"))
    eventually(lambda: hub.delivery(question).summary == "Green")


def test_only_an_admin_stops_a_run_and_anyone_linked_asks_how_things_stand(chat, hub):
    link(chat, hub.human("ben"), BEN)
    runner = HandRunner(hub, "bob")
    hub.owner.send("bob", "Loop for ever")
    (order,) = runner.take()
    chat.say(BEN, "stop bob")
    chat.sees("Only an admin may do that.", chat.private(BEN))
    chat.say(BEN, "link up")
    chat.sees("Nothing was sent", chat.private(BEN))
    chat.say(BEN, "Status")
    chat.sees("bob: running, 1 open", chat.private(BEN))
    assert runner.renew() == []
    hub.li.done(hub.ann.send("li", "Count the stock").id, "There are 12")
    chat.say(ANN, "digest", room=chat.group)
    chat.sees("Count the stock", chat.private(ANN), nth=1)
    chat.say(ANN, "stop bob")
    chat.sees(f"Stopping {order.run}")
    assert runner.renew() == [order.run]


def test_a_stranger_can_do_nothing_and_learns_nothing(chat, hub):
    request = hub.li.send("ann", "May I?").id
    post = chat.sees("May I?")
    used, seen_by_a_group, expired = (hub.ann.chats.link().code for _ in range(3))
    chat.say(ANN, f"link {used}")
    chat.say(ANN, f"link {seen_by_a_group}", room=chat.group)
    for text in ("status", "task li Steal", "help", "link 0123456789abcdef", f"link {used}", f"link {seen_by_a_group}"):
        chat.say(STRANGER, text)
    chat.press(STRANGER, post, "Approve")
    chat.settle()
    hub.advance(16 * 60)
    chat.say(STRANGER, f"link {expired}")
    all_posted(chat, hub)
    assert {post.room for post in chat.posts} == {chat.private(ANN)}
    assert (hub.li.inbox().items, hub.delivery(request).state) == ([], "pending")


@pytest.mark.parametrize("how", ["unlink", "revoke", "remove"])
def test_a_link_ends_when_it_is_undone_or_the_token_that_made_it_ends(chat, hub, how):
    if how == "remove":
        hub.owner.members.remove("ann")
    else:
        hub.ann.chats.unlink(chat.name) if how == "unlink" else hub.owner.sessions.revoke(hub.ann.session_id)
        hub.li.send("ann", "Private")
    chat.say(ANN, "task li Too late")
    all_posted(chat, hub)
    assert (len(chat.posts), hub.li.inbox().items, hub.owner.chats.list().items[0].people) == (1, [], [])


def test_a_code_links_nobody_who_has_left_or_whom_its_maker_may_no_longer_act_as(chat, hub):
    hub.human("ben"), hub.owner.members.add("aud", "human", auditor=True)
    codes = [hub.owner.chats.link("ben").code, hub.ann.chats.link("owner").code]
    hub.owner.members.remove("ben")
    hub.owner.members.set_admin("ann", admin=False)
    for code in codes:
        chat.say(STRANGER, f"link {code}")
    chat.say(ANN, "help")
    chat.sees("stop NAME", chat.private(ANN), nth=1)
    assert hub.owner.chats.list().items[0].people == ["ann"]
    for name, code in (("ben", "member_removed"), ("aud", "invalid")):
        with refused(code):
            hub.owner.chats.link(name)


def test_the_outcome_of_a_removed_persons_task_goes_to_their_heir_and_not_to_them(service, make_hub):
    with chat_service() as hers:
        set_up(service, hub := make_hub(notify_people={"ann": [hers.url]}))
        link(service, hub.human("ben"), BEN)
        _, task = assign(service, hub, "Count")
        hub.owner.members.remove("ann", to="ben")
        hub.li.done(task, "There are 12")
        all_posted(service, hub)
        assert [post.room for post in service.posts if "There are 12" in post.text] == [service.private(BEN)]
        assert hers.received == []


def test_an_account_that_is_linked_as_somebody_else_gets_no_outcome_of_its_first_person(chat, hub):
    _, task = assign(chat, hub, "Count")
    chat.say(ANN, f"link {hub.human('ben').chats.link().code}")
    chat.sees("You are linked as ben")
    hub.li.done(task, "There are 12")
    all_posted(chat, hub)
    assert not any("There are 12" in post.text for post in chat.posts)


def test_a_group_sees_only_what_was_sent_from_it(chat, hub):
    _, task = assign(chat, hub, "Count", room=chat.group)
    hub.ann.send("li", "Secret plan", after=[task])
    hub.li.send("ann", "Secret question")
    hub.li.fail(task, "No shelves")
    chat.say(ANN, "status", room=chat.group)
    chat.sees("Waiting for you", chat.private(ANN))
    all_posted(chat, hub)
    seen = [post.text.partition("\nhttp")[0] for post in chat.posts if post.room == chat.group]
    assert seen == [f"Sent {task} to li.", "Failed: Count\n\nNo shelves"]


def test_a_group_that_shuts_the_bot_out_loses_no_outcome(chat, hub):
    _, task = assign(chat, hub, "Count", room=chat.group)
    chat.shut.add(chat.group)
    hub.li.done(task, "There are 12")
    chat.sees("There are 12", chat.private(ANN))


def test_a_long_text_arrives_whole_and_inert_through_limits_and_outages_with_its_buttons_last(chat, hub):
    body = "<!channel> @everyone *bold* /stop " + "🔔é" * 4000 + " drop the table"
    chat.faults += [429, None, 429, 500]
    hub.li.send("ann", "Read this", body)
    eventually(lambda: hub.do(lambda act: act.tx.value("SELECT max(attempts) FROM outbox")))
    hub.advance(5)
    chat.sees("drop the table")
    parts = chat.posts[1:]
    assert body.replace(" ", "") in "".join(post.text for post in parts).replace(" ", "")
    assert [bool(post.buttons) for post in parts] == [False] * (len(parts) - 1) + [True]
    assert not any(mark in post.active for post in parts for mark in ("<!", "@", "*"))

    hub.li.send("ann", "Tidy up " * 55 + "and wipe the disk")
    assert chat.sees("and wipe the disk").buttons


@pytest.mark.parametrize("takes_files", [True, False])
def test_a_text_too_long_for_a_chat_arrives_whole_before_its_buttons(chat, hub, takes_files):
    chat.takes_files, body = takes_files, "".join(f"Line {number} 🔔\n" for number in range(3000)) + "Drop the table"
    request = hub.li.send("ann", "Read it all", body).id
    all_posted(chat, hub)
    *before, last = chat.posts[1:]
    if takes_files:
        assert [post.content for post in before] == [None, body.encode()]
    else:
        assert "".join(post.text for post in before[1:]).replace("\n", "") == body.replace("\n", "")
    assert not any(post.buttons for post in before) and "Read it all" in last.text
    chat.press(ANN, last, "Approve")
    eventually(lambda: hub.delivery(request).state == "done")


@pytest.mark.parametrize("takes_files", [True, False])
def test_no_part_of_a_text_too_long_for_a_chat_is_repeated_after_a_failure(chat, hub, takes_files):
    chat.takes_files, body = takes_files, "".join(f"{number:0999}\n" for number in range(31))
    chat.faults += [None] * (2 if takes_files else 4) + [500]
    hub.li.send("ann", "Read it all", body)
    eventually(lambda: hub.do(lambda act: act.tx.value("SELECT max(attempts) FROM outbox")))
    hub.advance(5)
    all_posted(chat, hub)
    _, _, *whole, last = chat.posts
    assert "".join(post.content.decode() if takes_files else post.text + "\n" for post in whole).split() == body.split()
    assert last.buttons


def test_deliverables_reach_the_thread_once_each_through_limits_and_outages(chat, hub):
    said, task = assign(chat, hub, "Count", room=chat.group)
    all_posted(chat, hub)
    files = {"stock.csv": b"a,1\r\n\xff", "empty.txt": b"", "photo é.png": bytes(range(256)) * 9000}
    chat.posts.clear()
    chat.faults += [None, 429, None, None, 500]
    hub.li.done(task, "There are 12", attachments=[hub.li.attach(*file).id for file in files.items()])
    eventually(lambda: hub.do(lambda act: act.tx.value("SELECT max(attempts) FROM outbox")))
    hub.advance(5)
    all_posted(chat, hub)
    outcome, first, refusal, last = chat.posts
    assert "There are 12" in outcome.text and "did not take empty.txt" in refusal.text
    assert [(post.text, post.content) for post in (first, last)] == [file for file in files.items() if file[1]]
    assert {(post.room, post.thread) for post in chat.posts} == {(chat.group, said.thread)}


def test_a_reviewer_gets_the_work_before_the_buttons_and_no_file_that_was_erased(chat, hub):
    task = hub.owner.send("li", "Write it", review=["ann"]).id
    hub.li.done(task, "A draft", attachments=[hub.li.attach("draft.md", b"Dear all").id])
    all_posted(chat, hub)
    assert [(post.content, bool(post.buttons)) for post in chat.posts[-2:]] == [(b"Dear all", False), (None, True)]

    chat.faults += [500]
    keys = hub.li.send("ann", "Keys", kind="note", attachments=[hub.li.attach("keys.txt", b"hunter2").id]).id
    eventually(lambda: hub.do(lambda act: act.tx.value("SELECT max(attempts) FROM outbox")))
    hub.owner.erase(keys, "A password")
    hub.advance(5)
    all_posted(chat, hub)
    assert [post.content for post in chat.posts if post.content] == [b"Dear all"]


def test_what_was_written_during_a_long_outage_is_acted_on_once_and_in_order(chat, hub):
    chat.say(BEN, "task li Before he was linked")
    link(chat, hub.human("ben"), BEN)
    _, task = assign(chat, hub, "Count", room=chat.group)
    hub.li.block(task, "Which shelf?")
    question = chat.sees("Which shelf?")
    all_posted(chat, hub)
    hub.stop()
    chat.say(ANN, "The third", reply_to=question)
    for account, text in ((BEN, "One"), (ANN, "Two"), (BEN, "Three"), (STRANGER, "No")):
        chat.say(account, f"task li {text}", room=chat.group if account == ANN else None, file=("stock.csv", b"a,1\n"))
    chat.wait_an_hour()
    chat.read_faults = [429, None, None, 500]
    hub.start()
    chat.sees("Sent", chat.private(BEN), nth=1)
    chat.deliver(*chat.history[3:])
    all_posted(chat, hub)
    sent = [hub.owner.show(event.message) for event in hub.events(action="chat")]
    assert [message.body or message.subject for message in sent] == ["Count", "The third", "One", "Two", "Three"]
    assert (hub.delivery(task).state, len(sent[-1].attachments)) == ("pending", 1)


@pytest.mark.parametrize("service", ["slack"], indirect=True)
@pytest.mark.parametrize("restart", [False, True])
def test_slack_is_answered_while_its_history_cannot_be_read_and_nothing_missed_is_lost(chat, hub, monkeypatch, restart):
    monkeypatch.setattr("postbell.bridges.chat.slack._HEAD_START_SECS", 0)
    all_posted(chat, hub)
    hub.stop()
    chat.say(ANN, "task li Missed")
    chat.wait_an_hour()
    chat.read_faults = [500] + [429] * 10_000
    hub.start()
    said, _ = assign(chat, hub, "New")
    if restart:
        all_posted(chat, hub)
        hub.restart()
    chat.read_faults = []
    eventually(lambda: hub.do(lambda act: chats.place(act, "slack")) == said.ref)
    all_posted(chat, hub)
    assert ([item.subject for item in hub.li.inbox().items], len(chat.posts)) == (["New", "Missed"], 3)


def test_a_person_who_is_no_admin_stops_the_run_of_their_own_task_by_cancelling_it(chat, hub):
    link(chat, ben := hub.human("ben"), BEN)
    runner, others = HandRunner(hub, "bob"), hub.owner.send("li", "Not his").id
    task = ben.send("bob", "Loop for ever").id
    (order,) = runner.take()
    chat.say(BEN, f"cancel {others}")
    chat.say(BEN, f"cancel {task} Wrong branch")
    chat.sees(f"Cancelled {task}")
    assert (runner.renew(), hub.delivery(task).reason) == ([order.run], "Wrong branch")
    assert hub.delivery(others).state == "pending"


def test_an_update_is_acted_on_once_across_restarts_and_redelivery(chat, hub):
    assign(chat, hub, "Count", file=("stock.csv", b"a,1\n"))
    chat.say(ANN, "task bob Refused, as there is no bob")
    chat.sees("no member named")
    bob = hub.agent("bob")
    all_posted(chat, hub)
    hub.stop()
    chat.deliver_all_again()
    chat.say(ANN, "task li While it was down")
    hub.start()
    all_posted(chat, hub)
    assert [item.subject for item in hub.li.inbox().items] == ["Count", "While it was down"]
    assert (bob.inbox().items, len(chat.posts)) == ([], 4)


def test_of_two_hubs_one_listens_and_the_other_takes_over(service, make_hub, postgres, tmp_path):
    shared = {"database": postgres.new_database(), "audit_key": "k" * 32}
    first = make_hub(**shared)
    set_up(service, first)
    second = make_hub(home=tmp_path / "second", **shared)
    assign(service, first, "Count")
    all_posted(service, first)
    first.stop()
    service.deliver_all_again()
    service.say(ANN, "task li Sweep")
    all_posted(service, second)
    assert [item.subject for item in second.client(first.li.token).inbox().items] == ["Count", "Sweep"]
    assert len(service.posts) == 3


def test_a_bot_that_cannot_listen_raises_an_alert_that_ends_by_itself(chat, hub):
    chat.down = True
    hub.restart()
    assert "502" in eventually(lambda: hub.owner.chats.list().items[0].problem)
    chat.down = False
    eventually(lambda: not hub.owner.chats.list().items[0].problem)


def test_the_commands_try_the_tokens_and_never_show_or_store_them(service, hub, cli, monkeypatch):
    with refused("channel_failed", "Check the tokens"):
        hub.owner.chats.add(service.name, ["wrong"] * len(service.tokens), url=service.url)
    monkeypatch.setattr("click.prompt", lambda *_, tokens=iter(service.tokens), **__: next(tokens))  # noqa: B008
    assert "Added @bell" in cli("chat", "add", service.name, "--api-url", service.url).out
    service.say(ANN, cli("chat", "link").out.splitlines()[2].strip())
    service.sees("You are linked as owner")
    assert "owner" in cli("chat", "list").out
    service.say(ANN, "status")
    service.sees("Waiting for you")
    assert f"in chat {service.private(ANN)}" in cli("audit", "--action", "chat").out
    assert not any(b"s3cret" in file.read_bytes() for file in hub.home.glob("postbell.db*"))
    cli("chat", "remove", service.name)
    assert "There is no bot" in cli("chat", "list").out


def test_every_other_notification_links_to_its_page(make_hub):
    with chat_service() as channel:
        hub = make_hub(notify_people={"owner": [channel.url]}, public_url="https://bell.example/")
        task = hub.agent("li").send("owner", "May I?").id
        assert f"https://bell.example/messages/{task}" in eventually(lambda: channel.received)[0]


def test_a_hub_with_no_bot_imports_no_chat(tmp_path):
    script = (
        "import sys; from tests.harness import ThreadHub; hub = ThreadHub(sys.argv[1]).start(); "
        "hub.agent('li').send('owner', 'Hello'); hub.stop(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert "postbell.bridges.bots" in modules
    assert not {"postbell.bridges.chat", "postbell.hub.chat", "websockets.asyncio"} & {*modules}
