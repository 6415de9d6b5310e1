"""Variables given more than once, merged cell by cell."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.data.cells import cell_name, quote, recode
from ppl.data.dataset import Dataset, Datum
from ppl.data.limits import Budget
from ppl.errors import DataError

_HINT = "give it only once, or make the two agree"


def merge(variables: Iterable[tuple[str, Datum | DataError]]) -> Dataset:
    dataset: Dataset = {}
    growth = Budget()
    for name, new in variables:
        old = dataset.setdefault(name, new)
        if old is new or isinstance(old, DataError):
            continue
        try:
            dataset[name] = new if isinstance(new, DataError) else _merge(name, old, new, growth)
        except DataError as error:
            dataset[name] = error.with_traceback(None)
    return dataset


def _merge(name: str, old: Datum, new: Datum, growth: Budget) -> Datum:
    origin = old.origin if new.origin in old.origin.split(", ") else f"{old.origin}, {new.origin}"
    if old.labels != new.labels:
        old, new = _share_labels(name, old, new)
    first, second = old.values, new.values
    if first.ndim != second.ndim:
        if (first.ndim and second.ndim) or first.size != second.size:
            message = f"{name} is {_shape(second)} here, but {_shape(first)} {_earlier(old, new)}"
            raise DataError(message, new.origin, _HINT)
        first, second = np.broadcast_arrays(first, second)  # R writes a vector of one as a scalar
    shape = tuple(map(max, first.shape, second.shape))
    growth.spend(math.prod(shape) - first.size, name, origin)
    values = np.full(shape, np.nan)
    _corner(values, first)[...] = first
    overlap = _corner(values, second)
    clash = (overlap != second) & ~np.isnan(overlap) & ~np.isnan(second)
    if clash.any():
        index = tuple(map(int, np.unravel_index(clash.argmax(), clash.shape)))
        here, there = _show(second[index], new), _show(overlap[index], old)
        message = f"{cell_name(name, index)} is {here} here, but {there} {_earlier(old, new)}"
        raise DataError(message, new.origin, _HINT)
    np.copyto(overlap, second, where=np.isnan(overlap))
    return Datum(values, origin, old.labels or new.labels, old.unless_index or new.unless_index)


def _share_labels(name: str, old: Datum, new: Datum) -> tuple[Datum, Datum]:
    """Put two sets of labels on one coding. A factor keeps its order; plain text is sorted."""
    factors = [datum.labels for datum in (old, new) if datum.labels and not datum.unless_index]
    if not (old.labels and new.labels):
        plain = new if old.labels else old
        codes = np.arange(len(factors[0]) if factors else 0) + 1
        if not (np.isnan(plain.values) | np.isin(plain.values, codes)).all():
            message = (
                f"{name} is given both as labels and as numbers, here and {_earlier(old, new)}"
            )
            raise DataError(message, new.origin, _HINT)
        return old, new
    if len(factors) == 2:
        raise DataError(
            f"{name} has other levels here than {_earlier(old, new)}", new.origin, _HINT
        )
    labels = tuple(dict.fromkeys([*sum(factors, ()), *sorted(old.labels + new.labels)]))
    old, new = (
        replace(datum, values=recode(datum.values, datum.labels, labels), labels=labels)
        for datum in (old, new)
    )
    return old, new


def _earlier(old: Datum, new: Datum) -> str:
    return "where it was first given" if old.origin == new.origin else f"in {old.origin}"


def _corner(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """A view of the cells of `whole` that `part` covers."""
    index: Any = (*map(slice, part.shape), ...)
    return whole[index]


def _shape(values: np.ndarray) -> str:
    if values.ndim < 2:
        return f"a vector of {values.size}" if values.ndim else "a scalar"
    return " by ".join(map(str, values.shape))


def _show(value: float, datum: Datum) -> str:
    if datum.labels:
        return quote(datum.labels[int(value) - 1])
    return repr(float(value)).removesuffix(".0")
