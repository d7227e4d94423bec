"""`schedule`: tasks that the hub sends at set times."""

from typing import Any

import click

from postbell.cli import options
from postbell.cli.completion import member_names
from postbell.cli.inputs import read_body, split_commas
from postbell.cli.output import emit, table
from postbell.cli.times import duration, relative, stamp
from postbell.client import Client
from postbell.wire.team import AddSchedule


@click.group()
def schedule() -> None:
    """Send a task again and again, on a cron schedule. To send one later, use `postbell send --at`."""


@schedule.command()
@click.argument("to", shell_complete=member_names)
@click.argument("subject")
@click.option("--cron", required=True, help="Minute, hour, day, month and weekday, in quotes.")
@click.option("--timezone", metavar="ZONE", help="Like Europe/Lisbon. By default, the hub's setting, or UTC.")
@options.body
@options.priority
@click.option("--due", "due_seconds", type=duration, help="How long after it is sent each task is overdue.")
@options.task_terms
def add(
    to: str,
    body: str | None,
    body_file: str | None,
    review: tuple[str, ...],
    expect: tuple[str, ...],
    no_notify: bool,
    **as_given: Any,
) -> None:
    """Add a schedule. TO is a name, or several with commas.

    \b
      postbell schedule add bob "Write the weekly report" --cron "0 9 * * mon"
      postbell schedule add bob "Close the books" --cron "0 17 L * *" --due 4h --expect books.csv
      postbell schedule add li "Plan the month" --cron "0 9 * * mon#1"
    """
    client = Client()
    text = read_body(body, body_file)
    as_given |= {"review": split_commas(*review), "expect": [*expect], "notify": not no_notify}
    added = client.schedules.add(AddSchedule(to=split_commas(to), body=text, **as_given))
    emit(added, f"Added the schedule {added.id}, in {added.timezone} time. It first sends {stamp(added.next_at)}.")


@schedule.command("list")
def list_schedules() -> None:
    """List the schedules."""
    page = Client().schedules.list()
    rows = [
        (
            *(one.id, one.cron, one.timezone, "paused" if one.paused else relative(one.next_at), one.last_message),
            *(one.sender, ", ".join(one.to), one.subject),
        )
        for one in page.items
    ]
    headings = ("id", "cron", "zone", "next", "last sent", "from", "to", "subject")
    emit(page, lambda: table(headings, rows, empty="No schedules."))


@schedule.command()
@click.argument("id")
def remove(id: str) -> None:
    """Remove a schedule. What it has already sent stays."""
    removed = Client().schedules.remove(id)
    emit(removed, f"Removed the schedule {removed.id}.")


@schedule.command()
@click.argument("id")
def pause(id: str) -> None:
    """Send nothing until it is unpaused."""
    paused = Client().schedules.pause(id)
    emit(paused, f"Paused the schedule {paused.id}. Go on with `postbell schedule unpause {paused.id}`.")


@schedule.command()
@click.argument("id")
def unpause(id: str) -> None:
    """Go on from its next time. Those that passed meanwhile are skipped."""
    going = Client().schedules.unpause(id)
    emit(going, f"The schedule {going.id} next sends {stamp(going.next_at)}.")


@schedule.command()
@click.argument("id")
def run(id: str) -> None:
    """Send its task now, besides at its times."""
    ran = Client().schedules.run(id)
    emit(ran, f"Sent {ran.last_message} to {', '.join(ran.to)}.")
