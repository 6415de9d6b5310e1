"""The search for a valid starting point: sites move so that fewer densities are zero."""

from __future__ import annotations

import math

from ppl.jit import Floats, Ints, at, ints, invoke, kernel, run_part
from ppl.kernels.random import standard_exponential, standard_uniform
from ppl.kernels.sites import (
    BLANKETS,
    CELLS,
    COUNT,
    MARKS,
    MIRRORS,
    PEER_COUNTS,
    PEERS,
    SCHEDULE,
    STATE,
    TABLE,
    WHOLE,
    refresh,
)

INFINITY = math.inf
TRIES = 12
ZEROS, LATENESS, HEIGHT, EVALUATED = range(4)  # what `survey` finds, in place of the counters


@kernel
def survey(a: Ints, v: Floats, k: int) -> None:
    """Count the rows of site k's blanket that have no density, and add up the others."""
    found, runs = at(v, a[STATE]), ints(a[SCHEDULE])
    marks = at(ints(a[MARKS]), 2 * ints(a[BLANKETS])[k])
    run_part(a[SCHEDULE], marks[0], marks[1], v, 0)
    found[ZEROS] = found[LATENESS] = found[HEIGHT] = 0.0
    for j in range(marks[1], marks[2]):
        for row in range(runs[3 * j + 2], runs[3 * j + 3]):
            height = invoke(runs[3 * j + 1], v, 0, row, row + 1)
            found[EVALUATED] += 1.0
            if abs(height) < INFINITY:
                found[HEIGHT] += height
            else:
                found[ZEROS] += 1.0
                found[LATENESS] += row


@kernel
def candidate(rng: int, x: float, lower: float, upper: float, whole: int) -> float:
    """A value inside the bounds, at any distance from x."""
    side = 1.0 if standard_uniform(rng) < 0.5 else -1.0
    kind, y = standard_uniform(rng), x if abs(x) < INFINITY else 0.0
    if kind < 0.3 and upper - lower < INFINITY:
        y = lower + (upper + whole - lower) * standard_uniform(rng) - 0.5 * whole
    elif kind < 0.6 and not whole:
        y *= math.exp(side * 2.0 * standard_exponential(rng))
    else:
        y += side * math.exp(
            (2.0 - whole) * (standard_exponential(rng) - standard_exponential(rng))
            + whole * standard_exponential(rng)
        )
    if whole:
        return max(min((y + 0.5) // 1.0, upper), lower)
    return y if lower < y < upper else x


@kernel
def repair_sites(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Try other values for each site that sees a zero. Returns the rows evaluated.

    Among equally bad states it leans towards those whose zeros lie in earlier rows, which walks a
    contradiction in a series of states back to where it can be resolved.
    """
    cells, bounds, found = ints(a[CELLS]), at(v, a[TABLE]), at(v, a[STATE])
    found[EVALUATED] = 0.0
    for k in range(first, last):
        survey(a, v, k)
        zeros, lateness, height = found[ZEROS], found[LATENESS], found[HEIGHT]
        mirror, peers = ints(a[MIRRORS])[k], ints(a[PEER_COUNTS])[k]
        for _ in range(TRIES):
            if zeros == 0.0:
                break
            x = v[cells[k]]
            y = candidate(rng, x, bounds[k], bounds[a[COUNT] + k], a[WHOLE])
            peer = ints(a[PEERS])[k] + int(standard_uniform(rng) * peers) if peers else k
            rest = v[cells[peer]] + x - y
            fits = peer != k and bounds[peer] <= rest <= bounds[a[COUNT] + peer]
            if y == x or (peers and not fits):
                continue
            before = v[cells[peer]]
            v[cells[peer]] = rest
            v[cells[k]] = v[mirror if mirror >= 0 else cells[k]] = y
            survey(a, v, k)
            likely = found[HEIGHT] > height - 2.0 - 3.0 * standard_exponential(rng)
            leaning = found[LATENESS] <= lateness or standard_uniform(rng) < 0.05
            if found[ZEROS] < zeros or (found[ZEROS] == zeros and likely and leaning):
                zeros, lateness, height = found[ZEROS], found[LATENESS], found[HEIGHT]
            else:
                v[cells[peer]] = before
                v[cells[k]] = v[mirror if mirror >= 0 else cells[k]] = x
                refresh(a, v, k)
    return found[EVALUATED]
