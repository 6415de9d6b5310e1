"""Parameter expansion: where it is found, and that the likelihood then sees one coordinate."""

import numpy as np
import pytest
from plan.planning import assert_agree, plan_of, sample

RNG = np.random.default_rng(1)
GROUP = np.arange(100).repeat(8)
DATA = {"g": GROUP + 1, "k": RNG.poisson(np.exp(RNG.normal(1, 0.7, 100))[GROUP])}


def body(precision="t", predictor="xi * z[g[i]]"):
    return f"""m ~ dnorm(0, 0.01) xi ~ dnorm(0, 0.04) t ~ dgamma(0.5, 0.5)
      for (j in 1:100) {{ z[j] ~ dnorm(0, {precision}) }}
      for (i in 1:800) {{ k[i] ~ dpois(exp(m + {predictor})) }}"""


def is_sheared(text):
    details = (line for update in plan_of(text, DATA).updates for line in update.details)
    return any("product with the spread" in line for line in details)


@pytest.mark.parametrize("precision", ["t", "1 / t", "pow(t, -2)"])
def test_it_finds_any_power_of_the_spread(precision):
    assert is_sheared(body(precision))


@pytest.mark.parametrize(
    "text",
    [body("1"), body("t + m^2"), body(predictor="xi * z[g[i]] + z[101 - g[i]]")],
    ids=["known spread", "two unknowns", "also read plainly"],
)
def test_it_needs_a_redundant_scale(text):
    assert not is_sheared(text)


def test_an_expanded_model_has_the_posterior_of_its_half_cauchy_form():
    """|xi| / sqrt(t) is half-Cauchy, with the scale 5."""
    fit = sample(body() + "s <- abs(xi) / sqrt(t)", DATA, monitor="m,s")
    plain = body("pow(s, -2)", "z[g[i]]") + "s ~ dt(0, 0.04, 1) T(0, )"
    assert fit.converged
    assert_agree(fit["s"], sample(plain, DATA, monitor="s")["s"])
