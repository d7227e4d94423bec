"""`alerts`."""

from typing import Any

import click

from postbell.cli import options
from postbell.cli.output import emit_page, fields, one_line, say
from postbell.cli.times import relative
from postbell.client import Client
from postbell.wire.base import Page
from postbell.wire.team import Alert


@click.command()
@click.option("--ended", is_flag=True, help="Also list alerts whose cause has ended.")
@options.paging
def alerts(**filters: Any) -> None:
    """List what the hub is telling a person, and what to do about it. An alert ends when its cause does."""
    page = Client().alerts(**filters)
    emit_page(page, lambda: _alerts(page))


def _alerts(page: Page[Alert]) -> None:
    if not page.items:
        say("No alerts.")
    for index, alert in enumerate(page.items):
        say(("\n" if index else "") + one_line(alert.text), color=None if alert.ended_at else "red")
        fields(
            [
                ("Next step", None if alert.ended_at else alert.remedy),
                ("Raised", f"{relative(alert.raised_at)}, for {alert.person or 'the admins'} ({alert.kind})"),
                ("Reminder", relative(alert.remind_at)),
                ("Ended", relative(alert.ended_at)),
            ],
            indent=2,
        )
