"""Whether compiled chains agree with the reference, to within Monte Carlo error.

The reference weights independent draws from the prior by their likelihood. With no data, and no
rule that takes nodes out of the chain, this is Geweke's (2004) test: the chain alternates between
parameters and outcomes, and must keep the joint distribution that the prior draws have.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_allclose

from ppl import Model
from ppl.data import load
from ppl.errors import Source
from ppl.graph import bind
from ppl.jit import LANES
from ppl.plan.hamiltonian import Unconstrained
from ppl.results.diagnostics import standard_error
from ppl.run.build import build
from ppl.run.sampler import Request
from ppl.syntax import parse

SUSPICIOUS, CERTAIN = 4.0, 5.0  # standard errors, in a first run and in a larger one
CHAINS, MANY_CHAINS = 4, 48
LEAST_ERROR = 0.001  # covers values so rare that a chain has not met them
LEAST_EFFECTIVE = 150  # weighted draws; with fewer, their error is itself unreliable
WARMUP, DRAWS, PRIOR_DRAWS = 200, 1000, 5000  # for each chain


@dataclass
class Estimate:
    means: np.ndarray
    errors: np.ndarray

    def distances(self, other):
        return np.abs(self.means - other.means) / (
            np.hypot(self.errors, other.errors) + LEAST_ERROR
        )


class Features:
    """Bounded functions of a state: locations, spreads, products, and the log likelihood."""

    def __init__(self, reference, states):
        self.reference = reference
        values = self._values(states)
        self.centre = np.median(values, axis=1, keepdims=True)
        self.scale = np.abs(values - self.centre).mean(axis=1, keepdims=True) + 1e-6
        names = [f"{name}{list(index)}" for name, index in states] + ["the log likelihood"]
        products = [f"{a} times {b}" for a, b in zip(names, np.roll(names, 1), strict=True)]
        self.names = [*names, *(f"the spread of {name}" for name in names), *products]

    def _values(self, states):
        return np.array(
            np.broadcast_arrays(*states.values(), self.reference.log_likelihood(states))
        )

    def __call__(self, states):
        scores = np.nan_to_num(np.tanh((self._values(states) - self.centre) / self.scale))
        return np.concatenate([scores, scores**2, scores * np.roll(scores, 1, axis=0)])


def sample(text, data, reference, **options):
    """A fit, and its draws as states. Every one must be possible, and have the right deviance."""
    monitor = [*dict.fromkeys(name for name, _ in reference.unknowns), "deviance"]
    with warnings.catch_warnings(action="ignore"):
        fit = Model(text).sample(data, monitor=monitor, draws=DRAWS, cores=1, **options)
    states = {
        (name, index): fit[name][(..., *(k - 1 for k in index))].ravel()
        for name, index in reference.unknowns
    }
    some = {cell: values[::50] for cell, values in states.items()}
    assert np.isfinite(reference.log_density(some)).all(), "a draw is impossible"
    deviance = -2 * reference.log_likelihood(some).squeeze()
    assert_allclose(fit["deviance"].ravel()[::50], deviance, 1e-6, 1e-6, err_msg="deviance")
    return fit, states


class Weighted:
    """Draws from the prior, weighted by their likelihood."""

    def __init__(self, reference, count, seed):
        self.reference, self.rng = reference, np.random.default_rng(seed)
        states, log_weights = reference.simulate(count, self.rng)
        weights = np.exp(log_weights - log_weights.max(initial=-1e300))
        kept = weights > 1e-4 * weights.mean()
        self.states = {cell: values[kept] for cell, values in states.items()}
        self.weights = weights[kept] / weights[kept].sum()
        self.suffices = 0 < LEAST_EFFECTIVE * (self.weights @ self.weights) < 1

    def estimate(self, features):
        values = features(self.states)
        means = values @ self.weights
        return Estimate(means, np.sqrt(np.square(values - means[:, None]) @ self.weights**2))

    def start(self):
        """Starting values that are a draw from the posterior."""
        k = self.rng.choice(len(self.weights), p=self.weights)
        start = {name: np.full(self.reference.shapes[name], np.nan) for name, _ in self.states}
        for (name, index), values in self.states.items():
            start[name][tuple(i - 1 for i in index)] = values[k]
        return start


def _compare(text, data, reference, runs, seed, chains):
    """The greatest distance and where it lies, the fits, and whether the reference took part."""
    weighted, common = Weighted(reference, chains * PRIOR_DRAWS, seed), {}
    assert weighted.suffices or len(runs) > 1, "the data are too informative for the reference"
    if chains == MANY_CHAINS and weighted.suffices:  # so that no mode is missed
        common = {"inits": [weighted.start() for _ in range(chains)], "warmup": WARMUP}
    estimates, fits, features = {}, [], None
    for options in runs:
        fit, states = sample(text, data, reference, chains=chains, seed=seed, **common, **options)
        features = features or Features(reference, states)
        values = features(states).reshape(-1, chains, DRAWS)
        errors = np.fmax(standard_error(values), values.mean(2).std(1) / np.sqrt(chains))
        estimates[str(options)] = Estimate(values.mean((1, 2)), errors)
        fits.append(fit)
    if weighted.suffices:
        estimates["the reference"] = weighted.estimate(features)
    other, standard = estimates.popitem()
    distances = {name: one.distances(standard) for name, one in estimates.items()}
    name = max(distances, key=lambda name: distances[name].max())
    where = f"{name} and {other} differ in {features.names[distances[name].argmax()]}"
    return distances[name].max(), where, fits, weighted.suffices


@np.errstate(all="ignore")
def check(text, data, reference, runs, seed=1):
    """Sample with each set of options. Failing the reference, the last run is the standard."""
    distance, where, fits, is_referenced = _compare(text, data, reference, runs, seed, CHAINS)
    if distance > SUSPICIOUS:
        distance, where, *_ = _compare(text, data, reference, runs, seed + 1, MANY_CHAINS)
        assert distance < CERTAIN, f"{where}, by {distance:.1f} standard errors"
    return fits, bool(is_referenced)


def advance(chain, sweeps):
    """Run sweeps and record nothing."""
    chain.run(0, sweeps, [Request(np.empty((0, 0)), 1)] * 3)


def started(text, data, choices):
    """A plan, and a chain at its start."""
    compiled = build(bind(parse(Source("m.bug", text)), load(data), 0), choices, None, [])
    return compiled.plan, compiled.start(0, np.random.default_rng(1))


def free_densities(text, data, choices):
    """What each gradient update samples, after all its changes of variable."""
    plan, chain = started(text, data, choices)
    advance(chain, 3)  # from a mode, which may be a kink
    samplers = [update.sampler for update in plan.updates if hasattr(update, "sampler")]
    return [Unconstrained(one.density, chain.memory.copy(), chain.rng) for one in samplers]


def check_gradients(text, data, choices):
    """Against differences, on whichever side has no kink. Returns how many there were."""
    densities = free_densities(text, data, choices)
    for density in densities:
        q = density.enter()
        height, gradient = density(q)
        step = 1e-5 * density.rng.standard_normal(len(q))
        rises = [
            side
            * (4 * density(q + side * step)[0] - density(q + 2 * side * step)[0] - 3 * height)
            / 2
            for side in (1, -1)
        ]
        error = np.nanmin(np.abs(np.subtract(rises, gradient @ step)))
        assert error < 1e-3 * (np.abs(gradient) @ np.abs(step)) + 1e-8, "the gradient is wrong"
        check_lanes(density)
    return len(densities)


def check_lanes(density):
    """A batch, run uncompiled, must give each point's own log density and model cells."""
    if not (batch := density.density.batch):
        return
    v, start, heights, outputs = density.v.copy(), density.enter(), [], []
    slots = v[batch.base :][: (len(v) - batch.base) // LANES * LANES].reshape(-1, LANES)
    slots[0], plain = 0.0, replace(density, jacobian=False)
    for lane, q in enumerate(start + 0.1 * density.rng.standard_normal((LANES, len(start)))):
        slots[batch.inputs, lane] = density.constrain(q)
        heights.append(plain(q)[0])
        outputs.append(density.v[batch.outputs])
    batch.schedule.interpret(v, None)
    is_valid = np.isfinite(heights)
    np.testing.assert_array_equal(np.isfinite(slots[0]), is_valid)
    np.testing.assert_allclose(slots[0, is_valid], np.compress(is_valid, heights), 1e-9, 1e-9)
    np.testing.assert_allclose(
        slots[batch.output_slots].T[is_valid], np.array(outputs)[is_valid], 1e-7, 1e-9
    )
