"""Everything that commands print. Mail is other people's text, so none of it reaches a terminal unescaped."""

import codecs
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import msgspec

from postbell.wire.base import Page

_JSON = "postbell.json"
_NARROWEST_COLUMN = 24

# C0 but for tab and newline, DEL, C1, the line separators, and the marks that reorder text.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"

_COLORS = {
    **dict.fromkeys(("done", "succeeded", "completed", "ok"), "green"),
    **dict.fromkeys(("claimed", "running"), "cyan"),
    **dict.fromkeys(("blocked", "high", "queued", "paused", "limited"), "yellow"),
    **dict.fromkeys(("failed", "denied", "urgent", "lost", "died", "timed_out", "unreachable"), "red"),
}


def note_json(ctx: click.Context, _parameter: click.Parameter, given: bool) -> None:
    if given:
        ctx.meta[_JSON] = True


def wants_json() -> bool:
    ctx = click.get_current_context(silent=True)
    return ctx is not None and _JSON in ctx.meta


def emit(answer: object, text: str | Callable[[], object]) -> None:
    """A command's result: `answer` under --json, else a sentence, or whatever the function prints."""
    if wants_json():
        print_json(answer)
    elif isinstance(text, str):
        say(text)
    else:
        text()


def emit_page(page: Page[Any], text: Callable[[], object]) -> None:
    """A list, and how to get the rest of one that has been cut."""
    emit(page, text)
    if page.next:
        hint(f"There are more. Add --cursor {page.next} for the next page, or raise --limit.")


def print_json(answer: object) -> None:
    encoded = msgspec.json.encode(answer)
    if sys.stdout.isatty():
        encoded = msgspec.json.format(encoded)
    click.echo(re.sub(_CONTROL, lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()).encode())


def stream(chunks: Iterable[bytes]) -> None:
    """A pipe gets the bytes as they were written. A terminal must not obey them."""
    for piece in map(safe, codecs.iterdecode(chunks, "utf-8", "replace")) if sys.stdout.isatty() else chunks:
        click.echo(piece, nl=False)


def safe(text: str) -> str:
    """Text with its control characters spelled out, so that they are seen and not obeyed."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Safe text that cannot pass for another row or field."""
    return safe(text).replace("\n", " ").replace("\t", " ")


def say(text: str = "", *, err: bool = False, color: str | None = None, bold: bool = False) -> None:
    click.echo(_paint(safe(text), color, bold=bold), err=err)


def warn(text: str) -> None:
    say(f"Warning: {text}", err=True, color="yellow")


def hint(text: str) -> None:
    """A remark beside the result. It goes to stderr, so a pipe gets the result alone."""
    if not wants_json():
        click.echo(_paint(safe(text), dim=True), err=True)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def fields(pairs: Iterable[tuple[str, object]], *, indent: int = 0) -> None:
    """Labels and values, aligned. Pairs whose value is None or empty are left out."""
    shown = [(label, safe(str(value))) for label, value in pairs if value not in (None, "")]
    width = indent + max((len(label) for label, _ in shown), default=0) + 2
    for label, value in shown:
        margin = _paint((" " * indent + label).ljust(width), dim=True)
        click.echo(margin + _paint(value.replace("\n", "\n" + " " * width), _COLORS.get(value)))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "", flex: int | None = -1) -> None:
    """Aligned columns, without those that are blank throughout. On a terminal, column `flex` is cut to fit."""
    cells = [["" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        if empty:
            say(empty)
        return
    lines = [[heading.upper() for heading in headings], *cells]
    columns = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    widths = {index: max(_width(line[index]) for line in lines) for index in columns}
    if flex is not None and (flex := flex % len(headings)) in widths and (room := _terminal_width()):
        excess = sum(widths.values()) + 2 * (len(columns) - 1) - room
        widths[flex] = min(widths[flex], max(widths[flex] - excess, _NARROWEST_COLUMN))
    shown = []
    for line in lines:
        painted = []
        for index in columns:
            cell = _cut(line[index], widths[index])
            padding = " " * (widths[index] - _width(cell))
            painted.append(_paint(cell, _COLORS.get(cell), dim=line is lines[0]) + padding)
        shown.append("  ".join(painted).rstrip())
    click.echo("\n".join(shown))


def _paint(text: str, color: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    if not text or not (color or bold or dim) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return click.style(text, fg=color, bold=bold or None, dim=dim or None)


def _terminal_width() -> int:
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns
    except (OSError, ValueError):
        return 0


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


def _cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[: width - 1]
    while _width(text) >= width:
        text = text[:-1]
    return text + "…"
