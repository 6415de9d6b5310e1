"""A model's density with and without the rules that shrink it."""

import itertools

import numpy as np
from scipy.special import logsumexp

from ppl.data import load
from ppl.errors import Source
from ppl.graph import bind
from ppl.graph.nodes import Nodes
from ppl.jit import Schedule
from ppl.plan import Choices, reduced_target
from ppl.plan.ancestral import ancestral_runs
from ppl.plan.target import cells_of
from ppl.syntax import parse


class Reduced:
    def __init__(self, text, data, sampler="auto", without=(), wanted=(), definitions=""):
        source = Source("model", f"{definitions} model {{ {text} }}")
        graph = bind(parse(source), load(data), seed=1)
        self.memory = graph.memory
        cells = np.array([cell for name in wanted for cell in self.cells(name)], np.int64)
        self.target = reduced_target(graph, Choices(sampler, frozenset(without)), cells)
        self.rules = {removed.rule for removed in self.target.removed}
        self.obstacles = " ".join(
            o for found in self.target.obstacles.values() for o in found.values()
        )
        self._density = None

    def cells(self, name):
        return self.memory.variables[name].cells

    def state(self, values):
        v = self.memory.initial()
        for name, value in values.items():
            v[self.cells(name)] = np.ravel(value)
        return v

    def log_density(self, values, latents=None):
        """`latents` are the values of the discrete unknowns, in the order of `discrete`."""
        if self._density is None:
            self._density = Schedule([*self.target.refresh_all(), *self.target.log_density()])
        v = self.state(values)
        if latents is not None:
            v[self.discrete] = latents
        return self._density(v, None)

    @property
    def discrete(self):
        return cells_of([latent for latent in self.target.latents if latent.is_discrete])

    def enumerated(self, values):
        """The log of the sum over every discrete state, the states, and their probabilities."""
        ends = zip(self.memory.lower[self.discrete], self.memory.upper[self.discrete], strict=True)
        states = np.array([*itertools.product(*(np.arange(a, b + 1) for a, b in ends))])
        logs = np.array([self.log_density(values, state) for state in states])
        logs[np.isnan(logs)] = -np.inf
        return logsumexp(logs), states, np.exp(logs - logsumexp(logs))

    def drawn_back(self, values, cells, count):
        sources = [removed.latent for removed in self.target.removed]
        draw = Schedule(ancestral_runs(self.target, cells, sources, Nodes.draw))
        v, rng = self.state(values), np.random.default_rng(1)
        draws = np.empty((count, len(cells)))
        for row in draws:
            draw(v, rng)
            row[:] = v[cells]
        return draws
