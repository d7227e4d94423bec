"""The main journeys, in a real Chromium."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

from postbell.hub.states import breakers
from postbell.server.console import audit
from postbell.wire.jobs import RenewJob
from postbell.wire.plans import Plan, PlanTask
from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Heartbeat
from tests.hub.by_hand import HandRunner
from tests.server.console.story import pages


def press(within, name):
    within.locator("button, summary").filter(has_text=name).first.click()


def told(page, text):
    """Wait for the page that a form leads to, with its scripts."""
    expect(page.locator("#notice, #error")).to_contain_text(text)
    page.wait_for_load_state()
    page.mouse.move(0, 0)


def push(within, name):
    """By keyboard, which need not wait for a button to settle."""
    within.locator("button, summary").filter(has_text=name).first.press("Enter")


def need(page, subject):
    return page.get_by_role("listitem").filter(has_text=subject)


def test_a_task_is_assigned_despite_a_mistake_and_followed_live_to_its_deliverable(hub, page):
    li = hub.agent("li")
    first = hub.owner.send("li", "Gather the orders").id
    page.goto("/assign")
    page.get_by_label("To", exact=True).fill("lee")
    page.get_by_label("Subject").fill("Sum the orders")
    page.get_by_label("Details").fill("By **region**.")
    page.get_by_label("Priority").select_option("urgent")
    page.get_by_label("Due").fill("2027-02-01T09:00")
    page.get_by_label("Expected files").fill("the sums.csv")
    page.get_by_label("Starts after").fill(first)
    page.get_by_label("Attachments").set_input_files({"name": "orders.csv", "mimeType": "text/csv", "buffer": b"1,2"})
    press(page, "Assign task")
    told(page, "no member named 'lee'")
    page.get_by_label("To", exact=True).fill("")
    page.get_by_role("button", name="li", exact=True).click()
    page.get_by_label("Details").press("Control+Enter")

    expect(page.locator(".prose strong")).to_have_text("region")
    task = hub.owner.show(page.url.rpartition("/")[2])
    assert (task.priority, task.after, task.due) == ("urgent", [first], datetime(2027, 2, 1, tzinfo=UTC))
    assert [li.download(file.id) for file in task.attachments] == [b"1,2"]
    expect(page.locator(".title")).to_contain_text("due 1 Feb, 09:00")

    li.done(first, "Gathered.")
    li.done(task.id, "It comes to 3.", attachments=[li.attach("the sums.csv", b"3").id])
    expect(page.locator(".timeline li").last).to_contain_text("It comes to 3.")
    with page.expect_download() as download:
        page.get_by_role("link", name="the sums.csv").click()
    assert Path(download.value.path()).read_bytes() == b"3"


def test_everything_on_home_is_remedied_from_home(hub, story, page):
    press(need(page, "May I post"), "Approve")
    told(page, "Approved.")
    press(need(page, "staging certificate"), "Reopen")
    told(page, "Reopened for bob.")
    press(need(page, "Book the venue"), "Answer")
    page.get_by_label("Your answer to harvey").fill("Friday.")
    press(page, "Send answer")
    told(page, "Replied to harvey.")
    need(page, "March invoices").locator("summary").first.press("Enter")
    expect(page.get_by_label("New recipient")).to_be_focused()
    page.keyboard.type("li\n")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    waiting = (story.launch, story.failed, story.question)
    assert [hub.delivery(id).state for id in waiting] == ["pending"] * 3
    assert (hub.delivery(story.approval).summary, hub.delivery(story.overdue, "li").state) == ("Approved.", "pending")


def test_a_refresh_keeps_what_is_typed_and_the_focus(hub, story, page):
    press(need(page, "Book the venue"), "Answer")
    answer = page.get_by_label("Your answer to harvey")
    answer.fill("Fri")
    page.mouse.move(0, 0)
    story.li.send("owner", "May I delete the cache?")
    hub.owner.cancel(story.question)
    expect(need(page, "delete the cache")).to_be_visible()
    page.keyboard.type("day")
    expect(answer).to_have_value("Friday")

    page.goto(f"/messages/{story.working}")
    page.get_by_label("Reply").fill("Half a thought")
    page.get_by_role("link", name="In the audit").focus()
    story.li.reply(story.working, "Nearly there.")
    expect(page.get_by_text("Nearly there.")).to_be_visible()
    expect(page.get_by_role("link", name="In the audit")).to_be_focused()
    press(page, "Send reply")
    expect(page.locator(".prose").last).to_have_text("Half a thought")


def test_an_approval_is_refused_with_a_reason(hub, story, page):
    need(page, "May I post").get_by_role("link").click()
    page.get_by_label("Your answer").fill("Not before Monday.")
    page.keyboard.press("Control+Enter")
    press(page, "Refuse")
    expect(page.locator(".delivery")).to_contain_text("Not before Monday.")
    assert hub.delivery(story.approval).state == "failed"


def test_searching_and_filtering_are_kept_in_the_address(story, page):
    page.goto("/mail/team")
    page.keyboard.press("/")
    page.keyboard.type("invoices")
    page.get_by_role("combobox", name="To").select_option("bob")
    expect(page).to_have_url("/mail/team?q=invoices&to=bob")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("invoices")
    expect(page.locator("tbody tr")).to_contain_text("Export the March invoices")


def test_a_log_grows_and_a_page_outlives_a_restart_but_not_its_session(hub, story, page):
    page.goto(f"/jobs/{story.job.id}")
    expect(page.locator("#log")).to_contain_text("180 rows")
    hub.client(story.job.token).jobs.renew(story.job.id, RenewJob(output="240 rows\n"))
    expect(page.locator("#log")).to_contain_text("240 rows")

    page.goto("/mail")
    hub.restart()
    story.li.send("owner", "Back again")
    expect(page.get_by_role("link", name="Back again")).to_be_visible()
    hub.owner.sessions.revoke(hub.events(action="login")[0].detail["id"])
    expect(page).to_have_url("/login?next=%2Fmail")
    page.get_by_label("Token").fill(hub.owner_token)
    press(page, "Sign in")
    expect(page).to_have_url("/mail")
    press(page, "Sign out")
    expect(page).to_have_url("/login")


@pytest.mark.timeout(300)
def test_every_page_fits_and_has_no_serious_accessibility_finding(hub, story, page):
    axe = Path(os.environ.get("POSTBELL_TEST_NODE_MODULES", "node_modules")) / "axe-core" / "axe.min.js"
    if not axe.exists():
        pytest.skip("Set POSTBELL_TEST_NODE_MODULES to a node_modules folder that holds axe-core")
    hub.owner.send("owner", "Unbroken" * 60, "Unbroken" * 60)
    page.add_init_script(path=axe)
    # The markup is the same in both looks, so the second needs only the rules about colour and layout.
    looks = ((1280, "light", {}), (360, "dark", {"runOnly": ["color-contrast", "scrollable-region-focusable"]}))
    findings = []
    for path in [*(path for path in pages(story) if not path.startswith("/mail/")), "/messages/none", "/login"]:
        if path == "/login":
            page.context.clear_cookies()
        page.goto(path)
        for width, scheme, rules in looks:
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            check = "async (options) => (await axe.run(options)).violations"
            for violation in page.evaluate(check, {"resultTypes": ["violations"], **rules}):
                if violation["impact"] in ("serious", "critical"):
                    findings.append((path, width, violation["id"], violation["nodes"][0]["html"]))
            if page.evaluate("document.documentElement.scrollWidth") > width:
                findings.append((path, width, "wider than the screen"))
    assert not findings


def test_a_draft_outlasts_other_buttons_and_going_back_but_not_its_sending(hub, page):
    note = hub.agent("li").send("owner", "The report is late", kind="note").id
    page.goto(f"/messages/{note}")
    reply = page.locator("#reply textarea")
    reply.fill("Send what you have.")
    press(page, "Mark read")
    told(page, "Marked as read.")
    expect(reply).to_have_value("Send what you have.")
    page.get_by_role("link", name="In the audit").click()
    expect(page.locator("#results")).to_contain_text("Note read")
    page.go_back()
    hub.owner.send("owner", "Causes a refresh")
    expect(page.locator("#top .count")).to_contain_text("1")
    expect(reply).to_have_value("Send what you have.")
    press(page, "Send reply")
    told(page, "Replied to li.")
    expect(reply).to_have_value("")


def test_a_task_typed_before_being_signed_out_is_there_after_signing_in_again(hub, page):
    page.goto("/assign")
    page.get_by_label("To", exact=True).fill("owner")
    page.get_by_label("Subject").fill("Book the venue")
    other = page.context.new_page()
    other.goto("/")
    press(other, "Sign out")
    other.wait_for_url("**/login*")
    page.get_by_label("Token").fill(hub.owner_token)
    press(page, "Sign in")
    expect(page.get_by_label("Subject")).to_have_value("Book the venue")


def test_a_press_acts_on_the_request_that_was_pointed_at_and_read_whole(hub, story, page):
    text = "First some harmless housekeeping. " * 12 + "I will also drop the customers table."
    wanted = story.li.send("owner", "May I tidy up?", text).id
    story.li.send("owner", "May I run the long plan?", "Step. " * 400)
    expect(need(page, "long plan").get_by_role("link", name="Read all of it")).to_be_visible()
    expect(need(page, "long plan").get_by_role("button")).to_have_count(0)
    expect(need(page, "tidy up").locator(".said")).to_have_text(text)

    need(page, "tidy up").get_by_role("button", name="Approve").hover()
    urgent = story.bob.send("owner", "May I wipe the disk?", priority="urgent").id
    expect(page.locator("#connection")).to_contain_text("point elsewhere")
    with page.expect_navigation():
        page.mouse.down()
        page.mouse.up()
    told(page, "Approved. May I tidy up?")
    expect(page.locator("#notice a")).to_have_attribute("href", f"/messages/{wanted}")
    assert [hub.delivery(id).state for id in (wanted, urgent)] == ["done", "pending"]

    press(need(page, "wipe the disk"), "Answer")
    need(page, "wipe the disk").get_by_label("Your answer").fill("Only the cache.")
    page.keyboard.press("Escape")
    page.mouse.move(0, 0)
    expect(need(page, "wipe the disk").get_by_role("button", name="Approve")).to_be_hidden()

    page.evaluate("getSelection().selectAllChildren(document.getElementById('needs-title'))")
    story.bob.send("owner", "Which region?", priority="urgent")
    expect(page.locator("#connection")).to_contain_text("text is selected")
    unpressable = """() => new Promise((resolve) => {
        const last = () => [...document.querySelectorAll("#need-list summary")].at(-1);
        document.addEventListener("htmx:afterSwap", () => resolve(getComputedStyle(last()).pointerEvents));
        getSelection().empty();
    })"""
    assert page.evaluate(unpressable) == "none"

    press(need(page, "Book the venue"), "Cancel task")
    press(need(page, "Book the venue").locator("details[open]"), "Close")
    page.set_viewport_size({"width": 360, "height": 700})
    press(need(page, "Book the venue"), "Answer")
    expect(page.locator("details[open] .quoted")).to_be_in_viewport(ratio=1)
    page.get_by_label("Your answer to harvey").fill("Friday.")
    page.reload()
    expect(page.get_by_label("Your answer to harvey")).to_be_focused()
    expect(page.get_by_label("Your answer to harvey")).to_have_value("Friday.")
    assert hub.delivery(story.question).state == "blocked"

    page.goto(f"/messages/{story.approval}")
    page.get_by_label("Your answer").fill("At ten.")
    press(page, "Send as answer")
    told(page, "Answered. May I post")
    assert (hub.delivery(story.approval).summary, hub.delivery(story.launch).state) == ("At ten.", "pending")


def test_a_draft_outlasts_a_hub_that_is_away_and_its_file_is_attached_once(hub, page):
    file = {"name": "orders.csv", "mimeType": "text/csv", "buffer": b"1,2"}
    page.goto("/assign")
    page.get_by_label("To", exact=True).fill("nobody")
    page.get_by_label("Subject").fill("Sum the orders")
    page.get_by_label("Attachments").set_input_files(file)
    page.route("**/static/bell.svg*", lambda route: None)  # As a frozen hub does.
    expect(page.locator("#connection")).to_contain_text("not answering")
    page.set_viewport_size({"width": 360, "height": 400})
    page.locator("#foot").scroll_into_view_if_needed()
    expect(page.locator("#connection")).to_be_in_viewport()
    page.unroute_all(behavior="ignoreErrors")
    page.route("**/assign?key=*", lambda route: route.abort(), times=1)
    press(page, "Assign task")
    expect(page.locator("#assign")).to_have_count(0)

    page.goto("/assign")
    expect(page.locator("[data-lost]")).to_contain_text("orders.csv")
    page.get_by_label("Attachments").set_input_files(file)
    press(page, "Assign task")
    told(page, "no member named")
    page.goto("/assign")
    expect(page.get_by_label("orders.csv")).to_be_checked()
    page.get_by_label("Attachments").set_input_files(file)
    page.get_by_label("To", exact=True).fill("owner")
    press(page, "Assign task")
    told(page, "Sent to owner. Sum the orders")
    assert [each.name for each in hub.owner.show(page.url.rpartition("/")[2]).attachments] == ["orders.csv"]
    assert [key for key in page.evaluate("Object.keys(sessionStorage)") if not key.startswith("htmx")] == []


def test_output_waits_for_its_reader_a_search_crosses_tabs_and_a_long_check_shows_progress(
    hub, story, page, monkeypatch
):
    job = hub.client(story.job.token).jobs
    job.renew(story.job.id, RenewJob(output="A row\n" * 200))
    page.goto(f"/jobs/{story.job.id}")
    page.locator("#log").evaluate("log => log.scrollTop = -300")
    expect(page.locator("#connection")).to_contain_text("scroll to the end")
    job.renew(story.job.id, RenewJob(output="The last row\n"))
    page.locator("#log").evaluate("log => log.scrollTop = 0")
    expect(page.locator("#log")).to_contain_text("The last row")

    page.goto("/mail")
    page.get_by_label("Search").fill("invoi")
    page.get_by_label("Mailboxes").get_by_role("link", name="Team").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("March invoices")])

    monkeypatch.setattr(audit, "_PROGRESS_SECS", 0)
    with page.expect_request("**/audit/verify/progress*"):
        page.goto("/audit/verify")
    expect(page.get_by_text("The chain verifies.")).to_be_visible()
    page.goto("/nope")
    expect(page.get_by_role("link", name="Go to Home")).to_be_visible()


def test_an_agent_that_cannot_work_is_labelled_and_warned_of_in_the_consoles_words(hub, page):
    spent = AgentSpec("spent", "command", heartbeat=Heartbeat(tick_interval_secs=60, max_ticks=1))
    HandRunner(hub, "looping", spent, AgentSpec("broken", problem="Its agent.toml is not TOML."))
    hub.do(lambda act: act.tx.execute("UPDATE runners SET present_until = present_until + 3600"))
    hub.advance(61)
    hub.do(breakers.trip, "looping", "chain", "it is going round in circles")
    hub.agent("away")
    failed = hub.owner.send("looping", "Renew the certificate").id
    hub.session("looping").fail(failed, "The key is refused. " * 20 + "It was revoked.")
    page.goto("/")
    expect(page.locator("[id='agent:broken']")).to_contain_text("Alive? Cannot start")
    expect(page.locator("[id='agent:spent']")).to_contain_text("Alive? Heartbeat stopped")
    expect(need(page, "round in circles")).to_contain_text("Look at the runs of looping, fix the cause, then unpause")
    expect(need(page, "certificate")).to_contain_text("It was revoked.")

    push(need(page, "certificate"), "Reopen")
    told(page, "It is kept until looping is unpaused.")
    page.goto(f"/messages/{failed}")
    push(page, "Reassign")
    page.get_by_label("New recipient").fill("zz")
    push(page, "Hand over")
    told(page, "There is no member named 'zz'. The Team page lists the members.")
    page.get_by_label("New recipient").fill("broken")
    push(page, "Hand over")
    told(page, "Nothing can wake broken now: Its agent.toml is not TOML.")

    page.goto("/schedules")
    for label, text in (("To", "away"), ("When", "0 9 * * *"), ("Subject", "Water"), ("Details", "Only the ferns.")):
        page.get_by_label(re.compile(rf"^{label}\b")).fill(text)
    page.reload()
    push(page, "Add schedule")
    told(page, "Nothing can wake away now: it has no runtime, and no session of its own is waiting for mail.")
    push(page.locator("#schedules"), "Details")
    expect(page.get_by_text("Only the ferns.")).to_be_visible()
    expect(page.locator("#schedules")).to_contain_text("owner → away")


def test_a_failure_outlasts_a_reply_and_a_draft_outlasts_a_change_of_filter(hub, story, page):
    page.goto(f"/messages/{story.failed}")
    page.locator("#reply textarea").fill("I will ask them.")
    push(page, "Send reply")
    told(page, "Replied to bob. Renew the staging certificate")
    push(page, "Reopen")
    page.get_by_label("What is still missing").fill("Use the new key.")
    page.reload()
    expect(page.get_by_label("What is still missing")).to_have_value("Use the new key.")

    page.goto("/")
    expect(need(page, "staging certificate")).to_contain_text("Failed")
    push(need(page, "Book the venue"), "Answer")
    page.get_by_label("Your answer to harvey").fill("Friday.")
    page.goto("/?hours=12")
    expect(page.get_by_label("Your answer to harvey")).to_have_value("Friday.")

    page.goto(f"/messages/{story.approval}")
    page.get_by_label("Your answer").fill("But at ten.")
    push(page, "Approve")
    told(page, "Approved. May I post")
    assert hub.delivery(story.approval).summary == "But at ten."
    unpressable = """() => {
        for (const each of document.getAnimations()) each.finish();
        document.querySelector("[data-dismiss]").click();
        return getComputedStyle(document.querySelector("#reply button")).pointerEvents;
    }"""
    assert page.evaluate(unpressable) == "none"

    page.route("**/events?*", lambda route: None)  # So that the page does not learn of its sign-in's end.
    page.goto("/audit")
    page.get_by_label("Task").fill(story.done)
    expect(page.locator("#results")).not_to_contain_text("staging certificate")
    expect(page.get_by_text(story.li.session_id).first).to_be_visible()
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    hub.owner.sessions.revoke(hub.events(action="login")[0].detail["id"])
    page.get_by_role("link", name="Export CSV").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not downloads
    page.unroute_all(behavior="ignoreErrors")


def test_on_a_phone_a_goal_is_followed_its_work_reviewed_and_a_colleague_removed(hub, page):
    li, _ = hub.agent("li"), hub.human("ann")
    lexer = PlanTask(key="a", to="li", subject="Lexer", review=["owner"])
    plan = hub.owner.plan(
        Plan(subject="Release", tasks=[lexer, PlanTask(key="b", to="ann", subject="Docs", after=["a"])])
    )
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/messages/{plan.id}")
    li.done(plan.tasks["a"], "It lexes.")
    expect(page.locator("#graph a").first).to_contain_text("In review · li")

    page.goto(f"/messages/{hub.delivery(plan.tasks['a']).waiting_on[0]}")
    push(page, "Send back")
    told(page, "To send work back, say what must change.")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    push(page, "Accept")
    told(page, "Accepted. Review: Lexer")

    page.goto("/team")
    push(page, "Make admin")
    told(page, "ann is now an admin.")
    page.get_by_role("link", name="Remove… ann").press("Enter")
    page.get_by_label("Who takes over").select_option("li")
    push(page, "Remove ann")
    told(page, "Nothing can wake li now")
    assert hub.delivery(plan.tasks["b"], "li").state == "pending"

    # This page shows mail, and is not one that updates.
    page.goto("/team/li/leave")
    expect(page.get_by_text("Docs")).to_be_visible()
    hub.owner.sessions.revoke(hub.events(action="login")[0].detail["id"])
    expect(page).to_have_url("/login?next=%2Fteam%2Fli%2Fleave")
