"""Analyses of a model so long that its statements are rolled into plates."""

import numpy as np
import pytest
from analysis.models import sample
from scipy import stats

import ppl

COUNT = 60
K = np.arange(COUNT)
PAIRS = {f"y{k}": [k % 7, k % 3] for k in K}
MEANS = "m{k} ~ dnorm(0, 1)", "for (i in 1:2) {{ y{k}[i] ~ dnorm(m{k}, 1) }}"


def written(*forms):
    return "\n".join(["model {", *(form.format(k=k) for form in forms for k in K), "}"])


@pytest.fixture(scope="module")
def means():
    fit = sample(written(*MEANS), PAIRS)
    assert len(fit.problem.bind().nodes) == 2
    return fit


@pytest.mark.parametrize("unit", [None, "i", "side"])
def test_the_log_likelihood_is_that_of_each_statement(unit):
    fit = sample(written(*MEANS, "s{k} <- side[1]"), PAIRS | {"side": [2, 1]})
    found = fit.log_likelihood(unit=unit)
    expected = np.zeros_like(found.values)
    for k in K:
        terms = stats.norm.logpdf(PAIRS[f"y{k}"], fit.states[f"m{k}"][..., None])
        expected[..., found.observed[f"y{k}"].units] += terms
    assert found.units == (2 if unit else 2 * COUNT)
    np.testing.assert_allclose(found.values, expected)


def test_a_hint_offers_only_the_counters_that_are_written(means):
    with pytest.raises(ppl.OptionError, match=r"a counter: i$"):
        means.loo(unit="j")


def test_only_the_effects_of_replaced_rows_are_drawn_anew():
    forms = "u{k}[i] ~ dnorm(mu, 1)", "y{k}[i] ~ dnorm(u{k}[i] + x{k}[i], 1)"
    text = written(*(f"for (i in 1:length(x{{k}})) {{{{ {form} }}}}" for form in forms))
    data = PAIRS | {f"x{k}": [0, 1] for k in K}
    fit = sample(text.replace("{", "{ mu ~ dnorm(0, 1)", 1), data)
    prediction = fit.predict({"x50": [3, 4]}, monitor="u0,u50")
    np.testing.assert_array_equal(prediction["u0"], fit.recover("u0")["u0"])
    assert (prediction["u50"] != fit.recover("u50")["u50"]).all()


def test_every_outcome_is_simulated_and_every_parameter_held():
    held = {f"m{k}": k for k in K[10:]}
    simulation = ppl.Model(written(*MEANS)).simulate(PAIRS, parameters=held, seed=1)
    centres = [simulation[f"y{k}"].mean() for k in K]
    np.testing.assert_allclose(centres, K * (K >= 10), atol=0.2)
    assert simulation.notes[1].startswith("Held at their given values: m10, m11, ")
    assert simulation.notes[1].endswith(", m49 and 10 more.")


def test_an_improper_prior_is_named_at_its_own_line():
    model = ppl.Model(written("m{k} ~ dflat()", MEANS[1]))
    with pytest.raises(ppl.ModelError, match=":52: m50 cannot be drawn"):
        model.simulate(PAIRS, parameters={f"m{k}": 0 for k in K if k != 50})


def test_the_mode_has_every_variable():
    mode = ppl.Model(written(*MEANS)).mode(PAIRS)
    np.testing.assert_allclose([mode[f"m{k}"] for k in K], (K % 7 + K % 3) / 3, atol=1e-4)
