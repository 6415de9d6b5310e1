"""Reading an expression as a weighted sum, and giving a density a weight."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from ppl.expr.nodes import Expr, Op
from ppl.expr.simplify import op

PLAIN_SCALINGS = {"*": "*", "/": "/"}


def weighted_terms(
    expr: Expr,
    weight: Expr,
    is_free: Callable[[Expr], bool],
    scalings: Mapping[str, str] = PLAIN_SCALINGS,
) -> Iterator[tuple[Expr, Expr]]:
    """The terms of weight * expr that are not free, each with a weight that is.

    `scalings` names the operations whose free operand moves into the weight, and for each the
    operation that puts it there.
    """

    def terms(part: Expr, weight: Expr) -> Iterator[tuple[Expr, Expr]]:
        return weighted_terms(part, weight, is_free, scalings)

    match expr:
        case _ if is_free(expr):
            pass
        case Op("+" | "-" as sign, (a, b)):
            yield from terms(a, weight)
            yield from terms(b, weight if sign == "+" else -weight)
        case Op("neg", (a,)):
            yield from terms(a, -weight)
        case Op("*" | "weigh" as name, (c, a)) if name in scalings and is_free(c):
            yield from terms(a, op(scalings[name], weight, c))
        case Op("*" | "/" as name, (a, c)) if name in scalings and is_free(c):
            yield from terms(a, op(scalings[name], weight, c))
        case _:
            yield expr, weight


def weighted(density: Expr, weight: Expr) -> Expr:
    """The tests stay outermost, where rules look for them."""
    match density:
        case Op("inside" | "valid" as fence, (test, rest)):
            return op(fence, test, weighted(rest, weight))
    return weight * density
