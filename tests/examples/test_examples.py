"""The examples against their closed forms, or against quadrature where there is none."""

import json
from pathlib import Path

import numpy as np
import pytest
from language.running import assert_follows, assert_moments
from scipy import stats

import ppl

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(folder, data="data.json", **options):
    path = EXAMPLES / folder / data
    fit = ppl.Model.from_file(path.with_name("model.bug")).sample(path, seed=1, **options)
    assert fit.converged and not fit.warnings
    return fit, {name: np.array(value) for name, value in json.loads(path.read_text()).items()}


def assert_means(fit, log_mass, means):
    """Against averages over a grid."""
    mass = np.exp(log_mass - log_mass.max())
    for name, value in means.items():
        assert_moments(fit, name, (mass * value).sum() / mass.sum())


@pytest.mark.parametrize(
    ("data", "mean", "precision"), [("data.json", 4, 2), ("ten.json", 62 / 11, 11)]
)
def test_normal_mean(data, mean, precision):
    fit, _ = run("normal-mean", data)
    assert fit.exact
    assert_moments(fit, "mu", mean, precision**-0.5)


def test_weights():
    fit, _ = run("weights", monitor="weight,classical.lower,classical.upper")
    for k, (mean, sd) in enumerate([(176, 8), (176, 1000), (0, 1000)], 1):
        precision = 1 / sd**2 + 10 / 9
        assert_moments(fit, f"weight[{k}]", (mean / sd**2 + 1760 / 9) / precision, precision**-0.5)
    interval = [fit[f"classical.{end}"][0, 0] for end in ("lower", "upper")]
    assert interval == pytest.approx(stats.norm(176, 3 / 10**0.5).interval(0.95))


def test_mean_and_variance():
    fit, data = run("mean-and-variance")
    y = data["y"]
    count, shape = 0.5 + len(y), 1 + len(y) / 2
    rate = 1 + len(y) * (y.var() + 0.5 / count * (y.mean() - 10) ** 2) / 2
    assert fit.exact
    assert_follows(fit, "tau", stats.gamma(shape, 0, 1 / rate))
    assert_follows(
        fit, "mu", stats.t(2 * shape, (5 + y.sum()) / count, (rate / shape / count) ** 0.5)
    )


def test_beta_binomial():
    fit, _ = run("beta-binomial")
    assert fit.exact
    assert_follows(fit, "p", stats.beta(16, 8))
    assert_follows(fit, "future", stats.betabinom(30, 16, 8))


def test_hierarchical():
    """Given the two precisions all else is normal, so the grid is over their logs."""
    fit, data = run("hierarchical")
    y, field = data["yield"], data["field"] - 1
    counts = np.bincount(field)
    means = np.bincount(field, y) / counts
    within, between = np.exp(np.meshgrid(np.linspace(-4, 3, 150), np.linspace(-9, 3, 150)))
    weights = 1 / (1 / between + 1 / np.multiply.outer(counts, within))  # of each field's mean
    precision = 1e-4 + weights.sum(axis=0)
    mu = np.tensordot(means, weights, 1) / precision
    log_mass = (
        np.log(within * between) - within - between
        + ((len(y) - len(counts)) * np.log(within) - within * ((y - means[field]) ** 2).sum()) / 2
        + (np.log(weights).sum(axis=0) - np.log(precision)) / 2
        - (np.tensordot(means**2, weights, 1) - precision * mu**2) / 2
    )  # fmt: skip
    first = (counts[0] * within * means[0] + between * mu) / (counts[0] * within + between)
    expected = {"mu": mu, "theta[1]": first, "sd.within": within**-0.5, "sd.between": between**-0.5}
    assert_means(fit, log_mass, expected)


def test_zero_inflated():
    fit, data = run("zero-inflated")
    mean, absent = np.meshgrid(np.linspace(0.5, 7, 150), np.linspace(0.002, 0.998, 250))

    def mass(k):
        return absent * (k == 0) + (1 - absent) * stats.poisson.pmf(k, mean)

    expected = {
        "lambda": mean,
        "absent": absent,
        "next.catch": (1 - absent) * mean,
        "next.positive": mean / -np.expm1(-mean),
        "chance.of.none": mass(0),
    }
    assert_means(fit, sum(np.log(mass(k)) for k in data["catch"]) - 0.1 * mean, expected)
