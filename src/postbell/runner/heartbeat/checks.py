"""The commands that a tick may run: those that agent.toml lists, by name and with no arguments of the model's."""

import os
import selectors
import subprocess
import time
from typing import Any

from postbell.runner.launcher import launch
from postbell.runner.process import Capture, identify, stop_tree
from postbell.wire.base import clip
from postbell.wire.errors import Forbidden, Invalid
from postbell.workspace.config import HeartbeatConfig

OUTPUT_BYTES = 8000


def run_check(beat: HeartbeatConfig, name: str) -> dict[str, Any]:
    if name not in beat.checks:
        raise Forbidden(f"There is no check named {clip(repr(name), 100)}. Use one of: {', '.join(beat.checks)}.")
    try:
        # It stays in the tick's process group, so whatever stops the tick stops it too.
        process = launch(beat.checks[name], beat.workdir, os.environ, own_session=False)
    except OSError as error:
        raise Invalid(f"The check {name} cannot start {beat.checks[name][0]}: {error.strerror}. Report this.") from None
    output = Capture(OUTPUT_BYTES)
    with process:
        if _finishes(process, output, time.monotonic() + beat.check_timeout_secs):
            return {"exit_code": process.returncode, "output": output.text()}
        if leader := identify(process.pid):
            stop_tree(leader, grace=1)
    return {"timed_out_after_secs": beat.check_timeout_secs, "output": output.text()}


def _finishes(process: "subprocess.Popen[bytes]", output: Capture, deadline: float) -> bool:
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            exited = process.poll() is not None
            if not selector.select(0 if exited else 0.05):
                if exited:  # A child that it left behind may hold the pipe open for ever.
                    return True
            elif chunk := os.read(process.stdout.fileno(), 65536):
                output.write(chunk)
            else:
                break
    try:
        process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        return False
    return True
