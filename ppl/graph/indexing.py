"""Indexing: static indices become addresses now, and random ones a choice at run time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.expr.nodes import NAN, Data, Expr, Num, Pick, column, values_of
from ppl.expr.ragged import Ragged, as_slice, group, is_uniform, ranges, starts_of
from ppl.expr.simplify import op
from ppl.expr.walk import take
from ppl.graph.arrays import NotConstant, pick_cell, whole_numbers
from ppl.graph.faults import ShapeError
from ppl.graph.memory import Variable, cell_name, check_size
from ppl.graph.scope import Scope
from ppl.graph.value import Choice, Value, align, cells_of, cellwise, uniform

Indices = Sequence[Value | None]  # None is an empty index


@dataclass(frozen=True)
class _Axis:
    length: np.ndarray
    stride: np.ndarray
    index: Value | None

    @property
    def is_random(self) -> bool:
        return self.index is not None and not self.index.is_constant

    @property
    def sizes(self) -> np.ndarray:
        return self.length if self.index is None else self.index.sizes


@dataclass(frozen=True)
class Selection:
    """The cells that an index selects, and those that its random parts may select."""

    value: Value  # its `expr` is not yet set
    positions: np.ndarray
    indices: list[np.ndarray]  # on each axis, from 1
    outside: np.ndarray

    def by_instance(self) -> Ragged:
        rows = self.value.grouping.of
        if not self.value.axes:
            return Ragged.singles(self.positions[as_slice(rows)])
        starts, sizes = self.value.start[rows], self.value.sizes[rows]
        check_size(sizes.sum(dtype=float))
        return Ragged(sizes, self.positions[ranges(starts, sizes)])

    def of(self, expr: Expr) -> Value:
        if not self.value.axes:
            return self.value.scalar(expr)
        return replace(self.value, expr=expr).squeezed()


def _select(frame: Value, origin: np.ndarray, axes: list[_Axis]) -> Selection:
    """Positions origin + sum((index - 1) * stride). Rows that select the same cells share them."""
    random = [axis for axis in axes if axis.is_random]
    for axis in random:
        if axis.index is not None and axis.index.axes:
            raise NotConstant("a vector of indices", axis.index)
    numbers = {
        id(axis): whole_numbers(axis.index, "an index")
        for axis in axes
        if axis.index is not None and not axis.is_random
    }
    if all(id(axis) in numbers and not axis.index.axes for axis in axes):  # type: ignore[union-attr]
        indices = [numbers[id(axis)] for axis in axes]
        single = Value(frame.scope, frame.grouping, NAN)
        return Selection(single, *_positions(origin, axes, indices, slice(None)))
    # The first axis runs fastest, and the candidates of random indices slowest.
    order = [axis for axis in axes if not axis.is_random] + random
    counts = [axis.length if axis.is_random else axis.sizes for axis in order]
    lengths = tuple(counts[: len(order) - len(random)]) or (np.ones_like(origin),)
    check_size(math.prod(float(count.min()) for count in counts))  # integers could wrap around
    cells = math.prod(counts, start=np.ones_like(origin))
    if (cells == 1).all():
        rows = which = first = np.arange(frame.rows)
        remainder = np.zeros_like(rows)
    else:
        keys = [origin, *counts]
        for axis in axes:
            if axis.index is not None and not axis.is_random:
                keys.append(axis.index.start if axis.index.axes else numbers[id(axis)])
        first, which = group(*keys)
        owner, remainder = cells_of(cells[first])
        rows = first[owner]
    found: dict[int, np.ndarray] = {}
    for axis, count in zip(order, counts, strict=True):
        place = np.zeros(1, np.int64)
        if (count != 1).any():
            remainder, place = np.divmod(remainder, _at(count, rows))
        if axis.index is None or axis.is_random:
            found[id(axis)] = column(place + 1, len(rows))
        else:
            found[id(axis)] = numbers[id(axis)][axis.index.start[rows] + place]
    indices = [found[id(axis)] for axis in axes]
    start = starts_of(cells[first])[which]
    value = Value(frame.scope, frame.grouping, NAN, lengths, start, _choice(random))
    return Selection(value, *_positions(origin, axes, indices, rows))


def _positions(
    origin: np.ndarray, axes: list[_Axis], indices: list[np.ndarray], rows: np.ndarray | slice
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    positions, outside = _at(origin, rows), np.zeros(len(indices[0]), bool)
    for axis, index in zip(axes, indices, strict=True):
        steps = index - 1
        steps *= _at(axis.stride, rows)
        positions = np.add(positions, steps, out=steps)
        outside |= (index < 1) | (index > _at(axis.length, rows))
    return positions, indices, outside


def _at(numbers: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    return numbers[:1] if is_uniform(numbers) else numbers[rows]


def _choice(random: list[_Axis]) -> Choice | None:
    """Number the combinations of random indices. An index outside its axis gives a negative."""
    if not random:
        return None
    combined: Expr = Num(0)
    count = np.ones_like(random[0].length)
    legal: Expr = Num(1)
    for axis in random:
        assert axis.index is not None
        place = op("whole", axis.index.expr) - 1
        combined = place if axis is random[0] else combined + _compact(count) * place
        if axis is not random[-1]:  # the last is caught by the range of the whole
            inside = op("&&", op(">=", place, 0), op("<", place, _compact(axis.length)))
            legal = op("&&", legal, inside)
        count = count * axis.length
    return Choice(op("ifelse", legal, combined, -1), count)


def _compact(numbers: np.ndarray) -> Data:
    return Data(numbers[0] if (numbers == numbers[0]).all() else numbers)


def _aligned(frame: Value, indices: Indices) -> tuple[Value, list[Value | None]]:
    frame, *given = align(frame, *(index for index in indices if index is not None))
    return frame, [None if index is None else given.pop(0) for index in indices]


def select_cells(
    scope: Scope, variable: Variable, indices: Indices | None, base: Value | None = None
) -> Selection:
    """The addresses of variable[indices], which must lie inside it.

    With `base`, each instance reads the variable of that shape which begins there.
    """
    shape, name = variable.shape or (1,), variable.name
    if indices is None and variable.size == 1 and base is None:
        return Selection(uniform(scope, NAN), np.array([variable.base]), [], np.zeros(1, bool))
    indices = [None] * len(shape) if indices is None else indices
    if len(indices) != len(shape):
        shape = _reshaped(variable, len(indices))
    frame, indices = _aligned(base or uniform(scope, Data(variable.base)), indices)
    strides = [math.prod(shape[k + 1 :]) for k in range(len(shape))]
    axes = [
        _Axis(column(length, frame.rows), column(stride, frame.rows), index)
        for length, stride, index in zip(shape, strides, indices, strict=True)
    ]
    if any(index is not None and index.axes and (index.sizes == 0).any() for index in indices):
        hint = "a range a:b is empty when b < a; only a loop may have such a range"
        raise ShapeError(f"an index of {name} is an empty range", hint)
    if 0 in shape and any(axis.is_random for axis in axes):
        hint = f"check that the loop which defines {name} runs at least once"
        raise ShapeError(f"{name} has no cells for a random index to choose from", hint)
    scope.definitions.random_indices += [
        (index.expr, scope.span) for index in indices if index is not None and not index.is_constant
    ]
    selection = _select(frame, column(values_of(frame.expr).astype(np.int64), frame.rows), axes)
    if selection.outside.any():
        raise _outside_error(variable, shape, selection)
    return selection


def _reshaped(variable: Variable, count: int) -> tuple[int, ...]:
    """The shape under another number of indices, which only axes of length 1 allow."""
    long = tuple(length for length in variable.shape if length != 1)
    if not long or (len(long) == count and count < len(variable.shape)):
        return long or (1,) * count
    axes = len(variable.shape)
    has = f"{axes} {'axis' if axes == 1 else 'axes'} ({' by '.join(map(str, variable.shape))})"
    given = f"{count} {'index' if count == 1 else 'indices'}"
    raise ShapeError(f"{variable.name} has {has}, but is given {given}")


def _outside_error(variable: Variable, shape: tuple[int, ...], selection: Selection) -> ShapeError:
    k = int(selection.outside.argmax())
    index = tuple(int(axis[k]) for axis in selection.indices)
    used = tuple(int(axis.max()) for axis in selection.indices)
    size = " by ".join(map(str, shape)) if len(shape) > 1 else f"of length {shape[0]}"
    hint = "compare the loop's range, and any index in the data, with the size of the array"
    if min(index) < 1:
        hint = "indices count from 1: start the loop later, or add 1 to data that count from 0"
    elif len(shape) > 1 and all(u <= s for u, s in zip(used, shape[::-1], strict=True)):
        needs = " by ".join(map(str, used))
        hint = f"{variable.name} looks transposed: the model reads it as {needs}"
    message = f"{cell_name(variable.name, index)} is outside {variable.name}, which is {size}"
    return ShapeError(message, hint)


def index_variable(
    scope: Scope,
    variable: Variable,
    indices: Indices | None,
    check: Callable[[np.ndarray], None],
    base: Value | None = None,
) -> Value:
    """`check` sees the cells that are certainly read."""
    only = indices[0] if indices and len(indices) == 1 else None
    if only is not None and only.axes and not only.is_constant:
        return index_value(index_variable(scope, variable, None, check, base), [only])
    selection = select_cells(scope, variable, indices, base)
    if not selection.value.choice:
        check(selection.positions)
    return selection.of(scope.memory.leaf(selection.positions))


def index_value(base: Value, indices: Indices) -> Value:
    """Index any value. A cell outside it is NaN."""
    base, indices = _aligned(base, indices)
    only = indices[0] if len(indices) == 1 else None
    if only is not None and base.choice and not only.axes:
        return _cell_of_choice(base, only)
    base = base.packed() if base.choice else base
    if only is not None and only.axes and not only.is_constant:
        only = only.packed()
        rows = cells_of(only.sizes)[0]
        place, count = op("whole", only.expr) - 1, base.sizes[rows]
        return replace(
            only, expr=Pick(base.start[rows], count, np.ones_like(count), place, base.expr)
        )
    ones = np.ones(base.rows, np.int64)
    lengths = [base.sizes] if len(indices) == 1 else [*base.axes, *[ones] * len(indices)]
    if len(base.axes) > len(indices) > 1:
        raise ShapeError(f"{base.shape_text(0)} cannot take {len(indices)} indices")
    axes = [
        _Axis(lengths[k], math.prod(lengths[:k], start=ones), index)
        for k, index in enumerate(indices)
    ]
    selection = _select(base, base.start, axes)
    if not selection.outside.any():
        return selection.of(take(base.expr, selection.positions))
    if selection.outside.all():
        return selection.of(NAN)
    positions = np.where(
        selection.outside, selection.positions[~selection.outside][0], selection.positions
    )
    return selection.of(op("ifelse", Data(selection.outside), NAN, take(base.expr, positions)))


def _cell_of_choice(base: Value, index: Value) -> Value:
    if not index.is_constant:
        return pick_cell(base, cellwise("whole", index) - 1)
    position = np.nan_to_num(index.numbers()).clip(0, base.sizes + 1).astype(np.int64) - 1
    outside = (position != index.numbers() - 1) | (position < 0) | (position >= base.sizes)
    cell = base.elements(np.arange(base.rows), np.where(outside, 0, position))
    return base.scalar(op("ifelse", Data(outside), NAN, cell) if outside.any() else cell)
