"""Other people's text as HTML. Nothing in it may run, load or pass for part of the console."""

import functools
import re
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MARKDOWN_CHARS = 30_000
_TAGS = {"p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li", "h3", "h4"}
_TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def markdown(text: str) -> Markup:
    """Parsing is slow, so what follows the first pages of a very long text is shown as it was written."""
    if len(text) <= _MARKDOWN_CHARS:
        return _rendered(text)
    cut = text.rfind("\n", 0, _MARKDOWN_CHARS) + 1
    return _rendered(text[:cut]) + Markup("<pre>{}</pre>").format(text[cut:])


def advice(text: str) -> Markup:
    """One of the hub's sentences, in which commands and fields stand between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def unmarked(preview: str) -> str:
    """A line of Markdown without its most common marks."""
    return re.sub(r"\*\*|`+|(?<!\S)#+ ", "", preview)


def printed(output: str) -> str:
    """What a process printed, without its colours and cursor movements."""
    return _TERMINAL_CODES.sub("", re.sub(r"\r\n?", "\n", output))


@functools.lru_cache(maxsize=128)
def _rendered(text: str) -> Markup:
    import nh3

    html = nh3.clean(
        _parser().render(text),
        tags=_TAGS | _TABLE_TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        url_schemes={"http", "https", "mailto"},
        url_relative="deny",
        link_rel="noopener noreferrer nofollow",
    )
    return Markup(html)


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
