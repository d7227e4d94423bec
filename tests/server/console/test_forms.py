import re

import pytest

from postbell.server.console.prose import markdown
from postbell.wire.base import MAX_BODY_BYTES
from tests.server.console.visitor import Visitor


def test_a_form_sent_twice_sends_once_and_an_edited_one_sends_again(hub, owner):
    task = {"to": "owner", "body": "One\r\nTwo", **owner.secrets()}
    first, again, edited = (owner.send("/assign", subject=words, **task).headers["Location"] for words in "AAB")
    assert first == again != edited
    assert [hub.owner.show(item.id).body for item in hub.owner.sent().items] == ["One\nTwo"] * 2


def test_a_bug_is_a_page_to_a_browser_and_a_problem_to_a_program(hub, owner, monkeypatch, caplog):
    monkeypatch.setattr("postbell.hub.mail.words.index", lambda *_: 1 / 0)
    page = owner.send("/assign", {"Accept": "text/html"}, to="owner", subject="A", **owner.secrets())
    assert page.status == 500 and page.json is None and "The hub hit a bug" in page.text
    assert hub.http("POST", "/v1/messages", {"to": ["owner"], "subject": "A"}).json["code"] == "internal"
    assert caplog.text.count("ZeroDivisionError") == 2


def test_a_mistake_says_what_is_wrong_and_keeps_what_was_typed(hub, owner):
    for mistake, reason in (
        ({"to": "ownr"}, "Did you mean owner?"),
        ({"to": ""}, "needs a recipient"),
        ({"subject": " "}, "needs a subject"),
        ({"subject": "x" * 501}, "longer than 500"),
        ({"due": "soon"}, "not a date"),
        ({"after": "none"}, "no message"),
        ({"expect": "a/b"}, "not a file name"),
        ({"body": "Keep me" + "x" * MAX_BODY_BYTES}, "1 MiB"),
    ):
        answer = owner.submit("/assign", **{"to": "owner", "subject": "Hello", "body": "Keep me", **mistake})
        assert 400 <= answer.status < 500 and reason in answer.text and "Keep me" in answer.text, reason
    assert not hub.owner.sent().items


def test_a_form_that_is_too_large_or_garbled_is_refused(owner):
    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    assert owner.request("POST", "/assign", b"", {**multipart, "Content-Length": str(2**30)}).status == 413
    assert "could not be read" in owner.request("POST", "/assign", b"--b\r\nnonsense", multipart).text


def test_the_sender_is_warned_when_nothing_can_wake_the_recipient(hub, owner):
    hub.agent("li")
    message = owner.submit("/assign", to="@Li", subject="Hello").headers["Location"]
    assert "Nothing can wake li" in owner.read(message)
    assert "Nothing can wake li" not in owner.read(message)


def test_not_even_the_owner_can_mark_an_agents_task_done(hub, story, owner):
    answer = owner.submit(f"/messages/{story.overdue}/done", body="Surely")
    assert answer.status == 403 and "only a recipient's own main session" in answer.text
    assert hub.delivery(story.overdue).state == "pending"


def test_each_recipients_delivery_is_directed_by_itself(hub, story, owner):
    task = hub.owner.send(["li", "bob"], "Both of you").id
    owner.submit(f"/messages/{task}/cancel", recipient="li")
    owner.submit(f"/messages/{task}/reassign", recipient="bob", to="harvey")
    states = {delivery.to: delivery.state for delivery in hub.owner.show(task).deliveries}
    assert states == {"li": "cancelled", "bob": "cancelled", "harvey": "pending"}
    owner.submit(f"/messages/{task}/reopen", recipient="li", reason="After all")
    assert hub.delivery(task, "li").attempt == 2


def test_sessions_jobs_and_schedules_are_managed(hub, story, owner):
    owner.submit(f"/sessions/{story.bob.session_id}/revoke")
    assert hub.http("GET", "/v1/me", token=story.bob.token).status == 401
    owner.submit(f"/jobs/{story.job.id}/cancel")
    assert "being stopped" in owner.read(f"/jobs/{story.job.id}")
    owner.submit(f"/schedules/{hub.owner.schedules.list().items[0].id}/remove")
    assert 'value="Water"' in owner.submit("/schedules", to="bob", subject="Water", cron="often").html
    owner.cookies["postbell_zone"] = "Asia/Tokyo"
    owner.submit("/schedules", to="bob", subject="Water", cron="0 9 * * *")
    assert [(row.subject, row.timezone) for row in hub.owner.schedules.list().items] == [("Water", "Asia/Tokyo")]


def test_an_attachment_is_saved_and_never_rendered(hub, owner):
    answer = owner.get(f"/attachments/{hub.owner.attach('page.html', b'<h1>Hi</h1>').id}")
    assert answer.headers["Content-Disposition"].startswith("attachment")
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert "sandbox" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        '<form action="/logout" hx-post="/logout"><button>Approve</button></form>',
        "[a](javascript:alert(1)) [b](data:text/html,x) [c](/audit/export) [d](//example.com)",
        "![a](javascript:alert(1)) ![b](data:image/png;base64,AAAA)",
        "x\n" * 20_000 + "<img src=x>",
    ],
    ids=["script", "form", "links", "images", "long"],
)
def test_markdown_can_neither_run_nor_load_nor_link_into_the_console(text):
    html = markdown(text)
    assert not any(tag in html for tag in ("<script", "<form", "<img", "<button", "href="))


def test_a_remote_image_becomes_a_link():
    html = markdown("# Hi\n![the <plan>](https://example.com/a.png)")
    assert html.startswith("<h3>Hi</h3>")
    assert 'href="https://example.com/a.png" rel="noopener noreferrer nofollow">[image: the &lt;plan&gt;]' in html


def test_markup_in_any_field_stays_text_on_every_page(hub, owner):
    li, text = hub.agent("li"), '"><i>`<i>`'
    sent = [hub.owner.send("li", text, text, expect=[text]).id for _ in range(4)]
    li.done(sent[0], text, attachments=[li.attach(text, b"1").id])
    li.fail(sent[1], text)
    li.block(sent[2], text)
    li.progress(sent[3], text)
    sent.append(hub.owner.send("li", text, after=sent).id)
    hub.owner.waive(sent[4], sent[2], text)
    hub.owner.reopen(sent[0], reason=text)
    hub.owner.agents.pause("li", reason=text)
    for path in ("/", "/assign", "/mail", "/audit", "/agents/li", *(f"/messages/{id}" for id in sent)):
        html = owner.get(path).html
        assert "&lt;i&gt;" in html and "<i>" not in html, path


def test_a_reply_shows_who_it_goes_to_and_reaches_whoever_is_asking(hub, story, owner):
    assert "Reply to harvey (Markdown)" in owner.read(f"/messages/{story.launch}")
    task = story.harvey.send(["li", "bob"], "Pick a day").id
    story.li.block(task, "Thursday or Friday?")
    boxes = re.findall(r'name="to" value="(\w+)"( checked)?', owner.get(f"/messages/{task}").html)
    assert [(name, bool(ticked)) for name, ticked in boxes] == [("harvey", True), ("bob", False), ("li", True)]
    unticked = owner.submit(f"/messages/{task}/reply", body="Friday.", choosing="1")
    assert unticked.status == 400 and "Nobody is ticked" in unticked.text and "Friday.</textarea>" in unticked.html
    answers = hub.delivery(task, "li").question
    owner.submit(f"/messages/{task}/reply", body="Friday.", choosing="1", to=["harvey", "li"], answers=answers)
    assert hub.delivery(task, "li").state == "pending"


def test_whoever_hands_out_work_is_warned_and_never_sent_to_the_command_line(hub, story, owner):
    hub.owner.agents.pause("bob")
    for path, fields in (
        (f"/messages/{story.failed}/reopen", {}),
        (f"/messages/{story.question}/reassign", {"to": "bob"}),
        ("/schedules", {"to": "bob", "subject": "Water", "body": "Only the ferns.", "cron": "0 9 * * *"}),
    ):
        assert "It is kept until bob is unpaused." in owner.read(owner.submit(path, **fields).headers["Location"])
    assert re.search("Only the ferns. owner → bob", owner.read("/schedules"))
    assert "Name one in “To”." in owner.submit("/assign", subject="Hello").text
    assert "may do that" in Visitor(hub).sign_in(hub.human("ann").token).submit("/agents/li/pause").text
    assert story.li.session_id in owner.read(f"/audit?message={story.done}")


def test_a_refusal_names_fields_and_buttons_as_the_page_does(hub, owner):
    files = hub.owner.send("owner", "Count", expect=["sums.csv"]).id
    behind = hub.owner.send("owner", "Print", after=[files]).id
    for path, fields, words in (
        (f"/messages/{files}/done", {}, "Attach it, or use “Refuse” with the reason."),
        (f"/messages/{behind}/waive", {"on": files, "reason": " "}, "Say in “Why” why"),
        (f"/messages/{files}/reassign", {"to": " "}, "“To” is empty. Fill it in."),
    ):
        assert words in owner.submit(path, **fields).text


def test_an_approval_says_when_it_quotes_only_the_start_of_its_task(hub):
    hub.agent("li")
    for body, is_cut in (("Short.", False), ("Long. " * 20_000, True)):
        task = hub.owner.send("li", "Tidy", body, approve="owner").id
        question = hub.owner.show(hub.delivery(task).waiting_on[0]).body.partition("\n")[0]
        assert (f"read all of {task}" in question) == is_cut and "`" not in question
