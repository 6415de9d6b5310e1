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


@kernel
def add_columns(
    y: Floats, rows: int, m: Floats, n: int, count: int, sign: float, w: Floats, stride: int
) -> None:
    """Add sign * w[k * stride] times column k of m, for k < count. Columns lie n cells apart.

    They go four at a time, so that y is seldom stored. The last is repeated, with no weight.
    """
    for k in range(0, count, 4):
        k1, k2, k3 = min(k + 1, count - 1), min(k + 2, count - 1), min(k + 3, count - 1)
        c0, w0 = at(m, k * n), sign * w[k * stride]
        c1, w1 = at(m, k1 * n), sign * w[k1 * stride] if k1 > k else 0.0
        c2, w2 = at(m, k2 * n), sign * w[k2 * stride] if k2 > k1 else 0.0
        c3, w3 = at(m, k3 * n), sign * w[k3 * stride] if k3 > k2 else 0.0
        for i in range(rows):
            y[i] += w0 * c0[i] + w1 * c1[i] + w2 * c2[i] + w3 * c3[i]


@kernel(inline=True)
def scale(y: Floats, c: float, n: int) -> None:
    for i in range(n):
        y[i] *= c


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
        add_columns(column, n - j, at(m, j), n, j, -1.0, at(m, j), n)
        if not 0.0 < column[0] < math.inf:
            return False
        scale(column, 1.0 / math.sqrt(column[0]), n - j)
    return True


@kernel
def symmetric_cholesky(m: Floats, n: int) -> bool:
    """As `cholesky`, and also False if m is not symmetric to within rounding."""
    for j in range(n):
        for i in range(j + 1, n):
            gap = abs(m[j * n + i] - m[i * n + j])
            if gap != 0.0:
                size = math.sqrt(abs(m[i * n + i])) * math.sqrt(abs(m[j * n + j]))
                if not gap <= ASYMMETRY * size:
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
        add_columns(at(y, j * n), n, a, n, n, 1.0, at(b, j * n), 1)


@kernel
def invert_factored(lower: Floats, n: int, y: Floats) -> None:
    """Set y to the inverse of L L'. That is U U', where the upper triangle U solves U L' = I."""
    fill(y, n * n, 0.0)
    for j in range(n):
        column = at(y, j * n)
        column[j] = 1.0
        add_columns(column, j, y, n, j, -1.0, at(lower, j), n)
        scale(column, 1.0 / lower[j * n + j], j + 1)
    for j in range(n):
        column = at(y, j * n)
        scale(column, column[j], j + 1)
        add_columns(column, j + 1, at(column, n), n, n - j - 1, 1.0, at(column, n + j), n)
        for i in range(j):
            y[i * n + j] = column[i]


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
