"""Special functions against mpmath, from the body to where the plain value underflows."""

import itertools
import math
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from ppl.kernels.special import SPECIAL

mp = mpmath.mp.clone()
mp.dps = 60
inf, nan = math.inf, math.nan


def call(name, *args):
    return SPECIAL[name].native(*map(float, args))


def close(expected, rel=1e-12, abs=0.0):
    return pytest.approx(float(expected), rel=rel, abs=abs)


def log_tails(lower, upper):
    """The logs of two probabilities that add up to 1, each from the smaller."""
    if lower < upper:
        return mp.log(lower), mp.log1p(-lower)
    return mp.log1p(-upper), mp.log(upper)


@pytest.mark.parametrize(
    ("name", "exact"),
    [("loggam", mp.loggamma), ("digamma", mp.digamma), ("trigamma", lambda x: mp.psi(1, x))],
)
def test_gamma_family(name, exact):
    for x in [*np.geomspace(1e-150, 1e300, 46), *np.linspace(0.05, 20, 200), 7.999999, 8.0]:
        assert call(name, x) == close(exact(x), rel=5e-15, abs=1e-14), x


def test_normal_cdf():
    for x in [*np.linspace(-40, 37, 155), -1e3, -1e8]:
        assert call("phi", x) == close(mp.ncdf(x), abs=1e-300)
        assert call("log_phi", x) == close(log_tails(mp.ncdf(x), mp.ncdf(-x))[0])
    assert call("log_phi", -1e150) == close(-5e299)


def test_normal_quantile_inverts_the_cdf():
    for z in [*-np.geomspace(1e-12, 1e150, 300), *np.linspace(-40, 40, 321)]:
        found = call("normal_quantile", call("log_phi", z), call("log_phi", -z))
        assert found == close(z, rel=2e-15, abs=1e-15)
    for p in [1e-300, 1e-12, 0.2, 0.5, 0.7, 1 - 1e-12]:
        assert call("probit", p) == close(special.ndtri(p), rel=1e-14)


def test_log1mexp():
    for a in -np.geomspace(1e-300, 700, 200):
        assert call("log1mexp", a) == close(log_tails(-mp.expm1(a), mp.exp(a))[0], rel=1e-15)


@pytest.mark.parametrize("shape", [1e-10, 0.001, 0.5, 2, 41, 1000, 1e5])
def test_gamma_tails(shape):
    for x in [1e-300, 1e-5, 2, 800, 1e6, 1e200, 0.85 * shape, shape, 1.15 * shape]:
        if x <= shape:
            lower = mp.gammainc(shape, 0, x, regularized=True)
            logp, logq = log_tails(lower, 1 - lower)
        else:
            upper = mp.gammainc(shape, x, mp.inf, regularized=True)
            logp, logq = log_tails(1 - upper, upper)
        assert call("log_gamma_p", shape, x) == close(logp, rel=1e-11, abs=1e-300), x
        assert call("log_gamma_q", shape, x) == close(logq, rel=1e-11, abs=1e-300), x


def beta_tail(a, b, x):
    """I_x(a, b), by a series of positive terms."""
    a, b = mp.mpf(a), mp.mpf(b)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x)


@pytest.mark.parametrize(("a", "b"), [(1e-3, 1e-3), (0.5, 3), (2, 3.5), (700, 2), (900, 1500)])
def test_beta_tails(a, b):
    for log_odds in [-2000, -701, -300, -20, -3, -0.4, 0]:
        for first, second in (a, b), (b, a):
            with mp.workdps(500):
                lower = beta_tail(first, second, 1 / (1 + mp.exp(-log_odds)))
                logp, logq = log_tails(lower, 1 - lower)
            assert call("log_beta_cdf", first, second, log_odds) == close(logp, 1e-11, 1e-300)
            assert call("log_beta_cdf", second, first, -log_odds) == close(logq, 1e-11, 1e-300)


@pytest.mark.parametrize("degrees", [0.01, 1, 2.5, 30, 1000])
def test_t_tails(degrees):
    for t in [1e-9, 0.09, 0.11, 1, 1.41, 1.42, 5, 40, 1e4, 1e200]:
        tail = beta_tail(degrees / 2, 0.5, degrees / (degrees + mp.mpf(t) ** 2)) / 2
        assert call("log_t_cdf", -t, degrees) == close(mp.log(tail))
        assert call("log_t_cdf", t, degrees) == close(mp.log1p(-tail), abs=1e-300)


@pytest.mark.parametrize("degrees", [1e20, 1e299, inf])
def test_t_tends_to_normal(degrees):
    for t in [-50, -1.5, -0.3, 0, 2]:
        assert call("log_t_cdf", t, degrees) == close(special.log_ndtr(t), rel=1e-11)


@pytest.mark.parametrize(("shape", "mean"), [(0.05, 0.01), (1.5, 1), (3, 80), (400, 10)])
def test_noncentral_gamma(shape, mean):
    j = np.arange(3000)
    weights = stats.poisson.logpmf(j, mean)
    for x in [1e-100, 0.1, 3, shape + mean, 300, 5000]:
        for name, terms in [
            ("pdf", stats.gamma.logpdf(x, shape + j)),
            ("p", SPECIAL["log_gamma_p"].vectorised(shape + j, x)),
            ("q", SPECIAL["log_gamma_q"].vectorised(shape + j, x)),
        ]:
            expected = close(special.logsumexp(weights + terms), abs=1e-12)
            assert call(f"log_noncentral_gamma_{name}", x, shape, mean) == expected, (name, x)


def test_noncentral_gamma_with_a_large_mean():
    exact = stats.ncx2(6, 2e8)
    for x in [1e8 - 3e4, 1e8, 1e8 + 2e4]:
        assert call("log_noncentral_gamma_pdf", x, 3, 1e8) == close(
            math.log(2 * exact.pdf(2 * x)), rel=1e-9
        )
        assert call("log_noncentral_gamma_q", x, 3, 1e8) == close(exact.logsf(2 * x), rel=1e-6)


@pytest.mark.parametrize("degrees", [0.01, 1, 5, 300, 1e6])
def test_noncentral_t_without_a_shift_is_t(degrees):
    for t in [-1e100, -50, -1, 0, 0.3, 7]:
        expected = close(call("log_t_cdf", t, degrees), rel=1e-11)
        assert call("log_noncentral_t_cdf", t, degrees, 0) == expected
        assert call("log_noncentral_t_pdf", t, degrees, 0) == close(
            stats.t.logpdf(t, degrees), rel=1e-9
        )


@pytest.mark.parametrize(("degrees", "shift"), [(0.2, 3), (5, 2), (2, 60), (40, -15)])
def test_noncentral_t(degrees, shift):
    step = 2e-3
    s = np.exp(np.arange(-250, 6, step))
    weights = stats.chi.logpdf(s, degrees, scale=degrees**-0.5) + np.log(s * step)
    for t in [-300, -4, 0, 1, shift - 0.1, shift + 0.1, 1e4]:
        z = t * s - shift
        for found, terms in [
            (call("log_noncentral_t_pdf", t, degrees, shift), stats.norm.logpdf(z) + np.log(s)),
            (call("log_noncentral_t_cdf", t, degrees, shift), special.log_ndtr(z)),
            (call("log_noncentral_t_cdf", -t, degrees, -shift), special.log_ndtr(-z)),
        ]:
            assert found == close(special.logsumexp(weights + terms), abs=1e-11), t


@pytest.mark.parametrize(
    "parameters", [(9, 7, 6, 2.5), (3, 2, 4, 1e-30), (0, 5, 2, 1.0), (900, 1200, 1000, 0.3)]
)
def test_hypergeometric_sums(parameters):
    size1, size2, drawn, odds = parameters
    terms = [
        mp.binomial(size1, x) * mp.binomial(size2, drawn - x) * mp.mpf(odds) ** x
        for x in range(drawn + 1)
    ]
    assert terms[int(call("hyper_mode", *parameters))] == max(terms)
    for first, last in [(0, drawn), (0, 1), (2, 3), (drawn * 3 // 4, drawn), (3, 2)]:
        expected = close(mp.log(sum(terms[first : last + 1])), abs=1e-13)
        assert call("log_hyper_sum", first, last, *parameters) == expected


@pytest.mark.parametrize(
    ("a", "b", "trials"), [(1.5, 2, 9), (0.01, 0.02, 40), (900, 2, 1500), (1e12, 3e12, 30)]
)
def test_beta_binomial_cdf(a, b, trials):
    masses = [
        mp.binomial(trials, x) * mp.beta(mp.mpf(a) + x, mp.mpf(b) + (trials - x)) / mp.beta(a, b)
        for x in range(trials + 1)
    ]
    for x in [0, 1, trials // 2, trials - 1]:
        logp, _ = log_tails(sum(masses[: x + 1]), sum(masses[x + 1 :]))
        assert call("log_beta_binomial_cdf", x, a, b, trials) == close(logp, rel=1e-11)


def test_beta_binomial_cdf_with_many_trials():
    found = call("log_beta_binomial_cdf", 3e11, 2, 3, 1e12)
    assert found == close(stats.beta.logcdf(0.3, 2, 3), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("loggam", [0], inf),
        ("loggam", [1], 0),
        ("loggam", [2], 0),
        ("loggam", [inf], inf),
        ("loggam", [-0.5], nan),
        ("digamma", [0], -inf),
        ("digamma", [inf], inf),
        ("log_phi", [-inf], -inf),
        ("log_phi", [inf], 0),
        ("probit", [0], -inf),
        ("probit", [1], inf),
        ("probit", [1.5], nan),
        ("log1mexp", [0], -inf),
        ("log1mexp", [-inf], 0),
        ("log1mexp", [1], nan),
        ("log_gamma_p", [2, 0], -inf),
        ("log_gamma_p", [2, inf], 0),
        ("log_gamma_p", [-1, 1], nan),
        ("log_gamma_q", [2, 0], 0),
        ("log_gamma_q", [2, inf], -inf),
        ("log_beta_cdf", [2, 3, -inf], -inf),
        ("log_beta_cdf", [2, 3, inf], 0),
        ("log_beta_cdf", [0, 3, -inf], 0),
        ("log_beta_cdf", [3, 0, inf], -inf),
        ("log_t_cdf", [0, 3], math.log(0.5)),
        ("log_t_cdf", [-inf, 3], -inf),
        ("log_t_cdf", [inf, 3], 0),
        ("log_noncentral_gamma_pdf", [0, 0.5, 2], inf),
        ("log_noncentral_gamma_pdf", [0, 1, 2], -2),
        ("log_noncentral_gamma_pdf", [0, 2, 2], -inf),
        ("log_noncentral_gamma_p", [0, 2, 2], -inf),
        ("log_noncentral_gamma_q", [0, 2, 2], 0),
        ("log_noncentral_gamma_q", [inf, 2, 2], -inf),
        ("log_noncentral_t_cdf", [-inf, 2, 2], -inf),
        ("log_noncentral_t_cdf", [inf, 2, 2], 0),
        ("log_beta_binomial_cdf", [-1, 2, 2, 5], -inf),
        ("log_beta_binomial_cdf", [5, 2, 2, 5], 0),
    ],
)
def test_edges(name, args, expected):
    np.testing.assert_equal(call(name, *args) + 0.0, float(expected))


@pytest.mark.parametrize("name", SPECIAL)
def test_any_arguments_return_and_nan_stays_nan(name):
    function = SPECIAL[name]
    count = len(function.parameter_names)
    values = [nan, -1, 0, 1e-300, 3, 1e300, inf] if count <= 4 else [nan, 3, 1e300]
    args = np.array(list(itertools.product(values, repeat=count)))
    results = np.array([call(name, *row) for row in args])
    assert np.isnan(results[np.isnan(args).any(axis=1)]).all()


def test_common_functions_need_no_scipy():
    script = """
import sys
from ppl.kernels.special import SPECIAL
for name in "loggam digamma phi log_phi probit log1mexp".split():
    SPECIAL[name].native(0.5)
SPECIAL["log_t_cdf"].native(0.5, 1.0)
sys.exit("scipy.special" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
