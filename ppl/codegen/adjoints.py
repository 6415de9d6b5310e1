"""Routines that pass slopes back through plates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.codegen.code import Code
from ppl.codegen.effects import Effect, Total, Write, adjoint
from ppl.codegen.joint import parts_of
from ppl.codegen.lean import lean, without_constants
from ppl.codegen.work import Counted, Run
from ppl.expr.differentiate import Seed, slopes
from ppl.expr.nodes import ONE, VARIES, ZERO, Cell, Expr, Op
from ppl.expr.simplify import op
from ppl.graph.plates import Applied, Definition, Factor, Stored
from ppl.jit import Routine
from ppl.kernels.procedure_calls import call_adjoint
from ppl.kernels.procedures import PROCEDURES


class Adjoints:
    """Routines that add up the log density's slope in each of some cells.

    The slopes follow one another from the address `base`, in the order of the cells.
    """

    def __init__(self, code: Code, cells: np.ndarray) -> None:
        self.code, self.base = code, code.memory.reserve(len(cells) + 1)
        self._active = code.memory.mask(cells)
        self._slope = np.full(len(self._active), self.base + len(cells))  # nothing reads the last
        self._slope[cells] = self.base + np.arange(len(cells))
        self._by_row: dict[Definition, Routine] = {}

    def of_factor(self, factor: Factor, with_value: bool = True) -> list[Run]:
        density = lean(without_constants(factor.expr))
        effects = adjoint([(density, (ONE, False))], self._active, self._slope)
        effects += [Total(density)] * with_value
        return self.code.passes(factor.size, effects, "gradient", factor.span)

    def of_definition(self, plate: Definition, first: int, last: int) -> list[Run]:
        if isinstance(plate, Applied):
            return self._of_procedure(plate, first, last)
        if plate not in self._by_row:
            outputs = [
                (lean(part.expr), (Cell(self._slope[part.cells]), True)) for part in parts_of(plate)
            ]
            effects = adjoint(outputs, self._active, self._slope)
            recursive = self.code.is_recursive(plate)
            if not effects or (last - first == plate.size and not recursive):
                return self.code.passes(plate.size, effects, "gradient", plate.span)
            if (
                recursive
                and last - first == plate.size
                and (split := self._split(plate, outputs, effects))
            ):
                return split
            self._by_row[plate] = self.code.routine(
                plate.size, effects, "gradient", plate.span, recursive, backward=recursive
            )
        return [(self._by_row[plate], first, last)]

    def _split(
        self, plate: Stored, outputs: Sequence[tuple[Expr, Seed]], effects: list[Effect]
    ) -> list[Run]:
        """A recursion's adjoint is linear in its slopes, and only that part need be serial.

        Its coefficients are computed before it, and all other slopes after it, in vector loops.
        """
        memory, size, span = self.code.memory, plate.size, plate.span
        is_own, before = memory.mask(plate.cells), list[Effect]()
        passed: dict[Cell, Expr] = {}
        for expr, (seed, _) in outputs:
            for site, (coefficient, _) in slopes([(expr, (ONE, False))], is_own).items():
                if not isinstance(site, Cell):
                    return []
                if coefficient.has(VARIES) and isinstance(coefficient, Op):
                    held = Cell(memory.reserve(size) + np.arange(size))
                    before.append(Write(held, coefficient))
                    coefficient = held
                slope = Cell(self._slope[site.addresses])
                passed[slope] = passed.get(slope, ZERO) + op("weigh", seed, coefficient)
        serial = [Write(slope, value, "+") for slope, value in passed.items()]
        after = [
            effect
            for effect in effects
            if not (isinstance(effect, Write) and effect.cell in passed)
        ]
        return [
            *self.code.passes(size, before, "coefficients of a gradient", span),
            (
                self.code.routine(size, serial, "gradient", span, recursive=True, backward=True),
                0,
                size,
            ),
            *self.code.passes(size, after, "gradient", span),
        ]

    def _of_procedure(self, plate: Applied, first: int, last: int) -> list[Run]:
        kernel, forward = PROCEDURES[plate.name].adjoint, self.code.by_row(plate)
        if kernel is None:
            return []
        if plate not in self._by_row:
            slopes = self._slope[plate.inputs.items], self._slope[plate.cells]
            work = 2 * getattr(forward, "row_work", 0)
            self._by_row[plate] = Counted(work, call_adjoint, kernel, *forward.args[1:], *slopes)
        return [(self._by_row[plate], first, last)]
