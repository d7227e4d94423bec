"""One order carried out, from preparing the workspace to saying how it ended."""

import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from postbell.client import Client
from postbell.runner.billing import NoKey, own_keys, priced, uncounted
from postbell.runner.checking import Checking
from postbell.runner.child import Child, NotInstalled
from postbell.runner.enclosure import enclosed
from postbell.runner.heartbeat.cycle import Cycle
from postbell.runner.launcher import Keeper
from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine, prepare_workspace
from postbell.runner.output import Lines, Output
from postbell.runner.process import Capture
from postbell.runner.redaction import Redactor, Secrets, keys_in
from postbell.runner.repos.branch import Branch, Rejected
from postbell.runner.repos.git import GitFailed
from postbell.runner.runtimes import runtime_for
from postbell.runner.runtimes.base import Result, Runtime, Turn
from postbell.runner.runtimes.check import Steps, Stopped
from postbell.runner.runtimes.stream import added
from postbell.wire.base import MAX_NOTE_CHARS, clip
from postbell.wire.errors import Invalid, PostbellError
from postbell.wire.runner_protocol import Change, Order
from postbell.wire.runs import Outcome, Trouble, Usage
from postbell.workspace.agents import valid_agents
from postbell.workspace.config import AgentConfig
from postbell.workspace.current import write_current
from postbell.workspace.presence import KnownFolders
from postbell.workspace.prompts import startup_prompt
from postbell.workspace.runtimes import RUNTIMES

log = logging.getLogger("postbell.runner")

_MAX_STDERR_BYTES = 8000


class Ending(Struct, frozen=True):
    outcome: Outcome
    exit_code: int | None = None
    note: str | None = None
    output: str = ""
    last_text: str | None = None
    usage: Usage = field(default_factory=Usage)
    state: str | None = None
    trouble: Trouble | None = None
    retry_at: datetime | None = None
    change: Change | None = None
    rejected: str | None = None


class Supervision:
    """`started` is told the PID before the program runs. `verdict` is asked often, and an answer stops the run."""

    def __init__(
        self,
        machine: Machine,
        order: Order,
        started: Callable[[int], None] = lambda pid: None,
        verdict: Callable[[], Ending | None] = lambda: None,
        new_keeper: Callable[[], Keeper] = Keeper,
    ) -> None:
        self.output = Output()
        self._secrets = Secrets([order.token, machine.token, *keys_in(os.environ)])
        self._machine = machine
        self._order = order
        self._started = started
        self._verdict = verdict
        self._new_keeper = new_keeper
        self._deadline = time.monotonic() + order.max_run_secs
        self._stopped: Ending | None = None
        self._cycle: Cycle | None = None
        self._keeper: Keeper | None = None
        self._team: Collection[AgentConfig] = ()

    def run(self, config: AgentConfig, team: Collection[AgentConfig] = ()) -> Ending:
        """Blocks until no process of the run is left. Whatever goes wrong becomes the ending.

        The run is kept from the keys, workspaces and repositories of the others in its `team`.
        """
        slot, self._team = self._machine.ledger.slot(config.name, self._order.kind), team
        try:
            with closing(self._new_keeper()) as self._keeper:
                slot.open()
                config = config.using(self._order.fallback)
                ending = self._carry_out(self._prepare(config, slot.run_dir))
        except (Stopped, GitFailed) as error:
            ending = self._stopped or Ending("failed", note=str(error), trouble="outage")
        except (NotInstalled, NoKey) as error:
            ending = Ending("failed", note=error.detail, trouble="signed_out")
        except PostbellError as error:
            ending = Ending("failed", note=error.detail)
        except OSError as error:
            ending = Ending("failed", note=f"It could not start: {error}.")
        except Exception as error:
            log.exception("Run %s of %s met a fault in the runner.", self._order.run, config.name)
            ending = Ending("failed", note=f"The runner met a fault ({error!r}). Its log has the details.")
        finally:
            slot.erase_files()
        note, last_text, output = self._fit(ending.note), self._fit(ending.last_text), self.output.text()
        state = self._cycle.end(ending.outcome, last_text or note or output[-2000:]) if self._cycle else None
        return replace(ending, note=note, last_text=last_text, output=output, state=self._fit(state))

    def _prepare(self, config: AgentConfig, run_dir: Path) -> Runtime:
        order, machine = self._order, self._machine
        if (runtime := runtime_for(config, order.kind)) is None:
            raise Invalid(f"{config.name}'s agent.toml no longer starts anything for a {order.kind} run.")
        folders = KnownFolders(machine.home)
        prepare_workspace(config, folders)
        try:
            write_current(config.workspace, order.resume)
        except (PostbellError, OSError) as error:
            self.output.write(f"postbell: CURRENT.md is out of date. {error}\n".encode(errors="replace"))
        cwd, env = config.workspace, machine.environment(config, order, self._team)
        is_check = order.kind == "main" and config.checks
        prompt = "" if is_check else startup_prompt(config, order.kind, order.resume, order.lead, order.work)
        self._secrets.add(
            [*keys_in(config.env), *own_keys(config).values(), *(env.get(name, "") for name in config.secret_variables)]
        )
        if order.kind == "heartbeat" and config.heartbeat:
            cwd = config.heartbeat.workdir
            folders.make(cwd)
            with Client(machine.url, order.token, timeout=10, retries=0) as client:
                self._cycle = Cycle.begin(config, client)
            prompt, env = prompt + self._cycle.prompt(), env | self._cycle.env
        return runtime(
            Turn(
                config=config,
                kind=order.kind,
                run=order.run,
                url=machine.url,
                token=order.token,
                prompt=prompt,
                ring=order.ring,
                max_run_secs=order.max_run_secs,
                cwd=cwd,
                state_dir=machine.ledger.state_dir(config.name),
                run_dir=run_dir,
                env=env,
            )
        )

    def _carry_out(self, runtime: Runtime) -> Ending:
        turn, lead = runtime.turn, self._order.lead
        steps = Steps(turn, self._launch, self._should_stop)
        if turn.kind == "main" and turn.config.checks:
            return Ending("succeeded", last_text=Checking(self._machine, steps, self._secrets).answer(lead))
        if not (turn.config.repo and lead):
            return self._drive(runtime)
        branch = Branch(self._machine, steps, lead, self._secrets)
        runtime = type(runtime)(branch.begin())
        with branch.meanwhile():
            ending = self._drive(runtime)
        try:
            return replace(ending, change=branch.end())
        except Rejected as rejection:
            return replace(ending, rejected=(reason := self._fit(str(rejection))), note=ending.note or reason)
        except GitFailed as error:
            return replace(ending, outcome="failed", note=error.detail, trouble=ending.trouble or "outage")

    def _drive(self, runtime: Runtime) -> Ending:
        exit_code, result = self._launch(runtime)
        usage = result.usage
        if result.again and not self._should_stop():
            exit_code, result = self._launch(runtime)
            usage = added(usage, result.usage)
        usage = priced(runtime.turn.config, runtime.turn.kind, usage)
        if self._stopped:
            ending = self._stopped
        elif result.error or exit_code:
            note = result.error or _describe(exit_code or 0)
            if result.note:  # A program's own complaint may have no full stop.
                note += f"{'' if note.endswith(('.', '!', '?', '…')) else '.'} {result.note}"
            outcome: Outcome = "limited" if result.trouble == "limited" else "failed"
            ending = Ending(outcome, note=note, trouble=result.trouble, retry_at=result.retry_at)
        else:
            ending = Ending("succeeded", note=result.note or uncounted(runtime.turn.config, runtime.turn.kind, usage))
        return replace(ending, exit_code=exit_code, last_text=result.last_text, usage=usage)

    def _launch(self, runtime: Runtime) -> tuple[int | None, Result]:
        """A process that was ended at its runtime's request has no exit code of its own."""
        runtime.end_within(None)
        turn, launch = runtime.turn, runtime.launch()
        slot = self._machine.ledger.slot(turn.config.name, turn.kind)
        self._secrets.add(launch.secrets)
        lines, stderr = Lines(runtime.read), Capture(_MAX_STDERR_BYTES)
        sinks = (lines.write,), (stderr.write, Lines(runtime.read_error).write)
        streams = [Redactor(self._secrets, self.output.write, *more) for more in sinks]
        only_rings = turn.kind == "main" and RUNTIMES[turn.config.main.runtime].hands_on
        bounds = None if only_rings else self._machine.bounds(turn.config, self._order, self._team)
        with (
            enclosed(self._machine, runtime, launch, bounds) as (argv, env, cell),
            Child(argv, launch.cwd or turn.cwd, env, streams[0], streams[1], cell, self._keeper) as child,
        ):
            slot.record(turn.run, child.identity)
            self._started(child.identity.pid)
            stdin = turn.prompt if launch.stdin is None else launch.stdin
            child.run(stdin, lambda: runtime.overstays or self._should_stop(), self._order.lease_secs)
            if child.neglected and child.exit_code:
                self._stopped = Ending("lost", note="Its runner was frozen for longer than the lease, which ended it.")
            overstayed = runtime.overstays and child.exit_code is None
            child.give_notice(launch.notice_secs)
        if child.gone:
            slot.vacate()
        else:
            slot.clear()
        lines.close()
        if overstayed:
            return None, runtime.finish(0, stderr.text())
        exit_code = -signal.SIGKILL.value if child.exit_code is None else child.exit_code
        return exit_code, runtime.finish(exit_code, stderr.text())

    def _should_stop(self) -> bool:
        if time.monotonic() > self._deadline:
            note = f"It ran for over {self._order.max_run_secs:g} seconds, its `max_run_secs`, and was stopped."
            self._stopped = Ending("timed_out", note=note)
        self._stopped = self._stopped or self._verdict()
        return self._stopped is not None

    def _fit(self, text: str | None) -> str | None:
        """A runtime decodes what it reads, which can bring an escaped secret back."""
        return clip(self._secrets.redact(text), MAX_NOTE_CHARS) if text else None


def _describe(exit_code: int) -> str:
    if exit_code < 0:
        with suppress(ValueError):
            return f"It was killed by {signal.Signals(-exit_code).name}."
    return f"It exited with status {exit_code}."


def run_turn(config: AgentConfig, order: Order, url: str, home: Path) -> Ending:
    """Carry out an order by hand, with no runner: nothing is renewed, and nothing is left for a runner to find."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="by-hand-", dir=home) as scratch:  # There, other runs cannot see it.
        machine = Machine(url, home, Ledger(Path(scratch), config.folder.parent))
        machine.install_command()
        return Supervision(machine, order).run(config, valid_agents(config.folder.parent))
