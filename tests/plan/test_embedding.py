"""The log density as a function, its transforms, and the mode."""

import numpy as np
import pytest
from plan.planning import assert_agree, sample
from scipy import optimize, stats

import ppl
from ppl.cli import main

CONSTRAINED = {
    "moving bounds": """a ~ dgamma(3, 1)  x ~ dunif(-a, 2 * a)
        b ~ dnorm(0, 1) T(x, )  y ~ dnorm(b, 1)""",
    "simplex": "x ~ ddirch(c(2, 1, 0, 3))  y ~ dnorm(4 * x[1] - x[2], 4)",
    "definite": "x ~ dwish(R, 4)  S <- inverse(x)  y ~ dnorm(S[1, 2] + x[3, 3], 1)",
    "sum to zero": "x ~ drw1(2, 1:4)  y ~ dpois(exp(x[4]))",
    "recursion": """x ~ dunif(0, 1)  y ~ dnorm(s[6], 9)
        s[1] <- 1  for (t in 2:6) { s[t] <- sqrt(s[t - 1] + x) }""",
}
DATA = {"y": 2, "R": [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]}


@pytest.mark.parametrize("body", CONSTRAINED.values(), ids=CONSTRAINED)
def test_gradients_and_maps_under_each_constraint(body):
    density = ppl.Model(f"model {{ {body} }}").log_density(DATA)
    q = np.random.default_rng(0).normal(size=density.size) / 2
    numeric = optimize.approx_fprime(q, lambda q: density(q)[0], 1e-7)
    np.testing.assert_allclose(density(q)[1], numeric, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(density.unconstrain(density.constrain(q)), q, atol=1e-9)


@pytest.mark.parametrize("body", CONSTRAINED.values(), ids=CONSTRAINED)
def test_nuts_agrees_with_the_floor_under_each_constraint(body):
    fast, plain = sample(body, DATA, sampler="nuts"), sample(body, DATA, sampler="floor", thin=5)
    for cell in (0, -1):
        assert_agree(*(fit["x"].reshape(4, 2000, -1)[..., cell] for fit in (fast, plain)))


@pytest.mark.parametrize("components", [2, 4, 5])
def test_a_mixture_has_one_density_whether_or_not_its_loop_is_written_out(components):
    text = """model {
        for (k in 1:K) { m[k] ~ dnorm(0, 1)  t[k] <- k }
        for (i in 1:N) { y[i] ~ dnormmix(m, t, t) }
    }"""
    y, t = np.linspace(-3, 3, 40), np.arange(1.0, components + 1)
    density = ppl.Model(text).log_density({"y": y, "N": 40, "K": components})

    def exact(m):
        return np.log(stats.norm.pdf(y[:, None], m, t**-0.5) @ t).sum() - m @ m / 2

    m = np.cos(t)
    assert density(m)[0] - density(0 * m)[0] == pytest.approx(exact(m) - exact(0 * m))
    slopes = [(exact(m + h) - exact(m - h)) / 2e-6 for h in 1e-6 * np.eye(components)]
    np.testing.assert_allclose(density(m)[1], slopes, rtol=1e-6)


def test_the_log_density_has_its_jacobian_only_when_asked():
    model = ppl.Model("model { rate ~ dgamma(3, 2)  y ~ dpois(rate) }")
    for jacobian in (False, True):
        density = model.log_density({"y": 4}, jacobian=jacobian)
        heights = [density(density.unconstrain({"rate": rate}))[0] for rate in (1, 2.5)]
        exact = stats.gamma(7 + jacobian, scale=1 / 3).logpdf([1, 2.5])
        assert np.diff(heights) == pytest.approx(np.diff(exact))


def test_the_mode_is_on_the_scale_of_the_model(tmp_path, capsys):
    text = (
        "model { rate ~ dgamma(3, 2)  y ~ dpois(rate)  p ~ ddirch(c(2, 3, 1))  n ~ dmulti(p, 7) }"
    )
    mode = ppl.Model(text).mode({"y": 4, "n": [1, 2, 4]})
    assert mode.converged
    assert mode["rate"] == pytest.approx(2, rel=1e-4)
    np.testing.assert_allclose(mode["p"], [0.2, 0.4, 0.4], rtol=1e-4)
    (tmp_path / "m.bug").write_text(text)
    (tmp_path / "d.json").write_text('{"y": 4, "n": [1, 2, 4]}')
    assert main(["mode", str(tmp_path / "m.bug"), str(tmp_path / "d.json")]) == 0
    printed = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert float(printed["p[2]"]) == pytest.approx(0.4, rel=1e-4)


def test_mistakes_get_messages():
    model = ppl.Model("model { a ~ dgamma(3, 2)  b ~ dnorm(0, 1)  y ~ dnorm(b, a) }")
    density = model.log_density({"y": 1})
    with pytest.raises(ppl.OptionError, match="needed for b"):
        density.unconstrain({"a": 1})
    with pytest.raises(ppl.OptionError, match="vector of 2"):
        density(np.zeros(3))
    discrete = (
        "model { a ~ dpois(3)  b ~ dpois(a + 1)  c ~ dpois(a + b + 1)  y ~ dpois(a * b * c + 1) }"
    )
    with pytest.raises(ppl.ModelError, match="is discrete"):
        ppl.Model(discrete).log_density({"y": 1})
