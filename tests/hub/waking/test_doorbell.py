import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from postbell.hub.states import breakers
from postbell.wire.runner_protocol import PROTOCOL, AgentSpec
from postbell.wire.runs import Heartbeat, RunQuery, Usage
from tests.harness import eventually, refused
from tests.hub.by_hand import HandRunner


def agent(hub, name):
    return next(agent for agent in hub.owner.agents.list().items if agent.name == name)


def runs(hub, state):
    return hub.owner.runs.list(RunQuery(state=state)).items


def test_a_waiting_main_session_is_rung_directly_and_no_run_starts(hub):
    runner, li = HandRunner(hub, "li"), hub.session("li")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(li.wait, 30)
        eventually(lambda: agent(hub, "li").seat == li.session_id)
        task = hub.owner.send("li", "Wake up").id
        assert waiting.result().messages == [task]
    li.claim(task)
    hub.advance(60)
    hub.owner.send("li", "Another, while a claim holds the seat")
    assert runner.take() == []


def test_a_waiter_that_hangs_up_frees_the_seat_and_swallows_no_ring(hub):
    li = hub.agent("li")
    with socket.create_connection(("127.0.0.1", urlsplit(hub.url).port)) as connection:
        head = f"POST /v1/rings/wait HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {li.token}\r\nContent-Length: 2"
        connection.sendall(f"{head}\r\n\r\n{{}}".encode())
        eventually(lambda: agent(hub, "li").seat)
    eventually(lambda: not agent(hub, "li").seat)
    task = hub.owner.send("li", "Still due").id
    assert li.wait(0).messages == [task]


def test_unanswered_rings_back_off_to_a_limit(make_hub):
    hub = make_hub(now=1e9, ring_backoff_secs=10, ring_backoff_max_secs=40)
    li = hub.agent("li")
    hub.owner.send("li", "Ignored")
    rung_at = []
    for second in range(0, 120, 10):
        rung_at += [second] * li.wait(0).count
        hub.advance(10)
    assert rung_at == [0, 10, 30, 70, 110]


def test_a_burst_makes_one_run_mail_mid_run_one_follow_up_and_finished_work_none(hub):
    runner = HandRunner(hub, "li")
    burst = [hub.owner.send("li", "Burst").id for _ in range(5)]
    (first,) = runner.take()
    assert first.ring.messages == burst
    later = [hub.owner.send("li", "Mid-run").id for _ in range(3)]
    assert runner.take() == hub.session("li").wait(0).messages == []
    assert [run.messages for run in runs(hub, "queued")] == [later]
    for message in burst:
        hub.client(first.token).done(message, "Done")
    runner.end(first)
    hub.advance(3)
    (second,) = runner.take()
    assert second.ring.messages == later
    for message in later:
        hub.client(second.token).done(message, "Done")
    runner.end(second)
    hub.advance(3600)
    assert runner.take() == runs(hub, "queued") == []


def test_a_ring_waits_behind_a_long_run_and_the_reaper_leaves_it_alone(hub):
    runner = HandRunner(hub, "li")
    hub.owner.send("li", "Long")
    (long_run,) = runner.take()
    hub.owner.send("li", "Waits")
    hub.sweep()
    (queued,) = runs(hub, "queued")
    for _ in range(5):
        hub.advance(20)
        assert runner.renew() == []
    runner.end(long_run)
    assert [order.run for order in runner.take()] == [queued.id]


def test_new_mail_never_keeps_a_dead_run_alive(hub):
    runner = HandRunner(hub, "li")
    task = hub.owner.send("li", "First").id
    (dead,) = runner.take()
    hub.client(dead.token).claim(task)
    for _ in range(4):
        hub.owner.send("li", "More")
        hub.advance(8)
    assert (hub.owner.runs.show(dead.run).outcome, runner.renew()) == ("lost", [dead.run])
    with refused("session_ended", dead.run):
        hub.client(dead.token).done(task, "Late")
    (fresh,) = runner.take()
    assert (fresh.ring.count, hub.delivery(task).state) == (5, "pending")


def test_after_a_gap_a_run_gets_one_grace_period(hub):
    runner = HandRunner(hub, "li", "bob")
    hub.owner.send(["li", "bob"], "Task")
    lives, died = runner.take()
    hub.restart(down_for=600)
    assert len(runs(hub, "running")) == 2
    runner.running.remove(died.run)
    hub.advance(20)
    runner.renew()
    hub.advance(20)
    assert [run.id for run in runs(hub, "running")] == [lives.run]


def test_a_run_ends_at_its_maximum_duration_however_often_it_is_renewed(hub):
    runner = HandRunner(hub, AgentSpec("li", "command", max_run_secs=10))
    hub.owner.send("li", "Task")
    (order,) = runner.take()
    for _ in range(3):
        runner.renew()
        hub.advance(20)
    assert hub.owner.runs.show(order.run).outcome == "timed_out"


def test_runs_per_hour_and_daily_cost_are_budgets(hub):
    specs = AgentSpec("li", "command", max_runs_per_hour=2), AgentSpec("bob", "command", max_daily_cost_usd=1)
    runner, started = HandRunner(hub, *specs), []
    ann = hub.agent("ann")  # Runs that finish a person's tasks do not count against the hour.
    for _ in range(4):
        task = ann.send(["li", "bob"], "Task").id
        for order in runner.take():
            started.append(order.agent)
            hub.client(order.token).done(task, "Done")
            runner.end(order, usage=Usage(cost_usd=0.4))
    assert (started.count("li"), agent(hub, "li").breaker) == (2, "runs_per_hour")
    assert (started.count("bob"), agent(hub, "bob").breaker) == (3, "daily_cost")


def test_a_circle_of_agents_on_fresh_threads_pauses_with_one_alert_and_keeps_its_mail(make_hub):
    hub = make_hub(max_chain=7)
    names = ["li", "bob", "harvey"]
    clients = [hub.agent(name) for name in names]
    hub.owner.send("li", "Start", kind="note")
    for hop in range(30):
        if not (ring := clients[hop % 3].wait(0)).messages:
            break
        clients[hop % 3].send(names[(hop + 1) % 3], f"Hop {hop}", kind="note")
        clients[hop % 3].done_notes(ring.messages)
    assert (hop, len(hub.owner.alerts().items), len(clients[hop % 3].inbox().items)) == (8, 1, 1)
    hub.owner.agents.unpause("harvey")
    assert clients[2].wait(0).count == 1
    clients[2].send("li", "A person has looked, so the count starts again")
    assert hub.owner.alerts().items == []


def test_a_runner_gets_only_the_agents_in_its_scope(hub):
    HandRunner(hub, "li", "bob", name="theirs")
    hub.owner.send(["li", "bob"], "Task")
    token, call = hub.session("li", "runner").token, {"protocol": PROTOCOL, "runner": "theirs"}
    orders = hub.http("POST", "/v1/runner/take", {**call, "timeout_seconds": 0}, token).json["runs"]
    assert [order["agent"] for order in orders] == ["li"]
    assert hub.client(orders[0]["token"]).whoami().opened_by == "li"
    registered = hub.http("POST", "/v1/runner/register", {**call, "agents": [{"name": "bob"}]}, token).json
    assert (registered["agents"], agent(hub, "bob").runtime) == ([], "command")
    assert hub.http("POST", "/v1/runner/take", {**call, "protocol": 99}, token).json["code"] == "unsupported_protocol"


def test_reopening_again_and_again_is_a_chain_too(make_hub):
    hub = make_hub(max_chain=6)
    li, bob = hub.agent("li"), hub.agent("bob")
    task = bob.send("li", "Never good enough").id
    for _ in range(4):
        li.done(task, "Done")
        bob.done_notes([item.id for item in bob.inbox().items])
        bob.reopen(task)
    assert agent(hub, "li").breaker == "chain"


def test_a_spent_budget_takes_over_from_a_breaker_that_lets_heartbeats_run(make_hub):
    hub, heartbeat = make_hub(now=1e9), Heartbeat(tick_interval_secs=10, starts_run=True)
    runner = HandRunner(hub, AgentSpec("li", "command", max_daily_cost_usd=1, heartbeat=heartbeat))
    hub.do(breakers.trip, "li", "no_progress", "its runs move nothing")
    for _ in range(5):
        hub.advance(10)
        for tick in runner.take():
            runner.end(tick, usage=Usage(cost_usd=0.6))
    assert (agent(hub, "li").breaker, agent(hub, "li").cost_today_usd) == ("daily_cost", 1.2)
    assert len(hub.owner.alerts().items) == 1


def test_an_agent_moves_to_another_runner_only_once_the_first_is_gone(hub):
    HandRunner(hub, "li", name="server")
    laptop = HandRunner(hub, "li", name="laptop")
    assert "server already has li" in laptop.registered.problems["li"]
    hub.advance(60)
    assert laptop.register().agents == ["li"]
