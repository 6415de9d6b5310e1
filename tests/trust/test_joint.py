"""Each kernel and each rule must keep the joint distribution, or the posterior."""

from collections import Counter

import numpy as np
import pytest
from scipy import special, stats
from trust import agreement
from trust.reference import Reference

from ppl import Model
from ppl.plan import RULES, Choices

FIXED = {"Q": [[2, 0.5], [0.5, 1]], "a": [1, 2, 1.5], "x": [-1, 0.2, 0.7, 1], "g": [1, 1, 2, 3]}
EACH = "for (i in 1:4) {{ {} }}".format
SPREAD = "m ~ dnorm(0, 1) t ~ dgamma(3, 3) "
GROUPS = SPREAD + "for (k in 1:3) { b[k] ~ dnorm(m, t) } "
NORMAL = SPREAD + EACH("y[i] ~ dnorm(m * x[i], t)")
SCALED = EACH("y[i] ~ dnorm(0, pow(s, -2))")
VECTOR = "P[1:2, 1:2] ~ dwish(Q[, ], 5) m[1:2] ~ dmnorm(x[1:2], Q[, ]) y[1:2] ~ dmnorm(m[], P[, ])"
LABELS = "p[1:3] ~ ddirch(a[]) " + EACH("z[i] ~ dcat(p[]) y[i] ~ dnorm(a[z[i]], 4)")
BOUNDED = "s ~ dgamma(3, 3) u ~ dunif(-s, 1) p ~ dbeta(2, 2) y ~ dnorm(u, s + p) T(0, )"
SERIES = "r ~ dunif(0, 1) t ~ dgamma(4, 2) h[1] ~ dnorm(0, 1) "
SERIES += "for (i in 2:4) { h[i] ~ dnorm(r * h[i - 1], t) } "
COUNTS = SERIES + EACH("y[i] ~ dpois(exp(h[i]))")
STEPS = SPREAD + "h[1] ~ dnorm(0, 1) "
STEPS += "for (i in 2:4) { h[i] <- m * h[i - 1] + e[i] / sqrt(t) e[i] ~ dnorm(0, 2) } "
SURVIVAL = "s ~ dbeta(3, 2) p ~ dbeta(2, 2) z[1] ~ dbern(s) " + EACH("y[i] ~ dbern(z[i] * p)")
SURVIVAL += "for (i in 2:4) { z[i] ~ dbern(z[i - 1] * s) }"
NETWORK = "s ~ dbeta(2, 2) u ~ dbern(s) w ~ dcat(a[]) z ~ dbern(s / (u + w)) "
NETWORK += EACH("y[i] ~ dnorm(u * x[i] + z * w, 1)")
SWITCHED = SPREAD + "for (k in 1:2) { z[k] ~ dbern(0.4) b[k] ~ dnorm(0.5, t) } "
SWITCHED += EACH("e[i] <- m + z[1] * b[1] * x[i] + (g[i] - 2) * b[2] * z[2]")
FLOCK = "r ~ dgamma(4, 2) n[1] ~ dpois(3) for (i in 2:4) { n[i] ~ dpois(r + n[i - 1] / 2) } "
FLOCK += EACH("y[i] ~ dbin(r / (1 + r), n[i])")
RECRUITS = "r ~ dgamma(4, 2) s[1] ~ dpois(1) "
RECRUITS += "for (i in 2:4) { s[i] ~ dpois((s[i - 1] + e[i - 1]) / 2) } "
RECRUITS += EACH("e[i] ~ dpois(r) y[i] ~ dbin(0.7, s[i] + e[i])")
EXPANDED = GROUPS + "c ~ dnorm(0.5, 2) " + EACH("y[i] ~ dpois(exp(c * b[g[i]]))")
UNSUMMED = {"without": frozenset({"sum-out"})}
UNGROUPED = {"without": frozenset({"gaussian-groups"})}
REALS, WHOLES = [0.8, 1.9, 1.1, 0.2], [0, 3, 1, 4]

#: A model with no data, the method that it must use, and the options that make it do so.
KERNELS = {
    "normal": (NORMAL, "conjugate normal", {"without": "gaussian-block"}),
    "gamma": ("r ~ dgamma(3, 2) T(0.5, 2) " + EACH("y[i] ~ dpois(r)"), "conjugate gamma", {}),
    "beta": ("p ~ dbeta(2, 3) z ~ dbern(0.6) y ~ dbin(z * p, 3)", "conjugate beta", {}),
    "truncated normal": ("m ~ dnorm(1, 1) T(-1, 0.5) y ~ dnorm(m, 2)", "conjugate normal", {}),
    "Dirichlet and enumeration": (LABELS, "conjugate Dirichlet", {}),
    "Wishart and Gaussian block": (VECTOR, "conjugate Wishart", {}),
    "power of gamma": ("s ~ dunif(0.5, 2) " + SCALED, "power of gamma", {}),
    "statistics": ("s ~ dexp(1) T(0.3, ) " + SCALED, "sufficient", {}),
    "slice": (BOUNDED, "slice sampling", {"sampler": "floor"}),
    "slice on pairs": (LABELS, "pairs of cells", {"sampler": "floor"}),
    "Metropolis": (BOUNDED, "Metropolis", {"sampler": "metropolis"}),
    "block Metropolis": (VECTOR, "block Metropolis", {"sampler": "metropolis"}),
    "elimination": (NETWORK, "elimination", {"sampler": "auto", "without": "sum-out"}),
    "selection": (
        SWITCHED + EACH("y[i] ~ dbern(ilogit(e[i]))"),
        "b integrated out",
        {"sampler": "auto", "without": "sum-out"},
    ),
    "NUTS": (BOUNDED, "NUTS", {"sampler": "nuts"}),
    "NUTS on a simplex": (LABELS, "NUTS", {"sampler": "nuts"}),
    "NUTS on a matrix": (VECTOR, "NUTS", {"sampler": "nuts"}),
    "EIS": (SERIES + EACH("y[i] ~ dbern(ilogit(h[i]))"), "EIS", {"sampler": "eis-hmc"}),
}

#: For each rule: models whose plan it changes, their observations, and any options.
USES = [
    ("forward", SPREAD + "y ~ dnorm(m, t) new ~ dlogis(m, t) T(0, )", {"y": 1.5}, {}),
    (
        "censored",
        SPREAD + EACH("u[i] ~ dnorm(m, t) y[i] ~ dinterval(u[i], x[i])"),
        {"y": [0, 1, 1, 0]},
        {},
    ),
    ("conjugate", GROUPS + EACH("y[i] ~ dnorm(b[g[i]], 1)"), {"y": REALS}, {}),
    (
        "gaussian-block",
        SPREAD + "b ~ dnorm(1, 2) " + EACH("y[i] ~ dnorm(m + b * x[i], t)"),
        {"y": REALS},
        {},
    ),
    (
        "composition",
        "t ~ dgamma(3, 3) m ~ dnorm(0, 2 * t) " + EACH("y[i] ~ dnorm(m, t)"),
        {"y": REALS},
        {},
    ),
    ("enumerate", LABELS, {"y": REALS}, {"sampler": "gibbs"}),
    ("nuts", SPREAD + EACH("y[i] ~ dt(m, t, 4)"), {"y": REALS}, {}),
    ("interweave", GROUPS + EACH("y[i] ~ dnorm(b[g[i]], 0.1)"), {"y": REALS}, UNGROUPED),
    (
        "shift",
        GROUPS + "c ~ dnorm(1, 1) " + EACH("y[i] ~ dnorm(c + b[g[i]], 2)"),
        {"y": REALS},
        UNGROUPED,
    ),
    (
        "shift",
        GROUPS + "c ~ dnorm(1, 1) " + EACH("y[i] ~ dnorm(c + x[i] * sqrt(t) + b[g[i]], 2)"),
        {"y": REALS},
        {"without": frozenset({"gaussian-groups", "nuts"})},
    ),
    ("sums", SPREAD + EACH("y[i] ~ dnorm(m * x[i], t * g[1])"), {"y": REALS}, {}),
    ("forced", SURVIVAL, {"y": [0, 1, 0, 0]}, {}),
    ("sum-out", LABELS, {"y": REALS}, {}),
    ("sum-out", SURVIVAL, {"y": [0, 0, 0, 0]}, {"sampler": "nuts"}),
    ("sum-out", NETWORK, {"y": REALS}, {}),
    ("eliminate", NETWORK, {"y": REALS}, UNSUMMED),
    ("eliminate", SURVIVAL, {"y": [0, 1, 0, 0]}, UNSUMMED),
    ("select", SWITCHED + EACH("y[i] ~ dnorm(e[i], 2)"), {"y": REALS}, UNSUMMED),
    ("select", SWITCHED + EACH("y[i] ~ dpois(exp(e[i]))"), {"y": WHOLES}, UNSUMMED),
    ("walk", FLOCK, {"y": WHOLES}, {}),
    ("trade", RECRUITS, {"y": [1, 3, 1, 2]}, {}),
    ("merge", SPREAD + EACH("y[i] ~ dlogis(m, t)"), {"y": [1, 2, 1, 1]}, {}),
    ("noncentre", GROUPS + EACH("y[i] ~ dt(b[g[i]], 1, 4)"), {"y": REALS}, {"sampler": "nuts"}),
    (
        "collapse",
        SPREAD + "b ~ dnorm(1, 1) k ~ dcat(a[]) " + EACH("y[i] ~ dnorm(m + b * step(i - k), t)"),
        {"y": REALS},
        {},
    ),
    ("gaussian-groups", GROUPS + EACH("y[i] ~ dnorm(b[g[i]] * x[i], 2)"), {"y": REALS}, {}),
    ("field", GROUPS + EACH("y[i] ~ dpois(exp(b[g[i]] + x[i]))"), {"y": WHOLES}, {}),
    ("recentre", STEPS + EACH("y[i] ~ dpois(exp(h[i]))"), {"y": WHOLES}, {}),
    ("shear", EXPANDED, {"y": WHOLES}, {}),
    ("shear", EXPANDED, {"y": WHOLES}, {"sampler": "nuts"}),
    (
        "sparse",
        GROUPS + EACH("y[i] ~ dnorm(inprod(Z[i, ], b[]), 2)"),
        {"y": REALS, "Z": [[1, 0, 0], [0, 0, 0], [0, -1, 2], [0, 0, 1]]},
        {},
    ),
    ("eis", COUNTS, {"y": WHOLES}, {}),
    ("eis", COUNTS, {"y": WHOLES}, {"eis_draws": 3}),
    ("eis", COUNTS, {"y": WHOLES}, {"eis_regressions": 1}),
]


def check(statements, data, options):
    text, data = f"model {{ {statements} }}", FIXED | data
    agreement.check(text, data, Reference(text, data), [options])


def plan(statements, data, options):
    return Model(f"model {{ {statements} }}").explain(FIXED | data, **options)


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_keeps_the_joint_distribution(name):
    statements, method, options = KERNELS[name]
    without = ["forward", "censored", "composition", options.get("without", "")]
    options = {"sampler": "gibbs"} | options | {"without": without}
    assert method in plan(statements, {}, options)
    check(statements, {}, options)


@pytest.mark.parametrize("use", USES, ids=lambda use: "-".join([use[0], *use[3]]))
def test_a_rule_keeps_the_posterior(use, eager_rules):
    rule, statements, data, options = use
    plain = {
        "sampler": options.get("sampler", "auto"),
        "without": [rule, *options.get("without", ())],
    }
    assert plan(statements, data, options) != plan(statements, data, plain)
    check(statements, data, options)
    agreement.check_gradients(f"model {{ {statements} }}", FIXED | data, Choices(**options))


def test_every_rule_is_tested():
    assert {rule for rule, *_ in USES} | {"quadrature"} == set(RULES)


def test_quadrature_keeps_the_posterior():
    """Its effects are too many for importance sampling, so the standard is a fine grid."""
    model = Model("""model { m ~ dnorm(0, 1) s ~ dunif(0.3, 1.5) for (i in 1:120) {
      b[i] ~ dnorm(m + x[i], pow(s, -2)) y[i] ~ dbin(ilogit(b[i]), 3) } }""")
    data = {"y": np.tile([0, 1, 1, 2, 3, 3, 2, 0, 3, 2], 12), "x": np.tile([0, 0, 1], 40)}
    assert "quadrature" in model.explain(data, monitor="m,s")
    m, s, z = np.ogrid[-1.5:1.5:60j, 0.31:1.49:60j, -7:7:71j]
    log_density = stats.norm.logpdf(m[..., 0])
    for (y, x), count in Counter(zip(*data.values(), strict=True)).items():
        chances = stats.binom.pmf(y, 3, special.expit(m + x + s * z))
        log_density = log_density + count * np.log(chances @ stats.norm.pdf(z.ravel()))
    weights, fit = special.softmax(log_density), model.sample(data, monitor="m,s", seed=1, ess=8000)
    for name, grid in (("m", m[..., 0]), ("s", s[..., 0])):
        mean = (weights * grid).sum()
        scores = (fit[name] - mean) / np.sqrt((weights * (grid - mean) ** 2).sum())
        np.testing.assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.04)


def test_eis_is_exact_for_a_gaussian_series():
    """Then u is standard normal whatever the data are, so its slope is -u."""
    text = f"model {{ {SERIES} {EACH('y[i] ~ dnorm(h[i], 3)')} }}"
    (density,) = agreement.free_densities(text, {"y": REALS}, Choices("eis-hmc"))
    q = density.enter()
    np.testing.assert_allclose(density(q)[1][-4:], -q[-4:], atol=1e-8)


@pytest.mark.parametrize("sampler", ["floor", "metropolis"])
@pytest.mark.parametrize("statements", [BOUNDED, VECTOR], ids=["scalars", "arrays"])
def test_after_warmup_a_draw_depends_only_on_the_state_before(statements, sampler):
    choices = Choices(sampler, frozenset({"forward", "censored"}))
    plan, chain = agreement.started(f"model {{ {statements} }}", FIXED, choices)
    chain.open_window(100)
    agreement.advance(chain, 100)
    chain.close_window(last=True)
    target, start, seed = plan.target, chain.memory.copy(), chain.rng.bit_generator.state
    cells = target.blanket(np.concatenate([update.cells for update in plan.updates])).cells
    agreement.advance(chain, 50)
    first = chain.memory[cells]
    chain.memory[cells], chain.rng.bit_generator.state = start[cells], seed
    agreement.advance(chain, 50)
    np.testing.assert_array_equal(chain.memory[cells], first)
