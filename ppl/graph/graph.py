"""A model bound to its data: a DAG of plates, checked."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np

from ppl.errors import ModelError, PplError, Span, raise_together
from ppl.expr.nodes import Cell, Data
from ppl.expr.ragged import Ragged, join, starts_of
from ppl.expr.simplify import loop, op
from ppl.expr.walk import mark_reads
from ppl.graph import checks, observables
from ppl.graph.arrays import NotConstant
from ppl.graph.definitions import Definitions
from ppl.graph.dependence import Dependence
from ppl.graph.diagnosis import Diagnosis, numbers_text, origin
from ppl.graph.faults import located
from ppl.graph.fences import first_impossible, narrow
from ppl.graph.instances import Instances, instance_with
from ppl.graph.lower import Lowering, check_defined
from ppl.graph.memory import Memory, Variable
from ppl.graph.names import distribution_of
from ppl.graph.nodes import Nodes
from ppl.graph.overlaps import defined_twice
from ppl.graph.plates import Definition, Factor, Stored, check_links
from ppl.graph.resolve import Resolver
from ppl.graph.statements import fitted
from ppl.graph.waiting import not_constant_error
from ppl.syntax import Library, children
from ppl.syntax.tree import Call

LARGE = 500_000  # cells, beside whose columns a collection of garbage costs little


class Graph:
    def __init__(self, plates: Sequence[Instances], memory: Memory, library: Library) -> None:
        self.memory, self.library = memory, library
        self.definitions = Definitions(self.memory)
        self.resolver = Resolver(self.definitions)
        self.nodes: list[Nodes] = []
        self.constraints: list[Factor] = []  # from I(), C() and observed functions
        self.determined: list[Stored] = []  # nodes that a fixed sum determines
        self.sums: list[observables.Sums] = []
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.labels: dict[tuple[str, int], tuple[str, ...]] = {}  # by variable and axis
        self._errors: list[PplError] = []
        self.rolled = [plate for plate in plates if plate.rolled]
        written = [instances for plate in plates for instances in plate.written]
        self.computed = [instances for instances in written if not instances.statement.stochastic]
        self.stochastic = [instances for instances in written if instances.statement.stochastic]
        self._lower_statements(plates)
        raise_together([*self._errors, *checks.continuous_indices(self.definitions)])
        self._release()
        self.dependence = self._find_roles()
        self._condition()
        raise_together(self._errors)
        self._release()

    def _release(self) -> None:
        """Memoised traversals are reference cycles, which keep their columns until collected."""
        if self.memory.size > LARGE:
            gc.collect()

    @contextmanager
    def _reporting(self, span: Span) -> Iterator[None]:
        """Keep a mistake for later, so that independent ones are reported together."""
        try:
            with located(span):
                yield
        except NotConstant as reason:
            self._errors.append(not_constant_error(reason, span, self.definitions))
        except ModelError as error:
            self._errors.append(error)

    def _lowering(self, instances: Instances) -> Lowering:
        scope = instances.scope.at(instances.statement.span, self.definitions)
        return Lowering(scope, self.library, partial(check_defined, self.memory))

    def _lower_statements(self, plates: Sequence[Instances]) -> None:
        """Supports come first, since lowering a sum or an observed function looks at them."""
        later: list[tuple[Instances, Callable[[Instances], None]]] = []
        for whole in (plate for plate in plates if plate.statement.stochastic):
            for observed, instances in whole.split_by_data():
                if distribution_of(instances.statement, self.library):
                    with self._reporting(instances.statement.value.span):
                        self._add_nodes(instances, observed)
                else:
                    later.append((instances, self._observe if observed else self._compute))
        self.is_node = self.memory.mask(*(nodes.cells.items for nodes in self.nodes))
        computed = (plate for plate in plates if not plate.statement.stochastic)
        unknown = [part for whole in computed for known, part in whole.split_by_data() if not known]
        for instances in unknown:
            if (twice := self.is_node[instances.cells.items]).any():
                cell = int(instances.cells.items[twice.argmax()])
                self._errors.append(defined_twice(cell, [*self.stochastic, instances], self.memory))
        self._errors += checks.clashing_constants(self.computed, self.nodes)
        later += [(instances, self._compute) for instances in unknown]
        for instances, lower in later:
            with self._reporting(instances.statement.span):
                lower(instances)
        for nodes in self.nodes:
            with self._reporting(nodes.statement.value.span):
                if nodes.observed:
                    checks.check_observations(nodes, self.computed)
                _ = nodes.parents  # their hidden plates must precede the ordering
                if nodes.censored:
                    self.constraints.append(nodes.confinement())
                self.warnings += checks.slips(nodes)

    def _add_nodes(self, instances: Instances, observed: bool) -> None:
        nodes = Nodes(instances, self._lowering(instances), observed)
        checks.check_parameters(nodes, self.computed)
        if not observed and nodes.ignores_value():
            self.memory.fix(nodes.cells.items, 0.0)
            self._add_nodes(instances, observed=True)
            return
        if not observed:
            nodes.record_support()
            checks.check_support(nodes)
            nodes.record_total()
        self.nodes.append(nodes)

    def _compute(self, instances: Instances) -> None:
        lowering, statement = self._lowering(instances), instances.statement
        expr = fitted(lowering(statement.value), statement, lowering).flat()
        plate = Stored(instances.cells.items, expr, statement.span)
        self.definitions.add(plate.take(np.flatnonzero(~self.memory.known[plate.cells])))

    def _observe(self, instances: Instances) -> None:
        call = instances.statement.value
        assert isinstance(call, Call)
        if call.function in ("dsum", "sum"):
            self.sums.append(observables.observed_sums(instances, self._lowering(instances)))
        else:
            self.constraints.append(
                observables.interval_factor(instances, self._lowering(instances))
            )

    @cached_property
    def dependence_with_data(self) -> Dependence[Definition | Nodes | Factor]:
        """With the observations and constraints too."""
        return Dependence([*self._evidence, *self.dependence.plates], self.memory)

    def _find_roles(self) -> Dependence[Definition | Nodes | Factor]:
        """Order the unknowns, and mark the nodes that have an observed descendant.

        Nothing depends on an observation, so their rows, which may be millions, are left out.
        """
        memory, unobserved = self.memory, [nodes for nodes in self.nodes if not nodes.observed]
        self._evidence: list[Nodes | Factor] = [nodes for nodes in self.nodes if nodes.observed]
        self._evidence += self.constraints
        self._evidence += [Factor(one.nodes, one.sum(), one.span) for one in self.sums]
        informed = memory.mask(*(nodes.leaders[nodes.influential] for nodes in unobserved))
        unknown, is_read = ~memory.known, memory.mask()
        for evidence in self._evidence:
            with located(evidence.span):
                for expr in evidence.parents if isinstance(evidence, Nodes) else [evidence.expr]:
                    check_links(expr, unknown)
                    mark_reads(expr, is_read)
        informed |= is_read & unknown
        plates: list[Definition | Nodes | Factor] = [*unobserved, *self.definitions.plates]
        dependence = Dependence(plates, memory)
        _ = dependence.order  # a cycle is an error
        for plate, rows in dependence.by_plate(dependence.making(np.flatnonzero(informed))):
            if isinstance(plate, Nodes):
                plate.influential[rows] = True
        del dependence.parents  # it is large, seldom needed again, and computed on demand
        return dependence

    def _condition(self) -> None:
        """Work the observed sums and the tests against constants into the unknowns."""
        memory = self.memory
        sums = [*self.sums, *(s for nodes in self.nodes for s in self._random_total(nodes))]
        if sums:
            self.is_node = memory.mask(np.flatnonzero(self.is_node))
            self.determined, tests = observables.eliminate(sums, memory, self.is_node)
            self.constraints += tests
        for plate in self.determined:
            memory.lower[plate.cells], memory.upper[plate.cells] = -np.inf, np.inf
            memory.continuous[plate.cells] = False
        is_free = memory.mask(np.flatnonzero(self.is_node)) & ~memory.known
        is_free &= ~memory.mask(*(plate.cells for plate in self.determined)) & (memory.block < 0)
        observed = [nodes.factor() for nodes in self.nodes if nodes.observed]
        for factor in (*self.constraints, *observed):
            row = first_impossible(factor, memory) if factor in self.constraints else None
            row = narrow(factor, is_free, memory) if row is None else row
            if row is not None:
                self._errors.append(self.impossible(int(factor.nodes[row]), factor.span))
        for plate in self.determined:
            self.definitions.add(Stored(plate.cells, plate.expr, plate.span, inlinable=False))
        if self.determined:
            observables.check_solved(self.definitions)
        counts = [
            plate.take(np.flatnonzero(memory.whole[plate.cells])) for plate in self.determined
        ]
        self.resolver.catch_up()
        for plate in (plate for plate in counts if plate.size):
            for piece in self.resolver.stored(plate):
                checks.check_solved_count(piece, memory)

    def _random_total(self, nodes: Nodes) -> Iterator[observables.Sums]:
        if not nodes.observed and nodes.law.has("total") and nodes.influential.any():
            total, rows = nodes.law.clause("total"), np.flatnonzero(nodes.influential)
            if not total.is_constant:
                totals = nodes.factor(total).take(rows)
                yield observables.Sums(
                    nodes.cells.take(rows), totals.expr, totals.nodes, nodes.span
                )

    def impossible(self, cell: int, span: Span, state: np.ndarray | None = None) -> ModelError:
        """Why the node with this cell has no density: in a given state, or in any."""
        for nodes in self.nodes if state is not None else ():
            if nodes.span is span and (rows := np.flatnonzero(nodes.leaders == cell)).size:
                return Diagnosis(
                    nodes, int(rows[0]), self.computed, state, self.resolver.whole
                ).impossible()
        name, value = self.memory.name(cell), numbers_text(self.memory.values[cell : cell + 1])
        instance = instance_with(cell, self.stochastic)
        if instance and any(plate.statement.span is span for plate in self.rolled):
            span = instance.statement.span
        if not (instance and self.memory.known[cell]):
            return ModelError(f"{name} cannot lie within its bounds", span)
        message = f"{name} is {value}, which no value of its parents can explain"
        call, scope = instance.statement.value, instance.scope
        sources = origin(children(call), Lowering(scope, self.library), self.computed)
        advice = "compare it with the data and the ranges of the priors"
        if isinstance(call, Call) and call.function == "dinterval":
            advice = "dinterval(t, c) counts the cut points below t: 0 means t <= c, 1 means t > c"
        return ModelError(message, span, "; ".join(filter(None, (sources, advice))))

    def deviance(self, span: Span) -> Variable:
        """Define the variable: -2 times the log density of the observed nodes."""
        totals = []
        for nodes in self.nodes:
            for part in (
                self.resolver.factor(nodes.factor().take(np.flatnonzero(nodes.with_data)))
                if nodes.with_data.any()
                else ()
            ):
                total = loop("+", np.zeros(1, np.int64), np.array([part.size]), part.expr)
                totals.append(self.definitions.store(total, 1, nodes.span))
        cells = Ragged(np.array([sum(map(len, totals))]), join(totals))
        total = (
            loop("+", starts_of(cells.counts), cells.counts, Cell(cells.items))
            if totals
            else Data(0)
        )
        variable = self.memory.add_variable("deviance", ())
        self.definitions.add(Stored(variable.cells, op("*", -2, total), span))
        self.resolver.catch_up()
        return variable

    def variables_with(self, holds: Callable[[Nodes], object]) -> list[str]:
        """The variables of the plates of nodes for which this holds, in the model's order."""
        return [*{name: 0 for nodes in filter(holds, self.nodes) for name in nodes.variables}]

    def describe(self) -> str:
        memory = self.memory
        observed = join([nodes.cells.items for nodes in self.nodes if nodes.observed])
        unknown = [
            (n.cells.items, n.influential[n.cells.owners]) for n in self.nodes if not n.observed
        ]
        groups = {
            "observed": observed,
            "unknown": join(
                [cells[informed & ~memory.known[cells]] for cells, informed in unknown]
            ),
            "predicted": join(
                [cells[~informed & ~memory.known[cells]] for cells, informed in unknown]
            ),
        }
        lines = ["The model is valid with these data."]
        lines += [
            f"{role:>10}: {memory.describe(c)} ({len(c):,} in all)"
            for role, c in groups.items()
            if c.size
        ]
        return "\n".join([*lines, *self.notes])
