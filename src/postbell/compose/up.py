"""`postbell up` as a process: its logging, its signals and its limits."""

import asyncio
import contextlib
import gc
import logging
import re
import resource
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import uvloop

from postbell.compose.home import Home
from postbell.compose.serving import Serving, serving
from postbell.shipped import shipped
from postbell.wire.errors import Conflict

_TOKEN = re.compile(r"pb_[\w-]{20,}")
_OPEN_FILES = 65_536


class _WithoutTokens(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _TOKEN.sub("pb_[hidden]", super().format(record))


def up(home: Home, host: str, port: int, agents: Path, on_ready: Callable[[Serving], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. `on_ready` runs on a thread of its own, so it may call the hub."""
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutTokens("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _allow_many_connections()

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(home, host, port, agents) as served:
            gc.collect()
            gc.freeze()  # What start-up made lives for ever; scanning it again would only add pauses.
            gc.set_threshold(20_000, 20, 20)
            await asyncio.to_thread(on_ready, served)
            await stop.wait()

    uvloop.run(serve())


def copy_example_team(agents: Path) -> None:
    """Files that are already there are left alone. Another agent of an example's name would be given its work."""
    for example in sorted(shipped("agents").glob("*/agent.toml")):
        folder = agents / example.parent.name
        settings = folder / example.name
        edited = settings.is_file() and settings.read_bytes() != example.read_bytes()
        if edited and not (folder / "workspace/worker.py").exists():
            raise Conflict(
                f"The example team has a {folder.name}, and {folder} is an agent of your own. "
                "Give the example a home of its own: `postbell up --demo --home ~/postbell-demo`."
            )

    def copy_if_absent(source: str, target: str) -> None:
        if not Path(target).exists():
            shutil.copy(source, target)

    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(shipped("agents"), agents, ignore=ignored, copy_function=copy_if_absent, dirs_exist_ok=True)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
