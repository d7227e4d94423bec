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
from postbell.runner.launcher import launch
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
            median = statistics.median(_until_started(hub, li / "workspace" / "starts") for _ in range(SENDS))
            ratio = median / python_startup()
            measured = f"{median * 1000:.0f} ms, {ratio:.1f} × `python -c pass`"
            yield Result("Send until a `command` agent has started", measured, "under 15 ×", ratio < 15)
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

        def start(confined):
            cell = Cell(machine.bounds(config, order()), home / "run", home / "home", os.environ) if confined else None
            launch(["true"], config.workspace, os.environ, cell=cell, kept=confined).communicate()
            return cell

        startup = python_startup()
        for mechanism in ("namespaces", "landlock"):
            if trial(mechanism) is None:
                with mock.patch.object(places, "proven_mechanism", return_value=mechanism):
                    added = statistics.median(
                        timed(lambda: start(True).close()) - timed(lambda: start(False)) for _ in range(SENDS)
                    )
                measured = f"{added * 1000:.0f} ms, {added / startup:.1f} × `python -c pass`"
                yield Result(f"What confinement by {mechanism} adds to a run", measured, "under 50 ms", added < 0.05)


def _until_started(hub, starts):
    before, began = len(lines(starts)), time.perf_counter()
    task = hub.owner.send("li", "Start")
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
