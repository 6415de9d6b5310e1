"""Arrays of integers as sets. Every result is ascending.

NumPy's own functions hash, which on long arrays is many times slower than sorting, and they import
numpy.ma, which a short run has no time for.
"""

from __future__ import annotations

import numpy as np

from ppl.expr.ragged import LONG


def distinct(items: np.ndarray) -> np.ndarray:
    if items.size > LONG and items.dtype.kind == "i":
        least, most = int(items.min()), int(items.max())
        if most - least <= items.size:  # a table takes linear time
            is_present = np.zeros(most - least + 1, bool)
            is_present[np.subtract(items, least, dtype=np.int64)] = True
            return (np.flatnonzero(is_present) + least).astype(items.dtype, copy=False)
    ordered = np.sort(items, axis=None)
    is_new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return ordered[is_new]


def union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return distinct(np.concatenate([first, second], axis=None))


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    own = distinct(first)
    return own[_among(own, second)]


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    own = distinct(first)
    return own[~_among(own, second)]


def _among(items: np.ndarray, others: np.ndarray) -> np.ndarray:
    ordered = np.sort(others, axis=None)
    if not ordered.size:
        return np.zeros(len(items), bool)
    return ordered.take(ordered.searchsorted(items), mode="clip") == items
