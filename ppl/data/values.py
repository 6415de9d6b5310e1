"""One Python value, turned into one variable."""

from __future__ import annotations

import math
import sys
from collections import Counter
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from ppl.data.cells import TextCells, cell_name, to_numbers
from ppl.data.dataset import Datum
from ppl.data.limits import MOST_NESTING, Budget, too_deep
from ppl.data.record import Entry, Factor, Frame, Record, origin_of
from ppl.errors import DataError, Span

_PLAIN_TYPES = {float, int, bool, NoneType, str, list}


def is_pandas(value: object, kind: str) -> bool:
    """Test for a pandas class without importing pandas."""
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def columns_of(frame: Any, where: Span | str) -> Frame:
    by_name = ((name, frame[name]) for name in frame.columns)
    pairs = frame.items() if is_pandas(frame, "DataFrame") else by_name  # pandas may repeat a name
    return Frame(Entry(str(name), column, where) for name, column in pairs)


def to_datum(entry: Entry, budget: Budget) -> Datum | DataError:
    """The entry as an array that shares no memory with it, or the reason why it is none."""
    if isinstance(entry.value, Datum | DataError):
        return entry.value
    try:
        return _Conversion(entry.name, entry.where, budget).convert(entry.value)
    except DataError as error:
        return error.with_traceback(None)
    except MemoryError:
        return DataError(f"{entry.name} does not fit in memory", entry.where)
    except OverflowError:
        return DataError(f"{entry.name} holds a number too large for a double", entry.where)


class _Conversion:
    def __init__(self, name: str, where: Span | str, budget: Budget) -> None:
        self.name, self.where, self.budget = name, where, budget
        self.origin = origin_of(where)

    def convert(self, value: Any) -> Datum | DataError:
        if is_frame(value):
            value = columns_of(value, self.where)
        if isinstance(value, Frame):
            return self._matrix(value)
        if is_pandas(getattr(value, "dtype", None), "CategoricalDtype"):
            value = getattr(value, "array", value)
            codes = np.where(value.codes < 0, np.nan, value.codes + 1.0)
            value = Factor(codes, tuple(map(str, value.categories)))
        if isinstance(value, Factor):
            return Datum(self._array(value.codes), self.origin, value.levels)
        if hasattr(value, "__array__"):
            value = np.asanyarray(value)
            if value.dtype.kind in "biuf":
                return Datum(self._array(value), self.origin)
            if value.dtype.kind not in "OUST":
                raise self._not_numbers(f"{self.name} holds values of type {value.dtype}")
        return self._nested(value)

    def _array(self, array: np.ndarray) -> np.ndarray:
        self.budget.spend(array.size, self.name, self.where)
        values = np.array(array, float, order="C")
        if hasattr(array, "mask"):
            values[np.ma.getmaskarray(array)] = np.nan
        return values

    def _matrix(self, frame: Frame) -> Datum | DataError:
        columns = []
        for title, value, _ in frame:
            column = to_datum(Entry(f"{self.name}${title}", value, self.where), self.budget)
            if isinstance(column, DataError):
                return column
            if column.unless_index:
                raise self._not_numbers(f"column {title} of {self.name} is text")
            columns.append(np.atleast_1d(column.values))
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise self._not_numbers(f"the columns of {self.name} do not form a matrix")
        return Datum(np.column_stack(columns), self.origin)

    def _nested(self, value: Any) -> Datum | DataError:
        """Flatten nested lists one level at a time."""
        shape: tuple[int, ...] = ()
        cells = [value]
        while True:
            types = set(map(type, cells))
            if not types <= _PLAIN_TYPES:
                cells = [self._plain(cell, k, shape) for k, cell in enumerate(cells)]
                types = set(map(type, cells))
            if list not in types:
                break
            if len(shape) == MOST_NESTING:
                raise too_deep(self.name, self.where)
            if len(types) > 1 or len(set(map(len, cells))) > 1:
                raise self._ragged(cells, shape)
            shape += (len(cells[0]),)
            self.budget.check(math.prod(shape), self.name, self.where)
            cells = cells[0] if len(cells) == 1 else list(chain.from_iterable(cells))
        self.budget.spend(len(cells), self.name, self.where)
        return self._leaves(cells, str in types, shape)

    def _leaves(
        self, cells: list[Any], has_text: bool, shape: tuple[int, ...]
    ) -> Datum | DataError:
        if not has_text:
            return Datum(np.array(cells, float).reshape(shape), self.origin)
        words = list({cell for cell in cells if type(cell) is str})
        if (numbers := to_numbers(words)) is not None:  # such as Stan's "Inf" and jsonlite's "NA"
            meaning = dict(zip(words, numbers, strict=True))
            return self._leaves([meaning[c] if type(c) is str else c for c in cells], False, shape)
        texts = TextCells()
        texts.add([c if type(c) is str else "" if c is None else repr(float(c)) for c in cells])
        return texts.datum(
            self.name, shape, self.origin, lambda k: (np.unravel_index(k, shape), self.where)
        )

    def _plain(self, cell: Any, position: int, shape: tuple[int, ...]) -> Any:
        """The cell as a list, a string, a number or None."""
        if type(cell) in _PLAIN_TYPES:
            return cell
        if hasattr(cell, "__array__") and np.asanyarray(cell).dtype.kind in "biufOUST":
            self.budget.check(np.size(cell), self.name, self.where)
            cell = np.asanyarray(cell).tolist()
        if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
            return None
        if hasattr(cell, "as_integer_ratio"):  # any real number: Decimal and Fraction too
            return float(cell)
        if isinstance(cell, str | bytes):
            return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
        if isinstance(cell, list | tuple | range) and not isinstance(cell, Record):
            self.budget.check(len(cell), self.name, self.where)
            return list(cell)
        kind = "a list of variables" if isinstance(cell, Record) else f"a {type(cell).__name__}"
        raise self._not_numbers(f"{self._cell(position, shape)} is {kind}")

    def _cell(self, position: int, shape: tuple[int, ...]) -> str:
        return cell_name(self.name, np.unravel_index(position, shape))

    def _not_numbers(self, message: str) -> DataError:
        return DataError(message, self.where, "a variable is a number or an array of numbers")

    def _ragged(self, rows: list[Any], shape: tuple[int, ...]) -> DataError:
        lengths = [len(row) if type(row) is list else None for row in rows]
        usual = Counter(lengths).most_common(1)[0][0]
        odd = next(k for k, length in enumerate(lengths) if length != usual)

        def describe(k: int) -> str:
            size = "is one value" if lengths[k] is None else f"has length {lengths[k]}"
            return f"{self._cell(k, shape)} {size}"

        return DataError(
            f"{self.name} is ragged: {describe(odd)}, but {describe(lengths.index(usual))}",
            self.where,
            "pad short rows with missing values (null in JSON, None in Python)",
        )
