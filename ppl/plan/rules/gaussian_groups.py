"""Many small, independent groups of Gaussian effects are integrated out in closed form.

A random intercept and slope are such a group. If the log density is quadratic in a group x, with
the gradient g at 0 and the precision Q = L L', its mean is m = Q^-1 g, and integrating it out
leaves the joint density at x = m, less log det L. Evaluating the model's own factors at m keeps
their digits. The group is drawn back as m + L'^-1 z. What remains has no funnel and no ridge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from ppl.codegen.joint import Joint
from ppl.expr.differentiate import slopes
from ppl.expr.nodes import ONE, ZERO, Cell, Expr, Nested, column
from ppl.expr.ragged import Ragged
from ppl.expr.sets import difference
from ppl.expr.simplify import op, sum_of, total
from ppl.expr.walk import nodes, remap, substitute, taker, touches
from ppl.graph.plates import Definition, Factor, Stored
from ppl.plan.degree import require_quadratic
from ppl.plan.gradient import rough_cells
from ppl.plan.rules.shear import expansions
from ppl.plan.target import Latent, Removed, Target, cells_of
from ppl.plan.update import StandsAside

LEAST_ROWS = 400  # of data; on fewer, Gibbs has finished before this could compile and tune
LEAST_GROUPS = 3
WIDEST, MOST_OTHERS = 4, 30  # cells in a group, and cells that remain
Matrix = list[list[Expr]]  # its lower triangle


def integrate_groups(target: Target) -> Target:
    groups = max([LEAST_GROUPS, *map(len, target.latents)])
    if sum(nodes.size for nodes in target.graph.nodes if nodes.observed) < LEAST_ROWS:
        return target
    large = [latent for latent in target.latents if len(latent) == groups]
    others = [latent for latent in target.latents if latent not in large]
    fits = all(x.is_scalar and x.is_unconstrained for x in large)
    if not (fits and 0 < len(large) <= WIDEST and 1 < len(cells_of(others)) <= MOST_OTHERS):
        return target
    if any(expansions(target, large)):  # `shear` needs to see the effects
        return target
    is_smooth = (
        not any(x.is_discrete or x.is_definite for x in others)
        and not rough_cells(target)[cells_of(others)].any()
    )
    with suppress(StandsAside):
        if is_smooth and not any(plate.cut for plate in target.stored):
            return _integrated(target, large, others)
    return target


def _integrated(target: Target, effects: Sequence[Latent], others: list[Latent]) -> Target:
    memory, span, cells = target.memory, effects[0].nodes.span, cells_of(effects)
    blanket = target.blanket(cells)
    if blanket.stored:
        raise StandsAside
    require_quadratic(target, cells, blanket)
    members = cells.reshape(len(effects), -1)
    gradient, precision = _derivatives(target, members, blanket.factors)
    lower = _cholesky(precision)
    means = _solve_upper(lower, _solve_lower(lower, gradient))
    held = memory.allocate((len(members) + 1) * members.shape[1]).reshape(len(members) + 1, -1)
    volume = math.prod((row[-1] for row in lower), start=ONE)
    solved = Joint.of(*(Stored(*pair, span) for pair in zip(held, [*means, volume], strict=True)))
    address = np.arange(len(memory.values))
    address[cells] = held[:-1].ravel()
    untouched = difference(
        np.arange(target.first_factor, target.dependence.size), target.factors_below(cells)
    )
    factors = [
        *target.factors_at(untouched),
        *(
            replace(factor, expr=remap(factor.expr, address.__getitem__))
            for factor in blanket.factors
        ),
        Factor(members[0], op("log", Cell(held[-1])), span),
    ]

    @cache
    def draws() -> list[Definition]:
        noise = memory.allocate(members.size).reshape(members.shape)
        steps = _solve_upper(lower, [*map(Cell, noise)])
        parts = (
            Stored(x, Cell(mean) + step, span)
            for x, mean, step in zip(members, held, steps, strict=False)
        )
        return [Stored(noise.ravel(), op("standard_normal"), span), Joint.of(*parts)]

    how = "integrated out in closed form, and drawn back when monitored: its groups are small"
    removed = [
        *target.removed,
        *(Removed(latent, "gaussian-groups", how, draws) for latent in effects),
    ]
    return replace(
        target, latents=others, factors=factors, own=[*target.own, solved], removed=removed
    )


def _derivatives(
    target: Target, members: np.ndarray, factors: Sequence[Factor]
) -> tuple[list[Expr], Matrix]:
    """g and Q of each group. Row k of `members` holds the k-th cell of every group."""
    width, groups = members.shape
    place = np.full(len(target.memory.values), -1)
    place[members.ravel()] = np.arange(members.size)
    is_member = place >= 0
    gradient: list[Expr] = [ZERO] * width
    precision: Matrix = [[ZERO] * (k + 1) for k in range(width)]
    for factor in factors:
        sites: list[Expr] = [
            n for n in nodes(factor.expr) if isinstance(n, Cell | Nested) and touches(n, is_member)
        ]
        if not all(isinstance(site, Cell) and is_member[site.addresses].all() for site in sites):
            raise StandsAside
        slots, owners = np.divmod(
            [column(place[s.addresses], factor.size) for s in sites if isinstance(s, Cell)], groups
        )
        if np.ptp(slots, axis=1).any() or np.ptp(owners, axis=0).any():  # a row meets two groups
            raise StandsAside
        slot_of, at_zero = (
            dict(zip(sites, slots[:, 0].tolist(), strict=True)),
            dict.fromkeys(sites, ZERO),
        )
        by_group = _summer(Ragged.of_pairs(groups, owners[0], np.arange(factor.size)))
        for site, (slope, _) in slopes([(factor.expr, (ONE, False))], is_member).items():
            k = slot_of[site]
            gradient[k] += by_group(substitute(slope, at_zero))
            for other, (curvature, _) in slopes([(slope, (ONE, False))], is_member).items():
                if slot_of[other] <= k:
                    precision[k][slot_of[other]] -= by_group(curvature)
    return gradient, precision


def _summer(rows: Ragged) -> Callable[[Expr], Expr]:
    """A function that adds up an expression over each group's rows."""
    move = taker(rows.items)
    return move if (rows.counts == 1).all() else lambda expr: sum_of(rows.counts, move(expr))


def _cholesky(matrix: Matrix) -> Matrix:
    """L, with the reciprocals of its diagonal in their places."""
    lower: Matrix = []
    for entries in matrix:
        row = _solve_lower(lower, entries[:-1])
        lower.append([*row, op("sqrt", 1 / (entries[-1] - total([entry**2 for entry in row])))])
    return lower


def _solve_lower(lower: Matrix, b: Sequence[Expr]) -> list[Expr]:
    x: list[Expr] = []
    for row, entry in zip(lower, b, strict=True):
        x.append((entry - total([c * known for c, known in zip(row, x, strict=False)])) * row[-1])
    return x


def _solve_upper(lower: Matrix, b: Sequence[Expr]) -> list[Expr]:
    x = list(b)
    for k in reversed(range(len(x))):
        x[k] = (x[k] - total([lower[j][k] * x[j] for j in range(k + 1, len(x))])) * lower[k][k]
    return x
