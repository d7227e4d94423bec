"""One tick of the built-in loop: the prompt on stdin, a log on stderr, results on stdout."""

import gc
import logging
import os
import sys
from pathlib import Path

import msgspec

from postbell.client import Client
from postbell.runner.heartbeat.builtin import Result
from postbell.runner.heartbeat.loop import tick
from postbell.wire.base import storable
from postbell.wire.errors import PostbellError
from postbell.workspace.config import load_agent


def _print(result: Result) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.buffer.flush()


def main(folder: Path) -> int:
    log = logging.getLogger("postbell")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    result = Result()
    try:
        for result in tick(load_agent(folder), prompt, Client(), os.environ):
            _print(result)
    except PostbellError as error:
        detail = storable(error.detail)
        _print(Result(f"{result.text or 'Action:'} {detail}", detail, result.usage))
        return 1
    return 0


if __name__ == "__main__":
    gc.freeze()  # Scanning what the imports made, at exit above all, would add a fifth to their time.
    sys.exit(main(Path(sys.argv[1])))
