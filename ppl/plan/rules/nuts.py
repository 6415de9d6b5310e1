"""Continuous nodes in which the log density is smooth, moved together along its gradient.

The update has a target of its own, in free coordinates. It maps the model's state to them on
entering and back on leaving, so that the other updates of the sweep need not know.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.plan.coordinates import density_of
from ppl.plan.floor import floor_update
from ppl.plan.hamiltonian import Density, HamiltonianUpdate
from ppl.plan.rules.noncentre import NonCentring
from ppl.plan.rules.shear import Expansion, sheared
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.transforms import Transform, transform
from ppl.plan.tuning import Tuner
from ppl.plan.update import Findings, Update, cut_off_warning

MOST_SLICED = 12  # cells, for which slices are cheap enough to keep in reserve
LONG_TREE = 100  # steps, where a map that fits needs under 10
DEAR_GRADIENT = 50_000  # work, from which effects are not left wholly non-centred for a window


@dataclass(eq=False, kw_only=True)
class GradientUpdate(Update):
    sampler: HamiltonianUpdate
    maps: Sequence[NonCentring]
    tuner: Tuner | None
    rule: str = ""  # to plan again without, if trajectories go on diverging or are very long
    has_walls: bool = False  # or if they often meet bounds that the rule's map ignores

    @staticmethod
    def of(
        target: Target,
        density: Density,
        cells: np.ndarray,
        method: str,
        reason: str,
        details: Sequence[str],
        maps: Sequence[NonCentring],
        tuner: Tuner | None = None,
        slices: Sequence[Update] = (),
    ) -> GradientUpdate:
        name = target.memory.describe(cells)
        steps = [run for update in slices for run in update.runs]
        steps = [*target.refresh(cells), *steps] if steps else []
        sampler = HamiltonianUpdate(density, target.memory.reserve, name, steps)
        watches = [one.moments.run for one in (*maps, tuner) if one]
        cheaper = "fixed trajectories" + " or independence proposals" * bool(density.batch)
        return GradientUpdate(
            cells,
            name,
            method,
            reason,
            [*sampler.runs, *watches],
            [*details, f"warm-up may change to {cheaper}, if they are quicker"],
            counters=[address for update in slices for address in update.counters],
            least_warmup=sampler.least_warmup,
            sampler=sampler,
            maps=maps,
            tuner=tuner,
        )

    def prepare(self, v: np.ndarray, rng: np.random.Generator) -> None:
        if self.tuner:
            self.tuner.prepare(self.sampler, v, rng)
            return
        self.sampler.prepare(v, rng)
        if self.maps and self.sampler.density.gradient_work > DEAR_GRADIENT:
            scales = np.zeros(len(v))
            scales[self.sampler.density.cells] = self.sampler.scales(v)
            for one in self.maps:
                one.start_from(v, rng, scales[one.transform.coordinates])
            self.sampler.prepare(v, rng)

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        super().open_window(v, rng, sweeps)
        self.sampler.open_window(v, rng, sweeps)
        for one in (*self.maps, self.tuner):
            if one:
                one.moments.open(v)

    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        super().close_window(v, rng, last)
        if self.tuner:
            self.tuner.close_window(v, rng)
            self.sampler.forget(v)
        self.sampler.close_window(v, rng, last)
        if self.maps:
            factors = np.ones(len(v))
            for one in self.maps:
                factors[one.transform.coordinates] = one.close_window(v, last)
            self.sampler.stretch(v, factors[self.sampler.density.cells])

    def confer(self, memories: list[np.ndarray]) -> None:
        self.sampler.confer(memories)

    def extra_work(self, v: np.ndarray) -> float:
        return self.sampler.work(v)

    def review(self, memories: list[np.ndarray], may_retune: bool) -> Findings:
        report, retune, doubts = self.sampler.review(memories, may_retune)
        if self.method == "EIS-HMC":
            report = replace(report, method=f"EIS with {report.method}")
        moves = self.sampler.transitions(memories)
        warnings = cut_off_warning(self.nodes, report.invalid, moves)
        is_failing = may_retune and (doubts or self.sampler.tree_size(memories) > LONG_TREE)
        unfit = (self.rule,) if self.rule and (is_failing or (self.has_walls and warnings)) else ()
        return Findings(report, retune, doubts, warnings, unfit)


@dataclass(frozen=True)
class Block:
    """Nodes for one gradient update."""

    latents: Sequence[Latent]
    effects: Sequence[Latent]  # those among them to non-centre
    alone: bool  # no other update shares a factor with them
    expansions: Sequence[Expansion] = ()

    def coordinates(self, target: Target) -> tuple[list[Transform], list[NonCentring]]:
        others = [latent for latent in self.latents if latent not in self.effects]
        largest = max(self.effects, key=len, default=None)
        maps = [NonCentring(target, x, others if x is largest else ()) for x in self.effects]
        plain = [
            sheared(target, x, self.expansions) if self._is_sheared(x) else transform(target, x)
            for x in others
        ]
        return [*plain, *(one.transform for one in maps)], maps

    def _is_sheared(self, latent: Latent) -> bool:
        return any(one.multiplier in latent.cells.items for one in self.expansions)

    def details(self) -> list[str]:
        effects, multipliers = self.effects, filter(self._is_sheared, self.latents)
        return [
            *(f"{x.name} is non-centred, as far as warm-up finds best" for x in effects),
            *(f"{x.name} moves as its product with the spread of its effects" for x in multipliers),
        ]


def nuts_update(target: Target, block: Block, is_asked: bool) -> Update:
    transforms, maps = block.coordinates(target)
    cells = cells_of(block.latents)
    density = density_of(target, transforms, block.alone, proposed=cells)
    reason = "NUTS was asked for" if is_asked else "they are smooth, coupled and not conjugate"
    has_slices = (
        not is_asked and len(cells) <= MOST_SLICED and not any(x.is_definite for x in block.latents)
    )
    slices = [floor_update(target, latent) for latent in block.latents] if has_slices else []
    details = [*block.details(), *["slice steps join in if trajectories diverge"] * has_slices]
    return GradientUpdate.of(target, density, cells, "NUTS", reason, details, maps, slices=slices)
