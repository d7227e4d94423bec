"""How soon a `command` agent starts, and what a runner costs while a thousand agents have nothing to do."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil

from benchmarks.measure import Result, python_startup, report, timed
from postbell.runner.confinement import places
from postbell.runner.confinement.cell import Cell
from postbell.runner.confinement.proof import trial
from postbell.runner.launcher import Keeper, launch
from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine
from tests.harness import POSTBELL, HubProcess, eventually
from tests.runner.bench import agent, lines, order, shell, write_agent

SENDS = 31
IDLE_AGENTS = 1000
IDLE_SECS = 20


def run():
    yield from _confinement()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        li = write_agent(folder / "agents", shell("echo >> starts"))
        with HubProcess(folder / "home", "--agents", li.parent, max_idle_runs=0, max_runs_per_hour=0) as hub:
            eventually(lambda: hub.owner.agents.list().items)
            ann, starts = hub.human("ann"), li / "workspace" / "starts"
            turns = [(_after_a_send(hub, starts), _after_a_done(hub, ann, starts)) for _ in range(SENDS)]
            median, released = map(statistics.median, zip(*turns, strict=True))
            ratio = median / python_startup()
            measured = f"{median * 1000:.0f} ms, {ratio:.1f} × `python -c pass`"
            yield Result("Send until a `command` agent has started", measured, "under 15 ×", ratio < 15)
            measured = f"{released * 1000:.0f} ms, {released / median:.2f} × a send"
            what = "A prerequisite's `done` until its waiter's process has started"
            yield Result(what, measured, "at most 1.5 ×", released <= 1.5 * median)
            share = _idle_share(hub, folder)
            yield Result(
                f"A runner with {IDLE_AGENTS:,} idle agents", f"{share:.1%} of a core", "under 2%", share < 0.02
            )


def _confinement():
    """Running `true` kept and confined, for a user whose home has 50 entries, less running it bare."""
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, HOME=scratch):
        home = Path(scratch, ".postbell")
        for number in range(25):
            Path(scratch, f".dotfile{number}").write_text("setting\n" * 100)
            Path(scratch, f"folder{number}").mkdir()
        config, machine = agent(home / "agents", shell("true")), Machine("", home, Ledger(home, home / "agents"))
        config.workspace.mkdir()

        def confined():
            keeper = Keeper()
            cell = Cell(machine.bounds(config, order()), home / "run", home / "home", os.environ)
            keeper.launch(["true"], config.workspace, os.environ, cell).communicate()
            cell.close()

        def bare():
            launch(["true"], config.workspace, os.environ).communicate()

        startup = python_startup()
        for mechanism in ("namespaces", "landlock"):
            if trial(mechanism) is None:
                with mock.patch.object(places, "proven_mechanism", return_value=mechanism):
                    added = statistics.median(timed(confined) - timed(bare) for _ in range(SENDS))
                measured = f"{added * 1000:.0f} ms, {added / startup:.1f} × `python -c pass`"
                yield Result(f"What confinement by {mechanism} adds to a run", measured, "under 50 ms", added < 0.05)


def _after_a_send(hub, starts):
    return _until_started(hub, starts, lambda: hub.owner.send("li", "Start"))


def _after_a_done(hub, ann, starts):
    first = hub.owner.send("ann", "Prepare")
    waiter = hub.owner.send("li", "Start", after=[first.id])
    ann.claim(first.id)
    time.sleep(0.2)

    def release():
        ann.done(first.id, "Prepared")
        return waiter

    return _until_started(hub, starts, release)


def _until_started(hub, starts, cause):
    """`cause` returns the task that li is started for."""
    before, began = len(lines(starts)), time.perf_counter()
    task = cause()
    eventually(lambda: len(lines(starts)) > before, pause=0.001)
    took = time.perf_counter() - began
    hub.owner.cancel(task.id)
    eventually(lambda: hub.owner.agents.list().items[0].seat is None)
    time.sleep(0.2)
    return took


def _idle_share(hub, folder):
    for number in range(IDLE_AGENTS):
        write_agent(folder / "idle", shell("true"), f"idle{number}")
    command = [*POSTBELL, "runner", "--agents", folder / "idle", "--home", folder / "remote"]
    runner = psutil.Popen(command, env=hub.environment(hub.session("owner", "runner").token), stdout=sys.stderr)
    try:
        eventually(lambda: len(hub.owner.members.list().items) > IDLE_AGENTS, pause=0.5)
        time.sleep(3)
        before = sum(runner.cpu_times()[:2])
        time.sleep(IDLE_SECS)
        return (sum(runner.cpu_times()[:2]) - before) / IDLE_SECS
    finally:
        runner.terminate()
        runner.wait()


if __name__ == "__main__":
    raise SystemExit(report(run()))
