"""Procedures that put a vector in ascending order, ties by position. One NaN makes all NaN."""

import math

from ppl.jit import Floats, Ints, at, kernel
from ppl.kernels.linalg import fill

RUN = 8  # cells that are sorted by insertion before any merging


@kernel
def argsort(x: Floats, n: int, positions: Floats, spare: Floats) -> bool:
    """Set the positions, from 0, of the cells of x in ascending order. False if one is NaN."""
    for i in range(n):
        if math.isnan(x[i]):
            return False
        j = i
        while j % RUN > 0 and x[int(positions[j - 1])] > x[i]:
            positions[j] = positions[j - 1]
            j -= 1
        positions[j] = i
    width = min(RUN, n)
    while width < n:
        for start in range(0, n - width, 2 * width):
            # Set the left run aside, and merge until it is used up: the rest is then in place.
            for i in range(width):
                spare[i] = positions[start + i]
            left, right, stop = 0, start + width, min(start + 2 * width, n)
            while left < width:
                if right < stop and x[int(positions[right])] < x[int(spare[left])]:
                    positions[left + right - width] = positions[right]
                    right += 1
                else:
                    positions[left + right - width] = spare[left]
                    left += 1
        width *= 2
    return True


@kernel
def order(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = sizes[0]
    offset = 1.0 if argsort(x, n, y, work) else math.nan
    for i in range(n):
        y[i] += offset


@kernel
def sort(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = sizes[0]
    valid = argsort(x, n, work, y)
    for i in range(n):
        y[i] = x[int(work[i])] if valid else math.nan


@kernel
def ranks(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = sizes[0]
    if not argsort(x, n, work, y):
        fill(y, n, math.nan)
        return
    for i in range(n):
        y[int(work[i])] = i + 1


@kernel
def sort_adjoint(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """Each cell gets the gradient of the place that it went to."""
    n = sizes[0]
    gradient = at(x, 2 * n)
    ranks(x, sizes, y, work, rng)
    for i in range(n):
        if not math.isnan(y[i]):
            y[i] = gradient[int(y[i]) - 1]
