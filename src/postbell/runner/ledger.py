"""What a runner keeps on disk for its successor: the processes it started, and endings that the hub has not heard."""

import fcntl
import hashlib
import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from postbell.files import remove_tree, write_atomically
from postbell.runner.keeper import STOP_GRACE_SECS
from postbell.runner.process import Identity, group_members, stop_group
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.runner_protocol import PROTOCOL, EndRun
from postbell.wire.runs import RunKind

T = TypeVar("T")

log = logging.getLogger("postbell.runner")


class _Runner(Struct):
    format: Literal[1]
    name: str
    agents: str


class _Process(Struct):
    format: Literal[1]
    run: str
    leader: Identity


class _Ending(Struct):
    format: Literal[1]
    ending: EndRun


class Slot:
    """The place of an agent's one main process, or of its one heartbeat, on this machine."""

    def __init__(self, folder: Path) -> None:
        self.run_dir = folder / "run"
        self.stand_in_home = folder / "home"
        self._folder = folder
        self._record = folder / "process.json"

    def occupant(self) -> str | None:
        """The run whose process was recorded and is not known to be gone."""
        return process.run if (process := _load(self._record, _Process)) else None

    def open(self) -> None:
        """Make ready for a new run. Raises Conflict rather than let two processes share the slot."""
        self.clear()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self.run_dir.mkdir(0o700)

    def record(self, run: str, leader: Identity) -> None:
        _store(self._record, _Process(1, run, leader))

    def vacate(self) -> None:
        self._record.unlink(missing_ok=True)

    def clear(self) -> None:
        """Stop what an earlier run left behind, trying twice."""
        self.erase_files()
        process = _load(self._record, _Process)
        if process and not any(_stop_leftovers(process) for _attempt in range(2)):
            raise Conflict(
                f"Process group {process.leader.pid} of run {process.run} cannot be stopped, so no other run of its "
                "kind starts for this agent. End it by hand."
            )
        self.vacate()

    def erase_files(self) -> None:
        remove_tree(self.run_dir)


def _stop_leftovers(process: _Process) -> bool:
    # Without its leader, a group's number proves nothing: the PID may have been reused, and that process died too.
    ours = process.leader.alive() or any(_run_of(member) == process.run for member in group_members(process.leader.pid))
    return not ours or stop_group(process.leader, STOP_GRACE_SECS)


def _run_of(member: Identity) -> str | None:
    import psutil

    try:
        return psutil.Process(member.pid).environ().get("POSTBELL_RUN")
    except (psutil.Error, OSError):
        return None


class Ledger:
    """One agents folder's share of HOME/runner."""

    def __init__(self, home: Path, agents: Path) -> None:
        self._agents = agents.resolve()
        self.folder = home.absolute() / "runner" / hashlib.sha256(os.fsencode(self._agents)).hexdigest()[:12]
        self.name = ""
        self._endings = self.folder / "endings"
        self._locks = ExitStack()

    def open(self) -> None:
        """Become the folder's only runner, under the name that its earlier runners had."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._endings.mkdir(exist_ok=True)
        # The agents folder stops a runner with another home; ours still holds if that folder is replaced.
        for folder in (self._agents, self.folder):
            self._lock(folder)
        path = self.folder / "runner.json"
        if (runner := _load(path, _Runner)) is None:
            name = f"{socket.gethostname()[:100]}-{os.urandom(3).hex()}"
            _store(path, runner := _Runner(1, name, os.fsencode(self._agents).decode(errors="replace")))
        self.name = runner.name

    def close(self) -> None:
        self._locks.close()

    def slot(self, agent: str, kind: RunKind) -> Slot:
        return Slot(self.folder / "agents" / agent / kind)

    @contextmanager
    def unrecorded_workers(self) -> Iterator[set[str]]:
        """Once in a home's life: the agents that ran under a release that kept no record of their workspaces."""
        recorded = self.folder / "workspaces-recorded"
        yield set() if recorded.exists() else {folder.name for folder in self.folder.glob("agents/*")}
        with suppress(OSError):
            recorded.touch()

    def state_dir(self, agent: str) -> Path:
        folder = self.folder / "agents" / agent / "state"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    def mirror(self, agent: str) -> Path:
        return self.folder / "agents" / agent / "mirror.git"

    def stop_orphans(self) -> None:
        """Stop the runs of a runner that was killed, and keep an ending for each."""
        folders = {left.parent for name in ("process.json", "run") for left in self.folder.glob(f"agents/*/*/{name}")}
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(self._stop_orphan, (Slot(folder) for folder in folders if folder.name != "state")))

    def keep(self, ending: EndRun) -> None:
        _store(self._ending_file(ending.run), _Ending(1, ending))

    def kept(self) -> list[EndRun]:
        records = (_load(path, _Ending) for path in sorted(self._endings.glob("*.json")))
        return [replace(kept.ending, protocol=PROTOCOL, runner=self.name) for kept in records if kept]

    def forget(self, run: str) -> None:
        self._ending_file(run).unlink(missing_ok=True)

    def _stop_orphan(self, slot: Slot) -> None:
        if (run := slot.occupant()) and not self._ending_file(run).exists():
            log.warning("Run %s was left behind by a runner that died. Stopping what remains of it.", run)
            self.keep(EndRun(PROTOCOL, self.name, run, "lost", note="Its runner died while it was running."))
        try:
            slot.clear()
        except Conflict as stuck:
            log.error("%s", stuck.detail)

    def _ending_file(self, run: str) -> Path:
        return self._endings / f"{quote(run, safe='')}.json"

    def _lock(self, folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        self._locks.callback(os.close, descriptor)
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(
                    f"Another runner already serves {self._agents}. Stop that `postbell up` or `postbell runner`, "
                    "or give this one another folder with --agents.",
                    "runner_running",
                ) from None


def _store(path: Path, record: Struct) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n", private=True)


def _load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeError, Invalid) as error:
        log.warning("%s cannot be read (%s), so it is set aside.", path, error)
        path.replace(path.with_suffix(".damaged"))
        return None
