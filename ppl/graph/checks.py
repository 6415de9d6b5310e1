"""Checks on stochastic nodes that the constants alone can fail, and warnings of classic slips."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ppl.errors import ModelError
from ppl.expr.simplify import op
from ppl.graph.diagnosis import Diagnosis, numbers_text
from ppl.graph.fences import constant_rows, first_failure, first_impossible
from ppl.graph.nodes import Nodes
from ppl.graph.unroll import Instances, defined_twice
from ppl.syntax import children, names
from ppl.syntax.tree import Index, Name

_LIKE_SD = re.compile(r"(^|[._])(sd|sigma|sig|stdev)([._\d]|$)", re.IGNORECASE)
_LIKE_PRECISION = re.compile(r"inv|prec|tau|(^|[._])i([._]|$)", re.IGNORECASE)


def check_parameters(nodes: Nodes, computed: Sequence[Instances]) -> None:
    memory = nodes.memory
    for condition, holds in nodes.law.requirements:
        if (row := first_failure(holds.expr, holds.rows, memory)) is not None:
            raise Diagnosis(nodes, int(holds.grouping.first[row]), computed).invalid(condition)
    for parameter, arg, node in zip(
        nodes.law.distribution.parameters,
        nodes.law.args,
        children(nodes.statement.value),
        strict=True,
    ):
        if arg.is_constant and np.isnan(arg.numbers()).any():
            cell = int(np.isnan(arg.numbers()).argmax())
            row = int(
                arg.grouping.first[((arg.start <= cell) & (cell < arg.start + arg.sizes)).argmax()]
            )
            message = f"the {parameter.name} of {nodes.name(row)} is not a number"
            raise ModelError(
                message, node.span, "look for 0 / 0, or the log or root of a negative number"
            )


def check_support(nodes: Nodes) -> None:
    """Unknown nodes need somewhere to be."""
    memory, cells, law = nodes.memory, nodes.cells, nodes.law
    lower, upper = memory.lower[cells.items], memory.upper[cells.items]
    empty = (lower > upper) | ((lower == upper) & memory.continuous[cells.items])
    if empty.any():
        k = int(empty.argmax())
        ends = " and ".join(numbers_text(np.round(end[k : k + 1], 300)) for end in (lower, upper))
        message = f"{nodes.name(int(cells.owners[k]))} has no possible value: its bounds are {ends}"
        raise ModelError(
            message, nodes.span, "the lower bound comes first, and must leave some of the support"
        )
    if nodes.with_data.any() and (law.has("total") or law.distribution.support != "real"):
        name = nodes.name(int(nodes.with_data.argmax()))
        message = f"{name} is partly missing, which {law.distribution.name} does not allow"
        raise ModelError(message, nodes.span, "give all of its cells, or make them all NA")
    if nodes.truncated and law.has_cdf:
        rows, mass = constant_rows(nodes.log_truncated_mass.flat(), nodes.size, memory)
        if (none := mass == -np.inf).any():
            name = nodes.name(int(rows[none.argmax()]))
            raise ModelError(f"{name} has no probability between its bounds", nodes.span)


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
            if (both := np.intersect1d(instances.cells.items, nodes.cells.items)).size:
                observed = Instances(nodes.statement, nodes.scope, nodes.cells)
                yield defined_twice(int(both[0]), [instances, observed], nodes.memory)


def slips(nodes: Nodes) -> Iterator[str]:
    law, memory = nodes.law, nodes.memory
    distribution = law.distribution.name
    for parameter, node in zip(
        law.distribution.parameters, children(nodes.statement.value), strict=True
    ):
        base = node.base if isinstance(node, Index) else node
        name = base.name if isinstance(base, Name) else ""
        is_precision = parameter.name == "precision" and not parameter.rank
        if is_precision and _LIKE_SD.search(name) and not _LIKE_PRECISION.search(name):
            yield (
                f"{node.span}: {name} is named like a standard deviation, but {distribution} takes a "
                f"precision there; if it is one, write 1 / {node.span.text}^2"
            )
    if nodes.observed and law.has("fractional"):
        values = memory.values[nodes.cells.items]
        if (fractional := values != np.floor(values)).any():
            row = int(fractional.argmax())
            yield (
                f"{nodes.span}: {nodes.name(row)} is {values[row]:.10g}, which is not a whole number; "
                f"{distribution} is extended to it by the gamma function"
            )
