"""Merged rows give the density of the rows that they replace."""

import numpy as np
import pytest
from plan.reducing import Reduced

import ppl

ROWS = np.arange(60)
DATA = {"y": ROWS % 2, "g": ROWS % 3 + 1, "x": ROWS % 5, "X": np.eye(3)[ROWS % 3], "u": ROWS / 60}
POINTS = {"b": [0.3, 0.6, 0.2]}, {"b": [0.9, 0.1, 0.5]}


def both(law):
    text = f"for (k in 1:3) {{ b[k] ~ dunif(0, 1) }}  for (i in 1:60) {{ y[i] ~ {law} }}"
    return Reduced(text, DATA), Reduced(text, DATA, without=["merge"])


@pytest.mark.parametrize(
    ("law", "rows"),
    [
        ("dbern(b[1])", 2),
        ("dbern(b[g[i]])", 6),
        ("dpois(b[g[i]] + x[i])", 30),
        ("dpois(inprod(X[i, ], b))", 6),
        ("dbern(2 * b[g[i]] - 0.1 * b[1]^2 - b[g[i]]^2)", 6),
        ("dpois(b[g[i]] + u[i])", 60),
    ],
)
def test_only_equal_rows_merge(law, rows):
    merged, plain = both(law)
    observed = [f for f in merged.target.live_factors if merged.memory.known[f.nodes].all()]
    assert sum(factor.size for factor in observed) == rows
    one, other = (np.diff([model.log_density(p) for p in POINTS]) for model in (merged, plain))
    assert one == pytest.approx(other)


def test_an_invalid_parameter_stays_invalid():
    merged, _ = both("dbern(2 * b[g[i]])")
    assert merged.target.notes and np.isnan(merged.log_density(POINTS[0]))


def test_merged_rows_stay_conjugate():
    model = ppl.Model("model { p ~ dbeta(1, 1)  for (i in 1:60) { y[i] ~ dbern(p) } }")
    data = {"y": (ROWS < 15).astype(int)}
    assert "60 terms merged into 2" in model.explain(data) and "exact" in model.explain(data)
    row = model.sample(data, seed=1, cores=1).summary()["p"]
    assert abs(row["mean"] - 16 / 62) < 4.5 * row["mcse"]
