"""Sums over the noncentral hypergeometric and the beta-binomial, by the ratios of their terms."""

import math

from ppl.jit import kernel
from ppl.kernels.special.gamma import log_beta
from ppl.kernels.special.incomplete import log1mexp, log_beta_cdf

MOST_TERMS = 1_000_000
NEGLIGIBLE = 1e-17
RESCALE = 1e100


@kernel
def _log_choose(n: float, k: float) -> float:
    return -math.log1p(n) - log_beta(k + 1.0, n - k + 1.0) if 0.0 < k < n else 0.0


@kernel(inline=True)
def _hyper_ratio(x: float, size1: float, size2: float, drawn: float, odds: float) -> float:
    """The mass at x over the mass at x - 1. It falls as x rises."""
    return odds * ((size1 - x + 1.0) / x) * ((drawn - x + 1.0) / (size2 - drawn + x))


@kernel
def hyper_mode(size1: float, size2: float, drawn: float, odds: float) -> float:
    """The likeliest value of the noncentral hypergeometric, by bisection."""
    low, high = max(drawn - size2, 0.0), min(size1, drawn)
    if not (low <= high < 2.0**52 and odds > 0.0):
        return math.nan
    while high - low >= 1.0:
        middle = high - (high - low) // 2.0
        if _hyper_ratio(middle, size1, size2, drawn, odds) >= 1.0:
            low = middle
        else:
            high = middle - 1.0
    return low


@kernel
def log_hyper_sum(
    first: float, last: float, size1: float, size2: float, drawn: float, odds: float
) -> float:
    """log of the sum of choose(size1, x) choose(size2, drawn - x) odds^x over x = first..last.

    NaN if more than MOST_TERMS matter on one side of the mode, which takes counts above 1e10.
    """
    first, last = max(first, drawn - size2, 0.0), min(last, size1, drawn)
    peak = min(max(hyper_mode(size1, size2, drawn, odds), first), last)
    if first > last and not math.isnan(peak):
        return -math.inf
    total = 1.0
    for direction in (-1.0, 1.0):
        x, term = peak, 1.0
        while first <= x + direction <= last and term > NEGLIGIBLE:
            if abs(x - peak) > MOST_TERMS:
                return math.nan
            ratio = _hyper_ratio(max(x, x + direction), size1, size2, drawn, odds)
            term = term * ratio if direction > 0.0 else term / ratio
            total += term
            x += direction
    log_peak = _log_choose(size1, peak) + _log_choose(size2, drawn - peak) + peak * math.log(odds)
    return log_peak + math.log(total)


@kernel
def _log_beta_binomial_sum(x: float, a: float, b: float, trials: float) -> float:
    if x > MOST_TERMS:
        # X / trials is close to the beta distribution with the same mean and variance.
        shrink = (trials - 1.0) / (trials + a + b)
        return log_beta_cdf(a * shrink, b * shrink, math.log((x + 0.5) / (trials - x - 0.5)))
    # The mass at 0 has two forms, and the one with the smaller arguments cancels less.
    if a < trials:
        log_scale = log_beta(a, b + trials) - log_beta(a, b)
    else:
        log_scale = log_beta(trials, a + b) - log_beta(trials, b)
    total = term = 1.0
    for k in range(int(x)):
        term *= (trials - k) / (k + 1.0) * ((a + k) / (b + (trials - k - 1.0)))
        total += term
        if total > RESCALE:
            log_scale, term, total = log_scale + math.log(total), term / total, 1.0
    return log_scale + math.log(total)


@kernel
def log_beta_binomial_cdf(x: float, a: float, b: float, trials: float) -> float:
    """log P(X <= x), for whole x. Approximate where the tail has more than MOST_TERMS."""
    if not (a > 0.0 and b > 0.0 and trials >= 0.0) or math.isnan(x):
        return math.nan
    if not 0.0 <= x < trials:
        return -math.inf if x < 0.0 else 0.0
    log_lower = _log_beta_binomial_sum(x, a, b, trials)
    if log_lower > -0.01:
        return log1mexp(_log_beta_binomial_sum(trials - x - 1.0, b, a, trials))
    return log_lower
