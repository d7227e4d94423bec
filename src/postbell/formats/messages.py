"""Messages in Markdown or plain text. Text that is not in one is reported, unless it only introduces an inbox."""

import re
from collections.abc import Container, Iterator

from msgspec.structs import replace

from postbell.formats import fields, headings, openings, titles, words
from postbell.formats.markdown import Line
from postbell.formats.openings import INBOX_TITLE, Passage, has_prose
from postbell.formats.source import Draft, Source, stray_text
from postbell.wire.base import clip

_EMPTY_NOTICE = re.compile(r"\W{0,3}(?:empty|none|no (?:\w+ )?(?:messages|mail|tasks)(?: yet)?)\W{0,3}", re.I)
_CHECKBOX = re.compile(r"\s*+(?:[-*+]|\d{1,6}[.)]) \[ \] \S")
_FIELDS_CAPTION = re.compile(
    r"(?>\W*+(?:priority|due|deadlines?|dates?|meta|metadata|data|details|fields|schedule|scheduling|timing|timeline"
    r"|urgency|urgent|when|who|how|status|routing|assignment|assignee|owner|logistics|admin|info|information|header"
    r"|properties|tracking|task|message|request|from|to|and|by)\b)++\W*+",
    re.I,
)
_HOW_TO = re.compile(r"\W*+(?:how to (?:add|use|write|send|leave)\b|(?:\w+ )?(?:format|template|legend)\W*+$)", re.I)
_FIRST_PART = re.compile(r"\W*+(?:background|context|problem|goal|objective|request|description|purpose)\W*+", re.I)


def read(source: Source) -> list[Draft] | None:
    lines = source.lines
    passages = openings.passages(lines)
    opened = sum(passage.fields is not None for passage in passages)
    if not opened:
        passages = [piece for passage in passages for piece in _cut_at_banners(passage)]
    headed = {
        passage.start: found
        for passage in passages
        if passage.fields is None and (found := headings.entry(passage, source, among_entries=opened > 0))
    }
    drafts: list[Draft] = []
    loose: list[Passage] = []
    index, has_boxes = 0, False
    while index < len(passages):
        passage = passages[index]
        if passage.fields is not None:
            before = _described_in(loose, passage, lines, alone=opened == 1)
            level = passage.level if before or _is_caption(passage, lines) else None
            after = (
                _run(passages, index + 1, level, headed) if level and (opened == 1 or _is_titled(before, level)) else []
            )
            del loose[len(loose) - len(before) :]
            made = _gathered(before, passage, after, lines) if before or after else [*_entries(passage, loose, lines)]
        elif passage.level and passage.start in headed:
            after = _run(passages, index + 1, passage.level + 1, headed)
            draft, body = headed[passage.start]
            made = [draft, *_set_body(draft, body + lines[passage.end : (after or [passage])[-1].end], framed=True)]
        else:
            loose.append(passage)
            has_boxes = has_boxes or any(_CHECKBOX.match(line.text) and not line.quoted for line in passage.body)
            index += 1
            continue
        # Above an entry with no text of its own, an introduction may be that text.
        has_text = bool(made[0].body) or "body" in words.named(made[0].fields)
        strays = _strays(loose, source, first=not drafts)
        drafts += [*(replace(each, introduction=each.introduction and has_text) for each in strays), *made]
        loose, index = [], index + 1 + len(after)
    if not drafts:
        return [] if _is_empty_inbox(lines) else None
    if has_boxes and not opened and not any("from" in words.named(draft.fields) for draft in drafts):
        return None  # It is a task list with dated remarks in it.
    return drafts + _strays(loose, source, first=False)


def _run(passages: list[Passage], start: int, level: int, headed: Container[int]) -> list[Passage]:
    """The passages from `start` on that are no entries, and whose headings are at `level` or deeper."""
    end = start
    while end < len(passages) and passages[end].fields is None and passages[end].start not in headed:
        if (passages[end].level or 0) < level:
            break
        end += 1
    return passages[start:end]


def _title(passage: Passage, lines: list[Line]) -> str:
    heading = lines[passage.start].heading if passage.level else None
    return heading[1] if heading else ""


def _is_caption(passage: Passage, lines: list[Line]) -> bool:
    """Whether its heading only announces fields, as `Priority/Due` does."""
    return _FIELDS_CAPTION.fullmatch(_title(passage, lines)) is not None


def _is_titled(before: list[Passage], level: int) -> bool:
    return bool(before) and (before[0].level or level) < level


def _described_in(loose: list[Passage], entry: Passage, lines: list[Line], *, alone: bool) -> list[Passage]:
    """The passages just above an entry that are its text, where its fields close it instead of opening it."""
    start = len(loose)
    while start and not _is_section(_title(loose[start - 1], lines)):
        start -= 1
        if loose[start].level and (loose[start].level or 0) < (entry.level or (2 if alone else 7)):
            break
    above = [passage for passage in loose[start:] if passage.level or has_prose(passage.body)]
    if not above or entry.problem:
        return []
    titled, bare = "subject" in words.named(entry.fields or []), not has_prose(entry.body)
    described = sum(has_prose(passage.body) for passage in above)
    headed = ("subject", _title(entry, lines)) in (entry.fields or [])
    in_parts = any(_FIRST_PART.fullmatch(_title(passage, lines)) for passage in above)
    if _is_caption(entry, lines):
        closes = bare or (headed and (in_parts or described > 1))
    elif entry.level is None:
        closes = bare and described > 0 and (alone or not titled)
    else:
        closes = alone and headed and (in_parts or (bare and described > 1))
    return loose[loose.index(above[0], start) :] if closes else []


def _is_section(title: str) -> bool:
    return bool(words.section_status(title) or INBOX_TITLE.fullmatch(title) or title.startswith("@"))


def _gathered(before: list[Passage], entry: Passage, after: list[Passage], lines: list[Line]) -> list[Draft]:
    """One message from the passages round its fields."""
    caption, first = _title(entry, lines), (before or [entry])[0]
    given = [pair for pair in entry.fields or [] if pair != ("subject", caption)]
    above = lines[first.start : entry.start]
    heading = [lines[entry.start]] if caption and (has_prose(entry.body) or not _is_caption(entry, lines)) else []
    below = [*heading, *entry.body, *lines[entry.end : (after or [entry])[-1].end]]
    if "subject" not in words.named(given):
        if _is_titled(before, entry.level or 7) and not _FIRST_PART.fullmatch(_title(first, lines)):
            subject, marks = titles.take_marks(_title(first, lines))
            given += [*(titles.address(subject, marked=False) or [("subject", subject)]), *marks]
            above = above[1:]
        elif opening := next((line for line in above + below if has_prose([line]) and not line.heading), None):
            given.append(("subject", clip(opening.text.strip("-*> "), 120)))
    draft = Draft(first.start + 1, given + entry.inherited)
    if not any(has_prose(passage.body) for passage in before + after):
        draft.plain = _at_face_value(entry, entry.body)
    return [draft, *_set_body(draft, above + below)]


def _entries(passage: Passage, loose: list[Passage], lines: list[Line]) -> Iterator[Draft]:
    """The entry, or each of those that it holds between banners."""
    top = passage.start
    while loose and not passage.level and top > loose[-1].start + 1 and fields.is_field(lines[top - 1]):
        top -= 1
    banner = next((line.banner for line in reversed(lines[max(0, top - 2) : top]) if line.text), None)
    if not banner:
        draft = Draft(passage.start + 1, (passage.fields or []) + passage.inherited, problem=passage.problem)
        left = _set_body(draft, [*passage.body])
        headings.glean(draft, _title(passage, lines))
        yield from (draft, *left)
        return
    if loose:
        loose[-1].body = [line for line in loose[-1].body if line.number <= top and line.banner != banner]
    for piece, title in _between_banners(passage, banner, lines):
        draft = Draft(piece.start + 1, (piece.fields or []) + piece.inherited, problem=piece.problem)
        left = _set_body(draft, [*piece.body])
        draft.refine()
        left += _unframe(draft, piece.body, title)
        if piece.start == passage.start:
            draft.remarks += fields.read_block(lines[top : passage.start], 0, expected=True)[0]
            draft.former = _at_face_value(passage, passage.body) if piece.body != passage.body else None
        for words_above in (title, _title(piece, lines)):
            headings.glean(draft, words_above)
        yield from (draft, *left)


def _between_banners(passage: Passage, banner: str, lines: list[Line]) -> Iterator[tuple[Passage, str]]:
    piece, body, index = replace(passage, body=[]), passage.body, 0
    while index < len(body):
        line, index = body[index], index + 1
        if line.banner and not headings.is_closing(line.banner, banner) and not openings.FORWARDED.fullmatch(line.text):
            start = index + (index < len(body) and not body[index].text)
            found, end = fields.read_block(body, start, expected=True)
            if start >= len(body) and passage.end < len(lines) and not lines[passage.end].heading:
                break  # It stands above the next passage.
            if openings.is_mail(found) and len(words.named(found)) > 1:
                yield piece, banner
                piece = Passage(body[start].number - 1, passage.end, found, inherited=passage.inherited)
                banner, index = line.banner, end
                continue
        piece.body.append(line)
    yield piece, banner


def _cut_at_banners(passage: Passage) -> Iterator[Passage]:
    """A banner can also be a message's heading, as in `=== bob → li, 2027-01-12 ===`."""
    piece = replace(passage, body=[])
    for line in passage.body:
        if line.banner and "from" in words.named(titles.parts(line.banner)):
            yield replace(piece, end=line.number - 1)
            piece = Passage(line.number - 1, passage.end, level=7, inherited=passage.inherited)
        else:
            piece.body.append(line)
    yield piece


def _unframe(draft: Draft, body: list[Line], opener: str) -> list[Draft]:
    """Leave out the closing banner."""
    last = next((at for at in reversed(range(len(body))) if has_prose([body[at]])), None)
    closed = last is not None and headings.is_closing(body[last].banner or "", opener)
    return _set_body(draft, body[:last]) if closed else []


def _at_face_value(passage: Passage, body: list[Line]) -> Draft:
    draft = Draft(passage.start + 1, (passage.fields or []) + passage.inherited)
    _set_body(draft, [*body])
    return draft


def _set_body(draft: Draft, body: list[Line], *, framed: bool = False) -> list[Draft]:
    """Leave out what stands between entries, and take a last line such as `Status: DONE` for the status.

    Returns a report of each heading that is left out.
    """
    left = []
    while body:
        last = body[-1]
        status = last.text.rpartition(":")[2] if words.field_of(last.text.partition(":")[0]) == "status" else None
        if status is None and words.squeeze(last.text) == "done" and "DONE" in last.text:
            # After a colon it is what somebody is asked to write.
            status = None if any(line.text.endswith(":") for line in body[-3:-1]) else "done"
        if status and not last.quoted and words.is_status(status) and last.text.count(":") < 2:
            draft.fields.append(("status", status.strip("*_ ")))
        elif last.heading and len(body) > 1 and any(line.is_rule for line in body[-3:-1]):
            left += [] if _is_section(last.heading[1]) else [stray_text(last, introduction=True)]
        elif has_prose([last]) and not (framed and last.banner and headings.is_closing(last.banner)):
            break
        body.pop()
    draft.body = _text(body)
    return left


def _text(body: list[Line]) -> str:
    first = next((at for at, line in enumerate(body) if has_prose([line])), 0)
    return "\n".join(line.text for line in body[first:])


def _strays(loose: list[Passage], source: Source, *, first: bool) -> list[Draft]:
    """Reports of the passages that belong to no entry. With `first`, they stand above all entries."""
    lines, found = source.lines, []
    for passage in loose:
        title = _title(passage, lines)
        text = [line for line in passage.body if has_prose([line]) and not _says_nothing(line)]
        opens_file = first and ((passage.level or 1) == 1 or _is_section(title))
        if first and (boxes := [line for line in text if not line.quoted and _CHECKBOX.match(line.text)]):
            found.append(stray_text(boxes[0]))
        elif opens_file:
            if text and not (_is_section(title) or (title and source.is_for_mail)):
                found.append(stray_text(text[0], introduction=True))
        elif text:
            found.append(stray_text(lines[passage.start], introduction=first or bool(_HOW_TO.match(title))))
        elif passage.level and not _is_section(title) and not _heads_others(passage, lines):
            found.append(stray_text(lines[passage.start], introduction=True))
    return found


def _says_nothing(line: Line) -> bool:
    return bool(_EMPTY_NOTICE.fullmatch(line.text.strip("_")) or (line.banner and headings.is_framing(line.banner)))


def _heads_others(passage: Passage, lines: list[Line]) -> bool:
    below = lines[passage.end].heading if passage.end < len(lines) else (0, "")
    return below is None or below[0] > (passage.level or 0) or any(map(_says_nothing, passage.body))


def _is_empty_inbox(lines: list[Line]) -> bool:
    written = [line for line in lines if line.text and not line.quoted and not line.is_rule]
    title = written[0].heading if written else None
    if title is None or not INBOX_TITLE.fullmatch(title[1]):
        return False
    return all(words.section_status(line.text) or _EMPTY_NOTICE.fullmatch(line.text) for line in written[1:])
