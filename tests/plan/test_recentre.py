"""Series written by their increments: where their states are sampled, and the posterior."""

import numpy as np
import pytest
from plan.planning import assert_agree, plan_of, sample

RNG = np.random.default_rng(1)
Y = 3 + RNG.normal(0, 0.3, 8).cumsum() + RNG.normal(0, 0.5, 8)
DATA = {"y": Y, "gaps": [*Y[:6], None, None], "w": [1, 1, 2, 0, 1, 1, 2, 1]}


def series(step, first="x[1] ~ dnorm(3, 1)", seen="y[t] ~ dnorm(x[t], 4)"):
    return f"""{first} b ~ dnorm(0, 25) s ~ dunif(0.1, 1)
      for (t in 2:8) {{ {step} }} for (t in 1:8) {{ {seen} }}"""


WALK = "x[t] <- x[t - 1] + e[t] e[t] ~ dnorm(b, 1 / s^2)"
RECENTRED = {
    "walk": series(WALK),
    "by hand": series("x[t] <- 0.9 * x[t - 1] + b - s * e[t] e[t] ~ dnorm(0, 1)"),
    "growth": series("x[t] <- x[t - 1] * e[t] e[t] ~ dnorm(1 + b, 25 / s^2)"),
    "nonlinear": series("x[t] <- x[t - 1] + sin(x[t - 1]) + e[t] e[t] ~ dnorm(b, 1 / s^2)"),
    "known start": series(WALK, "x[1] <- 3 + b"),
    "missing": series(WALK, seen="gaps[t] ~ dnorm(x[t], 4)"),
    "tied increments": series(WALK.replace("(b,", "(b + e[t - 1] / 2,"), "x[1] <- 3 e[1] <- 0"),
    "trend": series(
        "x[t] <- x[t - 1] + d[t - 1] + e[t] e[t] ~ dnorm(0, 1 / s^2) "
        "d[t] <- d[t - 1] + f[t] f[t] ~ dnorm(0, 100)",
        "x[1] ~ dnorm(3, 1) d[1] ~ dnorm(b, 25)",
    ),
}
LEFT = {
    "a weight of 0": "x[t] <- x[t - 1] + w[t] * e[t] e[t] ~ dnorm(b, 1 / s^2)",
    "a gain that may be 0": "x[t] <- x[t - 1] + max(b, 0) * e[t] e[t] ~ dnorm(0, 1 / s^2)",
    "not linear": "x[t] <- x[t - 1] + e[t]^3 e[t] ~ dnorm(b, 1 / s^2)",
    "centred increments": "x[t] <- x[t - 1] + e[t] - mean(e[2:8]) e[t] ~ dnorm(b, 1 / s^2)",
    "two increments": "x[t] <- x[t - 1] + e[t] + e[10 - t] e[t] ~ dnorm(b, 1 / s^2)",
    "bounded": "x[t] <- x[t - 1] + e[t] e[t] ~ dnorm(b, 1 / s^2) T(0, )",
}


@pytest.fixture(autouse=True)
def short_series(monkeypatch):
    monkeypatch.setattr("ppl.plan.rules.recentre.LEAST_STEPS", 3)


@pytest.mark.parametrize("name", RECENTRED)
def test_the_posterior_is_that_of_the_floor(name):
    fit = sample(RECENTRED[name], DATA, 4000, monitor="b,s,x,e")
    plain = sample(RECENTRED[name], DATA, 4000, monitor="b,s,x,e", sampler="floor", thin=10)
    assert "their increments follow" in fit.plan
    for variable in ("b", "s"):
        assert_agree(fit[variable], plain[variable])
    for variable, cell in (("x", 3), ("x", 7), ("e", 1), ("e", 4)):
        assert_agree(fit[variable][..., cell], plain[variable][..., cell])


@pytest.mark.parametrize("name", LEFT)
def test_it_needs_one_increment_for_each_state(name):
    updates = plan_of(series(LEFT[name]), DATA).updates
    assert not any("increments" in line for update in updates for line in update.details)


def test_a_recursion_that_loses_its_digits_starts_again():
    body = """x[1] ~ dnorm(0, 1) s ~ dunif(0.5, 2) for (t in 1:60) { y[t] ~ dnorm(x[t], 1) }
      for (t in 2:60) { x[t] <- 2 * x[t - 1] + e[t] e[t] ~ dnorm(0, 1 / s^2) }"""
    fit = sample(body, {"y": RNG.normal(size=60)}, 20, warmup=20, chains=1)
    assert any("recentre fails" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("step", "method"), [(WALK, "EIS-HMC"), ("x[t] <- x[t - 1] + e[t] e[t] ~ dt(b, 1, 4)", "NUTS")]
)
def test_a_long_series_is_planned_without_the_blankets_of_its_increments(step, method):
    """They would have 900 million links, which is past the limit."""
    body = series(step).replace(":8", ":30000")
    updates = plan_of(body, {"y": RNG.normal(size=30_000).cumsum()}).updates
    assert method in [update.method for update in updates]
