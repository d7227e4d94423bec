"""`make torture`: check the promise with real hubs, runners and agents under faults. See docs/internals/torture.md."""

import gc
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.postgres import find_programs
from tests.torture.checker import PROPERTIES
from tests.torture.history import OBSERVATIONS, OK, REFUSED, UNKNOWN
from tests.torture.trial import Bounds, keep_history, run_trial
from tests.torture.unguarded import GUARDS

STORES = ("sqlite", "postgresql")
# A missing guard shows only if a fault lands on it: a crash loses nothing when nothing was being written.
_CHANCES = 3

count = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the faults and every client's choices.")
@click.option("--store", type=click.Choice(STORES), help="Only this store.  [default: both]")
@click.option("--operations", type=count, default=3000, help="Answered calls, per store.")
@click.option("--faults", type=count, default=11, help="Per store.")
@click.option("--seconds", type=count, default=20, help="End a store's load after this long, whatever the counts.")
@click.option("--without", type=click.Choice([*GUARDS, "each"]), help="Remove a guard: succeeds if that is noticed.")
def torture(seed, store, operations, faults, seconds, without):
    """Check Postbell's promise under faults."""
    if without:
        trials = [(store or GUARDS[guard][2], guard) for guard in (GUARDS if without == "each" else [without])]
    else:
        trials = [(name, None) for name in ([store] if store else STORES)]
    if any(name == "postgresql" for name, _ in trials) and find_programs() is None:
        raise click.ClickException("PostgreSQL's initdb was not found. Install its server, or pass --store sqlite.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that every process is stopped on the way out.
    gc.set_threshold(100_000)  # The history only grows, so looking through it for garbage is wasted.
    bounds, seeds = Bounds(operations, faults, seconds), range(seed, seed + (_CHANCES if without else 1))
    passed = [any(judge(name, each, bounds, guard) for each in seeds) for name, guard in trials]
    click.echo("PASSED" if all(passed) else "FAILED")
    sys.exit(not all(passed))


def judge(store, seed, bounds, guard):
    folder, began = Path(tempfile.mkdtemp(prefix="postbell-torture-")), time.monotonic()
    click.echo(f"{store}, seed {seed}" + (f", without the {guard} guard" if guard else ""))
    try:
        trial = run_trial(folder, store, seed, bounds, guard)
    except Exception:
        click.echo(f"  The run broke off. Its logs are in {folder}")
        raise
    click.echo("\n".join(f"  {line}" for line in summary(trial, time.monotonic() - began)))
    if guard:
        passed = bool(trial.verdicts[GUARDS[guard][1]].violations)
        click.echo(f"  The missing guard was {'noticed' if passed else 'NOT NOTICED'}.")
    else:
        passed = not trial.mishaps and all(v.examined and not v.violations for v in trial.verdicts.values())
    if passed or guard:
        shutil.rmtree(folder)
    else:
        keep_history(trial, folder)
        click.echo(f"  The history and the logs are in {folder}")
    return passed


def summary(trial, seconds):
    calls = [call for call in trial.calls if call.verb not in OBSERVATIONS]
    outcomes, reading = Counter(call.outcome for call in calls), trial.reading
    runs = Counter(run["outcome"] for run in reading.runs if run["outcome"])
    yield (
        f"operations  {len(calls):,} in {seconds:.0f} s: {outcomes[OK]:,} accepted, {outcomes[REFUSED]:,} refused, "
        f"{outcomes[UNKNOWN]:,} unknown; {sum(call.tries > 1 for call in calls):,} were retried"
    )
    yield f"faults      {_tally(trial.faults)}"
    yield f"runs        {_tally(runs)}"
    yield f"stored      {len({item['id'] for item in reading.mail}):,} messages, {len(reading.events):,} events"
    for name, verdict in trial.verdicts.items():
        word = "VIOLATED" if verdict.violations else "holds" if verdict.examined else "UNTESTED"
        broken = f", {len(verdict.violations):,} broken" if verdict.violations else ""
        yield f"{word:<11} {PROPERTIES[name][0]} ({verdict.examined:,} checks{broken})"
        yield from (f"{'':<13} {violation}" for violation in verdict.violations[:3])
    yield from (f"MISHAP      {mishap}" for mishap in trial.mishaps[:5])


def _tally(counts):
    return f"{counts.total():,}: " + ", ".join(f"{number:,} {kind}" for kind, number in sorted(counts.items()))


torture(prog_name="python -m tests.torture")
