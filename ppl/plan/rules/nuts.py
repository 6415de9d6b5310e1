"""Continuous nodes in which the log density is smooth, moved together along its gradient.

The update has a target of its own, in free coordinates. It maps the model's state to them on
entering and back on leaving, so that the other updates of the sweep need not know.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.codegen import Run, work_of
from ppl.expr.ragged import join
from ppl.graph.dependence import Dependence
from ppl.graph.plates import Definition, Factor
from ppl.graph.resolve import cells_read
from ppl.jit import Schedule
from ppl.plan.gradient import gradient_runs
from ppl.plan.hamiltonian import Density, HamiltonianUpdate
from ppl.plan.target import Latent, Target, cells_of, ranges_of
from ppl.plan.transforms import Transform, transform
from ppl.plan.update import Findings, Update, cut_off_warning


def in_order(target: Target, plates: Sequence[Definition]) -> list[Run]:
    """Runs for some plates, after those for the stored nodes that they read."""
    needed = target.graph.resolver.needed_by(
        [cells for plate in plates for cells in cells_read(plate)]
    )
    dependence = Dependence([*(plate for plate in needed if not plate.cut), *plates], target.memory)
    return target.runs(ranges_of(dependence, np.arange(dependence.size)))


def density_of(
    target: Target,
    transforms: Sequence[Transform],
    alone: bool,
    standardised: int = 0,
    factors: Sequence[Factor] | None = None,
    enter: Sequence[Run] = (),
    leave: Sequence[Run] = (),
) -> Density:
    """The density of the transforms' coordinates."""
    memory, cells = target.memory, join([one.coordinates for one in transforms])
    inner = replace(
        target,
        factors=[
            *(target.factors if factors is None else factors),
            *(j for one in transforms for j in one.jacobians),
        ],
        own=[*target.own, *(plate for one in transforms for plate in one.forward)],
    )
    blanket = inner.blanket(cells)
    refresh = inner.runs(blanket.stored)
    gradient, slopes = gradient_runs(inner, blanket)
    value = [*refresh, *(run for factor in blanket.factors for run in inner.code.runs(factor))]
    # When no other update reads the stored nodes, only the model's own need be restored.
    mapped = join([plate.cells for one in transforms for plate in one.forward])
    made = np.intersect1d(inner.dependence.making(mapped), inner.dependence.below(cells))
    restore = inner.runs(ranges_of(inner.dependence, made)) if alone else refresh
    entering = [*enter, *in_order(target, [plate for one in transforms for plate in one.inverse])]
    return Density(
        cells,
        np.where(np.abs(memory.lower[cells]) < 1e-300, 0.0, memory.lower[cells]),
        memory.upper[cells].copy(),
        Schedule(value),
        Schedule(gradient),
        slopes + np.arange(len(cells)),
        work_of(value),
        work_of(gradient),
        standardised,
        Schedule(entering) if entering else None,
        Schedule([*restore, *leave]) if restore else None,
        alone,
    )


@dataclass(eq=False, kw_only=True)
class GradientUpdate(Update):
    sampler: HamiltonianUpdate

    def prepare(self, v: np.ndarray, rng: np.random.Generator) -> None:
        self.sampler.prepare(v, rng)

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        self.sampler.open_window(v, rng, sweeps)

    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        self.sampler.close_window(v, rng, last)

    def extra_work(self, v: np.ndarray) -> float:
        return self.sampler.work(v)

    def review(self, memories: list[np.ndarray], may_retune: bool) -> Findings:
        report, retune, doubts = self.sampler.review(memories, may_retune)
        moves = self.sampler.transitions(memories)
        return Findings(report, retune, doubts, cut_off_warning(self.nodes, report.invalid, moves))


def nuts_update(target: Target, latents: Sequence[Latent], alone: bool, reason: str) -> Update:
    density = density_of(target, [transform(target, latent) for latent in latents], alone)
    cells = cells_of(latents)
    sampler = HamiltonianUpdate(
        density, target.memory.reserve, name := target.memory.describe(cells)
    )
    details = [
        "warm-up may change to fixed trajectories or independence proposals, if they are quicker"
    ]
    return GradientUpdate(
        cells,
        name,
        "NUTS",
        reason,
        list(sampler.runs),
        details,
        least_warmup=sampler.least_warmup,
        sampler=sampler,
    )
