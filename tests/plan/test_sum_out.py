"""Forced and summed latents, against enumeration of the model as it is written."""

import numpy as np
import pytest
from plan.reducing import Reduced
from scipy import stats
from scipy.special import logsumexp

import ppl
from ppl.plan.coordinates import density_of
from ppl.plan.discrete import order, sums
from ppl.plan.hamiltonian import Unconstrained
from ppl.plan.rules import sum_out
from ppl.plan.transforms import transform

NA = np.nan
PRIORS = "a ~ dunif(0, 1)  b ~ dunif(0, 1)"
POINTS = {"a": 0.3, "b": 0.6}, {"a": 0.8, "b": 0.25}
SURVIVAL = """for (i in 1:N) { z[i, 1] <- 1
    for (t in 2:T) { z[i, t] ~ dbern(a * z[i, t - 1])  y[i, t] ~ dbern(b * z[i, t]) } }"""
HISTORIES = {"N": 4, "T": 4, "y": [[1, 0, 0, 0], [1, 0, 1, 0], [1, 0, 0, 0], [1, 1, NA, 0]]}
MODELS = {
    "occupancy": (
        """for (i in 1:5) { z[i] ~ dbern(a)
            for (j in 1:2) { y[i, j] ~ dbern(z[i] * ilogit(b * x[i, j])) } }""",
        {"y": [[0, 0], [0, 1], [0, NA], [0, 0], [0, 0]], "x": np.arange(10).reshape(5, 2) % 4 - 1},
    ),
    "visits with covariates": (
        """for (i in 1:3) { z[i] ~ dbern(a)
            for (j in 1:3) { y[i, j] ~ dbern(z[i] * ilogit(b * x[i, j])) } }""",
        {"y": np.zeros((3, 3)), "x": np.arange(9).reshape(3, 3) - 4},
    ),
    "logits at zero": (
        """for (i in 1:4) { z[i] ~ dbern(ilogit((a - 0.5) * i))
            for (j in 1:2) { y[i, j] ~ dbern(z[i] * ilogit((b - 0.5) * (i + j))) } }""",
        {"y": np.zeros((4, 2))},
    ),
    "invalid logit at one value": (
        """for (i in 1:3) { z[i] ~ dbern(ilogit(b * i))
            y[i] ~ dbern(ilogit(sqrt(i - 4 * a * z[i]))) }""",
        {"y": [1, 1, 1]},
    ),
    "tied values": (
        """for (i in 1:3) { z[i] ~ dcat(c(1, 1, 1))
            y[i] ~ dnorm(ifelse(z[i] == 2, b, a * (z[i] - 2)), 1) }""",
        {"y": [0, 1, -2]},
    ),
    "mixture": (
        """m[1] <- a  m[2] <- -b  m[3] <- 2
        for (i in 1:4) { z[i] ~ dcat(c(1, a, 2))  y[i] ~ dnorm(m[z[i]], 1) }""",
        {"y": [0.1, -1, 60, 0.1]},
    ),
    "many values": (
        "for (i in 1:3) { z[i] ~ dbin(a, n[i])  y[i] ~ dbin(b, z[i]) }",
        {"n": [9, 3, 8], "y": [1, 2, 0]},
    ),
    "invalid at one value": (
        "for (i in 1:3) { z[i] ~ dbern(b)  y[i] ~ dpois(1 - 2 * a * z[i]) }",
        {"y": [0, 1, 2]},
    ),
    "survival": (SURVIVAL, HISTORIES),
    "multistate": (
        """for (i in 1:2) { for (t in 1:3) {
            move[1, i, t, 1:3] <- c(a * b, a * (1 - b), 1 - a)
            move[2, i, t, 1] <- b  move[2, i, t, 2] <- 1  move[2, i, t, 3] <- a
            move[3, i, t, 1:3] <- c(0, 0, 1) }
          z[i, 1] <- i
          for (t in 2:4) { z[i, t] ~ dcat(move[z[i, t - 1], i, t - 1, ])
            y[i, t] ~ dbern(b * (z[i, t] < 3) / z[i, t]) } }""",
        {"y": [[NA, 0, 1, 0], [NA, 0, 0, 0]]},
    ),
    "tree": (
        """for (k in 1:2) { w[k] ~ dbern(a)
            for (i in 1:3) { z[k, i] ~ dbern(0.1 + w[k] * b * 0.8)
                y[k, i] ~ dpois(1 + z[k, i]) } }""",
        {"y": [[0, 3, 0], [3, 0, 1]]},
    ),
    "network": (
        """for (i in 1:3) { u[i] ~ dbern(a)  w[i] ~ dcat(c(1, 2 * u[i], b))  z[i] ~ dbern(b / w[i])
            y[i] ~ dpois(u[i] * z[i] + a * (w[i] - 1)) }""",
        {"y": [1, 0, 1]},
    ),
    "second order": (
        """z[1] ~ dbern(a)  z[2] ~ dbern(b)
        for (t in 3:7) { z[t] ~ dbern(a * z[t - 1] + (1 - a) * b * z[t - 2])
            y[t] ~ dpois(1 + z[t]) }""",
        {"y": [NA, NA, 0, 2, 0, 0, 3]},
    ),
    "ring": (
        """for (i in 1:6) { z[i] ~ dbern(a)  y[i] ~ dnorm(z[i] - b * z[next[i]], 2) }""",
        {"next": [2, 3, 4, 5, 6, 1], "y": [1, 0, 1, 0, -1, 0.5]},
    ),
    "like terms in unlike places": (
        """for (i in 1:2) { for (k in 1:4) { z[i, k] ~ dbern(a) }
            y[i] ~ dnorm(z[i, 1] + 2 * z[i, 2] - z[i, 3], b)
            x[i] ~ dnorm(z[i, 4] + 3 * z[i, i] * z[i, 3], 1) }""",
        {"y": [1, 1], "x": [2, 2]},
    ),
    "chain of many values": (
        """z[1] ~ dbin(a, 7)
        for (t in 2:3) { z[t] ~ dbin(a * z[t - 1] / 7, 7) }
        for (t in 1:3) { y[t] ~ dpois(b + z[t]) }""",
        {"y": [4, 1, 2]},
    ),
}


@pytest.fixture
def however_few(monkeypatch):
    for name in ("LEAST_LATENTS", "LEAST_BESIDE_ONE", "LATENTS_EACH", "LABELS_EACH"):
        monkeypatch.setattr(sum_out, name, 0)
    monkeypatch.setattr(sum_out, "_check_labels", lambda *_: None)


def assert_matches_enumeration(text, data):
    plain, summed = Reduced(PRIORS + text, data, "gibbs"), Reduced(PRIORS + text, data)
    assert "sum-out" in summed.rules and not summed.discrete.size
    (one, _, _), (other, states, probabilities) = map(plain.enumerated, POINTS)
    gain = summed.log_density(POINTS[1]) - summed.log_density(POINTS[0])
    assert gain == pytest.approx(other - one, abs=1e-9)
    draws = summed.drawn_back(POINTS[1], plain.discrete, 4000)
    products, expected = (np.einsum("ri,rj->rij", x + 1, x + 1) for x in (draws, states))
    mean = np.tensordot(probabilities, expected, 1)
    variance = np.tensordot(probabilities, (expected - mean) ** 2, 1)
    assert (np.abs(products.mean(axis=0) - mean) <= 4.5 * np.sqrt(variance / 4000) + 1e-9).all()


@pytest.mark.parametrize("name", MODELS)
def test_the_density_and_the_draws_match_enumeration(name, however_few):
    assert_matches_enumeration(*MODELS[name])


@pytest.mark.parametrize(("limit", "value"), [("WIDE_LEVEL", 0), ("MOST_LEVELS", 1)])
def test_each_layout_of_a_chain_matches_enumeration(limit, value, however_few, monkeypatch):
    monkeypatch.setattr(sums, limit, value)
    monkeypatch.setattr(order, limit, value, raising=False)
    assert_matches_enumeration(SURVIVAL, HISTORIES)
    assert_matches_enumeration(*MODELS["second order"])


@pytest.mark.parametrize(
    "name",
    [
        "survival",
        "many values",
        "visits with covariates",
        "tied values",
        "logits at zero",
        "network",
        "second order",
    ],
)
def test_the_gradient_matches_differences(name, however_few):
    target = Reduced(PRIORS + MODELS[name][0], MODELS[name][1]).target
    density = density_of(target, [transform(target, latent) for latent in target.latents], True)
    objective = Unconstrained(density, target.memory.initial(), np.random.default_rng(1))
    for q in np.array([[0.3, -0.4], [0, 0]]):
        steps = 1e-6 * np.eye(2)
        differences = [(objective(q + h)[0] - objective(q - h)[0]) / 2e-6 for h in steps]
        assert objective(q)[1] == pytest.approx(differences, rel=1e-6, abs=1e-8)


def test_a_long_hidden_markov_chain_matches_the_forward_algorithm():
    y = np.random.default_rng(1).normal(size=300) * 3
    text = """z[1] ~ dbern(0.5)  for (t in 2:300) { z[t] ~ dbern(ifelse(z[t - 1], a, b)) }
        for (t in 1:300) { y[t] ~ dnorm(2 * z[t], 1) }"""

    def forward(a, b):
        logs = stats.norm.logpdf(y[0], [0, 2])
        for value in y[1:]:
            logs = logsumexp(logs[:, None] + np.log([[1 - b, b], [1 - a, a]]), axis=0)
            logs += stats.norm.logpdf(value, [0, 2])
        return logsumexp(logs)

    summed = Reduced(PRIORS + text, {"y": y})
    gain = summed.log_density(POINTS[1]) - summed.log_density(POINTS[0])
    assert gain == pytest.approx(forward(**POINTS[1]) - forward(**POINTS[0]), abs=1e-8)


def test_an_animal_seen_later_was_alive():
    forced = Reduced(PRIORS + SURVIVAL, HISTORIES, without=["sum-out"])
    is_known = forced.memory.known[forced.cells("z")].reshape(4, 4)
    assert is_known.tolist() == [[1, 0, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 0]]
    plain = Reduced(PRIORS + SURVIVAL, HISTORIES, "gibbs")
    one, other = (np.diff([model.enumerated(p)[0] for p in POINTS]) for model in (forced, plain))
    assert one == pytest.approx(other)


def test_repeated_histories_add_no_work():
    def rows(repeats):
        data = {"N": 4 * repeats, "T": 4, "y": np.tile(HISTORIES["y"], (repeats, 1))}
        target = Reduced(PRIORS + SURVIVAL, data).target
        return sum(plate.size for plate in (*target.stored, *target.live_factors))

    assert rows(20) == rows(200) < 40


Y = np.linspace(-3, 3, 400)
LABELS = "for (i in 1:N) { z[i] ~ dcat(c(1, 1))  y[i] ~ dnorm(m[z[i]], 1) }"
NEAR_MISSES = {
    "labels may switch": LABELS + "for (k in 1:2) { m[k] ~ dnorm(0, 1) }",
    "few observations each": LABELS.replace("1:N", "1:20")
    + "for (k in 1:2) { m[k] ~ dnorm(k, 1) }",
    "reads 9 discrete unknowns": """for (i in 1:N) { z[i] ~ dbern(a) }
        for (i in 9:N) { y[i] ~ dnorm(sum(z[(i - 8):i]), 1) }""",
    "over 256 joint values": """for (i in 1:N) { z[i] ~ dbern(a) }
        for (i in 21:N) { y[i] ~ dnorm(z[i] + z[i - 1], 1)  x[i] ~ dnorm(z[i] + z[i - 20], 1) }""",
    "jumps in b": "for (i in 1:N) { z[i] ~ dbern(a)  y[i] ~ dnorm(z[i] * step(b - i / N), 1) }",
    "a parent of u": """for (i in 1:N) { z[i] ~ dbern(a)
        u[i] ~ dnorm(z[i], 1)  y[i] ~ dnorm(u[i], 1) }""",
    "has a cut": """x[1] ~ dnorm(a, 1)
        for (i in 1:N) { z[i] ~ dbern(cut(a))  y[i] ~ dnorm(z[i], 1) }""",
    "recursion": """for (i in 1:N) { z[i] ~ dbern(a)  s[i, 1] <- z[i]
        for (t in 2:5) { s[i, t] <- b * s[i, t - 1] }  y[i] ~ dnorm(s[i, 5], 1) }""",
}


@pytest.mark.parametrize("obstacle", NEAR_MISSES)
def test_a_near_miss_keeps_its_latents_and_says_why(obstacle):
    model = Reduced(PRIORS + NEAR_MISSES[obstacle], {"N": 400, "y": Y, "x": Y})
    assert "sum-out" not in model.rules and obstacle in model.obstacles


def test_components_that_their_priors_tell_apart_are_summed_out():
    text = LABELS + "for (k in 1:2) { m[k] ~ dnorm(k, 1) }"
    assert "sum-out" in Reduced(text, {"N": 400, "y": Y}).rules


@pytest.mark.parametrize("sampler", ["gibbs", "metropolis", "floor"])
def test_the_plain_samplers_keep_every_latent(sampler):
    data = {"N": 40, "T": 4, "y": np.tile(HISTORIES["y"], (10, 1))}
    model = Reduced(PRIORS + SURVIVAL, data, sampler)
    assert np.isin(model.discrete, model.cells("z")).sum() == 120 and not model.target.notes


def test_a_run_draws_back_what_it_monitors():
    """The number of occupied sites, and a prediction from it, under the exact posterior."""
    y = np.repeat([0, 1, 2, 3], [24, 7, 6, 3])
    text = (
        "for (i in 1:40) { z[i] ~ dbern(a)  y[i] ~ dbin(b * z[i], 3) }  n <- sum(z)  new ~ dpois(n)"
    )
    model = ppl.Model(f"model {{ {PRIORS} {text} }}")
    assert "summed out" in model.explain({"y": y})
    summary = model.sample({"y": y}, monitor="a, n, new", seed=1, cores=1).summary()
    a, b = np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2)
    unseen = a * (1 - b) ** 3
    weights = (unseen + 1 - a) ** 24 * a**16 * b**28 * (1 - b) ** 20
    n = 16 + 24 * unseen / (unseen + 1 - a)
    for name, value in (("a", a), ("n", n), ("new", n)):
        row = summary[name]
        assert abs(row["mean"] - np.average(value, weights=weights)) < 4.5 * row["mcse"]


COUNTS = "for (i in 1:60) { n[i] ~ dpois(10 * a)  for (j in 1:4) { y[i, j] ~ dbin(b, n[i]) } }"


def test_unbounded_counts_are_summed_to_within_rounding():
    rng, n = np.random.default_rng(1), np.arange(400)
    y = rng.binomial(rng.poisson(4, (60, 1)), 0.6, (60, 4))

    def joint(a, b):
        return stats.poisson.pmf(n, 10 * a) * stats.binom.pmf(y[..., None], n, b).prod(axis=1)

    summed, exact = Reduced(PRIORS + COUNTS, {"y": y}), [joint(**p).sum(axis=1) for p in POINTS]
    gain = summed.log_density(POINTS[1]) - summed.log_density(POINTS[0])
    assert gain == pytest.approx(np.log(exact[1] / exact[0]).sum(), abs=1e-6)
    means = joint(**POINTS[0]) @ n / exact[0]
    errors = np.sqrt((joint(**POINTS[0]) @ n**2 / exact[0] - means**2) / 1000)
    draws = summed.drawn_back(POINTS[0], summed.cells("n"), 1000)
    assert (np.abs(draws.mean(axis=0) - means) < 4.5 * errors).all()


def test_counts_that_the_data_do_not_bound_stay_in_the_chain():
    y = np.random.default_rng(1).poisson(3, (60, 4))
    model = Reduced(PRIORS + COUNTS.replace("10 * a", "1000 * a"), {"y": y})
    assert "sum-out" not in model.rules and "points do not give" in model.obstacles
