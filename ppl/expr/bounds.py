"""Interval analysis, and the simplifications that it proves.

An interval bounds the values that are not NaN. A positive quantity has the lower end SMALLEST,
which arithmetic preserves: underflow at run time gives zero density, as the dropped test would.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ppl.expr.nodes import (
    INFINITY,
    ONE,
    ZERO,
    Cell,
    Constant,
    Data,
    Expr,
    Loop,
    Num,
    Op,
    Pick,
    values_of,
)
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.simplify import compute, op
from ppl.expr.walk import nodes, rewrite
from ppl.kernels.random import SMALLEST

INF = float("inf")


class CellBounds(Protocol):
    lower: np.ndarray
    upper: np.ndarray
    whole: np.ndarray
    continuous: np.ndarray  # unknowns with a density on an interval


@dataclass(frozen=True)
class Interval:
    lower: float = -INF
    upper: float = INF
    whole: bool = False

    @property
    def binary(self) -> bool:
        return self.whole and self.lower >= 0 and self.upper <= 1

    def union(self, other: Interval) -> Interval:
        lower, upper = min(self.lower, other.lower), max(self.upper, other.upper)
        return Interval(lower, upper, self.whole and other.whole)


TRUTH = Interval(0, 1, True)
_RISING = {"exp", "expm1", "log", "log1p", "sqrt", "ilogit", "log_ilogit", "arctan", "tanh"}
_FIXED = {
    "phi": Interval(SMALLEST, 1),
    "log_phi": Interval(-INF, 0),
    "log1mexp": Interval(-INF, 0),
    "sin": Interval(-1, 1),
    "cos": Interval(-1, 1),
    "cosh": Interval(1, INF),
}


def _span(values: list[float], whole: bool, positive: bool = False) -> Interval:
    if any(value != value for value in values):
        return Interval(SMALLEST if positive else -INF, INF, whole)
    return Interval(max(min(values), SMALLEST) if positive else min(values), max(values), whole)


def _product(a: Interval, b: Interval) -> Interval:
    ends = [x * y if x and y else 0.0 for x in (a.lower, a.upper) for y in (b.lower, b.upper)]
    return _span(ends, a.whole and b.whole, a.lower > 0 and b.lower > 0)


def _reciprocal(a: Interval) -> Interval:
    if a.lower < 0 or a.upper <= 0:
        return Interval()
    return Interval(max(1 / a.upper, SMALLEST), 1 / a.lower if a.lower > SMALLEST else INF)


def _magnitude(a: Interval) -> Interval:
    return Interval(max(a.lower, -a.upper, 0), max(-a.lower, a.upper), a.whole)


def _apply(name: str, *ends: float) -> float:
    return float(compute(name, [np.asarray(end) for end in ends]))


def _power(a: Interval, b: Interval) -> Interval:
    if b.lower == b.upper and b.lower % 2 == 0:
        a = _magnitude(a)
    if a.lower < 0:
        return Interval(whole=a.whole and b.whole and b.lower >= 0)
    bases = (a.lower if a.lower > SMALLEST else 0.0, a.upper)
    ends = [_apply("^", x, y) for x in bases for y in (b.lower, b.upper)]
    return _span(ends, a.whole and b.whole and b.lower >= 0, a.lower > 0)


def interval_of(name: str, args: list[Interval]) -> Interval:
    """Of a primitive, given those of its operands."""
    a, b = args[0] if args else Interval(), args[-1] if args else Interval()
    whole = a.whole and b.whole
    match name:
        case "+":
            return _span([a.lower + b.lower, a.upper + b.upper], whole)
        case "-":
            return _span([a.lower - b.upper, a.upper - b.lower], whole)
        case "neg":
            return Interval(-a.upper, -a.lower, whole)
        case "*" | "weigh":
            return _product(a, b)
        case "/":
            return _product(a, _reciprocal(b))
        case "^":
            return _power(a, b)
        case "abs":
            return _magnitude(a)
        case "pmax":
            return Interval(max(a.lower, b.lower), max(a.upper, b.upper), whole)
        case "pmin":
            return Interval(min(a.lower, b.lower), min(a.upper, b.upper), whole)
        case "ifelse" | "piecewise":
            return args[1].union(b)
        case "valid":
            return b
        case "floor" | "trunc" | "rint":
            return Interval(_apply(name, a.lower), _apply(name, a.upper), True)
        case "whole":
            return Interval(whole=True)
    if name in _RISING:
        least = {"log": 0.0, "sqrt": 0.0, "log1p": -1.0}.get(name, -INF)
        start = 0.0 if a.lower == SMALLEST else max(a.lower, least)
        positive = name in ("exp", "ilogit") or (name == "sqrt" and a.lower > 0)
        return _span([_apply(name, start), _apply(name, a.upper)], False, positive)
    return TRUTH if PRIMITIVES[name].logical else _FIXED.get(name, Interval())


class Bounds:
    """Intervals of expressions, given the intervals of the cells."""

    def __init__(self, cells: CellBounds) -> None:
        self.cells = cells
        self._intervals: dict[Expr, Interval] = {}

    def of(self, expr: Expr) -> Interval:
        if expr not in self._intervals:
            self._intervals[expr] = self._interval(expr)
        return self._intervals[expr]

    def ends(self, expr: Expr) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bound, row by row where that is known."""
        if isinstance(expr, Cell):
            return self.cells.lower[expr.addresses], self.cells.upper[expr.addresses]
        if isinstance(expr, Constant):
            return values_of(expr), values_of(expr)
        interval = self.of(expr)
        return np.asarray(interval.lower), np.asarray(interval.upper)

    def _interval(self, expr: Expr) -> Interval:
        match expr:
            case Op("*", (a, b)) if a is b:
                return _power(self.of(a), Interval(2, 2, True))
            case Op(name, args):
                return interval_of(name, [self.of(arg) for arg in args])
            case Pick(_, body):
                return self.of(body)
            case Loop(combine, body):
                return self._of_loop(combine, self.of(body), expr.count)
            case Cell(addresses):
                whole = self.cells.whole[addresses]
            case _ if isinstance(expr, Constant):
                whole = values_of(expr) == np.floor(values_of(expr))
            case _:
                return Interval()
        lower, upper = self.ends(expr)
        least, most = float(lower.min(initial=INF)), float(upper.max(initial=-INF))
        return _span([least, most], bool(whole.all()))

    @staticmethod
    def _of_loop(combine: str, body: Interval, count: np.ndarray) -> Interval:
        counts = Interval(float(count.min()), float(count.max()), True)
        if combine == "+":
            return _product(counts, body)
        if combine == "*":
            return _power(body, counts) if body.lower >= 0 else Interval(whole=body.whole)
        return body if counts.lower else Interval()

    def _compare(self, name: str, a: Expr, b: Expr) -> Expr | None:
        if name in (">", ">="):
            name, a, b = name.replace(">", "<"), b, a
        if name in ("<", "<="):
            if compute(name, [self.ends(a)[1], self.ends(b)[0]]).all():
                return ONE
        elif name == "==" and a is b and self.of(a).whole:
            return ONE
        return None

    def may_miss(self, pick: Pick) -> bool:
        """Whether a random index may fall outside its array."""
        index = self.of(self.sharpen(pick.index))
        return not (index.lower >= 0 and index.upper < pick.count.min())

    def is_always_whole(self, expr: Expr) -> bool:
        """Whole, and never NaN, which an interval does not rule out."""
        if not self.of(expr).whole:
            return False
        for node in nodes(expr, deep=True):
            match node:
                case Pick() if self.may_miss(node):
                    return False
                case Op("floor" | "trunc" | "rint", (a,)) if self._may_not_be_finite(a):
                    return False
                case Op("valid"):
                    return False
        return True

    def _is_indicator(self, expr: Expr) -> bool:
        """Whether it may serve as a condition, in which a NaN would pass for 1."""
        return self.of(expr).binary and self.is_always_whole(expr)

    def _without_indicator(self, product: Expr) -> tuple[Expr, Expr] | None:
        """Write a product as (a 0/1 factor, the rest)."""
        match product:
            case Op("*" | "weigh", (a, b)):
                for one, other in ((a, b), (b, a)):
                    if self._is_indicator(one):
                        return one, other
                    if inner := self._without_indicator(one):
                        return inner[0], inner[1] * other
        return None

    def _log(self, a: Expr) -> Expr:
        if self._is_indicator(a):
            return op("ifelse", a, 0, -INFINITY)
        if split := self._without_indicator(a):
            return op("ifelse", split[0], self._log(split[1]), -INFINITY)
        match a:
            case Op("^", (base, Num() as power)) if self.of(base).lower >= 0:
                return power * self._log(base)
            case Op("*" | "/" as name, (b, c)) if self._comes_apart(b) or self._comes_apart(c):
                return op("+" if name == "*" else "-", self._log(b), self._log(c))
        return op("log", a)

    def _comes_apart(self, a: Expr) -> bool:
        """Whether a positive product has a factor whose logarithm simplifies."""
        match a:
            case Op("exp" | "ilogit" | "phi"):
                return True
            case Op("*" | "/", args):
                return self.of(a).lower > 0 and any(map(self._comes_apart, args))
        return False

    def _log_complement(self, a: Expr) -> Expr:
        if isinstance(a, Constant):
            return op("log1p", -a)
        if split := self._without_indicator(a):
            return op("ifelse", split[0], self._log_complement(split[1]), 0)
        return op("ifelse", a, -INFINITY, 0) if self._is_indicator(a) else op("log", 1 - a)

    def _sharpen(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op) or expr.name in ("+", "neg", "/"):
            return expr
        match expr:
            case Op("<" | "<=" | ">" | ">=" | "==" as name, (a, b)):
                return self._compare(name, a, b) or expr
            case Op("inside" | "valid", (condition, a)) if self.of(condition).lower > 0:
                return a
            case Op("floor" | "trunc" | "rint" | "whole", (a,)) if self.of(a).whole:
                return a
            case Op("abs", (a,)) if self.of(a).lower >= 0:
                return a
            case Op("log", (a,)):
                return self._log(a)
            case Op("log1p", (Op("neg", (a,)),)):
                return self._log_complement(a)
            case Op("^", (a, b)) if not isinstance(b, Num) and self._has_log_form(a, b):
                log = self._log(a)
                return op("exp", b * log if self.of(b).lower > 0 else op("weigh", b, log))
            case Op("weigh", (c, a)) if not isinstance(c, Constant) and self.of(c).lower > 0:
                return c * a
            case Op("ifelse" | "piecewise", (condition, a, _)) if self.of(condition).lower > 0:
                return a
            case Op("*", (a, b)):
                for factor, other in ((a, b), (b, a)):
                    if self._may_be_zero(factor) and self._may_not_be_finite(other):
                        return op("weigh", factor, other)
            case Op("-", (a, b)) if a is b and isinstance(a, Cell):
                return ZERO
        return expr

    def _may_be_zero(self, expr: Expr) -> bool:
        """Other than on a null set."""
        if isinstance(expr, Constant):
            return not values_of(expr).all()
        if isinstance(expr, Op) and expr.name in ("*", "weigh", "neg"):
            return any(map(self._may_be_zero, expr.args))
        interval = self.of(expr)
        return interval.whole and interval.lower <= 0 <= interval.upper

    def _may_not_be_finite(self, expr: Expr) -> bool:
        """Other than by overflow, or on a null set."""
        for node in nodes(expr, deep=True):
            match node:
                case Op("log" | "sqrt" | "^" | "loggam", (a, *rest)) if self.of(a).lower <= 0:
                    if not (rest and self.of(rest[0]).whole and self.of(rest[0]).lower >= 0):
                        return True
                case Op("log1p" | "log1mexp" | "probit"):
                    return True
                case Op("/", (_, bottom)) if self._may_be_zero(bottom):
                    return True
                case Data() | Num() if not np.isfinite(values_of(node)).all():
                    return True
                case Cell(addresses) if not (
                    self.cells.continuous[addresses] | self.cells.whole[addresses]
                ).all():
                    interval = self.of(node)
                    if not -INF < interval.lower <= interval.upper < INF:
                        return True
        return False

    def _has_log_form(self, base: Expr, power: Expr) -> bool:
        """Whether exp(power * log(base)) may stand for a power. Whole results must stay exact."""
        if self.of(base).lower >= 0:
            return not (self.of(base).whole and self.of(power).whole)
        return self._is_continuous(power)  # a negative base gives NaN, save on a null set

    def _is_continuous(self, expr: Expr) -> bool:
        match expr:
            case Cell(addresses):
                return bool(self.cells.continuous[addresses].all())
            case Op("neg", (a,)):
                return self._is_continuous(a)
            case Op("*" | "+" | "-", (a, b)) if isinstance(a, Constant) and values_of(a).all():
                return self._is_continuous(b)
        return False

    def sharpen(self, expr: Expr) -> Expr:
        """Drop the tests that always pass, and take 0/1 factors out of logarithms."""
        return rewrite(expr, self._sharpen)
