"""A row for each distribution of stdlib/: its arguments, and the same law from elsewhere."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats


class Table:
    """A discrete law, with each tail added up from its own end."""

    def __init__(self, values, log_weights):
        self.values = np.asarray(values, float)
        self.logs = log_weights - special.logsumexp(log_weights)
        masses = np.exp(self.logs)
        self.below = np.append(0, masses.cumsum())
        self.above = np.append(masses[::-1].cumsum()[::-1], 0)

    def logpdf(self, x):
        return self.logs[np.searchsorted(self.values, x)]

    def cdf(self, x):
        return self.below[np.searchsorted(self.values, x, "right")]

    def sf(self, x):
        return self.above[np.searchsorted(self.values, x, "right")]

    def ppf(self, p):
        return self.values[np.searchsorted(self.below[1:], p)]

    def isf(self, q):
        return self.values[np.searchsorted(-self.above[1:], -np.asarray(q))]


def counts(law, last, first=0):
    values = np.arange(first, last + 1)
    return Table(values, law.logpmf(values))


def categories(weights, first=1):
    with np.errstate(divide="ignore"):
        return Table(first + np.arange(len(weights)), np.log(weights))


def ordered(law, location, cuts):
    edges = np.array([-np.inf, *cuts, np.inf]) - location
    left, right = np.diff(law.cdf(edges)), -np.diff(law.sf(edges))
    return categories(np.where(edges[1:] <= 0, left, right))


def fisher(size1, size2, drawn, odds):
    k = np.arange(max(0, drawn - size2), min(size1, drawn) + 1)
    return Table(k, stats.hypergeom(size1 + size2, size1, drawn).logpmf(k) + k * np.log(odds))


class Mixture:
    def __init__(self, means, precisions, weights):
        self.parts = stats.norm(means, np.power(precisions, -0.5))
        self.weights = np.divide(weights, sum(weights))

    def logpdf(self, x):
        return special.logsumexp(self.parts.logpdf(x[:, None]), axis=1, b=self.weights)

    def cdf(self, x):
        return self.parts.cdf(np.asarray(x)[..., None]) @ self.weights

    def sf(self, x):
        return self.parts.sf(np.asarray(x)[..., None]) @ self.weights

    def ppf(self, ps):
        return [optimize.brentq(lambda x, p=p: self.cdf(x) - p, -1e4, 1e4) for p in ps]

    def isf(self, qs):
        return [optimize.brentq(lambda x, q=q: self.sf(x) - q, -1e4, 1e4) for q in qs]


#: Name, the reference as a function of the arguments, and ordinary then extreme arguments.
SCALAR = [
    ("dnorm", lambda m, t: stats.norm(m, t**-0.5), [(1, 4), (-1e3, 1e-12), (0, 1e12)]),
    ("dlnorm", lambda m, t: stats.lognorm(t**-0.5, 0, np.exp(m)), [(1, 4), (-30, 0.01)]),
    ("dt", lambda m, t, k: stats.t(k, m, t**-0.5), [(1, 4, 3), (0, 1e-6, 0.5), (0, 1, 1e7)]),
    ("dnt", lambda m, t, k: stats.nct(k, m * t**0.5, 0, t**-0.5), [(0.5, 4, 5), (-1, 0.1, 1)]),
    ("dlogis", lambda m, t: stats.logistic(m, 1 / t), [(1, 4), (-1e3, 1e-6)]),
    ("ddexp", lambda m, t: stats.laplace(m, 1 / t), [(1, 4), (0, 1e9)]),
    ("dunif", lambda a, b: stats.uniform(a, b - a), [(-1, 3), (0, 1e-9)]),
    ("dbeta", stats.beta, [(2, 3), (0.1, 0.9), (1e5, 3e5), (0.5, 1e4)]),
    ("dexp", lambda r: stats.expon(0, 1 / r), [(2,), (1e-9,), (1e9,)]),
    ("dgamma", lambda a, r: stats.gamma(a, 0, 1 / r), [(3, 2), (0.05, 1e-3), (1e5, 1e3)]),
    ("dgen.gamma", lambda a, r, b: stats.gengamma(a, b, 0, 1 / r), [(3, 2, 1.5), (0.2, 1e4, 9)]),
    (
        "dweib",
        lambda v, r: stats.weibull_min(v, 0, r ** (-1 / v)),
        [(2, 3), (0.2, 1e5), (40, 1e-9)],
    ),
    ("dpar", lambda a, c: stats.pareto(a, 0, c), [(3, 2), (0.2, 1e-6)]),
    ("dchisqr", stats.chi2, [(3,), (0.2,), (1e5,)]),
    ("dnchisqr", stats.ncx2, [(3, 2), (0.5, 300), (4, 0)]),
    ("df", stats.f, [(3, 7), (0.5, 0.7), (2e4, 1e4)]),
    ("df", lambda k, m, mu, t: stats.f(k, m, mu, t**-0.5), [(3, 7, -1, 4), (1, 1, 0, 1e-8)]),
    ("dgev", lambda m, s, e: stats.genextreme(-e, m, s), [(1, 2, e) for e in (0.3, -0.4, 0, 1e-9)]),
    ("dgpar", lambda m, s, e: stats.genpareto(e, m, s), [(0, 2, e) for e in (0.3, -0.2, 0, 1e-9)]),
    ("dscaled.gamma", lambda s, k: stats.f(k, 1, 0, s**-2), [(2.0, 3), (1e4, 1)]),
    ("dnormmix", Mixture, [([0, 2], [1, 4], [1, 3]), ([-50, 0, 9], [1e4, 1, 0.01], [1e-6, 1, 0])]),
    ("dbern", lambda p: categories([1 - p, p], 0), [(0.3,), (1e-20,), (0,), (1,)]),
    (
        "dbin",
        lambda p, n: counts(stats.binom(n, p), n),
        [(0.3, 9), (1e-4, 50_000), (1, 4), (0.5, 0)],
    ),
    ("dcat", categories, [([1, 3, 2],), ([1e-40, 0, 1, 1e-20],)]),
    ("dpois", lambda m: counts(stats.poisson(m), 2 * m + 99), [(3,), (1e-9,), (30_000,), (0,)]),
    (
        "dnegbin",
        lambda p, r: counts(stats.nbinom(r, p), 30_000),
        [(0.4, 2.5), (0.01, 0.05), (0.999, 1e5)],
    ),
    ("dgeom0", lambda p: counts(stats.nbinom(1, p), 200_000), [(0.3,), (1e-3,), (1,)]),
    ("dgeom1", lambda p: counts(stats.geom(p), 200_000, 1), [(0.3,), (1e-3,), (1 - 1e-9,)]),
    (
        "dbetabin",
        lambda a, b, n: counts(stats.betabinom(n, a, b), n),
        [(2, 3, 9), (0.01, 0.02, 50), (900, 300, 500)],
    ),
    ("dhyper", fisher, [(5, 7, 8, 1), (6, 4, 5, 2.5), (300, 200, 250, 1e-3)]),
    (
        "dordered.logit",
        lambda *a: ordered(stats.logistic, *a),
        [(0.5, [-1, 0, 2]), (45, [0, 1, 99])],
    ),
    ("dordered.probit", lambda *a: ordered(stats.norm, *a), [(0.5, [-1, 0, 2]), (-9, [-18, 0, 1])]),
    ("dpick", lambda p, a, b: Table([b, a], np.log([1 - p, p])), [(0.3, 2.5, -1), (1e-20, 1, 0)]),
]


@dataclass
class Joint:
    logpdf: Callable
    rvs: Callable  # (size, random_state); for an improper law, any points of its support


def joint(law):
    return Joint(getattr(law, "logpdf", None) or law.logpmf, law.rvs)


def normal(mean, covariance):
    return joint(stats.multivariate_normal(mean, covariance))


def dirichlet(shapes):
    live = np.flatnonzero(shapes)
    law, place = stats.dirichlet(np.take(shapes, live)), np.eye(len(shapes))[live]
    return Joint(lambda x: law.logpdf(x[live]), lambda **how: law.rvs(**how) @ place)


def subset(weights, size):
    sets = np.array([s for s in itertools.product((0, 1), repeat=len(weights)) if sum(s) == size])
    masses = np.power(weights, sets).prod(axis=1)
    return Joint(
        lambda x: np.log(np.power(weights, x).prod() / masses.sum()),
        lambda size, random_state: random_state.choice(sets, size, p=masses / masses.sum()),
    )


def centred(cells):
    return cells - cells.mean(axis=1, keepdims=True)


def walk(precision, positions):
    step = stats.norm(0, precision**-0.5)
    return Joint(
        lambda x: step.logpdf(np.diff(x)).sum(),
        lambda size, **how: centred(step.rvs((size, len(positions)), **how).cumsum(axis=1)),
    )


def scaled_wishart(scales, degrees):
    """For two rows: a Wishart whose rate is 2 k diag(a), with each a[i] from a gamma."""
    mixing, freedom = stats.gamma(0.5, 0, np.square(scales)), degrees + 1
    standard, step = stats.wishart(freedom, np.eye(2)), 0.1

    def logpdf(x):
        a = np.exp(np.arange(-40, 25, step))[:, None]
        rate = 2 * degrees * a
        tilt = freedom / 2 * np.log(rate) - (rate - 1) * np.diag(x) / 2
        integrals = special.logsumexp(tilt + mixing.logpdf(a) + np.log(a * step), axis=0)
        return standard.logpdf(x) + integrals.sum()

    def rvs(size, **how):
        root = (2 * degrees * mixing.rvs((size, 2), **how)) ** -0.5
        return standard.rvs(size, **how) * root[:, :, None] * root[:, None, :]

    return Joint(logpdf, rvs)


def spatial(mean, east, north, precision, decay, power):
    distances = np.hypot(np.subtract.outer(east, east), np.subtract.outer(north, north))
    return normal(mean, np.exp(-((decay * distances) ** power)) / precision)


ADJ, NUM = [2, 1, 3, 2, 4, 3], [1, 2, 2, 1]  # four areas in a line
WEIGHTS, SHARES, M = [1, 1, 2, 2, 3, 3], [1, 0.5, 0.5, 0.5, 0.5, 1], [1, 0.5, 0.5, 1]
MEANS = [1, 0, -1, 2]


def intrinsic(energy, power):
    return lambda adj, weights, num, tau: Joint(
        lambda x: 3 * power * np.log(tau) - tau * energy(np.diff(x)) @ weights[::2],
        lambda size, random_state: centred(random_state.normal(size=(size, 4))),
    )


def proper(mean, shares, adj, num, variances, tau, dependence):
    links = np.zeros((4, 4))
    links[np.repeat(range(4), num), np.subtract(adj, 1)] = shares
    precision = tau * np.diag(np.reciprocal(variances)) @ (np.eye(4) - dependence * links)
    return normal(mean, np.linalg.inv((precision + precision.T) / 2))


def anywhere(log_density):
    return Joint(lambda x: log_density, stats.norm(0, 1e6).rvs)


P, NEARLY_SINGULAR = [[2, 0.6], [0.6, 1]], [[1e6, 999.9], [999.9, 1]]
inv = np.linalg.inv

JOINT = [
    (
        "dmnorm",
        lambda m, p: normal(m, np.array(inv(p))),
        [([1, -2], P), ([0, 1e4], [[1e4, 99], [99, 1]])],
    ),
    ("dmnorm.vcov", normal, [([1, -2], P), ([0, 1e4], [[1e4, 99], [99, 1]])]),
    (
        "dmt",
        lambda m, p, k: joint(stats.multivariate_t(m, inv(p), k)),
        [([1, -2], P, 4), ([0, 0], P, 0.6)],
    ),
    ("dwish", lambda r, k: joint(stats.wishart(k, inv(r))), [(P, 2.5), (NEARLY_SINGULAR, 1e4)]),
    ("dscaled.wishart", scaled_wishart, [([1, 2], 2), ([0.1, 30], 5)]),
    ("ddirch", dirichlet, [([1, 2, 3],), ([0.3, 0, 1e4, 2],)]),
    (
        "dmulti",
        lambda w, n: joint(stats.multinomial(n, np.divide(w, sum(w)))),
        [([1, 2, 3], 7), ([1e-5, 0, 1], 10**6)],
    ),
    ("dsample", subset, [([1, 2, 3, 4], 2), ([1e-3, 0, 1, 1e3, 5], 3)]),
    ("drw1", walk, [(4, [1, 2, 3, 4]), (1e-8, [0, 1])]),
    (
        "spatial.exp",
        spatial,
        [([1, 0, 2], [0, 1, 3], [0, 2, 1], t, 0.4, k) for t, k in ((2, 1), (1e-6, 2))],
    ),
    ("car.normal", intrinsic(lambda d: d**2 / 2, 0.5), [(ADJ, WEIGHTS, NUM, t) for t in (2, 1e9)]),
    ("car.l1", intrinsic(abs, 1), [(ADJ, WEIGHTS, NUM, t) for t in (2, 1e-9)]),
    ("car.proper", proper, [(MEANS, SHARES, ADJ, NUM, M, 2, g) for g in (0.6, -0.999)]),
    ("car.proper", proper, [(MEANS, [1, 0.499, 0.5, 0.5, 0.501, 1], ADJ, NUM, M, 2, 0.9)]),
    (
        "car.proper",
        lambda a, c, n, m, *rest: proper(m, c, a, n, *rest),
        [(ADJ, SHARES, NUM, MEANS, M, 2, 0.6)],
    ),
    ("dflat", lambda: anywhere(0), [()]),
    ("dloglik", anywhere, [(-3.5,), (1e300,)]),
]
