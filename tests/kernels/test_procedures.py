"""Array procedures against NumPy, SciPy and enumeration, as machine code and as plain Python."""

import math
import sys
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ppl.jit import rng_address
from ppl.kernels import linalg
from ppl.kernels.procedures import PROCEDURES

NAN, INF = math.nan, math.inf
GUARD = 7e77  # fills every buffer, and four cells past its end
P = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
MU = np.array([1.0, -2.0, 0.5])
W = np.array([0.5, 0.0, 3.0, 1.0, 0.2])
PATH = [2, 1, 3, 2], [1, 2, 1]  # adj and num of three areas in a row

VALID = {
    **dict.fromkeys(("inverse", "logdet", "diagonal"), (P,)),
    **dict.fromkeys(("sort", "order", "ranks", "diagonal_matrix"), (W,)),
    **dict.fromkeys(("random_dirichlet", "random_category"), (W,)),
    **dict.fromkeys(("random_multinomial", "random_subset", "log_symmetric_sum"), (W, 2)),
    **dict.fromkeys(("random_mnorm", "random_mnorm_vcov"), (MU, P)),
    "random_wishart": (P, 4.5),
    "random_walk": (2.0, [1, 2, 3, 4]),
    "car_rank": PATH,
    "car_eigenvalues": ([1, 0.5, 0.5, 1], *PATH, [1, 0.5, 1]),
    "distances": (MU, W[:3]),
}


def flatten(arrays):
    return np.concatenate([np.ravel(a, order="F") for a in arrays], dtype=float)


def execute(function, procedure, args, extra, cells, generator):
    """Call a kernel on buffers of the declared sizes, and check that it keeps inside them."""
    sizes = np.array([np.size(a) for a in args], dtype=np.int64)
    assert not procedure.mismatch(*sizes[:, None]).any()
    x = flatten([*args, *extra, [GUARD] * 4])
    y, work = np.full(cells + 4, GUARD), np.full(procedure.work(*sizes[:, None])[0] + 4, GUARD)
    generator = generator or np.random.default_rng(0)
    rng = rng_address(generator)
    if function in (procedure.kernel, procedure.adjoint):  # plain Python checks reads too
        function(x[:-4], sizes, y[:-4], work[:-4], rng)
    else:
        function(x, sizes, y, work, rng)
    assert (flatten([x[-4:], y[-4:], work[-4:]]) == GUARD).all()
    return y[:-4]


def call(name, *args, generator=None, native=True):
    procedure = PROCEDURES[name]
    shape = [axis[0] for axis in procedure.shape(*(np.array([np.size(a)]) for a in args))]
    function = procedure.kernel.native if native else procedure.kernel
    result = execute(function, procedure, args, (), math.prod(shape), generator)
    return result.reshape(shape, order="F")


def adjoint(name, args, gradient):
    procedure, extra = PROCEDURES[name], (call(name, *args), gradient)
    return execute(procedure.adjoint.native, procedure, args, extra, flatten(args).size, None)


def draws(name, *args, count=3000):
    generator = np.random.default_rng(1)
    return np.array([call(name, *args, generator=generator) for _ in range(count)])


def assert_follows(sample, distribution):
    assert stats.kstest(sample, distribution.cdf).pvalue > 1e-4


def assert_frequencies(sample, masses):
    counts = Counter(sample)
    assert set(counts) <= set(masses)
    expected = np.array(list(masses.values())) / sum(masses.values()) * counts.total()
    assert stats.chisquare([counts[key] for key in masses], expected).pvalue > 1e-4


def definite(n):
    a = np.random.default_rng(n).normal(size=(n, n + 3))
    return a @ a.T


@pytest.mark.parametrize("name", PROCEDURES)
def test_machine_code_matches_python(name):
    assert len(VALID[name]) == len(PROCEDURES[name].ranks)
    assert PROCEDURES[name].random == name.startswith("random_")
    result = call(name, *VALID[name])
    assert np.isfinite(result).all()
    assert_allclose(result, call(name, *VALID[name], native=False), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", PROCEDURES)
def test_any_value_in_any_cell_is_safe(name):
    for k, argument in enumerate(VALID[name]):
        for cell in range(np.size(argument)):
            for value in (NAN, INF, -INF, -1.0, 0.0, 5e-324, 1e308):
                args = [np.array(a, dtype=float) for a in VALID[name]]
                args[k].flat[cell] = value
                result = call(name, *args)
                assert not (result == GUARD).any()
                if math.isnan(value) and name != "diagonal":
                    assert np.isnan(result).any()
                if PROCEDURES[name].adjoint:
                    assert not (adjoint(name, args, np.ones_like(result)) == GUARD).any()


@pytest.mark.parametrize("name", PROCEDURES)
def test_empty_arrays_are_safe(name):
    args = [np.zeros(0) if rank else 0.0 for rank in PROCEDURES[name].ranks]
    assert_array_equal(call(name, *args), call(name, *args, native=False))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("inverse", ([[1, 2], [2, 1]],)),
        ("inverse", ([[1, 1], [1, 1]],)),
        ("inverse", ([[1, 0.5], [0.500001, 1]],)),
        ("logdet", (-P,)),
        ("sort", ([1, NAN, 0],)),
        ("order", ([1, NAN, 0],)),
        ("ranks", ([1, NAN, 0],)),
        ("random_mnorm", (MU, -P)),
        ("random_mnorm_vcov", (MU, np.tril(P))),
        ("random_wishart", (P, 2)),
        ("random_dirichlet", ([0, 0],)),
        ("random_category", ([2, -1],)),
        ("random_multinomial", (W, 1.5)),
        ("random_subset", (W, 5)),
        ("log_symmetric_sum", (W, -1)),
        ("random_walk", (0, [1, 2])),
        ("random_walk", (1, [1, 2, 2])),
        ("car_rank", ([2, 3], [1, 1])),
        ("car_rank", ([2, 0], [1, 1])),
        ("car_rank", ([2, 1], [1, 2])),
        ("car_rank", ([2, 1], [3, -1])),
        ("car_eigenvalues", ([1, 0.5, 0.5, 1], *PATH, [1, 1, 1])),
    ],
)
def test_invalid_values_give_nan(name, args):
    assert np.isnan(call(name, *args)).all()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("inverse", [[4, 6]]),
        ("random_mnorm", [[2, 2], [4, 9]]),
        ("random_wishart", [[9, 9], [1, 2]]),
        ("random_subset", [[3, 3], [1, 3]]),
        ("random_walk", [[1, 2], [3, 3]]),
        ("distances", [[3, 3], [3, 4]]),
        ("car_eigenvalues", [[4, 4], [4, 4], [3, 3], [3, 4]]),
    ],
)
def test_sizes_are_checked_for_each_instance(name, cells):
    assert_array_equal(PROCEDURES[name].mismatch(*np.array(cells)), [False, True])


@pytest.mark.parametrize("n", [1, 2, 5, 37])
def test_linear_algebra(n):
    m = definite(n)
    lower, b = flatten([m]), np.arange(1.0, n + 1)
    assert linalg.cholesky.native(lower, n)
    assert_allclose(np.tril(lower.reshape(n, n).T), np.linalg.cholesky(m), atol=1e-12)
    linalg.solve_lower.native(lower, n, b)
    linalg.solve_upper.native(lower, n, b)
    assert_allclose(m @ b, np.arange(1, n + 1), rtol=1e-10)
    inverse = call("inverse", m + 1e-9 * np.triu(m, 1))
    assert_array_equal(inverse, inverse.T)
    assert_allclose(inverse, np.linalg.inv(m), atol=1e-11)
    assert_allclose(call("logdet", m), np.linalg.slogdet(m)[1], rtol=1e-12)
    assert_array_equal(call("diagonal", m), np.diag(m))
    assert_array_equal(call("diagonal_matrix", b), np.diag(b))


@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 16, 17, 100, 20_001])
def test_sorting(n):
    v = np.random.default_rng(n).integers(n // 3 + 2, size=n)
    assert_array_equal(call("sort", v), np.sort(v))
    assert_array_equal(call("order", v), np.argsort(v, kind="stable") + 1)
    assert_array_equal(call("ranks", v), stats.rankdata(v, method="ordinal"))


@pytest.mark.parametrize("name", [name for name, p in PROCEDURES.items() if p.adjoint])
def test_adjoints_match_differences(name):
    generator = np.random.default_rng(2)
    first, *rest = VALID[name]
    first = first + 0.1
    gradient = generator.normal(size=call(name, first, *rest).shape)
    found = adjoint(name, (first, *rest), gradient)
    assert not found[first.size :].any()
    for _ in range(5):
        step = 1e-6 * generator.normal(size=first.shape)
        step = step + step.T
        change = call(name, first + step, *rest) - call(name, first - step, *rest)
        assert_allclose(found[: first.size] @ flatten([step]), np.sum(gradient * change) / 2, 1e-6)


def log_sum_of_products(w, k):
    with np.errstate(divide="ignore"):
        return special.logsumexp([-INF, *map(sum, combinations(np.log(w), k))])


@pytest.mark.parametrize("w", [W, [1e-150, 1e150, 1, 3e150, 2, 1e-9], [1e-200] * 4, [9, 8, 7, 6]])
def test_symmetric_sums(w):
    assert call("log_symmetric_sum", w, len(w) + 1) == -INF
    assert call("log_symmetric_sum", w, 0) == 0
    for k in range(1, np.count_nonzero(w) + 1):
        total = log_sum_of_products(w, k)
        assert_allclose(call("log_symmetric_sum", w, k), total, rtol=1e-12)
        others = np.array([log_sum_of_products(np.delete(w, i), k - 1) for i in range(len(w))])
        found = adjoint("log_symmetric_sum", (w, k), 1.0)
        assert_allclose(found[:-1], np.exp(others - total), rtol=1e-10)


def test_large_subsets():
    w = np.full(3000, 5.0)
    expected = math.log(math.comb(3000, 1000)) + 1000 * math.log(5)
    assert_allclose(call("log_symmetric_sum", w, 1000), expected, rtol=1e-12)
    assert_allclose(adjoint("log_symmetric_sum", (w, 1000), 1.0)[:-1], 1 / 15, rtol=1e-10)
    assert [call("random_subset", w, k).sum() for k in (0, 1000, 3000)] == [0, 1000, 3000]


@pytest.mark.parametrize(("areas", "density"), [(1, 0), (2, 1), (9, 1), (30, 0.05), (60, 0.2)])
def test_maps(areas, density):
    generator = np.random.default_rng(areas)
    linked = np.triu(generator.random((areas, areas)) < density, 1)
    linked = linked | linked.T
    adj, num = np.nonzero(linked)[1] + 1, linked.sum(axis=1)
    assert call("car_rank", adj, num) == np.linalg.matrix_rank(np.diag(num) - linked)
    m = 1 / np.maximum(num, 1)
    c = linked * m[:, None]
    found = call("car_eigenvalues", c[linked], adj, num, m)
    assert_allclose(found, np.sort(np.linalg.eigvals(c).real), atol=1e-13)
    assert (np.diff(found) >= 0).all()


def test_distances():
    assert_allclose(call("distances", [0, 3, 0], [0, 4, 4]), [[0, 5, 4], [5, 0, 3], [4, 3, 0]])


DIRECTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, -1]])


@pytest.mark.parametrize(
    ("name", "v"), [("random_mnorm", np.linalg.inv(P)), ("random_mnorm_vcov", P)]
)
def test_normal_draws(name, v):
    sample = draws(name, MU, P)
    for a in DIRECTIONS:
        assert_follows(sample @ a, stats.norm(MU @ a, math.sqrt(a @ v @ a)))


def test_wishart_draws():
    sample = draws("random_wishart", P, 2.5)
    assert_array_equal(sample, sample.transpose(0, 2, 1))
    for a in DIRECTIONS:
        assert_follows(sample @ a @ a, stats.chi2(2.5, scale=a @ np.linalg.solve(P, a)))


def test_dirichlet_draws():
    sample = draws("random_dirichlet", W)
    assert not sample[:, 1].any()
    assert_allclose(sample.sum(axis=1), 1, rtol=1e-14)
    for i in np.flatnonzero(W):
        assert_follows(sample[:, i], stats.beta(W[i], W.sum() - W[i]))


@pytest.mark.parametrize("scale", [1e-6, 1e-315])
def test_dirichlet_draws_with_tiny_shapes(scale):
    sample = draws("random_dirichlet", W * scale, count=1000)
    assert sample[:, W > 0].min() >= sys.float_info.min
    assert_frequencies(sample.argmax(axis=1), {i: W[i] for i in np.flatnonzero(W)})


def test_discrete_draws():
    cells = np.flatnonzero(W)
    assert_frequencies(draws("random_category", W), {i + 1: W[i] for i in cells})
    pairs = {(i, j): W[i] * W[j] for i, j in combinations(cells, 2)}
    assert_frequencies((tuple(np.flatnonzero(y)) for y in draws("random_subset", W, 2)), pairs)
    pairs |= {(i, i): W[i] ** 2 / 2 for i in cells}
    counts = draws("random_multinomial", W, 2).astype(int)
    assert_frequencies((tuple(np.repeat(range(5), y)) for y in counts), pairs)


def test_random_walks():
    sample = draws("random_walk", 4.0, [1, 2, 3, 7])
    assert_allclose(sample.sum(axis=1), 0, atol=1e-14)
    assert_follows((np.diff(sample) / [0.5, 0.5, 1]).ravel(), stats.norm())
