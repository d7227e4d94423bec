"""`postbell heartbeat`: tick an agent by hand, exactly as its runner would."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from postbell.cli import output
from postbell.cli.signals import interruptible
from postbell.cli.team.agent import agents_folder
from postbell.cli.times import span
from postbell.client import Client
from postbell.client.credentials import find_token
from postbell.files import default_home
from postbell.runner.heartbeat.cycle import heartbeat_of
from postbell.runner.turn import Ending, run_turn
from postbell.wire.base import clip
from postbell.wire.errors import Forbidden, Invalid, PostbellError
from postbell.wire.mail import Ring
from postbell.wire.runner_protocol import Order
from postbell.wire.runs import TICK_FAILED, widened
from postbell.workspace.agents import find_agent
from postbell.workspace.config import DEFAULT_TICK_SECS, VENDOR_RUNTIMES, AgentConfig, HeartbeatConfig, load_agent

_GRACE_SECS = 60


@click.command()
@click.argument("agent")
@click.option("--goal", metavar="TEXT", help="Pursue this instead of the goal in agent.toml.")
@click.option("--once", is_flag=True, help="Tick once and exit, with status 1 if the tick failed.")
@agents_folder
def heartbeat(agent: str, goal: str | None, once: bool, agents: Path | None) -> None:
    """Run an agent's heartbeat here and now, with a read-only token.

    AGENT is a name, or the path of its folder. Without --once it ticks every tick_interval_secs, until Ctrl-C
    or max_ticks, and reports a tick that fails to the main session.
    """
    config = load_agent(find_agent(agent, agents))
    beat = _heartbeat(config, goal)
    config = replace(config, heartbeat=beat)
    gap = beat.tick_interval_secs or DEFAULT_TICK_SECS
    failures = 0
    with Client() as client, interruptible():
        for ticks in count(1):
            ending = _tick(client, config, beat, watched=once)
            _show(ending)
            failures = 0 if ending.outcome == "succeeded" else failures + 1
            if once or ticks == beat.max_ticks:
                break
            pause = gap if beat.command else widened(gap, failures)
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


def _tick(client: Client, config: AgentConfig, beat: HeartbeatConfig, *, watched: bool) -> Ending:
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
            bridged_folders=_bridged_folders(client),
        )
        ending = run_turn(config, order, client.url, default_home())
        if ending.outcome != "succeeded" and not watched:
            reader.report(TICK_FAILED, f"A tick failed. {clip(ending.note or '', 300)}")
        return ending


def _bridged_folders(client: Client) -> list[str]:
    with suppress(Forbidden):
        return [bridge.location for bridge in client.bridges.list().items if bridge.kind == "folder"]
    return []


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
