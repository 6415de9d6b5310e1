"""The map of a Gaussian field: where it is exact, what it leaves alone, and its posterior."""

import numpy as np
import pytest
from plan.planning import assert_agree, methods, plan_of, sample
from scipy import stats
from trust import agreement

import ppl
from ppl.plan import Choices
from ppl.plan.field.ordering import order_by_degree
from ppl.plan.rules.field import find_field
from ppl.plan.update import StandsAside

RNG = np.random.default_rng(1)
DATA = {
    "y": RNG.normal(size=24),
    "k": RNG.poisson(3, 24),
    "x": RNG.normal(size=24),
    "g": np.arange(24) % 6 + 1,
    "h": np.arange(24) // 5 + 1,
    "X": RNG.normal(size=(24, 6)),
    "R": np.eye(2),
    "K": np.eye(6) + 0.3,
    "zero": np.zeros(6),
    "adj": [2, 1, 3, 5, 2, 4, 3, 5, 2, 4, 6, 5],
    "num": [1, 3, 2, 2, 3, 1],
    "ones": np.ones(12),
}
ROWS = "for (i in 1:24) {{ {} }} ".format
SCALES = "s ~ dgamma(3, 3) t ~ dgamma(3, 3) "
A = "for (j in 1:6) { a[j] ~ dnorm(0, s) } "
B = "for (j in 1:5) { b[j] ~ dnorm(m, t) } m ~ dnorm(0, 1) "
GAUSSIAN = {
    "crossed": A + B + ROWS("y[i] ~ dnorm(a[g[i]] + x[i] * b[h[i]] - 2, t)"),
    "nested": A + ROWS("c[i] ~ dnorm(a[g[i]], t) y[i] ~ dnorm(c[i] / 2, 3)"),
    "spline": "a ~ dmnorm(zero, s * K) mu <- X %*% a " + ROWS("y[i] ~ dnorm(mu[i], t)"),
    "scaled by hand": "for (j in 1:6) { a[j] ~ dnorm(s, 1) } "
    + ROWS("y[i] ~ dnorm(t * a[g[i]], 1)"),
    "a few, non-centred by hand": "for (j in 1:6) { z[j] ~ dnorm(0, 1) a[j] <- z[j] / sqrt(s) } "
    + ROWS("y[i] ~ dnorm(a[g[i]], t)"),
    "far bounds": "for (j in 1:6) { a[j] ~ dnorm(0, s) T(-16, 16) } "
    + ROWS("y[i] ~ dnorm(a[g[i]], t)"),
    "second-order walk": "w[1] <- 0 w[2] ~ dnorm(0, 1) "
    "for (i in 3:24) { w[i] ~ dnorm(2 * w[i - 1] - w[i - 2], s) } " + ROWS("y[i] ~ dnorm(w[i], t)"),
    "swept": A + ROWS("y[i] ~ dnorm(a[g[i]] - mean(a[]) + x[i] * s, t)"),
    "vector states": "P ~ dwish(R, 4) z[1, 1:2] ~ dmnorm(zero[1:2], R) "
    "for (j in 2:6) { z[j, 1:2] ~ dmnorm(s * K[1:2, 1:2] %*% z[j - 1, ], P) } "
    + ROWS("y[i] ~ dnorm(z[g[i], 1] + x[i] * z[g[i], 2], t)"),
}
MAP = "a[1:6] ~ car.normal(adj[], ones[], num[], s) "
COUNTS = A + B + ROWS("k[i] ~ dpois(exp(a[g[i]] + b[h[i]]))")
WALLED = "for (j in 1:6) {{ a[j] ~ dnorm(m, s) {} }} m ~ dnorm(0, 1) ".format
POISSON = ROWS("k[i] ~ dpois(t * exp(a[g[i]]))")
#: The data would take the effects past their bounds.
CRAMPED = ROWS("k[i] ~ dpois(t * exp(a[g[i]] / 4 - 1))")

pytestmark = pytest.mark.usefixtures("small_fields")


@pytest.fixture
def small_fields(monkeypatch):
    monkeypatch.setattr("ppl.plan.smooth.LEAST_CONJUGATE", 0)


@pytest.mark.parametrize(
    ("mean", "is_field"),
    [("a[g[i]]", False), ("m + a[g[i]]", False), ("m + c * x[i] + a[g[i]]", True)],
)
def test_a_small_conjugate_model_gets_a_field_only_if_it_is_mixed(mean, is_field, monkeypatch):
    monkeypatch.undo()
    body = SCALES + A + "m ~ dnorm(0, 1) c ~ dnorm(0, 1) " + ROWS(f"y[i] ~ dnorm({mean}, t)")
    assert ("field" in "".join(methods(body, DATA).values())) == is_field


def density_of(body):
    (density,) = agreement.free_densities(f"model {{ {SCALES} {body} }}", DATA, Choices())
    return density


@pytest.mark.parametrize("name", GAUSSIAN)
def test_a_gaussian_field_becomes_standard_normal_whatever_the_parameters(name):
    density = density_of(GAUSSIAN[name])
    count, q = density.density.standardised, density.enter()
    assert count >= 6
    q += 0.3 * RNG.normal(size=len(q))
    np.testing.assert_allclose(density(q)[1][-count:], -q[-count:], atol=1e-8)
    density.leave(q)
    np.testing.assert_allclose(density.enter(), q, atol=1e-8)
    agreement.check_lanes(density)


def test_a_fixed_sum_is_kept_and_the_rest_becomes_standard_normal():
    density = density_of(MAP + "m ~ dflat() " + ROWS("y[i] ~ dnorm(m + a[g[i]], t)"))
    q = density.enter() + 0.3 * RNG.normal(size=9)
    np.testing.assert_allclose(density(q)[1][-6:], -q[-6:], atol=1e-8)
    state = density.v[density.density.batch.outputs]
    assert abs(state[-6:].sum()) < 1e-12
    density.leave(density.enter())
    np.testing.assert_allclose(density.v[density.density.batch.outputs], state, atol=1e-10)


def test_the_parameters_have_their_marginal_density():
    density = density_of(A + ROWS("y[i] ~ dnorm(a[g[i]], t)"))
    same_group, gaps = DATA["g"] == DATA["g"][:, None], []
    for q in RNG.normal(size=(3, 8)):
        height = density(q)[0] + 0.5 * q[2:] @ q[2:]
        s, t = np.exp(q[:2])
        marginal = stats.multivariate_normal(cov=same_group / s + np.eye(24) / t).logpdf(DATA["y"])
        gaps.append(
            height - marginal - stats.gamma(3, scale=1 / 3).logpdf([s, t]).sum() - sum(q[:2])
        )
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize(
    "body",
    [COUNTS, MAP + ROWS("k[i] ~ dpois(t * exp(a[g[i]]))"), GAUSSIAN["vector states"]],
    ids=["counts", "map", "states"],
)
def test_the_posterior_is_that_of_the_floor(body):
    fit, plain = (
        sample(SCALES + body, DATA, 5000),
        sample(SCALES + body, DATA, 5000, sampler="floor"),
    )
    assert "Gaussian field" in "".join(methods(SCALES + body, DATA).values())
    for name in ("s", "t"):
        assert_agree(fit[name], plain[name])
    effects = "z" if "z[" in body else "a"
    assert_agree(*(one[effects].reshape(4, 5000, -1)[..., 2] for one in (fit, plain)))


@pytest.mark.parametrize("bounds", ["T(-4, 4)", "I(-4, 4)"])
def test_a_field_keeps_to_its_bounds(bounds, monkeypatch):
    monkeypatch.setattr("ppl.plan.update.SOME_INVALID", np.inf)  # or the run would start again
    body = SCALES + WALLED(bounds) + CRAMPED
    fit, plain = sample(body, DATA, 5000, warmup=400), sample(body, DATA, 5000, sampler="floor")
    assert "Gaussian field" in fit.plan and not fit.warnings
    assert 3.99 < fit["a"].max() <= 4
    for name in ("s", "t", "m"):
        assert_agree(fit[name], plain[name])
    assert_agree(fit["a"][..., 2], plain["a"][..., 2])


@pytest.mark.parametrize(("rows", "stays"), [(POISSON, True), (CRAMPED, False)])
def test_a_run_gives_up_a_field_that_often_meets_its_bounds(rows, stays):
    model = ppl.Model(f"model {{ {SCALES} {WALLED('T(-4, 4)')} {rows} }}")
    fit = model.sample(DATA, seed=1)
    assert fit.converged and ("Gaussian field" in fit.plan) == stays


def test_a_warmup_that_the_bounds_keep_from_settling_is_given_up():
    rng, group = np.random.default_rng(1), np.arange(100).repeat(12)
    data = {"g": group + 1, "k": rng.poisson(np.exp(rng.normal(1, 1, 100))[group])}
    model = ppl.Model("""model { m ~ dnorm(0, 0.01) s ~ dunif(0, 10)
      for (j in 1:100) { a[j] ~ dnorm(0, 1 / s^2) T(-4, 4) }
      for (i in 1:1200) { k[i] ~ dpois(exp(m + a[g[i]] / 5)) } }""")
    assert "Gaussian field" in model.explain(data)
    fit = model.sample(data, monitor="m,s", seed=1, max_sweeps=8000)
    assert fit.converged and "Gaussian field" not in fit.plan


@pytest.mark.parametrize("bounds", ["T(0, )", "T(-1, 1)", "T(-5, 9)", "T(-9 * t, 9 * t)"])
def test_bounds_that_are_meant_to_bind_stop_it(bounds):
    assert "field" not in "".join(methods(SCALES + WALLED(bounds) + POISSON, DATA).values())


@pytest.mark.parametrize(
    "likelihood",
    [
        "y[i] ~ dnorm(a[g[i]] * a[h[i]], t)",
        "y[i] ~ dnorm(a[g[i]], t * exp(a[h[i]]))",
        "k[i] ~ dpois(t * exp(a[g[i]]) + exp(a[h[i]]))",
    ],
)
def test_a_density_of_two_predictors_stops_it(likelihood):
    plan = plan_of(SCALES + A + ROWS(likelihood), DATA)
    assert not any("field" in update.method for update in plan.updates)
    assert any("one sum" in found.get("field", "") for found in plan.target.obstacles.values())


def test_of_two_variables_that_multiply_only_the_larger_is_mapped():
    density = density_of(A + B + ROWS("y[i] ~ dnorm(a[g[i]] * b[h[i]], 1)"))
    assert density.density.standardised in (6, 7)


def test_elimination_finds_the_pattern_of_the_cholesky_factor():
    size, edges = 40, tuple(RNG.integers(40, size=(2, 70)))
    elimination, matrix = order_by_degree(size, edges, np.inf), np.zeros((size, size))
    matrix[edges] = -RNG.random(70)
    matrix = (matrix + matrix.T + 20 * np.eye(size))[np.ix_(elimination.order, elimination.order)]
    columns, rows = np.nonzero(np.tril(np.linalg.cholesky(matrix), -1).T)
    np.testing.assert_array_equal(elimination.columns.owners, columns)
    np.testing.assert_array_equal(elimination.columns.items, rows)
    with pytest.raises(StandsAside, match="cost too much"):
        order_by_degree(size, edges, elimination.work - 1)


def test_a_star_is_eliminated_from_its_leaves():
    elimination = order_by_degree(100, (np.zeros(99, np.int64), np.arange(1, 100)), np.inf)
    assert len(elimination.columns.items) == 99


@pytest.mark.parametrize(
    "effects", [A, "a[1] ~ dnorm(0, 1) for (j in 2:6) { a[j] ~ dnorm(a[j - 1], s) }"]
)
def test_no_map_takes_the_bound_of_another_unknown(effects):
    body = SCALES + effects + " u ~ dexp(t) T(a[2], ) " + ROWS("k[i] ~ dpois(exp(a[g[i]] + u))")
    found = set(methods(body, DATA).values())
    assert "NUTS" in found and not any("field" in method or "EIS" in method for method in found)


@pytest.mark.parametrize("name", ["crossed", "spline", "swept", "vector states"])
def test_a_blocks_formula_gives_the_draws_that_probing_does(name, monkeypatch):
    body, fits = SCALES + GAUSSIAN[name] + ROWS("x[i] ~ dnorm(inprod(X[i, ], f[]), t)"), []
    body += "f ~ dmnorm(zero, K * s)"
    for slow in (0, np.inf):
        monkeypatch.setattr("ppl.plan.rules.gaussian_block.SLOW_PROBING", slow)
        source = ppl.Model(f"model {{ {body} }}").explain(DATA, sampler="gibbs", source=True)
        assert ("# precision" in source) == (slow == 0)
        fits.append(sample(body, DATA, 20, sampler="gibbs", warmup=0))
    np.testing.assert_allclose(fits[0]["f"], fits[1]["f"], atol=1e-7)


def test_a_run_starts_again_without_a_field_whose_trajectories_diverge(monkeypatch):
    monkeypatch.setattr("ppl.plan.hamiltonian.update._DOUBT_SHARE", -1.0)
    fit = sample(SCALES + GAUSSIAN["crossed"], DATA)
    assert "field fails" in str(fit.notes)
    assert all("conjugate" in update.method or "shift" in update.method for update in fit.updates)


def test_an_improper_ridge_beside_a_field_is_reported():
    body = SCALES + A + "m ~ dflat() c ~ dflat() " + ROWS("y[i] ~ dnorm(m + c + a[g[i]], t)")
    assert not sample(body, DATA, None, chains=2, max_sweeps=800).converged


def test_the_coefficients_of_a_plain_regression_are_no_field():
    body = "c ~ dnorm(0, 1) for (j in 1:30) { f[j] ~ dnorm(0, 1) } "
    body += ROWS("k[i] ~ dpois(exp(c + inprod(W[i, ], f[])))")
    assert set(methods(body, DATA | {"W": RNG.normal(size=(24, 30))}).values()) == {"NUTS"}


@pytest.mark.parametrize("odd", [0, 3, 6])
def test_a_field_has_every_variable_but_one_that_cannot_join(odd):
    means = [f"u{k}[1] * u{k}[g[i]]" if k == odd else f"u{k}[g[i]]" for k in range(7)]
    body = SCALES + "".join(
        f"for (j in 1:6) {{ u{k}[j] ~ dnorm(0, s) }} " + ROWS(f"y{k}[i] ~ dnorm({mean}, t)")
        for k, mean in enumerate(means)
    )
    data = DATA | {f"y{k}": DATA["y"] for k in range(7)}
    target = plan_of(body, data, "floor").target
    field = find_field(target, target.latents)
    assert {latent.name for latent in field.latents} == {f"u{k}" for k in range(7) if k != odd}
    assert [latent.name for latent in target.obstacles] == [f"u{odd}"]
