"""Procedures that draw vectors and matrices. Invalid parameters give NaN."""

import math

from ppl.jit import Floats, Ints, at, kernel
from ppl.kernels.linalg import add_multiple, fill, side, solve_upper, symmetric_cholesky, wishart
from ppl.kernels.random import (
    SMALLEST,
    random_binomial,
    standard_log_gamma,
    standard_normal,
    standard_uniform,
)


@kernel(inline=True)
def is_count(value: float) -> bool:
    return 0.0 <= value < math.inf and value % 1.0 == 0.0


@kernel
def total_weight(w: Floats, n: int) -> float:
    """The sum of the weights; NaN if it is not finite or one of them is negative."""
    total = 0.0
    for i in range(n):
        total += w[i] if w[i] >= 0.0 else math.nan
    return total if total < math.inf else math.nan


@kernel
def random_mnorm(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """mu + inverse(L') z, where the precision is L L'."""
    n, lower = sizes[0], at(x, sizes[0])
    if not symmetric_cholesky(lower, n):
        fill(y, n, math.nan)
        return
    for i in range(n):
        y[i] = standard_normal(rng)
    solve_upper(lower, n, y)
    add_multiple(y, 1.0, x, n)


@kernel
def random_mnorm_vcov(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """mu + L z, where the covariance is L L'."""
    n, lower = sizes[0], at(x, sizes[0])
    if not symmetric_cholesky(lower, n):
        fill(y, n, math.nan)
        return
    for i in range(n):
        y[i] = x[i]
    for j in range(n):
        add_multiple(at(y, j), standard_normal(rng), at(lower, j * n + j), n - j)


@kernel
def random_wishart(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    wishart(x, side(sizes[0]), x[sizes[0]], y, work, rng)


@kernel
def random_dirichlet(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """Normalised gamma draws, made in logs so that small shapes do not all underflow."""
    n = sizes[0]
    if not total_weight(x, n) > 0.0:
        fill(y, n, math.nan)
        return
    highest = -math.inf
    for i in range(n):
        y[i] = standard_log_gamma(rng, x[i]) if x[i] > 0.0 else -math.inf
        highest = max(highest, y[i])
    if highest <= -1.0 / SMALLEST:  # even the logs underflow: in this limit one cell takes all
        random_category(x, sizes, work, work, rng)
        fill(y, n, -math.inf)
        y[int(work[0]) - 1] = highest = 0.0
    total = 0.0
    for i in range(n):
        y[i] = math.exp(y[i] - highest)
        total += y[i]
    for i in range(n):
        y[i] = max(y[i] / total, SMALLEST) if x[i] > 0.0 else 0.0


@kernel
def random_multinomial(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """From the last cell down, each takes a binomial share of what is left."""
    n, left = sizes[0], x[sizes[0]]
    if not (total_weight(x, n) > 0.0 and is_count(left)):
        fill(y, n, math.nan)
        return
    total = 0.0
    for i in range(n):
        total += x[i]
        x[i] = x[i] / total if x[i] > 0.0 else 0.0
    for i in range(n - 1, -1, -1):
        y[i] = left if x[i] == 1.0 else random_binomial(rng, x[i], left)
        left -= y[i]


@kernel
def random_category(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    total = total_weight(x, sizes[0])
    y[0] = math.nan
    if total > 0.0:
        left = standard_uniform(rng) * total
        for i in range(sizes[0]):
            if x[i] > 0.0:  # so that rounding can never choose a cell of no weight
                y[0] = i + 1
                left -= x[i]
                if left <= 0.0:
                    return


@kernel
def random_walk(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """A walk whose steps have precision tau for each unit of distance, centred on 0."""
    n, tau, positions = sizes[1], x[0], at(x, 1)
    level = total = 0.0 if 0.0 < tau < math.inf else math.nan
    for i in range(n):
        if i > 0:
            gap = positions[i] - positions[i - 1]
            valid = tau > 0.0 and 0.0 < gap < math.inf
            level += standard_normal(rng) * math.sqrt(gap / tau) if valid else math.nan
        y[i] = level
        total += level
    for i in range(n):
        y[i] -= total / n
