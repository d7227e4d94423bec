"""Markdown instructions as sentences, each with the headings and lead-ins that it stands under."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]*(?=[^#!\s])")
_BOLD_HEADING = re.compile(r"(\*\*|__)[^*]{1,80}\1:?|[A-Z][A-Z -]{3,60}:?")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_TAG = re.compile(r"<(/?)([a-z][\w-]*)>", re.IGNORECASE)
_MARGIN = re.compile(r"([ \t>]*)((?:[-*+•|]|\d{1,3}[.)]|[a-z]\))[ \t]+(?:\[[ xX]\][ \t]+)?)?")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|~~[^~\r\n]+~~", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?;。])(?<!\be\.g\.)(?<!\bi\.e\.)[*_]*\s+|[\r\n]+(?=[ \t]*[A-Z][a-z'’])")
_LONGEST_SENTENCE = 1000
_BOLD_LEVEL = 7


class Sentence(NamedTuple):
    """`start` is an offset in the file. `before` is the rest of the paragraph or list item up to here."""

    text: str
    start: int
    headings: tuple[str, ...]
    lead_ins: tuple[str, ...]
    before: str
    fenced: bool
    is_heading: bool


class _Item(NamedTuple):
    start: int
    end: int
    indent: int
    listed: bool
    fenced: bool
    headings: tuple[str, ...]
    section: int


def sentences(text: str) -> Iterator[Sentence]:
    """Comments and struck-out text instruct nobody, and are left out."""
    text = _COMMENT.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]), text).replace("\xa0", " ")
    parents: list[tuple[int, str]] = []
    section = -1
    for item in _items(text):
        body = text[item.start : item.end]
        depth = item.indent if item.listed or item.fenced or item.indent else -1
        parents = [parent for parent in parents[-20:] if parent[0] < depth and item.section == section]
        section = item.section
        lead_ins = tuple(words for _, words in parents)
        start = 0
        for end, following in [*(gap.span() for gap in _SENTENCE_END.finditer(body)), (len(body), 0)]:
            if words := body[start:end][:_LONGEST_SENTENCE].rstrip():
                before = body[max(0, start - 300) : start]
                yield Sentence(
                    words, item.start + start, item.headings, lead_ins, before, item.fenced, item.section < 0
                )
            start = following
        if not item.fenced:
            parents.append((depth, body[-300:].strip()))


def _items(text: str) -> Iterator[_Item]:
    lines = list(_LINE.finditer(text))
    titles: dict[int, str] = {}
    section, fenced = 0, False
    item: _Item | None = None
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        words = line[0].strip()
        margin = _MARGIN.match(line[0])
        assert margin
        fence = words.startswith(("```", "~~~"))
        fenced ^= fence
        level = 0 if fenced or margin[2] else _level(line[0], following[0].strip() if following and not item else "")
        blank = fence or not words or _UNDERLINE.fullmatch(words)
        if item and (blank or level or fenced or margin[2] or text[item.end - 1] == ":"):
            yield item
            item = None
        end = line.start() + len(line[0].rstrip())
        if level:
            titles = {depth: title for depth, title in titles.items() if depth < level}
            titles[level] = "" if words.startswith("</") else words[:200].strip("#*_<> \t")
            section += 1
            # A heading may itself be the instruction, as in "### Step 1: read SOUL.md".
            yield _Item(
                line.start() + line[0].index(words.lstrip("# \t")), end, 0, False, False, (*titles.values(),), -1
            )
        elif item:
            item = item._replace(end=end)
        elif not blank:
            indent = len(margin[1].expandtabs(4))
            start = min(line.start() + margin.end(), end)
            item = _Item(start, end, indent, bool(margin[2]), fenced, (*titles.values(),), section)
    if item:
        yield item


def _level(line: str, following: str) -> int:
    """The line's depth as a heading, or 0."""
    words = line.strip()
    if heading := _HEADING.match(line):
        return len(heading[1])
    if words and _UNDERLINE.fullmatch(following):
        return 1 if following.startswith("=") else 2
    return _BOLD_LEVEL if _BOLD_HEADING.fullmatch(words) or _TAG.fullmatch(words) else 0
