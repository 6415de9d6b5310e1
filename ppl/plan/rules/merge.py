"""Rows of a factor that read the same cells and the same numbers become one row with a weight."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.expr.nodes import Data, Expr, Op
from ppl.expr.simplify import op
from ppl.plan.discrete_rows import same_rows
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
                factors.append(replace(distinct, expr=weighted(distinct.expr, np.bincount(which))))
                continue
        factors.append(factor)
    return replace(target, factors=factors, notes=[*target.notes, *notes]) if notes else target


def weighted(density: Expr, weights: np.ndarray) -> Expr:
    """The tests stay outermost, where other rules look for them."""
    match density:
        case Op("inside" | "valid" as fence, (test, rest)):
            return op(fence, test, weighted(rest, weights))
    return Data(weights) * density
