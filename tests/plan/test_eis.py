"""EIS against the Kalman filter and quadrature."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from plan.planning import assert_agree, assert_mean, methods, sample
from scipy import stats
from scipy.special import logsumexp

import ppl

RNG = np.random.default_rng(3)
LINEAR = """
    x[1] ~ dnorm(0, 1)
    for (t in 2:length(y)) { m[t] <- drift + 0.8 * x[t - 1]  x[t] ~ dnorm(m[t], tau) }
    for (t in 1:length(y)) { y[t] ~ dnorm(2 * x[t], 3) }
    drift ~ dnorm(0, 1)  tau ~ dgamma(2, 1)
"""
COUNTS = """
    x[1] ~ dnorm(level, 2)
    for (t in 2:length(y)) { x[t] ~ dnorm(level + 0.7 * sin(x[t - 1]), 3 + x[t - 1]^2) }
    for (t in 1:length(y)) { y[t] ~ dpois(exp(x[t])) }
    level ~ dnorm(0, 1)
"""
Y = {"y": [2, 0, None, 5, 3, 1, 0, 4]}
GRID = np.linspace(-6, 6, 601)


def kalman(y, drift, tau):
    mean, variance, total = 0.0, 1.0, 0.0
    for value in y:
        if not np.isnan(value):
            spread = 4 * variance + 1 / 3
            total += stats.norm.logpdf(value, 2 * mean, np.sqrt(spread))
            mean, variance = (
                mean + 2 * variance / spread * (value - 2 * mean),
                variance / (3 * spread),
            )
        mean, variance = drift + 0.8 * mean, 0.64 * variance + 1 / tau
    return total


def by_quadrature(level):
    step = GRID[1] - GRID[0]
    moves = stats.norm.pdf(GRID[:, None], level + 0.7 * np.sin(GRID), (3 + GRID**2) ** -0.5) * step
    mass = stats.norm.pdf(GRID, level, 0.5**0.5) * step
    for t, count in enumerate(Y["y"]):
        mass = moves @ mass if t else mass
        mass = mass if count is None else mass * stats.poisson.pmf(count, np.exp(GRID))
    return np.log(mass.sum())


@pytest.mark.parametrize(
    "options", [{}, {"eis_regressions": 0}, {"eis_regressions": 1, "eis_draws": 3}]
)
def test_on_a_linear_gaussian_series_the_weight_is_the_kalman_likelihood(options):
    y = RNG.normal(size=30).cumsum()
    y[[4, 5, 29]] = np.nan
    likelihood = ppl.Model(f"model {{ {LINEAR} }}").likelihood({"y": y}, **options)
    for drift, tau in ((0.1, 2.0), (-1.0, 0.3), (0.1, 2.0)):
        assert likelihood({"drift": drift, "tau": tau}) == pytest.approx(
            kalman(y, drift, tau), abs=1e-6
        )


def test_on_a_nonlinear_series_the_mean_weight_is_the_likelihood():
    likelihood = ppl.Model(f"model {{ {COUNTS} }}").likelihood(Y, eis_draws=20)
    ratios = np.exp([likelihood({"level": 0.3}) - by_quadrature(0.3) for _ in range(100)])
    assert 0 < ratios.std() < 0.5
    assert abs(ratios.mean() - 1) < 4.5 * ratios.std() / np.sqrt(len(ratios))


@pytest.mark.parametrize(
    "options", [{}, {"eis_regressions": 0}, {"eis_regressions": 1}, {"eis_draws": 3}]
)
def test_every_variant_samples_the_posterior(options):
    levels = np.linspace(-2, 2.5, 61)
    heights = np.array([by_quadrature(level) for level in levels]) + stats.norm.logpdf(levels)
    weights = np.exp(heights - logsumexp(heights))
    fit = sample(COUNTS, Y, sampler="eis-hmc", monitor="level,x", **options)
    assert_mean(fit["level"], weights @ levels)
    assert_mean(fit["level"] ** 2, weights @ levels**2)
    assert_agree(
        fit["x"][..., 2], sample(COUNTS, Y, sampler="gibbs", monitor="x", thin=4)["x"][..., 2]
    )


@pytest.mark.parametrize("draws", [1, 3])
def test_it_takes_its_turn_with_other_updates(draws):
    body = COUNTS.replace("exp(x[t])", "exp(x[t]) * (1 + k * k * t / 8)") + "k ~ dbin(0.3, 2)"
    options = {"monitor": "level,k", "without": "sum-out"}
    fast, plain = (
        sample(body, Y, sampler="eis-hmc", eis_draws=draws, **options),
        sample(body, Y, sampler="gibbs", thin=8, **options),
    )
    assert_agree(fast["level"], plain["level"])
    assert_agree(fast["k"], plain["k"])


def test_a_panel_written_backwards_is_recognised():
    body = """
        for (i in 1:3) {
          for (t in 1:5) { y[i, t] ~ dbern(ilogit(x[i, t])) }
          for (t in 1:4) { x[i, t] ~ dnorm(rho * x[i, t + 1], tau) }
          x[i, 5] ~ dnorm(0, 1)
        }
        rho ~ dunif(-1, 1)  tau ~ dgamma(2, 1)
    """
    assert list(methods(body, {"y": RNG.integers(2, size=(3, 5))}).values()) == ["EIS-HMC"]


def test_insisting_on_it_says_why_it_does_not_apply():
    body = COUNTS.replace("dpois(exp(x[t]))", "dpois(exp(x[t] - x[1]))")
    with pytest.raises(ppl.OptionError, match="line 4 reads two cells of x at once"):
        sample(body, Y, sampler="eis-hmc")


@pytest.mark.long
@pytest.mark.parametrize("name", ["one-parameter", "volatility", "elasticity"])
def test_the_examples_recover_their_parameters(name):
    folder = Path(__file__).parents[2] / "examples" / "state-space"
    truth = runpy.run_path(str(folder / "simulate.py"))["TRUTH"][name]
    data = json.loads((folder / f"{name}.json").read_text())
    fit = ppl.Model.from_file(folder / f"{name}.bug").sample(data, monitor=list(truth), seed=1)
    assert fit.converged
    for parameter, value in truth.items():
        assert 0.001 < np.mean(fit[parameter] < value) < 0.999
