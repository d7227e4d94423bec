"""Knowing a dropped file for a reply, and what its words decide. A yes that is in any doubt is no yes."""

import re
from typing import Literal

_RE = re.compile(
    r"(?:subject: *)?(?<![^\W_])(?:re|(?:in[ -])?reply[ -]to)[\s:*_`#\[-]{1,8}"
    r"([a-hjkmnp-z][a-hjkmnp-z2-9]{7})(?![^\W_])[*_`\]]*[.:,]?",
    re.IGNORECASE,
)
_PREAMBLE = re.compile(r"\W*(?:(?:to|from|date)\W*:.*|(?:hi|hello|dear)(?: \w+)?\W*)?", re.IGNORECASE)
_END = r"[ *_]*(?:[.!,;\n]|[-–—] |$)"
_FORMAL_YES = re.compile(rf"(?:yes[,.!]? )?(?:i approve|approved?|granted|accept(?:ed)?|lgtm){_END}")
_PLAIN_YES = re.compile(rf"(?:yes|go ahead){_END}")
_NO = re.compile(rf"(?:no|not approved|refused?|reject(?:ed)?|declined?|denied|sen[dt] back)(?:{_END}|:)")
_ANSWER = re.compile(rf"(?:answer[*_]*:|done(?:{_END}|:))")
_HEDGE = re.compile(
    r"\?|n['’]t\b|\b(?:but|if|unless|except|only|no|not|never|after|before|once|until|when|first|provided|pending|wait"
    r"|hold|however|though|although|subject to|as long as|on condition|assuming|apart from|without|refused|rejected)\b"
)
_COURTESY = re.compile(r"(?>\W|\b(?:thanks|thank you|please|go ahead|looks (?:good|great|fine)|(?:do|send) it)\b)*+")
_AT_EACH_END = 5


def named_ids(name: str, text: str) -> list[str]:
    """What follows "Re:" in the file's name or near either end of its text. It may be a mere word, like payments."""
    lines = _own_lines(text)
    ends = [name, *lines[:_AT_EACH_END], *lines[-_AT_EACH_END:]]
    return [*dict.fromkeys(id.lower() for line in ends for id in _RE.findall(line[:500] + " " + line[-500:]))][:20]


def says(text: str, message_id: str) -> Literal["yes", "no", "answer"] | None:
    lines = _own_lines(_RE.sub(lambda found: "" if found[1].lower() == message_id else found[0], text))
    words = "\n".join(line for line in lines if not _PREAMBLE.fullmatch(line[:200])).lower().lstrip(" #*_-")
    if _NO.match(words):
        return "no"
    if _ANSWER.match(words):
        return "answer"
    if _FORMAL_YES.match(words):
        return None if _HEDGE.search(words) else "yes"
    plain = _PLAIN_YES.match(words)
    return "yes" if plain and "?" not in words and _COURTESY.fullmatch(words, plain.end()) else None


def _own_lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith(">")]
