"""Other people's text as HTML. Nothing in it may run, load or pass for part of the console."""

import functools
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARKDOWN_CHARS = 30_000
_MAX_GROWTH = 40
_TAGS = {"p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li", "h3", "h4"}
_TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def markdown(text: str) -> Markup:
    """Parsing is slow, so what follows the first pages of a very long text is shown as it was written."""
    if len(text) <= _MARKDOWN_CHARS:
        return _rendered(text)
    cut = text.rfind("\n", 0, _MARKDOWN_CHARS) + 1
    return _rendered(text[:cut]) + _as_written(text[cut:])


def advice(text: str) -> Markup:
    """One of the hub's sentences, in which commands and fields stand between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def unmarked(preview: str) -> str:
    """A line of Markdown without its most common marks."""
    return re.sub(r"\*\*|`+|(?<!\S)#+ ", "", preview)


def printed(output: str) -> str:
    """What a process printed, without its colours and cursor movements."""
    return _TERMINAL_CODES.sub("", re.sub(r"\r\n?", "\n", output))


class _Overgrown(Exception):
    pass


class _Blocks(list["Token"]):
    """Stops the parser part way: it pads each short row of a table, so a few lines can make millions of cells."""

    def __init__(self, most: int) -> None:
        self._most = most

    def append(self, token: "Token") -> None:
        if len(self) >= self._most:
            raise _Overgrown
        super().append(token)


@functools.lru_cache(maxsize=128)
def _rendered(text: str) -> Markup:
    """Text that would grow out of proportion is shown as it was written."""
    with suppress(_Overgrown):
        html = _sanitised(_parser().renderer.render(_parsed(text), _parser().options, {}))
        if len(html.encode()) < _MAX_GROWTH * len(text) or not html:
            return Markup(html)
    return _as_written(text)


def _as_written(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text)


def _parsed(text: str) -> list["Token"]:
    from markdown_it.rules_core import StateCore

    state = StateCore(text, _parser(), {})
    state.tokens = _Blocks(len(text) + 1000)
    _parser().core.process(state)
    # Each use of a reference repeats its address and title.
    spans = (span for block in state.tokens for span in block.children or ())
    if sum(len(str(value)) for span in spans for value in span.attrs.values()) > _MAX_GROWTH * len(text):
        raise _Overgrown
    return state.tokens


def _sanitised(html: str) -> str:
    import nh3

    return nh3.clean(
        html,
        tags=_TAGS | _TABLE_TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        url_schemes={"http", "https", "mailto"},
        url_relative="deny",
        link_rel="noopener noreferrer nofollow",
    )


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": 20})
    parser.enable(["table", "strikethrough"])
    parser.add_render_rule("image", _image_as_link)
    parser.add_render_rule("heading_open", _minor_heading)
    parser.add_render_rule("heading_close", _minor_heading)
    return parser


def _image_as_link(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    image = tokens[index]
    return str(Markup('<a href="{}">[image: {}]</a>').format(image.attrGet("src"), image.content or "not loaded"))


def _minor_heading(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    heading = tokens[index]
    return f"<{'/' if heading.nesting < 0 else ''}{'h3' if heading.tag in ('h1', 'h2') else 'h4'}>"
