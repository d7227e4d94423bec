"""One order carried out, from preparing the workspace to saying how it ended."""

import logging
import signal
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from postbell.client import Client
from postbell.runner.child import Child
from postbell.runner.heartbeat.cycle import Cycle
from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine, prepare_workspace
from postbell.runner.output import Lines, Output, Stream
from postbell.runner.process import Capture
from postbell.runner.runtimes import runtime_for
from postbell.runner.runtimes.base import Result, Runtime, Turn
from postbell.wire.base import MAX_NOTE_CHARS, clip, storable
from postbell.wire.errors import Invalid, PostbellError
from postbell.wire.runs import Order, Usage
from postbell.workspace.config import AgentConfig
from postbell.workspace.current import write_current
from postbell.workspace.prompts import startup_prompt

log = logging.getLogger("postbell.runner")

_MAX_STDERR_BYTES = 8000


class Ending(Struct, frozen=True):
    outcome: Literal["succeeded", "failed", "timed_out", "stopped", "lost"]
    exit_code: int | None = None
    note: str | None = None
    output: str = ""
    last_text: str | None = None
    usage: Usage = field(default_factory=Usage)
    state: str | None = None


class Supervision:
    """`started` is told the PID before the program runs. `verdict` is asked often, and an answer stops the run."""

    def __init__(
        self,
        machine: Machine,
        order: Order,
        started: Callable[[int], None] = lambda pid: None,
        verdict: Callable[[], Ending | None] = lambda: None,
    ) -> None:
        self.output = Output()
        self.output.hide([order.token, machine.token])
        self._machine = machine
        self._order = order
        self._started = started
        self._verdict = verdict
        self._deadline = time.monotonic() + order.max_run_secs
        self._stopped: Ending | None = None
        self._cycle: Cycle | None = None

    def run(self, config: AgentConfig, withheld: Collection[str] = ()) -> Ending:
        """Blocks until no process of the run is left. Whatever goes wrong becomes the ending."""
        slot = self._machine.ledger.slot(config.name, self._order.kind)
        try:
            slot.open()
            ending = self._drive(self._prepare(config, slot.run_dir, withheld))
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

    def _prepare(self, config: AgentConfig, run_dir: Path, withheld: Collection[str]) -> Runtime:
        order, machine = self._order, self._machine
        if (runtime := runtime_for(config, order.kind)) is None:
            raise Invalid(f"{config.name}'s agent.toml no longer starts anything for a {order.kind} run.")
        prepare_workspace(config)
        try:
            write_current(config.workspace, order.resume)
        except (PostbellError, OSError) as error:
            self.output.write(f"postbell: CURRENT.md is out of date. {error}\n".encode(errors="replace"))
        cwd, env = config.workspace, machine.environment(config, order, withheld)
        prompt = startup_prompt(config, order.kind, order.resume)
        if config.llm and config.llm.api_key_env:
            self.output.hide([env.get(config.llm.api_key_env, "")])
        if order.kind == "heartbeat" and config.heartbeat:
            cwd = config.heartbeat.workdir
            cwd.mkdir(parents=True, exist_ok=True)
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

    def _drive(self, runtime: Runtime) -> Ending:
        exit_code, result = self._launch(runtime)
        if result.again and not self._should_stop():
            exit_code, result = self._launch(runtime)
        if self._stopped:
            ending = self._stopped
        elif result.error or exit_code != 0:
            ending = Ending("failed", note=result.error or _describe(exit_code))
        else:
            ending = Ending("succeeded")
        return replace(ending, exit_code=exit_code, last_text=result.last_text, usage=result.usage)

    def _launch(self, runtime: Runtime) -> tuple[int, Result]:
        turn, launch = runtime.turn, runtime.launch()
        slot = self._machine.ledger.slot(turn.config.name, turn.kind)
        self.output.hide(launch.secrets)
        env = {name: value for name, value in {**turn.env, **launch.env}.items() if value is not None}
        lines, stderr = Lines(runtime.read), Capture(_MAX_STDERR_BYTES)
        streams = Stream(self.output, lines.write), Stream(self.output, stderr.write)
        with Child(launch.argv, launch.cwd or turn.cwd, env, *streams) as child:
            slot.record(turn.run, child.identity)
            self._started(child.identity.pid)
            child.run(turn.prompt if launch.stdin is None else launch.stdin, self._should_stop)
        if child.gone:
            slot.vacate()
        else:
            slot.clear()
        lines.close()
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
        return clip(self.output.redact(storable(text).encode()).decode(), MAX_NOTE_CHARS) if text else None


def _describe(exit_code: int) -> str:
    if exit_code < 0:
        with suppress(ValueError):
            return f"It was killed by {signal.Signals(-exit_code).name}."
    return f"It exited with status {exit_code}."


def run_turn(config: AgentConfig, order: Order, url: str, home: Path) -> Ending:
    """Carry out an order by hand, with no runner: nothing is renewed, and nothing is left for a runner to find."""
    with tempfile.TemporaryDirectory(prefix="postbell-") as scratch:
        machine = Machine(url, home, Ledger(Path(scratch), config.folder.parent))
        machine.install_command()
        return Supervision(machine, order).run(config)
