"""Updates of one cell at a time. They share one record, and one way to evaluate a conditional.

Site k's log conditional is a sum of coefficients times basis functions of its value, plus what
its blanket returns. Either part may be empty. The blanket is a range of a schedule: runs that
refresh stored nodes, then runs that add up log densities.
"""

from __future__ import annotations

import math

from ppl.jit import Floats, Ints, at, floats, ints, kernel, run_part
from ppl.kernels.random import standard_exponential, standard_normal, standard_uniform

# The record.
COUNT, CELLS, WHOLE = 1, 2, 3
TABLE = 4  # address of rows with an entry a site: the coefficients, the lower bound, the upper
BASES, KINDS, POWERS = 5, 6, 7  # how many coefficient rows, and the function that goes with each
RESET, RESET_CELLS = 8, 9  # what the table holds before the next pass adds to it
SCHEDULE, MARKS, BLANKETS = 10, 11, 12  # marks: a blanket's first run, first density, and end
MIRRORS = 13  # the cell that must stay equal to the site's, or -1
PEERS, PEER_COUNTS = 14, 15  # the sites with which it shares a fixed sum
STATE = 16  # address of the counters, then a step for each site

# The counters. EXCESS is the work of the slices that took more evaluations than was reckoned on.
ADAPTING, PROPOSED, ACCEPTED, INVALID, ROUNDS = range(5)
EVALUATIONS, EVALUATION_WORK, EXCESS, ORIGIN, STEPS = range(5, 10)
POWER, LOG, LOG_COMPLEMENT, EXP = range(4)  # x^p, log x, log(1 - x), exp(p x)

INFINITY = math.inf
MOST_STEPS, MOST_SHRINKS = 40, 200
USUAL_EVALUATIONS = 12
# From a poor start a slice reaches absurdly far on a log scale, so the first ones are kept short.
EARLY_ROUNDS, EARLY_STEPS, EARLY_STEP = 12, 3, 1.0
WIDE_SHARE, WIDE_STEP = 1 / 16, 5.0
BEST_ACCEPTANCE = 0.44


@kernel(inline=True)
def reset(a: Ints, v: Floats) -> None:
    """End a round."""
    table, initial = at(v, a[TABLE]), floats(a[RESET])
    v[a[STATE] + ROUNDS] += 1.0
    for j in range(a[RESET_CELLS]):
        table[j] = initial[j]


@kernel
def refresh(a: Ints, v: Floats, k: int) -> None:
    marks = at(ints(a[MARKS]), 2 * ints(a[BLANKETS])[k])
    run_part(a[SCHEDULE], marks[0], marks[1], v, 0)


@kernel
def basis_change(kind: int, power: float, x: float, origin: float) -> float:
    """f(x) - f(origin), which keeps its digits where the terms of f(x) alone would cancel."""
    step = x - origin
    if kind == POWER and (power == 1.0 or power == 2.0):
        return step if power == 1.0 else step * (x + origin)
    if kind == LOG_COMPLEMENT:
        return math.log1p(-step / (1.0 - origin))
    if kind == EXP:
        if abs(power * step) < 1.0:
            return math.exp(power * origin) * math.expm1(power * step)
        return math.exp(power * x) - math.exp(power * origin)
    if abs(step) < 0.5 * abs(origin):
        ratio = math.log1p(step / origin)
        return ratio if kind == LOG else math.pow(origin, power) * math.expm1(power * ratio)
    if kind == LOG:
        return math.log(x) - math.log(origin)
    return math.pow(x, power) - math.pow(origin, power)


@kernel
def log_conditional(a: Ints, v: Floats, k: int, x: float) -> float:
    """Set site k to x. An invalid parameter is counted, and gives -inf like any other zero."""
    v[ints(a[CELLS])[k]] = x
    if ints(a[MIRRORS])[k] >= 0:
        v[ints(a[MIRRORS])[k]] = x
    marks = at(ints(a[MARKS]), 2 * ints(a[BLANKETS])[k])
    total = run_part(a[SCHEDULE], marks[0], marks[2], v, 0)
    for row in range(a[BASES]):
        coefficient = v[a[TABLE] + row * a[COUNT] + k]
        if coefficient != 0.0:
            kind, power = ints(a[KINDS])[row], floats(a[POWERS])[row]
            total += coefficient * basis_change(kind, power, x, v[a[STATE] + ORIGIN])
    v[a[STATE] + EVALUATIONS] += 1.0
    if total != total:
        v[a[STATE] + INVALID] += 1.0
    return total if total < INFINITY else -INFINITY


@kernel
def on_the_line(x: float, lower: float, upper: float) -> float:
    """x as a real number: itself, the log of its distance from its one bound, or a logit."""
    if lower == -INFINITY and upper == INFINITY:
        return x
    below = 1.0 if lower == -INFINITY else max(x - lower, 1e-308)
    above = 1.0 if upper == INFINITY else max(upper - x, 1e-308)
    return math.log(below) - math.log(above)


@kernel
def log_target(
    a: Ints, v: Floats, k: int, peer: int, total: float, u: float, lower: float, upper: float
) -> float:
    """Move site k to the point u of the line, and give the log density of u.

    A peer, if there is one, takes the rest of their total.
    """
    x, log_jacobian, to_upper = u, 0.0, 0.0
    if a[WHOLE]:
        x = u // 1.0
        if not lower <= x <= upper:
            return -INFINITY
    elif lower > -INFINITY and upper < INFINITY:
        odds = math.exp(-abs(u))
        near = (upper - lower) * odds / (1.0 + odds)
        x = lower + near if u < 0.0 else upper - near
        to_upper = upper - x if u < 0.0 else near
        log_jacobian = math.log(near / (1.0 + odds))
        if not (near > 0.0 and (peer >= 0 or lower < x < upper)):
            return -INFINITY
    elif lower > -INFINITY or upper < INFINITY:
        log_jacobian = u if lower > -INFINITY else -u
        x = lower + math.exp(u) if lower > -INFINITY else upper - math.exp(-u)
        if not lower < x < upper:
            return -INFINITY
    if peer >= 0:  # near its bound, the peer's value has more digits than total - x
        v[ints(a[CELLS])[peer]] = total - upper + to_upper if to_upper > 0.0 else total - x
    return log_conditional(a, v, k, x) + log_jacobian


@kernel
def move(a: Ints, v: Floats, rng: int, k: int, by_slice: bool) -> None:
    """Slice sampling by stepping out (Neal 2003), or a random-walk Metropolis step."""
    cells, count, state = ints(a[CELLS]), a[COUNT], at(v, a[STATE])
    bounds = at(v, a[TABLE] + a[BASES] * count)
    lower, upper, x = bounds[k], bounds[count + k], v[cells[k]]
    peer, other, peers = -1, 0.0, ints(a[PEER_COUNTS])[k]
    if peers == 1:
        return
    if peers > 1:
        peer = ints(a[PEERS])[k] + int(standard_uniform(rng) * (peers - 1))
        peer += 1 if peer >= k else 0
        other = v[cells[peer]]
        lower = max(lower, x + other - bounds[count + peer])
        upper = min(upper, x + other - bounds[peer])
    total, state[ORIGIN] = x + other, x
    start = x + standard_uniform(rng) if a[WHOLE] else on_the_line(x, lower, upper)
    if peer >= 0 and not a[WHOLE] and lower > -INFINITY and upper == total:
        start = on_the_line(x, lower, INFINITY) - math.log(other)
    height = log_target(a, v, k, peer, total, start, lower, upper)
    level, step = height - standard_exponential(rng), state[STEPS + k]
    u, accepted = start, False
    most_steps, state[EVALUATIONS] = MOST_STEPS, 0.0
    is_bounded = lower > -INFINITY or upper < INFINITY
    if state[ADAPTING] != 0.0 and state[ROUNDS] < EARLY_ROUNDS and is_bounded and not a[WHOLE]:
        most_steps, step = EARLY_STEPS, min(step, EARLY_STEP)
    # Now and then a step far wider than the tuned one, which may have shrunk to fit a single mode.
    is_wide = most_steps == MOST_STEPS and standard_uniform(rng) < WIDE_SHARE
    if is_wide:
        most_steps, step = 1, WIDE_STEP * max(step, 1.0)
    if by_slice:
        left = start - step * standard_uniform(rng)
        right, budget = left + step, int(most_steps * standard_uniform(rng))
        for _ in range(budget):
            if not log_target(a, v, k, peer, total, left, lower, upper) > level:
                break
            left -= step
        for _ in range(most_steps - 1 - budget):
            if not log_target(a, v, k, peer, total, right, lower, upper) > level:
                break
            right += step
        for _ in range(MOST_SHRINKS):
            u = left + (right - left) * standard_uniform(rng)
            found = log_target(a, v, k, peer, total, u, lower, upper)
            accepted = found >= level and found > -INFINITY
            if accepted or u == start:
                break
            left, right = (u, right) if u < start else (left, u)
    else:
        u = start + step * standard_normal(rng)
        accepted = log_target(a, v, k, peer, total, u, lower, upper) > level
    if not accepted:
        if peer >= 0:
            v[cells[peer]] = other
        log_conditional(a, v, k, x)
    state[EXCESS] += max(state[EVALUATIONS] - USUAL_EVALUATIONS, 0.0) * state[EVALUATION_WORK]
    state[PROPOSED] += 1.0
    state[ACCEPTED] += 1.0 if accepted else 0.0
    if state[ADAPTING] != 0.0 and not is_wide:
        if by_slice:
            rate = max(1.0 / (state[ROUNDS] + 1.5), 0.01)
            step += rate * (3.0 * abs(u - start) - step)
        else:
            rate = 2.0 / math.sqrt(state[ROUNDS] + 1.0)
            step *= math.exp(rate * ((1.0 if accepted else 0.0) - BEST_ACCEPTANCE))
        state[STEPS + k] = min(max(step, 1.0 if a[WHOLE] else 1e-300), 1e300)


@kernel
def slice_sites(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    for k in range(first, last):
        move(a, v, rng, k, True)
    reset(a, v)
    return 0.0


@kernel
def metropolis_sites(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    for k in range(first, last):
        move(a, v, rng, k, False)
    v[a[STATE] + ROUNDS] += 1.0
    return 0.0


@kernel
def enumerate_sites(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Draw each site from all its values, keeping each in turn by its share of the mass so far."""
    cells, bounds = ints(a[CELLS]), at(v, a[TABLE])
    for k in range(first, last):
        chosen, top, mass = v[cells[k]], -INFINITY, 0.0
        for value in range(int(bounds[k]), int(bounds[a[COUNT] + k]) + 1):
            height = log_conditional(a, v, k, float(value))
            if height > -INFINITY:
                weight = 1.0
                if height > top:
                    mass, top = mass * math.exp(top - height), height
                else:
                    weight = math.exp(height - top)
                mass += weight
                if mass == weight or standard_uniform(rng) * mass < weight:
                    chosen = float(value)
        if chosen != v[cells[k]]:
            v[cells[k]] = chosen
            refresh(a, v, k)
    v[a[STATE] + PROPOSED] += last - first
    return 0.0
