"""`run`: the hub's record of main turns and heartbeat ticks."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.output import emit, emit_page, fields, hint, say, table, warn
from postbell.cli.times import relative, span, stamp, when
from postbell.client import Client
from postbell.wire.errors import PostbellError
from postbell.wire.runs import Run, RunKind, RunLog, RunQuery, RunState

_STOP_WAIT_SECS = 8


@click.group()
def run() -> None:
    """See why each run was started, what it printed and how it ended, or stop one."""


@run.command("list")
@options.member("--agent", "Only this agent's runs.")
@options.choice("--state", get_args(RunState), "Only runs in this state.")
@options.choice("--kind", get_args(RunKind), "Only main turns, or only heartbeat ticks.")
@click.option("--since", type=when(past=True), help="Only runs queued from then on: 2h, yesterday, 2027-01-15.")
@options.paging
def list_runs(**filters: Any) -> None:
    """List runs, newest first."""
    page = Client().runs.list(RunQuery(**filters))
    rows = [
        (
            *(one.id, one.agent, one.kind, _state(one), one.exit_code),
            *(relative(one.started_at), _length(one), _tokens(one), _cost(one), one.cause),
        )
        for one in page.items
    ]
    headings = ("id", "agent", "kind", "state", "exit", "started", "took", "tokens in/out", "cost", "cause")
    emit_page(page, lambda: table(headings, rows, empty="No runs."))


@run.command()
@click.argument("id")
def show(id: str) -> None:
    """Show one run."""
    one = Client().runs.show(id)
    usage = one.usage
    tokens = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
    pairs = [
        ("Run", f"{one.id} ({one.agent}, {one.kind})"),
        ("State", _state(one)),
        ("Exit code", one.exit_code),
        ("Note", one.note or one.stopping),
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
        ("Cost", _cost(one)),
    ]
    emit(one, lambda: fields(pairs))


@run.command()
@click.argument("id")
def logs(id: str) -> None:
    """Print a run's output. Of a long one, the hub keeps the start and the end."""
    log = Client().runs.logs(id)
    emit(log, lambda: _output(log))


@run.command()
@click.argument("id")
@click.option("--reason", help="Why. The task's sender is told.")
def stop(id: str, reason: str | None) -> None:
    """End a run and all its processes, and set its task aside. Its jobs go on."""
    client = Client()
    one = client.runs.stop(id, reason=reason or None)
    deadline = time.monotonic() + _STOP_WAIT_SECS
    with suppress(PostbellError):  # The order stands, whatever becomes of these looks.
        while one.state != "ended" and time.monotonic() < deadline:
            time.sleep(0.1)
            one = client.runs.show(id)
    emit(one, f"{'Stopped' if one.state == 'ended' else 'Stopping'} {one.id}, a {one.kind} run of {one.agent}.")
    if one.state != "ended":
        warn(f"Its token is dead, but its runner, {one.runner}, has not said that it is gone. It ends with its lease.")
    if one.lead:
        hint(f"Its unfinished task is set aside. `postbell reopen {one.lead}` gives it to {one.agent} again.")


def _state(one: Run) -> str:
    return one.outcome or ("stopping" if one.stopping else one.state)


def _output(log: RunLog) -> None:
    if text := log.output or log.last_text:
        say(text.removesuffix("\n"))
    if log.state != "ended":
        hint(f"The run is still {log.state}.")
    elif not text:
        hint("The run printed nothing.")


def _tokens(one: Run) -> str | None:
    read, written = one.usage.input_tokens, one.usage.output_tokens
    return f"{read:,}/{written:,}" if read or written else None


def _cost(one: Run) -> str | None:
    return None if one.usage.cost_usd is None else f"${one.usage.cost_usd:.4f}"


def _length(one: Run) -> str:
    if one.started_at is None:
        return ""
    return span(((one.ended_at or datetime.now(UTC)) - one.started_at).total_seconds())
