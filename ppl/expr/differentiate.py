"""Reverse-mode differentiation of one expression, as far as its leaves and nested nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ppl.expr.nodes import ONE, ZERO, Cell, Expr, Nested, Num, Op, Root, memoised
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.simplify import op
from ppl.expr.walk import nodes

RELATIVE_STEP = 1e-5  # of central differences; a gradient method stays exact with any slope
Seed = tuple[Expr, bool]  # a derivative, and whether a zero of it must win over NaN and Inf


def slopes(outputs: Sequence[tuple[Expr, Seed]], active: np.ndarray) -> dict[Expr, Seed]:
    """The sum of seed * d output / d site, for each Cell or Nested with an active cell."""

    @memoised
    def is_active(node: Expr) -> bool:
        if isinstance(node, Cell):
            return bool(active[node.addresses].any())
        return is_active(node.body) if isinstance(node, Nested) else any(map(is_active, node.args))

    seeds: dict[Expr, Seed] = {}
    sites = {}

    def add(node: Expr, seed: Seed) -> None:
        earlier, masked = seeds.get(node, (ZERO, False))
        seeds[node] = earlier + seed[0], masked or seed[1]

    for expr, seed in outputs:
        add(expr, seed)
    for node in reversed(list(nodes(*seeds))):
        if node not in seeds or not is_active(node):
            continue
        if not isinstance(node, Op):
            sites[node] = seeds[node]
            continue
        for k, arg in enumerate(node.args):
            if is_active(arg) and (part := _passed_on(node, k, seeds[node]))[0] is not ZERO:
                add(arg, part)
    return sites


def _passed_on(node: Op, k: int, seed: Seed) -> Seed:
    """The share of a node's seed that reaches its operand k."""
    (outer, masked), primitive = seed, PRIMITIVES[node.name]
    if primitive.jumps:
        return ZERO, False
    if primitive.partials:
        partial = primitive.partials(node, *node.args)[k]
    else:
        partial = _central_difference(node, k)
    match partial:
        case Op("ifelse", (condition, a, b)) if {a, b} == {ZERO, ONE}:
            return op("ifelse", condition, outer * a, outer * b), True
    if masked and isinstance(partial, Expr) and not isinstance(partial, Num):
        return op("weigh", outer, partial), True
    return outer * partial, masked or (node.name == "weigh" and k == 1)


def _central_difference(node: Op, k: int) -> Expr:
    x = node.args[k]
    step = RELATIVE_STEP * op("ifelse", op("==", x, 0), 1, op("abs", x))
    above, below = (
        op(node.name, *node.args[:k], y, *node.args[k + 1 :]) for y in (x + step, x - step)
    )
    return (above - below) / (2 * step)


def influences(expr: Expr, bounds_are_met: bool = False) -> Iterator[tuple[np.ndarray, bool]]:
    """The cells that an expression's value depends on, each with whether it does so smoothly.

    A test of a parameter's validity is no influence: a gradient method just turns back there.
    Nor are tests of the support, if a transform will keep them true.
    """
    pending, seen = [(expr, True)], set()
    while pending:
        item = node, smooth = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        match node:
            case Cell(addresses):
                yield addresses, smooth
            case Op("valid" | "piecewise", (_, *rest)) if smooth:
                pending += [(arg, True) for arg in rest]
            case Op("inside", (_, rest)) if bounds_are_met:
                pending.append((rest, smooth))
            case Op(name, args):
                primitive = PRIMITIVES[name]
                for k, arg in enumerate(args):
                    pending.append(
                        (arg, smooth and not primitive.jumps and k >= primitive.conditions)
                    )
            case Nested():
                pending += [(node.body, smooth), *((arg, False) for arg in node.args)]
            case Root():
                pending += [(arg, False) for arg in node.args]
