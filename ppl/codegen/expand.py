"""The last rewrite before source: compound primitives become the ones that the machine has."""

from __future__ import annotations

from collections.abc import Callable

from ppl.expr.nodes import Expr, Nested, Num, Op, Outer, memoised
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.simplify import SMALL_POWERS, op
from ppl.expr.walk import rebuild


def expander() -> Callable[[Expr], Expr]:
    @memoised
    def visit(node: Expr) -> Expr:
        if isinstance(node, Outer):
            return Outer(visit(node.expr))
        body = visit(node.body) if isinstance(node, Nested) else None
        node = rebuild(node, [visit(arg) for arg in node.args], body)
        match node:
            case Op("^", (base, Num(power))) if power in SMALL_POWERS:
                return _power(base, power)
            case Op(name, args) if expand := PRIMITIVES[name].expand:
                return expand(*args)
        return node

    return visit


def _power(base: Expr, power: float) -> Expr:
    if power < 0:
        return 1 / _power(base, -power)
    if power <= 1:
        return op("sqrt", base) if power == 0.5 else base
    half = _power(base, power // 2)
    return Op("*", (half, half)) * (base if power % 2 else 1)
