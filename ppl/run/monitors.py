"""Which cells a run records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl.errors import ModelError, OptionError, PplError, Span, did_you_mean
from ppl.expr.ragged import NO_ROWS, join
from ppl.expr.sets import union
from ppl.graph import Graph
from ppl.graph.arrays import NotConstant
from ppl.graph.faults import located
from ppl.graph.indexing import select_cells
from ppl.graph.lower import Lowering, NoShapeYet
from ppl.graph.memory import Variable
from ppl.graph.names import CallChecker
from ppl.graph.scope import Scope
from ppl.results.cells import cell_count
from ppl.results.layout import Layout, Monitor
from ppl.syntax import substitute
from ppl.syntax.tree import Index, Name, Number

LARGE = 100  # unknown cells, above which an array is not monitored by default


class Monitors:
    def __init__(self, graph: Graph, wanted: Sequence[Name | Index] | Layout | None) -> None:
        """A layout is that of an earlier run, which this one continues."""
        self.graph, self.memory = graph, graph.memory
        self.notes: list[str] = []
        self.warnings: list[str] = []
        if isinstance(wanted, Layout):
            if any(m.name == "deviance" for m in wanted.monitors) and graph.nodes:
                self._define("deviance", graph.nodes[0].span)
            self.layout = wanted
        else:
            chosen = self._default() if wanted is None else self._named(wanted)
            variables = self.memory.variables
            self.layout = Layout(tuple(_monitor(graph, variables[n], c) for n, c in chosen.items()))
        self.cells = addresses(graph, self.layout)

    def _define(self, name: str, span: Span) -> None:
        if name == "deviance" and name not in self.memory.variables:
            self.graph.deviance(span)

    def _default(self) -> dict[str, np.ndarray]:
        memory = self.memory
        chosen: dict[str, np.ndarray] = {}
        large: dict[str, np.ndarray] = {}
        stochastic = {*self.graph.variables_with(lambda nodes: not nodes.observed)}
        for name, variable in sorted(memory.variables.items()):
            cells = variable.cells
            if (name in stochastic or variable.size == 1) and " " not in name:
                cells = cells[memory.defined[cells] & ~memory.known[cells]]
                (large if len(cells) > LARGE else chosen)[name] = cells
        chosen = {name: cells for name, cells in chosen.items() if cells.size}
        if large and not chosen:
            name = min(large, key=lambda name: len(large[name]))
            chosen[name] = large.pop(name)
        if large:
            listed = ", ".join(f"{name} ({len(cells):,} cells)" for name, cells in large.items())
            self.notes.append(
                f"Not monitored, being large: {listed}. Name them in --monitor to keep them."
            )
        return chosen

    def _named(self, wanted: Sequence[Name | Index]) -> dict[str, np.ndarray]:
        chosen: dict[str, np.ndarray] = {}
        for node in wanted:
            base = node.base if isinstance(node, Index) else node
            assert isinstance(base, Name)
            self._define(base.name, node.span)
            if base.name not in self.memory.variables:
                hint = did_you_mean(base.name, [*self.memory.variables, "deviance"])
                raise OptionError(
                    f"cannot monitor {base.name}: the model has no such variable", hint=hint
                )
            cells = self._select(self.memory.variables[base.name], node)
            chosen[base.name] = union(chosen.get(base.name, NO_ROWS), cells)
        observed = {*self.graph.variables_with(lambda nodes: nodes.observed)}
        for name, cells in chosen.items():
            if name in observed and self.memory.known[cells].all():
                hint = "to sample it, leave it out of the data"
                self.warnings.append(f"{name} is monitored, but the data fix it; {hint}")
        return chosen

    def _select(self, variable: Variable, node: Name | Index) -> np.ndarray:
        if isinstance(node, Name):
            return variable.cells
        lowering = Lowering(Scope(self.graph.definitions, node.span, 1, {}), self.graph.library)
        coded = self._with_codes(variable, node)
        try:
            CallChecker(self.graph.library).check_fixed(node)
            with located(node.span):
                selection = select_cells(lowering.scope, variable, lowering.indices(coded))
            if selection.value.choice:
                raise ModelError("its indices must be constant")
        except (NoShapeYet, NotConstant):
            raise OptionError(
                f"cannot monitor {node.span.text}: its indices must be constant"
            ) from None
        except PplError as error:
            raise OptionError(f"cannot monitor {node.span.text}: {error.message}") from None
        return selection.positions

    def _with_codes(self, variable: Variable, node: Index) -> Index:
        """Each label as its number, unless a variable has its name."""
        indices = []
        for axis, index in enumerate(node.indices):
            labels = enumerate(self.graph.labels.get((variable.name, axis), ()), 1)
            codes = {x: Number(k, node.span) for k, x in labels if x not in self.memory.variables}
            indices.append(index and substitute(index, codes))
        return replace(node, indices=tuple(indices))


def addresses(graph: Graph, layout: Layout) -> np.ndarray:
    """The cell of each column."""
    variables = graph.memory.variables
    for monitor in layout.monitors:
        variable = variables.get(monitor.name)
        if variable is None or variable.size != cell_count(monitor):
            raise ModelError(f"the fit holds draws of {monitor.name} that its model does not match")
    return join([variables[m.name].cells[m.cells] for m in layout.monitors])


def layout_of(graph: Graph, cells: np.ndarray) -> Layout:
    """These cells, by variable."""
    cells, monitors = np.sort(cells), []
    for variable in graph.memory.variables.values():
        first, last = np.searchsorted(cells, [variable.base, variable.base + variable.size])
        if first < last:
            monitors.append(_monitor(graph, variable, cells[first:last]))
    return Layout(tuple(monitors))


def _monitor(graph: Graph, variable: Variable, cells: np.ndarray) -> Monitor:
    memory, name, base = graph.memory, variable.name, variable.base
    fixed = cells[memory.known[cells]]
    varying = cells[memory.defined[cells] & ~memory.known[cells]]
    labels = tuple(
        given if len(given := graph.labels.get((name, axis), ())) == length else ()
        for axis, length in enumerate(variable.shape)
    )
    return Monitor(name, variable.shape, varying - base, fixed - base, memory.values[fixed], labels)
