"""`whoami`."""

import click

from postbell.cli.output import emit, fields
from postbell.cli.times import stamp
from postbell.client import Client


@click.command()
def whoami() -> None:
    """Show the member and session that your token stands for, and what it may do."""
    client = Client()
    me = client.whoami()
    pairs = [
        ("Member", f"{me.member} ({me.member_kind}{', admin' if me.admin else ''})"),
        ("Session", f"{me.session} ({me.session_kind}), opened by {me.opened_by}"),
        ("Run", me.run),
        ("Expires", stamp(me.expires_at)),
        ("Hub", client.url),
        ("May", ", ".join(me.capabilities)),
    ]
    emit(me, lambda: fields(pairs))
