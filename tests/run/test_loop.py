import io
import itertools

import numpy as np
import pytest
from run.fakes import Fake

from ppl.errors import OptionError
from ppl.run import loop
from ppl.run.loop import sample
from ppl.run.policy import MOST_WORK
from ppl.run.progress import ProgressBar
from ppl.run.settings import Settings


def run(sampler, seed=1, observers=(), **options):
    return sample(sampler, Settings(seed, **options), observers)


def sweep_numbers(path, number, sweeps):
    return sweeps


def test_a_quick_mixer_gets_the_least_run():
    sampler = Fake()
    fit = run(sampler)
    assert fit.converged
    assert (fit["x"].shape, fit.thin, fit.warmup) == ((4, 1000, 2), 1, 150)
    assert sampler.chains[0].closings == [False, False, False, True]


@pytest.mark.parametrize("rho", [0.8, 0.99, 0.999])
def test_a_slow_mixer_runs_about_as_long_as_it_needs(rho):
    fit = run(Fake(rho, offset=50))
    rows = fit.summary().statistics
    assert fit.converged
    assert min(rows["ess_bulk"].min(), rows["ess_tail"].min()) >= 1000
    assert rows["rhat"].max() < 1.01
    assert (np.abs(rows["mean"]) < 4 * rows["mcse"]).all()
    assert np.abs(fit["x"]).max() < 6
    assert 1000 <= fit.draws <= 4000
    assert fit.warmup + fit.draws * fit.thin < 3 * 250 * (1 + rho) / (1 - rho)


def test_a_high_target_is_met():
    fit = run(Fake(0.5), ess=60_000)
    assert fit.converged
    assert fit.summary().statistics["ess_bulk"].min() >= 60_000


@pytest.mark.parametrize("warmup", [0, 1, 16, 41, 1234])
def test_counts_that_are_given_are_honoured(warmup):
    sampler = Fake(shown=sweep_numbers)
    fit = run(sampler, warmup=warmup, draws=1500, thin=7, chains=2)
    assert fit.warmup == warmup == sum(length for _, length in sampler.chains[1].windows)
    assert sampler.chains[1].closings[-1]
    assert sum(sampler.chains[1].closings) == 1
    np.testing.assert_array_equal(fit["x"][1, :, 0], warmup + 7 * np.arange(1, 1501))


def test_halving_leaves_draws_evenly_spaced():
    fit = run(Fake(shown=sweep_numbers), thin=3, max_sweeps=100_001)
    assert fit.thin > 3
    np.testing.assert_array_equal(
        fit["x"][0, :, 0], fit.warmup + fit.thin * np.arange(1, fit.draws + 1)
    )


def test_fixed_draws_still_wait_for_a_slow_mixer():
    fit = run(Fake(0.998, offset=1000), draws=200)
    assert fit.draws == 200
    assert np.abs(fit["x"]).max() < 6
    assert not fit.converged


def test_a_long_run_warms_up_longer():
    assert run(Fake(), draws=30_000).warmup == 300
    assert run(Fake(), draws=100_000).warmup == 400


def test_exact_draws_need_no_warmup():
    sampler = Fake(exact=True)
    fit = run(sampler, warmup=500)
    assert fit.converged
    assert (fit.warmup, sampler.chains[0].windows) == (0, [])
    assert "no warm-up" in str(fit)


def test_draws_depend_on_neither_cores_nor_batches(monkeypatch):
    expected = run(Fake(0.99), cores=1, thin=3)["x"]
    monkeypatch.setattr(loop, "_THREAD_SECONDS", 0)
    monkeypatch.setattr(loop, "_MOST_GROWTH", 2)
    np.testing.assert_array_equal(run(Fake(0.99), cores=3, thin=3)["x"], expected)
    assert not np.array_equal(run(Fake(0.99), seed=2, thin=3)["x"][:, :9], expected[:, :9])


def test_a_late_transient_reopens_warmup():
    sampler = Fake(shown=lambda path, number, sweeps: path + 6 * (sweeps < 400))
    fit = run(sampler)
    assert fit.converged
    assert fit["x"].max() < 6
    assert sum(sampler.chains[0].closings) == 2


@pytest.mark.parametrize("draws", [None, 500, 50_000])
def test_a_request_to_retune_discards_the_kept_draws(draws):
    sampler = Fake(retunes=2)
    fit = run(sampler, draws=draws)
    assert sum(sampler.chains[0].closings) == 3
    assert fit.warmup + fit.draws == sampler.chains[0].memory[0]
    assert fit.draws == (draws or 1000)


def test_a_given_warmup_is_never_reopened():
    assert run(Fake(retunes=2), warmup=70).warmup == 70


UNHEALTHY = {
    "apart": (Fake(shown=lambda path, number, sweeps: path + 3 * (number == 2)), "x[1]"),
    "one stuck": (Fake(shown=lambda path, number, sweeps: path * (number != 1)), "x[2]"),
    "modes that merge": (
        Fake(shown=lambda path, number, sweeps: path + 12 * (number == 0) * (sweeps < 3000)),
        "several modes",
    ),
    "drifted": (Fake(shown=lambda path, *_: 1e199 * path, continuous=np.arange(2)), "drifted"),
    "stuck apart": (Fake(shown=lambda path, number, sweeps: number), "R-hat >99"),
    "stuck together": (Fake(shown=lambda *_: 0.3, density=lambda *_: -1.5), "stuck"),
    "one node stuck": (Fake(shown=lambda path, *_: path * [1, 0], continuous=np.arange(2)), "x[2]"),
    "0/1, one chain apart": (Fake(shown=lambda path, number, sweeps: number == 3), "x[1]"),
    "rare, one chain apart": (
        Fake(shown=lambda path, number, sweeps: (path > 3.2) ^ (number == 3)),
        "x[1]",
    ),
    "improper": (Fake(1.0, density=lambda *_: 0.0), "x[1]"),
    "hidden mode": (Fake(density=lambda state, number: state[0] + 4 * (number == 0)), "density"),
    "overflowed": (Fake(shown=lambda *_: np.inf, density=lambda *_: np.nan), "never finite"),
    "never accepts": (Fake(acceptance=0.0), "no proposal for x"),
    "doubted": (Fake(doubts=("12 divergences",)), "12 divergences"),
}


@pytest.mark.parametrize("name", UNHEALTHY)
def test_an_unhealthy_run_is_not_converged(name):
    sampler, words = UNHEALTHY[name]
    fit = run(sampler, max_sweeps=30_000)
    assert not fit.converged
    assert words in "\n".join(fit.problems)
    assert fit.draws >= 1000
    assert sampler.chains[0].memory[0] <= 30_000


@pytest.mark.parametrize("chains", [4, 150])
def test_a_rare_value_that_one_chain_falls_into_is_not_converged(chains):
    sampler = Fake(shown=lambda path, number, sweeps: (number == 0) & (sweeps > 970))
    assert "x[1] (R-hat" in run(sampler, chains=chains, warmup=0, draws=1000).problems[0]


def test_one_chain_is_judged_by_its_halves():
    assert run(Fake(0.5), chains=1).converged
    assert not run(Fake(1.0), chains=1, max_sweeps=20_000).converged


HEALTHY = {
    "constant": Fake(shown=lambda path, *_: path * [1, 0]),
    "rounding": Fake(shown=lambda path, *_: (path + 1) - path * [0, 1]),
    "undefined": Fake(shown=lambda path, *_: path * [1, np.nan]),
    "rare": Fake(0.9, width=40, shown=lambda path, *_: path > 3.2),
    "few values": Fake(0.5, shown=lambda path, *_: np.digitize(path, [-3.2, 0, 3.2])),
    "heavy tail": Fake(0.3, shown=lambda path, *_: np.exp(np.exp(path))),
    "flat density": Fake(density=lambda state, number: 1e-15 * number),
    "thousands": Fake(0.3, width=2000),
    "nothing monitored": Fake(width=0),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_ends_promptly(name):
    fit = run(HEALTHY[name])
    assert fit.converged
    assert fit.draws * fit.thin <= 2000
    assert not fit.warnings
    assert "Converged" in str(fit)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_draws_that_are_not_finite_get_a_warning(value):
    fit = run(Fake(shown=lambda path, *_: np.where(path > [9, 1], value, path)))
    assert fit.converged
    assert fit.warnings == ("some draws are infinite or NaN, in x[2]",)
    assert "x[2]" in str(fit)


def test_the_default_cap_counts_work():
    sampler = Fake(1.0, cost=1e6)
    fit = run(sampler)
    assert "cap" in fit.problems[-1]
    assert 0.95 < 4 * sampler.chains[0].work() / MOST_WORK <= 1
    assert fit.warmup < fit.draws * fit.thin


def test_the_default_cap_allows_the_least_run():
    fit = run(Fake(cost=1e12))
    assert (fit.warmup, fit.draws, fit.converged) == (150, 1000, True)


@pytest.mark.parametrize(("rho", "converges"), [(0.75, True), (0.98, False)])
def test_a_costly_run_passes_the_default_cap_only_if_it_is_near_its_goal(rho, converges):
    fit = run(Fake(rho, cost=1e12))
    assert (fit.converged, 1000 < fit.draws * fit.thin <= 4000) == (converges, converges)


@pytest.mark.parametrize("draws", [None, 1])
@pytest.mark.parametrize("cap", [1, 2, 9, 300])
def test_a_tiny_cap_is_kept(cap, draws):
    sampler = Fake()
    fit = run(sampler, max_sweeps=cap, draws=draws)
    assert 1 <= fit.draws <= sampler.chains[0].memory[0] <= cap
    assert "NOT CONVERGED" in str(fit)


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 0},
        {"chains": None},
        {"draws": 2.5},
        {"thin": "2"},
        {"warmup": -1},
        {"seed": True},
        {"ess": float("nan")},
        {"max_sweeps": 10, "warmup": 10},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        run(Fake(), **options)


def test_the_progress_bar_shows_the_phase_and_then_clears_itself():
    stream = io.StringIO()
    bar = ProgressBar(stream, clock=itertools.count().__next__)
    run(Fake(), observers=[bar])
    bar.close()
    *lines, blank, end = stream.getvalue().split("\r")
    assert any(line.startswith("warm-up [#") for line in lines)
    assert lines[-1].startswith(f"sampling [{'#' * 20}] 0 s left, 1,000/1,000")
    assert blank.isspace()
    assert not end
