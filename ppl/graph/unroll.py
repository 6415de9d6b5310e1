"""Finds the size of each variable, the instances of each statement, and every constant.

Each of the three may need the others, so they are tried in rounds until nothing more is learnt.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from ppl.data import Datum
from ppl.errors import ModelError, PplError, Span, raise_together
from ppl.expr.nodes import Constant, column, values_of
from ppl.expr.ragged import NO_ROWS, Ragged
from ppl.expr.sets import distinct
from ppl.graph.arrays import NotConstant
from ppl.graph.definitions import Definitions
from ppl.graph.dependence import Dependence, needs_first
from ppl.graph.faults import located
from ppl.graph.folding import fold
from ppl.graph.indexing import select_cells
from ppl.graph.instances import Instances
from ppl.graph.lower import SHAPE_FUNCTIONS, Lowering, NoShapeYet, check_defined
from ppl.graph.memory import Memory
from ppl.graph.names import distribution_of, variables_read
from ppl.graph.overlaps import overlaps
from ppl.graph.plates import Stored
from ppl.graph.scope import Scope
from ppl.graph.shapes import declare, inferred_shape
from ppl.graph.statements import bounds_of, fitted, law_of
from ppl.graph.value import Value, cells_of
from ppl.graph.waiting import Waiting, not_constant_error, waits
from ppl.syntax import Library, children
from ppl.syntax.tree import Call, Declaration, Index, Loop, Name, Node, Statement
from ppl.syntax.walk import names as names_in


class Unroller:
    """Unrolls one block. With `draws`, each `~` is one forward draw, as in a data block."""

    def __init__(
        self,
        statements: Sequence[Statement],
        declarations: Sequence[Declaration],
        data: Mapping[str, Datum],
        library: Library,
        rng: np.random.Generator,
        draws: bool = False,
    ) -> None:
        self.memory = Memory()
        self.instances: dict[Statement, Instances] = {}
        self._library, self._data, self._rng, self._draws = library, data, rng, draws
        self._statements = statements
        self._declared = {d.name: d for d in declarations if d.sizes}
        self._defining: dict[str, list[Statement]] = {}
        for statement in statements:
            self._defining.setdefault(statement.name, []).append(statement)
        self._scratch = Definitions(self.memory)  # hidden plates, which serve folding only
        self._loops: dict[Loop, Scope] = {}
        self._folded: set[Statement] = set()
        self._errors: list[PplError] = []
        self._failed: set[object] = set()
        self._waiting: dict[object, tuple[Span, NoShapeYet | NotConstant]] = {}

    def run(self) -> None:
        uses = {s: [use.name for use in variables_read(s)] for s in self._statements}
        names = needs_first(self._defining, lambda name: self._needs(name, uses))
        self._add_data()
        foldable = self._foldable()
        while self._round(names, foldable) or self._assume_scalar():
            pass
        raise_together(self._errors or list(self._stalled()))
        for name, statements in self._defining.items():
            definers = [self.instances[statement] for statement in statements]
            self._errors += overlaps(definers, self._data.get(name), self.memory)
        raise_together(self._errors)

    def check_complete(self) -> None:
        """Every cell of a data block must have been computed. NaN would pass for missing."""
        definitions, check = Definitions(self.memory), partial(check_defined, self.memory)
        for statement, instances in self.instances.items():
            if not self.memory.known[instances.cells.items].all():
                lowering = Lowering(
                    instances.scope.at(statement.span, definitions), self._library, check
                )
                expr = fitted(self._right_side(statement, lowering), statement, lowering).flat()
                definitions.add(Stored(instances.cells.items, expr, statement.span))
        _ = Dependence(definitions.plates, self.memory).order  # with no hole, a cycle is to blame
        for statement, instances in self.instances.items():
            cells = instances.cells.items
            if (undefined := np.isnan(self.memory.values[cells])).any():
                message = f"{self.memory.name(int(cells[undefined.argmax()]))} is not a number"
                hint = (
                    "look for an invalid parameter, 0 / 0, or the log or root of a negative number"
                )
                raise ModelError(message, statement.span, hint)

    def _needs(self, name: str, uses: dict[Statement, list[str]]) -> Iterator[str]:
        for size in self._declared[name].sizes if name in self._declared else ():
            yield from sorted(names_in(size))
        for statement in self._defining.get(name, ()):
            yield from uses[statement]

    def _add_data(self) -> None:
        for name, datum in self._data.items():
            base, values = (
                self.memory.add_variable(name, datum.values.shape).base,
                datum.values.ravel(),
            )
            if (missing := np.isnan(values)).any():
                self.memory.fix(base + np.flatnonzero(~missing), values[~missing])
            else:
                self.memory.fix(slice(base, base + len(values)), values)

    def _foldable(self) -> set[Statement]:
        """The statements of which some instance might be constant."""
        computed = [s for s in self._statements if self._draws or not s.stochastic]
        missing = {
            s: {*_names_read(s.value)} - {loop.counter for loop in s.loops} for s in computed
        }
        readers: dict[str, list[Statement]] = {}
        for statement, names in missing.items():
            for name in names:
                readers.setdefault(name, []).append(statement)
        pending = [*self._data, *(s.name for s, names in missing.items() if not names)]
        while pending:
            name = pending.pop()
            for statement in readers.pop(name, ()):
                missing[statement].discard(name)
                pending += [] if missing[statement] else [statement.name]
        return {statement for statement, names in missing.items() if not names}

    def _round(self, names: list[str], foldable: set[Statement]) -> bool:
        before = len(self.memory.variables), len(self.instances), len(self._folded)
        self._waiting.clear()
        self._scratch = Definitions(self.memory)
        for name in names:
            self._attempt(name, partial(self._size, name))
            for statement in self._defining.get(name, ()):
                if statement not in self.instances and name in self.memory.variables:
                    self._attempt(statement, partial(self._place, statement))
                if (
                    statement in self.instances
                    and statement in foldable
                    and statement not in self._folded
                ):
                    self._attempt(statement, partial(self._fold, statement))
        gained = bool(self._scratch.plates) and fold(self._scratch.plates, self.memory, self._rng)
        return gained or before != (
            len(self.memory.variables),
            len(self.instances),
            len(self._folded),
        )

    def _attempt(self, task: str | Statement, step: Callable[[], None]) -> None:
        if task in self._failed:
            return
        try:
            step()
        except Waiting as waiting:
            self._waiting[task] = waiting.span, waiting.reason
        except ModelError as error:
            self._errors.append(error)
            self._failed.add(task)

    def _lowering(self, statement: Statement) -> Lowering:
        scope = Scope(self._scratch, statement.span, 1, {})
        for loop in statement.loops:
            if loop not in self._loops:
                with waits(loop.values.span):
                    self._loops[loop] = self._enter(loop, scope.at(loop.span, self._scratch))
            scope = self._loops[loop]
        return Lowering(scope.at(statement.span, self._scratch), self._library)

    def _enter(self, loop: Loop, outer: Scope) -> Scope:
        if not outer.size:
            return outer
        value = Lowering(outer, self._library)(loop.values).regroup(outer.each)
        if not value.is_constant:
            raise NotConstant("the range of a loop", value)
        owner, position = cells_of(value.sizes)
        values = value.numbers()[value.start[owner] + position]
        if (np.abs(values) < 2.0**53).all() and (values == np.floor(values)).all():
            values = values.astype(np.int64)
        counters = {name: column[owner] for name, column in outer.counters.items()}
        return Scope(self._scratch, loop.span, len(owner), counters | {loop.counter: values})

    def _size(self, name: str) -> None:
        declaration = self._declared.get(name)
        if declaration and (name not in self.memory.variables or name in self._data):
            with waits(declaration.span):
                scope = Scope(self._scratch, declaration.span, 1, {})
                declare(declaration, Lowering(scope, self._library))
        elif name not in self.memory.variables and name in self._defining:
            shape = inferred_shape(self._defining[name], self._lowering)
            with located(self._defining[name][0].span):
                self.memory.add_variable(name, shape)
        elif name not in self.memory.variables:
            self.memory.add_variable(name, ())

    def _place(self, statement: Statement) -> None:
        lowering, target = self._lowering(statement), statement.target
        scope, cells = lowering.scope, Ragged(NO_ROWS, NO_ROWS)
        if scope.size:
            with waits(target.span):
                indices = lowering.indices(target) if isinstance(target, Index) else None
                for index in indices or ():
                    if index is not None and not index.is_constant:
                        raise NotConstant("an index on the left", index)
                selection = select_cells(scope, lowering.variable(statement.name), indices)
                cells = selection.by_instance()
        self.instances[statement] = Instances(statement, scope, cells)
        self.memory.defined[cells.items] = True

    def _fold(self, statement: Statement) -> None:
        instances, memory = self.instances[statement], self.memory
        cells = instances.cells
        pending = distinct(cells.owners[~memory.known[cells.items]])
        if not pending.size:
            self._folded.add(statement)
            return
        instances = instances.take(pending)
        lowering = Lowering(instances.scope.at(statement.span, self._scratch), self._library)
        with waits(statement.span):
            expr = fitted(self._right_side(statement, lowering), statement, lowering).flat()
        targets = instances.cells.items
        if isinstance(expr, Constant):
            memory.fix(targets, column(values_of(expr), len(targets)))
            self._folded.add(statement)
        else:
            self._scratch.add(Stored(targets, expr, statement.span))

    def _right_side(self, statement: Statement, lowering: Lowering) -> Value:
        if not (statement.stochastic and distribution_of(statement, self._library)):
            return lowering(statement.value)
        law = law_of(statement, lowering)
        if law.has("improper") or not law.can_draw:
            message = f"a data block cannot draw from {law.distribution.name}"
            raise ModelError(message, statement.span, "use a proper distribution that has a draw")
        return law.draw(*bounds_of(statement, lowering))

    def _assume_scalar(self) -> bool:
        """Break a cycle of unsized variables, so that it is reported as the cycle that it is."""
        for name, (_, reason) in self._waiting.items():
            if isinstance(name, str) and isinstance(reason, NoShapeYet) and not self._errors:
                seen = {name}
                while isinstance(reason, NoShapeYet) and reason.name not in seen:
                    seen.add(reason.name)
                    reason = self._waiting.get(reason.name, (None, None))[1]  # type: ignore[assignment]
                bare = all(isinstance(s.target, Name) for s in self._defining.get(name, ()))
                if isinstance(reason, NoShapeYet) and bare and name not in self._declared:
                    self.memory.add_variable(name, ())
                    return True
        return False

    def _stalled(self) -> Iterator[ModelError]:
        waiting = list(self._waiting.values())
        stuck = [(span, reason) for span, reason in waiting if isinstance(reason, NotConstant)]
        for span, reason in stuck:
            yield not_constant_error(reason, span, self._scratch)
        for span, unsized in waiting[:1] if not stuck else ():
            assert isinstance(unsized, NoShapeYet)
            hint = f"write out its indices on the left, or declare it: var {unsized.name}[n]"
            yield ModelError(f"the size of {unsized.name} cannot be found", span, hint)


def _names_read(node: Node) -> Iterator[str]:
    """The names whose values an expression needs."""
    pending = [node]
    while pending:
        match node := pending.pop():
            case Name(name):
                yield name
            case Call(function, _) if function in SHAPE_FUNCTIONS:
                pass
            case _:
                pending += children(node)
