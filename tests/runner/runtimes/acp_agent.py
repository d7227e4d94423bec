"""An ACP agent that does what `script.json` in its folder says, and notes what it hears in `heard.jsonl`."""

import json
import sys
from pathlib import Path

SCRIPT = json.loads(Path("script.json").read_text())
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hear():
    line = sys.stdin.readline() or sys.exit()
    with Path("heard.jsonl").open("a") as heard:
        heard.write(line)
    return json.loads(line)


def update(**fields):
    send(method="session/update", params={"sessionId": "s1", "update": fields})


def say(text):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


def prompt():
    for number, call in enumerate(SCRIPT.get("ask", ())):
        update(sessionUpdate="tool_call", toolCallId=str(number), status="pending", **call)
        asked = {"sessionId": "s1", "toolCall": {"toolCallId": str(number)}, "options": OPTIONS}
        send(id=f"ask{number}", method="session/request_permission", params=asked)
        hear()
    for fields in SCRIPT.get("updates", ()):
        update(**fields)
    say("All ")
    say("done.")
    if SCRIPT.get("hang"):
        Path("hanging").touch()
        hear()
        return {"stopReason": "cancelled", "usage": {"totalTokens": 9, "inputTokens": 7, "outputTokens": 2}}
    return {"stopReason": "end_turn", **SCRIPT.get("result", {})}


def load():
    say("An old answer.")
    return {}


ANSWERS = {
    "initialize": lambda: {"protocolVersion": 1, "agentCapabilities": SCRIPT.get("can", {})},
    "session/new": lambda: {"sessionId": "s1", **SCRIPT.get("session", {})},
    "session/load": load,
    "session/set_config_option": lambda: {"configOptions": []},
    "session/prompt": prompt,
}

while True:
    request = hear()
    if error := SCRIPT.get("errors", {}).get(request["method"]):
        send(id=request["id"], error=error)
    elif "id" in request:
        send(id=request["id"], result=ANSWERS.get(request["method"], dict)())
