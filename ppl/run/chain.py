"""One Markov chain of a compiled model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl.jit import Schedule, link, rng_address
from ppl.plan.update import Update
from ppl.run.recording import sweep_and_record
from ppl.run.sampler import Request


@dataclass(frozen=True)
class Reading:
    """Cells to record, and what brings them up to date."""

    schedule: Schedule
    cells: np.ndarray


@dataclass(frozen=True)
class Program:
    """What all the chains of a model run."""

    updates: Sequence[Update]
    sweep: Schedule
    draw: Reading
    density: Reading  # its one cell takes what each schedule returns
    state: Reading
    sweep_work: int
    draw_work: int
    work: int  # the address of the work done so far


@dataclass(eq=False)
class Chain:
    program: Program
    memory: np.ndarray
    rng: np.random.Generator
    state_rng: np.random.Generator

    def run(self, done: int, stop: int, requests: Sequence[Request]) -> None:
        program, tracks = self.program, []
        readings = program.draw, program.density, program.state
        for reading, rng, (rows, every) in zip(
            readings, (self.rng, self.rng, self.state_rng), requests, strict=True
        ):
            if len(rows):
                link(reading.schedule)
                source = reading.schedule.address, rng_address(rng), reading.cells.ctypes.data
                due = done - done % every + every
                tracks.append([*source, rows.shape[1], rows.ctypes.data, every, due, len(rows)])
        sweep_and_record.native(
            program.sweep.address,
            self.memory,
            rng_address(self.rng),
            done,
            stop,
            np.array(tracks, np.int64),
            len(tracks),
            int(program.density.cells[0]),
        )
        drawn = len(requests[0].rows)
        self.memory[program.work] += (stop - done) * program.sweep_work + drawn * program.draw_work

    def open_window(self, sweeps: int) -> None:
        for update in self.program.updates:
            update.open_window(self.memory, self.rng, sweeps)

    def close_window(self, last: bool) -> None:
        for update in self.program.updates:
            update.close_window(self.memory, self.rng, last)

    def work(self) -> float:
        extra = sum(update.extra_work(self.memory) for update in self.program.updates)
        return float(self.memory[self.program.work]) + extra
