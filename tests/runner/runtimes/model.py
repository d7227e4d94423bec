"""A scripted model endpoint that speaks the four APIs the agent CLIs use. A test's `script` decides each answer."""

import json
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS = 100
OUTPUT_TOKENS = 10


@dataclass
class Asked:
    """One request: its whole text, the tools on offer, and every tool result so far by call id."""

    model: str
    text: str
    tools: list[str]
    results: dict[str, str]


@dataclass
class Call:
    tool: str
    arguments: dict
    id: str


@dataclass
class Refusal:
    message: str


class Anthropic:
    def read(self, path, body):
        blocks = [block for message in body["messages"] for block in message["content"] if isinstance(block, dict)]
        results = {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"}
        return body["model"], [tool["name"] for tool in body.get("tools", [])], results

    def events(self, model, answer):
        if isinstance(answer, Call):
            block = {"type": "tool_use", "id": answer.id, "name": answer.tool, "input": {}}
            delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}, "tool_use"
        else:
            block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}, "end_turn"
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 0}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
            {"type": "message_stop"},
        ]


class Responses:
    """Tools may come in namespaces, written here as `namespace.tool`."""

    def read(self, path, body):
        tools = []
        for tool in body.get("tools", []):
            inner = [f"{tool['name']}.{member['name']}" for member in tool.get("tools", [])]
            tools += inner or [tool.get("name", tool["type"])]
        outputs = [item for item in body["input"] if item.get("type") == "function_call_output"]
        return body["model"], tools, {item["call_id"]: item["output"] for item in outputs}

    def events(self, model, answer):
        if isinstance(answer, Call):
            namespace, _, name = answer.tool.rpartition(".")
            item = {"type": "function_call", "call_id": answer.id, "name": name, "namespace": namespace or None}
            item["arguments"] = json.dumps(answer.arguments)
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}
        response = {"id": f"resp_{uuid.uuid4().hex}"}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {**response, "usage": usage}},
        ]


class ChatCompletions:
    def read(self, path, body):
        results = {each["tool_call_id"]: each["content"] for each in body["messages"] if each["role"] == "tool"}
        return body["model"], [tool["function"]["name"] for tool in body.get("tools", [])], results

    def events(self, model, answer):
        if isinstance(answer, Call):
            function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
            call = {"index": 0, "id": answer.id, "type": "function", "function": function}
            delta, stop = {"tool_calls": [call]}, "tool_calls"
        else:
            delta, stop = {"content": answer}, "stop"
        chunk = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 0, "model": model}
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        return [
            {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
            "[DONE]",
        ]


class Gemini:
    def read(self, path, body):
        tools = [each["name"] for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])]
        parts = [part for content in body["contents"] for part in content["parts"]]
        replies = [part["functionResponse"] for part in parts if "functionResponse" in part]
        results = {reply["id"].rpartition("__")[2]: reply["response"] for reply in replies}
        return path.partition(":")[0].rpartition("/")[2], tools, results

    def events(self, model, answer):
        part = {"text": answer}
        if isinstance(answer, Call):
            part = {"functionCall": {"id": answer.id, "name": answer.tool, "args": answer.arguments}}
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}]


APIS = {
    "/messages": Anthropic(),
    "/responses": Responses(),
    "/chat/completions": ChatCompletions(),
    ":streamGenerateContent": Gemini(),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path = self.path.partition("?")[0]
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        api = next((api for ending, api in APIS.items() if path.endswith(ending)), None)
        if api is None:
            self.send_error(404)
            return
        model, tools, results = api.read(path, json.loads(text))
        asked = Asked(model, text, tools, {call: json.dumps(result) for call, result in results.items()})
        self.server.asked.append(asked)
        answer = self.server.script(asked)
        if isinstance(answer, Refusal):
            error = {"type": "invalid_request_error", "code": 400, "message": answer.message}
            self.reply(400, "application/json", json.dumps({"type": "error", "error": error}))
        else:
            self.reply(200, "text/event-stream", "".join(map(server_sent, api.events(model, answer))))

    def reply(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Model(ThreadingHTTPServer):
    """`script` takes an Asked and gives text, a Call or a Refusal."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked = []
        self.script = lambda asked: "Nothing to do."
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
