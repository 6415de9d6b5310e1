"""Lowering the parts of one statement: its distribution, its bounds, and the fit of its sides."""

from __future__ import annotations

from dataclasses import replace

from ppl.errors import ModelError
from ppl.graph.arrays import require_scalar
from ppl.graph.faults import located
from ppl.graph.law import Law, unbounded
from ppl.graph.lower import Lowering
from ppl.graph.names import distribution_of
from ppl.graph.value import Value, align, broadcast, common_shape
from ppl.syntax import children
from ppl.syntax.tree import Name, Statement

_RANKS = ("a single number", "a vector", "a matrix")


def law_of(statement: Statement, lowering: Lowering) -> Law:
    distribution = distribution_of(statement, lowering.library)
    assert distribution is not None
    nodes = children(statement.value)
    args = [lowering(node) for node in nodes]
    for parameter, node, arg in zip(distribution.parameters, nodes, args, strict=True):
        rank = len(arg.squeezed().axes)
        if rank > parameter.rank or (rank == 1 and parameter.rank == 2):
            role = f"the {parameter.name} of {distribution.name}"
            actual = arg.shape_text(int(arg.sizes.argmax()))
            message = (
                f"{role} must be {_RANKS[min(parameter.rank, 2)]}, but {node.span.text} is {actual}"
            )
            forgotten = isinstance(node, Name) and statement.loops and not parameter.rank
            hint = (
                f"did you mean {node.span.text}[{statement.loops[-1].counter}]?"
                if forgotten
                else ""
            )
            raise ModelError(message, node.span, hint)
    return lowering.law(distribution, [arg.squeezed() for arg in args])


def bounds_of(statement: Statement, lowering: Lowering) -> tuple[Value, Value]:
    ends = list(unbounded(lowering.scope))
    if bounds := statement.bounds:
        for side, node in enumerate((bounds.lower, bounds.upper)):
            if node is not None:
                ends[side] = lowering(node)
                with located(node.span):
                    require_scalar(ends[side], "a bound")
    return ends[0], ends[1]


def target_of(statement: Statement, lowering: Lowering) -> Value:
    """The left side as a value. Its cells need no value yet."""
    return Lowering(lowering.scope, lowering.library)(statement.target)


def fitted(value: Value, statement: Statement, lowering: Lowering) -> Value:
    """The right side, which must have the shape of the left. One number fills any shape."""
    target, value = align(target_of(statement, lowering), value)
    if not (target.axes or value.axes):
        return value
    if (wrong := (target.sizes != value.sizes) & bool(value.axes)).any():
        row = int(wrong.argmax())
        left = f"{statement.target.span.text} is {target.shape_text(row)}"
        hint = "" if target.axes else "is an index missing on the right?"
        raise ModelError(f"{left}, but its value is {value.shape_text(row)}", statement.span, hint)
    common_shape([target, value])
    if value.axes:
        return value
    shape, exprs = broadcast([target, value])
    return replace(shape, expr=exprs[1])
