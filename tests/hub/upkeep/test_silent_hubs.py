"""A hub that has been silent may be dead, or only cut off with sessions still waiting on it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from postbell.hub.upkeep import cluster
from postbell.hub.waking import seats
from postbell.store.tables.runs import WaitRow
from tests.harness import eventually
from tests.hub.by_hand import HandRunner


def seat(hub):
    taken = hub.run(hub.hub.read_unchecked(seats.taken))
    return taken["li"].holder if taken else None


@contextmanager
def waiting(hub):
    """li waits all through the block. Afterwards mail must ring that session, and start no run."""
    runner, li = HandRunner(hub, "li"), hub.session("li")
    with ThreadPoolExecutor() as pool:
        ring = pool.submit(li.wait, 100)
        try:
            eventually(lambda: seat(hub) == li.session_id)
            yield li
        finally:
            task = hub.owner.send("li", "Wake up").id
        assert (ring.result().messages, runner.take()) == ([task], [])


def test_a_session_keeps_its_seat_when_another_hub_is_first_back_from_an_outage(hub):
    def the_other_is_first_back(act):
        act.tx.execute("UPDATE hubs SET seen_at = seen_at - 60")
        cluster.beat(act, "hub-other")
        return seats.taken(act)

    with waiting(hub) as li:
        assert hub.do(the_other_is_first_back)["li"].holder == li.session_id
        hub.do(cluster.leave, "hub-other")
        hub.sweep()
        eventually(lambda: hub.do(lambda act: act.tx.first(WaitRow, "").until) > hub.now() + 30)


def test_a_session_gets_its_seat_back_after_the_machine_has_slept(hub):
    with waiting(hub) as li:
        hub.jump(3600)
        eventually(lambda: seat(hub) == li.session_id)


def test_a_seat_that_was_held_through_a_killed_hub_comes_free(hub):
    li = hub.agent("li")

    def killed_during_a_wait(act):
        cluster.beat(act, "hub-killed")
        act.tx.insert(WaitRow, id="wait-1", member="li", session=li.session_id, hub="hub-killed", until=act.now + 300)

    hub.do(killed_during_a_wait)
    assert seat(hub) == li.session_id
    hub.jump(cluster.LIVE_SECS)
    hub.advance(cluster.LIVE_SECS)
    assert seat(hub) is None
