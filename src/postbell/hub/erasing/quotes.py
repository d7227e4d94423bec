"""Recognising erased text where it was quoted: cut short, rewrapped or escaped. Any word may be the secret."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from typing import Any

from postbell.wire.erasure import ERASED

Edit = Callable[[str], str]

_RUN_WORDS = 4
_WORD = re.compile(rf"{re.escape(ERASED)}|\\[nrt]|([^\W_]+)")
_TEXT_FIELDS = {"subject", "body", "preview", "summary", "reason", "note", "text", "progress", "name", "command"}
_TEXT_FIELDS |= {"attachments", "expect", "sent_back", "waived_reason", "summary_text", "warnings", "key", "file"}
_TEXT_FIELDS |= {"output_tail", "last_text", "earlier_progress", "refusal", "problem", "question", "output"}
_TEXT_FIELDS |= {"breaker_reason", "resting_cause", "last_tick", "heartbeat_state", "heartbeat_stopped", "stopping"}


def blank(text: str) -> str:
    return text and ERASED


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(text) if word)


def _could_be_secret(chunk: str) -> bool:
    plain = "".join(_words(chunk))
    return len(plain) >= 14 or (len(plain) >= 6 and not plain.isalpha() and (chunk.isdigit() or not plain.isdigit()))


class Quotes:
    def __init__(self, texts: Iterable[str]) -> None:
        self.secrets: dict[str, None] = {}
        """Its words that look like a password or a key, in order."""
        self._runs: set[tuple[str, ...]] = set()
        for text in texts:
            words = _words(text)
            self._runs.update(words[at : at + _RUN_WORDS] for at in range(max(len(words) - _RUN_WORDS, 0) + 1))
            self.secrets |= dict.fromkeys(filter(_could_be_secret, (*text.split(), *words)))
        self._secrets = {_words(secret) for secret in self.secrets}
        self._runs = (self._runs | self._secrets) - {()}
        self._vocabulary = {word for run in self._runs for word in run}
        self._sorted = sorted(self._vocabulary)
        self._known: dict[str, str] = {}

    def echoed_in(self, text: str) -> bool:
        """Whether a reply repeats any word that is long or odd enough to be the secret."""
        shared = self._vocabulary.intersection(_words(text))
        return any(len(word) >= (6 if word.isalpha() else 4) for word in shared) or self.without_secrets(text) != text

    def without_quotes(self, text: str) -> str:
        """Remembered, so that the writer does not repeat what a reader has worked out."""
        if text not in self._known:
            self._known[text] = self._without(self._runs, text)
        return self._known[text]

    def without_secrets(self, text: str) -> str:
        """For text that has no tie to the message, where a shared phrase means nothing."""
        return self._without(self._secrets, text)

    def _without(self, runs: Collection[tuple[str, ...]], text: str) -> str:
        if not runs:
            return text
        found = [match for match in _WORD.finditer(text) if match[1]]
        words = tuple(match[1].casefold() for match in found)
        sizes = sorted({*map(len, runs)} if len(runs) < 1000 else range(1, 13), reverse=True)
        parts, copied, last = [], 0, -2
        for at, word in enumerate(words):
            size = 0
            if word in self._vocabulary:
                size = next((len(run) for size in sizes if (run := words[at : at + size]) in runs), 0)
            if not size and text.startswith("…", found[at].end()) and (at == last + 1 or len(word) > 3):
                size = self._begins_a_word(word)
            if size and at + size - 1 > last:
                if at > last + 1:
                    parts += [text[copied : found[at].start()], ERASED]
                last = at + size - 1
                copied = found[last].end()
        return "".join(parts) + text[copied:]

    def _begins_a_word(self, start: str) -> bool:
        at = bisect_left(self._sorted, start)
        return at < len(self._sorted) and self._sorted[at].startswith(start)


def in_json(value: Any, edit: Edit, erased: Collection[str] = (), *, is_text: bool = False) -> Any:
    """Edit only what people wrote, so that it still decodes. An object that stands for one of `erased` is blanked."""
    if isinstance(value, dict):
        own = blank if any(str(value.get(key)) in erased for key in ("id", "message")) else edit
        return {key: in_json(each, own, erased, is_text=key in _TEXT_FIELDS) for key, each in value.items()}
    if isinstance(value, list):
        return [in_json(each, edit, erased, is_text=is_text) for each in value]
    return edit(value) if is_text and isinstance(value, str) else value
