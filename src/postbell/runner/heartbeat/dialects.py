"""OpenAI's two ways to ask a model. The library passes on whatever arrives, so each answer's shape is checked here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import openai
from msgspec import Struct

from postbell.wire.base import Count, storable


class Function(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: Function
    id: str = ""


class Reply(NamedTuple):
    """`message` is as the endpoint sent it: reasoning models refuse a conversation that drops their own fields."""

    text: str
    calls: list[ToolCall]
    message: dict[str, Any]
    cut_short: str | None = None
    """Why the model did not finish, if it did not."""


class Tokens(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class Bill(Struct):
    usage: Tokens | None = None


class _Part(Struct):
    type: str = "text"
    text: Any = None


class _Message(Struct):
    content: str | list[_Part | str] | None = None
    tool_calls: list[ToolCall] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: dict[str, Any]
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice]


class _Item(Struct):
    type: str
    content: list[_Part | str] | None = None
    name: str = ""
    arguments: str | None = None
    call_id: str = ""


class _Response(Struct):
    output: list[dict[str, Any]]
    status: str = "completed"
    incomplete_details: dict[str, str] | None = None


_UNFINISHED = ("length", "model_length", "max_tokens", "content_filter", "error", "insufficient_system_resource")


class Chat:
    def send(self, client: openai.OpenAI, model: str, messages: Sequence[Any], tools: Sequence[Any]) -> bytes:
        create = client.chat.completions.with_raw_response.create
        return create(model=model, messages=messages, tools=tools or openai.omit).http_response.content

    def read(self, body: bytes) -> Reply:
        choice = msgspec.json.decode(body, type=_Completion).choices[0]
        message = msgspec.convert(choice.message, _Message)
        kept = {"role": "assistant"} | {name: value for name, value in choice.message.items() if value is not None}
        reason = choice.finish_reason if choice.finish_reason in _UNFINISHED else None
        return Reply(_text(message.content), message.tool_calls or [], kept, "refusal" if message.refusal else reason)


class Responses:
    """The only way in which OpenAI's newer models both reason and call tools. Nothing is stored there."""

    def send(self, client: openai.OpenAI, model: str, messages: Sequence[Any], tools: Sequence[Any]) -> bytes:
        functions: list[Any] = [{"type": "function", "strict": False, **tool["function"]} for tool in tools]
        return client.responses.with_raw_response.create(
            model=model,
            input=[item for message in messages for item in _items(message)],
            tools=functions or openai.omit,
            store=False,
            include=["reasoning.encrypted_content"],
        ).http_response.content

    def read(self, body: bytes) -> Reply:
        response = msgspec.json.decode(body, type=_Response)
        items = msgspec.convert(response.output, list[_Item])
        said = "\n".join(_text(item.content) for item in items if item.type == "message")
        calls = [ToolCall(Function(it.name, it.arguments), it.call_id) for it in items if it.type == "function_call"]
        reason = (response.incomplete_details or {}).get("reason", response.status)
        return Reply(said, calls, {"output": response.output}, None if reason == "completed" else reason)


def _items(message: Any) -> list[Any]:
    if message.get("role") == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    return list(message.get("output", [message]))


def _text(content: str | list[_Part | str] | None) -> str:
    """Of a list of parts, those that are the answer: others hold the model's thinking."""
    parts = (
        [_Part(text=part) if isinstance(part, str) else part for part in content] if isinstance(content, list) else []
    )
    said = (part.text for part in parts if part.type in ("text", "output_text") and isinstance(part.text, str))
    return storable(content if isinstance(content, str) else "".join(said))
