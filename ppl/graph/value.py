"""What a piece of model text means: a scalar or an array in each instance of a scope.

A value has one row for each group of instances on which it is the same, so that work which does
not depend on a counter is done once. Arrays are flattened column-major, and their sizes may differ
from row to row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ppl.expr.nodes import (
    LOOPS,
    RANDOM,
    SYMBOLS,
    VARIES,
    Cell,
    Constant,
    Expr,
    Num,
    Pick,
    column,
    values_of,
)
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.ragged import Ragged, spread, starts_of
from ppl.expr.simplify import op
from ppl.expr.walk import take
from ppl.graph.faults import ShapeError
from ppl.graph.memory import check_size
from ppl.graph.scope import Grouping, Scope


@dataclass(frozen=True, eq=False)
class Choice:
    """A random choice among `count` arrays that follow one another, as in P[z[i], ]."""

    index: Expr  # from 0
    count: np.ndarray


@dataclass(frozen=True, eq=False)
class Value:
    scope: Scope
    grouping: Grouping
    expr: Expr  # for a scalar, on the value's rows; for an array, on its cells
    axes: tuple[np.ndarray, ...] = ()  # each axis's length in each row
    origin: np.ndarray | None = None  # where each row's cells begin; rows may share them
    choice: Choice | None = None

    @property
    def rows(self) -> int:
        return self.grouping.size

    @cached_property
    def sizes(self) -> np.ndarray:
        return math.prod(self.axes, start=np.ones(self.rows, np.int64))

    @cached_property
    def start(self) -> np.ndarray:
        return starts_of(self.sizes) if self.origin is None else self.origin

    @property
    def extent(self) -> int:
        """The number of rows that `expr` has."""
        if not self.axes and self.origin is None and not self.choice:
            return self.rows
        candidates = self.choice.count if self.choice else 1
        return int((self.start + self.sizes * candidates).max())

    @property
    def is_constant(self) -> bool:
        return isinstance(self.expr, Constant) and not self.choice

    def numbers(self) -> np.ndarray:
        """A constant's entries, on the rows of `expr`."""
        return column(values_of(self.expr), self.extent)

    def shape_text(self, row: int) -> str:
        lengths = [int(axis[row]) for axis in self.axes if axis[row] != 1]
        if len(lengths) > 1:
            return f"a {' by '.join(map(str, lengths))} array"
        return f"a vector of {lengths[0]}" if lengths else "a single number"

    def scalar(self, expr: Expr) -> Value:
        """A scalar on the same rows."""
        return Value(self.scope, self.grouping, expr)

    def array(self, expr: Expr, *axes: np.ndarray, origin: np.ndarray | None = None) -> Value:
        """An array on the same rows, less its axes of length 1."""
        return Value(self.scope, self.grouping, expr, axes, origin).squeezed()

    def squeezed(self) -> Value:
        if not self.axes:
            return self
        if axes := tuple(axis for axis in self.axes if (axis != 1).any()):
            return replace(self, axes=axes)
        return self.scalar(self.elements(np.arange(self.rows), np.zeros(self.rows, np.int64)))

    def elements(self, rows: np.ndarray, positions: np.ndarray) -> Expr:
        """An expression whose row k is cell positions[k] of row rows[k]."""
        expr = self._stored_if_repeated(len(rows))
        if not self.choice:
            return take(expr, self.start[rows] + positions)
        index = take(self.choice.index, rows)
        start, count = self.start[rows] + positions, self.choice.count[rows]
        return Pick(start, count, self.sizes[rows], index, expr)

    def _stored_if_repeated(self, uses: int) -> Expr:
        if self.expr.has(LOOPS) and not self.expr.has(SYMBOLS) and uses > self.extent:
            return Cell(self.scope.definitions.store(self.expr, self.extent, self.scope.span))
        return self.expr

    def regroup(self, finer: Grouping) -> Value:
        if finer is self.grouping:
            return self
        if not (self.axes or self.expr.has(VARIES)):
            return Value(self.scope, finer, self.expr)
        rows = self.grouping.of[finer.first]
        if not self.axes:
            return Value(self.scope, finer, take(self._stored_if_repeated(len(rows)), rows))
        choice = self.choice and Choice(take(self.choice.index, rows), self.choice.count[rows])
        axes = tuple(axis[rows] for axis in self.axes)
        return Value(self.scope, finer, self.expr, axes, self.start[rows], choice)

    def packed(self) -> Value:
        """The same value, with each row's cells in a range of its own, and no choice."""
        if self.origin is None and not self.choice:
            return self
        return Value(self.scope, self.grouping, self.elements(*cells_of(self.sizes)), self.axes)

    def flat(self) -> Expr:
        """An expression over all the cells of all the instances."""
        return self.regroup(self.scope.each).packed().expr

    def addresses(self) -> Ragged:
        """Cells that hold each row's value, stored there if need be."""
        value = self.packed() if self.choice else self
        store = self.scope.definitions.store
        cells = store(value.expr, value.extent, self.scope.span, inlinable=True)
        rows, positions = cells_of(value.sizes)
        return Ragged(value.sizes, cells[value.start[rows] + positions])

    def __add__(self, other: Operand) -> Value:
        return cellwise("+", self, other)

    def __sub__(self, other: Operand) -> Value:
        return cellwise("-", self, other)

    def __mul__(self, other: Operand) -> Value:
        return cellwise("*", self, other)

    def __neg__(self) -> Value:
        return cellwise("neg", self)


Operand = Value | float


def uniform(scope: Scope, expr: Expr) -> Value:
    return Value(scope, scope.single, expr)


def cells_of(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    check_size(sizes.sum(dtype=float))
    return spread(sizes)


def align(*values: Value) -> list[Value]:
    """The values on common rows."""
    finest = reduce(values[0].scope.join, [value.grouping for value in values])
    return [value.regroup(finest) for value in values]


def common_shape(values: list[Value]) -> Value:
    """The operand whose shape the others have, a single number fitting any shape."""
    arrays = [value for value in values if value.axes]
    widest = max(arrays, key=lambda value: (int((value.sizes != 1).sum()), len(value.axes)))
    for other in arrays:
        misfit = (other.sizes != widest.sizes) & (other.sizes != 1)
        if (mine := _long_axes(other)) and len(theirs := _long_axes(widest)) == len(mine) > 1:
            misfit |= np.any([a != b for a, b in zip(mine, theirs, strict=True)], axis=0)
        if misfit.any():
            row = int(misfit.argmax())
            shapes = f"{widest.shape_text(row)} and {other.shape_text(row)}"
            raise ShapeError(f"{shapes} cannot be combined cell by cell")
    return widest


def _long_axes(value: Value) -> list[np.ndarray]:
    return [axis for axis in value.axes if (axis != 1).any()]


def broadcast(values: list[Value]) -> tuple[Value, list[Expr]]:
    """Aligned operands as expressions on the cells of their common shape."""
    widest = common_shape(values)
    rows, positions = cells_of(widest.sizes)
    exprs = {v: v.elements(rows, np.where(v.sizes[rows] == 1, 0, positions)) for v in set(values)}
    return replace(widest, origin=None, choice=None), [exprs[value] for value in values]


def cellwise(name: str, *operands: Operand) -> Value:
    """A primitive applied cell by cell."""
    scope = next(operand.scope for operand in operands if isinstance(operand, Value))
    values = align(*[v if isinstance(v, Value) else uniform(scope, Num(v)) for v in operands])
    arrays = {value for value in values if value.axes}
    if not arrays:
        return values[0].scalar(op(name, *[value.expr for value in values]))
    others_are_uniform = not any(v.expr.has(VARIES) for v in values if not v.axes)
    if len(arrays) == 1 and others_are_uniform and not PRIMITIVES[name].flags & RANDOM:
        return replace(arrays.pop(), expr=op(name, *(value.expr for value in values)))
    shape, exprs = broadcast(values)
    return replace(shape, expr=op(name, *exprs))


def draw(scope: Scope, name: str, *operands: Value) -> Value:
    """A random primitive. Each instance has its own draw, stored so that its readers agree."""
    value = Value(scope, scope.each, op(name)) if not operands else None
    value = value or cellwise(name, *(operand.regroup(scope.each) for operand in operands))
    return replace(value, expr=Cell(scope.definitions.store(value.expr, value.extent, scope.span)))
