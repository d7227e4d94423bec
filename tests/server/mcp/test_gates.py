def test_an_agent_waives_an_agents_failure_but_not_a_persons_approval(hub, call, li):
    bob = hub.agent("bob")
    review = call(li, "send", to="bob", subject="Review").data["id"]
    ship = call(li, "send", to="bob", subject="Ship", after=review, approve="owner").data["id"]
    tidy = call(li, "send", to="bob", subject="Tidy", after_end=review).data["id"]
    call(bob, "fail", id=review, reason="The tests are red")
    assert "is held" in call(bob, "claim", id=ship).text
    assert call(bob, "show", id=tidy).data["gates"][0]["results"][0]["reason"] == "The tests are red"
    assert not call(bob, "claim", id=tidy).error

    assert not call(li, "waive", id=ship, on=review, reason="They are flaky").error
    (request,) = hub.delivery(ship).waiting_on
    assert "Only a person" in call(li, "waive", id=ship, on=request, reason="No time").text
    assert call(bob, "claim", id=ship).error
    hub.owner.done(request, "Yes")
    assert not call(bob, "claim", id=ship).error


def test_a_waiter_reads_the_file_that_it_waited_for(hub, call, li):
    bob, research = hub.agent("bob"), hub.owner.send("li", "Research").id
    build = hub.owner.send("bob", "Build", after=[research]).id
    li.done(research, "Three options", attachments=[li.attach("options.md", "a, b, c").id])
    assert call(bob, "show", id=build, attachment="options.md").data["text"] == "a, b, c"
