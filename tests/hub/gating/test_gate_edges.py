"""Roundabout ways to a gate: by reopening, reassigning and waiving."""

import pytest

from tests.harness import refused


def asked(person):
    (request,) = [item.id for item in person.inbox().items if item.kind == "task"]
    return request


@pytest.fixture
def team(hub):
    """li has sent bob a draft to write, and its publication, which ann must approve."""
    li, bob, ann = hub.agent("li"), hub.agent("bob"), hub.human("ann")
    draft = li.send("bob", "Write copy").id
    return li, bob, ann, draft, li.send("bob", "Publish", after=[draft], approve="ann").id


@pytest.mark.parametrize("road", ["cancel", "fail", "reassign"])
def test_a_yes_does_not_carry_over_to_results_that_changed_while_the_task_was_away(hub, team, road):
    li, bob, ann, draft, publish = team
    bob.done(draft, "10% off")
    ann.done(asked(ann), "Yes")
    {"cancel": lambda: li.cancel(publish), "fail": lambda: bob.fail(publish, "No network")}.get(
        road, lambda: bob.claim(publish)
    )()
    li.reopen(draft)
    bob.done(draft, "90% off")

    again = li.reassign(publish, "li") if road == "reassign" else li.reopen(publish)

    assert (again.state, again.waiting_on) == ("blocked", [asked(ann)])
    assert "90% off" in [result.summary for gate in ann.show(asked(ann)).gates for result in gate.results]


def test_a_yes_covers_a_retry_on_the_same_results(team):
    li, bob, ann, draft, publish = team
    bob.done(draft, "10% off")
    ann.done(asked(ann), "Yes")
    bob.fail(publish, "No network")
    assert li.reopen(publish).state == "pending"


def test_a_yes_to_a_request_that_was_withdrawn_is_refused_with_the_cause(team):
    li, bob, ann, draft, _ = team
    bob.done(draft, "10% off")
    request = asked(ann)
    li.reopen(draft)
    with refused("closed", "is being done again"):
        ann.done(request, "Yes")


def test_an_approval_is_waived_by_its_persons_name_and_for_one_act(hub, team):
    li, bob, ann, draft, publish = team
    with refused("dependency_open", "a yes from ann"):
        bob.claim(publish)
    with refused("asked_of_a_person"):
        li.waive(publish, "ann", "She is away")
    hub.owner.waive(publish, "Ann", "She is away")
    bob.done(draft, "10% off")
    bob.done(publish, "Published")
    assert li.reopen(publish).waiting_on == [asked(ann)]


def test_an_agent_is_offered_only_ways_out_of_a_refusal_that_it_may_take(team):
    li, bob, ann, draft, _ = team
    bob.done(draft, "10% off")
    ann.fail(request := asked(ann), "Too cheap")
    (note,) = [li.show(item.id).body for item in li.inbox().items if item.subject.startswith(("Failed", "Held"))]
    assert (f"reopen {request}" in note, "reassign" in note) == (True, False)


def test_what_was_waived_and_blocked_on_again_can_be_waived_again(hub):
    li, _ = hub.agent("li"), hub.agent("bob")
    task = hub.owner.send("li", "Report").id
    part = li.send("bob", "Figures").id
    for _time in range(2):
        assert li.block(task, "It is with bob", on=[part]).state == "blocked"
        assert hub.owner.waive(task, part, "Do without").deliveries[0].state == "pending"


def test_blocking_on_somebody_elses_refusal_does_not_give_its_reason_away(hub):
    li, ann = hub.agent("li"), hub.human("ann")
    task, private = hub.owner.send("li", "Report").id, hub.owner.send("ann", "A raise?").id
    ann.fail(private, "secret")
    li.block(task, "Waiting", on=[private])
    assert "secret" not in repr((li.show(task), li.resume(), li.inbox()))
    with refused("not_granted", f"ann refused {private}."):
        li.done(task, "Reported")


def test_a_second_hold_reaches_a_person_though_the_first_outlasted_the_default_due(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    build = li.send("bob", "Build").id
    ship = li.send("bob", "Ship", after=[build]).id
    for _time in range(2):
        bob.fail(build, "No compiler")
        hub.advance(2 * 86400, step=43200)
        assert [alert.message for alert in hub.owner.alerts().items if alert.kind == "held"] == [ship]
        hub.owner.reopen(build)


def test_a_reason_for_failing_is_passed_on_by_one_step_only(hub):
    li, bob, ann = hub.agent("li"), hub.agent("bob"), hub.human("ann")
    first = hub.owner.send("ann", "Private").id
    middle = hub.owner.send("li", "Middle", after=[first]).id
    last = hub.owner.send("bob", "Last", after=[middle]).id
    ann.fail(first, "secret")
    assert "secret" in repr(li.show(middle))
    assert "secret" not in repr((bob.show(middle), bob.show(last), bob.resume()))
    with refused("open", f"held by {first}"):
        hub.owner.reopen(middle)


def test_a_sender_cannot_read_what_its_recipient_blocked_on_even_by_taking_the_task(hub):
    li, bob, ann = hub.agent("li"), hub.agent("bob"), hub.human("ann")
    task, request = bob.send("li", "Pay").id, li.send("ann", "May I?").id
    li.block(task, "Asking", on=[request])
    ann.fail(request, "secret")
    assert "secret" in repr(li.resume().pending) and "secret" not in repr(bob.show(task))

    bob.reassign(task, "bob")
    with refused("not_yours"):
        bob.show(request)
    with refused("not_granted"):
        bob.done(task, "Paid")
    bob.reassign(task, "li")
    assert "secret" in repr(li.show(task))


def test_a_person_who_replies_to_a_request_is_told_that_this_grants_nothing(team):
    _, bob, ann, draft, _ = team
    bob.done(draft, "10% off")
    request = asked(ann)
    assert any(f"postbell done {request}" in warning for warning in ann.reply(request, "Yes").warnings)
    ann.done(request, "Yes")
    assert not any("grants" in warning for warning in ann.reply(request, "Good luck").warnings)
