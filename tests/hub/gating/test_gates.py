from datetime import UTC, datetime

import pytest

from postbell.workspace.current import render
from tests.harness import refused
from tests.hub.by_hand import HandRunner

HOUR = 3600


def notes(client):
    return [client.show(item.id) for item in client.inbox().items if item.kind == "note"]


def test_a_pipeline_passes_its_files_along_stops_at_a_failure_and_goes_on_after_reopen(hub):
    li, bob, harvey = (hub.agent(name) for name in ("li", "bob", "harvey"))
    research = hub.owner.send("li", "Research").id
    build = hub.owner.send("bob", "Build", after=[research]).id
    review = hub.owner.send("harvey", "Review", after=[build]).id
    ship = hub.owner.send("li", "Ship", after=[review]).id
    li.done(research, "Three options", attachments=[li.attach("options.md", "a, b, c").id])
    (gate,) = bob.show(build).gates
    assert (gate.subject, gate.results[0].summary) == ("Research", "Three options")
    assert bob.download(bob.show(research).deliveries[0].attachments[0].id) == b"a, b, c"
    assert all(words in render(bob.resume()) for words in ("Research", "Three options", "options.md"))
    with refused("not_yours"):
        harvey.show(research)

    bob.fail(build, "No compiler")
    held = hub.delivery(review)
    assert (held.state, held.held_by, "No compiler" in held.reason) == ("blocked", [build], True)
    (note,) = notes(hub.owner)
    assert all(words in note.body for words in ("No compiler", review, ship, "reopen", "waive", "cancel"))
    hub.owner.reply(review, "Go on")
    for verb, args in (("claim", ()), ("progress", ("x",)), ("block", ("x",)), ("done", ("x",))):
        with refused("held", build):
            getattr(harvey, verb)(review, *args)

    hub.owner.reopen(build)
    assert (hub.delivery(review).state, hub.delivery(review).held_by) == ("blocked", [])
    bob.done(build, "Built", attachments=[bob.attach("app", "binary").id])
    assert harvey.download(harvey.show(review).gates[0].results[0].attachments[0].id) == b"binary"
    assert hub.delivery(review).state == "pending"
    assert hub.owner.audit.verify().ok


@pytest.mark.parametrize("lost_first", [True, False])
def test_a_cancellation_holds_what_was_sent_before_or_after_it_but_not_a_clean_up(hub, lost_first):
    hub.agent("li")
    write = hub.owner.send("li", "Write copy").id
    if lost_first:
        hub.owner.cancel(write, reason="Wrong product")
    sent = [hub.owner.send("li", "Publish copy", after=[write]) for _ in range(2)]
    tidy = hub.owner.send("li", "Tidy up", after_end=[write]).id
    if not lost_first:
        hub.owner.cancel(write, reason="Wrong product")
    assert [hub.delivery(each.id).held_by for each in sent] == [[write], [write]]
    assert any("held" in warning for warning in sent[0].warnings) == lost_first
    assert (hub.delivery(tidy).state, hub.owner.show(tidy).gates[0].results[0].reason) == ("pending", "Wrong product")
    (note,) = notes(hub.owner)
    assert all(each.id in note.body for each in sent)
    for each in sent:
        hub.owner.waive(each.id, write, "The old copy will do")
    assert (hub.delivery(sent[0].id).state, notes(hub.owner)) == ("pending", [])
    assert hub.owner.show(sent[0].id).gates[0].waived_reason == "The old copy will do"
    assert [event.member for event in hub.events(action="waive")] == ["owner", "owner"]


def test_reassigning_a_failed_task_releases_its_waiter_once_it_is_done(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    first = hub.owner.send("li", "First").id
    second = hub.owner.send("li", "Second", after=[first]).id
    li.fail(first, "Not mine")
    hub.owner.reassign(second, "bob")
    assert hub.delivery(second, "bob").held_by == [first]
    hub.owner.reassign(first, "bob")
    bob.done(first, "Mine")
    assert hub.delivery(second, "bob").state == "pending"


def test_reopening_finished_work_blocks_what_has_not_started_and_warns_what_has(hub):
    li, bob, harvey = (hub.agent(name) for name in ("li", "bob", "harvey"))
    first = hub.owner.send("li", "First").id
    begun, untouched = (harvey.send("bob", "Next", after=[first]).id for _ in range(2))
    li.done(first, "Secret")
    assert bob.show(begun).gates[0].results == []
    with refused("not_yours"):
        bob.show(first)
    bob.claim(begun)
    hub.owner.reopen(first)
    assert [hub.delivery(id).state for id in (begun, untouched)] == ["claimed", "blocked"]
    assert [begun in note.body for client in (bob, harvey) for note in notes(client)] == [True, True]
    assert bob.done(begun, "Finished").state == "done"


def test_a_large_release_is_finished_by_the_sweep(make_hub):
    hub = make_hub(rate_limit=0, sweep_secs=1000)
    li = hub.agent("li")
    first = hub.owner.send("li", "First").id
    waiters = [hub.owner.send("li", "Next", after=[first]).id for _ in range(60)]
    li.done(first, "Done")
    assert hub.delivery(waiters[-1]).state == "blocked"
    hub.sweep()
    assert li.resume().totals.pending == 60


def test_a_task_starts_only_after_a_yes_to_the_results_before_it(hub):
    li, bob, ann = hub.agent("li"), hub.agent("bob"), hub.human("ann")
    build = bob.send("li", "Build").id
    ship = bob.send("li", "Ship", "To production", after=[build], approve="ann").id
    assert ann.inbox().items == []
    li.done(build, "Built")
    request = ann.show(ann.inbox().items[0].id)
    assert "To production" in request.body
    assert {gate.id: gate.results[0].summary for gate in request.gates}[build] == "Built"
    with refused("asked_of_a_person"):
        hub.owner.reassign(request.id, "li")
    ann.fail(request.id, "Not on a Friday")
    assert hub.delivery(ship).held_by == [request.id]
    assert [note.subject for note in notes(bob)] == ["Done: Build", "Failed: Approve: Ship"]
    with refused("asked_of_a_person"):
        bob.waive(ship, request.id, "Surely fine")
    bob.reopen(request.id)
    with refused("asked_of_a_person", "refused"):
        bob.reassign(request.id, "owner")
    ann.done(request.id, "Now it is Monday")
    li.done(ship, "Shipped")
    assert bob.reopen(ship).state == "blocked"
    assert [item.subject for item in ann.inbox().items] == ["Approve: Ship"]
    bob.cancel(ship)
    assert ann.inbox().items == []
    with refused("invalid", "Only a person"):
        bob.send("li", "Ship", approve="li")
    assert hub.owner.audit.verify().ok


@pytest.mark.parametrize("way_out", ["granted anew", "waived"])
def test_an_agent_cannot_finish_what_a_person_refused(hub, way_out):
    li, ann = hub.agent("li"), hub.human("ann")
    task = hub.owner.send("li", "Deploy").id
    li.progress(task, "Next: run deploy.sh")
    request, unrelated = li.send("ann", "May I?").id, li.send("ann", "Tea?").id
    li.block(task, "Asked ann", on=[request, unrelated])
    ann.done(unrelated, "Yes")
    ann.fail(request, "Not on a Friday")
    assert task in li.wait(0).messages
    state = render(li.resume())
    assert ("Not on a Friday" in "".join(state.splitlines()[:4]), "deploy.sh" in state) == (True, False)
    for to in ("li", "owner"):
        with refused("asked_of_a_person"):
            li.reassign(request, to)
    li.block(task, "Asked someone else", on=[other := li.send("owner", "May I?").id])
    hub.owner.done(other, "Why not")
    with refused("not_granted", "Not on a Friday"):
        li.done(task, "Deployed")
    if way_out == "waived":
        hub.owner.waive(task, request, "I spoke to ann")
    else:
        li.block(task, "Asked again", on=[again := li.send("ann", "May I now?").id])
        ann.done(again, "Yes")
    assert li.done(task, "Deployed").state == "done"


def test_cancelling_or_outwaiting_a_request_grants_nothing(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    hub.human("ann")
    task = hub.owner.send("li", "Deploy").id
    request, part = li.send("owner", "May I?").id, li.send("bob", "Part").id
    li.block(task, "Both", on=[request, part])
    bob.fail(part, "Cannot")
    with refused("not_granted", "has not answered"):
        li.done(task, "Deployed")
    with refused("asked_of_a_person"):
        li.reassign(request, "bob")
    li.reassign(request, "ann")
    li.cancel(request)
    with refused("not_granted", "cancelled"):
        li.done(task, "Deployed")
    assert li.fail(task, "Nobody agreed").state == "failed"


def test_an_empty_file_or_the_senders_own_is_no_deliverable(hub):
    li = hub.agent("li")
    given = hub.owner.attach("report.md", "Fill me in")
    task = hub.owner.send("li", "Report", expect=["report.md"], attachments=[given.id]).id
    for file, why in ((given, "own file"), (li.attach("report.md", "Fill me in"), "own file")):
        with refused("missing_deliverable", why):
            li.done(task, "Done", attachments=[file.id])
    with refused("missing_deliverable", "empty"):
        li.done(task, "Done", attachments=[li.attach("report.md", "").id])
    assert li.done(task, "Done", attachments=[li.attach("report.md", "Filled in").id]).state == "done"


@pytest.mark.parametrize("begun_by", ["claim", "run", "nothing"])
def test_done_is_refused_while_a_reply_that_came_meanwhile_is_unread(hub, begun_by):
    li = hub.agent("li")
    runner = HandRunner(hub, "li")
    task = hub.owner.send("li", "Book it").id
    li.block(task, "Which day?")
    hub.owner.reply(task, "Monday")
    if begun_by == "claim":
        li.claim(task)
    elif begun_by == "run":
        li = hub.client(runner.take()[0].token)
    wait = hub.owner.reply(task, "WAIT").id
    with refused("unread_reply", f'{wait}: "WAIT" Act'):
        li.done(task, "Booked")
    li.done(wait)
    assert li.done(task, "Not booked yet").state == "done"


def test_every_attempt_keeps_its_notes_summary_files_and_why_it_was_sent_back(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Book the rows").id
    for note in ("Row 17 is a duplicate", "Next: row 18"):
        li.progress(task, note)
    li.done(task, "Booked", attachments=[li.attach("rows.csv", "first").id])
    hub.owner.reopen(task, reason="Row 20 is missing")
    li.progress(task, "Next: row 20")
    assert all(words in render(li.resume()) for words in ("Row 17", "Row 20 is missing", "Next: row 20"))
    li.done(task, "All booked", attachments=[li.attach("rows.csv", "second").id])
    first, second = hub.owner.show(task).attempts
    assert (first.by, first.summary, first.sent_back) == ("li", "Booked", "Row 20 is missing")
    assert (first.progress, second.progress) == (["Row 17 is a duplicate", "Next: row 18"], ["Next: row 20"])
    assert [hub.owner.download(each.attachments[0].id) for each in (first, second)] == [b"first", b"second"]


def test_an_answer_to_an_older_question_does_not_release_a_newer_one(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Clean up").id
    older = li.block(task, "May I delete the logs?").question
    newer = li.block(task, "May I delete the backups?").question
    assert [note.id for note in notes(hub.owner)] == [newer]
    assert newer in hub.owner.reply(older, "Yes").warnings[0]
    hub.http("POST", "/v1/messages", {"reply_to": task, "body": "Yes", "answers": [older]})
    assert hub.delivery(task).state == "blocked"
    hub.owner.reply(newer, "No")
    assert (hub.delivery(task).state, notes(hub.owner)) == ("pending", [])


def test_an_admins_cancel_tells_the_sender_and_withdraws_what_was_asked_for_it(hub):
    li, bob, ann = hub.agent("li"), hub.agent("bob"), hub.human("ann")
    task = bob.send("li", "Deploy").id
    li.block(task, "Asked ann", on=[li.send("ann", "May I?").id])
    hub.owner.cancel(task, reason="Not this week")
    assert [(note.subject, note.body) for note in notes(bob)] == [("Cancelled: Deploy", "Not this week")]
    assert ann.inbox().items == []


def test_only_the_root_cause_escalates_and_a_default_due_starts_at_the_release(hub):
    li = hub.agent("li")
    first = hub.owner.send("li", "First").id
    second = hub.owner.send("li", "Second", after=[first]).id
    dated = hub.owner.send("li", "Dated", after=[first], due=datetime.fromtimestamp(hub.now() + 26 * HOUR, UTC)).id
    hub.advance(25 * HOUR)
    assert {alert.message for alert in hub.owner.alerts().items} == {first}
    hub.advance(2 * HOUR)
    assert {alert.message for alert in hub.owner.alerts().items} == {first, dated}
    li.done(first, "Done")
    assert hub.delivery(second).due.timestamp() == pytest.approx(hub.now() + 24 * HOUR, abs=60)


def test_work_behind_a_moving_queue_is_not_late_until_the_queue_stops(hub):
    li = hub.agent("li")
    *earlier, last = (hub.owner.send("li", "Task").id for _ in range(4))
    for task in earlier:
        hub.advance(1500)
        li.done(task, "Done")
    assert hub.owner.alerts(ended=True).items == []
    hub.advance(1801)
    assert [alert.message for alert in hub.owner.alerts().items] == [last]


def test_a_hold_that_an_agent_ignores_reaches_a_person_once(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    first = bob.send("li", "First").id
    for _ in range(3):
        bob.send("li", "Next", after=[first])
    li.fail(first, "Cannot")
    bob.done_notes([note.id for note in notes(bob)])
    hub.advance(4 * HOUR + 1)
    assert [alert.kind for alert in hub.owner.alerts().items] == ["held"]
    bob.reopen(first)
    assert hub.owner.alerts().items == []


def test_neither_a_long_lease_nor_a_loop_of_reopening_keeps_work_from_a_person(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    far = datetime.fromtimestamp(hub.now() + 10_000 * HOUR, UTC)
    looped = bob.send("li", "Looped", due=far).id
    for _ in range(3):
        hub.advance(60)
        bob.cancel(looped), bob.reopen(looped)
    hub.sweep()
    assert [alert.message for alert in hub.owner.alerts().items] == [looped]
    leased = hub.owner.send("li", "Leased", due=far).id
    li.claim(leased, lease_seconds=3650 * 24 * HOUR)
    hub.advance(7 * 24 * HOUR + 1)
    assert leased in [alert.message for alert in hub.owner.alerts().items]


def test_runs_that_finish_a_persons_work_do_not_spend_the_hourly_budget(make_hub):
    hub = make_hub(max_runs_per_hour=2)
    runner = HandRunner(hub, "li")
    for _ in range(4):
        task = hub.owner.send("li", "Task").id
        (order,) = runner.take()
        hub.client(order.token).done(task, "Done")
        runner.end(order)
    assert hub.owner.alerts().items == []
