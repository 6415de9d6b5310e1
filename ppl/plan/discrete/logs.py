"""The log of a sum of a few exponentials, in a formula with few transcendental functions.

As log ilogit(a) = min(a, 0) - log(1 + exp(-|a|)), a log summand is L - log D, where D is a product
of numbers between 1 and 2. Such numbers cannot overflow, so they stay on the plain scale. What is
left is the log of a bounded number, which generated code takes once for many rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, mul

import numpy as np

from ppl.codegen.lean import lean
from ppl.expr.nodes import ONE, VARIES, ZERO, Data, Expr, Num, Op, digest
from ppl.expr.primitives import small_exp
from ppl.expr.simplify import op, total
from ppl.expr.walk import rewrite

LOWEST = -1e300  # stands in for the greatest of summands that are all -Inf
MOST_DIVISORS = 12


@dataclass(frozen=True)
class _Summand:
    log: Expr
    divisors: Counter[Expr]

    @staticmethod
    def of(value: Expr) -> _Summand:
        """The terms that all rows share are put together, so that they leave the loop."""
        shared, varying, divisors = [], [], Counter[Expr]()
        for scale, term in _terms(value, ONE):
            match term:
                case _ if not term.has(VARIES):
                    shared.append(scale * term)
                case Op("log_ilogit", (a,)) if scale is ONE and divisors.total() < MOST_DIVISORS:
                    divisors[1 + small_exp(a)] += 1
                    varying.append(_negative_part(a))
                case _:
                    varying.append(scale * term)
        return _Summand(total([total(shared), *varying]), divisors)

    def without(self, common: Counter[Expr]) -> tuple[Expr, Expr]:
        """L and what is left of D."""
        rest = _product((self.divisors - common).elements())
        return or_impossible(self.log), op("piecewise", op("<", self.log, np.inf), rest, ONE)


def or_impossible(log: Expr) -> Expr:
    """Invalid parameters give a value no probability, as they would on the floor."""
    return op("piecewise", op("<", log, np.inf), log, -np.inf)


def log_sum_exp(values: Sequence[Expr]) -> Expr:
    """The greatest needs no exp. In a tie, pmax and pmin pass slopes to different operands."""
    share = _sharing_data()
    summands = [_Summand.of(share(value)) for value in values]
    common = reduce(and_, (summand.divisors for summand in summands))
    parts = [summand.without(common) for summand in summands]
    divisors = [*common.elements()]
    if len(parts) == 2 and any(d is not ONE for _, d in parts):
        (a, d), (b, e) = parts
        top = op("pmax", a, b)
        ratio = small_exp(op("pmax", top, LOWEST) - op("pmin", b, a))
        above = op("piecewise", op(">", a, b), e + ratio * d, d + ratio * e)
        return top + op("log", above) - op("log", _product([d, e, *divisors]))
    logs = [log if d is ONE else log - op("log", d) for log, d in parts]
    return _of_logs(logs) - (op("log", _product(divisors)) if divisors else ZERO)


def exp_of(log: Expr) -> Expr:
    """A term's density, or 0 if its parameters are invalid."""
    match lean(log):
        case Op("log_ilogit" | "log_phi" as name, (a,)):
            value = op(name.removeprefix("log_"), a)
        case other:
            value = op("exp", other)
    return op("piecewise", op("<", value, np.inf), value, 0)


def _of_logs(logs: Sequence[Expr]) -> Expr:
    if len(logs) <= 2:
        return reduce(lambda a, b: op("logaddexp", a, b), logs)
    top, rest = logs[0], []
    for value in logs[1:]:
        rest.append(op("pmin", value, top))
        top = op("pmax", top, value)
    return top + op("log1p", total([small_exp(op("pmax", top, LOWEST) - x) for x in rest]))


def _terms(expr: Expr, scale: Expr) -> Iterator[tuple[Expr, Expr]]:
    match expr:
        case Op("+" | "-" as sign, (a, b)) if expr.has(VARIES):
            yield from _terms(a, scale)
            yield from _terms(b, scale if sign == "+" else -scale)
        case Op("neg", (a,)):
            yield from _terms(a, -scale)
        case Op("*", (Num() as c, a)):
            yield from _terms(a, scale * c)
        case _:
            yield scale, expr


def _negative_part(a: Expr) -> Expr:
    """min(a, 0), whose slope at 0 suits that of |a|, from which a sign is dropped."""
    match a:
        case Op("neg", (b,)):
            return -op("pmax", 0, b)
    return op("pmin", a, 0)


def _product(factors: Iterable[Expr]) -> Expr:
    return reduce(mul, factors, ONE)


def _sharing_data() -> Callable[[Expr], Expr]:
    """A function that makes equal columns one, so that the summands share what they all compute."""
    columns: dict[bytes, Expr] = {}

    def shared(node: Expr) -> Expr:
        if isinstance(node, Data) and node.has(VARIES):
            return columns.setdefault(digest(node.values), node)
        return node

    return lambda expr: rewrite(expr, shared)
