"""The likelihood of an observed sum.

One term, the pivot, is the total less the others. Given them, the total has the pivot's density.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppl.errors import ModelError
from ppl.expr.evaluate import evaluate
from ppl.expr.ragged import Ragged, join
from ppl.graph import Graph
from ppl.graph.instances import instance_with
from ppl.graph.nodes import Nodes


@dataclass(frozen=True, eq=False)
class Totals:
    """A row for each observed sum that has unknown terms."""

    graph: Graph
    cells: np.ndarray
    pivots: np.ndarray
    others: Ragged  # the other unknown terms

    @staticmethod
    def of(graph: Graph) -> Totals:
        is_pivot = graph.memory.mask(*(plate.cells for plate in graph.determined))
        counts, items = [s.terms.counts for s in graph.sums], [s.terms.items for s in graph.sums]
        terms = Ragged(join(counts), join(items))
        pivots = terms.keep(is_pivot[terms.items])
        others = terms.keep(~(is_pivot | graph.memory.known)[terms.items]).take(pivots.owners)
        cells = join([sums.nodes for sums in graph.sums])[pivots.owners]
        return Totals(graph, cells, pivots.items, others)

    def observed_as(self, cells: np.ndarray) -> np.ndarray:
        """The cells, with each pivot replaced by its total."""
        own = np.arange(len(self.graph.memory.values))
        own[self.pivots] = self.cells
        return own[cells]

    def check(self, observed: np.ndarray, summed_out: np.ndarray) -> None:
        """Refuse a total whose range depends on terms that stay in the state.

        Its posterior never visits the values of those terms that rule the total out, so no
        weighting of the draws could leave the total out.
        """
        memory = self.graph.memory
        is_line = memory.mask(*(_unbounded(n) for n in self.graph.nodes if not n.observed))
        held = self.others.keep(~memory.mask(summed_out)[self.others.items]).counts > 0
        unfit = held & memory.mask(observed)[self.pivots] & ~is_line[self.pivots]
        for cell in self.cells[unfit][:1].tolist():
            raise no_likelihood(
                self.graph, cell, "a sum of bounded terms that cannot be summed out"
            )


def no_likelihood(graph: Graph, cell: int, what: str) -> ModelError:
    instance = instance_with(cell, graph.stochastic)
    assert instance is not None
    return ModelError(
        f"{graph.memory.name(cell)} has no pointwise likelihood: it is {what}",
        instance.statement.span,
        "give it a distribution of its own, such as dcat, or name other data with --of",
    )


def _unbounded(nodes: Nodes) -> np.ndarray:
    """The scalar nodes that range over the real line."""
    law, limits = nodes.law, nodes.limits
    if law.is_discrete or law.is_multivariate or not all(one.is_constant for one in limits):
        return nodes.leaders[:0]
    values = nodes.memory.values
    lower, upper = (evaluate(nodes.per_cell(one), nodes.size, values) for one in limits)
    return nodes.leaders[np.isinf(lower) & np.isinf(upper)]
