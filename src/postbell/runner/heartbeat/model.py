"""A chat model behind any OpenAI-compatible endpoint."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import openai

from postbell.runner.heartbeat.context import was_cut
from postbell.runner.heartbeat.dialects import Bill, Chat, Reply, Responses, Tokens
from postbell.wire.base import clip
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
        self._dialect: Chat | Responses = Chat()
        self._read = self._written = 0

    @property
    def usage(self) -> Usage:
        prices = self._llm.input_usd_per_million, self._llm.output_usd_per_million
        cost = (self._read * (prices[0] or 0) + self._written * (prices[1] or 0)) / 1e6
        return Usage(self._read, self._written, None if prices == (None, None) else cost)

    def ask(self, messages: Sequence[Any], tools: Sequence[Any]) -> Reply:
        try:
            body = self._send(messages, tools)
            tokens = msgspec.json.decode(body, type=Bill).usage or Tokens()
            self._read += (read := tokens.prompt_tokens or tokens.input_tokens or 0)
            self._written += tokens.completion_tokens or tokens.output_tokens or 0
            reply = self._dialect.read(body)
        except openai.APIError as error:
            raise self._failure(error) from None
        except (msgspec.DecodeError, UnicodeError, IndexError, RecursionError) as error:
            raise PostbellError(
                f"{self._url} sent a malformed chat completion ({clip(str(error), 200)}). Check `llm.base_url`."
            ) from None
        if was_cut(messages, read, ollama=self._llm.provider == "ollama" or ":11434" in self._url):
            raise Invalid(
                f"{self._url} read only {read:,} tokens of a longer prompt, so its answer was not used. Give the model "
                "a larger context: for Ollama, set OLLAMA_CONTEXT_LENGTH=32768 where its server starts."
            )
        if reply.cut_short:
            raise Invalid(
                f"The model did not finish its answer ({clip(reply.cut_short, 60)}), so none of it was used. "
                "Narrow the goal, give the model a larger context, or change `llm.model`."
            )
        return reply

    def _send(self, messages: Sequence[Any], tools: Sequence[Any]) -> bytes:
        try:
            return self._dialect.send(self._client, self._llm.model, messages, tools)
        except (openai.BadRequestError, openai.NotFoundError) as error:
            # No list of models would stay true, but the refusal names the endpoint that this one needs.
            if isinstance(self._dialect, Responses) or "v1/responses" not in error.message:
                raise
        self._dialect = Responses()
        return self._send(messages, tools)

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
            if (wait := error.response.headers.get("retry-after", "")).isdecimal():
                answer += f" It asks to retry in {wait[:9]} s."
            return RateLimited(f"{answer} Check the account's quota, or tick less often.")
        if error.status_code in (401, 403):
            return Invalid(f"{answer} Check the key, and that `llm.api_key_env` names its variable.")
        if error.status_code >= 500:
            return Unavailable(f"{answer} The next tick will try again.")
        return Invalid(f"{answer} Check `llm.model`; a model without tool calls needs `enable_tools = false`.")
