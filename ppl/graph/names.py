"""Checks that need no sizes: every function, distribution and variable that is named exists."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ppl.errors import ModelError, PplError, Span, did_you_mean
from ppl.expr.nodes import RANDOM
from ppl.expr.primitives import PRIMITIVES
from ppl.graph import habits
from ppl.graph.arrays import ARRAY_FUNCTIONS
from ppl.graph.law import FORMS, form_of
from ppl.kernels.procedures import PROCEDURES
from ppl.syntax import Library, children, names, signature
from ppl.syntax.library import is_standard
from ppl.syntax.tree import Call, Distribution, Function, Name, Node, Program, Statement
from ppl.syntax.walk import postorder

#: Functions that may stand after `~`. Observed, they condition their arguments.
OBSERVABLE = ("dinterval", "dround", "dsum", "sum")
MOST_EXPANDED = 200_000  # operations in one call, with every definition written out
MOST_NESTED_DEFINITIONS = 15


def left_indices(statement: Statement) -> tuple[Node, ...]:
    return children(statement.target)[1:]


def right_side(statement: Statement) -> tuple[Node, ...]:
    """The value, or a distribution's arguments and bounds."""
    if statement.stochastic:
        return *children(statement.value), *statement.ends
    return (statement.value,)


def expressions(statement: Statement) -> tuple[Node, ...]:
    """What a statement reads, apart from the ranges of its loops."""
    return *left_indices(statement), *right_side(statement)


def names_used(program: Program) -> set[str]:
    """The variables that a program defines or reads, in their declared sizes too."""
    statements = (*program.data, *program.model)
    used = {use.name for statement in statements for use in variables_read(statement)}
    used |= {statement.name for statement in statements}
    sizes = [size for d in program.declarations if d.name in used for size in d.sizes]
    return used.union(*map(names, sizes))


def variables_read(statement: Statement) -> Iterator[Name]:
    """Each use of a name that is not a loop's counter."""
    counters: set[str] = set()
    for loop in statement.loops:
        yield from _free(loop.values, counters)
        counters.add(loop.counter)
    for node in expressions(statement):
        yield from _free(node, counters)


def _free(node: Node, counters: set[str]) -> Iterator[Name]:
    return (n for n in postorder(node) if isinstance(n, Name) and n.name not in counters)


def unknown_variables(statements: Sequence[Statement], given: Collection[str]) -> list[PplError]:
    known = {*given, *(statement.name for statement in statements)}
    counters = {loop.counter for statement in statements for loop in statement.loops}
    first_uses = {n.name: n for s in reversed(statements) for n in reversed([*variables_read(s)])}
    missing = sorted(
        (n for n in first_uses.values() if n.name not in known), key=lambda n: n.span.start
    )
    errors: list[PplError] = []
    for use in missing[:10]:
        hint = did_you_mean(use.name, known) or f"add {use.name} to the data, or define it"
        hint = habits.VARIABLES.get(use.name, hint)
        if use.name in counters:
            hint = f"{use.name} counts a loop, but this place is outside that loop"
        message = f"{use.name} is not in the data, and the model does not define it"
        errors.append(ModelError(message, use.span, hint))
    for statement in statements:
        if any(loop.counter == statement.name for loop in statement.loops):
            message = f"{statement.name} counts a loop, so it cannot be defined inside it"
            errors.append(ModelError(message, statement.target.span, "rename one of the two"))
    return errors


def distribution_of(statement: Statement, library: Library) -> Distribution | None:
    """The distribution after a checked `~`, or None for an observable function."""
    call = statement.value
    assert isinstance(call, Call)
    options = library.distributions(call.function)
    return next((d for d in options if len(d.parameters) == len(call.args)), None)


def _wrong_count(call: Call, counts: Sequence[int], hint: str) -> ModelError:
    takes = " or ".join(map(str, sorted(counts)))
    noun = "argument" if takes == "1" else "arguments"
    message = f"{call.function} takes {takes} {noun}, not {len(call.args)}"
    return ModelError(message, call.span, hint)


def _wrong_call(call: Call, counts: Sequence[int], hint: str = "") -> ModelError:
    hints = filter(None, (hint, habits.FUNCTIONS.get(call.function)))
    return _wrong_count(call, counts, "; ".join(hints))


@dataclass(frozen=True)
class _Expansion:
    size: int = 1
    random: Span | None = None  # where it first draws a random number


#: The standard definitions that have been checked. No model can change what they mean.
_STANDARD: dict[Function | Distribution, _Expansion] = {}


class CallChecker:
    """Checks calls, and the definitions that they lead to."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._done: dict[Function | Distribution, _Expansion] = {}
        self._open: list[Function | Distribution] = []

    def errors_in(self, statements: Sequence[Statement]) -> list[PplError]:
        errors: list[PplError] = []
        for statement in statements:
            try:
                if statement.stochastic:
                    self._check_tilde(statement)
                for node in (*(loop.values for loop in statement.loops), *expressions(statement)):
                    self.check_fixed(node)
            except ModelError as error:
                errors.append(error)
                self._open.clear()
        return errors

    def check_fixed(self, node: Node) -> int:
        """Check an expression that may draw no random number, and return its size."""
        expansion = self._expression(node)
        if expansion.random:
            message = "a random function can be used only in a distribution's draw clause"
            raise ModelError(message, expansion.random, "define a node with ~ instead")
        return expansion.size

    def _check_tilde(self, statement: Statement) -> None:
        call = statement.value
        assert isinstance(call, Call)
        options = self.library.distributions(call.function)
        if distribution := distribution_of(statement, self.library):
            self._definition(distribution, call.span)
        elif options:
            hint = f"it is written {' or '.join(map(signature, options))}"
            raise _wrong_count(call, [len(d.parameters) for d in options], hint)
        elif call.function in OBSERVABLE and not self.library.hides(call):
            self._call(call)
        else:
            message = f"there is no distribution named {call.function}"
            raise ModelError(message, call.span, self._other_distribution(call.function))
        is_pick = call.function == "dpick"  # real-valued, but with mass on single points
        if statement.bounds and (is_pick or not distribution or "like" in distribution.clauses):
            message = f"{statement.bounds.kind}(,) cannot bound {call.function}"
            hint = "it has only two values" if is_pick else "only scalar distributions take bounds"
            raise ModelError(message, statement.bounds.span, hint)

    def _other_distribution(self, name: str) -> str:
        known = [*self.library.distribution_names(), *OBSERVABLE]
        if name in habits.DISTRIBUTIONS:
            return habits.DISTRIBUTIONS[name]
        similar = f"did you mean d{name}?" if f"d{name}" in known else ""
        if name in self._function_names():
            return f"{name} is a function: write <- in place of ~{similar and f', or {similar}'}"
        own = f"to define it, write distribution {name}(...) {{ ... }} above the model"
        return similar or did_you_mean(name, known) or own

    def _expression(self, root: Node) -> _Expansion:
        calls = [self._call(node) for node in postorder(root) if isinstance(node, Call)]
        size = 1 + sum(call.size for call in calls)
        if size > MOST_EXPANDED:
            message = f"written out, this has over {MOST_EXPANDED:,} operations, which is the limit"
            raise ModelError(message, root.span, "give parts of it names of their own")
        return _Expansion(size, next((call.random for call in calls if call.random), None))

    def _definition(self, definition: Function | Distribution, use: Span) -> _Expansion:
        if definition in self._open or len(self._open) > MOST_NESTED_DEFINITIONS:
            path = " calls ".join(d.name for d in (*self._open, definition))
            hint = (
                f"definitions cannot call themselves, nor nest over {MOST_NESTED_DEFINITIONS} deep"
            )
            raise ModelError(f"this never ends: {path}", use, hint)
        done = _STANDARD if is_standard(definition) else self._done
        if definition not in done:
            self._open.append(definition)
            if isinstance(definition, Function):
                done[definition] = self._expression(definition.body)
            else:
                clauses = dict(definition.clauses)
                self._expression(clauses.pop("draw", definition.lower))
                parts = (
                    *definition.requires,
                    definition.lower,
                    definition.upper,
                    *clauses.values(),
                )
                done[definition] = _Expansion(sum(map(self.check_fixed, parts)))
            self._open.pop()
        return done[definition]

    def _call(self, call: Call) -> _Expansion:
        name, count, library = call.function, len(call.args), self.library.seen_from(call)
        functions = library.functions(name)
        for function in functions:
            if len(function.parameters) == count:
                expansion = self._definition(function, call.span)
                return _Expansion(expansion.size, expansion.random and call.span)
        primitive = PRIMITIVES.get(name)
        if name in ARRAY_FUNCTIONS or (primitive and primitive.public):
            arity = ARRAY_FUNCTIONS[name][1] if name in ARRAY_FUNCTIONS else PRIMITIVES[name].arity
            if count != arity and (arity is not None or not count):
                raise _wrong_call(call, [arity or 1])
            draws = (
                PROCEDURES[name].random
                if name in PROCEDURES
                else primitive and primitive.flags & RANDOM
            )
            return _Expansion(1, call.span if draws else None)
        if functions:
            hint = f"it is written {' or '.join(map(signature, functions))}"
            raise _wrong_call(call, [len(f.parameters) for f in functions], hint)
        return self._form(call, library)

    def _form(self, call: Call, library: Library) -> _Expansion:
        name, count = call.function, len(call.args)
        form, distributions = form_of(name, library)
        if not distributions:
            forms = [p + d[1:] for d in library.distribution_names() for p in FORMS]
            hint = did_you_mean(name, self._function_names()) or did_you_mean(name, forms)
            hint = habits.FUNCTIONS.get(name, hint) or f"if {name} is an array, write {name}[...]"
            raise ModelError(f"there is no function named {name}", call.span, hint)
        for distribution in distributions:
            if len(distribution.parameters) == count - 1:
                return self._definition(distribution, call.span)
        hint = f"it takes a value, then the parameters of {signature(distributions[0])}"
        if form is FORMS["d"] and any(len(d.parameters) == count for d in distributions):
            hint = "to give a node this distribution, write ~ in place of <-"
        raise _wrong_call(call, [len(d.parameters) + 1 for d in distributions], hint)

    def _function_names(self) -> list[str]:
        primitives = (name for name, primitive in PRIMITIVES.items() if primitive.public)
        return [*self.library.function_names(), *ARRAY_FUNCTIONS, *primitives]
