"""A distribution with its arguments: density, tails, quantiles and draws, from its clauses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ppl.errors import ModelError
from ppl.expr.nodes import INFINITY, ZERO, Num, Root, Symbol
from ppl.graph.arrays import combine, every
from ppl.graph.faults import ShapeError
from ppl.graph.scope import Scope
from ppl.graph.value import Value, align, broadcast, cellwise, draw, uniform
from ppl.syntax import Library
from ppl.syntax.tree import Distribution, Node

PLAIN_TRIES = 4
LOG_HALF = math.log(0.5)
SUM_TOLERANCE = 0.02  # observed proportions are often rounded to two decimals
QUANTILE_SLACK = 1e-10  # so that rounding in a discrete cdf cannot move a quantile by one


class Law:
    def __init__(
        self,
        distribution: Distribution,
        args: list[Value],
        scope: Scope,
        expand: Callable[[Node, dict[str, Value]], Value],
    ) -> None:
        self.distribution, self.args, self.scope, self._expand = distribution, args, scope, expand
        self._bound = {p.name: arg for p, arg in zip(distribution.parameters, args, strict=True)}

    def has(self, clause: str) -> bool:
        return clause in self.distribution.clauses

    def clause(self, name: str, **more: Value) -> Value:
        return self._checked(name, self.distribution.clauses[name], **more)

    def _checked(self, keyword: str, node: Node, **more: Value) -> Value:
        """A clause gives one number, or for some keywords one for each cell of x."""
        value = self.part(node, **more)
        if not value.axes or keyword == "like":
            return value
        needed, hint = "one number", "sum() adds up the cells of an array"
        if not self.is_multivariate:
            fits = any(operand.axes for operand in (*self._scalars, *more.values()))
            hint += "; a distribution of arrays needs a like clause"
        elif keyword in ("support", "draw", "centre", "spread"):
            aligned, like = align(value, self.clause("like"))
            fits, needed, hint = (aligned.sizes == like.sizes).all(), like.shape_text(0), ""
        else:
            fits = False
        if not fits:
            clause, gives = f"the {keyword} clause of {self.distribution.name}", value.shape_text(0)
            raise ModelError(f"{clause} gives {gives}, but must give {needed}", node.span, hint)
        return value

    @property
    def _scalars(self) -> list[Value]:
        """The arguments of scalar parameters. In a function such as pnorm they may be arrays."""
        parameters = self.distribution.parameters
        return [arg for p, arg in zip(parameters, self.args, strict=True) if not p.rank]

    def part(self, node: Node, **more: Value) -> Value:
        """The value of any piece of the definition."""
        try:
            return self._expand(node, self._bound | more)
        except ShapeError as error:
            shapes = ", ".join(
                f"{name} is {arg.shape_text(0)}" for name, arg in self._bound.items()
            )
            message = f"the arguments of {self.distribution.name} do not fit together: {shapes}"
            raise ShapeError(message, f"at {node.span}, {error}") from None

    @property
    def is_discrete(self) -> bool:
        return self.distribution.support == "integer"

    @property
    def is_multivariate(self) -> bool:
        return self.has("like")

    @property
    def has_cdf(self) -> bool:
        return any(map(self.has, ("logcdf", "logsf", "cdf")))

    @property
    def can_draw(self) -> bool:
        return self.has("draw") or self.has_cdf

    @cached_property
    def lower(self) -> Value:
        return self._checked("support", self.distribution.lower)

    @cached_property
    def upper(self) -> Value:
        return self._checked("support", self.distribution.upper)

    @cached_property
    def requirements(self) -> list[tuple[Node, Value]]:
        """Each condition on the parameters and whether it holds, up to one that never does."""
        found = []
        for node in self.distribution.requires:
            found.append((node, holds := self._whole(self.part(node))))
            if holds.is_constant and not holds.numbers().any():
                break
        return found

    def _whole(self, condition: Value) -> Value:
        """A condition on array parameters holds as a whole. Scalar ones apply cell by cell."""
        has_arrays = self.is_multivariate or any(p.rank for p in self.distribution.parameters)
        return every(condition) if has_arrays else condition

    def if_valid(self, value: Value) -> Value:
        for _, holds in self.requirements:
            value = cellwise("valid", holds, value)
        return value

    def within(self, x: Value, lower: Value, upper: Value) -> list[Value]:
        """The tests that x lies between bounds, less those of infinite bounds."""
        tests = [(">=", lower, -INFINITY), ("<=", upper, INFINITY)]
        return [self._whole(cellwise(t, x, end)) for t, end, far in tests if end.expr is not far]

    def adds_up(self, x: Value) -> Value:
        gap = cellwise("abs", combine("+", x) - self.clause("total"))
        if self.is_discrete:
            return cellwise("<", gap, 0.5)
        return cellwise("<=", gap, combine("+", cellwise("abs", x)) * SUM_TOLERANCE)

    def log_density(self, x: Value, *tests: Value) -> Value:
        """-Inf outside the support or where a test fails, and NaN for invalid parameters."""
        density = self.clause("logpdf", x=x)
        for test in (*self.within(x, self.lower, self.upper), *tests):
            density = cellwise("inside", test, density)
        return self.if_valid(density)

    def log_density_anywhere(self, x: Value) -> Value:
        """The same, for an x that need not be whole nor add up."""
        if self.is_multivariate:
            self.check_shape(x)
        tests = [self.adds_up(x)] if self.has("total") else []
        if self.is_discrete and not self.has("fractional"):
            nearest = self._in_support(cellwise("floor", x))
            return self.log_density(nearest, *tests, self._whole(cellwise("==", x, nearest)))
        return self.log_density(x, *tests)

    def check_shape(self, x: Value) -> None:
        x, like = align(x, self.clause("like"))
        if (wrong := x.sizes != like.sizes).any():
            row, name = int(wrong.argmax()), self.distribution.name
            gives = f"with these arguments {name} describes {like.shape_text(row)}"
            raise ShapeError(f"{gives}, but the node is {x.shape_text(row)}")

    def _in_support(self, x: Value) -> Value:
        """The nearest x at which the clauses can be evaluated, since they may index by it."""
        return cellwise("pmin", cellwise("pmax", x, self.lower), self.upper)

    def _tail(self, x: Value, upper: bool) -> Value:
        """log P(X <= x), or log P(X > x), for an x inside the support."""
        wanted, other = ("logsf", "logcdf") if upper else ("logcdf", "logsf")
        if self.has(wanted):
            return self.clause(wanted, x=x)
        if self.has(other):
            return cellwise("log1mexp", self.clause(other, x=x))
        if not self.has("cdf"):
            name = self.distribution.name
            raise ShapeError(f"{name} has no cdf", f"add a cdf or logcdf clause to {name}")
        cdf = self.clause("cdf", x=x)
        return cellwise("log1p", -cdf) if upper else cellwise("log", cdf)

    def log_tail(self, x: Value, upper: bool = False) -> Value:
        """log P(X <= x), or log P(X > x)."""
        x = cellwise("floor", x) if self.is_discrete else x
        below, above = (0, -np.inf) if upper else (-np.inf, 0)
        tail = self._tail(self._in_support(x) if self.is_discrete else x, upper)
        if self.lower.expr is not -INFINITY:
            tail = cellwise("piecewise", cellwise(">=", x, self.lower), tail, below)
        return cellwise("piecewise", cellwise("<", x, self.upper), tail, above)

    def _before(self, lower: Value) -> Value:
        """The greatest x that an inclusive lower bound leaves out."""
        return -cellwise("floor", -lower) - 1 if self.is_discrete else lower

    def log_mass(self, lower: Value, upper: Value) -> Value:
        """log P(lower <= X <= upper), from whichever tail keeps its accuracy."""
        if lower.expr is -INFINITY:
            return uniform(self.scope, ZERO) if upper.expr is INFINITY else self.log_tail(upper)
        lower = self._before(lower)
        beyond = self.log_tail(lower, upper=True)
        if upper.expr is INFINITY:
            return beyond
        from_right = _log_difference(beyond, self.log_tail(upper, upper=True))
        from_left = _log_difference(self.log_tail(upper), self.log_tail(lower))
        return cellwise("piecewise", cellwise("<", beyond, LOG_HALF), from_right, from_left)

    def quantile(self, logp: Value, logq: Value, bracket: Sequence[Value] = ()) -> Value:
        """The least x with P(X <= x) >= p, given log p and log (1 - p).

        Bisection searches the support, or else between the two ends of `bracket`.
        """
        if self.has("quantile"):
            return self.clause("quantile", logp=logp, logq=logq)
        operands = [value.regroup(self.scope.each) for value in (logp, *self._scalars)]
        shape = broadcast(operands)[0] if any(v.axes for v in operands) else operands[0]
        x = replace(shape, expr=(unknown := Symbol("x")))
        slack = QUANTILE_SLACK * self.is_discrete
        reached = cellwise(
            "ifelse",
            cellwise("<", logp, LOG_HALF),
            cellwise(">=", self.log_tail(x), logp - slack),
            cellwise("<=", self.log_tail(x, upper=True), logq + slack),
        )
        parts = align(reached, *(bracket or (self.lower, self.upper)))
        exprs = broadcast(parts)[1] if shape.axes else [part.expr for part in parts]
        root = replace(shape, expr=Root(unknown, *exprs))
        return cellwise("ifelse", cellwise("<=", logp, 0), root, np.nan)

    def draw(self, lower: Value, upper: Value) -> Value:
        """A draw between bounds, which is NaN if the parameters are invalid."""
        if lower.expr is -INFINITY and upper.expr is INFINITY and self.has("draw"):
            return self.if_valid(self.clause("draw"))
        u = draw(self.scope, "standard_uniform")
        mass = self.log_mass(lower, upper)
        logp, logq = cellwise("log", u) + mass, cellwise("log1p", -u) + mass
        if lower.expr is not -INFINITY:
            logp = cellwise("logaddexp", logp, self.log_tail(self._before(lower)))
        if upper.expr is not INFINITY:
            logq = cellwise("logaddexp", logq, self.log_tail(upper, upper=True))
        if self.is_discrete:
            lower = lower if lower.expr is -INFINITY else self._before(lower) + 1
            upper = cellwise("floor", upper)
        bracket = [self.lower, self.upper]
        for _ in range(PLAIN_TRIES if self.has("draw") and not self.has("quantile") else 0):
            plain = self.clause("draw")  # one that lands inside is right, and spares the bisection
            is_inside = cellwise("&&", cellwise(">=", plain, lower), cellwise("<=", plain, upper))
            bracket = [cellwise("ifelse", is_inside, plain, end) for end in bracket]
        x = self.quantile(cellwise("pmin", logp, 0), cellwise("pmin", logq, 0), bracket)
        x = cellwise("pmin", cellwise("pmax", x, lower), upper)
        return self.if_valid(cellwise("ifelse", cellwise(">", mass, -np.inf), x, np.nan))


def _log_difference(larger: Value, smaller: Value) -> Value:
    gap = cellwise("piecewise", cellwise("<", smaller, larger), smaller - larger, 0)
    return larger + cellwise("log1mexp", gap)


def _density(law: Law, x: Value) -> Value:
    return cellwise("exp", law.log_density_anywhere(x))


def _cdf(law: Law, x: Value) -> Value:
    return law.if_valid(cellwise("exp", law.log_tail(x)))


def _quantile(law: Law, p: Value) -> Value:
    return law.if_valid(law.quantile(cellwise("log", p), cellwise("log1p", -p)))


Form = Callable[[Law, Value], Value]

#: The functions that each distribution dfoo brings, by the prefix of `foo`.
FORMS: dict[str, Form] = {
    "logdensity.": Law.log_density_anywhere,
    "dev.": lambda law, x: law.log_density_anywhere(x) * -2,
    "pdf.": _density,
    "cdf.": _cdf,
    "d": _density,
    "p": _cdf,
    "q": _quantile,
}


def form_of(name: str, library: Library) -> tuple[Form, list[Distribution]]:
    """The form that a function's name asks for, and its distributions: none if it is no form."""
    for prefix, form in FORMS.items():
        stem = name.removeprefix(prefix)
        named = library.distributions(f"d{stem}") or library.distributions(stem) * ("." in prefix)
        if stem != name and named:
            return form, named
    return _density, []


def unbounded(scope: Scope) -> tuple[Value, Value]:
    return uniform(scope, Num(-np.inf)), uniform(scope, INFINITY)
