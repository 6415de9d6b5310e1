"""Which exact update each model gets, and that it gives the closed-form posterior."""

import numpy as np
import pytest
from plan.planning import assert_agree, assert_mean, methods, plan_of, sample
from scipy import stats

import ppl

RNG = np.random.default_rng(0)
Y = {"y": [1.2, 0.4, 2.2, 1.9, 0.7]}
EACH = "for (i in 1:5) {{ {} }}".format
COUNTS = {"y": [1, 0, 4, 2, 3], "e": [1, 2, 3, 1, 2]}


@pytest.mark.parametrize(
    ("body", "data", "method"),
    [
        (EACH("y[i] ~ dnorm(2 * x + i, 3)") + " x ~ dnorm(0, 1)", Y, "conjugate normal"),
        (EACH("y[i] ~ dlnorm(x, 3)") + " x ~ dunif(-1, 1)", Y, "conjugate normal"),
        (EACH("y[i] ~ dpois(x * e[i])") + " x ~ dexp(1)", COUNTS, "conjugate gamma"),
        (EACH("y[i] ~ dweib(2, x)") + " x ~ dgamma(2, 1) T(, 3)", Y, "conjugate gamma"),
        (EACH("y[i] ~ dbin(1 - x, 6)") + " x ~ dunif(0, 1)", COUNTS, "conjugate beta"),
        (EACH("y[i] ~ dnorm(0, 1 / x^2)") + " x ~ dunif(0, 9)", Y, "conjugate power of gamma"),
        (
            EACH("y[i] ~ dcat(x)") + " x ~ ddirch(c(1, 2))",
            {"y": [1, 2, 2, 1, 2]},
            "conjugate Dirichlet",
        ),
        (
            "y ~ dmnorm(c(0, 0), x)  x ~ dwish(R, 3)",
            {"y": [1, 2], "R": np.eye(2)},
            "conjugate Wishart",
        ),
        (
            EACH("y[i] ~ dnorm(0, exp(x))") + " x ~ dnorm(0, 1)",
            Y,
            "slice sampling on sufficient statistics",
        ),
        (EACH("y[i] ~ dpois(x + e[i])") + " x ~ dexp(1)", COUNTS, "slice sampling"),
        (EACH("y[i] ~ dnorm(x, 1) T(0, )") + " x ~ dnorm(0, 1)", Y, "slice sampling"),
    ],
)
def test_algebra_finds_the_update_and_it_agrees_with_the_floor(body, data, method):
    assert methods(body, data) == {"x": method}
    fast, plain = (sample(body, data, sampler=sampler)["x"] for sampler in ("auto", "floor"))
    assert_agree(*(draws.reshape(4, 2000, -1)[..., -1] for draws in (fast, plain)))


def test_an_indicator_comes_out_of_a_logarithm():
    body = "for (i in 1:40) { z[i] ~ dbern(psi)  y[i] ~ dbin(z[i] * p, 3) }"
    body += " psi ~ dunif(0, 1)  p ~ dunif(0, 1)"
    chosen = methods(body, {"y": [0, 1, 0, 2] * 10}, sampler="gibbs")
    assert chosen["p"] == chosen["psi"] == "conjugate beta"


def test_one_odd_child_spoils_only_its_own_parent():
    body = EACH("a[i] ~ dnorm(0, 1)  y[i] ~ dnorm(a[i], 1)") + " n ~ dbern(ilogit(a[5]))"
    assert methods(body, Y | {"n": 1}, sampler="gibbs") == {
        "a[1:4]": "conjugate normal",
        "a[5]": "slice sampling",
    }


def test_a_term_outside_the_family_spoils_only_its_own_node():
    body = EACH("a[i] ~ dgamma(2, 1)  y[i] ~ dpois(a[i])") + " w ~ dnorm(a[5], 1)"
    data = {"y": COUNTS["y"], "w": 1}
    assert methods(body, data, sampler="gibbs")["a[1:4]"] == "conjugate gamma"
    assert_mean(sample(body, data, sampler="gibbs")["a"][..., 2], (2 + 4) / 2)


REGRESSION = """
    for (i in 1:length(y)) { y[i] ~ dnorm(inprod(X[i, ], b), tau) }
    for (k in 1:4) { b[k] ~ dnorm(0, %s) }
    tau ~ dgamma(2, 3)
"""


def regression_data(rows, offset=0.0):
    covariates = np.column_stack([np.ones(rows), RNG.normal(size=(rows, 3))])
    return {"X": covariates, "y": covariates @ [offset, 1, -2, 0] + RNG.normal(size=rows)}


@pytest.mark.parametrize("rows", [6, 200])
def test_a_normal_gamma_regression_is_drawn_by_composition(rows):
    data, body = regression_data(rows), REGRESSION % "0.5 * tau"
    assert plan_of(body, data).exact
    precision = data["X"].T @ data["X"] + 0.5 * np.eye(4)
    mean = np.linalg.solve(precision, data["X"].T @ data["y"])
    shape, rate = 2 + rows / 2, 3 + (data["y"] @ data["y"] - mean @ precision @ mean) / 2
    fit = sample(body, data)
    assert stats.kstest(fit["tau"].ravel(), stats.gamma(shape, scale=1 / rate).cdf).pvalue > 1e-4
    marginal = stats.t(2 * shape, mean[1], np.sqrt(rate / shape * np.linalg.inv(precision)[1, 1]))
    assert stats.kstest(fit["b"][..., 1].ravel(), marginal.cdf).pvalue > 1e-4


def test_a_prior_that_ignores_the_precision_is_not_composed():
    assert not plan_of(REGRESSION % "0.5", regression_data(20)).exact


def test_sufficient_statistics_keep_their_digits_far_from_the_origin():
    data, body = regression_data(500, offset=1e9), REGRESSION % "1e-22"
    assert sum(factor.size for factor in plan_of(body, data).target.live_factors) < 20
    residuals = data["y"] - data["X"] @ np.linalg.lstsq(data["X"], data["y"])[0]
    assert_mean(sample(body, data)["tau"], (2 + 496 / 2) / (3 + residuals @ residuals / 2))


GROUPS = """
    for (i in 1:length(y)) { y[i] ~ dnorm(mu + a[g[i]] + %s, tau) }
    for (j in 1:8) { a[j] ~ dnorm(0, 1 / s^2) }
    mu ~ dnorm(0, 0.01)  slope ~ dnorm(0, 1)  tau ~ dgamma(1, 1)  s ~ dunif(0, 5)
"""


def group_data(spread):
    g, level = RNG.integers(8, size=120), RNG.normal(size=8)
    y = 2 + spread * RNG.normal(size=8)[g] + RNG.normal(size=120)
    return {"g": g + 1, "level": level, "x": RNG.normal(size=120), "y": y}


@pytest.mark.parametrize(
    ("term", "shifted"),
    [("slope * level[g[i]]", {"mu, a", "slope, a"}), ("slope * x[i]", {"mu, a"})],
)
def test_a_shift_is_drawn_only_along_a_ridge(term, shifted):
    body, data = GROUPS % term, group_data(1.5)
    assert {
        nodes
        for nodes, method in methods(body, data, without=["sums", "field"]).items()
        if "shift" in method
    } == shifted
    fast, plain = sample(body, data, without="field"), sample(body, data, sampler="gibbs", thin=40)
    for name in ("mu", "slope", "s", "tau"):
        assert_agree(fast[name], plain[name])


def test_interweaving_crosses_a_funnel():
    body, data = GROUPS % "slope * x[i]", group_data(0.0)
    fast = sample(body, data, without="field")
    plain = sample(body, data, without="field,interweave", thin=40)
    assert_agree(fast["s"], plain["s"])
    assert np.corrcoef(np.log(fast["s"][0, 1:]), np.log(fast["s"][0, :-1]))[0, 1] < 0.6


SLOPES = """
    for (i in 1:length(y)) { y[i] ~ dnorm(a[g[i]] + b[%s] * x[i] + c0, tau) }
    for (j in 1:100) { a[j] ~ dnorm(0, 1 / s^2)  b[j] ~ dnorm(m + 0.5 * a[j], 4) }
    c0 ~ dnorm(0, 1)  m ~ dnorm(0, 1)  tau ~ dgamma(1, 1)  s ~ dunif(0, 5)
"""


def test_small_gaussian_groups_are_integrated_out_and_drawn_back():
    g, x = np.append(RNG.integers(100, size=300), np.arange(100)), RNG.normal(size=400)
    data = {"g": g + 1, "x": x, "y": RNG.normal(RNG.normal(size=100)[g] * (1 + x))}
    body, monitor = SLOPES % "g[i]", "c0,m,tau,s,a,b"
    assert [r.rule for r in plan_of(body, data).target.removed] == ["gaussian-groups"] * 2
    assert not plan_of(SLOPES % "101 - g[i]", data).target.removed
    fast = sample(body, data, monitor=monitor)
    plain = sample(body, data, monitor=monitor, sampler="gibbs", thin=10)
    for name in ("c0", "m", "tau", "s"):
        assert_agree(fast[name], plain[name])
    for weights in ([1, 0], [0, 1], [1, -1]):
        assert_agree(
            *(
                np.dot(weights, [f["a"][..., 7].ravel(), f["b"][..., 7].ravel()]).reshape(4, -1)
                for f in (fast, plain)
            )
        )


def test_a_change_point_moves_with_its_regression_integrated_out():
    body = """
        for (i in 1:12) { y[i] ~ dnorm(a + b * step(i - k), 25) }
        a ~ dnorm(0, 0.1)  b ~ dnorm(0, 0.1)  k ~ dcat(rep(1, 12))
    """
    y = np.array([0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0.1])  # two modes, which Gibbs cannot cross
    designs = [np.column_stack([np.ones(12), np.arange(12) >= k]) for k in range(12)]
    weights = [
        stats.multivariate_normal.pdf(y, cov=10 * d @ d.T + np.eye(12) / 25) for d in designs
    ]
    assert "integrated out" in methods(body, {"y": y}, without=["sum-out"])["k"]
    fit = sample(body, {"y": y}, without="sum-out")
    assert_mean(fit["k"], np.average(np.arange(1, 13), weights=weights))


def test_zero_times_an_infinity_is_zero():
    body = "p ~ dbeta(2, 2)  for (i in 1:2) { d[i] <- r[i] * (log(r[i]) - log(p)) }"
    fit = sample(body, {"r": [0, 2]}, draws=10, monitor="d,p")
    np.testing.assert_allclose(
        fit["d"], np.stack([0 * fit["p"], 2 * np.log(2 / fit["p"])], axis=-1)
    )


def test_the_source_depends_on_neither_the_data_nor_the_priors():
    def source(rows, prior):
        g = RNG.integers(rows // 20, size=rows)
        body = GROUPS.replace("1:8", "1:max(g)").replace("0.01", prior) % "slope * x[i]"
        data = {"g": g + 1, "x": RNG.normal(size=rows), "y": RNG.normal(size=rows)}
        text = ppl.Model(f"model {{ {body} }}").explain(data, source=True)
        return [line for line in text.splitlines() if not line.startswith("#")]

    assert source(1000, "0.01") == source(20_000, "0.25")


def test_rates_that_an_ifelse_chooses_between_are_conjugate():
    text = """k ~ dbin(0.5, 1)  a ~ dgamma(2, 1)  b ~ dgamma(2, 1)
        for (t in 1:4) { y[t] ~ dpois(ifelse(t <= 2 + k, a, b)) }"""
    data = {"y": [3, 5, np.nan, 0]}
    assert methods(text, data)["a"] == "conjugate gamma"
    assert_mean(sample(text, data)["a"], 10 / 3)
