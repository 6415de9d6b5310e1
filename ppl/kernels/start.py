"""Starting values: near the prior's centre, inside the bounds, and different in each chain."""

from __future__ import annotations

import math

from ppl.jit import kernel
from ppl.kernels.random import standard_uniform

INFINITY = math.inf


@kernel
def start_value(
    rng: int, centre: float, spread: float, lower: float, upper: float, whole: float, jitter: float
) -> float:
    """The centre, moved by up to `jitter` on the scale that maps the bounds to the real line."""
    shift = jitter * (2.0 * standard_uniform(rng) - 1.0)
    if not abs(centre) < INFINITY:
        centre = 0.0
    if whole != 0.0:
        moved = centre if spread == 0.0 else centre + shift * math.sqrt(abs(centre) + 1.0)
        return max(min(float(math.floor(moved + 0.5)), upper), lower)
    step = min(spread, 1.0) if spread > 0.0 else 1.0
    if lower > -INFINITY and upper < INFINITY:
        share = (centre - lower) / (upper - lower)
        if not 0.0 < share < 1.0:
            edge = min(step / (upper - lower), 0.5)
            share = edge if share <= 0.0 else 1.0 - edge
        odds = share / (1.0 - share) * math.exp(shift * min(step / (upper - lower) * 4.0, 1.0))
        if spread == INFINITY:
            odds = share / (1.0 - share) * math.exp(shift)
        return lower + (upper - lower) * (odds / (1.0 + odds))
    if lower == -INFINITY and upper == INFINITY:
        return centre + shift * step
    side, bound = (1.0, lower) if lower > -INFINITY else (-1.0, upper)
    gap = side * (centre - bound)
    if not gap > 0.0:
        gap = step if spread < INFINITY else max(0.1 * abs(bound), step)
    reach = 1.0 if spread == INFINITY else min(step / gap, 1.0)
    return bound + side * gap * math.exp(shift * reach)
