"""`make overnight`: hand a plan to a team that meets every fault, and judge the morning. See docs/internals."""

import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import msgspec

from tests.overnight import judge, pace
from tests.overnight.night import Kills, spend_the_night
from tests.overnight.plan import SMALLEST, make_plan
from tests.overnight.stage import Stage

_TASK_SECS = 2
_MUST_BREAK = {"review": judge.nothing_ran_behind_a_shut_gate, "check": judge.the_branch_always_passed}


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the plan, and where each fault falls.")
@click.option("--tasks", "size", type=click.IntRange(SMALLEST, 200), default=40)
@click.option("--without", type=click.Choice([*_MUST_BREAK]), help="Switch this off: succeeds if the judge objects.")
@click.option("--no-faults", is_flag=True, help=f"Also succeed only within {pace.TARGET} × the plan's bound.")
def overnight(seed, size, without, no_faults):
    """Check that a team can be left alone with a plan."""
    if without and no_faults:
        raise click.UsageError("Without faults there is nothing for review to catch. Give one of the two options.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that every process is stopped on the way out.
    folder, began = Path(tempfile.mkdtemp(prefix="postbell-overnight-")), time.monotonic()
    click.echo(f"{size} tasks, seed {seed}{f', without the {without}' if without else ''}, in {folder}")
    tasks = make_plan(seed, size, faults=not no_faults)
    with Stage(folder, _TASK_SECS, without).running() as stage:
        morning = spend_the_night(stage, tasks, None if no_faults or without else Kills(stage, seed, tasks))
    (folder / "morning.json").write_bytes(msgspec.json.encode(morning, enc_hook=str))
    runs = Counter(run.outcome for run in morning.runs)
    click.echo(f"  runs      {runs.total()}: {', '.join(f'{count} {outcome}' for outcome, count in runs.items())}")
    broken = [
        rule for rule in (judge.ALWAYS if no_faults or without else judge.WITH_FAULTS) if not holds(rule, morning)
    ]
    passed = _MUST_BREAK[without] in broken if without else not broken and (not no_faults or keeps_pace(morning))
    if without:
        click.echo(f"  The judge {'objected, as it must' if passed else 'DID NOT NOTICE'}.")
    if passed:
        shutil.rmtree(folder)
    click.echo(f"{'PASSED' if passed else 'FAILED, and its folder is kept,'} in {time.monotonic() - began:.0f} s")
    sys.exit(not passed)


def holds(rule, morning):
    findings = [*rule(morning)]
    wrong = [*filter(None, findings)]
    word = "VIOLATED" if wrong else "holds" if findings else "UNTESTED"
    click.echo(f"  {word:<9} {rule.__name__.replace('_', ' ')} ({len(findings) - len(wrong)} of {len(findings)})")
    for finding in wrong[:5]:
        click.echo(f"{'':<14}{finding}")
    return word == "holds"


def keeps_pace(morning):
    taken, bounds = pace.seconds_taken(morning), pace.bounds(morning, _TASK_SECS)
    each = ", ".join(f"{name.replace('_', ' ')} {secs:.1f} s" for name, secs in bounds._asdict().items())
    click.echo(f"  pace      {taken:.1f} s, which is {taken / max(bounds):.2f} × the largest of: {each}")
    return taken <= pace.TARGET * max(bounds)


overnight(prog_name="python -m tests.overnight")
