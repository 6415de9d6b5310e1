"""Plates: one computation, repeated over rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import Expr, Nested
from ppl.expr.ragged import NO_ROWS, Ragged
from ppl.expr.walk import nodes, reads, take, touches
from ppl.graph.memory import MOST_CELLS, check_size
from ppl.jit import Routine
from ppl.kernels.procedure_calls import call_procedure
from ppl.kernels.procedures import PROCEDURES

Pairs = tuple[np.ndarray, np.ndarray]  # rows, and the cells that go with them


def check_links(expr: Expr, among: np.ndarray) -> None:
    for node in nodes(expr, deep=True):
        if isinstance(node, Nested) and node.count.sum() > MOST_CELLS and touches(node.body, among):
            check_size(node.count.sum(), "links from nodes to the cells that they may read")


def links(expr: Expr, size: int, among: np.ndarray) -> Pairs:
    """What each row reads. A random index reads every cell that it can reach."""
    check_links(expr, among)
    return reads(expr, size, among)


class Plate(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def span(self) -> Span: ...

    def writes(self) -> Pairs: ...

    def reads(self, among: np.ndarray) -> Pairs: ...


@dataclass(frozen=True, eq=False)
class Stored:
    """Row r sets cells[r] to the expression's value."""

    cells: np.ndarray
    expr: Expr
    span: Span
    inlinable: bool = True
    cut: bool = False  # nothing below it informs what it reads

    @property
    def size(self) -> int:
        return len(self.cells)

    def writes(self) -> Pairs:
        return np.arange(self.size), self.cells

    def reads(self, among: np.ndarray) -> Pairs:
        return links(self.expr, self.size, among)

    def take(self, rows: np.ndarray) -> Stored:
        if len(rows) == self.size:
            return self
        return replace(self, cells=self.cells[rows], expr=take(self.expr, rows))


@dataclass(frozen=True, eq=False)
class Applied:
    """Row r calls an array procedure on some cells, and sets others to the result."""

    name: str
    inputs: Ragged  # the arguments, one after another
    sizes: np.ndarray  # (row, argument)
    outputs: Ragged
    scratch: int
    span: Span
    cut = False

    @property
    def size(self) -> int:
        return len(self.inputs)

    @property
    def cells(self) -> np.ndarray:
        return self.outputs.items

    def writes(self) -> Pairs:
        return self.outputs.owners, self.outputs.items

    def reads(self, among: np.ndarray) -> Pairs:
        hit = among[self.inputs.items]
        return self.inputs.owners[hit], self.inputs.items[hit]

    def routine(self) -> Routine:
        inputs, outputs = self.inputs, self.outputs
        tables = inputs.offsets, inputs.items, outputs.offsets, outputs.items, self.sizes.ravel()
        kernel = PROCEDURES[self.name].kernel
        return Routine(call_procedure, kernel, *tables, self.sizes.shape[1], self.scratch)


Definition = Stored | Applied


@dataclass(frozen=True, eq=False)
class Factor:
    """Each row adds the expression's value to the log density."""

    nodes: np.ndarray  # for each row, a cell of the node whose density it is
    expr: Expr
    span: Span

    @property
    def size(self) -> int:
        return len(self.nodes)

    def writes(self) -> Pairs:
        return NO_ROWS, NO_ROWS

    def reads(self, among: np.ndarray) -> Pairs:
        return links(self.expr, self.size, among)

    def take(self, rows: np.ndarray) -> Factor:
        if len(rows) == self.size:
            return self
        return Factor(self.nodes[rows], take(self.expr, rows), self.span)
