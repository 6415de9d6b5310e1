"""Sufficient statistics: the log density that mentions some cells, as sum_k c_k f_k(x).

One pass over each factor adds its share of the coefficients c_k to a table, at a run-time address
where the index is random. Rows that have no such form are left over.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ppl.codegen import Run
from ppl.codegen.effects import Effect, Inside, Write
from ppl.errors import Span
from ppl.expr.nodes import (
    COSTLY,
    INFINITY,
    LOOPS,
    ONE,
    SYMBOLS,
    VARIES,
    ZERO,
    Cell,
    Constant,
    Data,
    Expr,
    Loop,
    Nested,
    Op,
    Outer,
    Pick,
    column,
    values_of,
)
from ppl.expr.ragged import NO_ROWS, Ragged, group, join, split_by
from ppl.expr.separate import CONSTANT, Basis, NotSeparable, X, separate
from ppl.expr.sets import distinct
from ppl.expr.simplify import loop, op
from ppl.expr.terms import weighted_terms
from ppl.expr.text import Text, constant_text, spell, text_of
from ppl.expr.walk import nodes, reach, rows_reading, substitute, take, taker, touches
from ppl.graph.dependence import colours_of
from ppl.graph.plates import Factor
from ppl.plan.sites import Sites
from ppl.plan.target import Target

LOWER, UPPER = "pmax", "pmin"  # bounds are gathered like coefficients, by these operations
MOST_PATTERNS, MOST_COLOURS = 8, 6
LONG_SUM = 8  # rows
Key = Basis | str


@dataclass
class Share:
    """What some rows of a factor add to the coefficients of the cell that `site` reads."""

    size: int
    site: Cell | Pick
    span: Span
    terms: dict[Key, Expr] = field(default_factory=dict)

    @property
    def addresses(self) -> np.ndarray:
        cell = self.site.body if isinstance(self.site, Pick) else self.site
        assert isinstance(cell, Cell)
        return cell.addresses


class Statistics:
    """A row in which two of the cells meet in one term is left over."""

    def __init__(self, target: Target, cells: np.ndarray) -> None:
        self.target, self.cells = target, cells
        memory, dependence = target.memory, target.dependence
        self._is_target = memory.mask(cells)
        self._positive = bool((memory.lower[cells] >= 0).all())
        below = dependence.below(cells)
        stored = below[below < target.first_factor]
        tainted = memory.mask(dependence.outputs.take(stored).items) & ~self._is_target
        self.shares: list[Share] = []
        self.obstacles: list[Span] = []
        left = [NO_ROWS]
        for factor, rows in dependence.by_plate(below[len(stored) :]):
            assert isinstance(factor, Factor)
            instances = dependence.first[dependence.plates.index(factor)] + rows
            part = factor.take(rows)
            is_direct = ~rows_reading(part.expr, part.size, tainted)
            try:
                direct = part.take(np.flatnonzero(is_direct))
                self.shares += (
                    [*self._of_rows(direct.size, direct.expr, ONE, False, factor.span)]
                    if direct.size
                    else []
                )
            except NotSeparable:
                is_direct[:] = False
            if not is_direct.all():
                left.append(instances[~is_direct])
                self.obstacles.append(factor.span)
        #: The instances of factors that are left over.
        self.remainder = join(left)

    @property
    def bases(self) -> set[Basis]:
        return {key for share in self.shares for key in share.terms if isinstance(key, Basis)}

    @property
    def has_bounds(self) -> bool:
        return any(isinstance(key, str) for share in self.shares for key in share.terms)

    def _sites(self, *exprs: Expr) -> list[Expr]:
        leaves = (node for node in nodes(*exprs) if isinstance(node, Cell | Nested))
        return [leaf for leaf in leaves if touches(getattr(leaf, "body", leaf), self._is_target)]

    def _of_rows(
        self, size: int, expr: Expr, scale: Expr, masked: bool, span: Span
    ) -> Iterator[Share]:
        """Split the rows by which references hit a target, and which of those meet."""
        direct = [column(s.addresses, size) for s in self._sites(expr) if isinstance(s, Cell)]
        hits = [self._is_target[addresses] for addresses in direct]
        pairs = combinations(zip(direct[:6], hits, strict=False), 2)
        keys = [
            key
            for key in (*hits, *((a == b) & hit for (a, hit), (b, _) in pairs))
            if key.any() != key.all()
        ]
        if not keys:
            yield from self._of_pattern(size, expr, scale, masked, span)
            return
        patterns = split_by(group(*keys)[1])
        if len(patterns) > MOST_PATTERNS:
            raise NotSeparable
        for _, rows in patterns:
            move = taker(rows)
            yield from self._of_pattern(len(rows), move(expr), move(scale), masked, span)

    def _of_pattern(
        self, size: int, expr: Expr, scale: Expr, masked: bool, span: Span
    ) -> Iterator[Share]:
        shares: dict[Expr, Share] = {}

        def share_of(part: Expr) -> tuple[Share, Expr]:
            match self._sites(part):
                case [Cell() as site] | [Pick(_, Cell()) as site]:
                    return shares.setdefault(site, Share(size, site, span)), substitute(
                        part, {site: X}
                    )
            raise NotSeparable

        for term, weight, hidden in self._terms(expr, scale, masked):
            if isinstance(term, Loop) and term.combine == "+":
                owner, rows = reach(term)
                yield from self._of_rows(
                    len(rows), take(term.body, rows), take(weight, owner), hidden, span
                )
            elif isinstance(term, Op) and term.name == "inside":
                share, test = share_of(term.args[0])
                side, bound = _bound(test)
                if hidden:
                    raise NotSeparable
                share.terms[side] = (
                    op(side, share.terms[side], bound) if side in share.terms else bound
                )
            else:
                share, of_x = share_of(term)
                for basis, coefficient in separate(of_x, self._positive).items():
                    if basis != CONSTANT and coefficient is not ZERO:
                        part = op("weigh" if hidden else "*", weight, coefficient)
                        share.terms[basis] = share.terms.get(basis, ZERO) + part
        yield from (share for share in shares.values() if share.terms)

    def _is_free(self, expr: Expr) -> bool:
        return not touches(expr, self._is_target)

    def _terms(self, expr: Expr, scale: Expr, masked: bool) -> Iterator[tuple[Expr, Expr, bool]]:
        """The terms that mention a target, each with its weight and whether that is masked.

        Where a masked weight is zero, it must win over a NaN or Inf.
        """
        is_free, times = self._is_free, "weigh" if masked else "*"
        for term, weight in weighted_terms(expr, scale, is_free, {"*": times}):
            match term:
                case Op("weigh", (c, a)) if is_free(c):
                    yield from self._terms(a, op(times, weight, c), True)
                case Op("ifelse", (test, a, b)) if is_free(test):
                    yield from self._terms(a, op("ifelse", test, weight, 0), True)
                    yield from self._terms(b, op("ifelse", test, 0, weight), True)
                case Op("inside" | "valid" as fence, (test, a)):
                    if not (is_free(test) or _tests_finiteness(test)):
                        yield op(fence, test, ZERO), weight, masked
                    yield from self._terms(a, weight, masked)
                case _:
                    yield term, weight, masked

    def passes(self, sites: Sites) -> list[Run]:
        """The runs that fill the sites' table. What the data alone give is added to it now."""
        memory = self.target.memory
        slot = np.full(len(memory.values), -1)
        slot[sites.cells.items] = np.arange(sites.count)
        keys: list[Key] = [*sites.bases, LOWER, UPPER]
        elsewhere, runs = memory.reserve(1), []  # for a random index that picks another cell
        for share in map(_grouped, self.shares):
            effects: list[Effect] = []
            slots = slot[share.addresses]
            for key, value in share.terms.items():
                row, combine = keys.index(key), key if isinstance(key, str) else "+"
                if isinstance(value, Constant) and isinstance(share.site, Cell):
                    ufunc = {LOWER: np.maximum, UPPER: np.minimum}.get(combine, np.add)
                    values = column(values_of(value), share.size)
                    ufunc.at(sites.initial[row], column(slots, share.size), values)
                    continue
                sites.changing_rows = max(sites.changing_rows, row + 1)
                cell = Cell(np.where(slots >= 0, sites.table[row, slots], elsewhere))
                value = Outer(value) if isinstance(share.site, Pick) else value
                effects.append(Write(cell, value, combine))
            if isinstance(share.site, Pick):
                effects = [Inside(share.site, tuple(effects))]
            purpose = "sufficient statistics"
            runs += self.target.code.passes(share.size, effects, purpose, share.span)
        return runs

    def formula(
        self, key: Key, scale: float = 1.0, shift: float = 0.0, among: list[Share] | None = None
    ) -> str:
        """shift + scale * (the coefficient), as text."""
        parts: list[Text] = []
        for share in self.shares if among is None else among:
            if key in share.terms:
                value, each = scale * share.terms[key], share.size / len(distinct(share.addresses))
                if isinstance(value, Constant) and not values_of(value).ndim and each == 1:
                    shift += float(values_of(value))
                    continue
                text = text_of(value, self.target.memory.label)
                parts.append(
                    spell("sum", [text]) if each != 1 or isinstance(share.site, Pick) else text
                )
        total = constant_text(op("+", shift, 0)) if shift or not parts else parts.pop(0)
        for part in parts:
            total = spell("+", [total, part])
        return total[0]


def _grouped(share: Share) -> Share:
    """Where many rows add to each cell, a row for each cell that sums them in a register."""
    if not (isinstance(share.site, Cell) and share.site.has(VARIES)):
        return share
    first, which = group(share.addresses)
    if share.size < LONG_SUM * len(first) or any(
        v.has(COSTLY | LOOPS) for v in share.terms.values()
    ):
        return share
    rows = Ragged.of_pairs(len(first), which, np.arange(share.size))

    def summed(key: Key, value: Expr) -> Expr:
        match value:
            case Op("*", (factor, rest)) if isinstance(key, Basis) and not factor.has(VARIES):
                return factor * summed(key, rest)
            case _ if isinstance(key, Basis) and not value.has(VARIES):
                return value * Data(rows.counts)
        combine = key if isinstance(key, str) else "+"
        return loop(combine, rows.offsets[:-1], rows.counts, take(value, rows.items))

    terms = {key: summed(key, value) for key, value in share.terms.items()}
    return Share(len(first), Cell(share.addresses[first]), share.span, terms)


def _tests_finiteness(test: Expr) -> bool:
    return isinstance(test, Op) and test.name == ">" and test.args[1] is -INFINITY


def _bound(test: Expr) -> tuple[str, Expr]:
    """Read a test as a bound on X."""
    match test:
        case Op(">" | ">=", (a, b)) | Op("<" | "<=", (b, a)):
            if a is X and not b.has(SYMBOLS):
                return LOWER, b
            if b is X and not a.has(SYMBOLS):
                return UPPER, a
    raise NotSeparable


def colour_classes(target: Target, cells: np.ndarray) -> list[np.ndarray]:
    """Split scalar nodes into sets, none of which has two that one row names directly."""
    if len(cells) == 1:
        return [np.zeros(1, np.int64)]
    slot = np.full(len(target.memory.values), -1)
    slot[cells] = np.arange(len(cells))
    members, rows, seen = [], [], 0
    for factor in target.live_factors:
        sites = [
            n.addresses
            for n in nodes(factor.expr)
            if isinstance(n, Cell) and (slot[n.addresses] >= 0).any()
        ]
        for addresses in sites if len(sites) > 1 else ():
            hit = np.flatnonzero((slots := column(slot[addresses], factor.size)) >= 0)
            members.append(slots[hit])
            rows.append(seen + hit)
        seen += factor.size
    colours = colours_of(Ragged.of_pairs(len(cells), join(members), join(rows)))
    if colours is None or colours.max() >= MOST_COLOURS:
        return []
    return [which for _, which in split_by(colours)]
