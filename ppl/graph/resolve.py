"""Inlining deterministic nodes into their readers, so that algebra sees through them.

Where a reference reads cells that several plates define, its reader is split by the plate that it
reads. A node stays stored if it is recursive, large, or would otherwise be computed many times.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from ppl.expr.bounds import Bounds
from ppl.expr.nodes import (
    COSTLY,
    LOOPS,
    RANDOM,
    Cell,
    Constant,
    Data,
    Expr,
    Loop,
    Nested,
    Pick,
    column,
    values_of,
)
from ppl.expr.ragged import NO_ROWS, group, is_uniform, split_by
from ppl.expr.sets import distinct
from ppl.expr.simplify import loop, op
from ppl.expr.walk import body_size, cells_in, nodes, rebuild, rewrite, take
from ppl.graph.definitions import Definitions
from ppl.graph.dependence import needs_first
from ppl.graph.guards import guarded
from ppl.graph.plates import Applied, Definition, Factor, Stored

MOST_PARTS = 6  # into which one plate or loop is split
LARGEST_INLINED = 150  # nodes
Parts = list[tuple[np.ndarray, Expr]]  # rows, and the expression on them


@dataclass(frozen=True)
class _Place:
    """Where an expression stands."""

    may_split: bool = True
    repeated: bool = False  # its rows are evaluated many times each
    in_loop: bool = False


class Resolver:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions, self.memory = definitions, definitions.memory
        self.pieces: list[Definition] = []  # the definitions, with others inlined in them
        self._inlinable = np.zeros(1, bool)  # by piece; the last entry serves piece -1
        self._piece = self._row = np.zeros(0, np.int32)  # by cell
        self._done = 0

    def catch_up(self) -> None:
        """Resolve the definitions that are new."""
        if more := len(self.memory.values) - len(self._piece):
            extra = np.broadcast_to(np.int32(-1), more)
            self._piece, self._row = np.append(self._piece, extra), np.append(self._row, extra)
        new, self._done = self.definitions.plates[self._done :], len(self.definitions.plates)
        if not new:
            return
        source = np.full(len(self._piece), -1, np.int32)
        for k, plate in enumerate(new):
            source[plate.cells] = k
        for k in needs_first(range(len(new)), lambda k: _labels_of(source, cells_read(new[k]))):
            self._resolve(new[k], source, k)

    def _resolve(self, plate: Definition, source: np.ndarray, number: int) -> None:
        if isinstance(plate, Applied):
            self._add(plate, inlinable=False)
            return
        for rows, expr in self._sharpened(plate.expr, plate.size):
            cells = plate.cells[rows]
            if isinstance(expr, Constant):
                self.memory.fix(cells, column(values_of(expr), len(cells)))
                continue
            piece = replace(plate, cells=cells, expr=expr)
            is_recursive = any((source[read] == number).any() for read in cells_read(piece))
            is_small = len(nodes(expr, deep=True)) <= LARGEST_INLINED
            if not is_recursive:
                bounds = Bounds(self.memory)
                interval = bounds.of(expr)
                self.memory.lower[cells], self.memory.upper[cells] = interval.lower, interval.upper
                self.memory.whole[cells] = bounds.is_always_whole(expr)
            self._add(
                piece, plate.inlinable and is_small and not (is_recursive or expr.has(RANDOM))
            )

    def _add(self, piece: Definition, inlinable: bool) -> None:
        rows, cells = piece.writes()
        self._piece[cells], self._row[cells] = len(self.pieces), rows
        self._inlinable = np.insert(self._inlinable, len(self.pieces), inlinable)
        self.pieces.append(piece)

    def factor(self, factor: Factor) -> list[Factor]:
        self.catch_up()
        parts = self._sharpened(factor.expr, factor.size)
        return [Factor(factor.nodes[rows], expr, factor.span) for rows, expr in parts]

    def stored(self, plate: Stored) -> list[Stored]:
        """Resolve a plate that is not one of the definitions, such as a draw."""
        self.catch_up()
        parts = self._sharpened(plate.expr, plate.size)
        return [replace(plate, cells=plate.cells[rows], expr=expr) for rows, expr in parts]

    def whole(self, expr: Expr, size: int) -> Expr:
        """Resolve an expression without splitting its rows."""
        self.catch_up()
        return Bounds(self.memory).sharpen(self._parts(expr, size, _Place(may_split=False))[0][1])

    def needed_by(self, cells: list[np.ndarray], given: np.ndarray = NO_ROWS) -> list[Definition]:
        """The pieces that compute these cells, and those that they need, short of `given` cells."""
        self.catch_up()
        piece = self._piece.copy()
        piece[given] = -1

        def needs(k: int) -> list[int]:
            return _labels_of(piece, cells_read(self.pieces[k]))

        return [self.pieces[k] for k in needs_first(_labels_of(piece, cells), needs)]

    def _sharpened(self, expr: Expr, size: int) -> Parts:
        bounds, parts = Bounds(self.memory), self._parts(expr, size, _Place())
        return [(rows, bounds.sharpen(guarded(part, bounds))) for rows, part in parts]

    def _parts(self, expr: Expr, size: int, place: _Place) -> Parts:
        sources = self._sources(expr, size, place)
        mixed = [source for source in sources.values() if not is_uniform(source)]
        if mixed and place.may_split:
            first, pattern = group(*mixed)
            if len(first) <= MOST_PARTS:
                whole = replace(place, may_split=False)
                return [
                    (rows, self._parts(take(expr, rows), len(rows), whole)[0][1])
                    for _, rows in split_by(pattern)
                ]
        single = {site: int(s.flat[0]) for site, s in sources.items() if is_uniform(s)}
        return [(np.arange(size), self._inline(expr, size, single, place))]

    def _sources(self, expr: Expr, size: int, place: _Place) -> dict[Expr, np.ndarray]:
        """For each reference and row, the piece to inline there, or -1."""
        sources: dict[Expr, np.ndarray] = {}
        for site in nodes(expr):
            if isinstance(site, Cell):
                piece = self._piece[site.addresses]
                if self._inlinable[piece].any():
                    sources[site] = np.where(self._inlinable[piece], piece, -1)
        present = {site: _labels_of(source, [...]) for site, source in sources.items()}
        readers = Counter(k for pieces in present.values() for k in pieces)
        for site, pieces in present.items():
            for k in pieces:
                piece = self.pieces[k]
                assert isinstance(piece, Stored) and isinstance(site, Cell)
                repeats_a_sum = piece.expr.has(LOOPS) and (
                    place.repeated or readers[k] > 1 or _has_repeats(site, sources[site] == k, size)
                )
                if repeats_a_sum or (piece.expr.has(COSTLY) and (place.in_loop or readers[k] > 2)):
                    sources[site] = np.where(sources[site] == k, -1, sources[site])
        return sources

    def _inline(self, expr: Expr, size: int, sources: dict[Expr, int], place: _Place) -> Expr:
        done: dict[Expr, Expr] = {}
        for node in nodes(expr):
            match node:
                case Cell(addresses) if sources.get(node, -1) >= 0:
                    piece = self.pieces[sources[node]]
                    assert isinstance(piece, Stored)
                    row = take(piece.expr, np.atleast_1d(self._row[addresses]))
                    if not addresses.ndim:  # a random index keeps its rows, even if they are alike
                        row = take(row, np.zeros(size, np.int64))
                    done[node] = self._known_as_data(row)
                case Cell(addresses) if self.memory.known[addresses].all():
                    done[node] = Data(self.memory.values[addresses])
                case Loop(combine):
                    done[node] = reduce(partial(op, combine), self._loops(node, place))
                case Pick(index):
                    inner = _Place(may_split=False, repeated=True, in_loop=place.in_loop)
                    ((_, body),) = self._parts(*_reached(node), inner)
                    done[node] = rebuild(node, [done[index]], body)
                case _:
                    done[node] = rebuild(node, [done[arg] for arg in node.args])
        return done[expr]

    def _loops(self, node: Loop, place: _Place) -> list[Expr]:
        """The loop over each part of its body."""
        whole, size = _reached(node)
        inner = _Place(True, place.repeated or node.count.sum() > size, in_loop=True)
        loops, parts = [], self._parts(whole, size, inner)
        if len(parts) == 1 and node.start.max() <= size:
            return [loop(node.combine, node.start, node.count, parts[0][1])]
        for rows, body in parts:
            before = np.bincount(rows + 1, minlength=size + 1).cumsum()  # of the part's rows
            start, stop = (
                before.take(end, mode="clip") for end in (node.start, node.start + node.count)
            )
            # A split may leave one term in each row, which then shares work with the other parts.
            is_single = len(parts) > 1 and (stop - start == 1).all()
            loops.append(
                take(body, start) if is_single else loop(node.combine, start, stop - start, body)
            )
        return loops

    def _known_as_data(self, expr: Expr) -> Expr:
        return rewrite(expr, lambda e: self.memory.leaf(e.addresses) if isinstance(e, Cell) else e)


def _has_repeats(site: Cell, among: np.ndarray, size: int) -> bool:
    """Whether two of the masked rows read one cell."""
    addresses = column(site.addresses, size)[column(among, size)]
    return len(group(addresses)[0]) < len(addresses)


def _reached(node: Nested) -> tuple[Expr, int]:
    """The body up to the last row that the node reads, and the number of its rows."""
    size = body_size(node)
    return take(node.body, np.arange(size)), size


def cells_read(plate: Definition | Factor) -> list[np.ndarray]:
    if isinstance(plate, Applied):
        return [plate.inputs.items]
    return [cell.addresses for cell in cells_in(plate.expr)]


def _labels_of(labels: np.ndarray, cells: list) -> list[int]:
    """The labels, other than -1, that these cells bear."""
    found: set[int] = set()
    for some in cells:
        borne = labels[some].ravel()
        if borne.size > 64:
            borne = borne[:1] if is_uniform(borne) else distinct(borne)
        found.update(borne.tolist())
    return sorted(found - {-1})
