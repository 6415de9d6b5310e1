"""Under parameter expansion, a gradient method moves the effects' real spread.

If children see only xi * z, and z has the spread p^m, the data pin down xi p^m. In (xi, log p) that
is a thin, curved ridge. In (w, log p), with xi = w p^-m, the likelihood depends on w alone. It is
an exact change of variables for any m.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.expr.evaluate import evaluate
from ppl.expr.nodes import VARIES, ZERO, Cell, Data, Expr, Op
from ppl.expr.sets import distinct
from ppl.expr.simplify import op
from ppl.expr.walk import nodes, reads, rewrite, touches
from ppl.graph.plates import Factor, Stored
from ppl.plan.series import is_normal_like, spreads_of
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.transforms import Transform, has_moving_bounds

LEAST_EFFECTS = 3


@dataclass(frozen=True)
class Expansion:
    parameter: int  # the cell p
    multiplier: int  # the cell xi
    power: float  # m


def expansions(target: Target, effects: Sequence[Latent]) -> Iterator[Expansion]:
    for latent in (x for x in effects if len(x) >= LEAST_EFFECTS and is_normal_like(x)):
        if (xi := _multiplier(target, latent)) is not None and (p := _spread(target, latent)):
            yield Expansion(p[0], xi, p[1])


def _multiplier(target: Target, effects: Latent) -> int | None:
    """An unbounded unknown which, by being 0, would hide the effects from all their children."""
    memory, blanket = target.memory, target.blanket(effects.cells.items)
    is_mine = memory.mask(effects.cells.items)
    is_free = memory.mask(cells_of([x for x in target.latents if x.is_unconstrained])) & ~is_mine
    children = (factor.expr for factor in blanket.factors if not is_mine[factor.nodes].all())
    exprs = [*blanket.formulas, *children]
    for node in nodes(*exprs, deep=True):
        match node:
            case Op("*", (Cell(cell) as xi, rest)) if not xi.has(VARIES) and is_free[cell]:
                if touches(rest, is_mine) and not any(
                    touches(_at_zero(expr, xi), is_mine) for expr in exprs
                ):
                    return int(cell)
    return None


def _at_zero(expr: Expr, cell: Cell) -> Expr:
    return rewrite(expr, lambda node: ZERO if node is cell else node)


def _spread(target: Target, effects: Latent) -> tuple[int, float] | None:
    """The one positive unknown that their spread reads, and the power of it that the spread is."""
    part = next(spreads_of(target, effects))
    read = distinct(reads(part.spread, len(part.cells), ~target.memory.known)[1])
    # The bounds of any other might depend on the multiplier.
    plain = [x for x in target.latents if (x.lower > 0).all() and not has_moving_bounds(x)]
    if len(read) != 1 or read[0] not in cells_of(plain):
        return None
    state, logs = target.memory.values.copy(), []
    for value in np.exp([0.0, 1.0]):
        state[read] = value
        with np.errstate(all="ignore"):
            logs.append(np.log(evaluate(part.spread, len(part.cells), state)[0]))
    power = round(float(logs[1] - logs[0]), 6)
    return (int(read[0]), power) if 0.25 <= abs(power) <= 4 else None


def sheared(target: Target, latent: Latent, found: Sequence[Expansion]) -> Transform:
    """For a plate that holds multipliers. Its other cells are their own coordinates."""
    cells, span, memory = latent.cells.items, latent.nodes.span, target.memory
    parameters, powers = np.repeat(memory.constants(np.ones(1)), len(cells)), np.ones(len(cells))
    for one in found:
        is_its = cells == one.multiplier
        parameters[is_its], powers[is_its] = one.parameter, one.power
    free, log_slope = memory.allocate(len(cells)), Data(-powers) * op("log", Cell(parameters))
    return Transform(
        free,
        [Stored(cells, Cell(free) * op("exp", log_slope), span)],
        [Stored(free, Cell(cells) * op("exp", -log_slope), span)],
        [Factor(cells, log_slope, span)],
    )
