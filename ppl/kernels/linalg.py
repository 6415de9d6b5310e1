"""Dense linear algebra on column-major n by n matrices. Inner loops run down a column."""

import math

from ppl.jit import Floats, accumulate, at, kernel
from ppl.kernels.random import standard_gamma, standard_normal

#: How far a cell may be from its mirror image, relative to its scale.
ASYMMETRY = 1e-7


@kernel(inline=True)
def fill(y: Floats, n: int, value: float) -> None:
    for i in range(n):
        y[i] = value


@kernel(inline=True)
def add_multiple(y: Floats, c: float, x: Floats, n: int) -> None:
    for i in range(n):
        y[i] += c * x[i]


@kernel(inline=True)
def dot(x: Floats, y: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total = accumulate(total, x[i] * y[i])
    return total


@kernel(inline=True)
def side(cells: int) -> int:
    """The number of rows of a square matrix."""
    return int(math.sqrt(cells))


@kernel
def cholesky(m: Floats, n: int) -> bool:
    """Overwrite the lower triangle with L, where m = L L'; the upper is neither read nor set.

    False if m is not positive definite.
    """
    for j in range(n):
        column = at(m, j * n + j)
        for k in range(j):
            add_multiple(column, -m[k * n + j], at(m, k * n + j), n - j)
        if not 0.0 < column[0] < math.inf:
            return False
        scale = 1.0 / math.sqrt(column[0])
        for i in range(n - j):
            column[i] *= scale
    return True


@kernel
def symmetric_cholesky(m: Floats, n: int) -> bool:
    """As `cholesky`, and also False if m is not symmetric to within rounding."""
    for j in range(n):
        for i in range(j + 1, n):
            gap = abs(m[j * n + i] - m[i * n + j])
            if gap != 0.0:
                scale = math.sqrt(abs(m[i * n + i])) * math.sqrt(abs(m[j * n + j]))
                if not gap <= ASYMMETRY * scale:
                    return False
    return cholesky(m, n)


@kernel
def solve_lower(lower: Floats, n: int, b: Floats) -> None:
    """Overwrite b with the solution of L x = b."""
    for j in range(n):
        b[j] /= lower[j * n + j]
        add_multiple(at(b, j + 1), -b[j], at(lower, j * n + j + 1), n - j - 1)


@kernel
def solve_upper(lower: Floats, n: int, b: Floats) -> None:
    """Overwrite b with the solution of L' x = b."""
    for j in range(n - 1, -1, -1):
        known = dot(at(lower, j * n + j + 1), at(b, j + 1), n - j - 1)
        b[j] = (b[j] - known) / lower[j * n + j]


@kernel
def multiply(a: Floats, b: Floats, n: int, y: Floats) -> None:
    fill(y, n * n, 0.0)
    for j in range(n):
        for k in range(n):
            add_multiple(at(y, j * n), b[j * n + k], at(a, k * n), n)


@kernel(inline=True)
def mirror_lower(m: Floats, n: int) -> None:
    for j in range(n):
        for i in range(j + 1, n):
            m[i * n + j] = m[j * n + i]


@kernel
def wishart(r: Floats, n: int, k: float, y: Floats, work: Floats, rng: int) -> None:
    """Draw y from the Wishart with mean k inverse(r), or NaN if there is none. r is overwritten.

    Bartlett: y = B B' with B = inverse(L') A and r = L L'. A is lower triangular, with normals
    below its diagonal and chi variates on it. work holds a column of B at a time.
    """
    if not (n - 1 < k < math.inf and symmetric_cholesky(r, n)):
        fill(y, n * n, math.nan)
        return
    fill(y, n * n, 0.0)
    for c in range(n):
        fill(work, c, 0.0)
        work[c] = math.sqrt(2.0 * standard_gamma(rng, 0.5 * (k - c)))
        for i in range(c + 1, n):
            work[i] = standard_normal(rng)
        solve_upper(r, n, work)
        for j in range(n):
            add_multiple(at(y, j * n + j), work[j], at(work, j), n - j)
    mirror_lower(y, n)
