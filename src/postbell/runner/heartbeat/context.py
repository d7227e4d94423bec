"""Noticing that a local server cut a prompt to fit its context. Its only sign is the count of tokens that it read."""

import re
from collections.abc import Sequence
from typing import Any

_WORD = re.compile(r"[^\W\d_]+|\d{1,3}")  # Each takes a token or more.
_WINDOWS = (2048, 4096, 8192, 16_384, 32_768)
_SLACK = 8


def was_cut(messages: Sequence[Any], tokens_read: int, *, ollama: bool) -> bool:
    sent = "\n".join(message["content"] for message in messages if message.get("role") in ("system", "user", "tool"))
    if any(abs(tokens_read - window) <= _SLACK for window in _WINDOWS):
        # A prompt may happen to be just that long. One with its tools and four characters a token is longer.
        return len(sent) > (3 if ollama else 4) * tokens_read
    # Ollama drops whole messages first, which leaves any count. Other servers may leave cached tokens out of theirs.
    fewest = len(_WORD.findall(sent))
    return ollama and fewest > _WINDOWS[0] and 0 < tokens_read < 0.9 * fewest
