"""Indicators drawn with their effects integrated out, against sums over every model."""

import itertools

import numpy as np
import pytest
from plan.planning import assert_agree, assert_mean, methods, plan_of, sample
from scipy import special, stats

RNG = np.random.default_rng(1)
X = RNG.normal(size=(20, 3))
DATA = {"X": X, "y": RNG.normal(X @ [0.4, 0.2, 0])}
PRIORS = "for (j in 1:3) { g[j] ~ dbern(0.3)  b[j] ~ dnorm(0, 0.25) } "
ROWS = "for (i in 1:20) {{ y[i] ~ dnorm({}, 1) }}".format
SWITCH = [0, 4]

#: A model, and the prior variance of a coefficient at each value of its indicator.
SPELLINGS = {
    "matrix product": (PRIORS + "e <- X %*% (g * b) " + ROWS("e[i]"), SWITCH),
    "stored terms": (
        PRIORS
        + "for (i in 1:20) { for (j in 1:3) { t[i, j] <- b[j] * X[i, j] * g[j] } }"
        + ROWS("sum(t[i, ])"),
        SWITCH,
    ),
    "written out": (
        PRIORS + ROWS("g[1] * b[1] * X[i, 1] - X[i, 2] * g[2] * b[2] + X[i, 3] * b[3] * g[3] / 1"),
        SWITCH,
    ),
    "two plates of rows": (
        PRIORS
        + "a ~ dnorm(0, 1.0E12)  for (i in 1:8) { y[i] ~ dnorm(a + inprod(X[i, ], g * b), 1) }"
        + ROWS("inprod(X[i, ], g * b)").replace("1:20", "9:20"),
        SWITCH,
    ),
    "ifelse": (
        PRIORS + "for (j in 1:3) { c[j] <- ifelse(g[j], b[j], 0) }" + ROWS("inprod(X[i, ], c)"),
        SWITCH,
    ),
    "two priors": (
        "p <- c(1.0E16, 0.25) for (j in 1:3) { g[j] ~ dbern(0.3)  b[j] ~ dnorm(0, p[g[j] + 1]) }"
        + ROWS("inprod(X[i, ], b)"),
        [1e-16, 4],
    ),
    "pseudo-prior": (
        "for (j in 1:3) { g[j] ~ dbern(0.3)  b[j] ~ dnorm(9 * (1 - g[j]), 0.25 * g[j] + 1.0E-16) }"
        + ROWS("inprod(X[i, ], g * b)"),
        SWITCH,
    ),
}


def inclusion(variances):
    models = np.array([*itertools.product((0, 1), repeat=3)])
    logs = [
        stats.multivariate_normal(cov=np.eye(20) + X * np.take(variances, g) @ X.T).logpdf(
            DATA["y"]
        )
        + stats.bernoulli.logpmf(g, 0.3).sum()
        for g in models
    ]
    return special.softmax(logs) @ models


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_gives_the_exact_chance_of_inclusion(name):
    text, variances = SPELLINGS[name]
    assert "enumeration, with b integrated out" in methods(text, DATA).values()
    draws = sample(text, DATA, draws=5000)["g"]
    for j, expected in enumerate(inclusion(variances)):
        assert_mean(draws[..., j], expected)


def test_a_logistic_selection_agrees_with_the_floor_from_far_away():
    text = PRIORS + "for (i in 1:20) { w[i] ~ dbern(ilogit(inprod(X[i, ], g * b))) }"
    data, far = {"X": X, "w": 1 * (DATA["y"] > 0)}, {"b": [-40, 30, 20], "g": [1, 1, 1]}
    assert "Metropolis, with b integrated out" in methods(text, data).values()
    fit, plain = sample(text, data, 4000, inits=far), sample(text, data, 4000, sampler="floor")
    for j in range(3):
        assert_agree(*(one["b"][..., j] * one["g"][..., j] for one in (fit, plain)))


def test_a_label_is_summed_with_an_effect_that_has_its_own_data():
    text = "for (j in 1:3) { g[j] ~ dbern(0.3)  b[j] ~ dnorm(2 * g[j], 50)  w[j] ~ dnorm(b[j], 1) }"
    w = np.array([0.0, 1.0, 3.0])
    odds = 3 / 7 * np.exp((w**2 - (w - 2) ** 2) / 2.04)
    draws = sample(text, {"w": w})["g"]
    for j in range(3):
        assert_mean(draws[..., j], odds[j] / (1 + odds[j]))


@pytest.mark.parametrize("shifts", [[0, 9, 9], [0, 9, 0]], ids=["each other", "the intercept"])
def test_collinear_effects_keep_their_block(shifts):
    text = PRIORS + "a ~ dnorm(0, 1) " + ROWS("a + inprod(X[i, ], g * b)")
    found = methods(text, DATA | {"X": X + shifts})
    assert found.pop("g") == "enumeration, with b integrated out"
    assert [*found.values()] == ["conjugate multivariate normal"]


def test_rows_that_the_rule_sums_has_collapsed_still_qualify():
    text = """for (j in 1:6) { g[j] ~ dbern(0.3)  b[j] ~ dnorm(0, 100 - 99 * g[j]) }
        for (i in 1:20) { y[i] ~ dnorm(inprod(X[i, ], b), 1) }"""
    found = methods(text, DATA | {"X": np.hstack([X, X**2])})
    assert "enumeration, with b integrated out" in found.values()


NEAR_MISSES = {
    "linear predictor": PRIORS + ROWS("inprod(X[i, ], g * b) + g[1] * b[2] * X[i, 1]"),
    "not linear": PRIORS + ROWS("inprod(X[i, ], g * exp(b))"),
    "not quadratic": PRIORS.replace("dnorm", "ddexp") + ROWS("inprod(X[i, ], g * b)"),
}


@pytest.mark.parametrize("obstacle", NEAR_MISSES)
def test_a_near_miss_says_why(obstacle):
    plan = plan_of(NEAR_MISSES[obstacle], DATA)
    assert not any("integrated out" in update.method for update in plan.updates)
    assert any(obstacle in found.get("select", "") for found in plan.target.obstacles.values())
