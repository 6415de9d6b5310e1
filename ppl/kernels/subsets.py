"""Subsets of k cells, with mass in proportion to the product of their weights w.

That is the law of independent 0/1 cells with odds t w, given that k of them are 1, whatever the
tilt t. A tilt that makes k the expected count makes it a likely count. Rejection is then quick,
and its probability is computed on the plain scale with no underflow.
"""

import math

from ppl.jit import Floats, Ints, kernel
from ppl.kernels.linalg import fill
from ppl.kernels.multivariate import is_count, total_weight
from ppl.kernels.random import standard_uniform

WIDEST_LOG_TILT = 1024.0  # takes the odds of any positive double to 0 or to infinity


@kernel(inline=True)
def chance(log_odds: float) -> float:
    return 1.0 / (1.0 + math.exp(-log_odds)) if log_odds > -709.0 else 0.0


@kernel(inline=True)
def log1p_exp(a: float) -> float:
    return max(a, 0.0) + math.log1p(math.exp(-abs(a)))


@kernel
def tilt(w: Floats, n: int, k: float) -> float:
    """Overwrite w with log(t w), and return log t.

    Returns NaN if w or k is invalid, and infinity if fewer than k weights are positive.
    """
    if not (is_count(k) and total_weight(w, n) >= 0.0):
        return math.nan
    positive = 0
    for i in range(n):
        positive += w[i] > 0.0
        w[i] = math.log(w[i]) if w[i] > 0.0 else -math.inf
    if k > positive:
        return math.inf
    log_tilt, step = 0.0, WIDEST_LOG_TILT
    for _ in range(64):
        excess = -k
        for i in range(n):
            excess += chance(w[i] + log_tilt)
        if abs(excess) < 0.25:
            break
        step *= 0.5
        log_tilt -= math.copysign(step, excess)
    for i in range(n):
        w[i] += log_tilt
    return log_tilt


@kernel
def count_masses(log_odds: Floats, n: int, most: int, mass: Floats) -> None:
    """Set mass[j] to the probability of j ones, for j up to `most`."""
    fill(mass, most + 1, 0.0)
    mass[0] = 1.0
    for i in range(n):
        p, q = chance(log_odds[i]), chance(-log_odds[i])
        for j in range(min(i + 1, most), 0, -1):
            mass[j] = q * mass[j] + p * mass[j - 1]
        mass[0] *= q


@kernel
def random_subset(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n, k = sizes[0], x[sizes[0]]
    if not math.isfinite(tilt(x, n, k)):
        fill(y, n, math.nan)
        return
    for i in range(n):
        x[i] = chance(x[i])
    ones = -1.0
    while ones != k:
        ones = 0.0
        for i in range(n):
            y[i] = 1.0 if standard_uniform(rng) < x[i] else 0.0
            ones += y[i]


@kernel
def log_symmetric_sum(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """log e, where e sums the products of all subsets: P(k ones) = t^k e / prod(1 + t w)."""
    n, k = sizes[0], x[sizes[0]]
    log_tilt = tilt(x, n, k)
    if not math.isfinite(log_tilt):
        y[0] = -log_tilt
    elif k == 0.0:
        y[0] = 0.0
    else:
        count_masses(x, n, int(k), work)
        y[0] = math.log(work[int(k)]) - k * log_tilt
        for i in range(n):
            y[0] += log1p_exp(x[i])


@kernel
def log_symmetric_sum_adjoint(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """The derivative in w[i] is t q[i] P(k - 1 ones among the others) / P(k ones).

    With R for the others, P(j) = q R(j) + p R(j - 1). Solving that upwards is stable when p is
    the smaller of p and q, and downwards when q is.
    """
    n = sizes[0]
    log_tilt = tilt(x, n, x[n])
    if not math.isfinite(log_tilt):
        fill(y, n + 1, math.nan)
        return
    k, gradient = int(x[n]), x[n + 2]
    count_masses(x, n, n, work)
    fill(y, n + 1, 0.0)
    for i in range(n if k > 0 else 0):
        p, q, others = chance(x[i]), chance(-x[i]), 0.0
        if p <= q:
            for j in range(k):
                others = (work[j] - p * others) / q
        else:
            for j in range(n, k - 1, -1):
                others = (work[j] - q * others) / p
        y[i] = gradient * math.exp(log_tilt - log1p_exp(x[i])) * others / work[k]
