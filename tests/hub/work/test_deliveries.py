from postbell.wire.runner_protocol import AgentSpec
from tests.harness import refused
from tests.hub.by_hand import HandRunner


def notes_for(client):
    return [item.subject for item in client.inbox().items if item.kind == "note"]


def test_each_recipient_owes_its_own_delivery(hub):
    li, _ = hub.agent("li"), hub.agent("bob")
    task = hub.owner.send(["li", "bob"], "Read the policy").id
    li.done(task, "Read it")
    assert {row.to: row.state for row in hub.owner.show(task).deliveries} == {"li": "done", "bob": "pending"}
    with refused("recipient_required", "bob, li"):
        hub.owner.cancel(task)
    assert hub.owner.cancel(task, recipient="bob").state == "cancelled"


def test_a_holder_that_stops_renewing_loses_the_claim_and_the_doorbell_rings_again(hub):
    first, second = hub.agent("li"), hub.session("li")
    task = hub.owner.send("li", "Long job").id
    due = first.claim(task, lease_seconds=100).due
    hub.advance(80)
    assert first.progress(task, "Step two is next").due == due
    hub.advance(80)
    with refused("claimed"):
        second.done(task, "Taken")
    hub.advance(21)
    assert second.wait(0).messages == [task]
    reclaimed = second.claim(task, lease_seconds=10)
    assert (reclaimed.attempt, reclaimed.progress) == (2, "Step two is next")
    hub.advance(11)
    with refused("stale_attempt"):
        first.done(task, "Late")
    assert second.done(task, "Finished").state == "done"


def test_done_needs_a_summary_and_every_deliverable(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Pull the metrics", expect=["metrics.csv", "notes.md"]).id
    files = [li.attach(name, b"data").id for name in ("metrics.csv", "notes.md")]
    with refused("text_required", "fail"):
        li.done(task, "  ", attachments=files)
    with refused("missing_deliverable", "asks for notes.md,"):
        li.done(task, "Pulled", attachments=files[:1])
    assert hub.delivery(task).state == "pending"
    assert [file.name for file in li.done(task, "Pulled", attachments=files).attachments] == ["metrics.csv", "notes.md"]


def test_repeating_ones_own_done_is_harmless_but_another_sessions_is_refused(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Task").id
    assert li.done(task, "First") == li.done(task, "Second")
    with refused("closed"):
        hub.session("li").done(task, "Third")
    assert len(hub.events(action="done")) == 1


def test_work_that_was_cancelled_reassigned_or_reopened_cannot_be_finished_blindly(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    task = hub.owner.send("li", "Task").id
    li.progress(task, "Half done")
    hub.owner.cancel(task)
    with refused("closed"):
        li.done(task, "Anyway")
    assert hub.owner.reopen(task).attempt == 2
    with refused("stale_attempt"):
        li.done(task, "From before")
    assert hub.owner.reassign(task, "bob").progress == "Half done"
    with refused("reassigned", "bob"):
        li.claim(task)
    bob.fail(task, "No access")
    assert hub.owner.reassign(task, "li").state == "pending"
    li.claim(task)
    assert li.done(task, "At last").state == "done"
    assert hub.owner.audit.verify().ok


def test_senders_hear_of_outcomes_but_never_of_their_own_acts_or_of_closed_notes(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    li.done(bob.send("li", "A").id, "Did it")
    li.done(bob.send("li", "Quiet", notify=False).id, "Did it")
    li.fail(bob.send("li", "B", notify=False).id, "Cannot")
    li.block(bob.send("li", "C").id, "Which one?")
    li.done(bob.send("li", "A note", kind="note").id)
    li.fail(li.send("li", "My own").id, "Changed my mind")
    li.done(hub.owner.send("li", "D").id, "Did it")
    li.fail(hub.owner.send("li", "E").id, "Cannot")
    assert notes_for(bob) == ["Done: A", "Failed: B", "Blocked: C"]
    assert notes_for(hub.owner) == ["Failed: E"]
    assert notes_for(li) == []
    bob.done_notes([item.id for item in bob.inbox().items])
    assert bob.inbox().items == []


def test_a_task_waits_for_all_of_a_dependency_following_reassignment(hub):
    li, bob, harvey = (hub.agent(name) for name in ("li", "bob", "harvey"))
    first = hub.owner.send(["bob", "harvey"], "First").id
    second = hub.owner.send("li", "Second", after=[first]).id
    with refused("dependency_open", first):
        li.done(second, "Too early")
    harvey.done(first, "My part")
    hub.owner.reassign(first, "owner", recipient="bob")
    hub.owner.reply(second, "A reply releases nothing here")
    assert hub.delivery(second).state == "blocked"
    hub.owner.done(first, "The rest")
    assert second in li.wait(0).messages
    assert bob.inbox().items == []


def test_a_dependency_that_fails_releases_its_waiter_with_the_cause(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Deploy").id
    approval = li.send("owner", "May I deploy?").id
    assert li.block(task, "Needs approval", on=[approval]).waiting_on == [approval]
    hub.owner.fail(approval, "Not on a Friday")
    released = hub.delivery(task)
    assert (released.state, released.waiting_on) == ("pending", [])
    assert "Not on a Friday" in released.reason
    assert li.block(task, "Again", on=[approval]).state == "pending"


def test_a_cycle_of_dependencies_is_refused(hub):
    li = hub.agent("li")
    first = hub.owner.send("li", "First").id
    third = hub.owner.send("li", "Third", after=[hub.owner.send("li", "Second", after=[first]).id]).id
    for target in (first, third):
        with refused("dependency_cycle"):
            li.block(first, "Round we go", on=[target])
    assert hub.delivery(first).state == "pending"


def test_a_reply_releases_a_block_that_waits_on_nothing(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Draft the post").id
    li.block(task, "Which tone?")
    assert li.wait(0).messages == []
    answer = hub.owner.reply(hub.owner.inbox().items[0].id, "Dry").id
    assert li.wait(0).messages == [task, answer]


def test_resume_restores_claims_next_steps_and_what_was_delegated(hub):
    li, _ = hub.agent("li"), hub.agent("bob")
    claimed, blocked, pending = (hub.owner.send("li", subject).id for subject in "ABC")
    li.progress(claimed, "Next: the tests")
    delegated = li.send("bob", "Part of B").id
    li.block(blocked, "Waiting for bob", on=[delegated])
    resume = hub.session("li", "heartbeat").resume()
    lists = (resume.claimed, resume.blocked, resume.pending, resume.delegated)
    assert [[work.id for work in works] for works in lists] == [[claimed], [blocked], [pending], [delegated]]
    assert (resume.claimed[0].progress, resume.blocked[0].waiting_on) == ("Next: the tests", [delegated])


def test_a_body_that_a_run_lays_out_anew_is_a_result(hub):
    runner = HandRunner(hub, AgentSpec("li", "claude"))
    task = hub.owner.send("li", "Put each on a line of its own", "red green blue\n").id
    li = hub.client(runner.take()[0].token)
    with refused("not_a_result", "only repeats"):
        li.done(task, "red green blue")
    assert li.done(task, "red\ngreen\nblue").state == "done"


def test_a_script_or_a_model_with_a_file_may_sum_up_in_the_tasks_own_words(hub):
    runner = HandRunner(hub, "li", AgentSpec("bob", "claude"))
    task = hub.owner.send(["li", "bob"], "Sort the list").id
    runs = {order.agent: hub.client(order.token) for order in runner.take()}
    assert runs["li"].done(task, "Sort the list").state == "done"
    sorted_list = runs["bob"].attach("list.txt", "a\nb\n").id
    assert runs["bob"].done(task, "Sort the list", attachments=[sorted_list]).state == "done"
