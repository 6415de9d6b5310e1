"""Evaluating the rows of plates that depend on constants alone, through recursions too."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.expr.evaluate import evaluate
from ppl.expr.nodes import RANDOM
from ppl.expr.ragged import Ragged
from ppl.expr.walk import take
from ppl.graph.dependence import Dependence
from ppl.graph.memory import Memory
from ppl.graph.plates import Applied, Definition


def fold(plates: Sequence[Definition], memory: Memory, rng: np.random.Generator) -> bool:
    """Fix every cell that can be computed, a wave at a time. Returns whether a variable gained."""
    graph = Dependence(plates, memory)
    waiting = graph.inputs.counts.copy()
    unwritten = graph.outputs.keep(~memory.known[graph.outputs.items]).counts > 0
    wave, gained = np.flatnonzero((waiting == 0) & unwritten), False
    while wave.size:
        for plate, rows in graph.by_plate(wave):
            if isinstance(plate, Applied):
                routine = plate.routine()
                for row in rows.tolist():
                    routine(memory.values, rng, row, row + 1)
                cells = plate.outputs.take(rows).items
                memory.fix(cells, memory.values[cells])
            else:
                expr = take(plate.expr, rows)
                values = evaluate(expr, len(rows), memory.values, rng if expr.has(RANDOM) else None)
                memory.fix(cells := plate.cells[rows], values)
            gained = gained or memory.variable_at(int(cells[0])) is not None
        written = graph.outputs.take(wave).items
        readers = graph.readers(Ragged(np.array([len(written)]), written)).items
        np.subtract.at(waiting, readers, 1)
        wave = np.unique(readers[(waiting[readers] == 0) & unwritten[readers]])
    return gained
