import numpy as np
import pytest
from plan.planning import assert_agree, methods, sample

from ppl.plan.rules import field, noncentre
from ppl.results.diagnostics import mixing

MODEL = """
  for (i in 1:length(y)) { y[i] ~ dbern(ilogit(a + b * x[i] + c * w[group[i]] + u[group[i]])) }
  for (j in 1:length(w)) { u[j] ~ dnorm(0, 1 / sigma^2) }
  a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  c ~ dnorm(0, 1)
  sigma ~ dunif(0, 10)
"""


def data_of(groups, each):
    rng, group = np.random.default_rng(1), np.arange(groups).repeat(each)
    x, w = rng.normal(size=len(group)), rng.normal(size=groups)
    y = rng.logistic(size=len(x)) < x + (0.5 * w + rng.normal(size=groups))[group]
    return {"group": group + 1, "x": x, "w": w, "y": 1.0 * y}


@pytest.mark.parametrize(("each", "method"), [(10, field.METHOD), (40, "NUTS")])
def test_many_rows_for_each_effect_need_no_field(each, method, monkeypatch):
    monkeypatch.setattr(field, "MOST_RICH_ROWS", 100)
    assert list(methods(MODEL, data_of(50, each)).values()) == [method]


def test_effects_that_take_in_the_intercept_keep_the_posterior(monkeypatch):
    monkeypatch.setattr(noncentre, "LEAST_OFFSET", 10)
    data = data_of(80, 40)
    fit, plain = sample(MODEL, data, without="field"), sample(MODEL, data)
    for name in ("a", "b", "c", "sigma"):
        assert_agree(fit[name], plain[name])
    assert_agree(fit["u"][..., 0], plain["u"][..., 0])
    assert mixing(np.dstack([fit["a"], fit["c"]]), np.arange(2))["bulk"].min() > 4000
