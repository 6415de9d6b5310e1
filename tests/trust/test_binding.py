"""Corners of binding that the generator does not reach."""

import numpy as np
import pytest

from ppl import Model, ModelWarning, PplError


def constant(statements, name):
    return Model(f"model {{ {statements} }}").sample(monitor=name, seed=1, draws=4)[name][0, 0]


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
@pytest.mark.parametrize("width", [1, 8, 9, 30])
def test_a_recursion_folds_at_any_width(width):
    statements = f"""for (j in 1:{width}) {{ x[1, j] <- j
      for (i in 2:20) {{
        u[i, j] <- ilogit(x[i - 1, j]) x[i, j] <- u[i, j] - mean(x[1:(i - 1), j]) }} }}
      for (i in 1:20) {{ top[i] <- ranked(c(x[i, ], -99), {width + 1}) }}"""
    x = np.arange(1.0, width + 1)[None]
    for _ in range(19):
        x = np.vstack([x, 1 / (1 + np.exp(-x[-1])) - x.mean(0)])
    np.testing.assert_allclose(constant(statements, "top"), x.max(1))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model { a ~ dnorm(0, 1) y ~ dinterval(a, 1) }", "y is 3, which no value"),
        ("model { a ~ dnorm(0, 1) w[1] ~ dround(a, 1) }", r"w\[1\] is 1.25, which no value"),
        ("model { y ~ dnorm(w[k + 1], 1) k ~ dunif(0, 1) }", "k is continuous"),
        ("model { x[log(0)] <- 1 }", "must be a whole number, but is -inf"),
        ("model { a ~ dnorm(0, 1) y ~ dinterval(a, c(0, 1, 2, 0 / 0)) }", "y is 3, which no value"),
        ("model { a ~ dnorm(0, 1) y ~ dinterval(a, c(0, 1, 0 / 0)) }", "y is 3, which no value"),
        ("model { for (i in 1:2) { w[i] ~ dnorm(i[i], 1) } }", "i counts a loop, so it cannot"),
        ("data { a <- log(-1) } model { y ~ dnorm(a, 1) }", "a is not a number"),
    ],
)
def test_a_model_with_no_posterior_is_refused(text, message):
    with pytest.raises(PplError, match=message):
        Model(text).check({"y": 3, "w": [1.25, 2]})


@pytest.mark.parametrize("index", ["trunc(k)", "k - k %% 1", "1 + step(k - 2)"])
def test_a_continuous_node_may_be_rounded_to_an_index(index):
    text = f"model {{ k ~ dunif(1, 3) y ~ dnorm(w[{index}], 1) }}"
    k = Model(text).sample({"y": 1, "w": [0, 1]}, seed=1, ess=4000)["k"]
    assert (k > 2).mean() == pytest.approx(1 / (1 + np.exp(-0.5)), abs=0.03)


def test_an_improper_density_keeps_its_bounds():
    text = """distribution dabove(lo) { support real(lo, Inf) improper 1 logpdf 0 }
      model { m ~ dabove(1) y ~ dnorm(m, 1) }"""
    m = Model(text).sample({"y": 1}, seed=1, ess=4000)["m"]
    assert m.mean() == pytest.approx(1 + np.sqrt(2 / np.pi), abs=0.04)


def test_data_that_nearly_name_a_node_get_a_warning():
    with pytest.warns(ModelWarning, match="the data give Y_1, .* and none for y.1"):
        Model("model { y.1 ~ dnorm(0, 1) }").check({"Y_1": 2})


def test_labels_that_differ_only_in_case_get_a_warning():
    text = "model { for (i in 1:3) { y[i] ~ dnorm(m[site[i]], 1) m[i] ~ dnorm(0, 1) } }"
    with pytest.warns(ModelWarning, match="site has the labels 'NORTH' and 'north'"):
        Model(text).check({"y": [1, 2, 3], "site": ["north", "south", "NORTH"]})
    with pytest.warns(ModelWarning, match="'far  east' and 'far east'"):
        Model(text).check({"y": [1, 2, 3], "site": ["far east", "south", "far  east"]})


def test_a_random_index_serves_rows_that_leave_the_chain():
    text = """model { a ~ dnorm(0, 1) for (i in 1:3) { z[i] ~ dbern(0.5)
      for (k in 1:2) { m[i, k] <- a + i }
      u[i] ~ dnorm(m[i, z[i] + 1], 1) y[i] ~ dnorm(u[i], 1) } }"""
    fit = Model(text).sample({"y": [2, 3, None]}, seed=1, ess=4000)
    np.testing.assert_allclose(fit["u"].mean((0, 1)), [1.75, 2.75, 3.5], atol=0.08)


@pytest.mark.filterwarnings("ignore::ppl.ModelWarning")
@pytest.mark.parametrize(
    ("chance", "possible"),
    [
        ("0.2 + 0.6 * step(p[k])", {1, 2}),
        ("ifelse(p[k] > 0.25, 0.3, 0.4)", {1, 2}),
        ("0.1 + 0.1 * sum(p[] < p[k])", {1, 2}),
        ("p[1 + equals(p[k], 0.2)]", {1, 2}),
        ("ifelse(k < 3, 0.5 * step(p[k]), 0.5)", {1, 2, 3}),
    ],
)
def test_a_comparison_does_not_hide_an_index_outside_its_array(chance, possible):
    text = f"model {{ k ~ dbin(0.5, 3) y ~ dbern({chance}) }}"
    assert set(Model(text).sample({"y": 0, "p": [0.2, 0.3]}, seed=1)["k"].flat) == possible


def test_one_random_choice_serves_many_rows():
    text = """model { k ~ dcat(c(1, 1)) m[1] ~ dnorm(0, 1) m[2] ~ dnorm(0, 1) v <- m[k]
      for (i in 1:3) { y[i] ~ dnorm(v, 1) } }"""
    v = Model(text).sample({"y": [1, 2, 3]}, seed=1, ess=4000)["v"]
    np.testing.assert_allclose([v.mean(), v.std()], [1.5, 0.5], atol=0.03)


@pytest.mark.parametrize("scale", [1e-18, 1e18, 1e60])
def test_a_regression_is_exact_at_any_scale(scale):
    text = """model { a ~ dflat() b ~ dflat()
      for (i in 1:4) { y[i] ~ dnorm(a + b * x[i], 1 / s^2) } }"""
    data = {"x": [-1, -1, 1, 1], "y": scale * np.array([1, 2, 5, 8]), "s": scale}
    fit = Model(text).sample(data, seed=1, ess=4000)
    draws = np.array([fit["a"].ravel(), fit["b"].ravel()]) / scale
    np.testing.assert_allclose([draws.mean(1), draws.std(1)], [[4, 2.5], [0.5, 0.5]], atol=0.03)
