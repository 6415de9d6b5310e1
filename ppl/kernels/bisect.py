"""Bisection over the doubles themselves, which ends in 64 steps at any scale."""

from __future__ import annotations

from ppl.jit import bits, kernel, real

STEPS = 64
INFINITY = float("inf")


@kernel
def midpoint(below: float, above: float) -> float:
    """The double with as many doubles between it and either end, rounding towards `above`."""
    low = bits(abs(below)) if below > 0.0 else -bits(abs(below))
    high = bits(abs(above)) if above > 0.0 else -bits(abs(above))
    middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
    return real(middle) if middle >= 0 else -real(-middle)


@kernel
def just_below(x: float) -> float:
    if x > 0.0:
        return real(bits(x) - 1)
    return x if x == -INFINITY else -real(bits(abs(x)) + 1)
