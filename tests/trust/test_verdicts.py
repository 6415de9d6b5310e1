"""Real models get honest verdicts: the sick are not called converged, and the healthy are."""

import warnings

import pytest

from ppl import Model

DATA = {"y": [0.3, -1.2, 0.8], "ones": [1, 1, 1], "far": 100}
EACH = "for (i in 1:3) {{ {} }}".format
SICK = {
    "two modes": "m ~ dnorm(0, 0.01) far ~ dnorm(m^2, 25)",
    "an improper ridge": "a ~ dflat() b ~ dflat() " + EACH("y[i] ~ dnorm(a + b, 1)"),
    "separation": "a ~ dflat() " + EACH("ones[i] ~ dbern(ilogit(a))"),
    "a flat prior alone": "a ~ dflat()",
    "an improper scale": "t ~ dflat() T(0, ) " + EACH("b[i] ~ dnorm(0, t) y[i] ~ dnorm(b[i], 1)"),
    "stuck labels": "z ~ dbern(0.5) m ~ dnorm(far * z, 100)" + " y[1] ~ dnorm(abs(m - 50) - 50, 1)",
}
HEALTHY = {
    "a constant node": "m ~ dnorm(0, 1) y[1] ~ dnorm(m, 1) c <- 0 * m + 1",
    "a rare indicator": "m ~ dnorm(0, 1) y[1] ~ dnorm(m, 1) c <- step(m - 2.6)",
    "a heavy tail": "m ~ dt(0, 1, 1) ones[1] ~ dbern(0.2 + 0.6 * step(m))",
    "a certain label": "z ~ dbern(0.5) far ~ dnorm(100 * z, 1)",
}


def fit(statements, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return Model(f"model {{ {statements} }}").sample(DATA, seed=1, **options)


@pytest.mark.parametrize("sampler", ["auto", "floor"])
@pytest.mark.parametrize("name", SICK)
def test_a_sick_run_is_not_converged(name, sampler):
    starts = {"two modes": [{"m": -10}, {"m": 10}], "stuck labels": [{"z": 0}, {"z": 1}]}
    assert not fit(SICK[name], sampler=sampler, inits=starts.get(name), max_sweeps=20_000).converged


def test_chains_that_differ_only_in_an_unmonitored_node_are_not_converged():
    statements = "a ~ dnorm(0, 1) y[1] ~ dnorm(a, 1) m ~ dnorm(5, 0.1) far ~ dnorm(m^2, 25)"
    result = fit(statements, monitor="a", inits=[{"m": -10}, {"m": 10}], max_sweeps=20_000)
    assert "log density" in result.caution


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_is_converged(name):
    assert fit(HEALTHY[name], max_sweeps=50_000).problems == ()


def test_warmup_does_not_herd_the_chains_into_one_of_two_equal_modes():
    """The bound makes one mode far narrower than the other on the sampler's scale."""
    statements = "m ~ dnorm(0, 0.8) T(, 2.7) " + EACH("ones[i] ~ dnorm(m^2 / 4.8, 9)")
    result = fit(statements, inits=[{"m": 2}, {"m": -2}], max_sweeps=100_000)
    assert (result["m"] > 0).mean() == pytest.approx(0.5, abs=0.07)
