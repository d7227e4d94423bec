"""Recognising two instructions in English: to re-read a file at startup, and for a heartbeat to act on mail."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from postbell.workspace.prose import Sentence


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


_TIME = r"(?:new |fresh |single )?(?:session|conversation|turn|run|chat|response|reply|start|time|task)"
_STARTUP = _words(
    r"start[ _-]?ups?|boot(?:[ -]?up|ing|strap\w*)?|init|initiali[sz]\w+|wak(?:e|ing)(?:[ -]?up)?|pre-?flight"
    r"|orient\w*|onboarding|preamble|ritual|getting started|(?:cold|on|at|upon|the|session|fresh)[ _-](?:start|launch)"
    r"|start(?:ing)? (?:here|of|by|with|up|sequence|routine|procedure|checklist)"
    rf"|(?:every|each|per|new)[ _-]{_TIME}|session[ _-](?:begin\w*|starts|opens?|opening|setup|protocol|checklist)"
    r"|beginning of|first (?:things?|steps?|actions?)|(?:read|do|load)(?: th\w+)?(?: files)? first|^first(?=,| read)"
    r"|before (?:you )?(?:do(?:ing)? )?"
    r"(?:any\w*|every\w*|respond\w*|reply\w*|answer\w*|start\w*|begin\w*|work\w*|acting)"
    r"|(?:required|mandatory|essential) reading|(?:load(?:ing)?|restore) (?:your )?context|context (?:load\w*|recovery)"
    r"|always (?:re-?)?(?:read|load)|morning routine|warm[ -]?up|^start$|(?:when|once) you (?:start|begin)"
)
_NOT_A_START = _words(r"wake up fresh(?: \w+ session)?|(?:end of|after|ending) (?:the |a |each |every )?session")
_READ = _words(
    r"(?:re-?)?(?:read|load|open)|review|consult|check|scan|skim|study|revisit|ingest|absorb|cat|view|read_file"
    r"|(?:look|glance) (?:at|over|through)|go (?:through|over)|pull in|refresh yourself on|familiari[sz]e yourself with"
    r"|(?:(?<=by )|(?<=start )|(?<=begin )|(?<=skip )|(?<=without ))(?:re-?)?(?:reading|loading|opening|reviewing)"
)
_READING = _words(r"(?:re-?)?(?:read|load)(?:ing)?|review|open")
_OTHER_VERB = _words(
    r"update|write|edit|append|add|save|create|delete|record|log|keep|put|store|commit|follow|greet|run|call|say|tell"
    r"|send|reply|use|see|is|are|has|exists?|holds?|contains?|lives?|defines?|describes?|size|length|whether|that|if"
)
_FILE = re.compile(r"(?<![\w/.~-])[\w/.~*<>{}$-]*(?:\w\.[a-zA-Z]{2,5}\b|\w/)")
# Searched with each injected file's name replaced by a NUL.
_OTHER_READING = re.compile(rf"{_FILE.pattern}|\0\s*(?:,|and|\+)\s+(?!\s|and\s+\0|which|who)\w|\w\s+and\s+\0")
_PROVIDED = _words(
    r"already|inject\w*|automatically|auto-?load\w*|pre-?load\w*|(?:runtime|gateway|system) \w+s|for you"
)
_EXCEPTION = _words(
    r"unless|only (?:if|when)|(?:if|when|as) (?:needed|necessary|asked|unsure|uncertain|confused|in doubt)|on demand"
    r"|(?:if|when) [^,.:]{0,50}(?:missing|truncated|not in|changed|asks?|edit\w*)|before (?:edit|updat|chang|writ)\w+"
    r"|every (?:few|week|month)|weekly|monthly|periodically|used to|previously"
)
_NEGATION = _words(
    r"(?:do|must|should|need|can|may|will|shall)(?: ?not|n['’]?t)|can['’]t|won['’]t|never|no need|no longer|not to"
    r"|don['’]?ts|skip|stop(?= \w+ing)|without|instead of|rather than|not (?:allowed|permitted|for)"
    r"|not\W*$|avoid|forbidden|prohibited|nor|❌|🚫|anti-?patterns?"
)
_INSISTENCE = _words(
    r"(?:do ?not|don['’]?t|never) (?:forget|skip|fail|ask|wait|hesitate)|without (?:fail|asking|exception)"
)
_FRESH_START = re.compile(r"\b(?:but|just|always|then|until|before you)\b|[—–]|\s--?\s", re.IGNORECASE)
_CONDITION = re.compile(r"^\W*(?:if|when)\b[^,:]*[,:]", re.IGNORECASE)

_HEARTBEAT = _words(r"heart[ -]?beats?(?!_ok|\.md)|(?:each|every|per) tick|periodic checks?")
_MAIL = (
    r"(?:inbox\w*|(?:e-?)?mails?|mailbox|messages?|tasks?|requests?|assignments?|(?:pending|open|unread|new) "
    r"(?:items?|entry|entries|work|ones?)|queue)"
)
_MAIL_WORD = _words(_MAIL)
_PRONOUN = (
    r"(?:it|them|each(?: one)?|every one|those|these|any(?:thing)?|everything|what(?:ever)?|all|items?|entry|entries)"
)
_FILLER = r"(?:(?!(?:if|for|with|about|when|whether|and|or|not|a|check|scan|summary)\b)[\w'’/.-]+\s+){0,4}?"
_ACT = _words(
    r"(?:process|handle|execute|complete|finish|do|perform|run|action|answer|(?:auto-)?claim|resume|archive|clear|close|drain"
    r"|empty(?= the| your)|delete|resolve|address|tackle|fulfill?|ack(?:nowledge)?|act (?:up)?on"
    r"|(?:start )?work(?:ing)? (?:on|through)"
    r"|take (?:care of|action on)|deal with|carry out|pick up|(?:reply|respond) to)"
    rf"\s+{_FILLER}(?:(?P<mail>{_MAIL})(?! (?:check|scan|count|status|summary))"
    rf"|{_PRONOUN}(?! (?:\w+ )?(?:checks?|tests?)))"
    r"|do the work|(?:reply|respond)(?=\s*(?:[.,]|$|and\b|immediately|right away))"
)
_MARK = _words(
    r"(?:mark|set|flag|move|change|update|tick|check)\s+(?:[\w'’/.#-]+\s+){0,6}?(?:(?:as|to|into)\s+|status:\s*)"
    r"[\[\"']?(?:done|completed?|processed|handled|resolved|closed|finished|read|archived?)"
    r"|mark\s+(?:[\w'’/.#-]+\s+){0,5}?[\[\"']?(?:done|completed?|processed|handled|resolved|closed|finished|read)"
    r"|(?:tick|check|cross) (?:\w+ ){0,2}off|set status:? done"
)
_VERB_CALL = _words(r"postbell[ _.]+(?:done|claim|fail|block|progress|reply)|(?:call|use) (?:the )?(?:done|claim)")
_IMPERATIVE = re.compile(
    r"(?:^|[,:;(|—–→>]|\s-|\b(?:and|then|or|please|always|also|just|now|immediately|first|should|must|can|may|you"
    r"|sure to|forget to|need to|job is to))[\W\d]*$",
    re.IGNORECASE,
)
_SOMEONE_ELSE = _words(
    r"only (?:the |a |your )?main|(?:main(?: session| agent)?|human|user|it|which|who) (?:will|should|must|can|may|to)"
)
_MAIN_ONLY = re.compile(r"^\W*(?:in |for |the |your )*main[ -](?:session|agent)s?\b", re.IGNORECASE)


class Reread(NamedTuple):
    """The words from `start` to `end` ask for `files`. With `others`, they also ask for files that must be read."""

    start: int
    end: int
    files: list[str]
    others: bool


def file_pattern(names: Iterable[str]) -> re.Pattern[str]:
    """These files at the workspace's top, in any letter case, or by their capitals alone."""
    forms = [re.escape(name) for name in names]
    bare = [form.removesuffix(r"\.md") for form in forms if re.fullmatch(r"[A-Z]+\\\.md", form)]
    capitals = rf"|(?-i:{'|'.join(bare)})(?![./]\w|/| (?-i:[A-Z]{{2}}))" if bare else ""
    prefix = r"(?:\./|(?:[\w~./-]{0,60}/)?workspace/)?"
    return re.compile(rf"(?<![\w/.-]){prefix}(?P<name>{'|'.join(forms)}{capitals})(?![\w-]|\.\w)", re.IGNORECASE)


def rereads(sentence: Sentence, files: re.Pattern[str], *, startup: bool) -> Iterator[Reread]:
    """`startup` says that the whole file is about starting."""
    text = _plain(sentence.text)
    if not (mentions := list(files.finditer(text))):
        return
    above = [_plain(words) for words in (*sentence.headings, *sentence.lead_ins)]
    if not (startup or any(map(_about_starting, (*above, sentence.before, text)))):
        return
    excused = (_PROVIDED.search(text) and "even" not in text.lower()) or _EXCEPTION.search(text)
    if excused or _ruled_out(sentence) or any(_EXCEPTION.search(words) for words in above[-1:]):
        return
    verbs = list(_READ.finditer(text))
    starts = [verb.start() for verb in verbs]
    if _listed_for_reading(text, mentions[0], above):
        starts = sorted({mentions[0].start(), *(start for start in starts if start > mentions[-1].end())})
    for start, limit in zip(starts, [*starts[1:], len(text)], strict=False):
        first = next((found for found in mentions if start <= found.start() < limit), None)
        if (
            not first
            or _OTHER_VERB.search(_FILE.sub("", text[start : first.start()]))
            or _negated(text[: first.start()])
        ):
            continue
        if re.match(r"\W*(?:exists?|is (?:under|below|present)|size)\b", text[first.end() :]):
            continue
        end = _clause_end(text, first.end(), limit)
        named = [found["name"] for found in mentions if start <= found.start() < end]
        others = bool(_OTHER_READING.search(files.sub("\0", text[start:end])))
        start = len(sentence.text[:start].rstrip("`*_[")) if start == first.start() else start
        yield Reread(sentence.start + start, sentence.start + end, named, others)


def acts_on_mail(sentence: Sentence, *, heartbeat: bool) -> int | None:
    """Where a heartbeat is told to act on mail or to mark it done. `heartbeat`: the whole file is for one."""
    text = _plain(sentence.text)
    above = [_plain(words) for words in (*sentence.headings, *sentence.lead_ins)]
    if not (heartbeat or any(_HEARTBEAT.search(words) for words in (*above, sentence.before, text))):
        return None
    if _ruled_out(sentence) or any(_MAIN_ONLY.match(words) for words in (*above[-2:], text)):
        return None
    about_mail = any(_MAIL_WORD.search(words) for words in (*above[-2:], sentence.before, text))
    for start in sorted(word.start() for word in re.finditer(r"\b[A-Za-z]", text)):
        lead = text[:start]
        act, mark = _ACT.match(text, start), _MARK.match(text, start)
        told = (act and (act["mail"] or about_mail)) or (mark and (about_mail or mark[0].lower().startswith("mark")))
        if not (_VERB_CALL.match(text, start) or (told and _IMPERATIVE.search(lead))):
            continue
        if not (_negated(lead) or _SOMEONE_ELSE.search(lead) or text.endswith("?")):
            return sentence.start + len(re.sub(r"(?i:run |call |use )?[`*_]*$", "", sentence.text[:start]))
    return None


def _plain(text: str) -> str:
    """The text without emphasis, at the same offsets."""
    return re.sub(r"[*`]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|[\r\n\t]", " ", text)


def _about_starting(words: str) -> bool:
    return bool(_STARTUP.search(_NOT_A_START.sub("", _FILE.sub("", words))))


def _negated(lead: str) -> bool:
    lead = _INSISTENCE.sub("", " ".join(_CONDITION.sub("", lead).split()))
    return bool(_NEGATION.search(_FRESH_START.split(lead)[-1]))


def _ruled_out(sentence: Sentence) -> bool:
    """Whether it stands in a list of what not to do, or of what is there already."""
    introductions = [words for words in sentence.lead_ins if words.rstrip("*_ ").endswith(":")]
    for words in (*sentence.headings[-1:], *introductions):
        last = re.split(r"[.!]\s", _plain(words))[-1]
        if _negated(re.sub(r"(?i)\bnot? skip\w*", "", last)) or _PROVIDED.search(last):
            return True
    return False


def _listed_for_reading(text: str, first: re.Match[str], above: list[str]) -> bool:
    """Whether this is a bare entry, like "SOUL.md - who you are", of a list of things to read."""
    if re.search(r"[A-Za-z]", text[: first.start()]) or _OTHER_VERB.match(text[first.end() :].lstrip()):
        return False
    if not above:
        return False
    nearest = re.split(r"[.!]\s", above[-1])[-1]
    if _READING.search(nearest):
        return not _negated(nearest)
    return _about_starting(nearest) and not _OTHER_VERB.search(nearest)


def _clause_end(text: str, start: int, limit: int) -> int:
    following = re.compile(r"(?:,|\s(?:and|then|but|&&|→|->))(?:\s+(?:and|then|also))*\s+(?=\w)", re.IGNORECASE)
    for joint in following.finditer(text, start, min(limit + 1, len(text))):
        if joint.end() == limit or "then" in joint[0].lower() or _OTHER_VERB.match(text, joint.end()):
            return joint.start()
    return limit - 1 if limit < len(text) else len(text.removesuffix("|").rstrip(".;!"))
