"""Samplers with known behaviour, for testing the run loop without the compiler."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from ppl.results.layout import Layout, Monitor, UpdateReport
from ppl.run.sampler import Review

whole = Monitor.whole


class FakeChain:
    """AR(1) coordinates with unit innovations scaled to unit variance. memory[0] counts sweeps."""

    def __init__(self, sampler, number, rng):
        self.sampler, self.number, self.rng = sampler, number, rng
        size = max(1, sampler.width)
        self.memory = np.concatenate([[0], sampler.offset + 3 * rng.standard_normal(size)])
        self.windows, self.closings = [], []

    def _path(self, sweeps):
        rho, state = self.sampler.rho, self.memory[1:]
        noise = self.rng.standard_normal((sweeps, len(state))) * (np.sqrt(1 - rho**2) or 1)
        path, _ = lfilter([1], [1, -rho], noise, axis=0, zi=rho * state[None])
        self.memory[0] += sweeps
        state[:] = path[-1]
        return path

    def run(self, done, stop, requests):
        (draws, thin), (densities, probe), _ = requests
        sweeps = self.memory[0] + np.arange(1, stop - done + 1)[:, None]
        path = self._path(stop - done)
        due = slice(thin - 1 - done % thin, None, thin)
        if count := len(draws):
            kept = path[due][:count, : self.sampler.width]
            draws[:] = self.sampler.shown(kept, self.number, sweeps[due][:count])
        for row, state in zip(densities, path[probe - 1 - done % probe :: probe], strict=False):
            row[:] = self.sampler.density(state, self.number)

    def open_window(self, sweeps):
        self.windows.append((self.memory[0], sweeps))

    def close_window(self, last):
        assert self.memory[0] == sum(self.windows[-1])
        self.closings.append(last)

    def work(self):
        return self.memory[0] * self.sampler.cost


@dataclass
class Fake:
    rho: float = 0.0  # 1 makes a random walk
    width: int = 2
    offset: float = 0.0  # of the starting points
    shown: object = lambda path, number, sweeps: path
    density: object = lambda state, number: -0.5 * float(state @ state)
    cost: float = 1e3
    exact: bool = False
    least_warmup: int = 100
    acceptance: float = 0.44
    retunes: int = 0
    doubts: tuple = ()
    notes: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    chains: dict = field(default_factory=dict)
    continuous: np.ndarray = field(default_factory=lambda: np.arange(0))
    state_layout = Layout(())
    states_are_free = True

    @property
    def layout(self):
        return Layout((whole("x", self.width),) if self.width else ())

    def start(self, number, rng):
        assert number == 0 or 0 in self.chains
        self.chains[number] = FakeChain(self, number, rng)
        return self.chains[number]

    def confer(self, chains):
        pass

    def review(self, chains, may_retune):
        retune = may_retune and self.retunes > 0
        self.retunes -= retune
        return Review([UpdateReport("x", "Metropolis", self.acceptance)], retune, self.doubts)
