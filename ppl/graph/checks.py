"""Checks on stochastic nodes that the constants alone can fail, and warnings of classic slips."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ppl.errors import ModelError
from ppl.expr.bounds import Bounds
from ppl.expr.differentiate import influences
from ppl.expr.nodes import Constant, Data, Expr, values_of
from ppl.expr.ragged import join
from ppl.expr.sets import distinct, intersection
from ppl.expr.simplify import op
from ppl.graph.definitions import Definitions
from ppl.graph.diagnosis import ON_THE_EDGE, Diagnosis, no_room
from ppl.graph.fences import constant_rows, first_failure, first_impossible
from ppl.graph.instances import Instances
from ppl.graph.memory import Memory
from ppl.graph.nodes import Nodes
from ppl.graph.overlaps import defined_twice
from ppl.graph.plates import Stored
from ppl.syntax import children, names
from ppl.syntax.library import is_standard
from ppl.syntax.tree import Index, Name

_LIKE_SD = re.compile(r"(^|[._])(sd|sigma|sig|stdev)([._\d]|$)", re.IGNORECASE)
_LIKE_PRECISION = re.compile(r"inv|prec|tau|(^|[._])i([._]|$)", re.IGNORECASE)


def check_parameters(nodes: Nodes, computed: Sequence[Instances]) -> None:
    law = nodes.law
    for k, (parameter, arg) in enumerate(zip(law.distribution.parameters, law.args, strict=True)):
        if arg.is_constant:
            may_be_infinite = parameter.rank or not is_standard(law.distribution)
            wrong = np.isnan(arg.numbers()) if may_be_infinite else ~np.isfinite(arg.numbers())
            if wrong.any():
                cell = wrong.argmax()
                row = ((arg.start <= cell) & (cell < arg.start + arg.sizes)).argmax()
                raise Diagnosis(nodes, int(arg.grouping.first[row]), computed).not_finite(k)
    for condition, holds in law.requirements:
        if (row := first_failure(holds.expr, holds.rows, nodes.memory)) is not None:
            raise Diagnosis(nodes, int(holds.grouping.first[row]), computed).invalid(condition)


def check_support(nodes: Nodes) -> None:
    """Unknown nodes need somewhere to be."""
    memory, cells, law = nodes.memory, nodes.cells, nodes.law
    lower, upper = memory.lower[cells.items], memory.upper[cells.items]
    empty = (lower > upper) | ((lower == upper) & memory.continuous[cells.items])
    if empty.any():
        k = int(empty.argmax())
        least, most = (end[k : k + 1] for end in nodes.support)
        raise no_room(nodes.name(int(cells.owners[k])), least, most, nodes.span)
    if nodes.with_data.any() and (law.has("total") or law.distribution.support != "real"):
        name = nodes.name(int(nodes.with_data.argmax()))
        message = f"{name} is partly missing, which {law.distribution.name} does not allow"
        raise ModelError(message, nodes.span, "give all of its cells, or make them all NA")
    if nodes.truncated and law.has_cdf:
        rows, mass = constant_rows(nodes.log_truncated_mass.flat(), nodes.size, memory)
        if (none := mass == -np.inf).any():
            name = nodes.name(int(rows[none.argmax()]))
            hint = f"{law.distribution.name} never falls there with these parameters"
            raise ModelError(f"{name} has no probability between its bounds", nodes.span, hint)


def check_observations(nodes: Nodes, computed: Sequence[Instances]) -> None:
    memory, law, cells = nodes.memory, nodes.law, nodes.cells
    values = memory.values[cells.items]
    wrong = ~np.isfinite(values)
    if law.is_discrete and not law.has("fractional"):
        wrong |= values != np.floor(values)
    row = (
        int(cells.owners[wrong.argmax()])
        if wrong.any()
        else first_impossible(nodes.factor(), memory)
    )
    if row is None and not law.is_discrete and not law.is_multivariate:
        row = first_failure(op("<", nodes.factor().expr, np.inf), nodes.size, memory)
    if row is not None:
        raise Diagnosis(nodes, row, computed).impossible()
    if not law.is_discrete and (row := _first_pole(nodes, values)) is not None:
        reason = "its density is infinite for small parameters, so there is no posterior"
        raise Diagnosis(nodes, row, computed).refuse(reason, ON_THE_EDGE)


def _first_pole(nodes: Nodes, values: np.ndarray) -> int | None:
    """A row on the edge of its support whose density is infinite for small unknowns only.

    A 0 under dgamma is one: its likelihood is infinite for a shape under 1 and 0 for one above,
    which would pin the shape at exactly 1.
    """
    law, bounds = nodes.law, Bounds(nodes.memory)
    ends = (nodes.per_cell(end) for end in (law.lower, law.upper))
    if not any(isinstance(end, Constant) and (values == values_of(end)).any() for end in ends):
        return None

    def density(unknown: Callable[[Expr], Data]) -> Expr:
        args = [a if a.is_constant else replace(a, expr=unknown(a.expr)) for a in law.args]
        return nodes.lowering.law(law.distribution, args).log_density(nodes.x).flat()

    small = density(lambda expr: Data(np.clip(0.5, *bounds.ends(expr))))
    large = density(lambda expr: Data(2.0))
    is_safe = op("||", op("!=", small, np.inf), op("==", large, np.inf))
    return first_failure(is_safe, nodes.size, nodes.memory)


def clashing_constants(
    computed: Sequence[Instances], every: Sequence[Nodes]
) -> Iterator[ModelError]:
    """A constant under ~ is data, unless it is a bare number among a loop's unknowns.

    That is the baseline `effect[1] <- 0` with a prior that was meant to start at 2.
    """
    has_unknowns = {nodes.statement for nodes in every if not nodes.observed}
    literal = [instances for instances in computed if not names(instances.statement.value)]
    for nodes in (nodes for nodes in every if nodes.observed and nodes.statement in has_unknowns):
        for instances in (
            other for other in literal if other.statement.name == nodes.statement.name
        ):
            if (both := intersection(instances.cells.items, nodes.cells.items)).size:
                yield defined_twice(int(both[0]), [instances, nodes.instances], nodes.memory)


def continuous_indices(definitions: Definitions) -> Iterator[ModelError]:
    for index, span in definitions.random_indices:
        if name := _smooth_cause(index, definitions.memory):
            hint = f"give it a discrete distribution such as dcat, or index by round({name})"
            yield ModelError(f"{name} is continuous, so it cannot be an index", span, hint)


def check_solved_count(solved: Stored, memory: Memory) -> None:
    """For discrete nodes that are an observed sum less its other terms."""
    if name := _smooth_cause(solved.expr, memory):
        count = memory.name(int(solved.cells[0]))
        message = f"{name} is continuous, so this sum cannot be solved for the count {count}"
        hint = "give the continuous term a distribution of its own, in place of computing it"
        raise ModelError(message, solved.span, hint)


def _smooth_cause(expr: Expr, memory: Memory) -> str:
    """A continuous node with which a value moves smoothly, so that it is almost never whole."""
    found = list(influences(expr))
    if not any(memory.continuous[cells].any() for cells, _ in found):
        return ""
    rough = memory.mask(*(cells for cells, is_smooth in found if not is_smooth))
    cells = distinct(join([cells.ravel() for cells, _ in found]))
    cells = cells[~rough[cells]]
    return memory.name(int(cells[0])) if cells.size and memory.continuous[cells].all() else ""


def slips(nodes: Nodes) -> Iterator[str]:
    law, memory = nodes.law, nodes.memory
    distribution, parameters = law.distribution.name, law.distribution.parameters
    calls = (children(one.statement.value) for one in nodes.instances.written)
    for parameter, node in (pair for args in calls for pair in zip(parameters, args, strict=True)):
        base = node.base if isinstance(node, Index) else node
        name = base.name if isinstance(base, Name) else ""
        is_precision = parameter.name == "precision" and not parameter.rank
        if is_precision and _LIKE_SD.search(name) and not _LIKE_PRECISION.search(name):
            yield (
                f"{node.span}: {name} is named like a standard deviation, but {distribution} "
                f"takes a precision there; if it is one, write 1 / {node.span.text}^2"
            )
    if nodes.observed and law.has("fractional"):
        values = memory.values[nodes.cells.items]
        if (fractional := values != np.floor(values)).any():
            row = int(fractional.argmax())
            span = nodes.written(row).statement.span
            yield (
                f"{span}: {nodes.name(row)} is {values[row]:.10g}, which is not a whole "
                f"number; {distribution} is extended to it by the gamma function"
            )
