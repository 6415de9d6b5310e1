"""Independence Metropolis from a skewed multivariate t.

With z a standard t and y = shift + factor z, the proposal is q = centre + spread * warp(y), where
warp(y) = y + skew * (sqrt(y^2 + BEND^2) - BEND) has slopes 1 - skew and 1 + skew in its two tails.

A trial is the array [log density, q, y, z, log weight]. The parameters lie at PARAMETERS as
[degrees of freedom, centre, spread, skew, shift, factor', inverse of factor'].
"""

import math

from ppl.jit import Floats, Ints, at, floats, ints, kernel, run
from ppl.kernels.leapfrog import (
    HAS_GRADIENT,
    HAS_WEIGHT,
    INVALID,
    LOG_WEIGHT,
    PROPOSAL_WORK,
    WORK,
    add_rows,
    copy,
)
from ppl.kernels.random import standard_gamma, standard_normal, standard_uniform
from ppl.kernels.unconstrained import INFINITY, SIZE, VALUE, place

# The record: the chart, then addresses in v.
CHART, STATE, CURRENT, TRIAL, PARAMETERS, INVERSE = range(1, 7)
BEND = 2.0


@kernel
def weigh(a: Ints, v: Floats, trial: Floats) -> float:
    """Fill in the log of density / proposal density, up to a constant."""
    size, freedom = ints(a[CHART])[SIZE], v[a[PARAMETERS]]
    skew, y, z = at(v, a[PARAMETERS] + 1 + 2 * size), at(trial, 1 + size), at(trial, 1 + 2 * size)
    squares, slope = 0.0, 1.0
    for k in range(size):
        squares += z[k] * z[k]
        slope *= 1.0 + skew[k] * y[k] / math.sqrt(y[k] * y[k] + BEND * BEND)
    z[size] = trial[0] + math.log(slope) + 0.5 * (freedom + size) * math.log(freedom + squares)
    return z[size]


@kernel
def propose(a: Ints, v: Floats, trial: Floats, rng: int) -> float:
    """Draw a trial. Returns its log weight, -inf if it is invalid."""
    chart = ints(a[CHART])
    size, freedom, centre = chart[SIZE], v[a[PARAMETERS]], at(v, a[PARAMETERS] + 1)
    q, y, z = at(trial, 1), at(trial, 1 + size), at(trial, 1 + 2 * size)
    radius = math.sqrt(0.5 * freedom / standard_gamma(rng, 0.5 * freedom))
    for k in range(size):
        y[k], z[k] = centre[3 * size + k], radius * standard_normal(rng)
    add_rows(at(centre, 4 * size), z, size, size, y)
    for k in range(size):
        bend = math.sqrt(y[k] * y[k] + BEND * BEND) - BEND
        q[k] = centre[k] + centre[size + k] * (y[k] + centre[2 * size + k] * bend)
    log_density = place(chart, v, q)
    if log_density > -INFINITY:
        log_density += run(chart[VALUE], v, rng)
    trial[0] = log_density if log_density < INFINITY else -INFINITY
    v[a[STATE] + WORK] += v[a[STATE] + PROPOSAL_WORK]
    return weigh(a, v, trial)


@kernel
def retrace(a: Ints, v: Floats, trial: Floats) -> float:
    """Complete a trial of which the log density and q are given. Returns its log weight."""
    size, centre = ints(a[CHART])[SIZE], at(v, a[PARAMETERS] + 1)
    y, z, shifted = at(trial, 1 + size), at(trial, 1 + 2 * size), at(v, a[TRIAL] + 2 + 3 * size)
    for k in range(size):
        skew = centre[2 * size + k]
        lifted, room = (trial[1 + k] - centre[k]) / centre[size + k] + skew * BEND, 1 - skew * skew
        y[k] = (lifted - skew * math.sqrt(lifted * lifted + room * BEND * BEND)) / room
        z[k], shifted[k] = 0.0, y[k] - centre[3 * size + k]
    add_rows(at(v, a[INVERSE]), shifted, size, size, z)
    return weigh(a, v, trial)


@kernel
def independence(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Make `last` Metropolis steps from the current point. Returns the share accepted.

    Given an address as `first`, fill in `last` trials there instead: draw those whose log density
    is NaN, and retrace the others.
    """
    size, state = ints(a[CHART])[SIZE], at(v, a[STATE])
    if first:
        for i in range(last):
            row = at(floats(first), i * (2 + 3 * size))
            propose(a, v, row, rng) if math.isnan(row[0]) else retrace(a, v, row)
        return 0.0
    point, trial, accepted = at(v, a[CURRENT]), at(v, a[TRIAL]), 0.0
    if not state[HAS_WEIGHT]:
        copy(point, trial, 1 + size)
        state[LOG_WEIGHT], state[HAS_WEIGHT] = retrace(a, v, trial), 1.0
    for _ in range(last):
        gain = propose(a, v, trial, rng) - state[LOG_WEIGHT]
        state[INVALID] += trial[0] == -INFINITY
        if gain >= 0.0 or standard_uniform(rng) < math.exp(gain):
            copy(trial, point, 1 + size)
            state[LOG_WEIGHT], state[HAS_GRADIENT] = trial[1 + 3 * size], 0.0
            accepted += 1.0
    return accepted / last
