"""Running small models, and comparing their draws with exact answers."""

import numpy as np
from scipy import stats

import ppl
from ppl.data import load
from ppl.errors import Source
from ppl.graph import bind
from ppl.syntax import parse


def as_file(text):
    return text if "model {" in text else f"model {{ {text} }}"


def bound(text, **data):
    return bind(parse(Source("model", as_file(text))), load(data), seed=1)


def constants(text, **data):
    """The value of each variable that is known before sampling."""
    memory = bound(text, **data).memory
    return {name: memory.values[v.cells].reshape(v.shape) for name, v in memory.variables.items()}


def fit(text, data=None, **options):
    """A run that lasts until it converges."""
    result = ppl.Model(as_file(text)).sample(data, **{"seed": 1, "cores": 1} | options)
    assert result.converged, result.problems
    return result


def assert_moments(result, name, mean, sd=None):
    """A scalar's mean and sd are within 4.5 Monte Carlo standard errors."""
    row = result.summary()[name]
    assert abs(row["mean"] - mean) <= 4.5 * row["mcse"], (name, row, mean)
    if sd is not None:
        error = 1 / np.sqrt(min(row["ess_bulk"], row["ess_tail"]))  # right for a kurtosis of 5
        assert abs(row["sd"] / sd - 1) <= 4.5 * error, (name, row, sd)


def assert_follows(result, name, law):
    assert_moments(result, name, law.mean(), law.std())


def on_grid(density, lower, upper, points=4000):
    """The distribution with this unnormalised density, by the midpoint rule."""
    edges = np.linspace(lower, upper, points + 1)
    return stats.rv_histogram((density((edges[1:] + edges[:-1]) / 2), edges), density=True)
