"""The stochastic nodes of one statement that are observed, or those that are not."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ppl.errors import ModelError, Span
from ppl.expr.bounds import Bounds
from ppl.expr.nodes import INFINITY, NAN, ZERO, Cell, Data, Expr, Num, column
from ppl.expr.ragged import as_slice, join
from ppl.expr.simplify import op
from ppl.graph.arrays import combine
from ppl.graph.faults import located
from ppl.graph.instances import Instances, instance_with
from ppl.graph.law import unbounded
from ppl.graph.lower import Lowering
from ppl.graph.plates import Factor, Pairs, links
from ppl.graph.statements import bounds_of, law_of, target_of
from ppl.graph.value import Value, align, broadcast, cellwise, uniform
from ppl.kernels.random import SMALLEST
from ppl.syntax import names


class Nodes:
    """A plate whose row r is a node with the cells cells[r]."""

    def __init__(self, instances: Instances, lowering: Lowering, observed: bool) -> None:
        self.instances, self.statement, self.cells = instances, instances.statement, instances.cells
        self.scope, self.lowering, self.observed = lowering.scope, lowering, observed
        self.memory = self.scope.memory
        self.law = law = law_of(self.statement, lowering)
        self.x = target_of(self.statement, lowering)
        self._check_shape()
        bounds = self.statement.bounds
        #: Whether the bounds divide the density by their mass, or only confine the node.
        self.truncated = bool(bounds and bounds.kind == "T" and not law.has("improper"))
        self.censored = bool(bounds and not self.truncated and not observed)
        in_force = self.truncated or self.censored
        self.bounds = bounds_of(self.statement, lowering) if in_force else unbounded(self.scope)
        #: The constant bounds of each unobserved cell, before the data narrow them.
        self.support = (column(np.nan, len(self.cells.items)),) * 2
        #: The rows with data, and those that have an observed descendant or must act as if so.
        self.with_data = self.cells.any_of(self.memory.known)
        self.influential = self.with_data | self.censored | law.has("improper") | (not law.can_draw)
        if self.truncated and not law.has_cdf and not observed:
            self.influential[:] = True

    @property
    def size(self) -> int:
        return len(self.cells)

    @property
    def span(self) -> Span:
        return self.statement.span

    @property
    def leaders(self) -> np.ndarray:
        """The first cell of each node."""
        cells = self.cells
        return cells.items if len(cells.items) == len(cells) else cells.items[cells.offsets[:-1]]

    def name(self, row: int) -> str:
        return self.memory.name(*self.cells.take(np.array([row])).items.tolist())

    def written(self, row: int) -> Instances:
        """One node as the model's text has it, for a message."""
        found = instance_with(self.leaders[row], self.instances.written)
        assert found is not None
        return found

    @property
    def variables(self) -> list[str]:
        """The names of the variables that it has cells of: one, unless it is rolled."""
        return (
            self.memory.names_of(self.leaders) if self.instances.rolled else [self.statement.name]
        )

    def _check_shape(self) -> None:
        if self.law.is_multivariate:
            self.law.check_shape(self.x)
        elif self.x.axes:
            target, name = self.statement.target.span, self.law.distribution.name
            shape = self.x.shape_text(int(self.x.sizes.argmax()))
            message = f"{name} describes a single number, but {target.text} is {shape}"
            raise ModelError(message, target, "write a loop, with one node for each cell")

    def ignores_value(self) -> bool:
        """Whether the node is only a term of the log density, as under dloglik."""
        law = self.law
        mentions_x = "x" in names(law.distribution.clauses["logpdf"])
        if mentions_x or not (law.has("improper") and law.args):
            return False
        return law.lower.expr is -INFINITY and law.upper.expr is INFINITY

    def writes(self) -> Pairs:
        return self.cells.owners, self.cells.items

    @cached_property
    def parents(self) -> list[Expr]:
        """For each argument, an expression that reads all of it, perhaps through hidden plates."""
        values = [*self.law.args, *(self.bounds if self.truncated else ())]
        return [combine("pmax", value).flat() for value in values if not value.is_constant]

    def reads(self, among: np.ndarray) -> Pairs:
        pairs = [links(parent, self.size, among) for parent in self.parents]
        if len(pairs) == 1:
            return pairs[0]
        return join([rows for rows, _ in pairs]), join([cells for _, cells in pairs])

    def per_cell(self, value: Value) -> Expr:
        """A scalar, or an array of the nodes' shape, as an expression over all their cells."""
        x, value = align(self.x.regroup(self.scope.each), value)
        return broadcast([x, value])[1][1] if x.axes else value.flat()

    @cached_property
    def limits(self) -> tuple[Value, Value]:
        """The support within the bounds."""
        lower, upper = self.bounds
        return cellwise("pmax", self.law.lower, lower), cellwise("pmin", self.law.upper, upper)

    def record_support(self) -> None:
        """Tell the memory the bounds that the unknown cells always obey."""
        memory, cells, discrete = self.memory, self.cells.items, self.law.is_discrete
        bounds = Bounds(memory)
        lower, upper = np.asarray(-np.inf), np.asarray(np.inf)
        for low, high in ((self.law.lower, self.law.upper), self.bounds):
            lower = np.fmax(lower, bounds.ends(self.per_cell(low))[0])
            upper = np.fmin(upper, bounds.ends(self.per_cell(high))[1])
        if discrete:
            lower, upper = np.ceil(lower), np.floor(upper)
        self.support = column(lower, len(cells)), column(upper, len(cells))
        is_point = (lower == upper) & self.law.is_multivariate
        if not discrete:
            lower = np.where((lower == 0) & (upper > 0), SMALLEST, lower)
        free = as_slice(np.flatnonzero(~memory.known[cells]))
        lower, upper, is_point = (column(x, len(cells))[free] for x in (lower, upper, is_point))
        cells = cells[free]
        memory.lower[cells], memory.upper[cells] = lower, upper
        memory.whole[cells], memory.continuous[cells] = discrete, not discrete
        memory.fix(cells[is_point], lower[is_point])

    def record_total(self) -> None:
        """Tell the memory of the constant that each node's cells add up to."""
        if self.law.has("total") and (total := self.law.clause("total")).is_constant:
            known = self.memory.known[self.cells.items]
            held = np.where(known, self.memory.values[self.cells.items], 0)
            rest = total.regroup(self.scope.each).numbers() - np.bincount(self.cells.owners, held)
            self.memory.fix_sums(self.cells.keep(~known), rest)

    @cached_property
    def log_density(self) -> Value:
        """With every constant, and with the truncation but not the censoring."""
        law = self.law
        with located(self.statement.value.span):
            tests = law.within(self.x, *self.bounds) if self.truncated else []
            if self.observed and law.has("total") and law.clause("total").expr is not ZERO:
                tests.append(law.adds_up(self.x))
            density = law.log_density(self.x, *tests)
            return density - self.log_truncated_mass if self.truncated else density

    @cached_property
    def log_truncated_mass(self) -> Value:
        is_fixed = all(value.is_constant for value in (*self.law.args, *self.bounds))
        if not self.truncated or (is_fixed and not self.law.has_cdf):
            return uniform(self.scope, ZERO)
        return self.law.log_mass(*self.bounds)

    def factor(self, value: Value | None = None) -> Factor:
        return Factor(self.leaders, (value or self.log_density).flat(), self.span)

    def confinement(self) -> Factor:
        """What I() and C() add to the density."""
        density = uniform(self.scope, ZERO)
        for test in self.law.within(self.x, *self.bounds):
            density = cellwise("inside", test, density)
        return self.factor(density)

    @cached_property
    def present_limits(self) -> tuple[Value, Value]:
        """The bounds of scalar nodes, narrowed wherever the data have narrowed them."""
        ends = []
        for end, hull, given, narrower, far in (
            (self.bounds[0], self.memory.lower, self.law.lower, "pmax", -np.inf),
            (self.bounds[1], self.memory.upper, self.law.upper, "pmin", np.inf),
        ):
            held = hull[self.cells.items]
            own = Bounds(self.memory).ends(cellwise(narrower, end, given).flat())[far > 0]
            narrowed = ~np.isclose(held, column(own, len(held)), rtol=0, atol=SMALLEST)
            narrowed &= ~self.memory.known[self.cells.items]  # a rule has fixed those
            if narrowed.any():
                extra = Value(self.scope, self.scope.each, Data(np.where(narrowed, held, far)))
                end = cellwise(narrower, end, extra)
            ends.append(end)
        return ends[0], ends[1]

    def draw(self) -> Expr:
        """A draw of every cell, given the parents."""
        with located(self.statement.value.span):
            limits = self.bounds if self.law.is_multivariate else self.present_limits
            return self.per_cell(self.law.draw(*limits))

    def start(self, jitter: Cell) -> Expr:
        """A plausible value of every cell, given the parents, dispersed by up to `jitter`."""
        law, memory, cells = self.law, self.memory, self.cells.items
        with located(self.statement.value.span):
            is_finite = law.is_discrete and np.isfinite(memory.upper[cells]).all()
            spread: Expr
            if is_finite and law.has("draw"):
                centre, spread = self.per_cell(law.clause("draw")), ZERO
            else:
                centre = self.per_cell(law.clause("centre")) if law.has("centre") else NAN
                spread = self.per_cell(law.clause("spread")) if law.has("spread") else INFINITY
            if law.has("total") or law.distribution.support == "definite":
                return centre
            lower, upper = self.limits
            ends: list[Expr] = [Data(memory.lower[cells]), Data(memory.upper[cells])]
            for side, (end, narrower) in enumerate(((lower, "pmax"), (upper, "pmin"))):
                if not end.is_constant and not self.censored:
                    ends[side] = op(narrower, ends[side], self.per_cell(end))
            return op("start_value", centre, spread, *ends, Num(law.is_discrete), jitter)
