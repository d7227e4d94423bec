"""A runner and a hub together, with real processes."""

import json
import os
import shutil
import signal

import psutil
import pytest

from postbell.runner.ledger import Ledger
from postbell.runner.line import Line
from postbell.runner.process import Identity
from postbell.wire.errors import Conflict, Unauthorized
from postbell.wire.runner_protocol import PROTOCOL, AgentSpec, Register, Take
from tests.harness import eventually
from tests.runner.bench import lines, shell
from tests.runner.receiver import receiving, webhook
from tests.runner.team import PUPPET

LEASE_SECS = 1000


@pytest.fixture
def hub(make_hub):
    return make_hub(run_lease_secs=LEASE_SECS)


@pytest.fixture
def team(hub, make_team):
    return make_team(hub)


def give_up_on_the_run(hub, team):
    eventually(lambda: hub.advance(LEASE_SECS + 1) or team.runs("ended"))


def test_a_task_wakes_its_agent_which_finishes_it(team):
    team.add(shell('postbell done "$(cat ../task)" --summary "42 words" && echo "as $POSTBELL_TOKEN"'))
    team.owner.members.add("li")
    (team.agents / "li" / "task").write_text(task := team.send())
    team.start()
    [run] = team.ended()
    assert (run.outcome, run.exit_code, run.messages, team.state(task)) == ("succeeded", 0, [task], "done")
    assert team.owner.runs.logs(run.id).last_text == "as [redacted]"


def test_a_spare_keeper_that_was_killed_costs_no_run_and_none_outlives_its_runner(team):
    def keepers():
        return [child for child in set(psutil.Process().children()) - before if child.status() != "zombie"]

    before = set(psutil.Process().children())
    team.add(shell("true"))
    runner = team.start()
    task = team.send()
    team.ended()
    team.owner.cancel(task)
    (spare,) = eventually(keepers)
    spare.kill()
    eventually(lambda: not keepers())
    team.send()
    assert [run.outcome for run in team.ended(2)] == ["succeeded"] * 2
    eventually(keepers)
    runner.stop()
    assert keepers() == []


def test_output_and_pid_reach_the_hub_while_the_run_lasts(team):
    team.add()
    team.start()
    team.send()
    process, _ = team.puppet()
    [run] = team.runs("running")
    assert run.pid == process.pid
    eventually(lambda: team.owner.runs.logs(run.id).output == "working\n")


@pytest.mark.parametrize(
    ("way", "outcome"),
    [
        ("exits", "succeeded"),
        ("crashes", "failed"),
        ("is killed", "failed"),
        ("loses its runner", "stopped"),
        ("outlives its lease", "lost"),
    ],
)
def test_a_claim_ends_with_its_run(team, hub, way, outcome):
    team.add()
    runner = team.start()
    task = team.send()
    process, holder = team.puppet()
    holder.claim(task, lease_seconds=7200)
    team.owner.agents.pause("li")
    {
        "exits": lambda: team.release(process),
        "crashes": lambda: team.release(process, 1),
        "is killed": lambda: os.kill(process.pid, signal.SIGKILL),
        "loses its runner": runner.stop,
        "outlives its lease": lambda: give_up_on_the_run(hub, team),
    }[way]()
    assert team.ended()[0].outcome == outcome
    assert team.state(task) == "pending"
    with pytest.raises(Unauthorized):
        holder.done(task, "Too late")
    eventually(lambda: not process.alive())


def test_a_claim_ends_when_its_run_passes_its_limit(team):
    team.add(shell(PUPPET) + "max_run_secs = 4")
    team.start()
    task = team.send()
    process, holder = team.puppet()
    holder.claim(task)
    team.owner.agents.pause("li")
    assert (team.ended()[0].outcome, team.state(task), process.alive()) == ("timed_out", "pending", False)
    with pytest.raises(Unauthorized):
        holder.done(task, "Too late")


def test_a_burst_makes_one_run_and_mail_during_it_one_more(team):
    team.add()
    team.start()
    team.owner.agents.pause("li")
    burst = [team.send() for _ in range(5)]
    team.owner.agents.unpause("li")
    first, li = team.puppet()
    late = [team.send() for _ in range(3)]
    for task in burst:
        li.done(task, "Counted")
    team.release(first)
    second, li = team.puppet(1)
    for task in [*late, team.send("Finished before it could be rung")]:
        li.done(task, "Counted")
    team.release(second)
    team.ended(2)
    team.send("Rung on its own")
    team.puppet(2)
    assert [len(run.messages) for run in team.runs()] == [5, 3, 1]


def test_a_ring_waits_behind_a_long_run_and_starts_when_it_ends(team, hub):
    team.add()
    team.start()
    task = team.send()
    process, li = team.puppet()
    li.done(task, "Counted")
    later = team.send()
    hub.advance(1)
    [queued] = team.runs("queued")
    hub.advance(900)
    assert ([run.id for run in team.runs("queued")], team.starts()) == ([queued.id], 1)
    team.release(process)
    team.puppet(1)
    assert [(run.id, run.messages) for run in team.runs("running")] == [(queued.id, [later])]


def test_a_new_run_waits_for_the_process_that_the_hub_gave_up_on(team, hub):
    overlap = "for pid in $(cat pids); do kill -0 $pid && echo $pid >> overlaps; done 2>/dev/null"
    team.add(shell(f"{overlap}; trap 'sleep 0.5; exit' TERM; {PUPPET}"))
    team.start()
    team.send()
    first, _ = team.puppet()
    give_up_on_the_run(hub, team)
    team.puppet(1)
    assert not first.alive()
    assert lines(team.workspace / "overlaps") == []


@pytest.mark.parametrize("script", ["exit 0", "exit 1"])
def test_runs_that_move_no_mail_set_their_task_aside_and_its_sender_is_told(team, hub, script):
    team.add(shell(script))
    team.start()
    task = team.send()
    for count in (1, 2, 3):
        team.ended(count)
        hub.advance(300)
    assert (team.agent().breaker, len(team.runs()), team.state(task)) == (None, 3, "blocked")
    assert [item.subject for item in team.owner.inbox().items] == ["Set aside: Count the words"]


def test_a_webhook_that_answers_200_has_delivered_nothing(team, hub):
    bob = hub.agent("bob")
    with receiving() as receiver:
        team.add(webhook(receiver.url))
        team.start()
        task = bob.send("li", "Confidential words").id
        team.ended()
        hub.advance(60)
        assert [run.outcome for run in team.ended(2)] == ["succeeded", "succeeded"]
        team.close()
    assert [json.loads(body)["data"]["messages"] for _, _, body in receiver.calls] == [[task], [task]]
    assert "Confidential" not in repr(receiver.calls)
    hub.advance(1800)
    assert (len(bob.inbox().items), team.owner.alerts().items) == (1, [])
    hub.advance(1800)
    assert task in [alert.message for alert in team.owner.alerts().items]
    assert team.state(task) == "pending"


def test_a_recorded_pid_that_is_now_a_strangers_is_lost_and_never_signalled(team, spawn):
    team.add()
    earlier = Ledger(team.home, team.agents)
    earlier.open()
    with earlier.unrecorded_workers():
        earlier.close()
    protocol = Line(team.url, team.session.token).hub
    protocol.register(Register(PROTOCOL, earlier.name, [AgentSpec("li", "command")]))
    team.send()
    [order] = protocol.take(Take(PROTOCOL, earlier.name)).runs
    stranger = spawn("sleep", "600")
    slot = earlier.slot("li", "main")
    slot.open()
    slot.record(order.run, Identity(stranger.pid, "an earlier start"))
    team.start()
    assert team.owner.runs.show(order.run).outcome == "lost"
    team.puppet()
    assert stranger.poll() is None


def test_the_folder_is_followed_as_it_changes(team):
    team.add("[main", "bob")
    team.start()
    assert "not valid TOML" in team.agent("bob").problem
    team.add()
    eventually(team.agent)
    team.send()
    team.puppet()
    team.add(shell("true"), "bob")
    eventually(lambda: team.agent("bob").problem is None)
    shutil.rmtree(team.agents / "bob")
    eventually(lambda: team.agent("bob").runner is None)


def test_current_md_follows_the_work_of_an_agent_that_only_listens(team, hub):
    team.add("")
    (workspace := team.agents / "li" / "workspace").mkdir()
    team.start()
    task, li = team.send(), hub.session("li")
    li.claim(task)
    li.progress(task, "Next: chapter two")
    eventually(lambda: any("chapter two" in line for line in lines(workspace / "CURRENT.md")))
    assert team.runs() == []


def test_a_heartbeat_runs_beside_the_main_run_and_cannot_finish_its_task(team, hub):
    beat = shell('postbell done "$(cat ../task)" --summary Invented', "heartbeat")
    team.add(shell(PUPPET) + beat + "tick_interval_secs = 500")
    team.start()
    (team.agents / "li" / "task").write_text(task := team.send())
    process, _ = team.puppet()
    hub.advance(501)
    tick = team.ended()[0]
    assert (tick.kind, tick.outcome, team.state(task), process.alive()) == ("heartbeat", "failed", "pending", True)
    assert "read-only" in team.owner.runs.logs(tick.id).output


def test_a_second_runner_is_refused_and_leaves_the_first_alone(team):
    team.add()
    team.start()
    team.send()
    process, _ = team.puppet()
    with pytest.raises(Conflict, match="Another runner"):
        team.start()
    team.release(process)
    assert team.ended()[0].outcome == "succeeded"
