import numpy as np
import pytest
from analysis.models import GROUP_DATA, LINE, LINE_DATA, X, line_posterior, line_prediction, sample
from scipy import stats

import ppl


def assert_normal(draws, mean, sd):
    scores = ((draws - mean) / sd).reshape(draws.shape[0] * draws.shape[1], -1)
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-4


@pytest.mark.parametrize("new", [None, [-3, 0.5, 8], np.arange(20)])
def test_predictions_agree_with_the_closed_form(line, new):
    prediction = line.predict(None if new is None else {"x": new})
    assert_normal(prediction["y"], *line_prediction(X, LINE_DATA["y"], X if new is None else new))


def test_a_centred_covariate_keeps_the_centre_that_it_had_in_the_fit():
    fit = sample(LINE.replace("x[i]", "(x[i] - mean(x[]))"), LINE_DATA)
    prediction = fit.predict({"x": [4, 6]})
    centre = X.mean()
    assert_normal(prediction["y"], *line_prediction(X - centre, LINE_DATA["y"], [4, 6] - centre))
    assert "Computed from the fit's data, not the new: mean(x[])." in prediction.notes


def test_a_seed_fixes_a_prediction(line):
    first, again, other = (line.predict(seed=seed)["y"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_old_label_keeps_its_effect_and_a_new_one_gets_its_own(groups):
    prediction = groups.predict({"group": ["east", "south"]}, monitor="y,effect")
    states = groups.recover("effect,mu,spread,tau")
    np.testing.assert_array_equal(prediction["effect"][..., :4], states["effect"])
    assert_normal(prediction["effect"][..., 4], states["mu"], states["spread"])
    assert_normal(
        prediction["y"], prediction["effect"][..., [4, 3]], states["tau"][..., None] ** -0.5
    )
    assert "effect[east]" in prediction.summary()
    anew = groups.predict(monitor="effect", redraw="effect")["effect"]
    assert_normal(anew, states["mu"][..., None], states["spread"][..., None])


def test_an_effect_of_each_row_is_redrawn_for_other_rows_but_kept_for_added_ones():
    text = """model {
      for (i in 1:length(x)) { e[i] ~ dnorm(0, tau); y[i] ~ dnorm(x[i] + e[i], 4) }
      tau ~ dgamma(2, 1)
    }"""
    fit = sample(text, LINE_DATA, draws=100, sampler="gibbs")
    other = fit.predict({"x": X + 1}, monitor="e")["e"]
    assert_normal(other, 0, fit["tau"][..., None] ** -0.5)
    for options in ({"data": {"x": np.r_[X, 5]}}, {"data": {"x": X + 1}, "keep": "e"}):
        np.testing.assert_array_equal(fit.predict(monitor="e", **options)["e"][..., :12], fit["e"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": {"z": 1}}, "reads none of the new data: z"),
        ({"data": LINE_DATA}, "no observed variable is left"),
        ({"redraw": "bb"}, "redraw names bb"),
        ({"monitor": "w"}, "cannot monitor w"),
    ],
)
def test_a_prediction_that_makes_no_sense_is_refused(line, options, words):
    with pytest.raises(ppl.PplError, match=words):
        line.predict(**options)


def test_a_simulation_draws_from_the_prior():
    simulation = ppl.Model(LINE).simulate(LINE_DATA, seed=1)
    assert_normal(simulation["b"], 0, 2)
    assert_normal(simulation["y"], 0, np.sqrt(4 + 4 * X**2 + 0.25))


def test_simulated_data_can_be_fitted(tmp_path):
    model, truth = ppl.Model(LINE), {"a": 3, "b": -2}
    simulation = model.simulate(LINE_DATA, parameters=truth, seed=1)
    assert_normal(simulation["y"], 3 - 2 * X, 0.5)
    simulation.save_dataset(tmp_path / "data.json", 7)
    fit = model.sample(tmp_path / "data.json", seed=1)
    assert list(fit.problem.data) == ["x", "y"]
    mean, covariance = line_posterior(X, simulation["y"][0, 7])
    assert_normal(fit["b"], mean[1], covariance[1, 1] ** 0.5)
    with pytest.raises(ppl.OptionError, match="parameters names c"):
        model.simulate(LINE_DATA, parameters={"c": 1})
    with pytest.raises(ppl.ModelError, match="a cannot be drawn"):
        ppl.Model(LINE.replace("a ~ dnorm(0, 0.25)", "a ~ dflat()")).simulate(LINE_DATA)


def test_an_expression_is_evaluated_at_each_draw(groups):
    effect = groups["effect"]
    assert groups.probability("effect[3] > 2") == (effect[..., 2] > 2).mean()
    np.testing.assert_allclose(
        groups.evaluate("mean(effect) - y[2]"), effect.mean(2) - GROUP_DATA["y"][1]
    )
    np.testing.assert_array_equal(groups.evaluate("effect[south]"), effect[..., 3])


def test_an_expression_may_read_what_was_not_monitored(line):
    fit = sample(LINE, LINE_DATA, monitor="a")
    assert fit.probability("b > 0.5") == (line["b"] > 0.5).mean()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mu >", "cannot read"),
        ("mu); x <- (1", "cannot read"),
        ("taus > 0", "did you mean tau"),
        ("effect[9] > 0", "effect"),
        ("effect > 0", "effect"),
        ("mu", "not true or false"),
    ],
)
def test_a_bad_condition_is_refused(groups, text, words):
    with pytest.raises(ppl.PplError, match=words):
        groups.probability(text)


@pytest.mark.parametrize(("more", "outcomes"), [("", "y"), ("z ~ dnorm(m[3], 1)", "z")])
def test_a_series_is_an_outcome_unless_another_variable_depends_on_it(more, outcomes):
    series = "y[1] ~ dnorm(a, 1) for (t in 2:3) { m[t] <- y[t - 1] y[t] ~ dnorm(m[t], 1) }"
    simulation = ppl.Model(f"model {{ a ~ dnorm(0, 1) {series} {more} }}").simulate(seed=1)
    assert simulation.notes == (f"Outcomes: {outcomes}.",)
