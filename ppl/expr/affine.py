"""Reading an expression as constant + sum_k coefficient_k * cell_k, with constant coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl.expr.nodes import Cell, Constant, Expr, Loop, Op, column, memoised, values_of
from ppl.expr.walk import reach, take


@dataclass(frozen=True)
class Affine:
    """Each array has a row for each row of the expression; the last two, a column for each term."""

    constant: np.ndarray
    cells: np.ndarray
    coefficients: np.ndarray

    def scaled(self, by: np.ndarray) -> Affine:
        return Affine(self.constant * by, self.cells, self.coefficients * np.reshape(by, (-1, 1)))

    def plus(self, other: Affine) -> Affine:
        cells = np.hstack([self.cells, other.cells])
        return Affine(
            self.constant + other.constant,
            cells,
            np.hstack([self.coefficients, other.coefficients]),
        )


def affine_reader(size: int) -> Callable[[Expr], Affine | None]:
    """A function that reads expressions on `size` rows, and gives None for any other form."""

    @memoised
    def read(node: Expr) -> Affine | None:
        match node:
            case Cell(addresses):
                return Affine(np.zeros(size), column(addresses, size)[:, None], np.ones((size, 1)))
            case _ if isinstance(node, Constant):
                return Affine(
                    column(values_of(node), size),
                    np.zeros((size, 0), np.int64),
                    np.zeros((size, 0)),
                )
            case Op("+" | "-" as sign, (a, b)) if (left := read(a)) and (right := read(b)):
                return left.plus(right if sign == "+" else right.scaled(np.asarray(-1.0)))
            case Op("neg", (a,)) if inner := read(a):
                return inner.scaled(np.asarray(-1.0))
            case Op("*" | "weigh", (a, b)) if isinstance(a, Constant) and (inner := read(b)):
                return inner.scaled(values_of(a))
            case Op("*", (a, b)) if isinstance(b, Constant) and (inner := read(a)):
                return inner.scaled(values_of(b))
            case Op("/", (a, b)) if (
                isinstance(b, Constant) and values_of(b).all() and (inner := read(a))
            ):
                return inner.scaled(1 / values_of(b))
            case Loop("+", body) if not np.ptp(node.count):
                rows = reach(node)[1]
                if terms := affine_reader(len(rows))(take(body, rows)):
                    constant = terms.constant.reshape(size, -1).sum(axis=1)
                    return Affine(
                        constant,
                        terms.cells.reshape(size, -1),
                        terms.coefficients.reshape(size, -1),
                    )
        return None

    return read
