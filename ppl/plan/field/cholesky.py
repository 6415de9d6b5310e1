"""A sparse Cholesky factor and its solves as stored plates, which gives them gradients and lanes.

Let M = [[Q, -h], [-h', .]] and Q = L L'. Factorising M puts -inverse(L) h in its last row, so

    x[j] = (u[j] - sum over i > j of L[i, j] x[i]) / L[j, j],    with x[n] = 1,

makes x normal with the precision Q and the mean inverse(Q) h if u is standard normal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import ZERO, Cell, Data, Expr
from ppl.expr.ragged import Ragged, join
from ppl.expr.simplify import op, sum_of
from ppl.expr.walk import take
from ppl.graph.memory import Memory
from ppl.graph.plates import Definition, Factor, Stored
from ppl.plan.field.density import pairs_in_rows
from ppl.plan.field.precision import Precision
from ppl.plan.transforms import Transform

LEAST_PIVOT = 1e-14  # of its diagonal entry: the map is one to one whatever rounding does
LOGGED_TOGETHER = 4


class Whitening:
    """From standard normals to the cells x, given the pattern of L below its diagonal."""

    def __init__(
        self, memory: Memory, precision: Precision, columns: Ragged, x: np.ndarray, span: Span
    ) -> None:
        size = len(x)
        self._memory, self._x, self._span = memory, x, span
        owners = join([columns.owners, np.arange(size)])
        self._columns = Ragged.of_pairs(size, owners, join([columns.items, np.full(size, size)]))
        self._rows, self._owners = self._columns.items, self._columns.owners
        self._by_row = np.lexsort((self._owners, self._rows))  # the order of L's computation
        self._lower = memory.allocate(len(self._rows))[np.argsort(self._by_row)]
        self._scales, self.normals = memory.allocate(size), memory.allocate(size)  # 1 / L[j, j], u
        self._last_row = Cell(self._lower[self._columns.offsets[1:] - 1])
        self.factorising: list[Definition] = [*precision.plates, *self._factor(precision)]
        self._shift: Expr = ZERO  # what the solve takes from u, and what its inverse adds
        self._slack: Expr = ZERO
        self._shifting: list[Definition] = []
        self._slackening: list[Definition] = []
        self._jacobians = [self._log_volume()]

    def fix_sum(self, is_summed: np.ndarray, total: float) -> None:
        """Condition on c' x = total, by taking from u a multiple of w = inverse(L) c.

        x then ignores s = w' u / |w|, which becomes a standard normal coordinate of its own, drawn
        afresh on entering. The Jacobian gains the factor 1 / |w|.
        """
        memory, span, whole = self._memory, self._span, np.array([len(self._x)])
        cells, (squares, along, rest, s) = (
            memory.allocate(len(self._x)),
            memory.allocate(4)[:, None],
        )
        w, u, length = Cell(cells), Cell(self.normals), op("sqrt", Cell(squares))
        earlier = self._in_rows(lambda inner: Cell(cells[self._owners[inner]]))
        self.factorising += [
            Stored(cells, (Data(is_summed) - earlier) * Cell(self._scales), span),
            Stored(squares, sum_of(whole, w**2), span),
            Stored(rest, sum_of(whole, w * self._last_row) + Data(total), span),
        ]
        self._shifting = [Stored(along, sum_of(whole, w * u), span)]
        self._shift = w * ((Cell(along) - Cell(rest)) / Cell(squares))
        self._slackening = [Stored(s, op("standard_normal"), span)]
        self._slack = w * ((Cell(s) * length - Cell(rest)) / Cell(squares))
        density = -0.5 * (Cell(along) ** 2 / Cell(squares) + op("log", Cell(squares)))
        self._jacobians.append(Factor(self._x[:1], density, span))

    @cached_property
    def solving(self) -> list[Definition]:
        solved = (Cell(self.normals) - self._shift - self._later) * Cell(self._scales)
        backward = np.arange(len(self._x))[::-1]
        return [*self._shifting, Stored(self._x[backward], take(solved, backward), self._span)]

    def transform(self, before: Sequence[Definition]) -> Transform:
        """`before` are plates that the precision reads."""
        u = Cell(self._x) / Cell(self._scales) + self._later + self._slack
        inverse = [*self._slackening, Stored(self.normals, u, self._span)]
        factor = [*before, *self.factorising]
        return Transform(
            self.normals, [*factor, *self.solving], [*factor, *inverse], self._jacobians
        )

    def _factor(self, precision: Precision) -> list[Definition]:
        rows, owners, by_row, lower = self._rows, self._owners, self._by_row, self._lower
        places = np.arange(len(self._x))
        rest = precision.entries(rows[by_row], owners[by_row])
        i, j = pairs_in_rows(self._columns, self._columns)
        if (i > j).any():  # L[i, k] L[j, k] comes off the entry (i, j)
            i, j, keys = i[i > j], j[i > j], (rows * len(places) + owners)[by_row]
            entries = np.searchsorted(keys, rows[i] * len(places) + rows[j])
            pairs = Ragged.of_pairs(len(keys), entries, np.arange(len(i)))
            rest -= sum_of(pairs.counts, Cell(lower[i[pairs.items]]) * Cell(lower[j[pairs.items]]))
        diagonal = precision.entries(places, places)
        pivot = diagonal - self._in_rows(lambda inner: Cell(lower[inner]))
        pivot = op("abs", pivot) + LEAST_PIVOT * op("abs", diagonal)
        return [
            Stored(lower[by_row], rest * Cell(self._scales[owners[by_row]]), self._span),
            Stored(self._scales, op("sqrt", 1 / pivot), self._span),
        ]

    def _in_rows(self, factor: Callable[[np.ndarray], Expr]) -> Expr:
        """For each j, the sum over k < j of L[j, k] times a factor of that entry."""
        inner = self._by_row[self._rows[self._by_row] < len(self._x)]
        counts = np.bincount(self._rows[inner], minlength=len(self._x))
        return sum_of(counts, Cell(self._lower[inner]) * factor(inner)) if inner.size else ZERO

    @cached_property
    def _later(self) -> Expr:
        """For each j, the sum over i > j of L[i, j] x[i]."""
        if not (inner := np.flatnonzero(self._rows < len(self._x))).size:
            return self._last_row
        terms = Cell(self._lower[inner]) * Cell(self._x[self._rows[inner]])
        return self._last_row + sum_of(self._columns.counts - 1, terms)

    def _log_volume(self) -> Factor:
        ones = np.repeat(self._memory.constants(np.ones(1)), -len(self._x) % LOGGED_TOGETHER)
        first, *others = map(Cell, join([self._scales, ones]).reshape(-1, LOGGED_TOGETHER).T)
        return Factor(self._x[::LOGGED_TOGETHER], op("log", prod(others, start=first)), self._span)
