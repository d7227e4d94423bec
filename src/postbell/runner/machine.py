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
from postbell.runner.billing import own_keys, reserved_keys
from postbell.runner.confinement.cell import Bounds
from postbell.runner.confinement.places import bounds_for, store_variables
from postbell.runner.ledger import Ledger
from postbell.runner.proxies import exempting, names_a_proxy
from postbell.runner.repos.origin import guarded
from postbell.wire.runner_protocol import Order
from postbell.workspace.config import PROVIDERS_KEY, VENDOR_RUNTIMES, AgentConfig
from postbell.workspace.presence import KnownFolders
from postbell.workspace.quoting import TOKEN

# -P: a workspace that holds a json.py, or a checkout of Postbell, must not be imported in place of the real one.
PYTHON = (sys.executable, "-P")

_HUBS_SECRETS = ("POSTBELL_DATABASE", "POSTBELL_AUDIT_KEY", "POSTBELL_NOTIFY_URLS", "POSTBELL_DEAD_MAN_URL")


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

    def bounds(self, config: AgentConfig, order: Order, team: Collection[AgentConfig] = ()) -> Bounds | None:
        (jobs := jobs_dir(self.home)).mkdir(0o700, parents=True, exist_ok=True)  # Only what exists can be hidden.
        bridged = list(map(Path, order.bridged_folders))
        borrowed = self.ledger.mirror(config.name) / "objects"
        readable = [self.ledger.folder / "bin", *([borrowed] if config.repo and borrowed.exists() else [])]
        bounds = bounds_for(config, self.home, jobs, bridged=bridged, readable=readable, team=team)
        return bounds and guarded(bounds, [one.repo for one in (*team, config) if one.repo], self.home)

    def environment(self, config: AgentConfig, order: Order, team: Collection[AgentConfig] = ()) -> dict[str, str]:
        """The runner's environment without the hub's settings, any token, or the keys of the others in the `team`."""
        own_secrets, reserved = {*config.secret_variables}, reserved_keys([*team, config])
        withheld = {name for one in team for name in one.secret_variables} | store_variables(self.home)
        if config.main.runtime in VENDOR_RUNTIMES or (config.llm and not config.llm.api_key_env):
            withheld = {name for name in withheld if not PROVIDERS_KEY.fullmatch(name)}
        withheld |= reserved
        if order.kind == "main" and config.llm:  # Naming a key for its heartbeat does not bill its CLI to it.
            own_secrets -= reserved & {config.llm.api_key_env}
        hubs = list(filter(None, [self.token, *map(os.environ.get, _HUBS_SECRETS)]))
        withheld |= {name for name, value in os.environ.items() if any(secret in value for secret in hubs)}
        env = {
            name: value
            for name, value in os.environ.items()
            if name in own_secrets or not (name in withheld or _is_hubs(name) or TOKEN.search(value))
        }
        env["POSTBELL_JOBS_DIR"] = str(jobs_dir(self.home))
        env = {name: value for name, value in env.items() if name not in config.keys.values()}
        env |= config.env | own_keys(config)
        # An agent CLI may take a proxy from its own settings too.
        if names_a_proxy(env) or config.main.runtime in VENDOR_RUNTIMES:
            env |= exempting(self.url, env)
        return env | {
            "PATH": f"{self.ledger.folder / 'bin'}{os.pathsep}{env.get('PATH') or os.defpath}",
            "POSTBELL_URL": self.url,
            "POSTBELL_TOKEN": order.token,
            "POSTBELL_AGENT": order.agent,
            "POSTBELL_RUN": order.run,
            **({"POSTBELL_TASK": order.lead.id} if order.lead else {}),
        }


def _is_hubs(variable: str) -> bool:
    return variable.startswith("POSTBELL_") and not variable.startswith("POSTBELL_JOB_")


def prepare_workspace(config: AgentConfig, folders: KnownFolders) -> None:
    folders.make(config.workspace)
    # A read-only workspace can still be worked in, and a run has its own token with or without the marker.
    with suppress(OSError), (config.workspace / WORKSPACE_MARKER).open("x") as marker:
        marker.write(f"{config.name}\n")
    folders.note(config.workspace)
