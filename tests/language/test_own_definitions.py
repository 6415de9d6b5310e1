"""A user's distributions and functions get all that the standard ones get."""

import numpy as np
import pytest
from language.running import assert_follows, constants, fit, on_grid
from numpy.testing import assert_allclose
from scipy import stats

import ppl

RAYLEIGH = """
function half_square(y) { y^2 / 2 }

distribution drayleigh(precision) {
  alias    dray
  requires precision > 0
  support  real(0, Inf)
  logpdf   log(precision) + log(x) - precision * half_square(x)
  cdf      1 - exp(-precision * half_square(x))
}
"""
DENSITY_ONLY = """
distribution dramp(power) { support real(0, 1) logpdf log(power) + (power - 1) * log(x) }
distribution dfirst_digit() { support integer(1, 9) logpdf log(log1p(1 / x) / log(10)) }
"""
Y = np.array([1.2, 0.8, 2.5])


def test_forms_come_from_the_cdf():
    text = "model { r <- c(drayleigh(1, 4), pray(1, 4), qrayleigh(0.3, 4), dray(-1, 4)) }"
    law = stats.rayleigh(0, 0.5)
    assert_allclose(constants(RAYLEIGH + text)["r"], [law.pdf(1), law.cdf(1), law.ppf(0.3), 0])


@pytest.mark.parametrize(
    ("statement", "words"),
    [("y ~ dray(-2)", "needs precision > 0"), ("y <- -1 y ~ dray(2)", "must be at least 0")],
)
def test_checks(statement, words):
    with pytest.raises(ppl.ModelError, match=words):
        constants(f"{RAYLEIGH} model {{ {statement} }}")


def test_conjugacy_and_prediction_from_an_included_file(tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "rayleigh.bug").write_text(RAYLEIGH)
    (tmp_path / "model.bug").write_text(
        """include "library/rayleigh.bug"
        model {
          for (i in 1:3) { y[i] ~ drayleigh(tau) }
          tau ~ dgamma(2, 1)
          next ~ drayleigh(tau)
          far ~ drayleigh(1) T(2, 3)
        }"""
    )
    result = ppl.Model.from_file(tmp_path / "model.bug").sample({"y": Y}, seed=1)
    rate = 1 + Y @ Y / 2
    assert result.exact
    assert_follows(result, "tau", stats.gamma(5, 0, 1 / rate))
    assert_follows(result, "next", on_grid(lambda x: x * (rate + x**2 / 2) ** -6, 0, 60))
    assert_follows(result, "far", on_grid(stats.rayleigh.pdf, 2, 3))


def test_truncation_by_a_plain_cdf_informs_the_parameter():
    text = "model { for (i in 1:3) { y[i] ~ dray(tau) T(0.5, 3) } tau ~ dexp(1) }"

    def density(tau):
        law = stats.rayleigh(0, tau**-0.5)
        return np.exp(-tau) * law.pdf(Y[:, None]).prod(axis=0) / (law.sf(0.5) - law.sf(3)) ** 3

    assert_follows(fit(RAYLEIGH + text, {"y": Y}), "tau", on_grid(density, 0, 8))


def test_a_density_alone_is_enough_to_sample():
    result = fit(DENSITY_ONLY + "model { a ~ dramp(3) T(0.5, ) k ~ dfirst_digit() }")
    digits = np.arange(1, 10)
    assert_follows(result, "a", on_grid(np.square, 0.5, 1))
    assert_follows(result, "k", stats.rv_discrete(values=(digits, np.log10(1 + 1 / digits))))


def test_an_improper_prior():
    text = """distribution dabove(least) { support real(least, Inf) improper 1 logpdf 0 }
    model { mu ~ dabove(1) y ~ dnorm(mu, 1) }"""
    assert_follows(fit(text, {"y": 1}), "mu", stats.halfnorm(1))


def test_a_multivariate_distribution():
    text = """distribution dspherical(centres[], precision) {
      like    centres
      support real(-Inf, Inf)
      logpdf  sum(logdensity.norm(x, centres, precision))
      draw    centres + standard_normal() / sqrt(precision)
    }
    model { b[1:2] ~ dspherical(c(1, -1), 1) y[1:2] ~ dspherical(b, 3) new ~ dspherical(b, 3) }"""
    result = fit(text, {"y": [2, 3]})
    assert_follows(result, "b[1]", stats.norm(1.75, 0.5))
    assert_follows(result, "new[2]", stats.norm(2, np.sqrt(1 / 4 + 1 / 3)))


def test_own_names_hide_standard_ones_only_in_the_users_files():
    text = """function logit(p) { 100 }
    function spread(v[]) { let top = max(v) top - min(v) }
    function dim(A[,]) { sum(A) }
    model { r <- c(logit(0.5), pbeta(0.25, 1, 1), spread(A[2, ]), dim(A)) }"""
    assert_allclose(constants(text, A=[[1, 2], [3, 7]])["r"], [100, 0.25, 4, 13])
