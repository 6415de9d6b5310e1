"""A step of the sweep that is on trial in warm-up, and is kept only if it pays its way."""

from __future__ import annotations

from ppl.jit import Floats, Ints, at, floats, ints, kernel, run
from ppl.kernels.sites import on_the_line

STEP, CELLS, LOWER, UPPER, STATE = range(1, 6)  # the record
KEPT, MEASURING, SWEEPS, ROWS = range(4)  # the state, and then rows with an entry for each cell
LAST, SUM, SQUARES, OWN_JUMPS, OTHER_JUMPS = range(5)  # the rows; jumps are squared


@kernel
def on_trial(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Run the step, and measure how far it and the rest of the sweep move each of some cells."""
    state, cells, n = at(v, a[STATE]), ints(a[CELLS]), last
    rows, measured = at(state, ROWS), n if state[MEASURING] != 0.0 else 0
    for k in range(measured):
        u = on_the_line(v[cells[k]], floats(a[LOWER])[k], floats(a[UPPER])[k])
        if state[SWEEPS] > 0.0:
            rows[OTHER_JUMPS * n + k] += (u - rows[LAST * n + k]) ** 2
        rows[LAST * n + k] = u
    if state[KEPT] != 0.0:
        run(a[STEP], v, rng)
        state[SWEEPS] += 1.0
    for k in range(measured):
        u = on_the_line(v[cells[k]], floats(a[LOWER])[k], floats(a[UPPER])[k])
        rows[OWN_JUMPS * n + k] += (u - rows[LAST * n + k]) ** 2
        rows[LAST * n + k] = u
        rows[SUM * n + k] += u
        rows[SQUARES * n + k] += u * u
    return 0.0
