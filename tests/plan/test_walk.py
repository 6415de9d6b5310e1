"""Metropolis steps beside discrete unknowns, against the floor."""

import numpy as np
from plan.planning import assert_agree, assert_mean, methods, plan_of, sample

WALK = "Metropolis, with slice sampling now and then"
SERIES = """n[1] ~ dcat(rep(1, 30))
    for (t in 2:12) { n[t] ~ dpois(5 + n[t - 1] / 2) }
    for (t in 1:12) { y[t] ~ dbin(0.5, n[t]) }"""
COUNTS = {"y": [9, 6, 4, 5, 7, 3, 5, 6, 2, 4, 8, 5]}


def test_a_series_of_counts_agrees_with_the_floor():
    assert methods(SERIES, COUNTS) == {"n[1]": WALK, "n[2:12]": WALK}
    fit, plain = sample(SERIES, COUNTS), sample(SERIES, COUNTS, sampler="floor")
    for t in (0, 5):
        assert_agree(fit["n"][..., t], plain["n"][..., t])


def test_counts_on_both_sides_of_the_table_of_factorials_agree_with_the_floor():
    text = "for (t in 1:12) { n[t] ~ dpois(2048 + m[t])  m[t] ~ dpois(2048) } y ~ dpois(sum(n))"
    fit, plain = (sample(text, {"y": 49000}, sampler=name) for name in ("auto", "floor"))
    assert_agree(fit["n"][..., 0], plain["n"][..., 0])


def test_counts_are_traded_where_the_data_fix_their_sum():
    text = "for (t in 1:12) { a[t] ~ dpois(30)  b[t] ~ dpois(10)  y[t] ~ dnorm(a[t] + b[t], 100) }"
    data = {"y": np.full(12, 8)}
    assert methods(text, data)["a, b"] == "Metropolis at a fixed sum"
    assert "a, b" not in methods(text.replace("+ b[t]", "+ 2 * b[t]"), data)
    draws = sample(text, data)["b"]
    assert_mean(draws[..., 0], 2)
    assert_mean(1.0 * (draws[..., 1] == 0), 0.75**8)


def test_a_label_of_many_values_is_enumerated():
    plan = plan_of(SERIES.replace("n[t - 1] / 2", "step(n[t - 1] - 9)"), COUNTS)
    assert {update.nodes: update.method for update in plan.updates}["n[1]"] == "enumeration"
    assert any("labels" in found.get("walk", "") for found in plan.target.obstacles.values())


def test_skipping_the_rows_of_absent_animals_keeps_the_posterior():
    text = """reach ~ dunif(0.2, 2)
        for (i in 1:14) { z[i] ~ dbern(0.5)  s[i] ~ dunif(0, 9)
            for (j in 1:8) { y[i, j] ~ dpois(z[i] * exp(-abs(s[i] - j) / reach)) } }"""
    data = {"y": np.eye(14, 8, 4) + np.eye(14, 8, 5), "z": [1, 1] + [np.nan] * 12}
    details = {update.nodes: update.details for update in plan_of(text, data).updates}
    assert details["s"] == details["reach"] == ["rows are skipped while their flag is 0"]
    fit, plain = sample(text, data), sample(text, data, sampler="floor")
    assert_agree(fit["reach"], plain["reach"])
    for i in (0, 13):
        assert_agree(fit["s"][..., i], plain["s"][..., i])
