"""Routines that gather an array procedure's arguments, call it, and scatter its result."""

from __future__ import annotations

from ppl.jit import Floats, Ints, apply, at, ints, kernel


def scratch_needed(inputs: int, outputs: int, work: int) -> int:
    return 2 * (inputs + outputs) + work


@kernel
def call_procedure(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    in_from, inputs, out_from, outputs = ints(a[2]), ints(a[3]), ints(a[4]), ints(a[5])
    sizes, arity, x = ints(a[6]), a[7], at(v, a[8])
    for row in range(first, last):
        given, made = in_from[row + 1] - in_from[row], out_from[row + 1] - out_from[row]
        y = at(x, given)
        for k in range(given):
            x[k] = v[inputs[in_from[row] + k]]
        apply(a[1], x, at(sizes, row * arity), y, at(y, made), rng)
        for k in range(made):
            v[outputs[out_from[row] + k]] = y[k]
    return 0.0


@kernel
def call_adjoint(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    in_from, inputs, out_from, outputs = ints(a[2]), ints(a[3]), ints(a[4]), ints(a[5])
    sizes, arity, x = ints(a[6]), a[7], at(v, a[8])
    input_slopes, output_slopes = ints(a[9]), ints(a[10])
    for step in range(last - first):
        row = last - 1 - step
        given, made = in_from[row + 1] - in_from[row], out_from[row + 1] - out_from[row]
        y = at(x, given + 2 * made)
        for k in range(given):
            x[k] = v[inputs[in_from[row] + k]]
        for k in range(made):
            x[given + k] = v[outputs[out_from[row] + k]]
            x[given + made + k] = v[output_slopes[out_from[row] + k]]
        apply(a[1], x, at(sizes, row * arity), y, at(y, given), rng)
        for k in range(given):
            v[input_slopes[in_from[row] + k]] += y[k]
    return 0.0
