"""A target as a function of free coordinates, with its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl.codegen import Run, work_of
from ppl.codegen.batch import batch_of
from ppl.expr.ragged import join
from ppl.expr.sets import intersection
from ppl.graph.plates import Factor
from ppl.jit import Schedule
from ppl.plan.gradient import gradient_runs
from ppl.plan.hamiltonian import Density
from ppl.plan.target import Target, ranges_of
from ppl.plan.transforms import Transform

MOST_PROPOSED = 64  # coordinates; more have no dense metric to start a proposal from


def density_of(
    target: Target,
    transforms: Sequence[Transform],
    alone: bool,
    standardised: int = 0,
    factors: Sequence[Factor] | None = None,
    enter: Sequence[Run] = (),
    leave: Sequence[Run] = (),
    proposed: np.ndarray | None = None,
) -> Density:
    """The density of the transforms' coordinates.

    `proposed` are the model's cells that they move, if independence proposals may be tried.
    """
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
    batch, has_few = None, 0 < len(cells) - standardised <= MOST_PROPOSED
    if proposed is not None and alone and has_few and not leave:
        rows = [*blanket.stored, *((factor, 0, factor.size) for factor in blanket.factors)]
        batch = batch_of(inner.code, rows, cells, blanket.cells, join([proposed, target.outputs]))
    # When no other update reads the stored nodes, only the model's own need be restored.
    mapped = join([target.outputs, *(plate.cells for one in transforms for plate in one.forward)])
    made = intersection(inner.dependence.making(mapped), inner.dependence.below(cells))
    restore = inner.runs(ranges_of(inner.dependence, made)) if alone else refresh
    entering = [*enter, *target.in_order([plate for one in transforms for plate in one.inverse])]
    return Density(
        cells,
        np.where(np.abs(memory.lower[cells]) < 1e-300, 0.0, memory.lower[cells]),
        memory.upper[cells].copy(),
        Schedule(gradient),
        slopes + np.arange(len(cells)),
        work_of(gradient),
        standardised,
        Schedule(entering) if entering else None,
        Schedule([*restore, *leave]) if restore else None,
        alone,
        bool(leave),
        batch,
    )
