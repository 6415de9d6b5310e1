"""A spread is also moved with its effects in tow, which takes the chain out of a funnel's neck.

With x = centre + spread * u, a slice step moves the spread's parameter while u is held. Taken in
turn with the ordinary update, which holds x, that is the interweaving of Yu and Meng (2011). It is
an exact change of variables for any centre and spread. Warm-up keeps the step only where the
parameter is slow without it, and it moves the parameter enough for its cost.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.codegen import Counted, work_of
from ppl.expr.nodes import Cell, Expr
from ppl.expr.ragged import join
from ppl.expr.simplify import op
from ppl.graph.plates import Factor, Stored
from ppl.graph.resolve import cells_read
from ppl.jit import Schedule
from ppl.kernels import sites, trial
from ppl.plan.floor import SLICE_EVALUATIONS, TUNING_SWEEPS
from ppl.plan.series import Spread, is_normal_like, spreads_of
from ppl.plan.sites import Blankets, Sites
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.update import Findings, Update

LEAST_EFFECTS = 3  # for each cell of the parameter
LEAST_RESOLUTION = 1e-11
SLOW = 2.5  # the parameter's variance, in squared jumps of the rest of the sweep
#: The ledger. The work is that which was done before the present window.
HAS_BEGUN, OWN_WORK, OTHERS_WORK = range(3)


@dataclass(eq=False, kw_only=True)
class Interweaving(Update):
    state: int
    rows: np.ndarray  # the addresses of the trial's rows
    ledger: np.ndarray
    step_work: float
    others: Sequence[Update]

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        super().open_window(v, rng, sweeps)
        # Not in the first window: towing effects that the data have not yet placed shrinks them.
        is_kept = v[self.ledger[HAS_BEGUN]]
        v[self.ledger] = 1.0, self.extra_work(v), self._others_work(v)
        v[self.state : self.state + trial.ROWS], v[self.rows] = (is_kept, 1.0, 0.0), 0.0

    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        super().close_window(v, rng, last)
        sweeps = v[self.state + trial.SWEEPS]
        v[self.state + trial.MEASURING], v[self.state + trial.KEPT] = 0.0, 1.0
        if last and sweeps >= TUNING_SWEEPS / 3:
            _, mean, square, own, other = v[self.rows] / sweeps
            rest = sum(update.sweep_work for update in self.others)
            rest += (self._others_work(v) - v[self.ledger[OTHERS_WORK]]) / sweeps
            pays = (square - mean**2 > SLOW * other) & (own * rest > 0.25 * other * self.step_work)
            v[self.state + trial.KEPT] = pays.any()

    def extra_work(self, v: np.ndarray) -> float:
        return float(v[self.ledger[OWN_WORK]] + v[self.state + trial.SWEEPS] * self.step_work)

    def _others_work(self, v: np.ndarray) -> float:
        return sum(update.extra_work(v) for update in self.others)

    def review(self, memories: list[np.ndarray], may_retune: bool) -> Findings:
        return Findings()


def scales(target: Target, effects: Sequence[Latent]) -> Iterator[tuple[Latent, list[Latent]]]:
    """Each plate of scalars that sets the spread of some effects, with those effects."""
    feeding: dict[Latent, np.ndarray] = {}
    for latent in filter(is_normal_like, effects):
        plates = [Stored(one.cells, one.spread, one.span) for one in spreads_of(target, latent)]
        read = [cells for plate in plates for cells in cells_read(plate)]
        read += [
            cells for plate in target.graph.resolver.needed_by(read) for cells in cells_read(plate)
        ]
        feeding[latent] = join([cells.ravel() for cells in read])
    for latent in target.latents if feeding else ():
        if latent.is_scalar and not latent.is_discrete:
            is_mine = target.memory.mask(latent.cells.items)
            mine = [other for other, read in feeding.items() if is_mine[read].any()]
            if latent not in mine and len(cells_of(mine)) >= LEAST_EFFECTS * len(latent):
                yield latent, mine


def _log_jacobian(part: Spread) -> Expr:
    """The step keeps to spreads at which x still has the digits to give u back."""
    is_resolved = op(">", part.spread, LEAST_RESOLUTION * op("abs", part.centre) + 1e-100)
    return op("inside", is_resolved, op("log", part.spread))


def interweaving(
    target: Target, parameter: Latent, effects: Sequence[Latent], others: Sequence[Update]
) -> Update:
    memory, cells = target.memory, parameter.cells.items
    parts: list[Spread] = [one for latent in effects for one in spreads_of(target, latent)]
    held = [memory.allocate(len(one.cells)) for one in parts]
    pairs = list(zip(parts, held, strict=True))
    forward = [Stored(one.cells, one.centre + one.spread * Cell(u), one.span) for one, u in pairs]
    inverse = [Stored(u, (Cell(one.cells) - one.centre) / one.spread, one.span) for one, u in pairs]
    jacobians = [Factor(one.cells, _log_jacobian(one), one.span) for one in parts]
    inner = replace(target, factors=[*target.factors, *jacobians], own=[*target.own, *forward])
    record = Sites(inner, parameter)
    slicing = record.routine(
        sites.slice_sites, Blankets.of(inner, parameter.cells), SLICE_EVALUATIONS
    )
    step = [*target.in_order(inverse), (slicing, 0, record.count)]
    rows = np.arange(5 * len(cells)).reshape(5, -1)
    state = memory.reserve(trial.ROWS + rows.size)
    gate = Counted(
        0, trial.on_trial, Schedule(step), cells, parameter.lower, parameter.upper, state
    )
    towed = memory.describe(cells_of(effects))
    return Interweaving(
        cells,
        parameter.name,
        f"interweaving with {towed}, if warm-up finds that it pays",
        f"it sets the spread of {towed}",
        [(gate, 0, len(cells))],
        counters=[record.counters],
        least_warmup=TUNING_SWEEPS,
        state=state,
        rows=state + trial.ROWS + rows,
        ledger=memory.reserve(3) + np.arange(3),
        step_work=work_of(step),
        others=others,
    )
