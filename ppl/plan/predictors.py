"""Rows that read many sites only through a linear predictor, sum_j design[i, j] * t[j].

A site is a few cells, and its coefficient t is any formula in them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.expr.nodes import ONE, ZERO, Constant, Expr, Loop, Op, column, values_of
from ppl.expr.ragged import NO_ROWS, Ragged, group, join
from ppl.expr.separate import X
from ppl.expr.terms import weighted_terms
from ppl.expr.walk import nodes, reach, reads, substitute, take, touches
from ppl.graph.memory import Memory
from ppl.graph.plates import Factor
from ppl.plan.discrete.rows import same_rows
from ppl.plan.update import StandsAside

MOST_PADDING = 8  # entries of the columns, for each that a row reads


@dataclass(frozen=True)
class Coefficients:
    """The formula of t, with a row for each of some sites."""

    sites: np.ndarray
    expr: Expr


class Predictors:
    """The rows of the factors are numbered in one sequence."""

    def __init__(self, factors: Sequence[Factor], site_of: np.ndarray, memory: Memory) -> None:
        """`site_of` gives each cell's site, or -1. The factors read the sites directly."""
        self._site_of, self._is_site, self._memory = site_of, site_of >= 0, memory
        self.exprs = [self._predictor(factor) for factor in factors]
        self.first = np.cumsum([0, *(factor.size for factor in factors)])
        self.coefficients: list[Coefficients] = []
        rows, sites, entries = [NO_ROWS], [NO_ROWS], [np.zeros(0)]
        for factor, expr, first in zip(factors, self.exprs, self.first, strict=False):
            for some, product in self._terms(expr, first + np.arange(factor.size), ONE):
                kept, owners, numbers = self._add(product, len(some), factor)
                rows.append(some[kept])
                sites.append(owners)
                entries.append(numbers)
        self._lay_out(join(rows), join(sites), np.concatenate(entries))

    def _predictor(self, factor: Factor) -> Expr:
        """The smallest part of a density through which alone it reads the sites."""
        for node in nodes(factor.expr):
            if touches(node, self._is_site):
                rest = substitute(factor.expr, {node: X})
                if not touches(rest, self._is_site):
                    return node
        return ZERO

    def _terms(
        self, expr: Expr, rows: np.ndarray, scale: Expr
    ) -> Iterator[tuple[np.ndarray, Expr]]:
        """The terms of a sum that read sites, each with the row that each of its own adds to."""
        for term, weight in weighted_terms(expr, scale, lambda e: not touches(e, self._is_site)):
            if isinstance(term, Loop) and term.combine == "+":
                owner, inner = reach(term)
                yield from self._terms(take(term.body, inner), rows[owner], take(weight, owner))
            else:
                yield rows, weight * term

    def _add(self, term: Expr, size: int, factor: Factor) -> tuple[np.ndarray, ...]:
        """Note a term's coefficients. Gives its rows that read a site, with sites and entries."""
        numbers, formula = _split(term)
        rows, cells = reads(formula, size, self._is_site)
        sites = np.full(size, -1)
        sites[rows] = self._site_of[cells]
        kept = np.flatnonzero(sites >= 0)
        distinct, first = np.unique(sites[kept], return_index=True)
        alike = same_rows(take(formula, kept), len(kept), self._memory)[1]
        found = Coefficients(distinct, take(formula, kept[first]))
        met = [other for other in self.coefficients if np.isin(other.sites, distinct).any()]
        if (
            (sites[rows] != self._site_of[cells]).any()
            or len(group(sites[kept], alike)[0]) > len(distinct)
            or not all(x.expr is found.expr and np.array_equal(x.sites, distinct) for x in met)
        ):
            raise StandsAside(
                f"line {factor.span.line} does not read it through a linear predictor"
            )
        self.coefficients += [found] * (not met)
        return kept, sites[kept], column(numbers, size)[kept]

    def _lay_out(self, rows: np.ndarray, sites: np.ndarray, entries: np.ndarray) -> None:
        """Each column runs from its first row to its last."""
        count = int(self._site_of.max()) + 1
        self.tops, ends = np.full(count, self.first[-1]), np.zeros(count, np.int64)
        np.minimum.at(self.tops, sites, rows)
        np.maximum.at(ends, sites, rows + 1)
        lengths = np.maximum(ends - self.tops, 0)
        if lengths.sum() > MOST_PADDING * len(rows) or not np.isfinite(entries).all():
            raise StandsAside("its design is sparse or not finite")
        self.columns = Ragged(lengths, NO_ROWS).offsets
        places = self.columns[sites] + rows - self.tops[sites]
        self.design = np.bincount(places, entries, self.columns[-1]).astype(float)

    def dense(self) -> np.ndarray:
        """The design, with a row for each site."""
        matrix = np.zeros((len(self.tops), self.first[-1]))
        for row, top, entries in zip(
            matrix, self.tops, np.split(self.design, self.columns[1:-1]), strict=True
        ):
            row[top : top + len(entries)] = entries
        return matrix


def _split(product: Expr) -> tuple[np.ndarray, Expr]:
    """A product as its constant factors times the rest."""
    match product:
        case _ if isinstance(product, Constant):
            return values_of(product), ONE
        case Op("neg", (a,)):
            numbers, rest = _split(a)
            return -numbers, rest
        case Op("*" | "weigh", (a, b)):
            (c, x), (d, y) = _split(a), _split(b)
            return c * d, x * y
        case Op("/", (a, b)) if isinstance(b, Constant):
            return _split(a * (1 / b))
    return np.asarray(1.0), product
