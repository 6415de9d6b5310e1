"""From syntax to values: names are looked up, and calls of definitions are expanded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.errors import ModelError, Span
from ppl.expr.nodes import ONE, RANDOM, Data, Num
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.sets import distinct
from ppl.graph.arrays import ARRAY_FUNCTIONS
from ppl.graph.faults import ShapeError, located
from ppl.graph.indexing import Indices, index_value, index_variable
from ppl.graph.law import Law, form_of
from ppl.graph.memory import Memory, Variable
from ppl.graph.scope import Scope
from ppl.graph.value import Value, cellwise, draw, uniform
from ppl.syntax import Library
from ppl.syntax.tree import Call, Distribution, Index, Name, Node, Number

SHAPE_FUNCTIONS = ("length", "dim")  # they read no cell of their argument


@dataclass(frozen=True)
class Varying(Name):
    """In a rolled statement, a variable shaped like `name` that begins where a counter says."""

    counter: str


class NoShapeYet(Exception):
    """A variable whose size is still to be found."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


def check_defined(memory: Memory, cells: np.ndarray, span: Span) -> None:
    """Holes are legal until they are read."""
    holes = ~(memory.known[cells] | memory.defined[cells])
    if holes.any():
        name, others = memory.name(int(cells[holes.argmax()])), len(distinct(cells[holes])) - 1
        more = f" (and {others:,} more)" if others else ""
        message = f"{name}{more} is missing from the data, and the model does not define it"
        hint = "supply it, leave out what reads it, or give it a distribution so that it is sampled"
        raise ModelError(message, span, hint)


class Lowering:
    """Lowers the expressions of one statement. `check` sees the cells that each reference reads."""

    def __init__(
        self,
        scope: Scope,
        library: Library,
        check: Callable[[np.ndarray, Span], None] | None = None,
    ) -> None:
        self.scope, self.library, self.check = scope, library, check
        self._references: dict[Node, Value] = {}

    def __call__(self, node: Node) -> Value:
        if isinstance(node, Number):
            return uniform(self.scope, Data(node.value))
        if node not in self._references:
            with located(node.span):
                self._references[node] = self._lower(node)
        return self._references[node]

    def _lower(self, node: Name | Index | Call) -> Value:
        scope = self.scope
        match node:
            case Name(name) if name in scope.counters:
                grouping = scope.by_counter(name)
                return Value(scope, grouping, Data(scope.counters[name][grouping.first]))
            case Name():
                return self._read(node, None, node.span)
            case Index(Name(name), _) if name in scope.counters:
                hint = f"if you mean an array named {name}, give the loop another counter"
                raise ShapeError(f"{name} counts a loop, so it cannot be indexed", hint)
            case Index(Name() as base, _):
                return self._read(base, self.indices(node), node.span)
            case Index(base, _):
                return index_value(self(base), self.indices(node))
            case Call(function, args) if function in SHAPE_FUNCTIONS and self.library.hides(node):
                return self.call(function, [*map(self, args)])
            case Call("dim", (Name(name),)) if name not in scope.counters:
                shape = self.variable(name).shape or (1,)
                return uniform(scope, ONE).array(Data(np.array(shape)), np.array([len(shape)]))
            case Call(function, args) if function in SHAPE_FUNCTIONS:
                return self.call(function, [*map(Lowering(scope, self.library), args)])
            case Call("+" | "-" | "/" as operator, args):
                return self.call(operator, [*map(self._operand, args)])
        assert isinstance(node, Call)
        return self.call(node.function, [*map(self, node.args)])

    def _operand(self, node: Node) -> Value:
        """The 1 of `1 - p` or `1 / s` is structure, which the algebra needs to see."""
        is_one = isinstance(node, Number) and node.value == 1
        return uniform(self.scope, ONE) if is_one else self(node)

    def indices(self, node: Index) -> Indices:
        return [self(index) if index else None for index in node.indices]

    def variable(self, name: str) -> Variable:
        if name not in self.scope.memory.variables:
            raise NoShapeYet(name)
        return self.scope.memory.variables[name]

    def _read(self, name: Name, indices: Indices | None, span: Span) -> Value:
        def check(cells: np.ndarray) -> None:
            if self.check:
                self.check(cells, span)

        base = self(Name(name.counter, span)) if isinstance(name, Varying) else None
        return index_variable(self.scope, self.variable(name.name), indices, check, base)

    def call(self, name: str, args: Sequence[Value]) -> Value:
        """Apply a function whose name and number of arguments have been checked."""
        for function in self.library.functions(name):
            if len(function.parameters) == len(args):
                names = (parameter.name for parameter in function.parameters)
                return self.expand(function.body, dict(zip(names, args, strict=True)))
        if name in ARRAY_FUNCTIONS:
            return ARRAY_FUNCTIONS[name][0](*args)
        if name in PRIMITIVES:
            is_random = PRIMITIVES[name].flags & RANDOM
            return draw(self.scope, name, *args) if is_random else cellwise(name, *args)
        form, distributions = form_of(name, self.library)
        (distribution,) = (d for d in distributions if len(d.parameters) == len(args) - 1)
        return form(self.law(distribution, args[1:]), args[0])

    def law(self, distribution: Distribution, args: Sequence[Value]) -> Law:
        return Law(distribution, list(args), self.scope, self.expand)

    def expand(self, body: Node, bound: dict[str, Value]) -> Value:
        """Lower part of a definition, in which only its parameters have names."""
        done: dict[Node, Value] = {}
        inner = Lowering(self.scope, self.library.seen_from(body))

        def visit(node: Node) -> Value:
            if isinstance(node, Number):
                return uniform(self.scope, Num(node.value))
            if isinstance(node, Name):
                return bound[node.name]
            if node not in done:
                if isinstance(node, Index):
                    indices = [visit(index) if index else None for index in node.indices]
                    done[node] = index_value(visit(node.base), indices)
                else:
                    done[node] = inner.call(node.function, [*map(visit, node.args)])
            return done[node]

        return visit(body)
