"""What a window of warm-up shows."""

from __future__ import annotations

import math

import numpy as np

from ppl.kernels import leapfrog as slot

_LEAST_MOVES = 7


class Window:
    """`history` has rows of [log density, q, whitened gradient], or of jumps in them if other
    updates shift the density. `draws` and `slopes` are its centred q and gradients."""

    def __init__(self, history: np.ndarray, state: np.ndarray, size: int, alone: bool) -> None:
        self.history = history
        self.tree_steps = state[slot.TREE_STEPS] / max(state[slot.TREES], 1.0)
        means = history[:, 1:].sum(axis=0) / max(len(history), 1)
        self.mean, self.mean_slope = np.split(means, 2)
        centred = (history[:, 1:] - means) * (1.0 if alone else math.sqrt(0.5))
        self.draws, self.slopes = np.split(centred, 2, axis=1)
        rises = np.diff(history[:, 0]) if alone else history[:, 0]
        self.informative = np.count_nonzero(rises) >= _LEAST_MOVES and bool(
            np.isfinite(np.vdot(centred, centred))
        )
        #: Late in the window, the log density still rose by far more than chance allows.
        self.climbing = rises[len(rises) // 2 :].sum() > 50.0 + 7.0 * math.sqrt(
            size * state[slot.TRANSITIONS]
        )
        self.squares = np.square(self.draws).sum(axis=0)
        products = (self.draws[1:] * self.draws[:-1]).sum(axis=0)
        #: At lag 1, for the worst coordinate.
        self.autocorrelation = (products / self.squares).max(initial=0.0) if alone else 0.0
