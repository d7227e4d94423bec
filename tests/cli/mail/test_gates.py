def send(cli, *words):
    return cli("send", *words, "--quiet").out.strip()


def test_a_failure_holds_after_until_it_is_waived_and_releases_after_end(cli, owner, li):
    review = send(cli, "li", "Review")
    ship, tidy = send(cli, "harvey", "Ship", "--after", review), send(cli, "harvey", "Tidy", "--after-end", review)
    cli("fail", review, "--reason", "The tests are red", token=li)
    assert {item.id: item.held for item in owner.sent().items if item.state == "blocked"} == {ship: True}
    assert all("The tests are red" in cli("show", id).out for id in (ship, tidy))

    assert "Only the sender" in cli("waive", ship, "Trust me", "--on", review, token=li, code=3).err
    assert "It can go on." in cli("waive", ship, "They are flaky", "--on", review).out
    assert "by owner: They are flaky" in cli("show", ship).out
    assert owner.show(ship).deliveries[0].state == "pending"


def test_approve_asks_a_person_and_only_a_yes_starts_the_task(cli, owner, li):
    pay = send(cli, "li", "Pay", "--approve", "owner")
    (request,) = owner.show(pay).deliveries[0].waiting_on
    assert f"May li start {pay}?" in cli("show", request).out
    cli("fail", request, "--reason", "Not yet")
    assert owner.show(pay).deliveries[0].held_by == [request]
    cli("reopen", request)
    cli("done", request, "--summary", "Yes")
    cli("claim", pay, token=li)
