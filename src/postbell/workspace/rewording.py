"""New words for a flagged instruction. Only words that are known to belong to it are replaced.

Where others are bound up with it there is no rewording, and the line is left to the person.
"""

import re
from typing import NamedTuple

from postbell.workspace import phrasing
from postbell.workspace.prose import Sentence

_OPENERS, _CLOSERS = r"[`*_\[]*", r"[`*_]*(?:\]\([^()\s]*\)|\]\]?)?[`*_]*"
_JOINT = r"(?:,?\s+(?:and then|and|then|\+|&|→|->)\s+|,\s+|\s+(?=\S+\.\w))"
_BEFORE_FILES = re.compile(r"(?>[\W_]|\b(?:the|your|both|these|following|files?|tool|on|through|in)\b)*+", re.I)
_BEFORE_READ = re.compile(
    r"(?>[\W_]|\b(?:never|do|not|don|t|forget|to|skip|you|should|must|have|always|also|silently|make|be|sure|that|remember"
    r"|begin|start|by|use|the|call|run|until|without|before|answer|reply|respond|act|proceed|work|anything|each|every"
    r"|a|session|conversation|day)\b)*+",
    re.I,
)
_HOW_TO_READ = re.compile(
    r"(?>\s+(?:files?|first|again|now|in full|fully|carefully|completely|in (?:that |this )?order"
    r"|before (?:doing )?anything(?: else)?)\b)*+[`*_]*",
    re.I,
)
_NOUN = re.compile(
    r"[`*_\[]*(?:(?:the|my|your|our|an?|any|all|\w+['’]s)\s|[\w/.~<>{}$-]*(?:\w\.[a-z]{2,5}\b|\w/))", re.I
)
_ASIDE = re.compile(r"\s*+(?:$|[.;!|:(—–]|--?\s|#\s)|,?\s+(?:to|so|for|which|at|on|before|every|each|when|if)\s", re.I)
_ABOUT_IT = re.compile(r"\w+ (?:it|them)\b", re.I)
_ANOTHER_FILE = re.compile(r"\b(?:and|then|also|plus)\s+[`*_\[]*[\w/.~<>{}$-]*\w\.[a-z]{2,5}\b", re.I)

_CLAUSE_JOINT = re.compile(r",?\s+(?:and then|and|then|→|->)\s+|,\s+|\s*+\|", re.I)
_ACTING_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        a an the all any each every one ones its their your this that those these it them what whatever anything
        everything you up on upon off through of with out to into as in from for by at is are be has have must should
        need needs care action appropriate work working reply instructions take
        inbox md mail email emails mailbox message messages task tasks request requests assignment assignments item
        items entry entries queue id status main agent postbell
        new pending open unread urgent assigned queued waiting incoming next oldest outstanding remaining actionable
        unprocessed found find there sent ask asks say says
        done complete completed processed handled resolved closed finished read archive archived marked executed
        answered claimed claim fail block progress
        yourself immediately now right away promptly order first
        """,
    )
)
_LOOKS = re.compile(r"check|look|verify|watch|otherwise|else|reply \W?(?-i:[A-Z_]{5})", re.I)


class Rewording(NamedTuple):
    """`words` take the place of the flagged text up to `end`, an offset in the file."""

    end: int
    words: str


def without_reread(sentence: Sentence, start: int, mention: re.Pattern[str], listed: str) -> Rewording | None:
    text = sentence.text[start - sentence.start :]
    entry = rf"{_OPENERS}{mention.pattern.replace('?P<name>', '?:')}{_CLOSERS}"
    files = re.search(rf"{entry}(?:{_JOINT}{entry})*", text, re.IGNORECASE)
    if files is None:
        return None
    order, rest = text[: files.start()], text[files.end() :]
    between = phrasing.after_read(order)
    if not _BEFORE_FILES.fullmatch(between):
        # They end a list of other things to read.
        joint = re.search(rf"{_JOINT}$", order, re.IGNORECASE)
        alone = joint and joint[0].strip() and re.match(r"\s*+(?:$|[.;!|])|,|\s+and\s", rest)
        return _checked(sentence, start, files.end(), order[: joint.start()]) if joint and alone else None
    joint = re.match(_JOINT, rest, re.IGNORECASE)
    following = rest[joint.end() :] if joint else ""
    if joint and _NOUN.match(following):
        clean = not mention.search(following) and not re.search(r"(?i)\bboth\b", order)
        return _checked(sentence, start, files.end() + joint.end(), order) if clean else None
    manner = _HOW_TO_READ.match(rest)
    length = files.end() + (manner.end() if manner else 0)
    verb = order[: len(order) - len(between)]
    if not _is_run_up(verb) or not _stands_alone(text[length:], mention):
        return None
    return _in_place_of(sentence, start, length, f"do not re-read {listed} (already in your context)")


def without_act(sentence: Sentence, start: int) -> Rewording | None:
    lead, text = sentence.text[: start - sentence.start], sentence.text[start - sentence.start :].rstrip(".;!| ")
    if sentence.is_heading or lead.count("(") > lead.count(")") or re.search(r"(?i)\bor\W*$", lead):
        return None
    length = at = 0
    for end, following in [*(joint.span() for joint in _CLAUSE_JOINT.finditer(text)), (len(text), len(text))]:
        rest = phrasing.after_act(text[at:end])
        if rest is None and length and (_LOOKS.match(text, at) or "|" in text[length:at]):
            break
        if rest is None or not _ACTING_WORDS.issuperset(re.findall(r"\w+", rest.lower())):
            return None
        length, at = end, following
    return _in_place_of(sentence, start, length, "report what is waiting, and leave it for the main session")


def _is_run_up(verb: str) -> bool:
    """Whether no more than `make sure to` or the like stands before the order to read."""
    return any(_BEFORE_READ.fullmatch(" ".join(verb.split()[:-length])) for length in (1, 2, 3))


def _stands_alone(rest: str, mention: re.Pattern[str]) -> bool:
    """Whether what follows the files still means the same after `do not re-read`."""
    if joint := re.match(r"(?:,?\s+(?:and then|and|then|but|&&|→|->)|,)\s+(?:also\s+)?", rest, re.IGNORECASE):
        following = rest[joint.end() :]
        if phrasing.opens_with_verb(following) or _ABOUT_IT.match(following):
            return True
        if "then" in joint[0].lower():
            return not _NOUN.match(following)
    return bool(_ASIDE.match(rest)) and not mention.search(rest) and not _ANOTHER_FILE.search(rest)


def _in_place_of(sentence: Sentence, start: int, length: int, words: str) -> Rewording | None:
    """The words, fitted to what is left of the sentence round them."""
    lead = sentence.text[: start - sentence.start]
    if not re.search(r"[^\W\d]", lead):
        words = ("# " if sentence.fenced else "") + words[0].upper() + words[1:]
    if sentence.text[len(lead) : len(lead) + length].count("**") % 2:
        words = f"{words}**" if lead.count("**") % 2 else f"**{words}"
    return _checked(sentence, start, length, words)


def _checked(sentence: Sentence, start: int, length: int, words: str) -> Rewording | None:
    """None if it would leave a bracket, a quote or emphasis open."""
    old = sentence.text[start - sentence.start :][:length]
    paired = all(old.count(a) - old.count(b) == words.count(a) - words.count(b) for a, b in ("()", "[]", "“”"))
    even = all((old.count(sign) - words.count(sign)) % 2 == 0 for sign in ("`", "**", "*", '"'))
    return Rewording(start + length, words) if paired and even else None
