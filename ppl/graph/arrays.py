"""The built-in functions of whole arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from ppl.expr.nodes import LOOPS, SYMBOLS, Cell, Constant, Data, Expr, Pick, column
from ppl.expr.primitives import INDEX_TOLERANCE
from ppl.expr.ragged import Ragged, group, spread, starts_of
from ppl.expr.simplify import loop, sum_of
from ppl.graph.faults import ShapeError
from ppl.graph.memory import check_size
from ppl.graph.value import Choice, Value, align, cells_of, cellwise
from ppl.kernels.procedures import PROCEDURES


class NotConstant(Exception):
    """Something that must be known before sampling is not (or, while binding, not yet)."""

    def __init__(self, what: str, value: Value) -> None:
        super().__init__(what)
        self.what, self.value = what, value


def whole_numbers(value: Value, what: str) -> np.ndarray:
    """The entries of a constant that must hold whole numbers."""
    if not value.is_constant:
        raise NotConstant(what, value)
    numbers = value.numbers()
    if numbers.size and numbers.min() >= -(2.0**53) and numbers.max() <= 2.0**53:
        whole = numbers.astype(np.int64)
        if (whole == numbers).all():
            return whole
    nearest = np.rint(numbers)
    with np.errstate(invalid="ignore"):  # an infinity is at no distance from itself
        gaps = np.abs(numbers - nearest)
    wrong = ~(gaps <= INDEX_TOLERANCE * np.maximum(1, np.abs(nearest) * 1e-6))
    if (wrong := wrong | (np.abs(numbers) > 2.0**53)).any():
        raise ShapeError(f"{what} must be a whole number, but is {numbers[wrong.argmax()]:.10g}")
    return nearest.astype(np.int64)


def require_scalar(value: Value, what: str) -> None:
    if value.axes:
        row = int((value.sizes != 1).argmax())
        raise ShapeError(f"{what} must be a single number, but is {value.shape_text(row)}")


def sequence(first: Value, last: Value) -> Value:
    """first:last, which is empty if last < first."""
    first, last = align(first, last)
    for end in (first, last):
        require_scalar(end, "the end of a range")
    lower, upper = (whole_numbers(end, "the end of a range") for end in (first, last))
    counts = np.maximum(upper - lower + 1, 0)
    distinct, which = group(lower, counts)
    owner, position = cells_of(counts[distinct])
    origin = starts_of(counts[distinct])[which]
    return first.array(Data(lower[distinct][owner] + position), counts, origin=origin)


class _Distinct:
    """The different arrays that a value's rows hold or may choose, so each is worked on once."""

    def __init__(self, value: Value) -> None:
        self.value = value
        if value.expr.has(SYMBOLS):
            first = which = np.arange(value.rows)
        else:
            first, which = group(value.start, value.sizes)
        candidates = value.choice.count[first] if value.choice else np.ones_like(first)
        owner, candidate = spread(candidates)
        self.sizes = value.sizes[first][owner]
        self.start = value.start[first][owner] + candidate * self.sizes
        self.of_row = starts_of(candidates)[which]

    def cells(self, addresses: np.ndarray) -> Ragged:
        owner, position = cells_of(self.sizes)
        return Ragged(self.sizes, addresses[self.start[owner] + position])

    def result(self, expr: Expr, axes: tuple[np.ndarray, ...] = ()) -> Value:
        """From a result for each different array to one for each row."""
        value, sizes = self.value, math.prod(axes, start=np.ones_like(self.sizes))
        if expr.has(LOOPS) and (value.choice or len(self.sizes) < value.rows):
            expr = Cell(value.scope.definitions.store(expr, len(self.sizes), value.scope.span))
        lengths = tuple(axis[self.of_row] for axis in axes or (sizes,))
        origin = starts_of(sizes)[self.of_row]
        return replace(value, expr=expr, axes=lengths, origin=origin).squeezed()


def combine(how: str, value: Value) -> Value:
    """The sum, product, greatest or least of a value's cells."""
    if not value.axes:
        return value
    distinct, memory = _Distinct(value), value.scope.memory
    if (
        how == "+"
        and isinstance(value.expr, Cell)
        and (memory.block[value.expr.addresses] >= 0).any()
    ):
        sums = memory.fixed_sums(distinct.cells(column(value.expr.addresses, value.extent)))
        if sums is not None:
            return distinct.result(Data(sums))
    return distinct.result(loop(how, distinct.start, distinct.sizes, value.expr))


def combine_all(how: str, *values: Value) -> Value:
    return reduce(partial(cellwise, how), (combine(how, value) for value in values))


def every(value: Value) -> Value:
    return cellwise(">", combine("pmin", value), 0) if value.axes else value


def length(value: Value) -> Value:
    if (value.sizes == value.sizes[0]).all():
        return Value(value.scope, value.scope.single, Data(value.sizes[0]))
    return value.scalar(Data(value.sizes))


def dimensions(value: Value) -> Value:
    axes = value.axes or (value.sizes,)
    return value.array(Data(np.column_stack(axes).ravel()), np.full(value.rows, len(axes)))


def _side_by_side(parts: list[Ragged]) -> Ragged:
    owners = np.concatenate([part.owners for part in parts])
    return Ragged.of_pairs(len(parts[0]), owners, np.concatenate([part.items for part in parts]))


def concatenate(*values: Value) -> Value:
    values = tuple(align(*values))
    cells = _side_by_side([value.addresses() for value in values])
    return values[0].array(values[0].scope.memory.leaf(cells.items), cells.counts)


def repeat(value: Value, times: Value) -> Value:
    value, times = align(value, times)
    times = times.packed()
    counts = whole_numbers(times, "the number of repeats")
    if (counts < 0).any():
        raise ShapeError(f"the number of repeats is {counts.min()}, and cannot be negative")
    if not times.axes:
        check_size(value.sizes @ counts.astype(float))  # integers could wrap around
        rows, positions = cells_of(value.sizes * counts)
        positions %= value.sizes[rows]
    elif (times.sizes == value.sizes).all():
        cells = cells_of(counts)[0]
        rows, positions = (index[cells] for index in cells_of(value.sizes))
    else:
        raise ShapeError("rep needs one number of repeats, or one for each cell")
    return value.array(value.elements(rows, positions), np.bincount(rows, minlength=value.rows))


def _matrix_axes(value: Value) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of rows and columns, a vector being a column."""
    if len(value.axes) > 2:
        raise ShapeError(f"{value.shape_text(0)} is not a matrix")
    ones = np.ones(value.rows, np.int64)
    height, width, *_ = *value.axes, ones, ones
    return height, width


def transpose(value: Value) -> Value:
    if not value.axes:
        return value
    height, width = _matrix_axes(value)
    rows, k = cells_of(value.sizes)
    expr = value.elements(rows, k // width[rows] + k % width[rows] * height[rows])
    return Value(value.scope, value.grouping, expr, (width, height))


def matrix_product(left: Value, right: Value) -> Value:
    left, right = align(left, right)
    (height, inner), (depth, width) = _matrix_axes(left), _matrix_axes(right)
    if len(left.axes) == 1 and not (depth == 1).all():  # a vector on the left is a row
        height, inner = inner, height
    elif len(right.axes) == 1 and (inner == 1).all():
        depth, width = width, depth
    if (inner != depth).any():
        row = int((inner != depth).argmax())
        shapes = f"{left.shape_text(row)} cannot multiply {right.shape_text(row)}"
        raise ShapeError(shapes, "the columns on the left must match the rows on the right")
    cell_rows, cells = cells_of(height * width)
    owner, k = cells_of(inner[cell_rows])
    rows = cell_rows[owner]
    j, i = np.divmod(cells[owner], height[rows])
    terms = left.elements(rows, i + k * height[rows]) * right.elements(rows, k + j * inner[rows])
    counts = inner[cell_rows]
    return left.array(sum_of(counts, terms), height, width)


def call_procedure(name: str, *values: Value) -> Value:
    procedure, scope = PROCEDURES[name], values[0].scope
    values = (
        tuple(v.regroup(scope.each) for v in values) if procedure.random else (*align(*values),)
    )
    distinct = _Distinct(values[0]) if len(values) == 1 and not procedure.random else None
    if distinct:
        held = scope.definitions.store(values[0].expr, values[0].extent, scope.span)
        parts = [distinct.cells(held)]
    else:
        parts = [value.addresses() for value in values]
    sizes = np.column_stack([part.counts for part in parts])
    if procedure.mismatch(*sizes.T).any() or not _has_ranks(values, procedure.ranks):
        given = " and ".join(value.shape_text(0) for value in values)
        raise ShapeError(f"this needs {procedure.expects}, but has {given}")
    axes = procedure.shape(*sizes.T)
    results = math.prod(axes, start=np.ones(len(sizes), np.int64))
    cells = scope.definitions.call(name, _side_by_side(parts), sizes, results, scope.span)
    expr = scope.memory.leaf(cells)
    return distinct.result(expr, axes) if distinct else values[0].array(expr, *axes)


def _has_ranks(values: tuple[Value, ...], ranks: tuple[int, ...]) -> bool:
    matrices = (value.axes for value, rank in zip(values, ranks, strict=True) if rank == 2)
    return all(not axes or (len(axes) == 2 and (axes[0] == axes[1]).all()) for axes in matrices)


def choose(condition: Value, a: Value, b: Value) -> Value:
    """ifelse. One constant condition between two arrays picks one, whatever their shapes."""
    if a.axes and b.axes and condition.is_constant and condition.extent == 1:
        return a if condition.numbers()[0] else b
    return cellwise("ifelse", condition, a, b)


def interval(point: Value, cuts: Value) -> Value:
    return combine("+", cellwise("<", cuts, point))


def rounded(value: Value, decimals: Value) -> Value:
    scale = cellwise("^", 10, cellwise("abs", decimals))
    finer = cellwise("/", cellwise("rint", value * scale), scale)
    coarser = cellwise("rint", cellwise("/", value, scale)) * scale
    return cellwise("ifelse", cellwise(">=", decimals, 0), finer, coarser)


def quotient(a: Value, b: Value) -> Value:
    return cellwise("floor", cellwise("/", a, b))


def remainder(a: Value, b: Value) -> Value:
    return cellwise("valid", cellwise("!=", b, 0), a - b * quotient(a, b))


def cut(value: Value) -> Value:
    value = value.packed()
    if isinstance(value.expr, Constant):
        return value
    cells = value.scope.definitions.store(value.expr, value.extent, value.scope.span, cut=True)
    return replace(value, expr=Cell(cells))


def pick_cell(value: Value, position: Value) -> Value:
    """The cell at a random position (from 0) of an array that is itself a random choice."""
    value, position = align(value, position)
    assert isinstance(value.choice, Choice)
    size, chosen = value.scalar(Data(value.sizes)), value.scalar(value.choice.index)
    inside = cellwise("&&", cellwise(">=", position, 0), cellwise("<", position, size))
    index = cellwise("ifelse", inside, chosen * size + position, -1).expr
    count = value.choice.count * value.sizes
    return value.scalar(Pick(value.start, count, np.ones_like(count), index, value.expr))


#: Each function with its number of arguments; None is any number from one.
ARRAY_FUNCTIONS: dict[str, tuple[Callable[..., Value], int | None]] = {
    **{name: (partial(call_procedure, name), len(p.ranks)) for name, p in PROCEDURES.items()},
    "sum": (partial(combine_all, "+"), None),
    "prod": (partial(combine_all, "*"), None),
    "max": (partial(combine_all, "pmax"), None),
    "min": (partial(combine_all, "pmin"), None),
    "all": (every, 1),
    "length": (length, 1),
    "dim": (dimensions, 1),
    "c": (concatenate, None),
    "rep": (repeat, 2),
    "t": (transpose, 1),
    ":": (sequence, 2),
    "%*%": (matrix_product, 2),
    "%/%": (quotient, 2),
    "%%": (remainder, 2),
    "pow": (partial(cellwise, "^"), 2),
    "ifelse": (choose, 3),
    "cut": (cut, 1),
    "dinterval": (interval, 2),
    "dround": (rounded, 2),
    "dsum": (lambda *terms: reduce(Value.__add__, terms), None),
}
