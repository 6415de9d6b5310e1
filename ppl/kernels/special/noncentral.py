"""Log densities and cdfs of the noncentral gamma and t.

Each is a sum or an integral of positive terms with one peak. Adding them outwards from the peak, in
logs, keeps the far tails accurate; steps that widen with the peak keep the work bounded.
"""

import math

from ppl.jit import kernel
from ppl.kernels.special.gamma import HALF_LOG_2PI, log_gamma_front
from ppl.kernels.special.incomplete import LOG_2, log1mexp, log_gamma_p, log_gamma_q
from ppl.kernels.special.normal import log_phi, log_phi_slope

DENSITY, LOWER, UPPER = 0, 1, 2
NEGLIGIBLE = 1e-17
MOST_TERMS = 4000
# The quadrature's step grows by a factor of e every this many points.
STRETCH = 32.0
# Beyond this many degrees of freedom, rounding would hide the spread of the chi variable.
MOST_DEGREES = 1e14


@kernel
def _log_mixture_term(kind: int, j: float, x: float, shape: float, mean: float) -> float:
    """log of P(Poisson(mean) = j) times the density or a tail of Gamma(shape + j) at x."""
    weight = log_gamma_front(j + 1.0, mean) - math.log(mean) if j > 0.0 else -mean
    if kind == LOWER:
        return weight + log_gamma_p(shape + j, x)
    if kind == UPPER:
        return weight + log_gamma_q(shape + j, x)
    if x == 0.0:
        return weight if shape == 1.0 else (1.0 - shape) * math.inf
    return weight + log_gamma_front(shape + j, x) - math.log(x)


@kernel
def _log_mixture(kind: int, x: float, shape: float, mean: float) -> float:
    if not (shape > 0.0 and 0.0 <= mean < math.inf and x >= 0.0):
        return math.nan
    if x == math.inf:
        return 0.0 if kind == LOWER else -math.inf
    if mean == 0.0 or (x == 0.0 and kind == DENSITY):
        return _log_mixture_term(kind, 0.0, x, shape, mean)
    # The density's terms peak where j (j + shape) = mean x; a tail's, there or at the mean.
    root = math.sqrt(mean) * math.sqrt(x)
    peak = root * (root / (0.5 * shape + math.hypot(0.5 * shape, root)))
    if kind != DENSITY:
        peak = min(peak, mean) if kind == LOWER else max(peak, mean)
    peak -= peak % 1.0
    # A wide, smooth peak is summed to full precision by taking only every stride-th term.
    stride = max(math.sqrt(peak) / 4.0, 1.0)
    stride -= stride % 1.0
    top = _log_mixture_term(kind, peak, x, shape, mean)
    total = 1.0
    for direction in (-stride, stride):
        for count in range(1, MOST_TERMS):
            j = peak + count * direction
            if j < 0.0:
                break
            log_term = _log_mixture_term(kind, j, x, shape, mean)
            if log_term > top:
                top, total = log_term, total * math.exp(top - log_term)
            term = math.exp(log_term - top)
            if not term > NEGLIGIBLE:
                break
            total += term
    return top + math.log(total * stride)


@kernel
def log_noncentral_gamma_pdf(x: float, shape: float, mean: float) -> float:
    """The log density of Gamma(shape + Poisson(mean), 1)."""
    return _log_mixture(DENSITY, x, shape, mean)


@kernel
def _log_mixture_tail(kind: int, x: float, shape: float, mean: float) -> float:
    """A tail that is nearly 1 is found from the other."""
    log_tail = _log_mixture(kind, x, shape, mean)
    if log_tail > -0.01:
        return log1mexp(_log_mixture(LOWER + UPPER - kind, x, shape, mean))
    return log_tail


@kernel
def log_noncentral_gamma_p(x: float, shape: float, mean: float) -> float:
    return _log_mixture_tail(LOWER, x, shape, mean)


@kernel
def log_noncentral_gamma_q(x: float, shape: float, mean: float) -> float:
    return _log_mixture_tail(UPPER, x, shape, mean)


@kernel
def _log_t_integrand(kind: int, u: float, t: float, degrees: float, shift: float) -> float:
    """T = (Z + shift) / S. The density or cdf of T given log S = u, times the kernel of log S."""
    z = t * math.exp(u) - shift
    given = u - 0.5 * z * z - HALF_LOG_2PI if kind == DENSITY else log_phi(z)
    return given + degrees * (u - 0.5 * math.expm1(2.0 * u))


@kernel
def _log_t_integral(kind: int, t: float, degrees: float, shift: float) -> float:
    """The trapezoid rule in v, where u = peak + STRETCH step sinh(v / STRETCH)."""
    if not degrees > 0.0 or math.isnan(t) or not math.isfinite(shift):
        return math.nan
    if math.isinf(t):
        return -math.inf
    degrees = min(degrees, MOST_DEGREES)
    # Bisect on the sign of the integrand's slope, until the peak is found to within a step.
    low, high = -740.0, 350.0
    peak = step = 0.0
    for _ in range(MOST_TERMS):
        peak = 0.5 * (low + high)
        s = math.exp(peak)
        z = t * s - shift
        root_curvature = math.hypot(math.hypot(t * s, shift), math.sqrt(degrees * (1.0 + s * s)))
        step = 1.0 / math.hypot(3.0 * root_curvature, 12.0)
        if high - low < step or not low < peak < high:
            break
        if kind == DENSITY:
            slope = 1.0 - t * s * z
        else:
            slope = 0.0 if z > 40.0 else t * s * log_phi_slope(z)
        if slope > degrees * math.expm1(2.0 * peak):
            low = peak
        else:
            high = peak
    top = _log_t_integrand(kind, peak, t, degrees, shift)
    total = 1.0
    for direction in (-STRETCH * step, STRETCH * step):
        for v in range(1, MOST_TERMS):
            u = peak + direction * math.sinh(v / STRETCH)
            log_term = _log_t_integrand(kind, u, t, degrees, shift)
            if log_term > top:
                top, total = log_term, total * math.exp(top - log_term)
            term = math.exp(log_term - top) * math.cosh(v / STRETCH)
            if not term > NEGLIGIBLE:
                break
            total += term
    return top + math.log(total * step) + LOG_2 + log_gamma_front(0.5 * degrees, 0.5 * degrees)


@kernel
def log_noncentral_t_pdf(t: float, degrees: float, shift: float) -> float:
    return _log_t_integral(DENSITY, t, degrees, shift)


@kernel
def log_noncentral_t_cdf(t: float, degrees: float, shift: float) -> float:
    """Integrates the tail that lacks t = shift, whose steepest part is then next to its peak."""
    if t <= shift:
        return min(_log_t_integral(LOWER, t, degrees, shift), 0.0)
    return log1mexp(min(_log_t_integral(LOWER, -t, degrees, -shift), 0.0))
