"""A sum with mostly zero weights, such as inprod(Z[i, ], u) over dummy columns, drops those terms.

That is exact, since 0 * x is 0 for any x. Other rules then see which cells each row reads.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.expr.nodes import LOOPS, Data, Expr, Loop, Op
from ppl.expr.simplify import loop
from ppl.expr.walk import rewrite, take
from ppl.plan.target import Target

LEAST_TERMS = 5  # in each sum, on average
MOST_KEPT = 0.3  # a share of the terms, above which the plain loop is quicker


def drop_zero_terms(target: Target) -> Target:
    factors, notes = [], []
    for factor in target.factors:
        expr = rewrite(factor.expr, _without_zeros) if factor.expr.has(LOOPS) else factor.expr
        if expr is not factor.expr:
            notes.append(f"line {factor.span.line}: its sums skip the terms whose weight is 0")
            factor = replace(factor, expr=expr)
        factors.append(factor)
    return replace(target, factors=factors, notes=[*target.notes, *notes]) if notes else target


def _without_zeros(node: Expr) -> Expr:
    match node:
        case Loop("+", Op("*", (Data(weights), _) | (_, Data(weights))) as body) if weights.ndim:
            if node.count.mean() < LEAST_TERMS or np.mean(weights != 0) > MOST_KEPT:
                return node
            kept = np.flatnonzero(weights)
            start, end = np.searchsorted(kept, [node.start, node.start + node.count])
            if (end - start == 1).all():
                return take(body, kept[start])
            return loop("+", start, end - start, take(body, kept)) if kept.size else node
    return node
