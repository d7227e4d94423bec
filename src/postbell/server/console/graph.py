"""The geometry of a goal's graph. A template draws it as SVG.

It flows down a grid of fixed width, so text keeps its size however many parts there are. An edge that passes a row
runs in the gutter between two columns, and so never under a box.
"""

import textwrap
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from statistics import fmean

from postbell.wire.plans import Goal, Part

MAX_PARTS = 400
WIDTH, HEIGHT = 164, 60

_COLUMNS = 6
_GUTTER, _GAP = 18, 38
_LINE_CHARS = 20


@dataclass(frozen=True)
class Edge:
    """It is `met` once the part that it leaves is done, and `broken` if that one stopped."""

    path: str
    state: str


@dataclass(frozen=True)
class Box:
    """`edges` are those that enter or leave it."""

    part: Part
    x: int
    y: int
    lines: list[str]
    edges: list[Edge] = field(default_factory=list)


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    boxes: list[Box]
    edges: list[Edge]


def graph(goal: Goal) -> Graph | None:
    """The place of a part depends only on what waits for what, so nothing jumps as states change."""
    if not 0 < len(goal.parts) <= MAX_PARTS:
        return None
    parts = {part.id: part for part in goal.parts}
    try:
        steps, before = _steps(parts, nested=True)
    except CycleError:  # A waiver can let a part wait for its own goal.
        steps, before = _steps(parts, nested=False)
    cells = _place(steps, before)
    left = min(column for _, column in cells.values())
    boxes = {
        id: Box(
            parts[id],
            _GUTTER + (column - left) * (WIDTH + _GUTTER),
            2 + row * (HEIGHT + _GAP),
            textwrap.wrap(parts[id].subject, _LINE_CHARS, max_lines=2, placeholder="…"),
        )
        for id, (row, column) in cells.items()
    }
    edges = []
    for id, box in boxes.items():
        for source in (boxes[each] for each in before[id]):
            edges.append(edge := Edge(_path(source, box), _edge_state(source.part)))
            source.edges.append(edge)
            box.edges.append(edge)
    width, height = max(box.x for box in boxes.values()), max(box.y for box in boxes.values())
    return Graph(width + WIDTH + _GUTTER, height + HEIGHT + 2, [*boxes.values()], edges)


def _steps(parts: dict[str, Part], *, nested: bool) -> tuple[list[list[str]], dict[str, list[str]]]:
    """The parts in steps, and what each directly follows. An edge that others imply is left out."""
    before = {id: [each for each in part.after if each in parts] for id, part in parts.items()}
    for id, part in parts.items():
        if nested and part.part_of in parts:
            before[part.part_of].append(id)
    sorter, position = TopologicalSorter(before), {id: number for number, id in enumerate(parts)}
    sorter.prepare()
    steps: list[list[str]] = []
    upstream: dict[str, set[str]] = {}
    while step := sorted(sorter.get_ready(), key=position.__getitem__):
        for id in step:
            implied = set[str]().union(*(upstream[each] for each in before[id]))
            upstream[id] = implied | {*before[id]}
            before[id] = [each for each in dict.fromkeys(before[id]) if each not in implied]
        sorter.done(*step)
        steps.append(step)
    return steps, before


def _place(steps: list[list[str]], before: dict[str, list[str]]) -> dict[str, tuple[int, int]]:
    """Each goes in the first row with room below what it follows, in the free column nearest to those."""
    cells: dict[str, tuple[int, int]] = {}
    free: dict[int, list[int]] = defaultdict(lambda: [*range(_COLUMNS)])
    for step in steps:
        first = (_COLUMNS - min(len(step), _COLUMNS)) // 2
        for id in sorted(step, key=lambda id: len(before[id])):
            row = 1 + max((cells[each][0] for each in before[id]), default=-1)
            while not free[row]:
                row += 1
            wanted = fmean(cells[each][1] for each in before[id]) if before[id] else None
            if wanted is None:
                column = next(each for each in free[row] if each >= first)
            else:
                column = min((abs(each - wanted), abs(each - _COLUMNS / 2), each) for each in free[row])[-1]
            free[row].remove(column)
            cells[id] = row, column
    return cells


def _path(source: Box, target: Box) -> str:
    x, y = source.x + WIDTH // 2, source.y + HEIGHT
    path = f"M{x} {y}"
    if target.y - y > _GAP:
        # Edges from different columns keep apart within a gutter.
        lane = _GUTTER // 2 + source.x // (WIDTH + _GUTTER) * 2 - _COLUMNS + 1
        gutter = target.x + lane + (WIDTH if source.x > target.x else -_GUTTER)
        path += f"{_bend(x, y, gutter)}V{target.y - _GAP}"
        x, y = gutter, target.y - _GAP
    return path + _bend(x, y, target.x + WIDTH // 2)


def _bend(x: int, y: int, to: int) -> str:
    return f"C{x} {y + _GAP * 2 // 3} {to} {y + _GAP // 3} {to} {y + _GAP}"


def _edge_state(source: Part) -> str:
    stopped = source.standing in ("failed", "cancelled", "held", "set aside")
    return "met" if source.state == "done" else "broken" if stopped else "open"
