"""A chat model behind any OpenAI-compatible endpoint."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import openai
from msgspec import Struct

from postbell.wire.base import Count, clip, storable
from postbell.wire.errors import Invalid, PostbellError, RateLimited, Unavailable
from postbell.wire.runs import Usage
from postbell.workspace.config import LlmConfig

_SHORTEST_SECRET = 12


class Provider(NamedTuple):
    base_url: str
    api_key_env: str | None


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "deepseek": Provider("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "kimi": Provider("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "grok": Provider("https://api.x.ai/v1", "XAI_API_KEY"),
    "ollama": Provider("http://127.0.0.1:11434/v1", None),
}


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


class _Message(Struct):
    content: str | None = None
    tool_calls: list[ToolCall] | None = None


class _Choice(Struct):
    message: dict[str, Any]


class _Tokens(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: _Tokens | None = None


def find_provider(llm: LlmConfig) -> Provider:
    """A provider's usual key goes only to its usual address. Another address gets only a key named for it."""
    preset = PROVIDERS.get(llm.provider or "")
    if llm.base_url and not (preset and llm.base_url.rstrip("/") == preset.base_url):
        return Provider(llm.base_url, llm.api_key_env)
    if preset is None:
        wrong = f"cannot be {clip(repr(llm.provider), 60)}" if llm.provider else "is missing"
        raise Invalid(
            f"`llm.provider` {wrong}. Use one of {', '.join(PROVIDERS)}, or give `llm.base_url`.", "bad_config"
        )
    return Provider(preset.base_url, llm.api_key_env or preset.api_key_env)


class Model:
    def __init__(self, llm: LlmConfig, environ: Mapping[str, str]) -> None:
        self._llm = llm
        self._url, variable = find_provider(llm)
        self._key = environ.get(variable, "").strip() if variable else ""
        if variable and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise Invalid(
                f"{variable} does not hold a key for {self._url}. Set it where the runner starts, "
                "or name another variable in `llm.api_key_env`.",
                "bad_config",
            )
        # No retries: the next tick is the retry, and the hub's breaker is the limit.
        self._client = openai.OpenAI(
            base_url=self._url, api_key=self._key or "none", timeout=llm.timeout_secs, max_retries=0
        )
        self._read = self._written = 0

    @property
    def usage(self) -> Usage:
        prices = self._llm.input_usd_per_million, self._llm.output_usd_per_million
        cost = (self._read * (prices[0] or 0) + self._written * (prices[1] or 0)) / 1e6
        return Usage(self._read, self._written, None if prices == (None, None) else cost)

    def ask(self, messages: Sequence[Any], tools: Sequence[Any]) -> Reply:
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._llm.model, messages=messages, tools=tools or openai.omit
            )
            # The library passes on whatever arrives, even a proxy's HTML page, so the shape is checked here.
            completion = msgspec.json.decode(response.http_response.content, type=_Completion)
            if tokens := completion.usage:
                self._read += tokens.prompt_tokens or 0
                self._written += tokens.completion_tokens or 0
            sent = completion.choices[0].message
            message = msgspec.convert(sent, _Message)
        except openai.APIError as error:
            raise self._failure(error) from None
        except (msgspec.DecodeError, UnicodeError, IndexError, RecursionError) as error:
            raise PostbellError(
                f"{self._url} sent a malformed chat completion ({clip(str(error), 200)}). Check `llm.base_url`."
            ) from None
        kept = {field: value for field, value in sent.items() if value is not None}
        return Reply(storable(message.content or ""), message.tool_calls or [], {"role": "assistant"} | kept)

    def without_key(self, text: str) -> str:
        # A local server's key is often a plain word, which would be cut out of everything.
        return text.replace(self._key, "[key removed]") if len(self._key) >= _SHORTEST_SECRET else text

    def _failure(self, error: openai.APIError) -> PostbellError:
        if isinstance(error, openai.APITimeoutError):
            return Unavailable(
                f"{self._url} did not answer in {self._llm.timeout_secs:g} s. Check it, or raise `llm.timeout_secs`."
            )
        if not isinstance(error, openai.APIStatusError):
            return Unavailable(f"No model answered at {self._url}. Start it, or check `llm.base_url`.")
        said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or "")
        said = clip(" ".join(self.without_key(said).split()), 300)
        answer = f"{self._url} answered {error.status_code}" + (f" ({said})." if said else ".")
        if error.status_code == 429:
            return RateLimited(f"{answer} Check the account's quota, or tick less often.")
        if error.status_code in (401, 403):
            return Invalid(f"{answer} Check the key, and that `llm.api_key_env` names its variable.")
        if error.status_code >= 500:
            return Unavailable(f"{answer} The next tick will try again.")
        return Invalid(f"{answer} Check `llm.model`; a model without tool calls needs `enable_tools = false`.")
