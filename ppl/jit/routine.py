"""Routines (code bound to arguments), schedules of them, and linking."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ppl.jit.foreign import rng_address
from ppl.jit.function import Function, Generated, Kernel, kernel
from ppl.jit.interpreter import checked, interpreted
from ppl.jit.intrinsics import bits, ints, invoke
from ppl.jit.signature import ELEMENTS, ROUTINE, Floats


class Routine:
    """Code and the int64 record of its arguments. Cell 0 of the record points to the code."""

    def __init__(self, code: Kernel | Generated, *args: Any) -> None:
        if code.signature != ROUTINE:
            raise TypeError(f"{code.name} does not have the signature of a routine")
        self.code = code
        self.args = tuple(_contiguous(x) if isinstance(x, np.ndarray) else x for x in args)
        self.record = np.array([0, *map(_cell, self.args)], np.int64)
        self.address: int = self.record.ctypes.data
        self.parts = [code, *(x for x in args if isinstance(x, Routine | Schedule | Function))]
        self.linked = False

    def __call__(
        self, v: Floats, generator: np.random.Generator | None, first: int, last: int
    ) -> float:
        link(self)
        return self.code.native(self.address, v, v, rng_address(generator), first, last)

    def interpret(
        self, v: Floats, generator: np.random.Generator | None, first: int, last: int
    ) -> float:
        """Run as plain Python, with every index checked."""
        with np.errstate(all="ignore"):
            return float(self.invoke(checked(v), rng_address(generator), first, last))

    def invoke(self, v: Floats, rng: int, first: int, last: int) -> float:
        """What the intrinsic `invoke` does in uncompiled code."""
        return interpreted(self.code)(self.cells, v, v, rng, first, last)

    @cached_property
    def cells(self) -> list[Any]:
        """The record as uncompiled code sees it: the arguments themselves."""
        return [self.code, *map(checked, self.args)]

    def _fill(self) -> None:
        for k, value in enumerate((self.code, *self.args)):
            if isinstance(value, Function):
                self.record[k] = value.address


class Schedule:
    """Routines to run in order, each over a range: the table [count, (record, first, last)...]."""

    def __init__(self, runs: Iterable[tuple[Routine, int, int]] = ()) -> None:
        routines, firsts, lasts = tuple(zip(*runs, strict=True)) or ((), (), ())
        self._build(routines, np.arange(len(routines)), firsts, lasts)

    @classmethod
    def from_arrays(
        cls, routines: Sequence[Routine], which: Any, firsts: Any, lasts: Any
    ) -> Schedule:
        """The schedule whose k-th run is (routines[which[k]], firsts[k], lasts[k])."""
        schedule = cls.__new__(cls)
        schedule._build(routines, np.asarray(which, np.int64), firsts, lasts)
        return schedule

    def _build(self, routines: Sequence[Routine], which: Any, firsts: Any, lasts: Any) -> None:
        used = np.flatnonzero(np.bincount(which))
        self.parts = [routines[k] for k in used.tolist()]
        addresses = np.zeros(len(routines), np.int64)
        addresses[used] = [routine.address for routine in self.parts]
        self.table = np.empty(1 + 3 * len(which), np.int64)
        self.table[0] = len(which)
        self.table[1::3], self.table[2::3], self.table[3::3] = addresses[which], firsts, lasts
        self.address: int = self.table.ctypes.data
        self.linked = False

    def __len__(self) -> int:
        return int(self.table[0])

    def __call__(self, v: Floats, generator: np.random.Generator | None) -> float:
        link(self)
        return run.native(self.address, v, rng_address(generator))

    def interpret(self, v: Floats, generator: np.random.Generator | None) -> float:
        """Run as plain Python, with every index checked."""
        return sum((routine.interpret(v, generator, *span) for routine, *span in self.runs), 0.0)

    @property
    def runs(self) -> list[tuple[Routine, int, int]]:
        routines = {routine.address: routine for routine in self.parts}
        rows = self.table[1:].reshape(-1, 3).tolist()
        return [(routines[address], first, last) for address, first, last in rows]

    @cached_property
    def cells(self) -> list[Any]:
        """The table as uncompiled code sees it: routines in place of their addresses."""
        return [len(self), *(cell for row in self.runs for cell in row)]


@kernel(inline=True)
def run_part(schedule: int, start: int, stop: int, v: Floats, rng: int) -> float:
    """Make the runs from `start` up to `stop`, and add up what they return."""
    table = ints(schedule)
    total = 0.0
    for k in range(start, stop):
        total += invoke(table[3 * k + 1], v, rng, table[3 * k + 2], table[3 * k + 3])
    return total


@kernel(inline=True)
def run(schedule: int, v: Floats, rng: int) -> float:
    """Make every run of a schedule, and add up what they return."""
    return run_part(schedule, 0, ints(schedule)[0], v, rng)


Item = Routine | Schedule | Function


def link(*items: Item) -> None:
    """Load, compiling if need be, all the code that the items reach, and fill in their records."""
    pending = list(_reachable(items, skip_linked=True))
    if not pending:
        return
    from ppl.jit.loader import load

    load([item for item in pending if isinstance(item, Function)])
    for item in pending:
        if isinstance(item, Routine):
            item._fill()
    # Only now, since another thread may run anything that is marked as linked.
    for item in pending:
        if not isinstance(item, Function):
            item.linked = True


def generated_sources(*items: Item) -> list[Generated]:
    """The distinct generated functions that the items reach, in order of first use."""
    distinct: dict[str, Generated] = {}
    for item in _reachable(items, skip_linked=False):
        if isinstance(item, Generated):
            distinct.setdefault(item.symbol, item)
    return list(distinct.values())


def _reachable(items: Sequence[Item], skip_linked: bool) -> Iterator[Item]:
    seen: set[Item] = set()
    stack = list(reversed(items))
    while stack:
        item = stack.pop()
        if item in seen:
            continue
        seen.add(item)
        if isinstance(item, Function):
            yield item
        elif not (skip_linked and item.linked):
            yield item
            stack.extend(reversed(item.parts))


def _contiguous(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, ELEMENTS["Floats" if array.dtype.kind == "f" else "Ints"])


def _cell(value: Any) -> int:
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating):
        return bits(float(value))
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, Routine | Schedule):
        return value.address
    if isinstance(value, Function):
        return 0
    raise TypeError(f"a routine cannot take {value!r}")
