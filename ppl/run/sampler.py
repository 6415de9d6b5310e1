"""What the run loop needs of a compiled model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ppl.results.layout import Layout, UpdateReport


class Chain(Protocol):
    """One Markov chain. `memory` and `rng` are its whole state, tuning included.

    Its draws do not depend on how the sweeps are divided among calls, and `advance` releases
    the GIL.
    """

    memory: np.ndarray
    rng: np.random.Generator

    def advance(self, sweeps: int) -> None:
        """Run sweeps and record nothing."""

    def draw(self, out: np.ndarray, thin: int) -> None:
        """Fill a C-contiguous (draws, layout.width) array, with `thin` sweeps before each row."""

    def open_window(self, sweeps: int) -> None:
        """Begin a window of warm-up that will last this many sweeps."""

    def close_window(self, last: bool) -> None:
        """Retune from the window. After the last one, tuning is frozen and counts restart."""

    def log_density(self) -> float:
        """The log density of the current state, up to a constant. Costs about a sweep."""

    def work(self) -> float:
        """The work done so far, counted (never timed) in units of about a nanosecond."""


@dataclass(frozen=True)
class Review:
    """What the updates say of the sweeps since warm-up ended."""

    reports: list[UpdateReport]
    retune: bool = False  # an update has changed a setting, and asks for warm-up to reopen
    doubts: tuple[str, ...] = ()  # reasons, such as divergences, not to call the run converged
    warnings: tuple[str, ...] = ()  # about the model, such as a prior cut off by invalid values


class Sampler(Protocol):
    layout: Layout
    exact: bool  # draws are independent, so there is no warm-up
    least_warmup: int  # the sweeps that tuning needs
    notes: list[str]  # for the summary

    def start(self, number: int, rng: np.random.Generator) -> Chain:
        """Chain `number` (from 0) at a valid starting point. Raises ModelError if none exists."""

    def review(self, chains: list[Chain], may_retune: bool) -> Review: ...
