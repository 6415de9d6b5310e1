"""What the columns of a matrix of draws mean."""

from __future__ import annotations

from dataclasses import dataclass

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
