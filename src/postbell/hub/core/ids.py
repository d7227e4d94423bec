"""Random ids that are short enough to type, and tokens."""

import hashlib
import os
import secrets

# No 0, 1, i, l or o to misread, and a letter first so that no spreadsheet takes an id for a number.
_LETTERS = b"abcdefghjkmnpqrstuvwxyz"
_SYMBOLS = _LETTERS + b"23456789"
_TO_SYMBOL = bytes(_SYMBOLS[byte % len(_SYMBOLS)] for byte in range(256))

JOB_PREFIX = "job-"


_drawn: list[bytes] = []


def new_id(prefix: str = "") -> str:
    try:
        noise = _drawn.pop()
    except IndexError:
        block = os.urandom(2048)  # Many at once: each system call gives up the GIL.
        noise, *spare = (block[start : start + 8] for start in range(0, len(block), 8))
        _drawn.extend(spare)
    return prefix + chr(_LETTERS[noise[0] % len(_LETTERS)]) + noise[1:].translate(_TO_SYMBOL).decode()


def fold_id(text: str) -> str:
    return text.strip().lower()


def new_token() -> str:
    return f"pb_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
