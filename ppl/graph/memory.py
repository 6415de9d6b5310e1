"""The address space. Data, state, stored nodes and scratch are all cells of one array."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from ppl.expr.nodes import Cell, Data, Expr
from ppl.expr.ragged import Ragged, group, is_uniform
from ppl.expr.sets import distinct
from ppl.expr.text import atom
from ppl.graph.faults import TooLarge
from ppl.jit import LANES, aligned_zeros

MOST_CELLS = 100_000_000
MOST_NAMED = 40  # variables in one description


def check_size(count: float, what: str = "cells") -> None:
    if not count <= MOST_CELLS:
        shown = f"{count:,.0f}" if count < 1e15 else f"{min(count, 1e300):.3g}"
        message = f"this needs {shown} {what}, and the limit is {MOST_CELLS:,}"
        raise TooLarge(message, hint="check the ranges of the loops and indices")


@dataclass(frozen=True)
class Variable:
    """A named array, laid out row-major from `base`."""

    name: str
    shape: tuple[int, ...]
    base: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cells(self) -> np.ndarray:
        return np.arange(self.base, self.base + self.size)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[k + 1 :]) for k in range(len(self.shape)))

    def index_of(self, address: int) -> tuple[int, ...]:
        return tuple(int(k) + 1 for k in np.unravel_index(address - self.base, self.shape))


def cell_name(name: str, index: tuple[object, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name


_DEFAULTS = {
    "values": 0.0,
    "known": False,
    "defined": False,
    "lower": -np.inf,
    "upper": np.inf,
    "whole": False,
    "continuous": False,
    "block": np.int32(-1),
}


class Memory:
    """Allocates addresses, and holds what is known of each cell before sampling."""

    values: np.ndarray  # what a new chain's memory holds
    known: np.ndarray  # constant
    defined: np.ndarray  # some plate gives it a value
    lower: np.ndarray  # bounds that every value obeys
    upper: np.ndarray
    whole: np.ndarray
    continuous: np.ndarray
    block: np.ndarray  # which set of cells with a fixed sum it belongs to, or -1

    def __init__(self) -> None:
        self.size = 0
        self.variables: dict[str, Variable] = {}
        self._in_order: list[Variable] = []
        self._room = {name: np.full(0, default) for name, default in _DEFAULTS.items()}
        self._blocks = np.zeros((0, 2))  # size, total
        vars(self).update(self._room)

    def reserve(self, count: int) -> int:
        """Scratch cells, which start at zero and which no expression of the model reads."""
        self.size += int(count)
        return self.size - int(count)

    def reserve_lanes(self, count: int) -> int:
        """Scratch for this many sets of lanes, each on one cache line."""
        self.reserve(-self.size % LANES)
        return self.reserve(count * LANES)

    def allocate(self, count: int) -> np.ndarray:
        """New cells, of which nothing is known."""
        return np.arange(self._extend(count), self.size)

    def _extend(self, count: int) -> int:
        check_size(count)
        base, described = self.reserve(count), len(self.values)
        for name, default in _DEFAULTS.items():
            room = self._room[name]
            if len(room) < self.size:
                room = self._room[name] = np.empty(self.size + self.size // 2 + 256, room.dtype)
                room[:described] = getattr(self, name)
            room[described : self.size] = default
            setattr(self, name, room[: self.size])
        self.values[base:] = np.nan
        return base

    def add_variable(self, name: str, shape: tuple[int, ...]) -> Variable:
        check_size(math.prod(shape))
        check_size(self.size + math.prod(shape), "cells with those of the other variables")
        variable = self.variables[name] = Variable(name, shape, self.size)
        self._extend(variable.size)
        self._in_order.append(variable)
        return variable

    def reshape(self, name: str, shape: tuple[int, ...]) -> None:
        """Add or remove axes of length 1."""
        old = self.variables[name]
        self.variables[name] = self._in_order[self._in_order.index(old)] = replace(old, shape=shape)

    def fix(self, cells: np.ndarray | slice, values: np.ndarray | float) -> None:
        """Make cells constant."""
        self.values[cells], self.known[cells] = values, True
        self.lower[cells] = self.upper[cells] = values
        self.whole[cells], self.continuous[cells] = values == np.floor(values), False

    def constants(self, values: np.ndarray) -> np.ndarray:
        cells = self.allocate(len(values))
        self.fix(cells, values)
        return cells

    def leaf(self, cells: np.ndarray) -> Expr:
        if self.known[cells].all():
            return Data(self.values[cells], atom(self.label(cells)) if cells.size > 1 else None)
        return Cell(cells)

    def label(self, cells: np.ndarray) -> str:
        """What to call a reference in a formula: one cell by its name, several as x[.]."""
        variable = self.variable_at(int(cells.flat[0]))
        if variable is None:
            return "stored"
        return f"{variable.name}[.]" if not is_uniform(cells) else self.name(int(cells.flat[0]))

    def mask(self, *cells: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self.values), bool)
        for some in cells:
            mask[some] = True
        return mask

    def initial(self) -> np.ndarray:
        """The memory of a new chain."""
        memory = aligned_zeros(self.size)
        memory[: len(self.values)] = self.values
        return memory

    def fix_sums(self, blocks: Ragged, totals: np.ndarray) -> None:
        """Record that the cells of each row always add up to its total."""
        self.block[blocks.items] = len(self._blocks) + blocks.owners
        self._blocks = np.vstack([self._blocks, np.column_stack([blocks.counts, totals])])

    def fixed_sums(self, rows: Ragged) -> np.ndarray | None:
        """The sum of each row, if every row is constants and at most one whole block."""
        known = self.known[rows.items]
        free = rows.keep(~known)
        blocks = self.block[free.items]
        if (blocks < 0).any():
            return None
        block = np.zeros(len(rows), np.int64)
        block[free.owners] = blocks
        size, total = (self._blocks[block] * (free.counts > 0)[:, None]).T
        if (free.counts != size).any() or (blocks != block[free.owners]).any():
            return None
        if len(group(free.owners, free.items)[0]) < len(free.items):  # a cell is counted twice
            return None
        return total + np.bincount(rows.owners[known], self.values[rows.items[known]], len(rows))

    def variable_at(self, address: int) -> Variable | None:
        position = bisect.bisect_right(self._in_order, address, key=lambda v: v.base) - 1
        variable = self._in_order[position] if position >= 0 else None
        return variable if variable and address < variable.base + variable.size else None

    def names_of(self, cells: np.ndarray) -> list[str]:
        """The variables to which these cells belong."""
        bases = [variable.base for variable in self._in_order]
        return [
            self._in_order[k].name for k in distinct(np.searchsorted(bases, cells, "right") - 1)
        ]

    def are_named(self, cells: np.ndarray) -> np.ndarray:
        """Whether each cell belongs to a variable."""
        edges = [edge for v in self._in_order for edge in (v.base, v.base + v.size)]
        return np.searchsorted(edges, cells, side="right") % 2 == 1

    def name(self, *addresses: int) -> str:
        """A cell as the user writes it, or the box around several cells of one variable."""
        variable = self.variable_at(addresses[0])
        if variable is None:
            return ""
        ends = zip(*(variable.index_of(a) for a in (min(addresses), max(addresses))), strict=True)
        return cell_name(variable.name, tuple(a if a == b else f"{a}:{b}" for a, b in ends))

    def describe(self, cells: np.ndarray) -> str:
        """A short name for any set of cells: whole variables by their names alone."""
        parts = []
        cells = distinct(cells)
        while cells.size:
            variable = self.variable_at(int(cells[0]))
            count = int(np.searchsorted(cells, variable.base + variable.size)) if variable else 1
            if variable and count == variable.size:
                parts.append(variable.name)
            elif variable:
                index = np.unravel_index(cells[:count] - variable.base, variable.shape)
                ends = [(int(axis.min()) + 1, int(axis.max()) + 1) for axis in index]
                box = cell_name(variable.name, tuple(a if a == b else f"{a}:{b}" for a, b in ends))
                is_full = count == math.prod(b - a + 1 for a, b in ends)
                parts.append(box if is_full else f"{variable.name} ({count:,} cells)")
            cells = cells[count:]
        more = f" and {len(parts) - MOST_NAMED:,} more" * (len(parts) > MOST_NAMED)
        return ", ".join(parts[:MOST_NAMED]) + more
