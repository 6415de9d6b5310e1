"""Rows of a factor that read the same cells and the same numbers become one row with a weight.

Likewise a product inside a sum, such as a cell of an m-array, is computed once for all its repeats.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from ppl.expr.nodes import LOOPS, Cell, Data, Expr, Loop, memoised
from ppl.expr.terms import weighted
from ppl.expr.walk import body_size, nodes, rebuild, take
from ppl.graph.plates import Definition, Factor
from ppl.plan.discrete.rows import same_rows, store
from ppl.plan.target import Target, cells_of

LEAST_ROWS, LEAST_SHARING = 16, 2


def merge_rows(target: Target) -> Target:
    factors, notes, memory = [], [], target.memory
    # The rows of a sampled node's own density are how other rules know it.
    is_sampled = memory.mask(cells_of(target.latents))
    for factor in target.factors:
        may_merge = factor.size >= LEAST_ROWS and not is_sampled[factor.nodes].any()
        if may_merge and factor in target.live_factors:
            first, which = same_rows(factor.expr, factor.size, memory)
            if len(first) * LEAST_SHARING <= factor.size:
                notes.append(
                    f"line {factor.span.line}: {factor.size:,} terms merged into {len(first):,} "
                    "with weights, the rest being repeats"
                )
                distinct = factor.take(first)
                density = weighted(distinct.expr, Data(np.bincount(which)))
                factors.append(replace(distinct, expr=density))
                continue
        factors.append(factor)
    return replace(target, factors=factors, notes=[*target.notes, *notes]) if notes else target


def share_products(target: Target) -> Target:
    plates: list[Definition] = []

    def shared(factor: Factor) -> Factor:
        @cache
        def stored(node: Loop, size: int) -> Expr:
            rows = take(outermost(node), np.arange(size))
            return Cell(store(rows, size, factor.span, target.memory, plates))

        def inner(node: Expr, size: int) -> Expr:
            if isinstance(node, Loop):
                return stored(node, size) if _has_product(node) else node
            return (
                rebuild(node, [inner(arg, size) for arg in node.args]) if node.has(LOOPS) else node
            )

        @memoised
        def outermost(node: Expr) -> Expr:
            if isinstance(node, Loop):
                return rebuild(node, [], inner(node.body, body_size(node)))
            return rebuild(node, [outermost(arg) for arg in node.args])

        is_plain = factor.size < LEAST_SHARING or not _has_product(factor.expr)
        return factor if is_plain else replace(factor, expr=outermost(factor.expr))

    factors = [*map(shared, target.factors)]
    lines = dict.fromkeys(plate.span.line for plate in plates)
    notes = [f"line {line}: the products in its sums are computed once" for line in lines]
    changed = replace(
        target, factors=factors, own=[*target.own, *plates], notes=target.notes + notes
    )
    return changed if plates else target


def _has_product(expr: Expr) -> bool:
    inside = nodes(expr, deep=True) if expr.has(LOOPS) else ()
    return any(isinstance(node, Loop) and node.combine == "*" for node in inside)
