"""The meaning of R's attributes, shared by R's text and binary formats."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ppl.data.limits import MOST_NESTING, too_deep
from ppl.data.record import Factor, Frame, Record
from ppl.errors import DataError, Span

_OLD_NAMES = {".Dim": "dim", ".Label": "levels", ".Names": "names"}


def with_attributes(
    name: str,
    value: Any,
    attributes: Mapping[str, Any],
    where: Span | str,
    order: Literal["C", "F"] = "F",
) -> Any:
    """Apply the attributes that matter to a vector or a list, and skip the others."""
    attributes = {_OLD_NAMES.get(key, key): given for key, given in attributes.items()}
    if isinstance(value, Record):
        if len(names := _texts(attributes.get("names"))) == len(value):
            value = Record(e._replace(name=n) for e, n in zip(value, names, strict=True))
        return Frame(value) if "data.frame" in _texts(attributes.get("class")) else value
    if not isinstance(value, np.ndarray):
        return value
    if attributes.get("dim") is not None:
        value = _reshape(name, value, attributes["dim"], where, order)
    if levels := _texts(attributes.get("levels")):
        codes = np.arange(1, len(levels) + 1)
        if value.dtype == object or not (np.isnan(value) | np.isin(value, codes)).all():
            raise DataError(f"the factor {name} has codes outside 1 to {len(levels)}", where)
        return Factor(value, levels)
    return value


def _texts(value: Any) -> tuple[str, ...]:
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return ()
    return tuple("NA" if text is None else str(text) for text in value.flat)


def _reshape(
    name: str, value: np.ndarray, dim: Any, where: Span | str, order: Literal["C", "F"]
) -> np.ndarray:
    if isinstance(dim, DataError):
        raise dim
    if isinstance(dim, np.ndarray) and dim.size > MOST_NESTING:
        raise too_deep(name, where)
    sizes = dim.ravel().tolist() if isinstance(dim, np.ndarray) and dim.dtype != object else []
    if not sizes or not all(0 <= size < 2**31 and size == int(size) for size in sizes):
        raise DataError(f"the dimensions of {name} must be whole numbers, none negative", where)
    shape = tuple(map(int, sizes))
    if math.prod(shape) != value.size or math.prod(filter(None, shape)) >= 2**31:
        raise DataError(
            f"{name} has {value.size} values, but its dimensions are "
            f"{' by '.join(map(str, shape))}, which is {math.prod(shape)}",
            where,
            "write NA for each missing value",
        )
    return value.reshape(shape, order=order)
