"""The EIS importance density of a latent series (Richard and Zhang 2007), as stored plates.

Member t has the transition N(m, 1 / P), times the kernel exp(b d - a d^2 / 2) with d = x - c.
With e = m - c and w = 1 + a / P, that product integrates to

    log chi = (b e - a e^2 / 2 + b^2 / (2 P)) / w - log(w) / 2.

Backward, least squares of log g[t] + log chi[t + 1] on (1, d, d^2) gives a >= 0 and b, where g is
the density of the member's children. Forward, with p = P + a and u standard normal,

    x = c + (P e + b) / p + u / sqrt(p).

That is an exact change of variables whatever a and b are, so a poor fit costs only speed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.codegen.joint import Joint
from ppl.codegen.lean import without_constants
from ppl.expr.nodes import COSTLY, ZERO, Cell, Expr
from ppl.expr.ragged import Ragged, join
from ppl.expr.simplify import op, sum_of, total
from ppl.expr.walk import nodes, substitute, taker, touches
from ppl.graph.plates import Definition, Factor, Stored
from ppl.plan.points import ROOT_3, Points, finite_or_flat
from ppl.plan.series import Series, Transition

PATHS = 6  # simulated for each of the paper's regressions
NARROW = 0.01  # of the spread: three points this close give the second-order expansion
COMMON_SEED = 2018

#: From some members and a function's value at each of their points, its (a, b).
Fit = Callable[[np.ndarray, Sequence[Expr]], tuple[Expr, Expr]]


@dataclass(frozen=True)
class Kernel:
    """The cells of each member's a and b."""

    a: np.ndarray
    b: np.ndarray


class Importance:
    def __init__(self, series: Series, regressions: int | None) -> None:
        self.series, self.memory, self.span = (
            series,
            series.target.memory,
            series.transitions[0].span,
        )
        self.points = Points(
            self.memory, series.size, ROOT_3 * (1 if regressions is None else NARROW)
        )
        self.plates: list[Definition] = []
        self.kernel = self._backward(self.points.cells, self.points.fit)
        for _ in range(regressions or 0):
            normals = np.random.default_rng(COMMON_SEED).standard_normal((PATHS // 2, series.size))
            paths = self.copies(PATHS)
            self.plates += self.forward(
                paths, self.memory.constants(np.ravel([normals, -normals])).reshape(paths.shape)
            )
            self.kernel = self._backward(paths, self._least_squares(paths))

    def copies(self, count: int) -> np.ndarray:
        return self.memory.allocate(count * self.series.size).reshape(count, -1)

    def in_copies(self, size: int, places: np.ndarray, *exprs: Expr) -> list[Expr]:
        """Expressions on `size` rows for each copy of the set, one copy after another."""
        copy, rows = np.divmod(np.arange(len(places) * size), size)
        tiled = [*map(taker(rows), exprs)] if len(places) > 1 else exprs
        sites = (node for node in nodes(*tiled) if isinstance(node, Cell))
        moved: dict[Expr, Expr] = {
            site: Cell(self.series.moved(site.addresses, places, copy)) for site in sites
        }
        return [substitute(expr, moved) for expr in tiled]

    def _terms(self, transition: Transition, paths: np.ndarray) -> tuple[Expr, Expr]:
        """The mean and the precision p of the importance density, in each copy."""
        members = np.tile(transition.members, len(paths))
        m, precision = self.in_copies(
            len(transition.members), paths, transition.mean, transition.precision
        )
        c, p = Cell(self.points.centres[members]), precision + Cell(self.kernel.a[members])
        return c + (precision * (m - c) + Cell(self.kernel.b[members])) * (1 / p), p

    def forward(self, paths: np.ndarray, normals: np.ndarray) -> list[Definition]:
        plates: list[Definition] = []
        for t in self.series.transitions:
            mean, p = self._terms(t, paths)
            x = mean + Cell(normals[:, t.members].ravel()) * op("sqrt", 1 / p)
            plates.append(Stored(paths[:, t.members].ravel(), x, t.span))
        return plates

    def inverse(self, normals: np.ndarray) -> list[Definition]:
        """The u of the model's own path."""
        plates: list[Definition] = []
        for t in self.series.transitions:
            mean, p = self._terms(t, self.series.cells[None])
            plates.append(
                Stored(
                    normals[t.members],
                    (Cell(self.series.cells[t.members]) - mean) * op("sqrt", p),
                    t.span,
                )
            )
        return plates

    def jacobians(self, paths: np.ndarray) -> list[Factor]:
        return [
            Factor(paths[:, t.members].ravel(), -0.5 * op("log", self._terms(t, paths)[1]), t.span)
            for t in self.series.transitions
        ]

    def _least_squares(self, paths: np.ndarray) -> Fit:
        """By polynomials orthogonal over each member's points. The weights are stored."""
        points = [Cell(path) - Cell(self.points.centres) for path in paths]
        mean = total(points) * (1 / len(points))
        linear = [point - mean for point in points]
        squares = total([d**2 for d in linear])
        skew = total([d**3 for d in linear]) / squares
        quadratic = [d**2 - skew * d - squares * (1 / len(points)) for d in linear]
        per_norm = 1 / total([q**2 for q in quadratic])
        for_a = [-2 * per_norm * q for q in quadratic]
        for_b = [d / squares + (0.5 * skew + mean) * a for d, a in zip(linear, for_a, strict=True)]
        weights = self.copies(2 * len(points))
        self.plates.append(
            Joint.of(
                *(Stored(*pair, self.span) for pair in zip(weights, [*for_a, *for_b], strict=True))
            )
        )

        def fit(members: np.ndarray, values: Sequence[Expr]) -> tuple[Expr, Expr]:
            a, b = (
                total(
                    [
                        Cell(weight[members]) * value
                        for weight, value in zip(half, values, strict=True)
                    ]
                )
                for half in np.split(weights, 2)
            )
            return a, b

        return fit

    def _children(self, points: np.ndarray) -> np.ndarray:
        """Cells with log g of each member at each of its points."""
        size, count, found = self.series.size, len(points), []
        for factor, members in self.series.children:
            (values,) = self.in_copies(factor.size, points, without_constants(factor.expr))
            cells = self.memory.allocate(count * factor.size)
            self.plates.append(Stored(cells, values, factor.span))
            found.append((np.add.outer(np.arange(count) * size, members).ravel(), cells))
        terms = Ragged.of_pairs(
            count * size, join([k for k, _ in found]), join([cells for _, cells in found])
        )
        if (terms.counts <= 1).all():
            sums = np.full(count * size, self.memory.constants(np.zeros(1))[0])
            sums[terms.owners] = terms.items
        else:
            sums = self.memory.allocate(count * size)
            self.plates.append(Stored(sums, sum_of(terms.counts, Cell(terms.items)), self.span))
        return sums.reshape(count, size)

    def _backward(self, points: np.ndarray, fit: Fit) -> Kernel:
        series, everyone = self.series, np.arange(self.series.size)
        a, b = finite_or_flat(*fit(everyone, [Cell(row) for row in self._children(points)]))
        own, has_successors = Kernel(*self.copies(2)), series.is_serial
        self._store(own, everyone, a if has_successors else op("pmax", a, 0), b)
        if not has_successors:
            return own
        kernel, last = Kernel(*self.copies(2)), np.flatnonzero(series.successor < 0)
        self._store(kernel, last, op("pmax", Cell(own.a[last]), 0), Cell(own.b[last]))
        predecessor = np.full(series.size, -1)
        predecessor[series.successor[series.successor >= 0]] = np.flatnonzero(series.successor >= 0)
        for whole in series.transitions:
            later = whole.take(np.flatnonzero(predecessor[whole.members] >= 0)[::-1])
            if (members := predecessor[later.members]).size:
                a, b = finite_or_flat(*fit(members, self._log_chi(later, points, kernel)))
                self._store(
                    kernel,
                    members,
                    op("pmax", a + Cell(own.a[members]), 0),
                    b + Cell(own.b[members]),
                )
        return kernel

    def _store(self, kernel: Kernel, members: np.ndarray, a: Expr, b: Expr) -> None:
        self.plates.append(
            Joint.of(
                Stored(kernel.a[members], a, self.span), Stored(kernel.b[members], b, self.span)
            )
        )

    def _log_chi(self, later: Transition, points: np.ndarray, kernel: Kernel) -> list[Expr]:
        """At each point of the predecessors, up to a term that is the same at all of them."""
        a, b = Cell(kernel.a[later.members]), Cell(kernel.b[later.members])
        c, values = Cell(self.points.centres[later.members]), []
        is_steady = not touches(later.precision, self.memory.mask(self.series.cells))
        means = self._at_points(later, later.mean, points)
        variances = (
            [1 / later.precision] * len(points)
            if is_steady
            else self._at_points(later, 1 / later.precision, points)
        )
        for mean, variance in zip(means, variances, strict=True):
            e, w = mean - c, 1 + variance * a
            rest = ZERO if is_steady else 0.5 * (variance * b**2 * (1 / w) - op("log", w))
            values.append(e * (b - 0.5 * a * e) * (1 / w) + rest)
        return values

    def _at_points(self, later: Transition, expr: Expr, points: np.ndarray) -> list[Expr]:
        """What is costly is stored first, by a loop that vectorises as the recursion cannot."""
        size = len(later.members)
        if not expr.has(COSTLY):
            return [self.in_copies(size, point[None], expr)[0] for point in points]
        cells = self.memory.allocate(len(points) * size)
        self.plates.append(Stored(cells, self.in_copies(size, points, expr)[0], later.span))
        return [Cell(part) for part in cells.reshape(len(points), size)]
