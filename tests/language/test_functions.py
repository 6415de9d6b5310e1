"""Every operator and function, on constants and in machine code."""

import math

import numpy as np
import pytest
from language.running import constants
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl

DATA = {
    "h": 0.3,
    "v": [3, 1, 2, 1],
    "u": [1, 2],
    "A": [[1, 2, 3], [4, 5, 6]],
    "S": [[2, 1], [1, 3]],
    "adj": [2, 1, 3, 2],
    "num": [1, 2, 1],
}
A, S = np.array(DATA["A"]), np.array(DATA["S"])
ELEMENTARY = "abs exp expm1 log log1p sqrt sin cos tan sinh cosh tanh floor trunc rint"

VALUES = {
    **{f"{name}(h)": getattr(np, name)(0.3) for name in ELEMENTARY.split()},
    **{
        f"c(arc{name}(h), a{name}(h))": [getattr(np, f"arc{name}")(0.3)] * 2
        for name in ("sin", "cos", "tan", "sinh", "tanh")
    },
    "c(arccosh(1 + h), acosh(1 + h))": [np.arccosh(1.3)] * 2,
    "c(-u[2]^2, u[2]^-1, u[2]^3^2, u[2]**3)": [-4, 0.5, 512, 8],
    "c(pow(-u[2], 3), pow(0 * h, 0))": [-8, 1],
    "c(-7 %% v[1], 7 %% -v[1], -7 %/% v[1], 2 * 7 %% v[1])": [2, -2, -3, 2],
    "7 %% (v[1] - v[1])": np.nan,
    "c(h < 1, h <= h, h > 1, h >= 1, h == h, h != h)": [1, 1, 0, 0, 1, 0],
    "c(h && 2, h && 0, 0 || h, !h, !h > 1, h || 0 && 0)": [1, 0, 1, 0, 1, 1],
    "c(logit(h), ilogit(h), probit(h), phi(h))": [
        f(0.3) for f in (special.logit, special.expit, special.ndtri, special.ndtr)
    ],
    "c(cloglog(h), icloglog(h))": [np.log(-np.log(0.7)), 1 - np.exp(-np.exp(0.3))],
    "c(log_ilogit(-1e4 * h), log_phi(-100 * h), icloglog(-200 * h), cloglog(h * 1e-30))": [
        -3000, special.log_ndtr(-30), np.exp(-60), np.log(3e-31),
    ],
    "c(loggam(h), logfact(v[1]), gammap(2, h))": [
        math.lgamma(0.3), np.log(6), special.gammainc(2, 0.3),
    ],
    "c(pgeom0(9, h * 1e-20), qgeom1(h, 1e-20))": [3e-20, -np.log(0.7) * 1e20],
    "round(c(-1.5, -0.5, 0.5, 2.5) * u[1])": [-1, 0, 1, 3],
    "trunc(c(-1.7, 1.7) * u[1])": [-1, 1],
    "step(v - 2)": [1, 0, 1, 0],
    "c(equals(h + 0.6, 0.9), h + 0.6 == 0.9, equals(h, 0.3000001))": [1, 0, 0],
    "c(ifelse(h > 0, 1, log(-h)), ifelse(v > 1, v, 0))": [1, 3, 0, 2, 0],
    "c(sum(v), sum(v, A, 1), prod(v, 2))": [7, 29, 12],
    "c(max(v, A), min(v, h), max(h, 0))": [6, 0.3, 0.3],
    "c(mean(A), sd(v), sd(A), inprod(v, v), inprod(A, A))": [
        3.5, np.std([3, 1, 2, 1], ddof=1), A.std(ddof=1), 15, 91,
    ],
    "c(length(A), length(A[1, ]), length(h), dim(A), dim(A[, 2:3]))": [6, 3, 1, 2, 3, 2, 2],
    "c(A)": A.ravel("F"),
    "c(rep(u, 2), rep(u, c(0, 3)))": [1, 2, 1, 2, 2, 2, 2],
    "c(sort(v), order(v), rank(v))": [1, 1, 2, 3, 2, 4, 3, 1, 4, 1, 3, 2],
    "c(rank(v, 3), ranked(v, 3), ranked(v, u[2]))": [3, 2, 1],
    "S %*% A": S @ A,
    "c(u %*% A, S %*% u, u %*% S %*% u)": [9, 12, 15, 4, 7, 18],
    "u %*% t(u)": [[1, 2], [2, 4]],
    "t(A) * 2 + 1": A.T * 2 + 1,
    "inverse(S)": np.linalg.inv(S),
    "logdet(S)": np.log(5),
    "A[c(2, 1), c(3, 1, 1)]": [[6, 4, 4], [3, 1, 1]],
    "c(interp.lin(-h, u, 5 * u), interp.lin(9, u, 5 * u))": [5, 10],
    "interp.lin(1 + h, u, 5 * u)": 6.5,
    "c(dinterval(h, u), dinterval(u[1], u), dinterval(9, u))": [0, 0, 2],
    "c(dround(h + 2, 0), dround(2.5 * u[1], 0), dround(125 * u[1], -1), dround(h / 7, 2))": [
        2, 2, 120, 0.04,
    ],
    "c(dsum(u, u, u), cut(h))": [3, 6, 0.3],
    "c(dnorm(h, 0, 4), pdf.norm(h, 0, 4), cdf.norm(h, 0, 4), dev.norm(h, 0, 4))": [
        *[stats.norm(0, 0.5).pdf(0.3)] * 2, special.ndtr(0.6), -2 * stats.norm(0, 0.5).logpdf(0.3),
    ],
    "c(dexp(-h, 1), pexp(-h, 1), dbern(h, h), dcat(h, v), dcat(5, v), pcat(1 + h, v))": [
        0, 0, 0, 0, 0, 3 / 7,
    ],
    "c(dexp(0, h), dgamma(0, 1, h), dbeta(0, 1, h), dbeta(1, 2, u[2]), punif(2, 0, h))": [
        0.3, 0.3, 0.3, 0, 1,
    ],
    "c(pbinom(1, h, 2), qchisq(h, 2), pweibull(h, 1, 1), qnorm(0 * h, 0, 1), qbin(1, h, 4))": [
        0.91, -2 * np.log(0.7), -np.expm1(-0.3), -np.inf, 4,
    ],
    "c(logdensity.exp(-h, 1), dnorm(0, 0, -h), qgamma(1 + h, 1, 1))": [-np.inf, np.nan, np.nan],
    "min.bound(rep(u[1], 4), adj, num, rep(1, 3))": -(0.5**0.5),
    "max.bound(rep(u[1], 4), adj, num, rep(1, 3))": 0.5**0.5,
}  # fmt: skip


@pytest.mark.parametrize("expression", VALUES)
def test_on_constants(expression):
    assert_allclose(constants(f"r <- {expression}", **DATA)["r"], VALUES[expression], rtol=1e-11)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("expression", VALUES)
def test_in_machine_code(expression):
    """The same inputs, times an unknown that is always 1."""
    inputs = " ".join(f"{name} <- {name}0 * one" for name in "hvuAS")
    data = {name + "0" * (len(name) == 1): value for name, value in DATA.items()}
    model = ppl.Model(f"model {{ one ~ dbern(1) {inputs} r <- {expression} }}")
    fit = model.sample(data, monitor="r", seed=1, draws=1, chains=1)
    assert_allclose(fit["r"][0, 0], VALUES[expression], rtol=1e-11)
