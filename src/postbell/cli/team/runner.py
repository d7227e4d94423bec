"""`postbell runner`: run the agents of this machine for a hub on another."""

import logging
import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postbell.cli import options
from postbell.cli.output import emit, plural, say, warn
from postbell.client.credentials import find_url
from postbell.files import default_home
from postbell.wire.errors import Forbidden, Unauthorized, Unavailable

if TYPE_CHECKING:
    from postbell.runner.service import Runner

_RETRY_SECS = 1.0
_GET_A_TOKEN = "On the hub's machine, run `postbell session open owner --kind runner`, and set it to that token."


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{time.strftime('%H:%M:%S')} {self.format(record)}", err=True)


@click.command()
@click.option(
    "--agents",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that holds a folder for each agent.",
)
@click.option(
    "--max-parallel-runs",
    type=click.IntRange(0, 100_000),
    envvar="POSTBELL_MAX_PARALLEL_RUNS",
    metavar="N",
    help="The most runs at once on this machine; 0 is no limit. By default, the hub's `max_parallel_runs`.",
)
@options.home
def runner(agents: Path, max_parallel_runs: int | None, home: Path | None) -> None:
    """Run this machine's agents for a hub elsewhere.

    It dials out to POSTBELL_URL with the runner token in POSTBELL_TOKEN, and needs no open port.
    """
    from postbell.runner.service import Runner

    if not (token := os.environ.get("POSTBELL_TOKEN", "").strip()):
        raise Unauthorized(f"POSTBELL_TOKEN is not set. {_GET_A_TOKEN}", "no_token")
    log = logging.getLogger("postbell.runner")
    log.addHandler(_Console())
    log.setLevel(logging.INFO)
    url = find_url()
    service = Runner(agents, home or default_home(), url, token, max_parallel_runs)
    # A list, not an Event: a handler that takes a lock can deadlock with the code that it interrupts.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, frame: signals.append(received))
    try:
        if _connect(service, signals):
            emit(
                {"runner": service.name, "url": url, "agents": service.agents, "problems": service.problems},
                f"Running {plural(len(service.agents), 'agent')} from {agents} for {url}. Ctrl-C stops it.",
            )
        while not signals:
            if service.refusal:
                raise service.refusal
            time.sleep(0.25)
    finally:
        service.stop()


def _connect(service: "Runner", signals: list[int]) -> bool:
    """Waits for the hub, since a laptop starts its runner before it has a network."""
    warned = False
    while not signals:
        try:
            service.start()
            return True
        except Forbidden:
            raise Forbidden(f"POSTBELL_TOKEN is not a runner's token. {_GET_A_TOKEN}") from None
        except Unavailable as error:
            if not warned:
                warn(f"{error.detail} The runner keeps trying.")
            warned = True
            time.sleep(_RETRY_SECS)
    return False
