"""Constraints as changes of variable: free coordinates, and stored plates that map them to nodes.

Constant bounds are left to the gradient kernels. The gradient of everything here comes from the
ordinary adjoints of the plates.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import Cell, Data, Expr, Num
from ppl.expr.ragged import Ragged, spread
from ppl.expr.simplify import op, sum_of
from ppl.expr.walk import take
from ppl.graph.plates import Definition, Factor, Stored
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.update import StandsAside


@dataclass
class Transform:
    coordinates: np.ndarray
    forward: list[Definition] = field(default_factory=list)  # coordinates to nodes
    inverse: list[Definition] = field(default_factory=list)
    jacobians: list[Factor] = field(default_factory=list)


def has_moving_bounds(latent: Latent) -> bool:
    """Whether its bounds depend on its parents. Those of I() may name anything, and stay tests."""
    nodes = latent.nodes
    return (
        latent.is_scalar and not nodes.censored and not all(end.is_constant for end in nodes.limits)
    )


def children_of(target: Target, latents: Sequence[Latent]) -> list[Latent]:
    """The other unknowns whose own density reads these."""
    is_below = target.memory.mask(target.subjects[target.factors_below(cells_of(latents))])
    return [x for x in target.latents if x not in latents and is_below[x.cells.items].any()]


def require_free_parameters(target: Target, mapped: Sequence[Latent]) -> None:
    """A map is a function of the other unknowns, so none of their transforms may read it."""
    for child in children_of(target, mapped):
        if not child.is_discrete and has_moving_bounds(child):
            raise StandsAside(f"the bounds of {child.name} may depend on it")


def transform(target: Target, latent: Latent) -> Transform:
    if latent.is_definite:
        return _cholesky(target, latent.cells, latent.nodes.span)
    if latent.has_fixed_sum:
        return _fixed_sum(target, latent)
    return _between(target, latent) if has_moving_bounds(latent) else Transform(latent.cells.items)


def _between(target: Target, latent: Latent) -> Transform:
    """x = lower + exp(u), upper - exp(-u), or lower + (upper - lower) ilogit(u), row by row."""
    cells, span = latent.cells.items, latent.nodes.span
    lower, upper = (
        target.graph.resolver.whole(take(end.flat(), latent.rows), len(cells))
        for end in latent.nodes.limits
    )
    lower, upper = (
        op(narrower, end, Data(hull)) if np.isfinite(hull).any() else end
        for narrower, end, hull in (("pmax", lower, latent.lower), ("pmin", upper, latent.upper))
    )
    free = target.memory.allocate(len(cells))
    x, u = Cell(cells), Cell(free)
    has_lower, has_upper = op(">", lower, -np.inf), op("<", upper, np.inf)

    def by_case(both: Expr, only_lower: Expr, only_upper: Expr, neither: Expr) -> Expr:
        with_lower = op("piecewise", has_upper, both, only_lower)
        return op(
            "piecewise", has_lower, with_lower, op("piecewise", has_upper, only_upper, neither)
        )

    value = by_case(
        lower + (upper - lower) * op("ilogit", u), lower + op("exp", u), upper - op("exp", -u), u
    )
    log_slope = by_case(
        op("log", upper - lower) + op("log_ilogit", u) + op("log_ilogit", -u), u, -u, Num(0)
    )
    above, below = (op("log", op("pmax", gap, 1e-300)) for gap in (x - lower, upper - x))
    inverse = Stored(free, by_case(above - below, above, -below, x), span)
    return Transform(
        free, [Stored(cells, value, span)], [inverse], [Factor(cells, log_slope, span)]
    )


def _fixed_sum(target: Target, latent: Latent) -> Transform:
    """The last cell of each node has no coordinate of its own."""
    memory, cells, span = target.memory, latent.cells, latent.nodes.span
    last = cells.items[cells.offsets[1:] - 1]
    others = cells.keep(cells.items != last[cells.owners])
    free, sums = memory.allocate(len(others.items)), memory.allocate(len(cells))
    totals, owner = memory.fixed_sums(cells), others.owners
    assert totals is not None
    u, x = Cell(free), Cell(others.items)
    if (latent.lower >= 0).all():  # x = total * softmax(u, 0)
        gather = Stored(sums, 1 + sum_of(others.counts, op("exp", u)), span)
        first = Data(totals[owner]) * op("exp", u) / Cell(sums[owner])
        final = Data(totals) / Cell(sums)
        inverse = op("log", x) - op("log", Cell(last[owner]))
        jacobians = [Factor(cells.items, op("log", Cell(cells.items)), span)]
    else:  # a reflection, which keeps lengths: x = u - a sum(u), and the last is -sum(u) / sqrt(n)
        root, mean = np.sqrt(cells.counts), totals / cells.counts
        a = Data((1 / (root * (root + 1)))[owner])
        gather = Stored(sums, sum_of(others.counts, u), span)
        first = Data(mean[owner]) + u - a * Cell(sums[owner])
        final = Data(mean) - Cell(sums) / Data(root)
        inverse = (
            x - Data(mean[owner]) - a * Data(root[owner]) * (Cell(last[owner]) - Data(mean[owner]))
        )
        jacobians = []
    forward: list[Definition] = [
        gather,
        Stored(others.items, first, span),
        Stored(last, final, span),
    ]
    return Transform(free, forward, [Stored(free, inverse, span)], jacobians)


def _cholesky(target: Target, cells: Ragged, span: Span) -> Transform:
    """X = L L', with L positive on its diagonal. The Jacobian is prod_i L_ii^(d - i), i from 0."""
    memory, owner = target.memory, cells.owners
    start, side = cells.offsets[owner], np.sqrt(cells.counts).astype(np.int64)[owner]
    across, down = np.divmod(np.arange(len(cells.items)) - start, side)
    lower = np.flatnonzero(down >= across)
    factor = np.full(len(cells.items), memory.constants(np.ones(1))[0])
    factor[lower] = memory.allocate(len(lower))
    diagonal = np.flatnonzero(down == across)
    memory.lower[factor[diagonal]] = 0.0

    def products(rows: np.ndarray, counts: np.ndarray) -> Expr:
        """sum_k L[i, k] L[j, k], over the first few k."""
        which, k = spread(counts)
        column = (start[rows][which] + k * side[rows][which], rows[which])
        return sum_of(
            counts,
            Cell(factor[column[0] + down[column[1]]]) * Cell(factor[column[0] + across[column[1]]]),
        )

    everything = np.arange(len(cells.items))
    square = Stored(cells.items, products(everything, np.minimum(down, across) + 1), span)
    rest = Cell(cells.items[lower]) - products(lower, across[lower])
    is_diagonal = (down == across)[lower]
    pivot = np.where(is_diagonal, cells.items[lower], factor[(start + across * (side + 1))[lower]])
    inverse = Stored(
        factor[lower], op("ifelse", Data(is_diagonal), op("sqrt", rest), rest / Cell(pivot)), span
    )
    jacobian = Data((side - down)[diagonal]) * op("log", Cell(factor[diagonal]))
    return Transform(
        factor[lower], [square], [inverse], [Factor(cells.items[diagonal], jacobian, span)]
    )
