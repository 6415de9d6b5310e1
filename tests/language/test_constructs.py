"""Each construct of the language, in a small model with an exact answer."""

import warnings

import numpy as np
import pytest
from language.running import assert_follows, assert_moments, constants, fit, on_grid
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl

NORMAL = stats.norm()


def test_text_is_free_in_form():
    got = constants(
        """var T[2], data;
        model { /* no word is
          reserved */ T[1] <- 1. T[2] = .5e1; data <- 007 # a comment
          c <- sum(T[]) + data
          for (c in 3:2) { never[c] <- T[99] }
          for (i in c(2, 1)) { back[i] <- T[3 - i] * c[1] }
        }"""
    )
    assert_allclose(got["back"], [65, 13])


def test_declared_size_leaves_holes():
    got = constants("var a[n, 2]; model { a[1, ] <- c(1, 2) }", n=2)
    assert_allclose(got["a"], [[1, 2], [np.nan, np.nan]])


def test_links():
    got = constants("log(a) <- h logit(b) <- h probit(d) <- h cloglog(e[1:2]) <- c(h, 0)", h=0.3)
    assert_allclose([got[k] for k in "abd"], [np.exp(0.3), special.expit(0.3), NORMAL.cdf(0.3)])
    assert_allclose(got["e"], -np.expm1(-np.exp([0.3, 0])))


def test_colon_takes_the_reading_that_is_valid():
    assert constants("a <- sum(y[1:2+1] * y[1:2])", y=[1, 2, 4])["a"] == 10
    text = "for (i in 1:n-1) { a[i] <- y[i + 1] - y[i] }"
    assert_allclose(constants(text, y=[1, 2, 4], n=3)["a"], [1, 2])


def test_data_block_draws_once_and_its_results_are_data():
    text = """data { for (i in 1:9) { y[i] ~ dnorm(5, 1) } }
    model { for (i in 1:9) { y[i] ~ dnorm(mu, 1) } mu ~ dflat() }"""
    with pytest.warns(ppl.ModelWarning, match="the data fix it"):
        result = fit(text, monitor="mu,y")
    y = result["y"][0, 0]
    assert (result["y"] == y).all() and len(set(y)) == 9
    assert_moments(result, "mu", y.mean(), 1 / 3)


def test_transformed_data_missing_values_and_deviance():
    text = """for (i in 1:2) { z[i] <- log(y[i]) z[i] ~ dnorm(mu, 1) }
    for (i in 1:2) { w[i] ~ dnorm(mu, 1) T(0, ) } mu ~ dflat()"""
    result = fit(text, {"y": np.exp([1, 2]), "w": [0.5, None]}, monitor="mu,w,deviance")

    def log_likelihood(mu):
        return sum(NORMAL.logpdf(y - mu) for y in (1, 2, 0.5)) - NORMAL.logcdf(mu)

    assert_follows(result, "mu", on_grid(lambda mu: np.exp(log_likelihood(mu)), -5, 7))
    assert_allclose(result["deviance"], -2 * log_likelihood(result["mu"]))
    assert result["w"][..., 1].min() > 0


@pytest.mark.parametrize(
    ("child", "likelihood"),
    [
        ("t ~ dnorm(mu, 1) T(1, )", np.ones_like),
        ("t ~ dnorm(mu, 1) I(1, )", lambda mu: NORMAL.sf(1 - mu)),
        ("t ~ dnorm(mu, 1) C(-1, 0)", lambda mu: NORMAL.cdf(-mu) - NORMAL.cdf(-1 - mu)),
        ("one ~ dnorm(mu, 1) I(5, )", lambda mu: NORMAL.pdf(1 - mu)),
        ("one ~ dnorm(0, 1) T(mu, )", lambda mu: (mu < 1) / NORMAL.sf(mu)),
        (
            "t ~ dnorm(mu, 1) one ~ dinterval(t, c(1, 2))",
            lambda mu: NORMAL.cdf(2 - mu) - NORMAL.cdf(1 - mu),
        ),
        (
            "t ~ dnorm(mu, 9) one ~ dround(t, 0)",
            lambda mu: NORMAL.cdf(4.5 - 3 * mu) - NORMAL.cdf(1.5 - 3 * mu),
        ),
        ("t ~ dnorm(1, 1) one ~ dsum(t, mu)", NORMAL.pdf),
        ("t ~ dloglik(-abs(mu - 1))", lambda mu: np.exp(-abs(mu - 1))),
        ("zero <- 0 zero ~ dpois(abs(mu - 1) + 1e4)", lambda mu: np.exp(-abs(mu - 1))),
        ("one ~ dbern(exp(-abs(mu - 1)) / 1e4)", lambda mu: np.exp(-abs(mu - 1))),
        ("one ~ dnorm(2, 1) t ~ dnorm(0, mu)", np.ones_like),
    ],
)
def test_what_a_child_says_of_its_parent(child, likelihood):
    result = fit(f"mu ~ dnorm(0, 1) {child}", {"one": 1}, monitor="mu")
    assert_follows(result, "mu", on_grid(lambda mu: NORMAL.pdf(mu) * likelihood(mu), -6, 6, 4800))


def test_invalid_states_are_rejected_and_reported():
    with pytest.warns(ppl.ModelWarning, match="in effect truncated"):
        result = fit("p ~ dnorm(0.5, 1) y ~ dbin(p, 3)", {"y": 3})
    assert_follows(result, "p", on_grid(lambda p: NORMAL.pdf(p - 0.5) * p**3, 0, 1))


def test_bounds_that_name_each_other_order_the_nodes():
    result = fit("a[1] ~ dunif(0, 1) I(, a[2]) a[2] ~ dunif(0, 1) I(a[1], )")
    assert_follows(result, "a[1]", stats.beta(1, 2))
    assert_follows(result, "a[2]", stats.beta(2, 1))


def test_counts_given_their_sum_are_binomial():
    result = fit("for (i in 1:3) { k[i] ~ dpois(i) } total ~ sum(k)", {"total": 12})
    assert (result["k"].sum(axis=-1) == 12).all()
    assert_follows(result, "k[1]", stats.binom(12, 1 / 6))
    assert_follows(result, "k[3]", stats.binom(12, 1 / 2))


def test_a_count_that_a_sum_is_solved_for_stays_whole():
    result = fit("k ~ dpois(3) z ~ dpois(2) y ~ dsum(k, z / 2)", {"y": 4.5}, monitor="k")
    k = np.arange(5)
    mass = stats.poisson.pmf(k, 3) * stats.poisson.pmf(9 - 2 * k, 2)
    assert_follows(result, "k", stats.rv_discrete(values=(k, mass / mass.sum())))
    assert set(result["k"].ravel()) <= set(k)
    assert constants("k ~ dpois(3) y ~ dsum(k, h)", y=4.5, h=0.5)["k"] == 4


def test_a_sum_that_repeats_a_cell_of_a_simplex_is_not_its_total():
    text = "p[1:3] ~ ddirch(c(1, 8, 1)) s <- sum(p[k])"
    assert_follows(fit(text, {"k": [2, 2, 2]}, monitor="s"), "s", stats.beta(8, 2, scale=3))
    assert constants(text, k=[3, 1, 2])["s"] == 1


@pytest.mark.parametrize(
    "child",
    [
        "one ~ dbern(v[k])",
        "one ~ dbern(0.9 * v[k])",
        "s <- prod(v[k] * ones[]) for (i in 1:2) { ones[i] ~ dbern(s) }",  # s is stored
        "one ~ dbern(trunc(sqrt(pmin(pmax(k * (2.5 - k) * (k - 1), -1), 1))))",
    ],
)
def test_an_undefined_indicator_does_not_pass_for_1(child):
    data = {"one": 1, "ones": [1, 1], "v": [0, 1]}
    model = ppl.Model(f"model {{ k ~ dcat(c(1, 1, 1)) {child} }}")
    with warnings.catch_warnings(action="ignore"):
        assert (model.sample(data, monitor="k", draws=50, chains=1, seed=1)["k"] == 2).all()


def test_cut_without_conjugacy():
    """The target is p(a | z) p(b | a, y). One step of b for each a would give another."""
    text = """a ~ dlogis(0, 1) z ~ dbin(ilogit(a), 10)
    b ~ dt(0, 1, 4) y ~ dpois(exp(cut(a) + b)) both <- a * b"""
    result = fit(text, {"z": 3, "y": 40})
    a, b = np.linspace(-7, 5, 600)[:, None], np.linspace(-4, 12, 1600)
    first = stats.logistic.pdf(a) * stats.binom.pmf(3, 10, special.expit(a))
    second = stats.t.pdf(b, 4) * stats.poisson.pmf(40, np.exp(a + b))
    mass = first / first.sum() * second / second.sum(axis=1, keepdims=True)
    for name, value in {"a": a, "b": b, "both": a * b}.items():
        mean = (mass * value).sum()
        assert_moments(result, name, mean, np.sqrt((mass * (value - mean) ** 2).sum()))


def test_intrinsic_car_sums_to_zero_and_an_island_is_zero():
    text = """s[1:4] ~ car.normal(adj[], w[], num[], 2)
    for (i in 1:4) { y[i] ~ dnorm(s[i], 1) }"""
    y = np.array([2, 0, -1, 5])
    data = {"adj": [2, 1, 3, 2], "w": [1] * 4, "num": [1, 2, 1, 0], "y": y}
    result = fit(text, data, monitor="s")
    assert_allclose(result["s"][..., :3].sum(axis=-1), 0, atol=1e-9)
    assert (result["s"][..., 3] == 0).all()
    covariance = np.linalg.inv(2 * np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]) + np.eye(3))
    covariance -= 1 / 3  # the constant vector has eigenvalue 1, and is conditioned away
    for i, mean in enumerate(covariance @ y[:3]):
        assert_moments(result, f"s[{i + 1}]", mean, covariance[i, i] ** 0.5)


def test_partly_observed_multivariate_normal():
    result = fit("y[] ~ dmnorm.vcov(c(0, 1), V)", {"y": [None, 3], "V": [[2, 1], [1, 4]]})
    assert_moments(result, "y[1]", 0.5, 1.75**0.5)


def test_random_indices():
    """A state whose index is outside its array has no density."""
    text = "a ~ dbern(0.5) b ~ dpois(2) y ~ dcat(P[a + 1, b, ])"
    table = np.array([[[1, 1], [1, 3], [0, 1]], [[3, 1], [1, 0], [1, 9]]])
    with pytest.warns(ppl.ModelWarning):
        result = fit(text, {"P": table, "y": 1})
    mass = table[..., 0] / table.sum(axis=-1) * stats.poisson.pmf([1, 2, 3], 2)
    assert_moments(result, "a", mass[1].sum() / mass.sum())
    assert_moments(result, "b", mass.sum(axis=0) @ [1, 2, 3] / mass.sum())


def test_latent_pick():
    result = fit("a ~ dpick(0.25, 2.5, -1) y ~ dnorm(a, 1)", {"y": 1})
    first, second = 0.25 * NORMAL.pdf(1.5), 0.75 * NORMAL.pdf(2)
    assert set(result["a"].flat) == {2.5, -1}
    assert_moments(result, "a", (2.5 * first - second) / (first + second))


def test_latent_multinomial():
    """Those who are missed are again multinomial."""
    text = "k[1:3] ~ dmulti(w, 9) for (i in 1:3) { seen[i] ~ dbin(p[i], k[i]) }"
    w, p, seen = np.array([1, 2, 3]), np.array([0.5, 0.2, 0.7]), [1, 0, 2]
    result = fit(text, {"w": w, "p": p, "seen": seen})
    for i, share in enumerate(w * (1 - p) / (w @ (1 - p))):
        assert_follows(result, f"k[{i + 1}]", stats.binom(6, share, seen[i]))


def test_labels_index_and_name_the_rows():
    text = "for (i in 1:3) { y[i] ~ dpois(rate[site[i]]) } for (j in 1:2) { rate[j] ~ dexp(1) }"
    result = fit(text, {"y": [4, 0, 6], "site": ["south", "north", "south"]})
    assert_follows(result, "rate[south]", stats.gamma(11, 0, 1 / 3))
    assert_follows(result, "rate[north]", stats.gamma(1, 0, 1 / 2))
    assert "site is coded 1 = 'north', 2 = 'south'." in str(result)
