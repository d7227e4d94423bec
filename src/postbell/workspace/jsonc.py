"""Editing a JSON settings file in place, so that its comments, order and layout stay as their owner left them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from postbell.workspace.edits import newline_of

_COMMENTS = re.compile(r"(?:\s*(?://[^\r\n]*(?:\r\n|\r|\n|\Z)|/\*.*?\*/))*", re.DOTALL)
_SPACE = re.compile(r"\s*")
_CLOSERS = {"{": "}", "[": "]"}
_DEEPEST = 100


@dataclass
class _Node:
    """`lead` is where the space before an entry begins, and `head` where its key or value does."""

    start: int
    end: int
    value: Any
    children: list["_Node"] = field(default_factory=list)
    key: str | None = None
    lead: int = 0
    head: int = 0
    comma: int | None = None


def put(text: str, path: Sequence[str], value: object) -> str:
    """Raises ValueError, here and below, if the text is not JSON or has something else on the path."""
    text = text if text.strip() else "{}\n"
    nodes = _walk(text, path)
    if len(nodes) > len(path):
        old = nodes[-1]
        if _same(old.value, value):
            return text
        return text[: old.start] + _dump(text, value, len(path)) + text[old.end :]
    key, *deeper = path[len(nodes) - 1 :]
    for name in reversed(deeper):
        value = {name: value}
    return _insert(text, nodes[-1], f"{json.dumps(key)}: {_dump(text, value, len(nodes))}", len(nodes))


def append(text: str, path: Sequence[str], value: object) -> str:
    """Add to the list at `path`, unless it is there."""
    if not text.strip() or len(nodes := _walk(text, path)) <= len(path):
        return put(text, path, [value])
    if not isinstance(nodes[-1].value, list):
        raise ValueError(f"`{'.'.join(path)}` is not a list")
    if any(_same(entry, value) for entry in nodes[-1].value):
        return text
    return _insert(text, nodes[-1], _dump(text, value, len(nodes)), len(nodes))


def remove(text: str, path: Sequence[str], entries: Callable[[Any], bool] | None = None) -> str:
    """Take out the key, or the chosen entries of its list, and whatever that leaves empty."""
    while text.strip() and len(nodes := _walk(text, path)) > len(path):
        if entries:
            listed = nodes[-1].children if isinstance(nodes[-1].value, list) else []
            if not (chosen := [child for child in listed if entries(child.value)]):
                break
            nodes.append(chosen[0])
        while len(nodes) > 2 and _goes_with_its_entry(text, nodes[-2], nodes[-3]):
            nodes.pop()
        text = _cut(text, nodes[-2], nodes[-1])
    return text


def _same(one: object, other: object) -> bool:
    """To Python, 1 equals true."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _goes_with_its_entry(text: str, node: _Node, parent: _Node) -> bool:
    """Not if its key is given twice: the earlier value would come into force."""
    alone = sum(sibling.key == node.key for sibling in parent.children) == 1
    return alone and len(node.children) == 1 and not _has_comment(text, node)


def _has_comment(text: str, parent: _Node) -> bool:
    only = parent.children[0]
    return "/" in text[parent.start : only.head] + text[only.end : parent.end]


def _walk(text: str, path: Sequence[str]) -> list[_Node]:
    """The root, and the nodes along as much of the path as exists."""
    nodes = [_parse(text, _skip(text, 0), 0)]
    if _skip(text, nodes[0].end) < len(text):
        raise json.JSONDecodeError("Extra data", text, nodes[0].end)
    for depth, key in enumerate(path):
        if not isinstance(nodes[-1].value, dict):
            raise ValueError(f"`{'.'.join(path[:depth])}` is not an object" if depth else "it is not an object")
        if not (matches := [child for child in nodes[-1].children if child.key == key]):
            break
        nodes.append(matches[-1])
    return nodes


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _skip(text: str, at: int) -> int:
    return _past(_SPACE, text, _past(_COMMENTS, text, at))


def _parse(text: str, start: int, depth: int) -> _Node:
    if (closer := _CLOSERS.get(text[start : start + 1])) is None:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise json.JSONDecodeError("Number too long", text, start) from None
        return _Node(start, end, value)
    if depth > _DEEPEST:
        raise json.JSONDecodeError("Nested too deeply", text, start)
    children: list[_Node] = []
    at = start + 1
    while not text.startswith(closer, head := _skip(text, at)):
        if children and children[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, head)
        key, value_at = None, head
        if closer == "}":
            name = _parse(text, head, depth + 1)
            if not isinstance(name.value, str) or not text.startswith(":", colon := _skip(text, name.end)):
                raise json.JSONDecodeError("Expecting a quoted name and ':'", text, head)
            key, value_at = name.value, _skip(text, colon + 1)
        child = _parse(text, value_at, depth + 1)
        child.key, child.lead, child.head, at = key, _past(_COMMENTS, text, at), head, child.end
        if text.startswith(",", comma := _skip(text, at)):
            child.comma, at = comma, comma + 1
        children.append(child)
    values = [child.value for child in children]
    keys = [child.key for child in children]
    return _Node(start, head + 1, dict(zip(keys, values, strict=True)) if closer == "}" else values, children)


def _indent(text: str) -> str:
    return found[1] if (found := re.search(r'(?m)^([ \t]+)"', text)) else "  "


def _margin(text: str, depth: int) -> str:
    return newline_of(text) + _indent(text) * depth


def _dump(text: str, value: object, depth: int) -> str:
    return json.dumps(value, indent=_indent(text)).replace("\n", _margin(text, depth))


def _insert(text: str, parent: _Node, entry: str, depth: int) -> str:
    if parent.children:
        at = parent.children[-1].end
        return f"{text[:at]},{_margin(text, depth)}{entry}{text[at:]}"
    at = parent.start + 1
    closing = _margin(text, depth - 1) if parent.end == at + 1 else ""
    return text[:at] + _margin(text, depth) + entry + closing + text[at:]


def _cut(text: str, parent: _Node, child: _Node) -> str:
    if len(parent.children) == 1 and not _has_comment(text, parent):
        return text[: parent.start + 1] + text[parent.end - 1 :]
    index = parent.children.index(child)
    comma = parent.children[index - 1].comma if index else child.comma
    spans = [(child.lead, child.end), *([] if comma is None else [(comma, comma + 1)])]
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text
