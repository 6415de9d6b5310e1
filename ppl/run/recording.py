"""The native loop that runs sweeps and records what is due after each."""

from __future__ import annotations

from ppl.jit import Floats, Ints, at, floats, ints, kernel, run

# The record of one track. DUE is the sweep after which its next row is written, and LEFT the
# number of rows that it still has room for.
SCHEDULE, GENERATOR, CELLS, WIDTH, ROW, EVERY, DUE, LEFT = range(8)
FIELDS = 8


@kernel
def sweep_and_record(
    sweep: int, v: Floats, rng: int, done: int, stop: int, tracks: Ints, count: int, total: int
) -> None:
    """A track's row is its cells after its schedule has run. `total` gets what that returns."""
    while done < stop:
        run(sweep, v, rng)
        done += 1
        for k in range(count):
            track = at(tracks, k * FIELDS)
            if track[DUE] == done and track[LEFT] > 0:
                v[total] = run(track[SCHEDULE], v, track[GENERATOR])
                row, cells = floats(track[ROW]), ints(track[CELLS])
                for j in range(track[WIDTH]):
                    row[j] = v[cells[j]]
                track[ROW] += 8 * track[WIDTH]
                track[DUE] += track[EVERY]
                track[LEFT] -= 1


@kernel
def replay(
    schedule: int,
    v: Floats,
    rng: int,
    rows: int,
    given: Floats,
    inputs: Ints,
    reads: int,
    results: Floats,
    outputs: Ints,
    writes: int,
) -> None:
    """For each row: put its given values in the input cells, run, and copy the output cells."""
    for row in range(rows):
        for j in range(reads):
            v[inputs[j]] = given[row * reads + j]
        run(schedule, v, rng)
        for j in range(writes):
            results[row * writes + j] = v[outputs[j]]
