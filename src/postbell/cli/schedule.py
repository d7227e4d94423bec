"""`schedule`: tasks that the hub sends at set times."""

import click

from postbell.cli import options
from postbell.cli.completion import member_names
from postbell.cli.inputs import read_text, split_commas
from postbell.cli.output import emit, table
from postbell.cli.times import relative, stamp
from postbell.client import Client
from postbell.wire.mail import Priority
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
def add(
    to: str, subject: str, cron: str, timezone: str | None, body: str | None, body_file: str | None, priority: Priority
) -> None:
    """Add a schedule. TO is a name, or several with commas.

    \b
      postbell schedule add bob "Write the weekly report" --cron "0 9 * * mon"
    """
    client = Client()
    text = read_text(body, body_file, piped=True) or ""
    added = client.schedules.add(AddSchedule(cron, split_commas(to), subject, text, priority, timezone))
    emit(added, f"Added the schedule {added.id}, in {added.timezone} time. It first sends {stamp(added.next_at)}.")


@schedule.command("list")
def list_schedules() -> None:
    """List the schedules."""
    page = Client().schedules.list()
    rows = [
        (
            *(one.id, one.cron, one.timezone, relative(one.next_at), one.last_message),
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
