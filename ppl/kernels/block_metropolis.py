"""Random-walk Metropolis on blocks of cells, with the robust adaptation of Vihola (2012)."""

from __future__ import annotations

import math

from ppl.jit import Floats, Ints, at, ints, kernel
from ppl.kernels.random import standard_exponential, standard_normal
from ppl.kernels.sites import (
    ACCEPTED,
    ADAPTING,
    CELLS,
    COUNT,
    PROPOSED,
    ROUNDS,
    STATE,
    TABLE,
    log_conditional,
    refresh,
)

BEST_ACCEPTANCE = 0.234
NODE_OFFSETS, FACTORS, SCRATCH = 17, 18, 19  # further fields of the record of `sites`


@kernel
def metropolis_blocks(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Block b proposes x + S z. Its square matrix S lies at the address FACTORS[b]."""
    cells, offsets, state = ints(a[CELLS]), ints(a[NODE_OFFSETS]), at(v, a[STATE])
    bounds = at(v, a[TABLE])
    for block in range(first, last):
        start, n = offsets[2 * block], offsets[2 * block + 1]
        factor, z = at(v, ints(a[FACTORS])[block]), at(v, a[SCRATCH])
        step, before = at(z, n), at(z, 2 * n)
        height, length = log_conditional(a, v, start, v[cells[start]]), 0.0
        for i in range(n):
            z[i], step[i], before[i] = standard_normal(rng), 0.0, v[cells[start + i]]
            length += z[i] * z[i]
        inside = True
        for i in range(n):
            for j in range(n):
                step[i] += factor[i * n + j] * z[j]
            v[cells[start + i]] = x = before[i] + step[i]
            inside = inside and bounds[start + i] < x < bounds[a[COUNT] + start + i]
        gain = log_conditional(a, v, start, v[cells[start]]) - height if inside else -math.inf
        state[PROPOSED] += 1.0
        if gain > -standard_exponential(rng):
            state[ACCEPTED] += 1.0
        else:
            for i in range(n):
                v[cells[start + i]] = before[i]
            refresh(a, v, start)
        if state[ADAPTING] != 0.0:  # stretch or shrink S along the direction just tried
            chance = math.exp(min(gain, 0.0)) if gain == gain else 0.0
            rate = min(1.0, n * (state[ROUNDS] + 1.0) ** (-2.0 / 3.0))
            stretch = (math.sqrt(1.0 + rate * (chance - BEST_ACCEPTANCE)) - 1.0) / length
            for i in range(n):
                for j in range(n):
                    factor[i * n + j] += stretch * step[i] * z[j]
    state[ROUNDS] += 1.0
    return 0.0
