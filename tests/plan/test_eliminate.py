"""Joint draws of tied latents, against enumeration of the model as it is written."""

import numpy as np
from plan.planning import assert_mean, methods, plan_of, sample

JOINT = "joint draw by variable elimination"


def test_a_network_is_drawn_exactly_across_a_gap_that_single_moves_cannot_cross():
    text = "u ~ dbern(0.2)  w ~ dbern(0.6)  z ~ dbern(0.5)  y ~ dbern(equals(u + w, 1) / (1 + z))"
    assert plan_of(text, {"y": 1}).exact
    fit = sample(text, {"y": 1})
    assert (fit["u"] + fit["w"] == 1).all()
    assert_mean(fit["u"], 0.2 * 0.4 / (0.2 * 0.4 + 0.8 * 0.6))
    assert_mean(fit["z"], 1 / 3)


def test_a_hidden_chain_whose_labels_may_switch_is_drawn_jointly():
    text = """z[1] ~ dbern(0.5)  for (k in 1:2) { m[k] ~ dnorm(0, 1) }
        for (t in 2:30) { z[t] ~ dbern(0.1 + 0.8 * z[t - 1]) }
        for (t in 1:30) { y[t] ~ dnorm(m[z[t] + 1], 1) }"""
    assert methods(text, {"y": np.sin(np.arange(30))})["z"] == JOINT


def test_a_lattice_is_too_wide_and_says_so():
    text = """for (i in 1:144) { z[i] ~ dbern(0.5) }
        for (i in 13:144) { y[i] ~ dnorm(z[i] + z[i - 1] + z[i - 12], 1) }"""
    plan = plan_of(text, {"y": np.zeros(144)})
    assert JOINT not in [update.method for update in plan.updates]
    assert any("joint values" in found["eliminate"] for found in plan.target.obstacles.values())


def test_a_truncated_label_is_drawn_forward():
    """Its quantile is a bisection over sums, which must stay inside the bisection."""
    text = """a ~ dbeta(2, 2)  y ~ dbern(a)
        for (i in 1:3) { z[i] ~ dcat(c(5, a, 1 - a)) T(2, ) }"""
    assert_mean(sample(text, {"y": 1})["z"][..., 0], 2.4)
