"""A model's graph of variables, with its plates, as SVG.

Each plate owns a range of columns, so plates never overlap; a variable's row is its generation.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from html import escape

from ppl.graph.dependence import needs_first
from ppl.graph.names import variables_read
from ppl.results.tables import printable
from ppl.syntax.tree import Statement

MOST_VARIABLES = 80
_MOST_WITH_COMPUTED = 24  # a larger graph shows only its stochastic variables
_ROW, _HEIGHT, _LETTER, _GAP = 84, 30, 7.5, 14  # pixels
Plate = tuple[str, ...]  # its loops, outermost first


def parents_of(statements: Sequence[Statement]) -> dict[str, list[str]]:
    """For each variable that the statements define, those among them that it reads."""
    parents: dict[str, dict[str, None]] = {statement.name: {} for statement in statements}
    for statement in statements:
        read = (use.name for use in variables_read(statement))
        parents[statement.name] |= dict.fromkeys(name for name in read if name in parents)
    return {name: list(own) for name, own in parents.items()}


@dataclass
class _Vertex:
    plate: Plate
    kind: str
    row: int = 0
    x: float = 0.0
    children: list[_Vertex] = field(default_factory=list)

    @property
    def pull(self) -> float:
        """Ordering a row by where its children stand leaves few arrows crossing."""
        return sum(child.x for child in self.children) / max(1, len(self.children))

    @property
    def y(self) -> float:
        return self.row * _ROW


def diagram(statements: Sequence[Statement], observed: Collection[str]) -> str | None:
    """None for a model with too many variables to draw."""
    parents, vertices = parents_of(statements), {}
    stochastic = {statement.name for statement in statements if statement.stochastic}
    for statement in sorted(statements, key=lambda statement: len(statement.loops)):
        name, loops = statement.name, statement.loops
        kind = "observed" if name in observed else "unknown" if name in stochastic else "computed"
        vertices[name] = _Vertex(tuple(f"{o.counter} in {o.values.span.text}" for o in loops), kind)
    if len(stochastic) > MOST_VARIABLES:
        return None
    if len(vertices) > _MOST_WITH_COMPUTED and stochastic:
        vertices = {name: vertex for name, vertex in vertices.items() if name in stochastic}
        parents = {name: _stochastic_parents(name, parents, stochastic) for name in vertices}
    _set_rows(vertices, parents)
    plates: list[str] = []
    width, top, bottom = _arrange(vertices, (), 0, plates)
    arrows = [_arrow(vertices[p], vertices[name], name) for name in vertices for p in parents[name]]
    size = f"{width + 2 * _GAP:.0f}", f"{bottom - top:.0f}"
    return (
        f'<svg role="img" aria-label="The graph of the model" width="{size[0]}" '
        f'viewBox="{-_GAP} {top:.0f} {" ".join(size)}"><defs><marker id="head" viewBox="0 0 8 8" '
        'refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">'
        '<path d="M0 0L8 4L0 8z"/></marker></defs>'
        + "".join([*reversed(plates), *arrows, *(_shape(*item) for item in vertices.items())])
        + "</svg>"
    )


def _stochastic_parents(
    name: str, parents: dict[str, list[str]], stochastic: set[str]
) -> list[str]:
    reached = needs_first(
        parents[name], lambda other: () if other in stochastic else parents[other]
    )
    return [other for other in reached if other in stochastic]


def _set_rows(vertices: dict[str, _Vertex], parents: dict[str, list[str]]) -> None:
    """Each variable sits just above its highest child, where no cycle forbids."""
    order = needs_first(vertices, parents.__getitem__)
    rank = {name: k for k, name in enumerate(order)}
    for name in order:
        for parent in (parent for parent in parents[name] if rank[parent] < rank[name]):
            vertices[name].row = max(vertices[name].row, vertices[parent].row + 1)
            vertices[parent].children.append(vertices[name])
    for name in reversed(order):
        if children := vertices[name].children:
            vertices[name].row = min(child.row for child in children) - 1


def _width(name: str) -> float:
    return max(44, _LETTER * len(printable(name)) + 24)


def _arrange(
    vertices: dict[str, _Vertex], plate: Plate, left: float, drawn: list[str]
) -> tuple[float, float, float]:
    """Place a plate's variables and then its inner plates. Returns its right, top and bottom."""
    inside = {n: v for n, v in vertices.items() if v.plate[: len(plate)] == plate}
    rows = defaultdict(list)
    for name, vertex in inside.items():
        if vertex.plate == plate:
            rows[vertex.row].append(name)
    widths = {row: sum(_width(name) + _GAP for name in names) for row, names in rows.items()}
    inner = [one for one in {v.plate[: len(plate) + 1]: 0 for v in inside.values()} if one != plate]
    taken = [vertex.row for vertex in inside.values() if vertex.plate != plate]
    # A row that passes an inner plate stays to the left of it. The others are centred over all.
    beside = {row for row in rows if taken and min(taken) <= row <= max(taken)}
    right = margin = left + _GAP + max((widths[row] for row in beside), default=0)
    edges = [row * _ROW + side * _HEIGHT / 2 for row in rows for side in (-1, 1)]
    for one in inner:
        right, *ends = _arrange(inside, one, right, drawn)
        right, edges = right + _GAP, edges + ends
    right = max(right, left + _GAP + max(widths.values(), default=0))
    for row in sorted(rows, reverse=True):
        x = (left + _GAP + (margin if row in beside else right) - widths[row]) / 2
        for name in sorted(rows[row], key=lambda name: inside[name].pull):
            inside[name].x, x = x + _width(name) / 2, x + _width(name) + _GAP
    top, bottom = min(edges, default=0) - 8, max(edges, default=0) + 20
    if plate:
        label = printable(plate[-1])
        right = max(right, left + _LETTER * len(label))
        drawn.append(
            f'<rect class="plate" x="{left:.0f}" y="{top:.0f}" width="{right - left:.0f}" '
            f'height="{bottom - top:.0f}" rx="6"/>'
            f'<text class="loop" x="{right - 6:.0f}" y="{bottom - 5:.0f}">{escape(label)}</text>'
        )
    return right, top, bottom


def _shape(name: str, vertex: _Vertex) -> str:
    width, radius = _width(name), 2 if vertex.kind == "computed" else _HEIGHT // 2
    return (
        f'<rect class="{vertex.kind}" x="{vertex.x - width / 2:.0f}" y="{vertex.y - _HEIGHT // 2}" '
        f'width="{width:.0f}" height="{_HEIGHT}" rx="{radius}"/>'
        f'<text x="{vertex.x:.0f}" y="{vertex.y + 4}">{escape(printable(name))}</text>'
    )


def _arrow(parent: _Vertex, child: _Vertex, name: str) -> str:
    """From edge to edge. One that passes other rows bows, so that it does not run through them."""
    if parent is child:
        x, y = child.x + _width(name) / 2 - 12, child.y - _HEIGHT / 2
        return f'<path class="arrow" d="M{x + 11:.0f} {y + 10:.0f}c22 -8 0 -34 -11 -10"/>'
    side = math.copysign(_HEIGHT / 2, child.y - parent.y)
    reach = _width(name) / 2 - 12
    x = child.x + max(-reach, min(reach, (parent.x - child.x) / 6))
    start, stop = parent.y + side, child.y - side
    bow = 0 if child.row - parent.row == 1 else 70 * (abs(x - parent.x) < 60)
    middle = f"{(parent.x + x) / 2 + math.copysign(bow, side):.0f} {(start + stop) / 2:.0f}"
    return f'<path class="arrow" d="M{parent.x:.0f} {start:.0f}Q{middle} {x:.0f} {stop:.0f}"/>'
