"""Observed functions: dinterval, dround and the sums, which condition their arguments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ppl.errors import ModelError, Span
from ppl.expr.nodes import ZERO, Cell, Data, Expr
from ppl.expr.ragged import Ragged, starts_of
from ppl.expr.simplify import loop, op
from ppl.graph.arrays import concatenate, length, require_scalar, rounded
from ppl.graph.definitions import Definitions
from ppl.graph.dependence import Dependence
from ppl.graph.fences import just_above
from ppl.graph.indexing import index_value
from ppl.graph.instances import Instances
from ppl.graph.lower import Lowering
from ppl.graph.memory import Memory
from ppl.graph.plates import Factor, Stored
from ppl.graph.statements import fitted, target_of
from ppl.graph.value import Value, cellwise, uniform
from ppl.syntax.tree import Call


def _tests_factor(instances: Instances, tests: list[Value]) -> Factor:
    density = reduce(
        lambda d, test: cellwise("inside", test, d), tests, uniform(tests[0].scope, ZERO)
    )
    return Factor(instances.cells.items, density.flat(), instances.statement.span)


def _above(t: Value, lower: Value) -> Value:
    """t > lower, in a form that t's bounds can prove even where `lower` is -Inf."""
    if not lower.is_constant:
        return cellwise(">", t, lower)
    return cellwise(">=", t, lower.scalar(Data(just_above(lower.numbers()))))


def interval_factor(instances: Instances, lowering: Lowering) -> Factor:
    """y ~ dinterval(t, c) or y ~ dround(t, d), as bounds on t."""
    statement, call = instances.statement, instances.statement.value
    assert isinstance(call, Call)
    y, (t, second) = target_of(statement, lowering), map(lowering, call.args)
    require_scalar(y, statement.target.span.text)
    require_scalar(t, f"the first argument of {call.function}")
    if call.function == "dinterval":
        count = length(second)
        legal = cellwise(
            "==", y, cellwise("pmax", cellwise("pmin", cellwise("floor", y), count), 0)
        )
        place = cellwise("floor", cellwise("pmax", cellwise("pmin", y, count), 0))
        lower = cellwise("ifelse", place, index_value(second, [place]), -np.inf)
        upper = cellwise("ifelse", place - count, index_value(second, [place + 1]), np.inf)
        return _tests_factor(instances, [legal, _above(t, lower), cellwise("<=", t, upper)])
    require_scalar(second, "the number of decimals")
    half = cellwise("^", 10, -second) * 0.5
    tests = [cellwise("<", cellwise("abs", rounded(y, second) - y), half * 1e-6)]
    tests += [cellwise(">=", t, y - half), cellwise("<=", t, y + half)]
    memory = lowering.scope.memory
    if not (isinstance(t.expr, Cell) and memory.continuous[t.expr.addresses].all()):
        tests.append(cellwise("<", cellwise("abs", rounded(t, second) - y), half))  # ties
    return _tests_factor(instances, tests)


@dataclass(frozen=True, eq=False)
class Sums:
    """Each row's terms add up to its total."""

    terms: Ragged
    totals: Expr
    nodes: np.ndarray  # the observed cells
    span: Span

    def sum(self) -> Expr:
        return loop("+", starts_of(self.terms.counts), self.terms.counts, Cell(self.terms.items))

    def requiring(self, test: Expr, rows: np.ndarray) -> Factor:
        return Factor(self.nodes, op("inside", test, 0), self.span).take(np.flatnonzero(rows))


def observed_sums(instances: Instances, lowering: Lowering) -> Sums:
    statement, call = instances.statement, instances.statement.value
    assert isinstance(call, Call)
    args, each, cells = [*map(lowering, call.args)], lowering.scope.each, instances.cells.items
    if call.function == "sum":
        require_scalar(target_of(statement, lowering), statement.target.span.text)
        terms = concatenate(*args).regroup(each).addresses()
    else:
        parts = [fitted(arg, statement, lowering).regroup(each).addresses().items for arg in args]
        terms = Ragged(np.full(len(cells), len(args)), np.column_stack(parts).ravel())
    return Sums(terms, Data(lowering.scope.memory.values[cells]), cells, statement.span)


def eliminate(
    sums: list[Sums], memory: Memory, is_node: np.ndarray
) -> tuple[list[Stored], list[Factor]]:
    """Meet each sum by making one of its unknown terms the total less the others.

    A move of any other term is then a move along e_i - e_j. Sums of constants become tests.
    """
    uses = np.bincount(np.concatenate([s.terms.items for s in sums]), minlength=len(is_node))
    is_solvable = is_node & ~memory.known & (uses == 1) & (memory.block < 0)
    determined, tests = [], []
    for one in sums:
        items = one.terms.items
        is_open = one.terms.any_of(~memory.known)
        pivots = _pivots(one, is_open, is_solvable, memory)
        others = replace(one, terms=one.terms.keep(~np.isin(np.arange(len(items)), pivots)))
        solved = Stored(items[pivots], one.totals - others.sum(), one.span)
        determined.append(solved.take(np.flatnonzero(is_open)))
        gap = op("abs", one.sum() - one.totals)
        tests.append(one.requiring(op("<=", gap, 1e-8 * (1 + op("abs", one.totals))), ~is_open))
        # A count that is solved for must come out whole. The data decide that, if the other
        # unknown terms are counts too.
        is_count = is_open & memory.whole[solved.cells]
        has_computed = one.terms.any_of(~memory.known & ~is_node)
        tests.append(one.requiring(_is_whole(solved.expr), is_count & has_computed))
        if isinstance(one.totals, Data):
            given = np.where(memory.known[items], memory.values[items], 0)
            left = one.totals - Data(np.bincount(one.terms.owners, given, len(one.terms)))
            tests.append(one.requiring(_is_whole(left), is_count & ~has_computed))
    return [plate for plate in determined if plate.size], [test for test in tests if test.size]


def _pivots(sums: Sums, is_open: np.ndarray, is_solvable: np.ndarray, memory: Memory) -> np.ndarray:
    """Where the term that each row is solved for lies among the terms."""
    items, owners = sums.terms.items, sums.terms.owners
    has_real = sums.terms.any_of(memory.continuous)
    suitable = is_solvable[items] & (memory.continuous[items] | ~has_real[owners])
    # The widest term is the one least likely to block a move of the others.
    width = np.where(suitable, memory.upper[items] - memory.lower[items], -1)
    pivots = np.lexsort((width, owners))[sums.terms.offsets[1:] - 1]
    if (stuck := is_open & ~suitable[pivots]).any():
        name = memory.name(int(sums.nodes[stuck.argmax()]))
        message = f"the observed sum {name} has no term that can be solved for"
        hint = "one term must be an unobserved scalar node that is in no other observed sum"
        raise ModelError(message, sums.span, hint)
    return pivots


def _is_whole(value: Expr) -> Expr:
    return op("==", value, op("floor", value))


def check_solved(definitions: Definitions) -> None:
    """The definitions had no cycle until the terms that are solved for joined them."""
    try:
        _ = Dependence(definitions.plates, definitions.memory).order
    except ModelError as cycle:
        message = f"an observed sum cannot be solved for one of its terms, since {cycle.message}"
        hint = "no term may be computed from another: write the sum with each unknown once"
        raise ModelError(message, cycle.where, hint) from None
