"""The least that an agent CLI does: it gives a model the run's prompt and the hub's MCP tools, and relays its calls.

It starts once a run, so it imports only the standard library. Each of the model's answers is added to calls.jsonl.
"""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

MAX_CALLS = 2
MAX_OUTPUT_TOKENS = 64


def post(url, token, body):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=600) as response:
        return json.load(response)


def ask(url, model, messages, **more):
    """The model's message, and how many tokens it was given, cached or not."""
    request = {"model": model, "messages": messages, "temperature": 0, "max_tokens": MAX_OUTPUT_TOKENS, **more}
    answer = post(f"{url.rstrip('/')}/chat/completions", os.environ.get("MODEL_API_KEY"), request)
    return answer["choices"][0]["message"], answer["usage"]["prompt_tokens"]


def mcp(method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return post(f"{os.environ['POSTBELL_URL']}/mcp", os.environ["POSTBELL_TOKEN"], request)["result"]


def as_function(tool):
    function = {"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}
    return {"type": "function", "function": function}


def perform(function):
    """The tool's answer, and whether it closed the task."""
    try:
        arguments = dict(json.loads(function["arguments"] or "{}"))
    except (ValueError, TypeError):
        return "The arguments are not a JSON object.", False
    result = mcp("tools/call", name=function["name"], arguments=arguments)
    closed = function["name"] in ("done", "fail") and not result.get("isError")
    return "\n".join(part["text"] for part in result["content"]), closed


def work(url, model):
    tools = [as_function(tool) for tool in mcp("tools/list")["tools"]]
    messages = [{"role": "user", "content": sys.stdin.read()}]
    for _ in range(MAX_CALLS):
        message, tokens = ask(url, model, messages, tools=tools)
        calls = message.get("tool_calls") or []
        record = {"input_tokens": tokens, "text": message.get("content"), "tools": [call["function"] for call in calls]}
        with Path("calls.jsonl").open("a") as log:
            print(json.dumps(record), file=log)
        if not calls:
            return
        messages.append(message)
        for call in calls:
            answer, closed = perform(call["function"])
            if closed:
                return
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer})


if __name__ == "__main__":
    work(*sys.argv[1:])
