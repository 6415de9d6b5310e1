"""The whole state of a run, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from ppl.errors import OptionError
from ppl.results.cells import check_size
from ppl.results.verdict import Verdict
from ppl.run.sampler import Chain, Review
from ppl.run.settings import Settings

_MOST_PROBES = 200  # log densities held for each chain


class Phase(Enum):
    WARMUP = "warm-up"
    SAMPLING = "sampling"
    DONE = "done"


@dataclass(eq=False)
class Stretch:
    """Consecutive sweeps and what they recorded: one window of warm-up, or the kept draws.

    A draw is recorded after every `thin` sweeps while there is room, and the log density after
    every `probe` sweeps. All chains have done the same number.
    """

    store: np.ndarray  # (chain, room, column)
    thin: int
    probe: int  # 0 for never
    goal: int = 0  # sweeps
    done: int = 0
    probed: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.probed = np.empty((len(self.store), _MOST_PROBES))

    @property
    def draws(self) -> np.ndarray:
        return self.store[:, : self.done // self.thin]

    @property
    def densities(self) -> np.ndarray:
        return self.probed[:, : self.done // self.probe if self.probe else 0]

    def aim(self, goal: int) -> None:
        """Set the goal, dropping every other record until what it will bring fits."""
        while 0 < self.store.shape[1] < goal // self.thin:
            _halve(self.draws)
            self.thin *= 2
        while self.probe and goal // self.probe > _MOST_PROBES:
            _halve(self.densities)
            self.probe *= 2
        self.goal = goal

    def fill(self, number: int, chain: Chain, stop: int) -> None:
        """Take one chain from `done` sweeps to `stop`, in as few calls as the records allow."""
        at, thin, rows = self.done, self.thin, self.store[number]
        while at < stop:
            pause = min(stop, at - at % self.probe + self.probe) if self.probe else stop
            first, last = at // thin, min(pause // thin, len(rows))
            if first >= last:
                chain.advance(pause - at)
                at = pause
            elif at % thin:
                chain.draw(rows[first : first + 1], thin - at % thin)
                at = (first + 1) * thin
            else:
                chain.draw(rows[first:last], thin)
                at = last * thin
            if self.probe and at % self.probe == 0:
                self.probed[number, at // self.probe - 1] = chain.log_density()


@dataclass(eq=False)
class RunState:
    """With the sampler, this decides every later draw. It is consistent between batches."""

    settings: Settings
    memories: list[np.ndarray]  # each chain's own array, not a copy
    generators: list[np.random.Generator]
    stretch: Stretch
    phase: Phase = Phase.WARMUP
    warmup: int = 0  # sweeps before this stretch, discarded draws included
    warmup_goal: int = 0  # warm-up lasts at least until `warmup` reaches this
    window: int = 0  # the length of the latest window
    retunes: int = 0
    work_before: float = 0.0  # of all chains, when this stretch began
    review: Review = field(default_factory=lambda: Review([]))
    verdict: Verdict | None = None

    @property
    def sweeps(self) -> int:
        return self.warmup + self.stretch.done


def allocate(chains: int, room: int, width: int) -> np.ndarray:
    """Room for draws. The system supplies the memory only as it is filled."""
    hint = "monitor fewer nodes, or keep fewer draws and thin them"
    what = f"{chains} chains of {room:,} draws of {width:,} scalars"
    check_size(chains * room * max(1, width), what, hint)
    try:
        return np.empty((chains, room, width))
    except MemoryError:
        raise OptionError(f"there is not enough memory for {what}", hint=hint) from None


def _halve(records: np.ndarray) -> None:
    for chain in records:
        chain[: len(chain) // 2] = chain[1::2]
