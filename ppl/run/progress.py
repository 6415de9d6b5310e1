"""A progress bar for a terminal."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from typing import TextIO

from ppl.run.state import Phase, RunState

_QUIET_SECONDS = 0.3  # a run that ends sooner shows no bar
_BAR = 20


class ProgressBar:
    """An observer that redraws one line. Time left is to the end of the phase as now planned."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self.stream, self.clock = stream, clock
        self.shown = ""
        self.mark: tuple[float, int] | None = None  # the time and sweeps at the last drawing

    def __call__(self, state: RunState) -> None:
        now, stretch = self.clock(), state.stretch
        then, sweeps_then = self.mark = self.mark or (now, state.sweeps)
        if now - then < _QUIET_SECONDS:
            return
        self.mark = now, state.sweeps
        if state.phase is Phase.WARMUP:
            done, goal = state.sweeps, max(state.warmup_goal, state.warmup + stretch.goal)
        else:
            done, goal = stretch.done, max(stretch.goal, (state.settings.draws or 0) * stretch.thin)
        left = (goal - done) * (now - then) / max(1, state.sweeps - sweeps_then)
        bar = ("#" * (_BAR * done // goal)).ljust(_BAR, "-")
        self._show(f"{state.phase.value} [{bar}] {_duration(left)} left, {done:,}/{goal:,} sweeps")

    def close(self) -> None:
        if self.shown:
            self._show("")

    def _show(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]
        self.stream.write(f"\r{line.ljust(len(self.shown))}" + ("" if line else "\r"))
        self.stream.flush()
        self.shown = line


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
