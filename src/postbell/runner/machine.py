"""What this machine gives each run: its environment, a `postbell` to call, and a workspace."""

import os
import shlex
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from postbell.client.credentials import WORKSPACE_MARKER
from postbell.files import write_atomically
from postbell.runner.ledger import Ledger
from postbell.wire.runs import Order
from postbell.workspace.config import AgentConfig

# -P: a workspace that holds a json.py, or a checkout of Postbell, must not be imported in place of the real one.
PYTHON = (sys.executable, "-P")


def jobs_dir(home: Path) -> Path:
    return Path(os.environ.get("POSTBELL_JOBS_DIR") or home / "jobs").expanduser().absolute()


@dataclass(frozen=True)
class Machine:
    """`token` is the runner's own, known here only so that it can be kept from runs."""

    url: str
    home: Path
    ledger: Ledger
    token: str = field(default="", repr=False)

    def install_command(self) -> None:
        """A folder that holds only `postbell`. This install's own bin folder would also shadow the user's python3."""
        command = self.ledger.folder / "bin" / "postbell"
        command.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(command, os.fsencode(f'#!/bin/sh\nexec {shlex.join(PYTHON)} -m postbell "$@"\n'))
        command.chmod(0o700)

    def environment(self, config: AgentConfig, order: Order, withheld: Collection[str] = ()) -> dict[str, str]:
        """The runner's environment without the hub's settings, the runner's token, or the `withheld` variables."""
        own_secrets = (config.main.secret_env, config.llm.api_key_env if config.llm else None)
        env = {
            name: value
            for name, value in os.environ.items()
            if name in own_secrets or not (name in withheld or _is_hubs(name) or (self.token and self.token in value))
        }
        env["POSTBELL_JOBS_DIR"] = str(jobs_dir(self.home))
        env |= config.env
        return env | {
            "PATH": f"{self.ledger.folder / 'bin'}{os.pathsep}{env.get('PATH') or os.defpath}",
            "POSTBELL_URL": self.url,
            "POSTBELL_TOKEN": order.token,
            "POSTBELL_AGENT": order.agent,
            "POSTBELL_RUN": order.run,
        }


def _is_hubs(variable: str) -> bool:
    return variable.startswith("POSTBELL_") and not variable.startswith("POSTBELL_JOB_")


def prepare_workspace(config: AgentConfig) -> None:
    config.workspace.mkdir(parents=True, exist_ok=True)
    # A read-only workspace can still be worked in, and a run has its own token with or without the marker.
    with suppress(OSError), (config.workspace / WORKSPACE_MARKER).open("x") as marker:
        marker.write(f"{config.name}\n")
