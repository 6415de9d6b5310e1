"""Simulation-based calibration: the command, and whole plans under it."""

import json

import numpy as np
import pytest

from ppl import Model, PplError
from ppl.cli import main
from ppl.results.calibration import Calibration

RATE = "model { r ~ dgamma(3, 2) for (i in 1:3) { y[i] ~ dpois(r) } }"
Y = {"y": [1, 2, None]}
#: The density is that of a normal, but the draws are five times as wide.
MISDRAWN = """distribution dwide(m) { support real(-Inf, Inf) logpdf -0.5 * (x - m)^2
  draw m + 5 * standard_normal() }
model { m ~ dnorm(0, 1) for (i in 1:3) { y[i] ~ dwide(m) } }"""
PLANS = {
    "effects": "s ~ dunif(0.2, 2) m ~ dnorm(0, 1)"
    " for (i in 1:6) { b[i] ~ dnorm(m, pow(s, -2)) y[i] ~ dbin(ilogit(b[i]), 5) }",
    "volatility": "r ~ dbeta(4, 2) t ~ dgamma(6, 2) h[1] ~ dnorm(0, 1)"
    " for (i in 2:6) { h[i] ~ dnorm(r * h[i - 1], t) }"
    " for (i in 1:6) { y[i] ~ dnorm(0, exp(-h[i])) }",
    "mixture": "p ~ dbeta(2, 2) m[1] ~ dnorm(-1, 2) m[2] ~ dnorm(1, 2)"
    " for (i in 1:6) { z[i] ~ dbern(p) y[i] ~ dnorm(m[z[i] + 1], 1) }",
    "censoring": "a ~ dgamma(6, 4) r ~ dgamma(3, 3)"
    " for (i in 1:6) { t[i] ~ dweib(a, r) y[i] ~ dinterval(t[i], i / 4) }",
}


@pytest.mark.parametrize(("text", "code"), [(RATE, 0), (MISDRAWN, 3)], ids=["right", "misdrawn"])
def test_the_command_tells_a_right_model_from_a_wrong_one(text, code, tmp_path, capsys):
    files = {tmp_path / "m.bug": text, tmp_path / "d.json": json.dumps({"y": [1, 2, 0]})}
    for path, content in files.items():
        path.write_text(content)
    assert main(["calibrate", *map(str, files), "--replicates=30", "--seed=1"]) == code
    assert ("NOT CALIBRATED" in capsys.readouterr().out) == bool(code)


def test_missing_cells_stay_unknown_and_a_seed_fixes_the_ranks():
    first, second = (Model(RATE).calibrate(Y, replicates=10, seed=5) for _ in range(2))
    assert first.names == ("r", "y[3]", "deviance")
    np.testing.assert_array_equal(first.ranks, second.ranks)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.4, 1), (0, 0.7), (0, 1.4)])
def test_bias_and_spread_are_measured(shift, scale):
    from scipy.special import ndtr

    truths = np.random.default_rng(0).standard_normal((1000, 1))
    calibration = Calibration(("x",), ndtr((truths - shift) / scale), 0)
    np.testing.assert_allclose([calibration.bias, calibration.spread], [[shift], [scale]], atol=0.1)
    assert calibration.passed == ((shift, scale) == (0, 1))


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("m ~ dflat() y ~ dnorm(m, 1)", "dflat has no forward draw"),
        ("m ~ dnorm(0, 1) z <- log(y) z ~ dnorm(m, 1)", "computes its observed value"),
        ("m ~ dnorm(0, 1) y ~ dnorm(m, 1) t ~ dnorm(m, 1) I(1, )", "bounds stand for data"),
        ("m ~ dnorm(0, 1) y ~ dnorm(cut(m), 1)", "a model with cut"),
        ("m ~ dexp(1) y ~ dpois(m) for (i in 1:y) { z[i] ~ dexp(1) }", "without their values"),
        ("y ~ dpois(1)", "no unknowns"),
    ],
)
def test_what_cannot_be_simulated_is_refused(statements, message):
    with pytest.raises(PplError, match=message):
        Model(f"model {{ {statements} }}").calibrate({"y": 2}, replicates=10, seed=1)


@pytest.mark.parametrize("replicates", [0, 9, 12.5, 1e9, "many"])
def test_a_bad_count_is_refused(replicates):
    with pytest.raises(PplError, match="replicates must be"):
        Model(RATE).calibrate(Y, replicates=replicates)


@pytest.mark.long
@pytest.mark.parametrize("name", PLANS)
def test_a_whole_plan_is_calibrated(name):
    calibration = Model(f"model {{ {PLANS[name]} }}").calibrate({"y": [1] * 6}, seed=1)
    assert calibration.passed and not calibration.refused, str(calibration)
