"""Small helpers for the tests of rules."""

import warnings

import numpy as np

import ppl
from ppl.data import load
from ppl.errors import Source
from ppl.graph import bind
from ppl.plan import Choices, make_plan
from ppl.results.diagnostics import standard_error
from ppl.syntax import parse

STANDARD_ERRORS = 4.5


def plan_of(body, data, sampler="auto", without=()):
    graph = bind(parse(Source("model", f"model {{ {body} }}")), load(data), seed=0)
    return make_plan(graph, Choices(sampler, frozenset(without)))


def methods(body, data, **options):
    return {update.nodes: update.method for update in plan_of(body, data, **options).updates}


def sample(body, data, draws=2000, **options):
    with warnings.catch_warnings(action="ignore"):
        return ppl.Model(f"model {{ {body} }}").sample(data, draws=draws, seed=1, **options)


def mean_and_error(draws):
    return draws.mean(), standard_error(draws[None])[0]


def assert_mean(draws, expected):
    mean, error = mean_and_error(draws)
    assert abs(mean - expected) < STANDARD_ERRORS * error, (mean, expected, error)


def assert_agree(draws, others):
    """Two samples have the same mass below the quartiles of the second."""
    for cut in np.quantile(others, [0.25, 0.5, 0.75]):
        (a, error_a), (b, error_b) = (mean_and_error(1.0 * (x <= cut)) for x in (draws, others))
        assert abs(a - b) < STANDARD_ERRORS * np.hypot(error_a, error_b), (cut, a, b)
