"""The table of array procedures: functions of whole arrays that run as one kernel call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppl.jit import Kernel
from ppl.kernels import matrices, multivariate, sorting, spatial, subsets

Cells = NDArray[np.int64]  # a number of cells for each instance


def _side(cells: Cells) -> Cells:
    return np.sqrt(cells).astype(np.int64)


def _not_square(cells: Cells) -> NDArray[np.bool_]:
    return _side(cells) ** 2 != cells


def _scalar(*cells: Cells) -> tuple[Cells, ...]:
    return ()


def _like_first(first: Cells, *others: Cells) -> tuple[Cells, ...]:
    return (first,)


def _square(first: Cells, *others: Cells) -> tuple[Cells, ...]:
    return (_side(first), _side(first))


def _pairs(first: Cells, *others: Cells) -> tuple[Cells, ...]:
    return (first, first)


def _no_work(first: Cells, *others: Cells) -> Cells:
    return np.zeros_like(first)


def _always_fits(first: Cells, *others: Cells) -> NDArray[np.bool_]:
    return np.zeros_like(first, dtype=bool)


@dataclass(frozen=True)
class Procedure:
    """A function of whole arrays.

    `kernel(x, sizes, y, work, rng)` finds the arguments one after another in x, which it may
    overwrite; sizes[k] is the number of cells of argument k. It writes the result to y, NaN if the
    arguments' values are invalid. Arrays are flattened column-major.

    `adjoint` has the same signature, `sizes` and `work`. Its x holds the arguments, the result and
    the result's gradient; it sets y to the gradient of all the arguments, each cell of a matrix
    counting as a separate variable. None means that the procedure gives no gradient.

    `shape`, `work` and `mismatch` take the number of cells of each argument. They give the
    result's axes, the scratch cells needed, and where the sizes do not fit together. No kernel may
    be called with such sizes; `expects` says what it needs.
    """

    ranks: tuple[int, ...]
    kernel: Kernel
    shape: Callable[..., tuple[Cells, ...]]
    expects: str
    mismatch: Callable[..., NDArray[np.bool_]] = _always_fits
    work: Callable[..., Cells] = _no_work
    random: bool = False
    adjoint: Kernel | None = None


def _of_matrix(
    kernel: Kernel, shape: Callable[..., tuple[Cells, ...]], adjoint: Kernel
) -> Procedure:
    return Procedure((2,), kernel, shape, "a square matrix", _not_square, adjoint=adjoint)


def _ordering(kernel: Kernel, adjoint: Kernel | None = None) -> Procedure:
    return Procedure((1,), kernel, _like_first, "a vector", work=lambda v: v, adjoint=adjoint)


def _normal_draw(kernel: Kernel) -> Procedure:
    expects = "a vector, and a square matrix with a row for each of its cells"
    return Procedure((1, 2), kernel, _like_first, expects, lambda mu, m: m != mu**2, random=True)


def _count_draw(kernel: Kernel) -> Procedure:
    return Procedure((1, 0), kernel, _like_first, _WEIGHTS_AND_COUNT, _not_one_count, random=True)


def _not_one_count(weights: Cells, count: Cells) -> NDArray[np.bool_]:
    return count != 1


_WEIGHTS_AND_COUNT = "a vector of weights and one count"

PROCEDURES: dict[str, Procedure] = {
    "inverse": _of_matrix(matrices.inverse, _square, matrices.inverse_adjoint),
    "logdet": _of_matrix(matrices.logdet, _scalar, matrices.logdet_adjoint),
    "diagonal": _of_matrix(matrices.diagonal, lambda m: (_side(m),), matrices.diagonal_adjoint),
    "diagonal_matrix": Procedure(
        (1,), matrices.diagonal_matrix, _pairs, "a vector", adjoint=matrices.diagonal_matrix_adjoint
    ),
    "sort": _ordering(sorting.sort, sorting.sort_adjoint),
    "order": _ordering(sorting.order),
    "ranks": _ordering(sorting.ranks),
    "random_mnorm": _normal_draw(multivariate.random_mnorm),
    "random_mnorm_vcov": _normal_draw(multivariate.random_mnorm_vcov),
    "random_wishart": Procedure(
        (2, 0),
        multivariate.random_wishart,
        _square,
        "a square matrix and one number of degrees of freedom",
        mismatch=lambda r, k: _not_square(r) | (k != 1),
        work=lambda r, k: _side(r),
        random=True,
    ),
    "random_dirichlet": Procedure(
        (1,), multivariate.random_dirichlet, _like_first, "a vector", work=np.ones_like, random=True
    ),
    "random_multinomial": _count_draw(multivariate.random_multinomial),
    "random_category": Procedure(
        (1,), multivariate.random_category, _scalar, "a vector of weights", random=True
    ),
    "random_subset": _count_draw(subsets.random_subset),
    "random_walk": Procedure(
        (0, 1),
        multivariate.random_walk,
        lambda tau, positions: (positions,),
        "one precision and a vector of positions",
        mismatch=lambda tau, positions: tau != 1,
        random=True,
    ),
    "log_symmetric_sum": Procedure(
        (1, 0),
        subsets.log_symmetric_sum,
        _scalar,
        _WEIGHTS_AND_COUNT,
        mismatch=_not_one_count,
        work=lambda weights, count: weights + 1,
        adjoint=subsets.log_symmetric_sum_adjoint,
    ),
    "car_rank": Procedure(
        (1, 1), spatial.car_rank, _scalar, "the vectors adj and num", work=lambda adj, num: num
    ),
    "car_eigenvalues": Procedure(
        (1, 1, 1, 1),
        spatial.car_eigenvalues,
        lambda c, adj, num, m: (num,),
        "C as long as adj, and M as long as num",
        mismatch=lambda c, adj, num, m: (c != adj) | (m != num),
        work=lambda c, adj, num, m: num * (num + 2),
    ),
    "distances": Procedure(
        (1, 1), spatial.distances, _pairs, "two vectors of one length", mismatch=np.not_equal
    ),
}
