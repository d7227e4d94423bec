"""`postbell hook`: what the settings that `connect` writes call. It runs at every turn, so it imports little."""

import os
import sys
from pathlib import Path

import click
import msgspec

from postbell.cli import output
from postbell.wire.errors import Forbidden, NotFound, PostbellError
from postbell.workspace import connection, hooks


@click.command(hidden=True)
@click.argument("path", metavar="CONNECTION", type=click.Path(path_type=Path, readable=False))
@click.option("--mcp", "serve", is_flag=True, help="Serve MCP on stdio as this connection.")
@click.pass_context
def hook(ctx: click.Context, path: Path, serve: bool) -> None:
    """Answer the hook event on stdin. It exits 0 whatever happens, so that a session never stops on its account."""
    if serve:
        _serve(ctx, path)
        return
    try:
        event = msgspec.json.decode(sys.stdin.buffer.read(), type=hooks.Event)
        if answer := hooks.answer(path, event):
            output.print_json(answer)
    except (PostbellError, OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        output.warn(f"The Postbell hook did nothing: {error}")


def _serve(ctx: click.Context, path: Path) -> None:
    from postbell.cli.team.mcp import mcp

    if connection.in_run():
        raise Forbidden("This server is for a person's own session. A run uses the `postbell` server, with its token.")
    if (link := connection.load(path)) is None:
        raise NotFound(f"{path} is missing or damaged. Run `postbell connect` again in this folder.")
    os.environ |= {"POSTBELL_URL": connection.hub_url(path, link), "POSTBELL_TOKEN": link.token}
    ctx.invoke(mcp)
