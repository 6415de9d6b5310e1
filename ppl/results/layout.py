"""What the columns of a matrix of draws mean."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Monitor:
    """The recorded cells of one variable."""

    name: str
    shape: tuple[int, ...]  # of the whole variable; () for a scalar
    #: Row-major flat positions of the cells that are recorded, in the order of their columns.
    cells: np.ndarray
    #: Flat positions and values of the monitored cells that are constant, and have no column.
    fixed_cells: np.ndarray
    fixed_values: np.ndarray
    labels: tuple[tuple[str, ...], ...] = ()  # for each axis, its labels if it has any

    @staticmethod
    def whole(name: str, *shape: int, labels: tuple[tuple[str, ...], ...] = ()) -> Monitor:
        nothing = np.empty(0, np.int64)
        return Monitor(name, shape, np.arange(math.prod(shape)), nothing, np.empty(0), labels)

    def over(self, cells: np.ndarray) -> Monitor:
        """The same variable, with these cells recorded and none fixed."""
        return replace(self, cells=cells, fixed_cells=cells[:0], fixed_values=np.empty(0))

    @property
    def is_whole(self) -> bool:
        """Whether every cell is recorded, in order."""
        cells = self.cells
        return len(cells) == math.prod(self.shape) and bool((cells[1:] > cells[:-1]).all())


@dataclass(frozen=True, eq=False)
class Layout:
    """The monitors, whose columns follow one another."""

    monitors: tuple[Monitor, ...]

    @property
    def width(self) -> int:
        return sum(len(monitor.cells) for monitor in self.monitors)


@dataclass(frozen=True)
class UpdateReport:
    """How one update fared in the kept sweeps, over all chains."""

    nodes: str
    method: str
    acceptance: float | None = None
    divergences: int = 0
    invalid: int = 0  # proposals rejected for an invalid parameter
