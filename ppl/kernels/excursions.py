"""Extra moves where a chain's weight, its density over the proposal's, is rare.

Warm-up has not seen such a region, so no tuning suits it. It may be another mode, or a plateau a
thousand times wider than the bulk, as where a mixture's component is empty and its mean follows a
vague prior. Each move here is reversible and is refused if it leaves the region, so it keeps the
posterior however often it is made. The usual transitions cross the region's edge.
"""

import math

from ppl.jit import Floats, Ints, at, ints, invoke, kernel
from ppl.kernels.independence import PARAMETERS
from ppl.kernels.leapfrog import (
    CURRENT,
    DIMENSION,
    HAS_WEIGHT,
    INDEPENDENCE,
    LOG_WEIGHT,
    MOST_DEPTH,
    RARE_WEIGHT,
    SPARE,
    STATE,
    copy,
    evaluate,
)
from ppl.kernels.nuts import nuts
from ppl.kernels.random import standard_exponential, standard_normal, standard_uniform

DEPTH = 3.0  # of a tree, which on a plateau would never turn back
LEAPS, LEAP_SPREAD = 4, 4.0  # one leap in 17 is past a thousand standard deviations


@kernel
def is_rare(a: Ints, v: Floats, rng: int) -> bool:
    state = at(v, a[STATE])
    if not state[HAS_WEIGHT]:
        invoke(a[INDEPENDENCE], v, rng, 0, 0)
    return state[LOG_WEIGHT] > state[RARE_WEIGHT]


@kernel
def leap(a: Ints, v: Floats, rng: int) -> bool:
    """Move one coordinate to centre + spread * sinh(z), with z normal. Says whether to accept."""
    size, point = a[DIMENSION], at(v, a[CURRENT])
    k = int(standard_uniform(rng) * size)
    centre = at(v, ints(a[INDEPENDENCE])[PARAMETERS] + 1 + k)
    old = math.asinh((point[1 + k] - centre[0]) / centre[size])
    new, level = LEAP_SPREAD * standard_normal(rng), point[0] - standard_exponential(rng)
    point[1 + k] = centre[0] + centre[size] * math.sinh(new)
    evaluate(a, v, point, rng)
    log_jacobian = math.log(math.cosh(new) / math.cosh(old))
    return point[0] + log_jacobian + 0.5 * (new * new - old * old) / LEAP_SPREAD**2 > level


@kernel
def explore(a: Ints, v: Floats, step: float, rng: int) -> float:
    """A short tree, and then leaps. Returns the tree's acceptance."""
    state, point, width = at(v, a[STATE]), at(v, a[CURRENT]), 1 + 2 * a[DIMENSION]
    depth, state[MOST_DEPTH], acceptance = state[MOST_DEPTH], DEPTH, 0.0
    for move in range(1 + LEAPS):
        copy(point, at(v, a[SPARE]), width)
        if move == 0:
            acceptance = nuts(a, v, step, rng)
        state[HAS_WEIGHT] = 0.0
        if not ((move == 0 or leap(a, v, rng)) and is_rare(a, v, rng)):
            copy(at(v, a[SPARE]), point, width)
    state[MOST_DEPTH], state[HAS_WEIGHT] = depth, 0.0
    return acceptance
