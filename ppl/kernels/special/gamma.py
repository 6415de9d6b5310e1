"""The log gamma function and its relatives, for arguments >= 0. A negative one gives NaN.

Each raises a small argument by SHIFT and then sums Stirling's series. loggam and digamma have no
branches or calls, so loops over them vectorise. Near their zeros the error is absolute, 1e-14.
"""

import math

from ppl.jit import kernel, select
from ppl.kernels.vector import log

HALF_LOG_2PI = 0.9189385332046728
SHIFT = 8.0


@kernel(inline=True)
def stirling_error(x: float) -> float:
    """loggam(x) - ((x - 1/2) log x - x + log(2 pi) / 2), for x >= SHIFT."""
    r = 1.0 / x
    z = r * r
    high = -1 / 1680 + z * (1 / 1188 + z * (-691 / 360360 + z * (1 / 156)))
    return r * (1 / 12 + z * (-1 / 360 + z * (1 / 1260 + z * high)))


@kernel(inline=True)
def loggam(x: float) -> float:
    """Exactly 0 at 1 and 2, so that a certain outcome has log probability 0."""
    small = x < SHIFT
    y = select(small, x + SHIFT, x)
    u = x * (x + 7.0)  # pairs the factors of x (x + 1) ... (x + 7)
    rising = select(small, (u * (u + 6.0)) * ((u + 10.0) * (u + 12.0)), 1.0)
    value = (y - 0.5) * (log(y) - 1.0) - log(rising) + (HALF_LOG_2PI - 0.5 + stirling_error(y))
    return select(x < 0.0, math.nan, select((x == 1.0) | (x == 2.0), 0.0, value))


@kernel(inline=True)
def digamma(x: float) -> float:
    small = x < SHIFT
    y = select(small, x + SHIFT, x)
    # 1/x + ... + 1/(x + 7) over one denominator, with the terms paired as in loggam.
    u = x * (x + 7.0)
    outer, inner = u * (u + 6.0), (u + 10.0) * (u + 12.0)
    steps = (4.0 * x + 14.0) * ((u + 3.0) * inner + (u + 11.0) * outer) / (outer * inner)
    r = 1.0 / y
    z = r * r
    high = -1 / 240 + z * (1 / 132 + z * (-691 / 32760 + z * (1 / 12)))
    value = log(y) - 0.5 * r - z * (1 / 12 + z * (-1 / 120 + z * (1 / 252 + z * high)))
    return select(x < 0.0, math.nan, value - select(small, steps, 0.0))


@kernel
def trigamma(x: float) -> float:
    if x < 0.0:
        return math.nan
    steps = 0.0
    while x < 2.0 * SHIFT:
        steps += 1.0 / (x * x)
        x += 1.0
    r = 1.0 / x
    z = r * r
    series = 1 / 6 + z * (-1 / 30 + z * (1 / 42 + z * (-1 / 30 + z * (5 / 66 - z * (691 / 2730)))))
    return steps + r + z * (0.5 + r * series)


@kernel
def log_beta(a: float, b: float) -> float:
    """log B(a, b), without the cancellation of loggam(a + b) against a large loggam(a)."""
    small, large = min(a, b), max(a, b)
    if large < SHIFT:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    total = a + b
    log_rising = (large - 0.5) * math.log1p(small / large) + small * (math.log(total) - 1.0)
    return math.lgamma(small) - log_rising - (stirling_error(total) - stirling_error(large))


@kernel
def log_gamma_front(shape: float, x: float) -> float:
    """log(x^shape exp(-x) / gamma(shape)), without cancellation when both are large."""
    if shape < SHIFT:
        return shape * math.log(x) - x - math.lgamma(shape)
    excess = (x - shape) / shape
    log_ratio = math.log1p(excess) if excess > -0.5 else math.log(x) - math.log(shape)
    constant = 0.5 * math.log(shape) - HALF_LOG_2PI - stirling_error(shape)
    return shape * (log_ratio - excess) + constant
