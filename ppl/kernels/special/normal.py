"""The standard normal cdf and its inverse, with forms in logs for the far tails."""

import math

from ppl.jit import kernel
from ppl.kernels.special.gamma import HALF_LOG_2PI

SQRT_HALF = math.sqrt(0.5)
# A little below this, phi underflows.
FAR_TAIL = -36.0


@kernel(inline=True)
def phi(x: float) -> float:
    return 0.5 * math.erfc(-SQRT_HALF * x)


@kernel(inline=True)
def _mills_series(x: float) -> float:
    """-x phi(x) / density(x), for x <= FAR_TAIL: 1 - 1/x^2 + 3/x^4 - ..."""
    z = 1.0 / (x * x)
    return 1.0 - z * (1.0 - z * (3.0 - z * (15.0 - z * (105.0 - z * (945.0 - z * 10395.0)))))


@kernel
def log_phi(x: float) -> float:
    if x > 0.0:
        return math.log1p(-phi(-x))
    if x > FAR_TAIL:
        return math.log(phi(x))
    return -0.5 * x * x - HALF_LOG_2PI - math.log(-x / _mills_series(x))


@kernel
def log_phi_slope(x: float) -> float:
    """The derivative of log_phi: the density over the cdf."""
    if x > FAR_TAIL:
        return math.exp(-0.5 * x * x - HALF_LOG_2PI) / phi(x)
    return -x / _mills_series(x)


@kernel
def normal_quantile(logp: float, logq: float) -> float:
    """The z with log phi(z) = logp and log phi(-z) = logq, found from the smaller of the two."""
    if logp == logq:
        return 0.0
    log_tail = min(logp, logq)
    t = math.sqrt(-log_tail) / SQRT_HALF
    z = -t
    if t < 1e10:
        # Abramowitz and Stegun 26.2.23 is within 4.5e-4, and each of Halley's steps cubes that.
        above = 2.515517 + t * (0.802853 + t * 0.010328)
        z += above / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
        for _ in range(2):
            slope = log_phi_slope(z)
            newton = (log_phi(z) - log_tail) / slope
            z -= newton / (1.0 + 0.5 * newton * (z + slope))
    return z if logp < logq else -z


@kernel
def probit(p: float) -> float:
    return normal_quantile(math.log(p), math.log(1.0 - p))
