"""A model as plain functions, for optimisers and other samplers."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.data import load
from ppl.errors import ModelError, OptionError
from ppl.expr.evaluate import evaluate
from ppl.expr.sets import difference
from ppl.expr.walk import rows_reading
from ppl.graph import Graph
from ppl.jit import Schedule
from ppl.plan import Choices, reduced_target
from ppl.plan.coordinates import density_of
from ppl.plan.hamiltonian import Unconstrained, find_mode
from ppl.plan.importance import Importance
from ppl.plan.rules.eis import Weights
from ppl.plan.series import Series, candidate_series
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.transforms import transform
from ppl.plan.tuning import Tuner
from ppl.plan.update import StandsAside
from ppl.results.cells import column_names
from ppl.run.inits import place_inits
from ppl.run.monitors import addresses, layout_of
from ppl.run.start import Starter

Values = Mapping[str, np.ndarray | float | list]
MODE_STARTS = 4


class _Embedded:
    """One memory, in which named values are set and read."""

    def __init__(self, target: Target, parameters: Sequence[Latent], seed: int) -> None:
        self._target, self._cells = target, cells_of(parameters)
        self._starter, self._rng = Starter(target, []), np.random.default_rng(seed)
        self._lock = threading.Lock()
        #: The variables that it is a function of.
        self.names = tuple(target.memory.names_of(self._cells))

    def _start(self) -> None:
        """Call once all the memory has been allocated."""
        self._v = self._target.memory.initial()
        self._starter.start(0, self._v, self._rng)

    def _named(self) -> dict[str, np.ndarray]:
        memory = self._target.memory
        shown = np.where(
            memory.known | memory.mask(self._cells), self._v[: len(memory.known)], np.nan
        )
        return {
            name: shown[memory.variables[name].cells].reshape(memory.variables[name].shape)
            for name in self.names
        }

    def _set(self, values: Values) -> None:
        given = place_inits(
            self._target.graph, load({n: values[n] for n in self.names if n in values}), []
        )
        if (missing := difference(self._cells, given.cells)).size:
            name = self._target.memory.describe(missing)
            raise OptionError(f"a value strictly inside the support is needed for {name}")
        wanted = np.isin(given.cells, self._cells)
        self._v[given.cells[wanted]] = given.values[wanted]


class LogDensity(_Embedded):
    """The log posterior, up to a constant, as a function of an unbounded vector q.

    With `jacobian` it is the density of q; without, that of the model's own variables.
    """

    def __init__(self, graph: Graph, seed: int = 0, jacobian: bool = True) -> None:
        target = reduced_target(
            graph, Choices(without=frozenset({"quadrature", "gaussian-groups"}))
        )
        for latent in (latent for latent in target.latents if latent.is_discrete):
            message = f"{latent.name} is discrete and cannot be summed out, so there is no gradient"
            raise ModelError(message, latent.nodes.span, "sample this model instead")
        if not target.latents:
            raise ModelError("the model has no unknown that the data inform")
        super().__init__(target, target.latents, seed)
        transforms = [transform(target, latent) for latent in target.latents]
        transforms = transforms if jacobian else [replace(one, jacobians=[]) for one in transforms]
        self._density = density_of(target, transforms, alone=True)
        self._refresh = Schedule(target.refresh_all())
        self._start()
        self._function = Unconstrained(self._density, self._v, self._rng, jacobian)
        self.size = self._density.size
        #: A point at which the density is finite.
        self.start = self._function.enter()

    def __call__(self, q: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient: -inf and zeros at an invalid point."""
        with self._lock:
            return self._function(self._checked(q))

    def constrain(self, q: np.ndarray) -> dict[str, np.ndarray]:
        with self._lock:
            self._function.leave(self._checked(q))
            return self._named()

    def unconstrain(self, values: Values) -> np.ndarray:
        with self._lock:
            self._set(values)
            self._refresh(self._v, self._rng)
            return self._function.enter()

    def _checked(self, q: np.ndarray) -> np.ndarray:
        if np.shape(q) != (self.size,):
            raise OptionError(f"q must be a vector of {self.size}, but has the shape {np.shape(q)}")
        return q

    def climb(self) -> Mode:
        """The highest point found from several dispersed starts."""
        peaks, graph = [], self._target.graph
        layout = layout_of(graph, self._cells)
        names, cells = list(column_names(layout)), addresses(graph, layout)
        with self._lock:
            for number in range(MODE_STARTS):
                self._starter.start(number, self._v, self._rng)
                peak = find_mode(self._density, self._v, self._rng, self._function.jacobian)
                scalars = dict(zip(names, self._v[cells].tolist(), strict=True))
                peaks.append(Mode(self._named(), scalars, peak.log_density, peak.converged))
        return max(peaks, key=lambda peak: peak.log_density + 1e-6 * peak.converged)


@dataclass(frozen=True)
class Mode:
    values: dict[str, np.ndarray]
    scalars: dict[str, float]  # the unknown cells, named as in a summary
    log_density: float  # up to a constant
    converged: bool  # False if the density rises without end, as in the neck of a funnel

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]


class Likelihood(_Embedded):
    """The log of an unbiased estimate of p(y | theta), with a latent series integrated out."""

    def __init__(self, graph: Graph, choices: Choices, seed: int = 0) -> None:
        target = reduced_target(graph, Choices("gibbs"))
        series = _series_of(target)
        super().__init__(target, [x for x in target.latents if x not in series.latents], seed)
        self.latent = series.name
        importance = Importance(series, choices.eis_regressions)
        self._weights = weights = Weights(importance, choices.eis_draws)
        self._tuner = Tuner(
            target,
            importance.points,
            target.in_order(importance.plates),
            weights.simulation,
            weights.normals,
            series.cells,
            copy=weights.paths[0],
        )
        self._estimate = Schedule([*target.refresh_all(), *target.in_order(weights.plates)])
        is_latent = target.memory.mask(series.cells)
        self._others = [
            factor.take(
                np.flatnonzero(
                    target.memory.known[factor.nodes]
                    & ~rows_reading(factor.expr, factor.size, is_latent)
                )
            )
            for factor in target.factors
        ]
        self._refresh = Schedule(target.refresh_all())
        self._start()
        self._tuner.place_at_path(self._v, self._rng)

    def __call__(self, parameters: Values) -> float:
        """Each call draws new paths."""
        with self._lock:
            v, rng, normals = self._v, self._rng, self._weights.normals
            self._set(parameters)
            self._refresh(v, rng)
            self._tuner.refit(v, rng)
            v[normals] = rng.standard_normal(normals.shape)
            self._estimate(v, rng)
            others = sum(evaluate(f.expr, f.size, v).sum() for f in self._others if f.size)
            return float(
                np.nan_to_num(v[self._weights.log_mean] + others, nan=-np.inf, neginf=-np.inf)
            )


def _series_of(target: Target) -> Series:
    obstacles = []
    for latents in candidate_series(target.latents):
        try:
            return Series(target, latents)
        except StandsAside as obstacle:
            obstacles.append(str(obstacle))
    why = "; ".join(obstacles) or "it has no plate of latent normals"
    raise ModelError(f"EIS does not apply to this model: {why}")
