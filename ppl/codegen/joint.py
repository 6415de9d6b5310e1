"""A plate with several outputs in each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppl.expr.nodes import Op
from ppl.expr.ragged import join
from ppl.graph.plates import Pairs, Stored


@dataclass(frozen=True, eq=False)
class Joint(Stored):
    """Plates of one size, computed in one loop so that they share work and may recur together.

    Its `expr` is never computed, and only says what it reads.
    """

    parts: tuple[Stored, ...] = ()

    @staticmethod
    def of(*parts: Stored) -> Joint:
        cells, reading = join([part.cells for part in parts]), parts[0].expr
        for part in parts[1:]:
            reading = Op("+", (reading, part.expr))
        return Joint(cells, reading, parts[0].span, inlinable=False, parts=parts)

    @property
    def size(self) -> int:
        return self.parts[0].size

    def writes(self) -> Pairs:
        return np.tile(np.arange(self.size), len(self.parts)), self.cells


def parts_of(plate: Stored) -> tuple[Stored, ...]:
    return plate.parts if isinstance(plate, Joint) else (plate,)
