"""Integrated effects, against a fine grid."""

import numpy as np
import pytest
from plan.reducing import Reduced
from scipy import stats
from scipy.special import expit

import ppl
from ppl.plan.discrete import accuracy

TEXT = """m ~ dnorm(0, 1)  s ~ dunif(0, 20)
    for (i in 1:N) { x[i] ~ dnorm(m, 1 / s^2)  y[i] ~ dbin(ilogit(x[i]), n) }"""
COUNTS = np.array([90, 220, 290, 260, 140])
DATA = {"N": 1000, "n": 4, "y": np.repeat(np.arange(5), COUNTS)}
POINTS = {"m": 0.1, "s": 0.7}, {"m": 0.2, "s": 0.85}
GRID = np.linspace(-10, 10, 4001)


def joint(m, s):
    """The density of each outcome and each x of the grid."""
    return stats.norm.pdf(GRID, m, s) * stats.binom.pmf(np.arange(5)[:, None], 4, expit(GRID))


@pytest.fixture(scope="module")
def model():
    return Reduced(TEXT, DATA)


def test_the_density_matches_a_fine_grid(model):
    assert "quadrature" in model.rules
    exact = [COUNTS @ np.log(joint(**p).sum(axis=1)) - p["m"] ** 2 / 2 for p in POINTS]
    gain = np.diff([model.log_density(p) for p in POINTS])
    assert gain == pytest.approx(np.diff(exact), abs=2e-6)


def test_a_users_own_dnorm_is_not_taken_for_the_standard_one():
    own = """distribution dnorm(mean, sd) {
        support real(-Inf, Inf)  logpdf -log(sd) - ((x - mean) / sd)^2 / 2 }"""
    model = Reduced(TEXT.replace("1 / s^2", "s"), DATA, definitions=own)
    assert "quadrature" not in model.rules
    x = np.linspace(-1, 1, DATA["N"])
    exact = [stats.norm.logpdf(x, p["m"], p["s"]).sum() - p["m"] ** 2 / 2 for p in POINTS]
    gain = np.diff([model.log_density(p | {"x": x}) for p in POINTS])
    assert gain == pytest.approx(np.diff(exact))


def test_terms_too_small_for_the_plain_scale_are_summed_as_logarithms():
    """A term that hardly varies takes every summand below the least double."""
    text = TEXT.replace("y[i] ~", "w[i] ~ dpois(800 + 1.0E-9 * exp(x[i]))  y[i] ~")
    far, near = Reduced(text, DATA | {"w": np.zeros(1000)}), Reduced(TEXT, DATA)
    assert "quadrature" in far.rules
    one, other = (np.diff([model.log_density(p) for p in POINTS]) for model in (far, near))
    assert one == pytest.approx(other, abs=1e-5)


def test_each_effect_is_drawn_back_from_its_own_posterior(model):
    draws = model.drawn_back(POINTS[1], model.cells("x"), 40)
    for outcome, density in enumerate(joint(**POINTS[1])):
        cdf = (density.cumsum() - density / 2) / density.sum()
        levels = np.interp(draws[:, DATA["y"] == outcome].ravel(), GRID, cdf)
        assert stats.kstest(levels, "uniform").pvalue > 1e-3


def test_a_chain_that_leaves_the_checked_region_is_doubted(model):
    (check,) = model.target.checks
    assert check.holds(model.state(POINTS[0]))
    assert not check.holds(model.state({"m": 0, "s": 15}))


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
@pytest.mark.parametrize("draws", [300, 1200], ids=["at the end", "on the way"])
def test_a_run_whose_check_fails_starts_again_without_the_rule(draws, monkeypatch):
    monkeypatch.setattr(accuracy, "LATER_TOLERANCE", 0.0)
    model = ppl.Model(f"model {{ {TEXT} }}")
    options = {"monitor": "m,s", "draws": draws, "seed": 1, "chains": 2, "ess": 10}
    assert "-point quadrature" in model.explain(DATA, monitor="m,s")
    fit, plain = (model.sample(DATA, without=rules, **options) for rules in ((), "quadrature"))
    assert any("started again" in note for note in fit.notes)
    np.testing.assert_array_equal(fit["s"], plain["s"])


@pytest.mark.parametrize(
    ("obstacle", "text", "data", "wanted"),
    [
        ("points do not give", TEXT, DATA | {"n": 400, "y": 90 * DATA["y"] + 20}, []),
        ("a map is quicker", TEXT.replace("(x[i])", "(x[i] + i / N)"), DATA, []),
        ("needed at every draw", TEXT + " top <- max(x)", DATA, ["top"]),
        ("needed at every draw", TEXT + " new ~ dnorm(x[1], 1)", DATA, ["new"]),
        ("jumps in m", TEXT.replace("(x[i])", "(x[i] + step(m))"), DATA, []),
    ],
)
def test_a_near_miss_keeps_its_effects_and_says_why(obstacle, text, data, wanted):
    reduced = Reduced(text, data, wanted=wanted)
    assert "quadrature" not in reduced.rules and obstacle in reduced.obstacles
