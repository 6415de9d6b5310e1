"""Procedures on maps. adj lists the num[i] neighbours of each area in turn, counting from 1."""

import math

from ppl.jit import Floats, Ints, at, kernel
from ppl.kernels.eigenvalues import eigenvalues
from ppl.kernels.linalg import fill
from ppl.kernels.multivariate import is_count

MAP_ASYMMETRY = 0.01  # the weights of a map are often typed to three digits


@kernel
def is_map(adj: Floats, links: int, num: Floats, areas: int) -> bool:
    listed = 0.0
    for i in range(areas):
        listed += num[i] if is_count(num[i]) else math.nan
    for link in range(links):
        if not (is_count(adj[link]) and 1.0 <= adj[link] <= areas):
            return False
    return listed == links


@kernel(inline=True)
def find_root(parents: Floats, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[int(parents[i])]
        i = int(parents[i])
    return i


@kernel
def car_rank(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """Areas less connected components: the number of links that join two components."""
    areas, adj, num = sizes[1], x, at(x, sizes[0])
    y[0] = math.nan
    if not is_map(adj, sizes[0], num, areas):
        return
    for i in range(areas):
        work[i] = i
    link = joins = 0
    for i in range(areas):
        for _ in range(int(num[i])):
            a, b = find_root(work, i), find_root(work, int(adj[link]) - 1)
            work[a] = b
            joins += a != b
            link += 1
    y[0] = joins


@kernel
def car_eigenvalues(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    """The eigenvalues of C, which are those of the symmetric C[i, j] sqrt(M[j] / M[i]).

    Where rounding has left that slightly asymmetric they are those of its symmetric part, which
    is all that a normal density sees.
    """
    links, n = sizes[1], sizes[2]
    adj, num, variances = at(x, links), at(x, 2 * links), at(x, 2 * links + n)
    fill(y, n, math.nan)
    if not is_map(adj, links, num, n):
        return
    for i in range(n):
        if not 0.0 < variances[i] < math.inf:
            return
    fill(work, n * n, 0.0)
    link = 0
    for i in range(n):
        for _ in range(int(num[i])):
            j = int(adj[link]) - 1
            work[j * n + i] += x[link] * math.sqrt(variances[j] / variances[i])
            link += 1
    for j in range(n):
        for i in range(j, n):
            cell, mirror = work[j * n + i], work[i * n + j]
            if not abs(cell - mirror) <= MAP_ASYMMETRY * abs(cell) < math.inf:
                return
            work[j * n + i] = work[i * n + j] = (cell + mirror) / 2
    eigenvalues(work, n, y, at(work, n * n))


@kernel
def distances(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    n, east, north = sizes[0], x, at(x, sizes[0])
    for j in range(n):
        for i in range(n):
            across, up = east[i] - east[j], north[i] - north[j]
            y[j * n + i] = math.sqrt(across * across + up * up)
