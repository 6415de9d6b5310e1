"""Pseudo-marginal HMC with efficient importance sampling (Osmundsen, Kleppe and Liesenfeld 2018).

A latent series, or a plate of independent effects, is written as a function of the parameters and
of standard normal u by its importance density. HMC then runs on (theta, u), where the two are
nearly independent and no funnel is left. With n paths it runs on the mean of their weights, which
estimates p(y | theta) without bias, and the model's path is drawn from them by weight.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.codegen import Run
from ppl.expr.nodes import Cell, Data, Expr, Pick
from ppl.expr.ragged import join
from ppl.expr.sets import difference
from ppl.expr.simplify import loop, op, sum_of, total
from ppl.graph.plates import Definition, Factor, Stored
from ppl.plan.choices import Choices
from ppl.plan.coordinates import density_of
from ppl.plan.importance import Importance
from ppl.plan.rules.nuts import Block, GradientUpdate
from ppl.plan.series import Series
from ppl.plan.target import Target, cells_of
from ppl.plan.transforms import Transform
from ppl.plan.tuning import Tuner
from ppl.plan.update import Update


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


def eis_update(target: Target, series: Series, block: Block, choices: Choices) -> Update:
    """`block` holds the parameters."""
    importance = Importance(series, choices.eis_regressions)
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
        enter = target.in_order([Stored(normals[1:].ravel(), op("standard_normal"), span)])
        leave = [
            *(run for plate in weights.choose_path() for run in target.code.runs(plate)),
            *target.refresh(series.cells),
        ]
    inverse = [*importance.plates, *importance.inverse(normals[0])]
    transforms.append(
        Transform(normals.ravel(), [*importance.plates, *forward], inverse, jacobians)
    )
    cells = join([cells_of(block.latents), series.cells])
    proposed = None if choices.insists_on_eis else cells
    density = density_of(
        target, transforms, block.alone, normals.size, factors, enter, leave, proposed
    )
    tuner = Tuner(
        target,
        importance.points,
        target.in_order(importance.plates),
        simulate,
        normals,
        series.cells,
        copy=paths[0],
    )
    kind = "a latent series" if series.is_serial else "a plate of independent effects"
    reason = f"{series.name} is {kind}, whose children each read one cell of it"
    details = [_settings(choices), *block.details()]
    return GradientUpdate.of(target, density, cells, "EIS-HMC", reason, details, maps, tuner)


def _without_rows_below(target: Target, cells: np.ndarray) -> list[Factor]:
    everything = np.arange(target.first_factor, target.dependence.size)
    return target.factors_at(difference(everything, target.factors_below(cells)))


def _settings(choices: Choices) -> str:
    paths = f"{choices.eis_draws} importance path{'s' * (choices.eis_draws > 1)}"
    if choices.eis_regressions is None:
        return f"one regression on three points that warm-up places, and {paths}"
    regressions = f"{choices.eis_regressions} regressions on common random numbers"
    return f"a second-order expansion, then {regressions}, and {paths}"
