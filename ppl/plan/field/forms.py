"""Expressions as affine forms in the cells of a field, with coefficients that may be unknown.

The forms are sparse, and their coefficients are expressions. `expr.affine` gives dense numbers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppl.expr.nodes import ONE, ZERO, Cell, Expr, Loop, Op, column
from ppl.expr.ragged import Ragged, join
from ppl.expr.simplify import op, sum_of
from ppl.expr.walk import reach, take, touches
from ppl.graph.plates import Stored
from ppl.plan.target import Blanket, Target

MOST_TERMS = 5_500_000  # at which four chains take about 3.5 GB
DEEPEST = 4  # stored nodes within one another; a recursion would expand without end


@dataclass(frozen=True)
class Terms:
    """Term k adds coefficient[k] times the field's cell members[k] to row rows[k]."""

    rows: np.ndarray
    members: np.ndarray
    coefficient: Expr


@dataclass(frozen=True, eq=False)
class Form:
    size: int
    constant: Expr = ZERO
    terms: tuple[Terms, ...] = ()

    def plus(self, other: Form) -> Form:
        return Form(self.size, self.constant + other.constant, self.terms + other.terms)

    def times(self, factor: Expr) -> Form:
        terms = (Terms(t.rows, t.members, take(factor, t.rows) * t.coefficient) for t in self.terms)
        return Form(self.size, factor * self.constant, tuple(terms))

    def summed(self, counts: np.ndarray) -> Form:
        """The form whose row r is the sum of the next counts[r] rows of this one."""
        owner = np.repeat(np.arange(len(counts)), counts)
        terms = tuple(Terms(owner[t.rows], t.members, t.coefficient) for t in self.terms)
        return Form(len(counts), sum_of(counts, self.constant), terms)

    def places(self, place: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """In each row, those of its members and then len(place), for the constant.

        Also where each stands among the terms, laid end to end and followed by the constants.
        """
        rows = join([*(t.rows for t in self.terms), np.arange(self.size)])
        places = join([*(place[t.members] for t in self.terms), np.full(self.size, len(place))])
        order = np.argsort(rows, kind="stable")
        return Ragged(np.bincount(rows), places[order]), order


class Forms:
    """Reads expressions, through any stored nodes that are affine too."""

    def __init__(self, target: Target, cells: np.ndarray, blanket: Blanket) -> None:
        self._target, self._moves = target, target.memory.mask(blanket.cells)
        self._member = np.full(len(self._moves), -1)
        self._member[cells] = np.arange(len(cells))
        self._read: dict[tuple[Expr, int], Form | None] = {}

    def is_free(self, expr: Expr) -> bool:
        """Whether the field has no effect on it."""
        return not touches(expr, self._moves)

    def of(self, expr: Expr, size: int, depth: int = 0) -> Form | None:
        """None if it is not affine."""
        if (expr, size) not in self._read:
            self._read[expr, size] = self._form(expr, size, depth)
        return self._read[expr, size]

    def _form(self, expr: Expr, size: int, depth: int) -> Form | None:
        def read(part: Expr) -> Form | None:
            return self.of(part, size, depth)

        match expr:
            case _ if self.is_free(expr):
                return Form(size, expr)
            case Cell(addresses):
                return self._of_cells(column(addresses, size), depth)
            case Op("+" | "-" as sign, (a, b)) if (left := read(a)) and (right := read(b)):
                return left.plus(right if sign == "+" else right.times(-ONE))
            case Op("neg", (a,)) if inner := read(a):
                return inner.times(-ONE)
            case Op("*" | "weigh", (c, a)) if self.is_free(c) and (inner := read(a)):
                return inner.times(c)
            case Op("*" | "/" as name, (a, c)) if self.is_free(c) and (inner := read(a)):
                return inner.times(op(name, 1, c))
            case Op("ifelse", (c, a, b)) if self.is_free(c) and (x := read(a)) and (y := read(b)):
                return x.times(op("ifelse", c, 1, 0)).plus(y.times(op("ifelse", c, 0, 1)))
            case Loop("+", body) if expr.count.sum() <= MOST_TERMS:
                rows = reach(expr)[1]
                if inner := self.of(take(body, rows), len(rows), depth):
                    return inner.summed(expr.count)
        return None

    def _of_cells(self, addresses: np.ndarray, depth: int) -> Form | None:
        """A column may mix cells of the field, stored nodes that it affects, and others."""
        memory, dependence = self._target.memory, self._target.dependence
        members, is_free = self._member[addresses], ~self._moves[addresses]
        rows = np.flatnonzero(members >= 0)
        form = Form(len(addresses), ZERO, (Terms(rows, members[rows], ONE),) if rows.size else ())
        if is_free.any():
            others = Form(int(is_free.sum()), memory.leaf(addresses[is_free]))
            form = form.plus(others.summed(is_free.astype(np.int64)))
        writers = np.where(is_free | (members >= 0), -1, dependence.writer[addresses])
        plates = np.where(writers >= 0, dependence.plate_of(writers), -1)
        for k in set(plates[writers >= 0].tolist()):
            plate, rows = dependence.plates[k], writers[plates == k] - dependence.first[k]
            if type(plate) is not Stored or depth == DEEPEST:
                return None
            if not (inner := self.of(take(plate.expr, rows), len(rows), depth + 1)):
                return None
            form = form.plus(inner.summed((plates == k).astype(np.int64)))
        return form
