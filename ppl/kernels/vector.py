"""exp and log without branches or calls, so that LLVM can vectorise the loops that use them.

Each is within 2 ulp over the whole range. Polynomials are in Estrin's form, for short latency.
"""

import math

from ppl.jit import bits, kernel, real, select

LOG2_E = 1.4426950408889634
# log 2 in two parts. The first has 32 significant bits, so its multiples by exponents are exact.
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10
# Adding 1.5 * 2^52 rounds to an integer and leaves that integer in the low bits.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = bits(ROUNDER)
ONE_BITS = bits(1.0)
SQRT_HALF_BITS = bits(math.sqrt(0.5))
LEAST_NORMAL = 2.0**-1022
MANTISSA = 2**52 - 1


@kernel(inline=True)
def _power_of_two(rounded: float) -> float:
    """2^k from k + ROUNDER, for -1022 <= k <= 1023."""
    return real((bits(rounded) << 52) + ONE_BITS)


@kernel(inline=True)
def _reduced_expm1(x: float, k: float) -> float:
    """exp(r) - 1 at r = x - k log 2, where |r| <= log(2) / 2: Taylor's series to r^13."""
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    return r + r2 * ((low + r4 * middle) + (r4 * r4) * high)


@kernel(inline=True)
def exp(x: float) -> float:
    x = min(max(x, -746.0), 710.0)
    k = (x * LOG2_E + ROUNDER) - ROUNDER
    # 2^k is applied in two halves, since it may overflow or be subnormal.
    half = 0.5 * k + ROUNDER
    first = _power_of_two(half)
    second = _power_of_two((k - (half - ROUNDER)) + ROUNDER)
    return (first + first * _reduced_expm1(x, k)) * second


@kernel(inline=True)
def expm1(x: float) -> float:
    clamped = min(max(x, -40.0), 710.0)
    rounded = clamped * LOG2_E + ROUNDER
    # Half of 2^k (1 + p) - 1, since 2^k itself may overflow.
    scale = _power_of_two(rounded - 1.0)
    half = scale * _reduced_expm1(clamped, rounded - ROUNDER) + (scale - 0.5)
    return select(abs(x) < 2.0**-54, x, 2.0 * half)


@kernel(inline=True)
def _log_of_normal(x: float, shift: float, correction: float) -> float:
    """log(x) - shift * log(2) + correction, for a positive, finite, normal x."""
    # x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    offset = bits(x) + (ONE_BITS - SQRT_HALF_BITS)
    k = real(((offset >> 52) & 2047) | ROUNDER_BITS) - (ROUNDER + 1023.0 + shift)
    f = real((offset & MANTISSA) + SQRT_HALF_BITS) - 1.0
    # log(1 + f) = 2 atanh(s) = f - s (f - z series), with s = f / (2 + f) and z = s^2.
    s = f / (2.0 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    series = (low + z4 * middle) + (z4 * z4) * (2 / 19 + z * (2 / 21))
    return k * LN2_HIGH + (f + ((s * z) * series + ((k * LN2_LOW + correction) - s * f)))


@kernel(inline=True)
def _log_at_edges(x: float, inside: float) -> float:
    """`inside` if 0 < x < inf, and otherwise log(x)."""
    edge = select(x == 0.0, -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), inside, edge)


@kernel(inline=True)
def log(x: float) -> float:
    subnormal = x < LEAST_NORMAL
    normal = select(subnormal, x * 2.0**54, x)
    return _log_at_edges(x, _log_of_normal(normal, select(subnormal, 54.0, 0.0), -0.0))


@kernel(inline=True)
def log1p(x: float) -> float:
    u = 1.0 + x
    # What rounding took from 1 + x adds (1 + x - u) / u to the logarithm.
    result = _log_at_edges(u, _log_of_normal(u, 0.0, (x - (u - 1.0)) / max(u, LEAST_NORMAL)))
    return select(x == 0.0, x, result)
