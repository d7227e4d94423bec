"""One turn of an ACP agent: the plan's file as the argument, the prompt on stdin, the transcript on stdout."""

import asyncio
import gc
import json
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from pathlib import Path

import acp
import msgspec

from postbell.runner.acp.client import Client
from postbell.runner.acp.plan import Plan
from postbell.runner.acp.transcript import Transcript
from postbell.wire.base import clip
from postbell.wire.errors import Invalid

_EXIT_SECS = 3.0


async def main(plan: Plan, prompt: str) -> int:
    transcript = Transcript()
    process = await asyncio.create_subprocess_exec(*plan.command, stdin=PIPE, stdout=PIPE)
    assert process.stdin and process.stdout
    client = Client(plan, transcript, process.stdin, process.stdout)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, client.cancelled.set)
    try:
        await client.converse(prompt)
        return 128 + signal.SIGTERM if client.cancelled.is_set() else 0
    except acp.RequestError as error:
        details = "" if error.data is None else f" {json.dumps(error.data, ensure_ascii=False)}"
        transcript.say("error", code=error.code, message=clip(f"{error}{details}", 2000))
    except Invalid as error:
        transcript.say("error", message=error.detail)
    except ConnectionError:  # With the agent's own last words on stderr, this becomes the run's note.
        print(f"{Path(plan.command[0]).name} left before it had answered over ACP.", file=sys.stderr)
    except ValueError as error:
        transcript.say("error", message=f"Its answer is not valid ACP: {clip(str(error), 500)}")
    finally:
        transcript.say("end")
        with suppress(ConnectionError):
            await client.agent.close()
        await _close(process)
    return 1


async def _close(process: asyncio.subprocess.Process) -> None:
    """The end of its input lets it save the conversation. The runner ends whatever outlasts that."""
    assert process.stdin
    process.stdin.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _EXIT_SECS)


if __name__ == "__main__":
    gc.freeze()  # Scanning what the imports made, at exit above all, would add a fifth to their time.
    told = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Plan)
    sys.exit(asyncio.run(main(told, sys.stdin.buffer.read().decode(errors="replace"))))
