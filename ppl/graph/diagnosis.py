"""Says why one node has no density: which argument or value is at fault, and where it came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ppl.errors import ModelError
from ppl.expr.evaluate import evaluate
from ppl.expr.nodes import Expr
from ppl.graph.indexing import select_cells
from ppl.graph.lower import Lowering
from ppl.graph.nodes import Nodes
from ppl.graph.unroll import Instances
from ppl.graph.value import Value
from ppl.syntax import children, names, unparse
from ppl.syntax.tree import Call, Index, Name, Node

MOST_SOURCES = 6
_WORDS = {"positive_definite": "to be symmetric and positive definite"}


def numbers_text(values: np.ndarray) -> str:
    shown = [f"{value:.10g}".replace("nan", "NA").replace("inf", "Inf") for value in values[:6]]
    return shown[0] if len(values) == 1 else f"({', '.join(shown + ['...'] * (len(values) > 6))})"


class Diagnosis:
    """Row `row` of some nodes, in a given state of the memory."""

    def __init__(
        self,
        nodes: Nodes,
        row: int,
        computed: Sequence[Instances],
        state: np.ndarray | None = None,
        resolve: Callable[[Expr, int], Expr] = lambda expr, size: expr,
    ) -> None:
        self.nodes, self.row, self.computed, self.resolve = nodes, row, computed, resolve
        self.memory, self.name, self.law = nodes.memory, nodes.name(row), nodes.law
        self.state = self.memory.values if state is None else state
        self.has_state = state is not None
        self.arguments = children(nodes.statement.value)

    def numbers(self, value: Value) -> np.ndarray:
        row = value.grouping.of[self.row]
        size = int(value.sizes[row])
        expr = self.resolve(value.elements(np.full(size, row), np.arange(size)), size)
        missing = np.full(max(len(self.memory.values) - len(self.state), 0), np.nan)
        return evaluate(expr, size, np.append(self.state, missing) if missing.size else self.state)

    def invalid(self, condition: Node) -> ModelError:
        parameters = self.law.distribution.parameters
        blamed = [k for k, parameter in enumerate(parameters) if parameter.name in names(condition)]
        facts = [
            f"{parameters[k].name} {numbers_text(self.numbers(self.law.args[k]))}" for k in blamed
        ]
        needs = unparse(condition)
        if isinstance(condition, Call) and condition.function in _WORDS:
            needs = f"{unparse(condition.args[0])} {_WORDS[condition.function]}"
        message = f"{self.name} has the {' and '.join(facts)}, but {self.law.distribution.name} needs {needs}"
        culprits = [self.arguments[k] for k in blamed]
        span = culprits[0].span if len(culprits) == 1 else self.nodes.statement.value.span
        return ModelError(message, span, self._origin(culprits))

    def impossible(self) -> ModelError:
        for condition, holds in self.law.requirements:
            if (self.has_state or holds.is_constant) and not self.numbers(holds).all():
                return self.invalid(condition)
        x, distribution = self.numbers(self.nodes.x), self.law.distribution.name
        lower, upper = (self.numbers(end) for end in self.nodes.limits)
        hint = self._origin(self.arguments)
        if self.law.is_discrete and (x != np.floor(x)).any() and not self.law.has("fractional"):
            reason, hint = (
                "it takes whole numbers only",
                "round the data, or use a continuous distribution",
            )
        elif (x < lower).any() or (x > upper).any():
            side, end = ("least", lower) if (x < lower).any() else ("most", upper)
            reason = f"it must be at {side} {numbers_text(np.unique(end))}"
        elif self.law.has("total") and not self.numbers(self.law.adds_up(self.nodes.x)).all():
            total = numbers_text(self.numbers(self.law.clause("total")))
            reason = f"it adds up to {x.sum():.10g}, and must add up to {total}"
        else:
            pairs = zip(self.law.distribution.parameters, self.law.args, strict=True)
            given = [f"{p.name} {numbers_text(self.numbers(arg))}" for p, arg in pairs]
            reason = f"its density is not a finite positive number with the {' and '.join(given)}"
        message = (
            f"{self.name} is {numbers_text(x)}, which is impossible under {distribution}: {reason}"
        )
        return ModelError(message, self.nodes.span, hint)

    def _origin(self, arguments: Sequence[Node]) -> str:
        lowering = Lowering(
            self.nodes.scope.take(np.array([self.row])), self.nodes.lowering.library
        )
        pending, sources = [(node, lowering) for node in arguments], {}
        while pending and len(sources) < MOST_SOURCES:
            node, lowering = pending.pop(0)
            for cells in _cells_read(node, lowering):
                name = self.memory.name(*cells.tolist())
                if name not in sources and self.memory.known[cells].all():
                    sources[name] = f"{name} = {numbers_text(self.memory.values[cells])}"
                    pending += self._definition(int(cells[0]), lowering)
        return (
            f"the values come from {', '.join([*sources.values()][:MOST_SOURCES])}"
            if sources
            else ""
        )

    def _definition(self, cell: int, lowering: Lowering) -> list[tuple[Node, Lowering]]:
        for instances in self.computed:
            if (rows := instances.cells.owners[instances.cells.items == cell]).size:
                scope = instances.scope.take(rows[:1])
                return [(instances.statement.value, Lowering(scope, lowering.library))]
        return []


def _cells_read(node: Node, lowering: Lowering) -> Iterator[np.ndarray]:
    """The cells of each reference in an expression of one instance."""
    base = node.base if isinstance(node, Index) else node
    if isinstance(base, Name) and base.name not in lowering.scope.counters:
        indices = lowering.indices(node) if isinstance(node, Index) else None
        if all(index is None or index.is_constant for index in indices or ()):
            cells = select_cells(lowering.scope, lowering.variable(base.name), indices).positions
            yield from [cells] if cells.size else []
    elif isinstance(node, Call):
        for child in node.args:
            yield from _cells_read(child, lowering)
