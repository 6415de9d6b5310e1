"""Index arithmetic on ranges of unequal length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl.kernels.graphs import distribute

NO_ROWS = np.zeros(0, np.int64)
LONG = 10_000  # rows, from which it pays to look for a pattern that saves a copy


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each range begins when ranges of these lengths follow one another."""
    return counts.cumsum() - counts


def is_uniform(values: np.ndarray) -> bool:
    """Whether the entries, of which there is at least one, are all equal."""
    first = values.item(0)
    return first == values.item(-1) and (values.size <= 2 or bool((values == first).all()))


def as_slice(rows: np.ndarray) -> np.ndarray | slice:
    """Many consecutive rows as a slice, which indexes an array without copying it."""
    if len(rows) > LONG and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each element of ranges of these lengths: its range, and its position within it."""
    owner = np.arange(len(counts)).repeat(counts)
    position = np.arange(len(owner))
    position -= starts_of(counts).repeat(counts)
    return owner, position


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The integers of these ranges, one range after another."""
    items = (starts - starts_of(counts)).repeat(counts)
    items += np.arange(len(items))
    return items


def group(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group rows with equal keys: the first row of each group, and each row's group.

    Groups are numbered in order of appearance.
    """
    rows = np.arange(len(keys[0]))
    if rows.size <= 1:
        return rows, rows
    if any(len(key) > LONG and (key[1:] > key[:-1]).all() for key in keys):
        return rows, rows
    code, codes = np.zeros(len(rows), np.int64), 1
    for key in keys:
        digit, base = _dense(key)
        code, codes = _dense(code * base + digit) if codes > 1 else (digit, base)
    first = np.empty(codes, np.int64)
    first[code[::-1]] = rows[::-1]
    leaders = np.flatnonzero(first[code] == rows)
    first[code[leaders]] = np.arange(len(leaders))
    return leaders, first[code]


def _dense(key: np.ndarray) -> tuple[np.ndarray, int]:
    """The keys as integers below a bound that is not much more than their number."""
    if key.dtype.kind in "ib":
        key = key.astype(np.int64, copy=False)
        least, most = int(key.min()), int(key.max())
        if most - least <= 8 * len(key):
            return key - least, most - least + 1
    distinct, code = np.unique(key, return_inverse=True)
    return code, len(distinct)


def split_by(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each label, ascending, with the rows that bear it."""
    if not labels.size:
        return []
    if is_uniform(labels):
        return [(int(labels[0]), np.arange(len(labels)))]
    is_short = len(labels) > LONG and 0 <= labels.min() <= labels.max() < 2**16
    keys = labels.astype(np.uint16) if is_short else labels  # NumPy sorts these in linear time
    order = np.argsort(keys, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [(int(labels[part[0]]), part) for part in parts]


def join(arrays: list[np.ndarray]) -> np.ndarray:
    """Concatenate index arrays, of which there may be none."""
    return np.concatenate([NO_ROWS, *arrays])


@dataclass(frozen=True, eq=False)
class Ragged:
    """A list of integers for each row."""

    counts: np.ndarray
    items: np.ndarray

    @staticmethod
    def singles(items: np.ndarray) -> Ragged:
        return Ragged(np.ones(len(items), np.int64), items)

    @staticmethod
    def of_pairs(size: int, rows: np.ndarray, items: np.ndarray) -> Ragged:
        counts = np.bincount(rows, minlength=size)
        if len(rows) <= LONG or items.dtype != np.int64:
            return Ragged(counts, items[np.argsort(rows, kind="stable")])
        rows, items = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(items)
        listed = np.empty_like(rows)
        distribute.native(rows, items, len(rows), counts.cumsum(), listed)
        return Ragged(counts, listed)

    @staticmethod
    def stacked(parts: Sequence[Ragged]) -> Ragged:
        return Ragged(join([part.counts for part in parts]), join([part.items for part in parts]))

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def owners(self) -> np.ndarray:
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Row r is items[offsets[r]:offsets[r + 1]]."""
        offsets = np.zeros(len(self.counts) + 1, np.int64)
        self.counts.cumsum(out=offsets[1:])
        return offsets

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where the items of these rows lie."""
        return ranges(self.offsets[rows], self.counts[rows])

    def take(self, rows: np.ndarray) -> Ragged:
        return Ragged(self.counts[rows], self.items[self.positions(rows)])

    def any_of(self, mask: np.ndarray) -> np.ndarray:
        """For each row, whether the mask holds at one of its items."""
        found, hits = np.zeros(len(self), bool), mask[self.items]
        if hits.all():
            return self.counts > 0
        if hits.any():
            found[self.owners[hits]] = True
        return found

    def keep(self, mask: np.ndarray) -> Ragged:
        """The same rows, with only the items where the mask holds."""
        if mask.all():
            return Ragged(self.counts, self.items)
        return Ragged(np.bincount(self.owners[mask], minlength=len(self)), self.items[mask])
