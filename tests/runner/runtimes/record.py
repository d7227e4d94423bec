"""Records what the real CLIs print into streams/, which the ordinary suite replays.

tests/runner/runtimes/offline.sh DIR .venv/bin/python -m tests.runner.runtimes.record [RUNTIME...]
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.runner.runtimes.programs import PROGRAMS
from tests.runner.runtimes.team import Script, Team

STREAMS = Path(__file__).with_name("streams")

# These hold the vendors' own prompt text, or Postbell's, or long lists that say nothing of the turn.
LEFT_OUT = {
    *("tools", "slash_commands", "skills", "agents", "plugins", "capabilities", "memory_paths"),
    *("systemPromptReport", "finalPromptText", "contextBudgetStatus", "terminalReceipt", "responseHeaders"),
    *("tool_use_result", "tool_use_meta", "tool_result_meta"),
}

RECORDER = """#!/bin/bash
launch=$(mktemp -d "{folder}/$(date +%s%N).XXX")
{runtime} "$@" >"$launch/stdout" 2>"$launch/stderr"
code=$?
echo $code >"$launch/exit_code"
cat "$launch/stdout"
cat "$launch/stderr" >&2
exit $code
"""


def scrubbed(value):
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: scrubbed(item) for key, item in value.items() if key not in LEFT_OUT}
    return kept | {"content": "…"} if kept.get("role") == "user" else kept


def recorded(launch, runtime, home):
    stdout, stderr, exit_code = (
        (launch / name).read_text().replace(str(home), "/home/user").replace(tempfile.gettempdir(), "/tmp")
        for name in ("stdout", "stderr", "exit_code")
    )
    events = [json.loads(stdout)] if runtime == "openclaw" else list(map(json.loads, stdout.splitlines()))
    # Beside a stream, stderr has only warnings and stack traces.
    return {"exit_code": int(exit_code), "stderr": "" if events else stderr, "stdout": scrubbed(events)}


def record(runtime, home):
    (folder := home / "launches").mkdir()
    recorder = home / "recorder"
    recorder.write_text(RECORDER.format(folder=folder, runtime=runtime))
    recorder.chmod(0o700)
    with Team(runtime, home, program=str(recorder)) as team:
        version = team.run(runtime, "--version").strip()
        team.work()
        team.work()
        team.lose_conversation()
        team.work()
        team.work(refusal="No credit left.")
        team.model.script = Script()
        team.configure(heartbeat={"goal": "Watch the kettle", "tick_interval_secs": 1, "max_ticks": 1})
        team.ended("heartbeat")
    names = ["first", "resumed", *([] if runtime == "openclaw" else ["gone"]), "afresh", "refused", "heartbeat"]
    lines = [{"version": version}]
    for name, launch in zip(names, sorted(folder.iterdir()), strict=True):
        output = recorded(launch, runtime, home)
        events = output.pop("stdout")
        lines += [{"launch": name, **output}, *({"stdout": event} for event in events)] if name != "afresh" else []
    STREAMS.mkdir(exist_ok=True)
    text = "".join(json.dumps(line, separators=(",", ":"), ensure_ascii=False) + "\n" for line in lines)
    (STREAMS / f"{runtime}.jsonl").write_text(text)


if __name__ == "__main__":
    for runtime in sys.argv[1:] or PROGRAMS:
        with tempfile.TemporaryDirectory() as home:
            record(runtime, Path(home))
        print(f"Recorded {runtime}.")
