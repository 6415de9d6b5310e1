"""The gradient of the factors that depend on some cells, through any stored nodes between."""

from __future__ import annotations

import numpy as np

from ppl.codegen import Adjoints, Counted, Run
from ppl.expr.differentiate import influences
from ppl.graph.plates import Applied, Definition, Factor
from ppl.kernels.cells import clear
from ppl.kernels.procedures import PROCEDURES
from ppl.plan.target import Blanket, Target, cells_of

CLEAR_WORK = 0.1


def gradient_runs(
    target: Target, blanket: Blanket, with_value: bool = True
) -> tuple[list[Run], int]:
    """Runs that leave the slope of each of the blanket's cells in turn, and the first's address."""
    adjoints = Adjoints(target.code, blanket.cells)
    runs = target.runs(blanket.stored)
    runs.append((Counted(CLEAR_WORK, clear), adjoints.base, adjoints.base + len(blanket.cells)))
    for factor in blanket.factors:
        runs += adjoints.of_factor(factor, with_value)
    for plate, first, last in reversed(blanket.stored):
        runs += adjoints.of_definition(plate, first, last)
    return runs, adjoints.base


def rough_cells(target: Target) -> np.ndarray:
    """A mask of the cells in which the log density jumps, or has no slope that can be computed."""
    size = len(target.memory.values)
    smooth, rough = np.zeros(size, bool), np.zeros(size, bool)

    def spread(plate: Definition | Factor, is_smooth: bool, bounds_are_met: bool = False) -> None:
        if isinstance(plate, Applied):
            has_adjoint = PROCEDURES[plate.name].adjoint is not None
            (smooth if is_smooth and has_adjoint else rough)[plate.inputs.items] = True
            return
        for cells, is_smooth_here in influences(plate.expr, bounds_are_met):
            (smooth if is_smooth and is_smooth_here else rough)[cells] = True

    # Bounds on an unknown are met by a transform or, those of I(), turn a trajectory back.
    transformed = [latent for latent in target.latents if not latent.is_discrete]
    is_transformed = target.memory.mask(cells_of(transformed))
    for factor in target.live_factors:
        spread(factor, True, bool(is_transformed[factor.nodes].all()))
    pending = {(plate, kind) for plate in target.stored if not plate.cut for kind in (True, False)}
    ordered = [(plate, kind) for plate in reversed(target.stored) for kind in (True, False)]
    while pending:
        before = len(pending)
        for plate, kind in ordered:
            if (plate, kind) in pending and (smooth if kind else rough)[plate.cells].any():
                pending.remove((plate, kind))
                spread(plate, kind)
        if len(pending) == before:
            break
    return rough
