"""The last rewrite before source: compound primitives become the ones that the machine has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ppl.expr.bounds import Interval, interval_of
from ppl.expr.nodes import VARIES, ZERO, Expr, Nested, Num, Op, Outer, memoised
from ppl.expr.primitives import PRIMITIVES, is_small_exp
from ppl.expr.simplify import SMALL_POWERS, op
from ppl.expr.walk import rebuild
from ppl.kernels import vector

LARGEST_FACTOR = 2.0**30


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


def logs_of_factors(term: Expr, weight: float = 1.0) -> tuple[Expr, list[tuple[float, Expr]]]:
    """Write a term as the rest + sum(weight * log(factor)), with each factor of a small range.

    Such factors, as in logistic likelihoods and mixtures, can be multiplied and logged once.
    """
    match term:
        case Op("log" | "log1p" as name, (a,)) if a.has(VARIES):
            ends = range_of(factor := a if name == "log" else 1 + a)
            if ends.lower >= 1 and 1 < ends.upper <= LARGEST_FACTOR:
                return ZERO, [(weight, factor)]
        case Op("+" | "-" as sign, (a, b)):
            left, first = logs_of_factors(a, weight)
            right, second = logs_of_factors(b, weight if sign == "+" else -weight)
            return (op(sign, left, right), first + second) if first or second else (term, [])
        case Op("neg", (a,)):
            rest, factors = logs_of_factors(a, -weight)
            return -rest, factors
    return term, []


def range_of(expr: Expr) -> Interval:
    """Bounds on a formula in exp(-|a|). Unlike `Bounds`, they hold whatever the data are."""
    match expr:
        case Num(value) if value >= 0:
            return Interval(value, value)
        case _ if is_small_exp(expr):
            return Interval(0, 1)
        case Op("+" | "*" | "piecewise" as name, args):
            return interval_of(name, [*map(range_of, args)])
    return Interval()


def vector_kernel(node: Op) -> Any:
    """The kernel for vector code, if there is one. A known range allows a quicker one."""
    if is_small_exp(node):
        return vector.small_exp
    if node.name == "log1p" and is_small_exp(node.args[0]):
        return vector.small_log1p
    return PRIMITIVES[node.name].vector


def _power(base: Expr, power: float) -> Expr:
    if power < 0:
        return 1 / _power(base, -power)
    if power <= 1:
        return op("sqrt", base) if power == 0.5 else base
    half = _power(base, power // 2)
    return Op("*", (half, half)) * (base if power % 2 else 1)
