"""A sum of products of affine forms as -(x, 1)' M (x, 1) / 2, with plates for the entries of M.

Each entry is a sum of monomials: a number times up to three cells. Monomials that read the same
cells merge, so rows of data that share their unknown coefficients cost nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import VARIES, ZERO, Cell, Constant, Data, Expr, Op, column, values_of
from ppl.expr.ragged import Ragged, group
from ppl.expr.simplify import sum_of
from ppl.graph.memory import Memory
from ppl.graph.plates import Definition, Stored
from ppl.plan.field.density import Product, pairs_in_rows
from ppl.plan.field.forms import Form

NO_CELL = -1  # a factor of 1


@dataclass(frozen=True)
class Monomials:
    keys: np.ndarray  # of the entries: row * (size + 1) + column, in the lower triangle
    scales: np.ndarray
    cells: np.ndarray  # (factor, monomial)

    def take(self, which: np.ndarray) -> Monomials:
        return Monomials(self.keys[which], self.scales[which], self.cells[:, which])

    @staticmethod
    def joined(parts: Sequence[Monomials]) -> Monomials:
        fields = zip(*((part.keys, part.scales, part.cells) for part in parts), strict=True)
        return Monomials(*(np.concatenate(field, axis=-1) for field in fields))

    def merged(self) -> Monomials:
        first, which = group(self.keys, *self.cells)
        return Monomials(self.keys[first], np.bincount(which, self.scales), self.cells[:, first])


class Precision:
    """`place` numbers the members, and the constant 1 comes after them."""

    def __init__(
        self,
        memory: Memory,
        products: Sequence[Product],
        others: Sequence[Monomials],
        place: np.ndarray,
        span: Span,
    ) -> None:
        self._memory, self._place, self._span = memory, place, span
        self._one = memory.constants(np.ones(1))
        self._cells: dict[Expr, np.ndarray] = {}
        self.plates: list[Definition] = []  # they store the coefficients
        every = Monomials.joined([*map(self._monomials, products), *others])
        self._every = replace(every, cells=np.sort(every.cells, axis=0)).merged()

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> Expr:
        """Of the lower triangle, in ascending order of row and then column."""
        keys = rows * (len(self._place) + 1) + columns
        wanted = np.flatnonzero(np.isin(self._every.keys, keys))
        lists = Ragged.of_pairs(len(keys), np.searchsorted(keys, self._every.keys[wanted]), wanted)
        listed = self._every.take(lists.items)
        if not lists.items.size:
            return ZERO
        body: Expr = Data(listed.scales)
        for cells in listed.cells[(listed.cells != NO_CELL).any(axis=1)]:
            body = body * Cell(np.where(cells == NO_CELL, self._one, cells))
        return body if (lists.counts == 1).all() else sum_of(lists.counts, body)

    def _monomials(self, product: Product) -> Monomials:
        left, left_scales, left_cells = self._listed(product.left)
        right, right_scales, right_cells = self._listed(product.right)
        scales, cells = self._split(product.weight, product.left.size)
        i, j = pairs_in_rows(left, right)
        a, b, size = left.items[i], right.items[j], len(self._place)
        wanted = np.minimum(a, b) < size
        i, j, a, b, rows = i[wanted], j[wanted], a[wanted], b[wanted], left.owners[i[wanted]]
        return Monomials(
            np.maximum(a, b) * (size + 1) + np.minimum(a, b),
            -(1.0 + (a == b)) * scales[rows] * left_scales[i] * right_scales[j],
            np.array([cells[rows], left_cells[i], right_cells[j]]),
        )

    def _listed(self, form: Form) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """The places in each row, each with the number and the cell that multiply it."""
        listed, order = form.places(self._place)
        parts = [self._split(t.coefficient, len(t.rows)) for t in form.terms]
        parts.append(self._split(form.constant, form.size))
        scales, cells = (np.concatenate(part)[order] for part in zip(*parts, strict=True))
        return listed.keep(scales != 0), scales[scales != 0], cells[scales != 0]

    def _split(self, expr: Expr, size: int) -> tuple[np.ndarray, np.ndarray]:
        """As a number times a cell, in each row."""
        match expr:
            case _ if isinstance(expr, Constant):
                return column(values_of(expr), size), np.full(size, NO_CELL)
            case Cell(addresses):
                addresses = column(addresses, size)
                known = self._memory.known[addresses]
                values = self._memory.values[addresses]
                return np.where(known, values, 1.0), np.where(known, NO_CELL, addresses)
            case Op("neg", (a,)):
                scales, cells = self._split(a, size)
                return -scales, cells
            case Op("*", (c, a)) if isinstance(c, Constant):
                scales, cells = self._split(a, size)
                return values_of(c) * scales, cells
        if expr not in self._cells:
            self._cells[expr] = self._memory.allocate(size if expr.has(VARIES) else 1)
            self.plates.append(Stored(self._cells[expr], expr, self._span))
        return np.ones(size), np.broadcast_to(self._cells[expr], size)
