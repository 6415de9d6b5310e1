"""The multinomial no-U-turn sampler, without recursion.

Finished subtrees wait on a stack, each as [first momentum, last momentum, sum of momenta], and
merge as the digits of a binary counter carry. The bottom entry is the trajectory so far.
"""

import math

from ppl.jit import Floats, Ints, accumulate, at, kernel
from ppl.kernels.leapfrog import (
    CURRENT,
    DIMENSION,
    DIVERGENT_ERROR,
    MOST_DEPTH,
    POINTS,
    STACK,
    STATE,
    TREE_STEPS,
    TREE_TIME,
    TREES,
    copy,
    launch,
    leapfrog,
)
from ppl.kernels.random import standard_uniform

LEAST_ERROR = -600.0  # keeps the weights finite during a fall from a poor start
WALL_ACCEPTANCE = 0.5  # a first step into a wall is weak evidence that the step is too long


@kernel
def push(entry: Floats, momentum: Floats, size: int) -> None:
    for part in range(3):
        copy(momentum, at(entry, part * size), size)


@kernel
def merge(old: Floats, size: int) -> bool:
    """Join the next entry onto `old`. Says whether the whole turns back, or either half does when
    extended by the nearest point of the other."""
    old_last, old_sum = at(old, size), at(old, 2 * size)
    new, new_last, new_sum = at(old, 3 * size), at(old, 4 * size), at(old, 5 * size)
    d0 = d1 = d2 = d3 = d4 = d5 = 0.0
    for k in range(size):
        whole, early, late = old_sum[k] + new_sum[k], old_sum[k] + new[k], new_sum[k] + old_last[k]
        d0, d1 = accumulate(d0, whole * old[k]), accumulate(d1, whole * new_last[k])
        d2, d3 = accumulate(d2, early * old[k]), accumulate(d3, early * new[k])
        d4, d5 = accumulate(d4, late * old_last[k]), accumulate(d5, late * new_last[k])
        old_sum[k], old_last[k] = whole, new_last[k]
    return (d0 <= 0.0) | (d1 <= 0.0) | (d2 <= 0.0) | (d3 <= 0.0) | (d4 <= 0.0) | (d5 <= 0.0)


@kernel
def nuts(a: Ints, v: Floats, step: float, rng: int) -> float:
    """Replace the current point. Returns the mean acceptance over the valid points visited."""
    size, state, stack = a[DIMENSION], at(v, a[STATE]), at(v, a[STACK])
    momentum, width = 1 + 2 * size, 1 + 3 * size
    front, back = at(v, a[POINTS]), at(v, a[POINTS] + width)
    candidate = at(back, width)
    start = launch(a, v, front, rng)
    copy(front, back, width)
    push(stack, at(front, momentum), size)
    tangent = math.tan(0.5 * step)
    total_weight, acceptance, steps, depth, ended = 1.0, 0.0, 0.0, 0, False
    while depth < state[MOST_DEPTH] and not ended:
        if standard_uniform(rng) < 0.5:
            front, back, tangent = back, front, -tangent
            copy(at(back, momentum), stack, size)
            copy(at(front, momentum), at(stack, size), size)
        subtree_weight, error, leaves, top = 0.0, 0.0, 0, 0
        while leaves < 1 << depth and not ended:
            error = leapfrog(a, v, front, tangent, start, error, rng)
            steps += error <= DIVERGENT_ERROR
            ended = error >= DIVERGENT_ERROR
            weight = math.exp(-max(error, LEAST_ERROR))
            acceptance += min(weight, 1.0)
            subtree_weight += weight
            if standard_uniform(rng) * subtree_weight < weight:
                copy(front, candidate, momentum)
            leaves, top = leaves + 1, top + 1
            push(at(stack, 3 * size * top), at(front, momentum), size)
            carry = leaves
            while carry & 1 == 0 and not ended:
                carry, top = carry >> 1, top - 1
                ended = merge(at(stack, 3 * size * top), size)
        if not ended:
            if standard_uniform(rng) * total_weight < subtree_weight:
                copy(candidate, at(v, a[CURRENT]), momentum)
            total_weight += subtree_weight
            ended = merge(stack, size)
        depth += 1
    state[TREES] += 1.0
    state[TREE_STEPS] += steps
    state[TREE_TIME] += steps * step
    return acceptance / steps if steps else WALL_ACCEPTANCE
