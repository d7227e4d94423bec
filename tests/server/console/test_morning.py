"""Reviews, goals, pools and schedules, as a person meets them."""

import random
import re
from datetime import UTC, datetime
from itertools import combinations

import pytest

from postbell.server.console import graph
from postbell.wire.plans import Goal, Part, Plan, PlanTask
from postbell.wire.runner_protocol import AgentSpec, Change
from tests.hub.by_hand import HandRunner
from tests.hub.test_digest import set_aside
from tests.server.console.test_pages import in_order, needs


def test_a_review_is_one_page_and_home_only_leads_to_it(hub, owner):
    runner = HandRunner(hub, AgentSpec("li", "command", repo=True))
    answer = owner.submit("/assign", to="li", subject="Parse it", body="Mind the BOM", review="owner")
    task = answer.headers["Location"].rpartition("/")[2]

    def hand_in(summary):
        (order,) = runner.take()
        li = hub.client(order.token)
        li.done(task, summary, attachments=[li.attach("notes.md", b"x").id])
        runner.end(order, change=Change("abc", "postbell/1", ["a.py"], "-old\n+<b>new</b>\n"))
        return f"/messages/{hub.delivery(task).waiting_on[0]}"

    path = hand_in("First go")
    assert f'href="{path}">Review' in owner.get("/").html and not re.search("Approve|Mark done", needs(owner))
    assert "In review" in owner.read("/mail/sent") and "In review li" in owner.read(f"/messages/{task}")
    assert in_order(owner.read(path), "Mind the BOM", "First go", "notes.md", "-old +<b>new</b>", "Accept", "Send back")
    assert owner.submit(f"{path}/send-back", body=" ").status == 400 and hub.delivery(task).in_review
    owner.submit(f"{path}/send-back", body="It drops a row")

    second = hand_in("Second go")
    assert in_order(owner.read(second), "It drops a row", "Second go")
    owner.submit(f"{path}/accept")
    assert hub.delivery(task).in_review
    owner.submit(f"{second}/accept")
    assert hub.delivery(task).state == "done"


def test_home_names_a_task_that_was_set_aside_and_one_that_its_reviewer_failed(hub, owner):
    li, bob = hub.agent("li"), hub.agent("bob")
    set_aside(hub, hub.owner.send("li", "Hang").id)
    task = hub.owner.send("li", "Parse", review=["bob"]).id
    for _ in range(3):
        li.done(task, "Done")
        bob.done(hub.delivery(task).waiting_on[0], "Still wrong", verdict="send_back")
    text = needs(owner)
    assert (
        in_order(text, "Set aside Hang", "Reopen", "Failed Parse", "Still wrong", "Dismiss") and "Question" not in text
    )


def test_a_goal_shows_its_parts_and_takes_more_for_a_pool(hub, owner):
    li = hub.agent("li")
    hub.owner.members.add("coders", "pool", members=["li"])
    tasks = [PlanTask(key="a", to="li", subject="<b>Lexer"), PlanTask(key="b", to="li", subject="Docs", after=["a"])]
    plan = hub.owner.plan(Plan(subject="Release", tasks=tasks))
    li.fail(plan.tasks["a"], "No disk")
    owner.submit("/assign", to="coders", subject="Tag it", part_of=plan.id)
    shown = owner.read(f"/messages/{plan.id}")
    assert all(box in shown for box in ("<b>Lexer Failed · li", "Docs Held · li", "Tag it Pending · coders"))
    assert in_order(owner.read("/agents"), "Pools", "coders", "li", "1 ready, 0 blocked")
    assert in_order(owner.read("/"), "1 failed", "Release 0 of 3 parts", "Lexer failed: No disk holds 2 tasks")

    owner.submit(f"/messages/{plan.id}/edit", priority="urgent", due="2027-02-01T09:00")
    goal = hub.owner.show(plan.id)
    assert (goal.priority, goal.due) == ("urgent", datetime(2027, 2, 1, 9, tzinfo=UTC))


def test_a_schedule_takes_a_tasks_terms_and_is_paused_and_run(hub, owner):
    hub.agent("li")
    terms = {"review": "owner", "expect": "books.csv", "once": "yes", "due_seconds": "3600", "priority": "high"}
    owner.submit("/schedules", to="li", cron="0 17 L * *", subject="Close the books", **terms)
    path = f"/schedules/{hub.owner.schedules.list().items[0].id}"
    owner.submit(f"{path}/pause")
    assert in_order(owner.read("/schedules"), "due in 1 h", "reviewed by owner", "Paused", "Unpause")
    owner.submit(f"{path}/run")
    owner.submit(f"{path}/unpause")
    (schedule,) = hub.owner.schedules.list().items
    task = hub.owner.show(schedule.last_message)
    assert (schedule.paused, task.review, task.expect, task.once) == (False, ["owner"], ["books.csv"], True)


@pytest.mark.parametrize("links", [0, 1, 3])
def test_in_a_graph_of_200_no_boxes_overlap_and_each_is_below_what_it_waits_for(links):
    rng, ids = random.Random(links), [str(number) for number in range(200)]
    parts = [
        Part(id, id, "goal", 1, ["li"], "blocked", [], False, False, None, rng.sample(ids[:n], min(n, links)), None, 0)
        for n, id in enumerate(ids)
    ]
    drawn = graph.graph(Goal(parts[0], parts, 0, {}))
    boxes = {box.part.id: box for box in drawn.boxes}
    assert len(boxes) == 200 and drawn.width < 1120
    assert all(abs(a.x - b.x) > graph.WIDTH or abs(a.y - b.y) > graph.HEIGHT for a, b in combinations(drawn.boxes, 2))
    assert all(boxes[earlier].y < boxes[part.id].y for part in parts for earlier in part.after)
