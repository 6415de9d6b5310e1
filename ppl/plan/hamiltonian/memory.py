"""Where a gradient sampler keeps its state in a chain's memory, and the routines that read it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.jit import Routine
from ppl.kernels import leapfrog as slot
from ppl.kernels.hamiltonian import transition
from ppl.plan.hamiltonian.density import Density
from ppl.plan.hamiltonian.metric import DenseMetric, LowRankMetric, Metric
from ppl.plan.hamiltonian.proposal import Proposer

DEEPEST_TREE = 10
PROPOSAL_COUNTS = (0, 1, 2, 3, 4, 6, 8, 16)  # that may make a sweep
_ALWAYS_DENSE, _MOST_DENSE, _MOST_LOW_RANK = 64, 500, 20_000
_MOST_RANK = 32
_MULTIPLY_WORK = 0.15


class Memory:
    def __init__(self, density: Density, allocate: Callable[[int], int]) -> None:
        self.density = density
        size = density.size
        self.adapted = adapted = size - density.standardised  # the coordinates with a metric
        self.starts_dense = 0 < adapted <= _ALWAYS_DENSE or (
            0 < adapted <= _MOST_DENSE and adapted**2 <= density.gradient_work
        )
        self.may_be_dense = 0 < adapted <= _MOST_DENSE
        self._most_rank = _MOST_RANK if 0 < adapted <= _MOST_LOW_RANK else 0
        self.capacity = int(np.clip(200_000 // max(adapted, 1), 48, 400))
        rows = adapted if self.may_be_dense else self._most_rank
        matrix = max(rows * adapted, 1)
        point = 1 + 3 * size
        self._state, current = allocate(slot.STATE_SIZE), allocate(point)
        self._scale, self._left, self._right = allocate(size), allocate(matrix), allocate(matrix)
        self._history = allocate(self.capacity * (1 + 2 * adapted))
        self._skews = allocate(5 * density.standardised)
        self._offers = allocate(3 * len(PROPOSAL_COUNTS))
        self.proposer = (
            Proposer(density, self._state, current, self._skews, allocate)
            if density.batch
            else None
        )
        self.transition = Routine(
            transition,
            density.chart,
            0 if density.enter is None else density.enter,
            0 if density.leave is None else density.leave,
            0 if self.proposer is None else self.proposer.routine,
            int(density.alone),
            size,
            adapted,
            self._state,
            current,
            allocate(3 * point),
            allocate(3 * size * (DEEPEST_TREE + 1)),
            allocate(2 * size),
            self._scale,
            self._left,
            self._right,
            self._history,
            int(density.leave_draws),
            self._skews,
            allocate(point),
        )

    @property
    def slicing_switch(self) -> int:
        return self._state + slot.IS_SLICED

    def state(self, v: np.ndarray) -> np.ndarray:
        return v[self._state : self._state + slot.STATE_SIZE]

    def skews(self, v: np.ndarray) -> np.ndarray:
        """A row of skews for the standardised coordinates, then four of their moments."""
        return _matrix(v, self._skews, 5, self.density.standardised)

    def offers(self, v: np.ndarray) -> np.ndarray:
        """Rows of autocorrelation times, costs and guard periods, for the `PROPOSAL_COUNTS`."""
        return _matrix(v, self._offers, 3, len(PROPOSAL_COUNTS))

    def history(self, v: np.ndarray) -> np.ndarray:
        """The window's rows of [log density, q, whitened gradient]; jumps in them if not alone."""
        return _matrix(v, self._history, int(self.state(v)[slot.RECORDED]), 1 + 2 * self.adapted)

    def metric(self, v: np.ndarray) -> Metric:
        rank = int(self.state(v)[slot.RANK])
        return (DenseMetric if self.state(v)[slot.DENSE] else LowRankMetric).from_matrices(
            v[self._scale : self._scale + self.adapted],
            _matrix(v, self._left, rank, self.adapted),
            _matrix(v, self._right, rank, self.adapted),
        )

    def set_metric(self, v: np.ndarray, metric: Metric) -> None:
        scale, left, right = metric.matrices()
        density, state, rank = self.density, self.state(v), len(left)
        v[self._scale : self._scale + density.size] = np.pad(
            scale, (0, density.standardised), constant_values=1.0
        )
        _matrix(v, self._left, rank, self.adapted)[:] = left
        _matrix(v, self._right, rank, self.adapted)[:] = right
        state[slot.RANK], state[slot.LOCATED] = rank, 0.0
        state[slot.DENSE] = dense = isinstance(metric, DenseMetric)
        product = _MULTIPLY_WORK * left.size * (1 if dense else 2)
        maps = 15.0 * density.bounded.sum()
        state[slot.STEP_WORK] = density.gradient_work + 80 + 4 * density.size + maps + 2 * product

    def dense_work(self) -> float:
        """What a dense metric adds to a step."""
        return 2 * _MULTIPLY_WORK * self.adapted**2

    def affordable_rank(self) -> int:
        """The rank whose products cost about as much as the rest of a step."""
        rest = self.density.gradient_work + 10 * self.density.size
        return min(self._most_rank, int(rest / (4 * _MULTIPLY_WORK * self.adapted)))


def _matrix(v: np.ndarray, address: int, rows: int, columns: int) -> np.ndarray:
    return v[address : address + rows * columns].reshape(rows, columns)
