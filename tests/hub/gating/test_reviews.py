import pytest

from postbell.wire.plans import Plan, PlanTask
from postbell.wire.runner_protocol import AgentSpec, Change
from postbell.workspace.current import render
from tests.harness import refused
from tests.hub.by_hand import HandRunner


def review_for(client):
    (item,) = [item for item in client.inbox().items if item.kind == "task"]
    return client.show(item.id)


def test_work_is_done_only_when_each_reviewer_has_accepted_that_very_work(hub):
    li, bob, ann = hub.agent("li"), hub.agent("bob"), hub.human("ann")
    task = hub.owner.send("li", "Write the parser", "Mind the BOM", review=["bob", "ann"]).id
    waiter = hub.owner.send("li", "Release", after=[task]).id
    handed_in = li.done(task, "First go", attachments=[li.attach("parser.py", "one").id])
    assert (handed_in.state, handed_in.in_review, ann.inbox().items) == ("blocked", True, [])
    for verb, args in (("claim", ()), ("progress", ("x",)), ("block", ("x",)), ("done", ("x",))):
        with refused("in_review"):
            getattr(hub.session("li"), verb)(task, *args)
    hub.owner.reply(task, "Looks fine to me")

    first = review_for(bob)
    assert (first.review_of, bob.download(first.attachments[0].id)) == (task, b"one")
    assert "Mind the BOM" in first.body and "First go" in first.body
    with refused("verdict_required"):
        bob.done(first.id, "Reviewed, found two bugs")
    bob.done(first.id, verdict="accept")
    with refused("closed", task):
        hub.owner.reopen(first.id)
    ann.done(review_for(ann).id, "It drops the last row", verdict="send_back")
    assert "It drops the last row" in render(li.resume())

    li.done(task, "Second go", attachments=[li.attach("parser.py", "two").id])
    bob.done(review_for(bob).id, verdict="accept")
    assert hub.delivery(waiter).state == "blocked"
    ann.done(review_for(ann).id, verdict="accept")
    done = hub.delivery(task)
    assert (done.state, done.summary, done.closed_session) == ("done", "Second go", li.session_id)
    assert hub.delivery(waiter).state == "pending"
    (event,) = hub.events(action="done", message=task)
    assert [each["session"] for each in event.detail["accepted_by"]] == [bob.session_id, ann.session_id]
    assert [(a.summary, a.sent_back_by) for a in hub.owner.show(task).attempts] == [
        ("First go", "ann"),
        ("Second go", None),
    ]
    assert hub.owner.audit.verify().ok


def test_the_third_send_back_fails_the_task_whoever_held_it(hub):
    li, bob, harvey, lead = (hub.agent(name) for name in ("li", "bob", "harvey", "lead"))
    task = lead.send("li", "Task", review=["bob"]).id
    for author in (li, li, harvey):
        if author is harvey:
            lead.reassign(task, "harvey")
        author.done(task, "Done")
        bob.done(review_for(bob).id, "Still wrong", verdict="send_back")
    assert hub.delivery(task, "harvey").state == "failed"
    assert [item.subject for item in lead.inbox().items] == ["Failed: Task"]
    with refused("closed", "Only a person"):
        lead.reopen(task)


@pytest.mark.parametrize("ending", ["fail", "cancel"])
def test_a_review_that_is_lost_holds_the_work_and_cannot_be_waived(hub, ending):
    li, bob, harvey = (hub.agent(name) for name in ("li", "bob", "harvey"))
    task = hub.owner.send("li", "Task", review=["bob"]).id
    li.done(task, "Done")
    review = review_for(bob).id
    bob.fail(review, "No access") if ending == "fail" else hub.owner.cancel(review)
    assert (hub.delivery(task).held_by, hub.delivery(task).attempt) == ([review], 1)
    (note,) = hub.owner.inbox().items
    assert f"{task} is held" in hub.owner.show(note.id).body
    with refused("in_review"):
        hub.owner.waive(task, review, "Skip it")
    with refused("own_review"):
        hub.owner.reassign(review, "li")
    hub.owner.reassign(review, "harvey")
    harvey.done(review, verdict="accept")
    assert hub.delivery(task).state == "done"


@pytest.mark.parametrize("verb", ["cancel", "reassign", "fail"])
def test_taking_the_work_away_withdraws_its_review(hub, verb):
    li, bob, _ = (hub.agent(name) for name in ("li", "bob", "harvey"))
    task = hub.owner.send("li", "Task", review=["bob"]).id
    li.done(task, "Done")
    review = review_for(bob).id
    {
        "cancel": hub.owner.cancel,
        "reassign": lambda id: hub.owner.reassign(id, "harvey"),
        "fail": lambda id: li.fail(id, "No"),
    }[verb](task)
    with refused("closed"):
        bob.done(review, verdict="accept")
    with refused("closed"):
        hub.owner.reopen(review)
    assert "done" not in {delivery.state for delivery in hub.owner.show(task).deliveries}


def test_an_author_cannot_get_round_review(hub):
    li, bob, harvey, _ = (hub.agent(name) for name in ("li", "bob", "harvey", "sophia"))
    HandRunner(hub, AgentSpec("harvey", "command", review=["bob"]), AgentSpec("tests", "check", checks=True))
    for to, review, code in (
        ("li", "li", "own_review"),
        (["li", "sophia"], "bob", "invalid"),
        ("tests", (), "invalid"),
    ):
        with refused(code):
            hub.owner.send(to, "Task", review=review)
    task = hub.owner.send("li", "Task", review=["bob"]).id
    with refused("own_review"):
        hub.owner.reassign(task, "bob")
    own = li.send("li", "The same, unseen").id
    assert li.done(own, "Done").in_review
    with refused("forbidden", "your own work"):
        li.reassign(review_for(bob).id, "sophia")
    li.reassign(detour := li.send("sophia", "The same again").id, "li")
    assert li.done(detour, "Done").in_review
    harvey.reassign(passed := harvey.send("harvey", "Always reviewed").id, "li")
    assert li.done(passed, "Done").in_review


@pytest.fixture
def coder(hub):
    lander = AgentSpec("tests", "check", checks=True, repo=True, lands=True, protect=["conftest.py", ".github/**"])
    return HandRunner(hub, AgentSpec("li", "command", repo=True), lander)


def test_done_in_a_repository_takes_effect_only_with_its_commit(hub, coder):
    task = hub.owner.send("li", "Task").id
    for ending in ({}, {"rejected": "key.pem holds a secret"}, {"change": Change("abc", "postbell/1")}):
        assert hub.delivery(task).state == "pending"
        (order,) = coder.take()
        assert hub.client(order.token).done(task, "Done").state == "blocked"
        coder.end(order, **ending)
    assert (hub.delivery(task).state, hub.delivery(task).commit.sha) == ("done", "abc")
    assert hub.owner.show(task).attempts[1].sent_back == "key.pem holds a secret"


@pytest.mark.parametrize("path", ["src/a.py", "tests/conftest.py", ".github/workflows/ci.yml"])
def test_a_protected_file_needs_a_persons_review_before_the_checker_that_lands(hub, coder, path):
    task = hub.owner.send("li", "Task", review=["tests"]).id
    (order,) = coder.take()
    hub.client(order.token).done(task, "Done")
    coder.end(order, change=Change("abc", "postbell/1", [path], "+ a line"))
    review = hub.owner.show(hub.delivery(task).waiting_on[0])
    assert (review.deliveries[0].to, review.commit.sha) == ("tests" if path == "src/a.py" else "owner", "abc")
    assert "+ a line" in review.body


def test_a_pattern_protects_however_it_is_spelled_and_through_a_pool_of_checkers(hub):
    protect = ["**/conftest.py", "./Makefile", "ci/", ".github", "src/**/rules.py"]
    lander = AgentSpec("tests", "check", checks=True, repo=True, lands=True, protect=protect)
    runner = HandRunner(hub, AgentSpec("li", "command", repo=True), lander)
    hub.owner.members.add("checkers", "pool", members=["tests"])
    bob = hub.agent("bob")
    hub.agent("joe").done(first := hub.owner.send("joe", "Order", review=["checkers", "bob"]).id, "Done")
    assert review_for(bob).review_of == first
    protected = ["conftest.py", "Makefile", "ci/run.sh", ".github/workflows/a.yml", "src/rules.py", "src/a/rules.py"]
    for path in (*protected, "cider/my_conftest.py"):
        task = hub.owner.send("li", "Task", review=["checkers"]).id
        (order,) = runner.take()
        hub.client(order.token).done(task, "Done")
        runner.end(order, change=Change("abc", "postbell/1", [path], "+ a line"))
        review = hub.owner.show(hub.delivery(task).waiting_on[0])
        assert (review.deliveries[0].to == "owner") == (path in protected), path


def test_an_agent_cannot_have_work_landed_without_the_reviewers_that_were_put_over_it(hub):
    lander = AgentSpec("tests", "check", checks=True, repo=True, lands=True)
    runner = HandRunner(hub, "li", AgentSpec("bob", "command", review=["tests"]), lander)
    hub.agent("critic"), hub.agent("sophia"), hub.owner.agents.pause("bob")
    for name, agents in (("others", ["bob"]), ("checkers", ["tests"])):
        hub.owner.members.add(name, "pool", members=agents)
    task = hub.owner.send("li", "Task", review=["critic", "tests"]).id
    (order,) = runner.take()
    li = hub.client(order.token)
    li.reassign(detour := li.send("sophia", "By a detour").id, "bob")
    sent = [detour, li.send("bob", "By its reviewer").id, li.send("sophia", "By a pool", review=["checkers"]).id]
    sent += li.plan(Plan(part_of=task, tasks=[PlanTask(key="a", to="others", subject="By a plan")])).tasks.values()
    li.fail(task, "I have another idea")
    sent.append(li.send("li", "After giving up", review=["tests"]).id)
    assert ["critic" in hub.owner.show(each).review for each in sent] == [True] * 5


def test_an_agent_cannot_escape_a_pools_review_by_sending_that_pool_its_work(hub):
    li, _ = hub.agent("li"), hub.agent("bob")
    hub.owner.members.add("coders", "pool", members=["li", "bob"])
    hub.owner.send("li", "Task", review=["coders"])
    assert hub.owner.show(li.send("coders", "The same").id).review == ["coders"]


def test_an_agent_replaces_only_a_reviewer_that_it_chose_and_never_with_a_checker(hub):
    lead, li, bob, _, _ = (hub.agent(name) for name in ("lead", "li", "bob", "critic", "sophia"))
    lander = AgentSpec("tests", "check", checks=True, repo=True, lands=True)
    HandRunner(hub, AgentSpec("bob", "command", review=["critic"]), lander)

    def review_of(author, to, **options):
        return author.done(lead.send(to, "Task", **options).id, "Done").waiting_on[0]

    chosen = review_of(li, "li", review=["critic"])
    with refused("forbidden", "checker"):
        lead.reassign(chosen, "tests")
    assert lead.reassign(chosen, "sophia").to == "sophia"
    with refused("forbidden", "did not choose critic"):
        lead.reassign(review_of(bob, "bob"), "lead")
    hub.owner.send("lead", "Goal", review=["sophia"])
    with refused("forbidden", "did not choose sophia"):
        lead.reassign(inherited := review_of(li, "li", review=["sophia"]), "lead")
    assert lead.reassign(inherited, "owner").to == "owner"
