"""A random index outside its array gives NaN, which a comparison would turn into a plain false."""

from __future__ import annotations

from functools import partial, reduce

from ppl.expr.bounds import Bounds
from ppl.expr.nodes import ONE, PICKS, Data, Expr, Loop, Op, Pick, memoised
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.simplify import loop, op


def _both(a: Expr, b: Expr) -> Expr:
    return b if a is ONE else a if b is ONE else op("&&", a, b)


def guarded(expr: Expr, bounds: Bounds) -> Expr:
    """The expression, but NaN wherever a test in it reads outside an array."""
    if not expr.has(PICKS):
        return expr

    def inside(node: Expr, is_tested: bool) -> Expr:
        visit = tested if is_tested else untested
        match node:
            case Pick(index, _) if is_tested:
                in_range = _both(op(">=", index, 0), op("<", index, Data(node.count)))
                return _both(tested(index), in_range if bounds.may_miss(node) else ONE)
            case Pick(index, _):
                return untested(index)
            case Loop(_, body):
                each = visit(body)
                return (
                    each if each is ONE else op(">", loop("pmin", node.start, node.count, each), 0)
                )
            case Op("inside" | "valid", (_, rest)):  # their tests fail on NaN, as they should
                return visit(rest)
            case Op("ifelse" | "piecewise", (test, a, b)):
                return _both(tested(test), op("ifelse", test, visit(a), visit(b)))
            case Op(name, args):
                return reduce(_both, [ONE, *map(tested if PRIMITIVES[name].jumps else visit, args)])
        return ONE

    tested, untested = (memoised(partial(inside, is_tested=flag)) for flag in (True, False))
    return op("valid", untested(expr), expr)
