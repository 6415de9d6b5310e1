"""Pseudo-marginal HMC with efficient importance sampling (Osmundsen, Kleppe and Liesenfeld 2018).

A latent series, or a plate of independent effects, is written as a function of the parameters and
of standard normal u by its importance density. HMC then runs on (theta, u), where the two are
nearly independent and no funnel is left. With n paths it runs on the mean of their weights, which
estimates p(y | theta) without bias, and the model's path is drawn from them by weight.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl.codegen import Counted, Run
from ppl.expr.nodes import Cell, Data, Expr, Pick
from ppl.expr.ragged import join
from ppl.expr.simplify import loop, op, total
from ppl.graph.plates import Definition, Factor, Stored
from ppl.jit import Schedule
from ppl.kernels.cells import add_moments
from ppl.plan.choices import Choices
from ppl.plan.hamiltonian import HamiltonianUpdate, Unconstrained
from ppl.plan.importance import Importance
from ppl.plan.rules.nuts import Block, GradientUpdate, density_of
from ppl.plan.series import Series
from ppl.plan.target import Target, cells_of
from ppl.plan.transforms import Transform, in_order, sum_of
from ppl.plan.update import Update

TRIAL_PATHS, MOST_REFITS, MOST_CLIMBS = 8, 25, 5
MOST_STARTS, RESTART_SPREAD = 12, 1.5
WORST_MISFIT = 2.0  # in log weight, for the root of the number of members
LEAST_DRAWS = 40  # in a window, for its own moments to place the points


class Weights:
    """n paths, and the log of the mean of their weights p(y | x) p(x) / q(x)."""

    def __init__(self, importance: Importance, count: int) -> None:
        series, memory, span = importance.series, importance.memory, importance.span
        self.importance, self.paths, self.normals = (
            importance,
            importance.copies(count),
            importance.copies(count),
        )
        self.logs, (top, self.log_mean) = memory.allocate(count), memory.allocate(2)
        rows = [
            (f.size, importance.in_copies(f.size, self.paths, f.expr)[0])
            for f, _ in (*series.priors, *series.children)
        ]
        rows += [(j.size // count, j.expr) for j in importance.jacobians(self.paths)]
        rows.append(
            (series.size, 0.5 * Cell(self.normals.ravel()) ** 2 + 0.5 * math.log(2 * math.pi))
        )
        every = np.zeros(1, np.int64), np.array([count])
        scaled = loop("+", *every, op("exp", Cell(self.logs) - Cell(top)))
        self.simulation = importance.forward(self.paths, self.normals)
        self.plates: list[Definition] = [
            *self.simulation,
            Stored(
                self.logs, total([sum_of(np.full(count, size), expr) for size, expr in rows]), span
            ),
            Stored(top[None], loop("pmax", *every, Cell(self.logs)), span),
            Stored(self.log_mean[None], Cell(top) + op("log", scaled / Data(count)), span),
        ]

    def choose_path(self) -> list[Definition]:
        """The path whose log weight, plus a Gumbel draw, is greatest."""
        series, memory, span = self.importance.series, self.importance.memory, self.importance.span
        count, every = len(self.logs), (np.zeros(1, np.int64), np.array([len(self.logs)]))
        scores, (best, chosen) = memory.allocate(count), memory.allocate(2)
        score: Expr = Cell(self.logs) - op("log", op("standard_exponential"))
        number = op("ifelse", op("==", Cell(scores), Cell(best)), Data(np.arange(count)), 0)
        sizes = np.full(series.size, count), np.full(series.size, series.size)
        path = Pick(np.arange(series.size), *sizes, Cell(chosen), Cell(self.paths.ravel()))
        return [
            Stored(
                scores,
                op("ifelse", op("==", Cell(self.logs), Cell(self.logs)), score, -np.inf),
                span,
            ),
            Stored(best[None], loop("pmax", *every, Cell(scores)), span),
            Stored(chosen[None], loop("pmax", *every, number), span),
            Stored(series.cells, path, span),
        ]


class Tuner:
    """Places each member's points where its importance density puts it."""

    def __init__(
        self,
        importance: Importance,
        paths: np.ndarray,
        normals: np.ndarray,
        forward: Sequence[Definition],
    ) -> None:
        self.importance, self.path, self.normals = importance, paths[0], normals
        target = importance.series.target
        self.regress = Schedule(in_order(target, importance.plates))
        self.log_density = Schedule([*target.refresh_all(), *target.log_density()])
        self.simulate = Schedule(in_order(target, forward))

    def place_at_path(self, v: np.ndarray) -> None:
        x = v[self.importance.series.cells]
        self.importance.place(v, x, np.maximum(0.01 * np.abs(x), 0.3))

    def refit(self, v: np.ndarray, rng: np.random.Generator) -> None:
        """Iterate towards the fixed point of EIS at the present parameters, by bounded steps."""
        importance, kept = self.importance, (v[self.path], v[self.normals])
        noise = rng.standard_normal((TRIAL_PATHS // 2, *self.normals.shape))
        noise /= np.sqrt(np.mean(noise**2, axis=0))
        for _ in range(MOST_REFITS):
            centre, spread = importance.centre_and_spread(v)
            self.regress(v, rng)
            paths = []
            for normals in (*noise, *-noise):
                v[self.normals] = normals
                self.simulate(v, rng)
                paths.append(np.where(np.isfinite(v[self.path]), v[self.path], np.nan))
            with warnings.catch_warnings(action="ignore"):
                step, scale = np.nanmean(paths, axis=0) - centre, np.nanstd(paths, axis=0)
            reach = np.maximum(2 * spread, 1)
            step, scale = (
                np.nan_to_num(step).clip(-reach, reach),
                np.where(scale > 0, scale, spread / 4),
            )
            importance.place(v, centre + step, scale.clip(spread / 30, 3 * spread))
            if (np.abs(step) < 0.2 * scale).all() and (np.abs(np.log(scale / spread)) < 0.3).all():
                break
        v[self.path], v[self.normals] = kept
        self.regress(v, rng)


@dataclass(eq=False, kw_only=True)
class EisUpdate(GradientUpdate):
    tuner: Tuner
    moments: int  # the address of a count, then sums of d and of d^2 over the window

    def prepare(self, v: np.ndarray, rng: np.random.Generator) -> None:
        """Climb to where the importance density fits, from other parameters if need be."""
        density, path = (
            Unconstrained(self.sampler.density, v, rng),
            self.tuner.importance.series.cells,
        )
        self.tuner.place_at_path(v)
        self.tuner.regress(v, rng)
        start, origin, best = v.copy(), density.enter(), (-np.inf, v.copy())
        for attempt in range(MOST_STARTS):
            if attempt:
                v[:] = start
                density(origin + RESTART_SPREAD * rng.standard_normal(len(origin)))
                v[path] = start[path]
                if not np.isfinite(self.tuner.log_density(v, rng)):
                    continue
            height, misfit = self._climb(v, rng, density)
            if misfit < WORST_MISFIT * math.sqrt(len(path)) + WORST_MISFIT:
                break
            best = max(best, (height, v.copy()), key=lambda pair: pair[0])
        else:
            v[:] = best[1]
        self.sampler.forget(v)

    def _climb(
        self, v: np.ndarray, rng: np.random.Generator, density: Unconstrained
    ) -> tuple[float, float]:
        """Fit the density to the parameters and the parameters to the density, in turn.

        Returns the log weight of the state, and how far that of another path is from it.
        """
        count, heights = self.tuner.normals.size, [-np.inf]

        def log_weight(q: np.ndarray) -> float:
            return density(q)[0] + 0.5 * np.square(q[len(q) - count :]).sum()

        for _ in range(MOST_CLIMBS):
            self.tuner.refit(v, rng)
            self.sampler.prepare(v, rng)
            heights.append(log_weight(q := density.enter()))
            density.leave(q)
            if abs(heights[-1] - heights[-2]) < 3 + 0.01 * count:
                break
        self.tuner.refit(v, rng)
        q, kept = density.enter(), v.copy()
        height, other = (
            log_weight(q),
            log_weight(np.concatenate([q[: len(q) - count], rng.standard_normal(count)])),
        )
        v[:] = kept
        return float(np.nan_to_num(height, nan=-np.inf)), abs(height - other)

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        v[self.moments : self.moments + 1 + 2 * self.tuner.path.size] = 0.0
        super().open_window(v, rng, sweeps)

    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        importance, size, count = self.tuner.importance, self.tuner.path.size, v[self.moments]
        v[self.moments] = -1.0
        if count >= LEAST_DRAWS:
            centre, spread = importance.centre_and_spread(v)
            shift, square = v[self.moments + 1 :][: 2 * size].reshape(2, size) / count
            importance.place(
                v, centre + shift, np.sqrt(np.maximum(square - shift**2, (spread / 4) ** 2))
            )
            self.tuner.regress(v, rng)
        elif count:
            self.tuner.refit(v, rng)
        self.sampler.forget(v)
        super().close_window(v, rng, last)


def eis_update(target: Target, series: Series, block: Block, choices: Choices) -> Update:
    """`block` holds the parameters."""
    memory, importance = target.memory, Importance(series, choices.eis_regressions)
    transforms, maps = block.coordinates(target)
    factors, span = target.factors, importance.span
    enter: list[Run] = []
    leave: list[Run] = []
    if choices.eis_draws == 1:
        paths, normals = series.cells[None], importance.copies(1)
        forward, jacobians = importance.forward(paths, normals), importance.jacobians(paths)
        simulate = forward
    else:
        weights = Weights(importance, choices.eis_draws)
        paths, normals, forward, simulate = (
            weights.paths,
            weights.normals,
            weights.plates,
            weights.simulation,
        )
        factors = _without_rows_below(target, series.cells)
        jacobians = [
            Factor(normals.ravel(), -0.5 * Cell(normals.ravel()) ** 2, span),
            Factor(series.cells[:1], Cell(weights.log_mean), span),
        ]
        enter = in_order(target, [Stored(normals[1:].ravel(), op("standard_normal"), span)])
        leave = [
            *(run for plate in weights.choose_path() for run in target.code.runs(plate)),
            *target.refresh(series.cells),
        ]
    inverse = [*importance.plates, *importance.inverse(normals[0])]
    transforms.append(
        Transform(normals.ravel(), [*importance.plates, *forward], inverse, jacobians)
    )
    density = density_of(target, transforms, block.alone, normals.size, factors, enter, leave)
    cells = join([cells_of(block.latents), series.cells])
    sampler = HamiltonianUpdate(density, memory.reserve, name := memory.describe(cells))
    moments = memory.reserve(1 + 2 * series.size)
    gather = Counted(0, add_moments, series.cells, importance.points[1], moments), 0, series.size
    kind = "a latent series" if (series.successor >= 0).any() else "a plate of independent effects"
    return EisUpdate(
        cells,
        name,
        "EIS-HMC",
        f"{series.name} is {kind}, whose children each read one cell of it",
        [*sampler.runs, gather, *(one.watch for one in maps)],
        [_settings(choices), *block.details()],
        least_warmup=sampler.least_warmup,
        sampler=sampler,
        maps=maps,
        tuner=Tuner(importance, paths, normals, simulate),
        moments=moments,
    )


def _without_rows_below(target: Target, cells: np.ndarray) -> list[Factor]:
    everything = np.arange(target.first_factor, target.dependence.size)
    return target.factors_at(np.setdiff1d(everything, target.factors_below(cells)))


def _settings(choices: Choices) -> str:
    paths = f"{choices.eis_draws} importance path{'s' * (choices.eis_draws > 1)}"
    if choices.eis_regressions is None:
        return f"one regression on three points that warm-up places, and {paths}"
    regressions = f"{choices.eis_regressions} regressions on common random numbers"
    return f"a second-order expansion, then {regressions}, and {paths}"
