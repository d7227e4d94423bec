"""Gates, attempts and questions, as a person meets them."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.server.console.test_browser import press, told
from tests.server.console.visitor import Visitor

DAY = 86400


@pytest.fixture
def database(request):
    on_postgres = getattr(request, "param", None) == "postgresql"
    return request.getfixturevalue("postgres_store") if on_postgres else None


def needs(visitor):
    return re.findall(r'<li id="((?:hold|need):[^"]+)"', visitor.get("/").html)


def person(hub, name):
    return Visitor(hub).sign_in(hub.human(name).token)


def test_an_assigned_task_waits_for_an_ending_and_then_for_a_yes(hub, owner):
    li = hub.agent("li")
    first = hub.owner.send("li", "Migrate").id
    path = owner.submit("/assign", to="li", subject="Tidy up", after_end=first, approve="owner").headers["Location"]
    assert "owner is asked once everything else is ready" in owner.read(path)
    li.fail(first, "Disk full")
    assert "li: failed. Disk full" in owner.read(path)
    task = hub.owner.show(path.rpartition("/")[2])
    assert task.deliveries[0].state == "blocked"
    request = next(gate.id for gate in task.gates if gate.kind == "approve")
    assert "Asked for Tidy up" in owner.read(f"/messages/{request}")
    owner.submit(f"/messages/{request}/approve")
    assert hub.delivery(task.id).state == "pending"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_held_work_is_on_home_once_for_its_cause_until_it_is_waived_with_a_reason(hub, owner):
    li = hub.agent("li")
    build = hub.owner.send("li", "Build").id
    review = hub.owner.send("li", "Review", after=[build]).id
    hub.owner.send("li", "Ship", after=[review], due=datetime.fromtimestamp(hub.now() + DAY, UTC))
    li.fail(build, "No compiler")
    assert needs(owner) == [f"hold:{build}"]
    assert "Build holds Review and 1 more" in owner.read("/") and "overdue" not in owner.read("/")
    hub.advance(2 * DAY)
    assert "held" in [alert.kind for alert in hub.owner.alerts().items]
    assert needs(owner) == [f"hold:{build}"] and "overdue" in owner.read("/")
    assert "owner → li Held" in owner.read("/mail/sent") and "Held li" in owner.read(f"/messages/{review}")

    refusal = owner.submit(f"/messages/{review}/waive", on=build, reason=" ")
    assert refusal.status == 400 and hub.delivery(review).held_by == [build]
    owner.submit(f"/messages/{review}/waive", on=build, reason="Use <last> week's")
    assert hub.delivery(review).state == "pending" and f"hold:{build}" not in needs(owner)
    shown = owner.get(f"/messages/{review}")
    assert "Waived by owner: Use <last> week's" in shown.text and "/waive" not in shown.html


def test_a_waiter_sees_a_result_but_cannot_reply_to_it_or_waive_it(hub):
    li, ann = hub.agent("li"), person(hub, "ann")
    research, build = (hub.owner.send("li", subject).id for subject in ("Research", "Build"))
    task = hub.owner.send("ann", "Decide", after=[research, build]).id
    file = li.attach("options.md", b"a, b")
    li.done(research, "Two options", attachments=[file.id])
    li.fail(build, "No compiler")
    own, other = ann.get(f"/messages/{task}"), ann.get(f"/messages/{research}")
    assert all("Two options" in each.text and f"/attachments/{file.id}" in each.html for each in (own, other))
    assert all(part in own.html and part not in other.html for part in ('id="reply"', 'id="timeline"'))
    assert "/waive" not in own.html and not needs(ann)
    assert ann.submit(f"/messages/{task}/waive", on=build, reason="Mine").status == 403


def test_home_does_not_say_why_a_cause_failed_to_someone_who_may_not_read_it(hub):
    li, ann = hub.agent("li"), person(hub, "ann")
    cause = hub.owner.send("li", "Secret plan").id
    ann.submit("/assign", to="li", subject="Follow up", after=cause)
    li.fail(cause, "Secret reason")
    home = ann.get("/").html
    assert needs(ann) == [f"hold:{cause}"] and "Secret" not in home and "/waive" in home and "/reopen" not in home


def test_every_attempt_and_progress_note_is_shown_with_only_the_present_due_time(hub, owner):
    li = hub.agent("li")
    task = hub.owner.send("li", "Book the invoices").id

    def parts():
        html = owner.get(f"/messages/{task}").html
        return re.search(r'<div class="title">.*?datetime="(.+?)"', html, re.S)[1], html.partition('id="timeline"')[0]

    first_due, _ = parts()
    li.progress(task, "Row 17 is a duplicate")
    li.progress(task, "Halfway")
    li.done(task, "Booked 40", attachments=[li.attach("ledger.csv", b"40").id])
    hub.advance(2 * DAY)
    hub.owner.reopen(task, reason="March is missing")
    li.progress(task, "Found March")
    li.progress(task, "Booking it")
    due, thread = parts()
    story = ("Row 17", "Halfway", "Booked 40", "ledger.csv", "Sent back by owner", "March is missing", "Found March")
    assert re.search(".*".join((*story, "Booking it")), thread, re.S)
    assert due != first_due and datetime.fromisoformat(due) == hub.delivery(task).due


@pytest.mark.parametrize("at_home", [True, False])
def test_text_typed_for_one_question_does_not_release_a_newer_one(hub, page, at_home):
    li = hub.agent("li")
    task = hub.owner.send("li", "Clear the old data").id
    li.block(task, "Shall I keep a copy?")
    page.goto("/" if at_home else f"/messages/{task}")
    field = page.locator("textarea[name=body]")

    def focus():
        if not field.is_visible():
            press(page, "Answer")
        field.focus()

    def ask(question):
        li.block(task, question)
        page.mouse.move(0, 0)
        expect(page.get_by_text(question).first).to_be_visible()

    focus()
    page.keyboard.type("Yes")
    ask("Shall I drop production too?")
    page.keyboard.type(", do")
    page.reload()
    expect(field).to_have_value("Yes, do")
    focus()
    page.keyboard.type(".")
    page.keyboard.press("Control+Enter")
    told(page, "still blocked")
    assert hub.delivery(task).state == "blocked"
    assert hub.delivery(hub.delivery(task).question).state == "pending"

    # A field that only has the focus is not begun, so it answers what has come since.
    focus()
    ask("Or only staging?")
    page.keyboard.type("Only staging.")
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    assert hub.delivery(task).state == "pending"


def test_a_reply_begun_before_any_question_answers_none_even_after_a_refusal(hub, owner):
    li = hub.agent("li")
    task = hub.owner.send("li", "Clear the old data").id
    li.block(task, "Shall I drop production too?")
    refusal = owner.submit(f"/messages/{task}/reply", body="Go on", choosing="1", answers="")
    assert 'name="answers" value=""' in refusal.html
    owner.submit(f"/messages/{task}/reply", body="Go on", answers="")
    assert hub.delivery(task).state == "blocked"
    question = hub.delivery(task).question
    assert f'name="answers" value="{question}"' in owner.get(f"/messages/{question}").html
