"""Gaussian rows that read the same cells collapse into sufficient statistics.

Over such a group, sum (y - X b)^2 = |[X y] (b, -1)|^2 = |R (b, -1)|^2, where R is the triangular
factor of the data. So k cells need k + 1 rows, however many there were. Unlike sums of squares and
products, R loses no digits when the noise is small beside the mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ppl.codegen.lean import without_constants
from ppl.expr.affine import Affine, affine_reader
from ppl.expr.nodes import ONE, VARIES, ZERO, Cell, Data, Expr, Nested, Op, column, memoised
from ppl.expr.ragged import group
from ppl.expr.simplify import sum_of, total
from ppl.expr.terms import weighted
from ppl.expr.walk import nodes, substitute, take
from ppl.graph.plates import Factor
from ppl.plan.target import Target
from ppl.plan.update import StandsAside

LEAST_GAIN = 1.5  # rows before, for each row after
WRITTEN_OUT = 3  # cells, up to which each row of R is a plate of its own
MOST_WORK = 2e10  # rows times cells squared


def gaussian_sums(target: Target) -> Target:
    factors: list[Factor] = []
    for factor in target.factors:
        try:
            observed = target.memory.known[factor.nodes].all()
            factors += _collapsed(factor) if observed and factor.size > 1 else [factor]
        except StandsAside:
            factors.append(factor)
    return target if factors == target.factors else replace(target, factors=factors)


def _squares(expr: Expr, scale: Expr) -> Iterator[tuple[Op, Expr]]:
    """The squares that a sum holds as terms, each with its coefficient."""
    match expr:
        case Op("^", (_, power)) if power is ONE + ONE:
            yield expr, scale
        case Op("+" | "-" as sign, (a, b)):
            yield from _squares(a, scale)
            yield from _squares(b, scale if sign == "+" else -scale)
        case Op("neg", (a,)):
            yield from _squares(a, -scale)
        case Op("*" | "weigh", (a, b)):
            yield from _squares(b, scale * a)
            yield from _squares(a, scale * b)
        case Op("valid", (_, rest)):
            yield from _squares(rest, scale)


def _collapsed(factor: Factor) -> list[Factor]:
    density, read = without_constants(factor.expr), affine_reader(factor.size)
    found = [(square, scale) for square, scale in _squares(density, ONE) if read(square.args[0])]
    paths: Callable[[Expr], int] = memoised(
        lambda node: 1 if node is found[0][0] else sum(map(paths, node.args))
    )
    if len(found) != 1 or paths(density) != 1:  # the square must be nothing but that term
        raise StandsAside
    square, scale = found[0]
    residual, rest = read(square.args[0]), without_constants(substitute(density, {square: ZERO}))
    assert residual is not None
    width = residual.cells.shape[1]
    if factor.size * width**2 > MOST_WORK or not np.isfinite(
        residual.coefficients.sum() + residual.constant.sum()
    ):
        raise StandsAside
    keys = [*_columns(factor.size, scale), *(cells for cells in residual.cells.T if np.ptp(cells))]
    first, which = group(np.zeros(factor.size, np.int64), *keys)
    if factor.size < LEAST_GAIN * len(first) * (width + 0.5):
        raise StandsAside
    triangles = _triangles(residual, which, len(first))
    cells, scale, subjects = residual.cells[first], take(scale, first), factor.nodes[first]
    parts = [
        *_rows_of(triangles, cells, scale, subjects, factor),
        _merged(Factor(subjects, scale, factor.span), triangles[:, -1, -1] ** 2),
    ]
    return [*parts, _merged(replace(factor, expr=rest), np.ones(factor.size))]


def _columns(size: int, expr: Expr) -> list[np.ndarray]:
    """What tells an expression's rows apart."""
    leaves = [node for node in nodes(expr) if node.has(VARIES) and not isinstance(node, Op)]
    if any(isinstance(leaf, Nested) for leaf in leaves):
        raise StandsAside
    return [
        column(leaf.addresses if isinstance(leaf, Cell) else leaf.values, size)
        for leaf in leaves
        if isinstance(leaf, Cell | Data)
    ]


def _merged(factor: Factor, weights: np.ndarray) -> Factor:
    first, which = group(np.zeros(factor.size, np.int64), *_columns(factor.size, factor.expr))
    sums, core = Data(np.bincount(which, weights)), take(factor.expr, first)
    return Factor(factor.nodes[first], weighted(core, sums), factor.span)


def _triangles(residual: Affine, which: np.ndarray, groups: int) -> np.ndarray:
    """R of [X y] for each group, by modified Gram-Schmidt on all the groups at once."""
    order = np.argsort(which, kind="stable")
    matrix, which = np.column_stack([residual.coefficients, residual.constant])[order], which[order]
    if groups == 1:
        return np.array([np.linalg.qr(matrix, mode="r")])
    starts, width = np.searchsorted(which, np.arange(groups)), matrix.shape[1]
    triangles, lengths = (
        np.zeros((groups, width, width)),
        np.sqrt(np.add.reduceat(matrix**2, starts)),
    )
    for k in range(width):
        length = np.sqrt(np.add.reduceat(matrix[:, k] ** 2, starts))
        is_new = length > 1e-15 * lengths[:, k]  # else the earlier columns span this one
        unit = matrix[:, k] * (is_new / np.where(is_new, length, 1))[which]
        triangles[:, k, k:] = np.add.reduceat(unit[:, None] * matrix[:, k:], starts)
        matrix[:, k:] -= unit[:, None] * triangles[which, k, k:]
    return triangles


def _rows_of(
    triangles: np.ndarray, cells: np.ndarray, scale: Expr, subjects: np.ndarray, factor: Factor
) -> Iterator[Factor]:
    groups, width = cells.shape
    if width <= WRITTEN_OUT:
        for k in range(width):
            terms = [Data(triangles[:, k, j]) * Cell(cells[:, j]) for j in range(k, width)]
            yield Factor(
                subjects, scale * (Data(triangles[:, k, -1]) + total(terms)) ** 2, factor.span
            )
        return
    owner, (rows, columns) = np.repeat(np.arange(groups), width), np.triu_indices(width)
    terms_of_rows = Data(triangles[:, rows, columns].ravel()) * Cell(cells[:, columns].ravel())
    residual = Data(triangles[:, :-1, -1].ravel()) + sum_of(
        np.tile(np.arange(width, 0, -1), groups), terms_of_rows
    )
    yield Factor(subjects[owner], take(scale, owner) * residual**2, factor.span)
