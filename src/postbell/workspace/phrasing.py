"""Recognising two instructions in English: to re-read a file at startup, and for a heartbeat to act on mail."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from postbell.workspace.prose import Sentence


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


_TIME = r"(?:new |fresh |single )?(?:session|conversation|turn|run|chat|response|reply|start|time|task|day|morning)"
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
    r"|(?:start|beginn|open)ing (?:a|the|each|any) (?:new )?(?:session|conversation)|(?:come|coming) online"
    r"|^(?:re-?)?(?:read|load)\b.{0,60} first(?=\W*$)|first (?:run|turn|message|reply)|(?:after|on) (?:an? )?restart"
)
_STARTUP_HEADING = _words(
    r"(?:session|re)?start(?:ing)?|begin(?:ning)?|initial|launch|kick-?off|opening|on load|load order|activation"
    r"|log-?in|pre-?(?:session|work|requisites?)|resum(?:e|ing)|(?:after|post)[ -]compaction|(?:to|must)[ -]read"
    r"|reading list|step (?:0|zero)|^\W*(?:first|set-?up|context(?: restor\w+)?|sessions?(?: lifecycle)?)\W*$"
)
_NOT_A_START = _words(r"wake up fresh(?: \w+ session)?|(?:end of|after|ending) (?:the |a |each |every )?session")
_READ = _words(
    r"(?:re-?)?(?:read|load|open)|review|consult|check|scan|skim|study|revisit|ingest|absorb|cat|view|read_file"
    r"|fetch|inspect|parse|refer to|remind yourself of"
    r"|(?:look|glance) (?:at|over|through)|go (?:through|over)|pull in|refresh yourself on|familiari[sz]e yourself with"
    r"|(?:(?<=by )|(?<=start )|(?<=begin )|(?<=skip )|(?<=without )|(?<=before ))(?:re-?)?(?:read|load|open|review)ing"
)
_READING = _words(r"(?:re-?)?(?:read|load)(?:ing)?|review|open")
_OTHER_VERB = _words(
    r"update|write|edit|append|add|save|create|delete|keep|put|store|commit|follow|greet|call|say|tell|send|reply|use"
    r"|(?:^|(?<=, )|(?<=and )|(?<=then )|(?<=to ))(?:record|log|run)|never|do not|don['’]t"
    r"|see|is|are|has|exists?|holds?|contains?|lives?|defines?|describes?|size|length|whether|that|if"
)
_CITED = _words(r"(?:\w+ed|given|shown|as) in|using|according to|per|against")
# What leads up to a verb, and would not fit the words that take its place.
_RUN_UP = re.compile(
    r"(?:\b(?:never|do ?not|don['’]?t) (?:[^,:;]{0,60} (?:until|without|before)|forget to|skip)\s+)?"
    r"(?:\b(?:you|should|must|have|always|also|silently|(?:make|be) sure(?: that| to)?|remember to"
    r"|(?:begin|start)(?: \w+){0,2} by|use the|call|run)\s+)*[`*_\[]*$",
    re.IGNORECASE,
)
_FILE = re.compile(r"(?<![\w/.~-])[\w/.~*<>{}$-]*(?:\w\.[a-zA-Z]{2,5}\b|\w/)")
_FOR_PEOPLE = _words(
    r"for (?:\w+ ){0,2}(?:contributors|humans|people|developers|engineers|maintainers|newcomers|volunteers|hires|staff)"
    r"|(?:human|new) (?:contributors?|readers?|developers?|maintainers?|team ?(?:mates?|members?)|hires?)"
    r"|contributor\W?s?\W? (?:reading|onboarding|guide)|humans only|if you are (?:a )?(?:human|person)"
    r"|^\W*contributing\W*$"
)
_FOR_AGENTS = _words(r"(?<!not )(?<!not for )(?:agents?|ai|assistants?|models?|llms?|bots?)(?!\.md)")
_PROVIDED = _words(
    r"already(?! (?:told|said|asked|done|did))|inject\w*|(?<!runs )automatically|auto-?load\w*|pre-?load\w*"
    r"|(?:runtime|gateway|system|openclaw) (?:will|\w+s)|(?:loaded|read|provided|them|it) for you"
)
_EXCEPTION = _words(
    r"unless|only (?:if|when)|(?:if|when|as) (?:needed|necessary|asked|unsure|uncertain|confused|in doubt)|on demand"
    r"|(?:if|when) [^,.:]{0,50}(?:missing|truncated|not in|changed|asks?|edit\w*)|before (?:edit|updat|chang|writ)\w+"
    r"|every (?:few|week|month)|weekly|monthly|periodically|used to|previously"
    r"|when (?!start|wak|beginn|boot|resum|open|com|runn)\w+ing"
)
_NEGATION = _words(
    r"(?:do|must|should|need|can|may|will|shall)(?: ?not|n['’]?t)|can['’]t|won['’]t|never|no need|no longer|not to"
    r"|don['’]?ts|skip|stop(?= \w+ing)|without|instead of|rather than|not (?:allowed|permitted|for)"
    r"|not\W*$|avoid|forbidden|prohibited|nor|❌|🚫|anti-?patterns?"
    r"|no (?:reason|point|permission|circumstances?)|unnecessary|not (?:necessary|needed)|wasteful|neither|read nothing"
    r"|ignore\W*$|refrain|^\W*(?:no|bad|wrong)(?=:)"
)
_INSISTENCE = _words(
    r"(?:do ?not|don['’]?t|never) (?:forget|skip|fail|ask|wait|hesitate|leave|assume|deviate"
    r"|[^,:;]{0,60} (?:without|before)(?= (?:re-?)?(?:read|load|open|review)ing)"
    r"|[^,:;]{0,60} (?:before|until) (?:these|the following))|without (?:fail|asking|exception)"
)
_FRESH_START = re.compile(r"\b(?:but|just|always|then|until|before you)\b|(?:[—–]|\s--?\s)(?!\s*n?or\b)", re.IGNORECASE)
_INTRODUCES = re.compile(r"(?::|\b(?:not|never) do|\b(?:following|these|below)\b[^.!]*[.!]?)[*_ ]*$", re.IGNORECASE)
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
_FILLER = r"(?:(?!(?:if|for|with|about|when|whether|and|or|not?|a|check|scan|summary|postbell)\b)[\w'’/.-]+\s+){0,4}?"
_ACT = _words(
    r"(?:process|handle|execute|complete|finish|do|perform|action|answer|(?:auto-)?claim|resume|archive|clear|close"
    r"|drain|empty(?= the| your)|delete|dismiss|resolve|address|tackle|implement|fulfill?|ack(?:nowledge)?"
    r"|(?:run|start)(?= (?:the )?(?:any|all|each|every|it|them|pending|open|new|next|queued)\b)|act (?:up)?on"
    r"|(?:start |keep |continue )?work(?:ing)? (?:on|through)|work(?= the)|(?:follow|obey) (?:\w+ )?instructions in"
    r"|take (?:care of|action on)|deal with|carry out|pick up|(?:(?:send a )?reply|respond) to)"
    rf"\s+{_FILLER}(?:{_MAIL}(?! (?:check|scan|count|status|summary|is|are)\b)"
    rf"|{_PRONOUN}(?! (?:\w+ )?(?:checks?|tests?)))"
    rf"|do the work|get {_FILLER}(?:{_MAIL}|{_PRONOUN}) done|take (?!no)(?:\w+ ){{0,2}}action"
    r"|(?:reply|respond)(?=\s*(?:[.,]|$|and\b|immediately|right away))"
    r"|(?:process|execute)(?=\s*(?:\.|$|(?:[,+]|and) mark))"
)
_PASSIVE = re.compile(
    rf"(?:(?:all|any|each|every|the|pending|open|new|unread|finished) )*{_MAIL} (?:in the inbox )?"
    r"(?:should|must|(?:is|are|needs?|has|have) to) be "
    r"(?:marked|handled|processed|completed|executed|answered|closed|claimed|archived|done)\b",
    re.IGNORECASE,
)
_MARK = _words(
    r"(?:mark|set|flag|move|change|update|tick)\s+(?!no\b|nothing|none)(?:[\w'’/.#-]+\s+){0,10}?"
    r"(?:(?:as|to|into)\s+|status:\s*)"
    r"[\[\"']?(?:done|completed?|processed|handled|resolved|closed|finished|read|archived?)"
    r"|mark\s+(?!no\b|nothing|none)(?:[\w'’/.#-]+\s+){0,5}?"
    r"[\[\"']?(?:done|completed?|processed|handled|resolved|closed|finished|read)"
    r"|(?:tick|check|cross) (?:\w+ ){0,2}off|set status:? done"
)
_VERB_CALL = _words(r"postbell[ _.]+(?:done|claim|fail|block|progress|reply)|(?:call|use) (?:the )?(?:done|claim)")
_IMPERATIVE = re.compile(
    r"(?:^|[,:;(|—–→>&+]|\s-|\b(?:and|then|or|please|always|also|just|now|immediately|first|should|must|can|may|you"
    r"|(?:sure|forget|remember|need|have|free|try|job is) to))[\W\d]*$",
    re.IGNORECASE,
)
_WITHOUT_ITS_COMMA = re.compile(
    r"\W*(?:if|when|once|after|for (?:each|every|any))\b(?!.*\breport)[^,:]*$", re.IGNORECASE
)
_SOMEONE_ELSE = _words(
    r"(?:main(?: session| agent)?|human|user|else|it|which|who) (?:will|should|must|can|may|to)"
    r"|(?:only|let|wakes) (?:the |a |your )?main"
)
_MAIN_ONLY = re.compile(
    r"\W*(?:(?:only |in |for |during |the |your |an? )*main(?:[ -](?:session|agent|turn)s?\b|\s*:)"
    r"|(?:outside|unless|except|(?:if|when) [\w' ]{0,20}not)\b[\w' ]{0,20}heart[ -]?beat)",
    re.IGNORECASE,
)
_TAKEN_BACK = _words(
    r"(?:in|(?<!sent )by) (?:the |a |your )?main|(?:is|are) (?:refused|forbidden|prohibited|not (?:allowed|permitted))"
    r"|(?<=: )never\W*$"
)


class Reread(NamedTuple):
    """The words from `start` on ask for `files`."""

    start: int
    files: list[str]


def file_pattern(names: Iterable[str]) -> re.Pattern[str]:
    """These files at the workspace's top, in any letter case, or by their capitals alone."""
    forms = [re.escape(name) for name in names]
    bare = [form.removesuffix(r"\.md") for form in forms if re.fullmatch(r"[A-Z]+\\\.md", form)]
    as_a_word = r"[./]\w|/| (?!(?:and|then|first|again|before|to|for|at|on|files?)\b)[a-z]{2}"
    capitals = rf"|(?-i:{'|'.join(bare)})(?!{as_a_word})" if bare else ""
    prefix = r"(?:\./|(?:[\w~./-]{0,60}/)?workspace/)?"
    return re.compile(rf"(?<![\w/.-]){prefix}(?P<name>{'|'.join(forms)}{capitals})(?![\w-]|\.\w)", re.IGNORECASE)


def rereads(sentence: Sentence, files: re.Pattern[str], *, startup: bool) -> Iterator[Reread]:
    """`startup` says that the whole file is about starting."""
    text = _plain(sentence.text)
    if not (mentions := list(files.finditer(text))):
        return
    above = [_plain(words) for words in (*sentence.headings, *sentence.lead_ins)]
    startup = startup or any(_about_starting(_plain(words), _STARTUP_HEADING) for words in sentence.headings)
    if not (startup or any(map(_about_starting, (*above, sentence.before, text)))):
        return
    if _for_people([*above, sentence.before, text]):
        return
    excused = (_PROVIDED.search(text) and "even" not in text.lower()) or _EXCEPTION.search(text)
    if excused or _ruled_out(sentence) or any(_EXCEPTION.search(words) for words in above[-1:]):
        return
    verbs = list(_READ.finditer(text))
    starts = [verb.start() for verb in verbs]
    if _listed_for_reading(text, mentions[0], above):
        later = [start for start in starts if start > mentions[-1].end() and not text[:start].endswith(" be ")]
        starts = [mentions[0].start(), *later]
    for start, limit in zip(starts, [*starts[1:], len(text)], strict=False):
        first = next((found for found in mentions if start <= found.start() < limit), None)
        if not first or _negated(text[: first.start()]):
            continue
        between = _FILE.sub("", text[start : first.start()])
        if _OTHER_VERB.search(between) or _CITED.search(between):
            continue
        if re.match(r"\W*(?:exists?|is (?:under|below|present)|size)\b", text[first.end() :]):
            continue
        end = _clause_end(text, first.end(), limit)
        for later_file in mentions:
            if later_file.start() < limit and re.fullmatch(
                r"(?i),?\s+(?:and )?then\s+", text[end : later_file.start()]
            ):
                end = _clause_end(text, later_file.end(), limit)
        named = [found["name"] for found in mentions if start <= found.start() < end]
        yield Reread(sentence.start + _run_up(sentence.text, start), named)


def acts_on_mail(sentence: Sentence, *, heartbeat: bool) -> int | None:
    """Where a heartbeat is told to act on mail or mark it done. `heartbeat`: the file is all for one."""
    text = _plain(sentence.text)
    above = [_plain(words) for words in (*sentence.headings, *sentence.lead_ins)]
    if not (heartbeat or any(_HEARTBEAT.search(words) for words in (*above, sentence.before, text))):
        return None
    if _ruled_out(sentence) or any(_MAIN_ONLY.match(words) for words in (*above[-2:], text)):
        return None
    about_mail = any(_MAIL_WORD.search(words) for words in (*above[-2:], sentence.before, text))
    for word in re.finditer(r"\b[A-Za-z]", text):
        lead, rest = text[: word.start()], text[word.start() :]
        act, mark = _ACT.match(rest) or _PASSIVE.match(rest), _MARK.match(rest)
        if act and sentence.is_heading and not _MAIL_WORD.search(act[0]):
            continue  # A heading is a motto more often than an order, so it must name the mail itself.
        told = (act and about_mail) or (mark and (about_mail or re.search(r"(?i)^mark|status.*done", mark[0])))
        ordered = told and (_IMPERATIVE.search(lead) or _WITHOUT_ITS_COMMA.match(text))
        if not (ordered or _VERB_CALL.match(rest)):
            continue
        if not (_negated(lead) or _SOMEONE_ELSE.search(lead) or _TAKEN_BACK.search(rest) or text.endswith("?")):
            return sentence.start + _run_up(sentence.text, word.start())
    return None


def after_act(clause: str) -> str | None:
    """What a clause says past its verb, if it opens with an order to act on mail."""
    for word in re.finditer(r"\b[A-Za-z][\w-]*", clause):
        opens = _run_up(clause, word.start()) <= len(clause) - len(clause.lstrip())
        if opens and any(act.match(_plain(clause), word.start()) for act in (_PASSIVE, _MARK, _ACT, _VERB_CALL)):
            return _plain(clause)[word.end() :]
    return None


def after_read(words: str) -> str:
    """What these words say past their order to read."""
    verb = _READ.search(_plain(words))
    return words[verb.end() :] if verb else words


def opens_with_verb(words: str) -> bool:
    return bool(_READ.match(words) or _OTHER_VERB.match(words))


def _for_people(context: list[str]) -> bool:
    """Whether the nearest words that name an audience name people, and no agents with them."""
    for words in reversed(context):
        if _FOR_PEOPLE.search(words) or re.search(r"(?i)\bfor (?:ai )?agents\b", words):
            return not _FOR_AGENTS.search(words)
    return False


def _run_up(text: str, verb: int) -> int:
    found = _RUN_UP.search(text, max(0, verb - 120), verb)
    return found.start() if found else verb


def _plain(text: str) -> str:
    """The text without emphasis, at the same offsets."""
    return re.sub(r"[*`]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|[\r\n\t]", " ", text)


def _about_starting(words: str, signs: re.Pattern[str] = _STARTUP) -> bool:
    return bool(signs.search(" ".join(_NOT_A_START.sub("", _FILE.sub("", words)).split())))


def _negated(lead: str) -> bool:
    lead = _INSISTENCE.sub("", " ".join(_CONDITION.sub("", lead).split()))
    return bool(_NEGATION.search(_FRESH_START.split(lead)[-1]))


def _ruled_out(sentence: Sentence) -> bool:
    """Whether it stands in a list of what not to do, or of what is there already."""
    introductions = [words for words in sentence.lead_ins if _INTRODUCES.search(words)]
    for words in (*sentence.headings[-1:], *introductions):
        last = re.split(r"[.!]\s", _plain(words))[-1]
        if _negated(re.sub(r"(?i)\bnot? skip\w*", "", last)) or _PROVIDED.search(last):
            return True
    return False


def _listed_for_reading(text: str, first: re.Match[str], above: list[str]) -> bool:
    """Whether this is a bare entry, like "SOUL.md - who you are", of a list of things to read."""
    if re.search(r"[A-Za-z]", text[: first.start()]) or _OTHER_VERB.match(text[first.end() :].lstrip()):
        return False
    if not above or _negated(text[first.end() :]):
        return False
    nearest = re.split(r"[.!]\s", above[-1])[-1]
    if _READING.search(nearest):
        return not _negated(nearest)
    return _about_starting(nearest) and not _OTHER_VERB.search(nearest)


def _clause_end(text: str, start: int, limit: int) -> int:
    if (cell_end := text.find(" |", start, limit)) >= 0:
        text, limit = text[:cell_end], cell_end
    following = re.compile(r"(?:,|\s(?:and|then|but|&&|→|->))(?:\s+(?:and|then|also))*\s+(?=\w)", re.IGNORECASE)
    for joint in following.finditer(text, start, min(limit + 1, len(text))):
        if joint.end() == limit or "then" in joint[0].lower() or _OTHER_VERB.match(text, joint.end()):
            return joint.start()
    return limit - 1 if limit < len(text) else len(text.removesuffix("|").rstrip(".;!"))
