"""Drawing finite latents from tables of weights, each given the one before it."""

from ppl.jit import Floats, Ints, at, floats, ints, kernel
from ppl.kernels.random import standard_uniform

# The record. Row r lists its parent's cell, then the cells of its weights for each parent value.
OFFSETS, ITEMS, CELLS, WIDTHS, LEAST, PARENT_LEAST = range(1, 7)


@kernel
def draw_states(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    offsets, cells, widths = ints(a[OFFSETS]), ints(a[CELLS]), ints(a[WIDTHS])
    least, parent_least = floats(a[LEAST]), floats(a[PARENT_LEAST])
    for r in range(first, last):
        row, width = at(ints(a[ITEMS]), offsets[r]), widths[r]
        weights, total = at(row, 1 + int(v[row[0]] - parent_least[r]) * width), 0.0
        for k in range(width):
            total += v[weights[k]]
        level, reached, passed = standard_uniform(rng) * total, 0.0, 0
        for k in range(width - 1):
            reached += v[weights[k]]
            passed += 1 if reached <= level else 0
        v[cells[r]] = least[r] + passed
    return 0.0


@kernel
def draw_positions(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Draw from histograms of a[4] unit bins. Each row has a total, a first bin and a cell."""
    totals, starts, cells = ints(a[1]), ints(a[2]), ints(a[3])
    for r in range(first, last):
        level, heights, k = standard_uniform(rng) * v[totals[r]], at(v, starts[r]), 0
        while k < a[4] - 1 and level >= heights[k]:
            level -= heights[k]
            k += 1
        v[cells[r]] = k + standard_uniform(rng)
    return 0.0
