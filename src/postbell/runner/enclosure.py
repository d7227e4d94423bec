"""What stands around a run's process while it lasts: its cell, and the hatch through which it reaches its jobs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from msgspec.structs import replace

from postbell.runner.confinement.cell import Bounds, Cell
from postbell.runner.confinement.fitting import fit
from postbell.runner.jobs import hatch
from postbell.runner.jobs.local import LocalJobs
from postbell.runner.machine import Machine, jobs_dir
from postbell.runner.runtimes.base import Launch, Runtime


@contextmanager
def enclosed(
    machine: Machine, runtime: Runtime, launch: Launch, bounds: Bounds | None
) -> Iterator[tuple[list[str], Mapping[str, str], Cell | None]]:
    """The command, the environment and the cell to start it with."""
    turn, argv, cell = runtime.turn, list(launch.argv), None
    env = {name: value for name, value in {**turn.env, **launch.env}.items() if value is not None}

    def jobs(callers: dict[str, str], warn: Callable[[str], None]) -> LocalJobs:
        """A job has the run's bounds, and a cell of its own, since it outlives the run's."""
        held = bounds
        if cell and bounds:
            held = replace(bounds, writable=[*bounds.writable, *cell.new_folders()])
            lent = {name for name, value in cell.env.items() if callers.get(name) == value}
            callers = {name: callers[name] for name in callers.keys() - lent}
            callers |= {name: env[name] for name in lent & env.keys()}
        return LocalJobs(jobs_dir(machine.home), turn.url, turn.token, warn, callers, held, turn.config.name)

    with ExitStack() as closers:
        if bounds:
            bounds, argv = fit(bounds, type(runtime), argv, turn.cwd, env)
            home = machine.ledger.slot(turn.config.name, turn.kind).stand_in_home
            cell = closers.enter_context(closing(Cell(bounds, turn.run_dir, home, env)))
        address = closers.enter_context(closing(hatch.Hatch(turn.token, jobs))).address
        yield argv, env | {hatch.VARIABLE: address}, cell
