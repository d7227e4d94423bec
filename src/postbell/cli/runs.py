"""`run`: the hub's record of main turns and heartbeat ticks."""

from datetime import UTC, datetime
from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.output import emit, fields, hint, more, say, table
from postbell.cli.times import relative, span, stamp
from postbell.client import Client
from postbell.wire.runs import Run, RunKind, RunLog, RunQuery, RunState


@click.group()
def run() -> None:
    """See agents' runs: why each was started, what it printed and how it ended."""


@run.command("list")
@options.member("--agent", "Only this agent's runs.")
@options.choice("--state", get_args(RunState), "Only runs in this state.")
@options.choice("--kind", get_args(RunKind), "Only main turns, or only heartbeat ticks.")
@options.paging
def list_runs(**filters: Any) -> None:
    """List runs, newest first."""
    page = Client().runs.list(RunQuery(**filters))
    rows = [
        (
            *(one.id, one.agent, one.kind, one.outcome or one.state, one.exit_code),
            *(relative(one.started_at), _length(one), one.cause),
        )
        for one in page.items
    ]
    headings = ("id", "agent", "kind", "state", "exit", "started", "took", "cause")
    emit(page, lambda: table(headings, rows, empty="No runs."))
    more(page.next)


@run.command()
@click.argument("id")
def show(id: str) -> None:
    """Show one run."""
    one = Client().runs.show(id)
    usage = one.usage
    tokens = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
    pairs = [
        ("Run", f"{one.id} ({one.agent}, {one.kind})"),
        ("State", one.outcome or one.state),
        ("Exit code", one.exit_code),
        ("Note", one.note),
        ("Cause", one.cause),
        ("Messages", ", ".join(one.messages)),
        ("Queued", stamp(one.queued_at)),
        ("Started", stamp(one.started_at)),
        ("Ended", stamp(one.ended_at)),
        ("Took", _length(one)),
        ("Runner", one.runner),
        ("PID", one.pid),
        ("Session", one.session),
        ("Tokens", tokens if usage.input_tokens or usage.output_tokens else None),
        ("Cost", None if usage.cost_usd is None else f"${usage.cost_usd:.4f}"),
    ]
    emit(one, lambda: fields(pairs))


@run.command()
@click.argument("id")
def logs(id: str) -> None:
    """Print a run's output. Of a long one, the hub keeps the start and the end."""
    log = Client().runs.logs(id)
    emit(log, lambda: _output(log))


def _output(log: RunLog) -> None:
    if text := log.output or log.last_text:
        say(text.removesuffix("\n"))
    if log.state != "ended":
        hint(f"The run is still {log.state}.")
    elif not text:
        hint("The run printed nothing.")


def _length(one: Run) -> str:
    if one.started_at is None:
        return ""
    return span(((one.ended_at or datetime.now(UTC)) - one.started_at).total_seconds())
