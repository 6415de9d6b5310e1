"""What the run loop needs of a compiled model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ppl.results.layout import Layout, UpdateReport


class Request(NamedTuple):
    """Rows to fill, one after each sweep whose number is a multiple of `every`."""

    rows: np.ndarray  # C-contiguous, and perhaps too few
    every: int


class Chain(Protocol):
    """One Markov chain. `memory` and `rng` are its whole state, tuning included.

    Its draws do not depend on how the sweeps are divided among calls, and `run` releases the GIL.
    """

    memory: np.ndarray
    rng: np.random.Generator
    state_rng: np.random.Generator  # completes the recorded states, and affects no draw

    def run(self, done: int, stop: int, requests: Sequence[Request]) -> None:
        """Run sweeps `done` + 1 to `stop`, recording draws, log densities and whole states."""

    def open_window(self, sweeps: int) -> None:
        """Begin a window of warm-up that will last this many sweeps."""

    def close_window(self, last: bool) -> None:
        """Retune from the window. After the last one, tuning is frozen and counts restart."""

    def work(self) -> float:
        """The work done so far, counted (never timed) in units of about a nanosecond."""


@dataclass(frozen=True)
class Review:
    """What the updates say of the sweeps since warm-up ended."""

    reports: list[UpdateReport]
    retune: bool = False  # an update has changed a setting, and asks for warm-up to reopen
    doubts: tuple[str, ...] = ()  # reasons, such as divergences, not to call the run converged
    warnings: tuple[str, ...] = ()  # about the model, such as a prior cut off by invalid values
    inexact: tuple[str, ...] = ()  # rules whose approximations have failed where a chain is


class Sampler(Protocol):
    layout: Layout
    continuous: np.ndarray  # the columns that a working chain keeps changing
    state_layout: Layout
    states_are_free: bool  # recording one draws nothing
    exact: bool  # draws are independent, so there is no warm-up
    least_warmup: int  # the sweeps that tuning needs
    notes: list[str]  # for the summary

    def start(self, number: int, rng: np.random.Generator) -> Chain:
        """Chain `number` (from 0) at a valid starting point. Raises ModelError if none exists."""

    def confer(self, chains: list[Chain]) -> None:
        """Finish the tuning from what all the chains saw, once each has closed its last window."""

    def review(self, chains: list[Chain], may_retune: bool) -> Review: ...
