"""The gradient of the factors that depend on some cells, through any stored nodes between."""

from __future__ import annotations

import numpy as np

from ppl.codegen import Adjoints, Counted, Run
from ppl.expr.differentiate import influences
from ppl.graph.plates import Applied, Definition, Factor
from ppl.kernels.cells import clear, clear_listed
from ppl.kernels.procedures import PROCEDURES
from ppl.plan.target import Blanket, Target

CLEAR_WORK = 0.3


def clearing(cells: np.ndarray) -> list[Run]:
    if not cells.size:
        return []
    if np.ptp(cells) < len(cells):
        return [(Counted(CLEAR_WORK / 3, clear), int(cells.min()), int(cells.max()) + 1)]
    return [(Counted(CLEAR_WORK, clear_listed, cells), 0, len(cells))]


def gradient_runs(
    target: Target, blanket: Blanket, free: int, with_value: bool = True
) -> tuple[list[Run], int]:
    """Runs that add each cell's slope to the cell a fixed offset further on, and that offset.

    The caller clears the slopes of the first `free` cells of the blanket.
    """
    offset = target.slope_offset()
    adjoints = Adjoints(target.code, target.memory.mask(blanket.cells), offset)
    runs = [*target.runs(blanket.stored), *clearing(np.sort(blanket.cells[free:]) + offset)]
    for factor in blanket.factors:
        runs += adjoints.of_factor(factor, with_value)
    for plate, first, last in reversed(blanket.stored):
        if not isinstance(plate, Applied) or PROCEDURES[plate.name].adjoint:
            runs += adjoints.of_definition(plate, first, last)
    return runs, offset


def rough_cells(target: Target, ignored: frozenset = frozenset()) -> np.ndarray:
    """A mask of the cells in which the log density jumps, or has no slope that can be computed."""
    size = len(target.memory.values)
    smooth, rough = np.zeros(size, bool), np.zeros(size, bool)

    def spread(plate: Definition | Factor, is_smooth: bool) -> None:
        if isinstance(plate, Applied):
            has_adjoint = PROCEDURES[plate.name].adjoint is not None
            (smooth if is_smooth and has_adjoint else rough)[plate.inputs.items] = True
            return
        for cells, is_smooth_here in influences(plate.expr, ignored):
            (smooth if is_smooth and is_smooth_here else rough)[cells] = True

    for factor in target.live_factors:
        spread(factor, True)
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
