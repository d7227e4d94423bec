"""`postbell heartbeat`: tick an agent by hand, exactly as its runner would."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from postbell.cli import output
from postbell.cli.agent import agents_folder
from postbell.cli.times import span
from postbell.client import Client
from postbell.client.credentials import find_token
from postbell.files import default_home
from postbell.runner.heartbeat.cycle import heartbeat_of
from postbell.runner.turn import Ending, run_turn
from postbell.wire.errors import Forbidden, Invalid, PostbellError
from postbell.wire.mail import Ring
from postbell.wire.runs import Order
from postbell.workspace.agents import find_agent
from postbell.workspace.config import DEFAULT_TICK_SECS, VENDOR_RUNTIMES, AgentConfig, HeartbeatConfig, load_agent

_MAX_FAILURES = 3
_GRACE_SECS = 60


@click.command()
@click.argument("agent")
@click.option("--goal", metavar="TEXT", help="Pursue this instead of the goal in agent.toml.")
@click.option("--once", is_flag=True, help="Tick once and exit, with status 1 if the tick failed.")
@agents_folder
def heartbeat(agent: str, goal: str | None, once: bool, agents: Path | None) -> None:
    """Run an agent's heartbeat here and now, with a read-only token.

    AGENT is a name, or the path of its folder. Without --once it ticks every tick_interval_secs, until Ctrl-C,
    max_ticks, or three failures in a row.
    """
    config = load_agent(find_agent(agent, agents))
    beat = _heartbeat(config, goal)
    config = replace(config, heartbeat=beat)
    pause = beat.tick_interval_secs or DEFAULT_TICK_SECS
    failures = 0
    with Client() as client, _interruptible():
        for ticks in count(1):
            ending = _tick(client, config, beat)
            _show(ending)
            failures = 0 if ending.outcome == "succeeded" else failures + 1
            if once or ticks == beat.max_ticks or failures == _MAX_FAILURES:
                break
            output.hint(f"The next tick is in {span(pause)}. Ctrl-C stops.\n")
            time.sleep(pause)
    if failures:
        raise SystemExit(1)


def _heartbeat(config: AgentConfig, goal: str | None) -> HeartbeatConfig:
    beat = heartbeat_of(config)
    if goal is not None:
        if not goal.strip():
            raise Invalid("--goal is empty. Say what the heartbeat should look at.")
        has_model = config.llm or config.main.runtime in VENDOR_RUNTIMES
        if not (has_model or beat.command):
            raise Invalid(f"A goal needs a model, and {config.name} has none. Add an [llm] table to its agent.toml.")
        beat = replace(beat, goal=goal.strip())
    if not (beat.goal or beat.command):
        raise Invalid(
            f"{config.name}'s ticks start no process, so there is nothing to run. "
            "Give --goal, or set `goal` or `command` under [heartbeat] in its agent.toml."
        )
    return beat


def _tick(client: Client, config: AgentConfig, beat: HeartbeatConfig) -> Ending:
    with _read_only(client, config.name, beat.max_run_secs) as (session, token), Client(client.url, token) as reader:
        order = Order(
            run=f"by-hand-{session}",
            agent=config.name,
            kind="heartbeat",
            token=token,
            cause="by hand",
            ring=Ring([]),
            resume=reader.resume(),
            max_run_secs=beat.max_run_secs,
            lease_secs=beat.max_run_secs,
        )
        return run_turn(config, order, client.url, default_home())


@contextmanager
def _read_only(client: Client, name: str, secs: float) -> Iterator[tuple[str, str]]:
    """The id and token of a heartbeat session. The caller's own token is passed on only if it is one."""
    me = client.whoami()
    if me.session_kind == "heartbeat":
        if me.member != name:
            raise Forbidden(f"POSTBELL_TOKEN is a heartbeat token of {me.member}. Use one of {name}'s, or an admin's.")
        yield me.session, find_token()
        return
    session = client.sessions.open(name, "heartbeat", ttl_seconds=secs + _GRACE_SECS)
    try:
        yield session.id, session.token
    finally:
        with suppress(PostbellError):  # If the hub has gone, the session expires.
            client.sessions.revoke(session.id)


@contextmanager
def _interruptible() -> Iterator[None]:
    """A tick has a process group of its own, which would outlive this command unless signals unwind it."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _show(ending: Ending) -> None:
    state = msgspec.json.decode(ending.state) if ending.state else {}
    if output.wants_json():
        output.print_json(msgspec.to_builtins(ending) | {"state": state or None})
        return
    usage, worked = ending.usage, ending.outcome == "succeeded"
    output.fields(
        [
            ("Cycle", state.get("cycle")),
            ("Outcome", ending.outcome),
            ("Cause", ending.note),
            *((label.title(), state.get(f"last_{label}")) for label in ("assessment", "plan", "action") if worked),
            ("Tokens", f"{usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage.input_tokens else None),
            ("Cost", None if usage.cost_usd is None else f"${usage.cost_usd:.4f}"),
            ("Output", None if worked else ending.output[-2000:].strip()),
        ]
    )
