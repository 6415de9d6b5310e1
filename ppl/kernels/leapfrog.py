"""Hamiltonian dynamics in whitened coordinates, and the memory that the gradient samplers share.

The metric is a change of variables q = A z, under which momenta are standard normal. A point is
the array [log density, q, gradient in z, momentum].

A rotation by the angle h is three shears: a kick of tan(h/2), a drift of sin(h) and a kick of
tan(h/2). The leapfrog step with those coefficients is reversible and keeps volume, as the usual
one does, but it is exact on every coordinate that is standard normal, and only what is left of the
log density causes an error in the energy.
"""

from ppl.jit import Floats, Ints, accumulate, at, ints, kernel
from ppl.kernels.linalg import add_columns
from ppl.kernels.normals import fill_with_normals
from ppl.kernels.unconstrained import INFINITY, differentiate

# The record of a transition: routines and schedules (0 if absent), sizes, and addresses in v.
CHART, ENTER, LEAVE, INDEPENDENCE, ALONE, DIMENSION, ADAPTED = range(1, 8)
STATE, CURRENT, POINTS, STACK, SCRATCH, SCALE, LEFT, RIGHT, HISTORY = range(8, 17)
LEAVE_DRAWS = 17
SKEWS = 18  # of the standardised coordinates' proposals, and then their moments
SPARE = 19  # a point

# The scalars at STATE: what is known of the current point,
LOCATED, HAS_WEIGHT, LOG_WEIGHT, QUEUED, TURN = range(5)
# the tuning,
STEP, DURATION, MOST_DEPTH, DENSE, RANK, GUARD_PERIOD, PROPOSALS_EACH, CAUTION = range(5, 13)
IS_SKEWED, IS_SLICED, SLICINGS = range(13, 16)  # if IS_SLICED, slice steps follow each transition
TRIAL_ACCEPTANCE = 16  # of independence proposals, or 0 if they are not on offer
RARE_WEIGHT = 17  # a log weight above which proposals hardly ever move the chain
# its adaptation,
ADAPTING, WINDOWS, TARGET, ANCHOR, SHORTFALL, MEAN_LOG_STEP, ADAPTATIONS = range(18, 25)
STRIDE, CAPACITY, RECORDED, WORK, STEP_WORK, PROPOSAL_WORK = range(25, 31)
# and counts, which restart with each window and when warm-up ends.
TRANSITIONS, ACCEPTANCE, DIVERGENCES, INVALID, TREES, TREE_STEPS, TREE_TIME = range(31, 38)
IN_PLACE = 38  # the memory stands as the current point left it
STATE_SIZE = 39

DIVERGENT_ERROR = 1000.0
UNSTABLE_ERROR = 20.0  # an invalid point that follows such an error is an overflow, not a wall


@kernel
def copy(source: Floats, target: Floats, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@kernel
def add_product(
    a: Ints, v: Floats, left: int, right: int, factor: float, x: Floats, total: Floats
) -> None:
    """Add factor * A x to total; with `left` and `right` exchanged, factor * A' x.

    A is diag(scale) + left' right. A dense metric is left' alone, and right is its transpose.
    """
    size, scale, rank = a[ADAPTED], at(v, a[SCALE]), int(v[a[STATE] + RANK])
    weights, dense = at(v, a[SCRATCH] + a[DIMENSION]), v[a[STATE] + DENSE]
    for k in range(a[DIMENSION]):
        total[k] += factor * scale[k] * x[k]
    for j in range(rank):
        product = x[j]
        if not dense:
            product, row = 0.0, at(v, right + j * size)
            for k in range(size):
                product = accumulate(product, row[k] * x[k])
        weights[j] = product
    add_columns(total, size, at(v, left), size, rank, factor, weights, 1)


@kernel
def evaluate(a: Ints, v: Floats, point: Floats, rng: int) -> None:
    """Fill in the log density and the whitened gradient of a point."""
    size, slopes = a[DIMENSION], at(v, a[SCRATCH])
    point[0] = differentiate(ints(a[CHART]), v, at(point, 1), slopes, rng, 1.0)
    gradient = at(point, 1 + size)
    for k in range(size):
        gradient[k] = 0.0
    add_product(a, v, a[RIGHT], a[LEFT], 1.0, slopes, gradient)
    v[a[STATE] + WORK] += v[a[STATE] + STEP_WORK]


@kernel
def kick(point: Floats, size: int, length: float) -> float:
    """Push the momentum along the gradient. Returns the energy."""
    gradient, momentum, squares = at(point, 1 + size), at(point, 1 + 2 * size), 0.0
    for k in range(size):
        pushed = momentum[k] + length * gradient[k]
        momentum[k] = pushed
        squares = accumulate(squares, pushed * pushed)
    return 0.5 * squares - point[0]


@kernel
def launch(a: Ints, v: Floats, point: Floats, rng: int) -> float:
    """Copy the current point, with a fresh momentum. Returns the energy."""
    size = a[DIMENSION]
    copy(at(v, a[CURRENT]), point, 1 + 2 * size)
    fill_with_normals(rng, at(point, 1 + 2 * size), size)
    return kick(point, size, 0.0)


@kernel
def leapfrog(
    a: Ints, v: Floats, point: Floats, tangent: float, start: float, error: float, rng: int
) -> float:
    """Step by the angle h, where tangent = tan(h/2), from a point whose energy is start + error.

    Returns the new error. If the trajectory must end, counts why and returns DIVERGENT_ERROR,
    or inf at a wall.
    """
    size = a[DIMENSION]
    kick(point, size, tangent)
    sine = 2.0 * tangent / (1.0 + tangent * tangent)
    add_product(a, v, a[LEFT], a[RIGHT], sine, at(point, 1 + 2 * size), at(point, 1))
    evaluate(a, v, point, rng)
    new_error = kick(point, size, tangent) - start
    if new_error < DIVERGENT_ERROR:
        return new_error
    if point[0] == -INFINITY and error < UNSTABLE_ERROR:
        v[a[STATE] + INVALID] += 1.0
        return INFINITY
    v[a[STATE] + DIVERGENCES] += 1.0
    return DIVERGENT_ERROR
