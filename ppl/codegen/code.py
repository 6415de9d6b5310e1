"""Routines for plates: store them, or add up their log density."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.codegen.effects import Effect, Total, Write
from ppl.codegen.emit import Emitter, Slots
from ppl.codegen.joint import parts_of
from ppl.codegen.lean import lean, without_constants
from ppl.codegen.stages import Stage, ahead_of_recursion, stages
from ppl.codegen.work import LANES_WORK, Counted, Run, row_work
from ppl.errors import Span
from ppl.expr.nodes import Cell
from ppl.expr.walk import touches
from ppl.graph.memory import Memory
from ppl.graph.plates import Applied, Definition, Factor, Stored
from ppl.jit import Generated, Routine


class Code:
    """Makes each plate's routines once."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._by_row: dict[Definition | Factor, Routine] = {}
        self._whole: dict[Definition | Factor, list[Run]] = {}
        self._recursive: dict[Stored, bool] = {}

    def routine(
        self,
        size: int,
        effects: Sequence[Effect],
        purpose: str,
        span: Span,
        recursive: bool = False,
        backward: bool = False,
        slots: Slots | None = None,
    ) -> Counted:
        """One routine, which may be run on any range of the rows."""
        emitter = Emitter(effects, size, recursive, slots)
        remark = f"{purpose}, line {span.line}: {span.text[:120]}"
        remark = "".join(c if c.isascii() and c.isprintable() else "?" for c in remark)
        source = Generated(f"# {remark}\n{emitter.source(backward)}", emitter.namespace)
        pace = LANES_WORK if slots else 1 + 2 * recursive
        return Counted(row_work(effects) * pace, source, *emitter.args)

    def passes(self, size: int, effects: Sequence[Effect], purpose: str, span: Span) -> list[Run]:
        """The quickest way to apply effects to all the rows, none of which reads another."""
        parts = stages(size, effects, self.memory.reserve) if effects else []
        return self._compiled(parts, purpose, span)

    def _compiled(self, parts: Sequence[Stage], purpose: str, span: Span) -> list[Run]:
        return [(self.routine(rows, part, purpose, span), 0, rows) for rows, part in parts]

    def is_recursive(self, plate: Stored) -> bool:
        if plate not in self._recursive:
            self._recursive[plate] = plate.size > 1 and touches(
                plate.expr, self.memory.mask(plate.cells)
            )
        return self._recursive[plate]

    def by_row(self, plate: Definition | Factor) -> Routine:
        """Store a plate's rows, or return their log density up to a constant."""
        if plate not in self._by_row:
            if isinstance(plate, Applied):
                routine = plate.routine()
                cells = plate.inputs.counts  # the dearest procedures factor a matrix
                work = 30 + float(np.mean(3 * cells + cells**1.5 / 8))
                self._by_row[plate] = Counted(work, routine.code, *routine.args)
            else:
                recursive = isinstance(plate, Stored) and self.is_recursive(plate)
                self._by_row[plate] = self.routine(plate.size, *task_of(plate), recursive)
        return self._by_row[plate]

    def runs(
        self, plate: Definition | Factor, first: int = 0, last: int | None = None
    ) -> list[Run]:
        """The same for a range of rows, by default all of them."""
        last = plate.size if last is None else last
        if last - first < plate.size or isinstance(plate, Applied):
            return [(self.by_row(plate), first, last)]
        if plate not in self._whole:
            size, (effects, purpose, span) = plate.size, task_of(plate)
            if isinstance(plate, Stored) and self.is_recursive(plate):
                is_own = self.memory.mask(plate.cells)
                ahead, rest = ahead_of_recursion(size, effects, is_own, self.memory.reserve)
                serial = self.routine(size, rest, purpose, span, recursive=True), 0, size
                self._whole[plate] = [*self.passes(size, ahead, purpose, span), serial]
            elif len(parts := stages(size, effects, self.memory.reserve)) == 1:
                self._whole[plate] = [(self.by_row(plate), 0, size)]
            else:
                self._whole[plate] = self._compiled(parts, purpose, span)
        return self._whole[plate]


def task_of(plate: Stored | Factor) -> tuple[list[Effect], str, Span]:
    if isinstance(plate, Stored):
        return (
            [Write(Cell(part.cells), lean(part.expr)) for part in parts_of(plate)],
            "values",
            plate.span,
        )
    return [Total(lean(without_constants(plate.expr)))], "log density", plate.span
