"""Procedures on square matrices, and their adjoints. See `Procedure` for the signature."""

import math

from ppl.jit import Floats, Ints, at, kernel
from ppl.kernels.linalg import (
    fill,
    invert_factored,
    multiply,
    scale,
    side,
    symmetric_cholesky,
)


@kernel
def inverse(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = side(sizes[0])
    if symmetric_cholesky(x, n):
        invert_factored(x, n, y)
    else:
        fill(y, n * n, math.nan)


@kernel
def inverse_adjoint(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """-Y G Y, where Y is the inverse and G its gradient."""
    n, result = side(sizes[0]), at(x, sizes[0])
    multiply(result, at(result, n * n), n, x)
    multiply(x, result, n, y)
    scale(y, -1.0, n * n)


@kernel
def logdet(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = side(sizes[0])
    y[0] = math.nan
    if symmetric_cholesky(x, n):
        y[0] = 0.0
        for j in range(n):
            y[0] += 2.0 * math.log(x[j * n + j])


@kernel
def logdet_adjoint(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    inverse(x, sizes, y, work, rng)
    scale(y, x[sizes[0] + 1], sizes[0])


@kernel(inline=True)
def read_diagonal(m: Floats, n: int, v: Floats) -> None:
    for i in range(n):
        v[i] = m[i * n + i]


@kernel(inline=True)
def make_diagonal(v: Floats, n: int, m: Floats) -> None:
    fill(m, n * n, 0.0)
    for i in range(n):
        m[i * n + i] = v[i]


@kernel
def diagonal(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    read_diagonal(x, side(sizes[0]), y)


@kernel
def diagonal_adjoint(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = side(sizes[0])
    make_diagonal(at(x, n * n + n), n, y)


@kernel
def diagonal_matrix(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    make_diagonal(x, sizes[0], y)


@kernel
def diagonal_matrix_adjoint(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n = sizes[0]
    read_diagonal(at(x, n + n * n), n, y)
