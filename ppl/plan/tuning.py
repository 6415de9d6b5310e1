"""Placing the points of a map's parabolas, where the map itself puts its curves' arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl.codegen import Run
from ppl.expr.ragged import join
from ppl.graph.plates import Definition
from ppl.jit import Schedule
from ppl.plan.hamiltonian import HamiltonianUpdate, Unconstrained
from ppl.plan.moments import Moments
from ppl.plan.points import Points
from ppl.plan.target import Target

TRIAL_PATHS, MOST_REFITS, MOST_CLIMBS = 8, 25, 5
MOST_STARTS, RESTART_SPREAD = 12, 1.5
WORST_MISFIT = 2.0  # in log weight, for the root of the number of members
LEAST_DRAWS = 40  # in a window, for its own moments to place the points


class Tuner:
    """`fitting` fits the parabolas, and `simulation` then maps the normals to the path.

    The curves' arguments are the path itself, unless `predictors` store them. If the simulation
    leaves the path alone, `copy` is where it writes instead.
    """

    def __init__(
        self,
        target: Target,
        points: Points,
        fitting: Sequence[Run],
        simulation: Sequence[Definition],
        normals: np.ndarray,
        path: np.ndarray,
        predictors: Sequence[Definition] = (),
        copy: np.ndarray | None = None,
    ) -> None:
        self.points, self.normals, self.path = points, normals.ravel(), path
        self._watched = join([plate.cells for plate in predictors]) if predictors else path
        self._is_series = copy is not None
        self._simulated = self._watched if copy is None else copy
        observe = target.in_order(predictors) if predictors else []
        self._observe, self._regress = Schedule(observe), Schedule(fitting)
        self._simulate = Schedule([*target.in_order(simulation), *observe])
        self._log_density = Schedule([*target.refresh_all(), *target.log_density()])
        self.moments = Moments(target.memory, observe, self._watched, points.centres)

    def place_at_path(self, v: np.ndarray, rng: np.random.Generator) -> None:
        self._observe(v, rng)
        x = v[self._watched]
        self.points.place(v, x, np.maximum(0.01 * np.abs(x), 0.3))

    def refit(self, v: np.ndarray, rng: np.random.Generator) -> None:
        """Iterate towards the fixed point of EIS at the present parameters, by bounded steps."""
        kept = v[self.path], v[self.normals]
        noise = rng.standard_normal((TRIAL_PATHS // 2, len(self.normals)))
        noise /= np.sqrt(np.mean(noise**2, axis=0))
        paths = np.empty((TRIAL_PATHS, len(self._watched)))
        for _ in range(MOST_REFITS):
            centre, spread = self.points.centre_and_spread(v)
            self._regress(v, rng)
            for path, normals in zip(paths, (*noise, *-noise), strict=True):
                v[self.normals] = normals
                self._simulate(v, rng)
                path[:] = v[self._simulated] - centre
            step, scale = _finite_moments(paths)
            reach = np.maximum(2 * spread, 1)
            step, scale = step.clip(-reach, reach), np.where(scale > 0, scale, spread / 4)
            self.points.place(v, centre + step, scale.clip(spread / 30, 3 * spread))
            if (np.abs(step) < 0.2 * scale).all() and (np.abs(np.log(scale / spread)) < 0.3).all():
                break
        v[self.path], v[self.normals] = kept
        self._regress(v, rng)

    def close_window(self, v: np.ndarray, rng: np.random.Generator) -> None:
        count, shift, square = self.moments.close(v)
        if count >= LEAST_DRAWS:
            centre, spread = self.points.centre_and_spread(v)
            variance = np.maximum(square - shift**2, (spread / 4) ** 2)
            self.points.place(v, centre + shift, np.sqrt(variance))
            self._regress(v, rng)
        elif count:
            self.refit(v, rng)

    @np.errstate(all="ignore")
    def prepare(self, sampler: HamiltonianUpdate, v: np.ndarray, rng: np.random.Generator) -> None:
        """Climb to where the map fits, from other parameters if need be."""
        density, path = Unconstrained(sampler.density, v, rng), self.path
        self.place_at_path(v, rng)
        self._regress(v, rng)
        start, origin = v[path], density.enter()
        best: tuple[float, np.ndarray | None] = -np.inf, None
        for attempt in range(MOST_STARTS):
            if attempt:
                density(origin + RESTART_SPREAD * rng.standard_normal(len(origin)))
                # A series that has grown from a poor start is further off than a level one.
                v[path] = start[0] if self._is_series and attempt % 2 else start
                if not np.isfinite(self._log_density(v, rng)):
                    continue
                self.place_at_path(v, rng)
            height, misfit = self._climb(sampler, v, rng)
            if misfit < WORST_MISFIT * math.sqrt(len(path)) + WORST_MISFIT:
                break
            if height > best[0] or best[1] is None:
                best = height, v.copy()
        else:
            v[:] = best[1]
        sampler.forget(v)

    def _climb(
        self, sampler: HamiltonianUpdate, v: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Fit the map to the parameters and the parameters to the map, in turn.

        Returns the log weight of the state, and how far that of another path is from it.
        """
        density, count, heights = (
            Unconstrained(sampler.density, v, rng),
            len(self.normals),
            [-np.inf],
        )

        def log_weight(q: np.ndarray) -> float:
            return density(q)[0] + 0.5 * np.square(q[len(q) - count :]).sum()

        for _ in range(MOST_CLIMBS):
            self.refit(v, rng)
            sampler.prepare(v, rng)
            heights.append(log_weight(q := density.enter()))
            density.leave(q)
            if abs(heights[-1] - heights[-2]) < 3 + 0.01 * count:
                break
        self.refit(v, rng)
        height = log_weight(q := density.enter())
        other = log_weight(np.concatenate([q[: len(q) - count], rng.standard_normal(count)]))
        density.leave(q)
        return float(np.nan_to_num(height, nan=-np.inf)), abs(height - other)


@np.errstate(all="ignore")
def _finite_moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of the finite numbers in each column, or 0. It overwrites the rows."""
    missing = ~np.isfinite(rows)
    rows[missing], counts = 0.0, np.maximum(len(rows) - missing.sum(axis=0), 1)
    rows -= (mean := rows.sum(axis=0) / counts)
    rows[missing] = 0.0
    return mean, np.sqrt(np.einsum("ij,ij->j", rows, rows) / counts)
