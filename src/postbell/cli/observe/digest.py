"""`digest`."""

from datetime import datetime

import click

from postbell.cli.output import emit, hint, one_line, say
from postbell.cli.times import stamp, when
from postbell.client import Client
from postbell.wire.digest import Digest, in_words

_LINES = 50


@click.command()
@click.option("--since", type=when(past=True), metavar="TIME", help="Like 12h or friday; 24h by default, 31d at most.")
def digest(since: datetime | None) -> None:
    """Show what was done, what failed, what is held and by what, what needs you, and the cost."""
    found = Client().digest(since)
    emit(found, lambda: _print(found))


def _print(found: Digest) -> None:
    say(f"Since {stamp(found.since)}")
    say(found.headline, bold=True)
    sections = in_words(found, _LINES)
    for heading, lines in sections.items():
        say(f"\n{heading}", bold=True)
        say("\n".join(f"  {one_line(line)}" for line in lines))
    if found.cut:
        hint("\nThere was more than a digest holds. Give a later --since.")
    elif sections:
        hint("\n`postbell show ID` has the whole of each.")
