"""The eigenvalues of a symmetric matrix: Householder's reduction, then bisection."""

import math

from ppl.jit import Floats, at, kernel, select
from ppl.kernels.linalg import add_multiple, dot, fill

NEGLIGIBLE = 1e-100  # beside a matrix whose largest row sum is 1; its square does not underflow
HALVINGS = 56


@kernel
def tridiagonalise(m: Floats, n: int, work: Floats) -> None:
    """Make the lower triangle tridiagonal, keeping the eigenvalues. work has n cells."""
    for j in range(n - 2):
        size, v = n - j - 1, at(m, j * n + j + 1)
        norm = math.copysign(math.sqrt(dot(v, v, size)), v[0])
        if abs(norm) < NEGLIGIBLE:
            continue
        # Reflecting the rest A by I - v v' / h gives A - v u' - u v', where
        # u = p - (v' p / 2 h) v and p = A v / h.
        v[0] += norm
        h = norm * v[0]
        fill(work, size, 0.0)
        for c in range(size):
            column = at(m, (j + 1 + c) * (n + 1))
            work[c] += dot(column, at(v, c), size - c) / h
            add_multiple(at(work, c + 1), v[c] / h, at(column, 1), size - c - 1)
        add_multiple(work, -0.5 * dot(v, work, size) / h, v, size)
        for c in range(size):
            column = at(m, (j + 1 + c) * (n + 1))
            add_multiple(column, -work[c], at(v, c), size - c)
            add_multiple(column, -v[c], at(work, c), size - c)
        v[0] = -norm


@kernel
def eigenvalues(m: Floats, n: int, y: Floats, work: Floats) -> None:
    """Set y to the eigenvalues of a finite symmetric m, ascending.

    m is overwritten, and work has 2 n cells.
    """
    radius = 0.0  # Gershgorin's bound on the eigenvalues
    for j in range(n):
        total = 0.0
        for i in range(n):
            total += abs(m[j * n + i])
        radius = max(radius, total)
    fill(y, n, 0.0)
    if radius == 0.0:
        return
    for i in range(n * n):
        m[i] /= radius
    tridiagonalise(m, n, work)
    # Sturm: T - y I has one negative pivot for each eigenvalue below y. All n searches go in step.
    pivots, below, step = work, at(work, n), 1.0
    for _ in range(HALVINGS):
        fill(pivots, n, 1.0)
        fill(below, n, 0.0)
        for j in range(n):
            centre = m[j * n + j]
            beside = m[(j - 1) * n + j] if j > 0 else 0.0
            for k in range(n):
                pivot = centre - y[k] - beside * beside / pivots[k]
                pivots[k] = select(abs(pivot) < NEGLIGIBLE, -NEGLIGIBLE, pivot)
                below[k] += select(pivot < NEGLIGIBLE, 1.0, 0.0)
        step *= 0.5
        for k in range(n):
            y[k] += select(below[k] > k, -step, step)
    for k in range(n):
        y[k] *= radius
