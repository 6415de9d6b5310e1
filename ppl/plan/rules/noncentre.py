"""Effects under an unknown spread are non-centred, each as far as its own data call for.

With the prior mean m and precision P, and a fixed stand-in exp(b d - a d^2 / 2) for the effect's
likelihood, where d = x - c,

    x = c + (P (m - c) + b) / (P + a) + u / sqrt(P + a).

That is the non-centred form when a = 0, and the centred one when a is far above P. It is exact for
any a, b and c, which warm-up sets from the effect's moments. Unlike the EIS map it asks nothing of
the children, so it serves any number of plates.

Where the children see only mu + x, it is that sum which they pin down. It then takes the place of
x in the formula, and mu + m that of m.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.expr.bounds import Bounds
from ppl.expr.nodes import Cell, Data
from ppl.expr.ragged import join
from ppl.expr.simplify import op, total
from ppl.graph.plates import Definition, Factor, Stored
from ppl.jit import Schedule
from ppl.plan.moments import Moments
from ppl.plan.rules.shift import ridges
from ppl.plan.series import spreads_of
from ppl.plan.target import Latent, Target
from ppl.plan.transforms import Transform, has_moving_bounds

LEAST_DRAWS = 10
LEAST_OFFSET = 500  # effects; the metric learns the ridge among fewer


class NonCentring:
    def __init__(self, target: Target, latent: Latent, partners: Sequence[Latent] = ()) -> None:
        """`partners` may hold an intercept, or the coefficients of covariates of the groups."""
        memory, parts = target.memory, list(spreads_of(target, latent))
        place = np.zeros(len(memory.values), np.int32)
        place[latent.cells.items] = np.arange(len(latent))
        partners = [one for one in partners if not has_moving_bounds(one)]  # x may be a bound
        slopes = list(ridges(target, partners, latent)) if len(latent) >= LEAST_OFFSET else []
        table = memory.allocate(7 * len(latent)).reshape(7, -1)
        memory.values[table] = 0.0
        # The children see x + offset.
        self._a, self._b, self._c, free, self._seen, residuals, spreads = table
        self.transform, watched, first = Transform(free), list[Definition](), 0
        for part in parts:
            rows, first = slice(first, first + len(part.cells)), first + len(part.cells)
            a, b, c, u = (Cell(cells[rows]) for cells in table[:4])
            x, prior = Cell(part.cells), Bounds(memory).sharpen(part.spread**-2)
            offset = total(
                [Data(-slope[place[part.cells]]) * Cell(one.cells.items) for one, slope in slopes]
            )
            mean = c - offset + (prior * (part.centre + offset - c) + b) * (1 / (prior + a))
            scale = op("sqrt", 1 / (prior + a))
            self.transform.forward.append(Stored(part.cells, mean + scale * u, part.span))
            self.transform.inverse.append(Stored(free[rows], (x - mean) / scale, part.span))
            self.transform.jacobians.append(
                Factor(part.cells, -0.5 * op("log", prior + a), part.span)
            )
            watched += [
                Stored(self._seen[rows], x + offset, part.span),
                Stored(residuals[rows], x - part.centre, part.span),
                Stored(spreads[rows], part.spread, part.span),
            ]
        cells, zero = join([self._seen, residuals, spreads]), memory.constants(np.zeros(1))
        centres = join([self._c, np.repeat(zero, 2 * len(free))])
        observe, self._watched = target.in_order(watched), (residuals, spreads)
        self.moments, self._observe = Moments(memory, observe, cells, centres), Schedule(observe)

    def start_from(self, v: np.ndarray, rng: np.random.Generator, scales: np.ndarray) -> None:
        """A first fit, from the scales that the curvature gives the wholly non-centred u."""
        self._observe(v, rng)
        residual, spread = (v[cells] for cells in self._watched)
        self._fit(v, v[self._seen] - v[self._c], (scales * spread) ** 2, residual, spread**2)

    @np.errstate(all="ignore")
    def close_window(self, v: np.ndarray, last: bool) -> np.ndarray | float:
        """Returns the factors by which the coordinates are stretched.

        The last window leaves the map alone, as the sampler has just been tuned to it.
        """
        count, means, squares = self.moments.close(v)
        if last or count < LEAST_DRAWS:
            return 1.0
        shift, residual, _ = means.reshape(3, -1)
        square, _, prior_variance = squares.reshape(3, -1)
        before = v[self._a]
        self._fit(v, shift, square - shift**2, residual, prior_variance)
        ratio = (1 + v[self._a] * prior_variance) / (1 + before * prior_variance)
        return np.sqrt(np.where(np.isfinite(ratio), ratio, 1.0))

    @np.errstate(all="ignore")
    def _fit(
        self,
        v: np.ndarray,
        shift: np.ndarray,
        variance: np.ndarray,
        residual: np.ndarray,
        prior_variance: np.ndarray,
    ) -> None:
        variance = np.maximum(variance, 1e-6 * prior_variance)
        a, b = np.maximum(1 / variance - 1 / prior_variance, 0), residual / prior_variance
        if np.isfinite(a + b + shift).all():
            v[self._a], v[self._b], v[self._c] = a, b * (a > 0), v[self._c] + shift
