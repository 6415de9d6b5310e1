"""One transition of a gradient sampler, with the adaptation of its step.

Every GUARD_PERIOD-th transition is by NUTS. The others are by independence Metropolis, if
PROPOSALS_EACH is set, or else by a trajectory of about the given DURATION. Early in a run NUTS
comes more often, so that no stay where proposals are rare is a large share of the draws. That
schedule never looks at the state, so it keeps the posterior.
"""

import math

from ppl.jit import Floats, Ints, at, ints, invoke, kernel, run
from ppl.kernels.excursions import explore, is_rare
from ppl.kernels.leapfrog import (
    ACCEPTANCE,
    ADAPTATIONS,
    ADAPTED,
    ADAPTING,
    ALONE,
    ANCHOR,
    CAPACITY,
    CHART,
    CURRENT,
    DIMENSION,
    DIVERGENT_ERROR,
    DURATION,
    ENTER,
    GUARD_PERIOD,
    HAS_WEIGHT,
    HISTORY,
    IN_PLACE,
    INDEPENDENCE,
    IS_SLICED,
    LEAVE,
    LEAVE_DRAWS,
    LOCATED,
    MEAN_LOG_STEP,
    MOST_DEPTH,
    POINTS,
    PROPOSALS_EACH,
    RARE_WEIGHT,
    RECORDED,
    SHORTFALL,
    SKEWS,
    STATE,
    STEP,
    STRIDE,
    TARGET,
    TRANSITIONS,
    TURN,
    copy,
    evaluate,
    launch,
    leapfrog,
)
from ppl.kernels.nuts import nuts
from ppl.kernels.random import standard_exponential, standard_uniform
from ppl.kernels.unconstrained import INFINITY, locate, place
from ppl.kernels.warp import add_skew_moments, surprise

LONGEST_STEP = math.pi / 2  # one such step takes a standard normal to an independent draw
LEAST_LOG_STEP = -40.0
JITTER = 0.125  # the mean by which the log step is lowered; rare short steps leave stiff regions
SHRINKAGE, DELAY, FORGETTING = 0.2, 10.0, 0.75  # dual averaging's gamma, t0 and kappa
NO_EVIDENCE = -1.0
FIRST_PERIOD, LONGEST_SHARE = 16.0, 1 / 200


@kernel
def fixed_trajectory(a: Ints, v: Floats, step: float, rng: int) -> float:
    """Hamiltonian Monte Carlo. Returns the acceptance, or NO_EVIDENCE if a wall ended it."""
    state, point = at(v, a[STATE]), at(v, a[POINTS])
    duration = state[DURATION] * (0.85 + 0.3 * standard_uniform(rng))
    steps = max(1, int(min(duration / step + 0.6, 2.0 ** state[MOST_DEPTH])))
    tangent = math.tan(0.5 * min(step, duration / steps))
    start, error = launch(a, v, point, rng), 0.0
    while steps > 0 and error < DIVERGENT_ERROR:
        error = leapfrog(a, v, point, tangent, start, error, rng)
        steps -= 1
    acceptance = math.exp(-max(error, 0.0))
    if standard_uniform(rng) < acceptance:
        copy(point, at(v, a[CURRENT]), 1 + 2 * a[DIMENSION])
        state[IN_PLACE] = 1.0
    return acceptance if error < INFINITY else NO_EVIDENCE


@kernel
def adapt_step(state: Floats, acceptance: float) -> None:
    """Dual averaging. The shortfall does not wind up while the step is at a limit."""
    count = state[ADAPTATIONS] + 1.0
    gain = math.sqrt(count) / (SHRINKAGE * (count + DELAY))
    log_step = state[ANCHOR] - gain * (state[SHORTFALL] + state[TARGET] - acceptance)
    log_step = max(LEAST_LOG_STEP, min(log_step, math.log(LONGEST_STEP) + 2.0 * JITTER))
    state[SHORTFALL] = (state[ANCHOR] - log_step) / gain
    state[MEAN_LOG_STEP] += (log_step - state[MEAN_LOG_STEP]) * count**-FORGETTING
    state[ADAPTATIONS], state[STEP] = count, math.exp(log_step)


@kernel
def record(a: Ints, v: Floats, kept: float) -> None:
    """Set the next row of the history to the current [log density, q, gradient] - kept * row.

    The log density is over that of the standardised coordinates' proposal.
    """
    size, point = a[ADAPTED], at(v, a[CURRENT])
    row = at(v, a[HISTORY] + int(v[a[STATE] + RECORDED]) * (1 + 2 * size))
    for k in range(1 + 2 * size):
        entry = point[k if k <= size else k + a[DIMENSION] - size]
        row[k] = entry - row[k] if kept else entry
    count, u = a[DIMENSION] - size, at(point, 1 + size)
    row[0] += surprise(u, at(v, a[SKEWS]), count)
    add_skew_moments(u, at(u, a[DIMENSION]), at(v, a[SKEWS] + count), count)


@kernel
def follow_gradient(a: Ints, v: Floats, rng: int, is_confined: bool) -> float:
    """Returns the acceptance, or NO_EVIDENCE."""
    state, point, chart = at(v, a[STATE]), at(v, a[CURRENT]), ints(a[CHART])
    state[IN_PLACE] = state[HAS_WEIGHT] = 0.0
    if state[IS_SLICED] or not (a[ALONE] and state[LOCATED]):
        if a[ENTER]:
            run(a[ENTER], v, rng)
        locate(chart, v, at(point, 1))
        evaluate(a, v, point, rng)
        state[LOCATED] = 1.0
    recording = state[RECORDED] < state[CAPACITY] and state[TRANSITIONS] % state[STRIDE] == 0
    if recording:
        record(a, v, 0.0)
    step = min(state[STEP] * math.exp(-JITTER * standard_exponential(rng)), LONGEST_STEP)
    if point[0] == -INFINITY:
        acceptance = NO_EVIDENCE
    elif is_confined:
        acceptance = explore(a, v, step, rng)
    elif state[TURN]:
        acceptance = fixed_trajectory(a, v, step, rng)
    else:
        acceptance = nuts(a, v, step, rng)
    if recording:
        # Among other updates the target shifts, and only a jump shows its conditional spread.
        record(a, v, 1.0 - a[ALONE])
        state[RECORDED] += 1.0
    if state[ADAPTING] and acceptance != NO_EVIDENCE:
        adapt_step(state, acceptance)
    if a[LEAVE_DRAWS] or not state[IN_PLACE]:
        place(chart, v, at(point, 1))
        if a[LEAVE]:
            run(a[LEAVE], v, rng)
    return acceptance


@kernel
def transition(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    state = at(v, a[STATE])
    if state[TURN] and state[PROPOSALS_EACH]:
        acceptance = invoke(a[INDEPENDENCE], v, rng, 0, int(state[PROPOSALS_EACH]))
    else:
        acceptance = follow_gradient(a, v, rng, False)
    if state[RARE_WEIGHT] < INFINITY and is_rare(a, v, rng):
        follow_gradient(a, v, rng, True)
    state[TRANSITIONS] += 1.0
    state[ACCEPTANCE] += max(acceptance, 0.0)
    period = min(state[GUARD_PERIOD], FIRST_PERIOD + state[TRANSITIONS] * LONGEST_SHARE)
    state[TURN] = state[TURN] + 1.0 if state[TURN] + 1.0 < period else 0.0
    return 0.0
