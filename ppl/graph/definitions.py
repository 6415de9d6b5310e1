"""The growing list of plates that compute cells: the model's own, and hidden ones."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import Cell, Constant, Expr, column, digest, values_of
from ppl.expr.ragged import Ragged
from ppl.graph.memory import Memory
from ppl.graph.plates import Applied, Definition, Stored
from ppl.kernels.procedure_calls import scratch_needed
from ppl.kernels.procedures import PROCEDURES


class Definitions:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.plates: list[Definition] = []
        self.random_indices: list[tuple[Expr, Span]] = []
        self._made: dict[Hashable, np.ndarray] = {}

    def add(self, plate: Definition) -> None:
        self.plates.append(plate)
        self.memory.defined[plate.cells] = True

    def store(
        self, expr: Expr, size: int, span: Span, inlinable: bool = False, cut: bool = False
    ) -> np.ndarray:
        """Cells that hold the expression's value in each row."""
        if isinstance(expr, Cell) and not cut:
            return column(expr.addresses, size)
        key = (expr, size, cut)
        if key not in self._made:
            if isinstance(expr, Constant):
                self._made[key] = self.memory.constants(column(values_of(expr), size))
            else:
                self._made[key] = self.memory.allocate(size)
                self.add(Stored(self._made[key], expr, span, inlinable, cut))
        return self._made[key]

    def call(
        self, name: str, inputs: Ragged, sizes: np.ndarray, results: np.ndarray, span: Span
    ) -> np.ndarray:
        """Cells that hold a procedure's results, of which each row has `results`."""
        procedure, memory = PROCEDURES[name], self.memory
        key = object() if procedure.random else (name, digest(inputs.items), digest(sizes))
        if key not in self._made:
            work = int(np.max(procedure.work(*sizes.T)))
            scratch = memory.allocate(scratch_needed(inputs.counts.max(), results.max(), work))
            outputs = Ragged(results, memory.allocate(results.sum()))
            plate = Applied(
                name, inputs, sizes, outputs, int(scratch[0]) if scratch.size else 0, span
            )
            if procedure.random or not memory.known[inputs.items].all():
                self.add(plate)
            else:
                plate.routine()(memory.values, None, 0, plate.size)
                memory.fix(plate.cells, memory.values[plate.cells])
            self._made[key] = plate.cells
        return self._made[key]
