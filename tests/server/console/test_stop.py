from tests.hub.by_hand import HandRunner


def test_the_stop_button_stops_a_run_and_is_offered_only_while_that_can_be_done(hub, owner):
    runner = HandRunner(hub, "li")
    task = hub.owner.send("li", "Take forty steps").id
    [order] = runner.take()
    page, stop = f"/runs/{order.run}", f"/runs/{order.run}/stop"
    assert all(stop in owner.get(path).html for path in (page, "/runs", "/agents/li"))
    assert owner.submit(stop, reason="<b>wrong</b> branch", back=page).headers["Location"] == page
    answer = owner.get(page)
    assert stop not in answer.html and f"owner stopped {order.run} (<b>wrong</b> branch)" in answer.text
    assert (runner.renew(), hub.delivery(task).state) == ([order.run], "blocked")
