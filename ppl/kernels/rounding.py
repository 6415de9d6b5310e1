"""Rounding to whole doubles, which keeps NaN and the infinities."""

from __future__ import annotations

from ppl.jit import kernel, select

ALL_WHOLE = 2.0**52  # from here on, every double is a whole number


@kernel(inline=True)
def floor(x: float) -> float:
    return select(abs(x) < ALL_WHOLE, x // 1.0, x)


@kernel(inline=True)
def trunc(x: float) -> float:
    return select(x < 0.0, -floor(-x), floor(x))


@kernel(inline=True)
def rint(x: float) -> float:
    """Ties go to the even neighbour."""
    shift = select(x < 0.0, -ALL_WHOLE, ALL_WHOLE)
    return select(abs(x) < ALL_WHOLE, (x + shift) - shift, x)
