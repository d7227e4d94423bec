"""A tick's account of itself: plain text with the labels Assessment, Plan, Action and Report."""

import re
from typing import NamedTuple

# Models dress a label as a heading, a list item or bold text.
_LABEL = re.compile(
    r"^[ \t>#*_\d.-]{0,12}(assessment|plan|action|report)[*_]{0,2}[ \t]*(?::(?:\*\*|__)?|\r?$)",
    re.IGNORECASE | re.MULTILINE,
)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)


class Account(NamedTuple):
    assessment: str = ""
    plan: str = ""
    action: str = ""
    report: str = ""

    def text(self) -> str:
        return "\n".join(f"{label.title()}: {words}" for label, words in self._asdict().items() if words)


def read_account(text: str) -> Account:
    """Text under no label is the assessment. Where a label is repeated, its last use counts."""
    unlabelled, *rest = _LABEL.split(_THINKING.sub("", text))
    parts = {label.lower(): words.strip() for label, words in zip(rest[::2], rest[1::2], strict=True)}
    return Account(**{"assessment": unlabelled.strip()} | parts)
