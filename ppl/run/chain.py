"""One Markov chain of a compiled model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl.jit import Routine, Schedule
from ppl.plan.update import Update


@dataclass(frozen=True)
class Program:
    """What all the chains of a model run."""

    updates: Sequence[Update]
    sweeps: Routine  # runs as many sweeps as it is given rows
    record: Routine
    density: Schedule
    sweep_work: float
    record_work: float
    work: int  # the address of the work done so far


@dataclass(eq=False)
class Chain:
    program: Program
    memory: np.ndarray
    rng: np.random.Generator

    def advance(self, sweeps: int) -> None:
        self.program.sweeps(self.memory, self.rng, 0, sweeps)
        self.memory[self.program.work] += sweeps * round(self.program.sweep_work)

    def draw(self, out: np.ndarray, thin: int) -> None:
        program, request = self.program, np.array([len(out), thin], np.int64)
        program.record(self.memory, self.rng, out.ctypes.data, request.ctypes.data)
        self.memory[program.work] += len(out) * (
            thin * round(program.sweep_work) + round(program.record_work)
        )

    def open_window(self, sweeps: int) -> None:
        for update in self.program.updates:
            update.open_window(self.memory, self.rng, sweeps)

    def close_window(self, last: bool) -> None:
        for update in self.program.updates:
            update.close_window(self.memory, self.rng, last)

    def log_density(self) -> float:
        return self.program.density(self.memory, self.rng)

    def work(self) -> float:
        extra = sum(update.extra_work(self.memory) for update in self.program.updates)
        return float(self.memory[self.program.work]) + extra
