"""Rewrites that make a density cheaper to compute, though harder for algebra to read."""

from __future__ import annotations

from functools import partial, reduce

from ppl.expr.nodes import LOOPS, RANDOM, ZERO, Constant, Data, Expr, Loop, Op, memoised
from ppl.expr.ragged import is_uniform
from ppl.expr.simplify import op
from ppl.expr.walk import nodes, rewrite, take

LEAST_ROWS, MOST_COPIES, MOST_NODES = 16, 5, 100  # for a loop to be written out


def without_constants(density: Expr) -> Expr:
    """A log density less the terms that nothing unknown affects."""

    @memoised
    def visit(node: Expr) -> Expr:
        match node:
            case Op("+" | "-" | "neg" as name, args):
                return op(name, *map(visit, args))
            case Op("inside" | "valid" as name, (condition, rest)):
                return op(name, condition, visit(rest))
            case Op("*" | "weigh" as times, (factor, rest)) if isinstance(factor, Constant):
                return op(times, factor, visit(rest))
        return ZERO if isinstance(node, Constant) else node

    return visit(density)


def lean(expr: Expr) -> Expr:
    return rewrite(expr, lambda node: _one_outcome(_unrolled(node)))


def _unrolled(node: Expr) -> Expr:
    """Write out a short loop, such as one over a mixture's components or a few covariates.

    What its rows share then leaves the loop over the rows, and that loop vectorises.
    """
    if not (isinstance(node, Loop) and len(node.count) >= LEAST_ROWS and is_uniform(node.count)):
        return node
    body, count = node.body, int(node.count[0])
    if body.has(LOOPS | RANDOM) or count > MOST_COPIES or count * len(nodes(body)) > MOST_NODES:
        return node
    return reduce(partial(op, node.combine), (take(body, node.start + k) for k in range(count)))


def _one_outcome(node: Expr) -> Expr:
    """Where data choose between two logarithms, as in a Bernoulli density, take only one."""
    match node:
        case Op(
            "+",
            (
                Op("weigh", (Data(ones) as c, Op(f, (a,)))),
                Op("weigh", (Data(zeros) as d, Op(g, (b,)))),
            ),
        ):
            if not ones.ndim or (ones * zeros).any():
                return node
            if f == g and f in ("log_phi", "log_ilogit") and b is -a:
                chosen = op(f, Data(1.0 - 2.0 * (ones == 0)) * a)
            elif f == "log" and g == "log1p":
                chosen = op("log", op("ifelse", c, a, 1 + b))
            else:
                return node
            return chosen if (ones + zeros == 1).all() else op("weigh", c + d, chosen)
    return node
