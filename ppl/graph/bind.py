"""From a parsed model and its data to a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ppl.data import Dataset, Datum
from ppl.errors import DataError, ModelError, PplError, out_of_memory, raise_together
from ppl.graph import labels
from ppl.graph.graph import Graph
from ppl.graph.names import CallChecker, names_used, unknown_variables
from ppl.graph.rolling import roll
from ppl.graph.unroll import Unroller
from ppl.syntax import Library, colon_difference, names
from ppl.syntax.tree import Call, Declaration, Index, Name, Program, Statement


def bind(programs: Sequence[Program], data: Dataset, seed: int, rolled: bool = False) -> Graph:
    """Bind whichever reading of the colon is valid. `seed` serves the draws of a data block.

    `rolled` lets a plate hold many statements, and so the cells of many variables.
    """
    attempt = partial(_bind, given=data, seed=seed, rolled=rolled)
    try:
        return attempt(programs[0]) if len(programs) == 1 else _either(programs, attempt)
    except MemoryError:
        raise out_of_memory() from None


def _either(programs: Sequence[Program], attempt: Callable[[Program], Graph]) -> Graph:
    graphs: list[Graph | PplError] = []
    for program in programs:
        try:
            graphs.append(attempt(program))
        except PplError as error:
            graphs.append(error)
    span, as_jags, as_winbugs = colon_difference(*programs)
    match graphs:
        case Graph(), Graph():
            message = (
                f"JAGS reads this as {as_jags} and WinBUGS as {as_winbugs}, and both are valid here"
            )
            raise ModelError(message, span, "add parentheses to say which you mean")
        case Graph() as graph, _:
            return graph
        case _, Graph() as graph:
            graph.warnings.append(
                f"{span}: read as WinBUGS does, {as_winbugs}; parentheses would say so"
            )
            return graph
    assert isinstance(graphs[0], PplError)
    raise graphs[0]


def _bind(program: Program, given: Dataset, seed: int, rolled: bool) -> Graph:
    library, statements = Library(program.definitions), [*program.data, *program.model]
    used = names_used(program)
    declarations = [d for d in program.declarations if d.name in used]
    data = {
        name: datum for name, datum in given.items() if name in used and isinstance(datum, Datum)
    }
    unreadable = [e for name, e in given.items() if name in used and isinstance(e, DataError)]
    declared = [declaration.name for declaration in declarations if declaration.sizes]
    checker = CallChecker(library)
    raise_together(
        [
            *unreadable,
            *labels.misused_text(statements, data),
            *checker.errors_in(statements),
            *unknown_variables(program.data, [*given, *declared]),
            *unknown_variables(program.model, [*given, *declared, *(s.name for s in program.data)]),
            *_unknown_sizes(declarations, {*given, *(s.name for s in statements)}),
        ]
    )
    for size in (size for declaration in declarations for size in declaration.sizes):
        checker.check_fixed(size)
    rng = np.random.default_rng(seed)
    if program.data:
        data |= _run_data_block(program.data, declarations, data, library, rng)
    model = [
        part for statement in program.model for part in _without_pick(statement, data, library)
    ]
    graph = _graph(partial(Unroller, model, declarations, data, library, rng), library, rolled)
    graph.labels = labels.axis_labels(statements, data)
    graph.notes += labels.coding_notes(data)
    graph.warnings += labels.near_repeats(data)
    if unused := [name for name in given if name not in used]:
        shown = ", ".join(unused[:8]) + (
            f" and {len(unused) - 8:,} more" if len(unused) > 8 else ""
        )
        graph.notes.append(f"The model does not use these data: {shown}.")
        graph.warnings += _misspelt(unused, {s.name for s in model if s.stochastic} - {*data})
    return graph


def _graph(unroller: Callable[[], Unroller], library: Library, rolled: bool) -> Graph:
    unrolled = unroller()
    unrolled.run()
    written = [instances for instances in unrolled.instances.values() if instances.scope.size]
    plates = roll(written, unrolled.memory) if rolled else written
    try:
        return Graph(plates, unrolled.memory, library)
    except ModelError:
        if len(plates) == len(written):
            raise
    return _graph(unroller, library, rolled=False)  # each statement then reports its own mistake


def _misspelt(unused: Sequence[str], unobserved: set[str]) -> Iterator[str]:
    """Data that nearly name a node, which would otherwise silently keep its prior."""

    def plain(name: str) -> str:
        return name.lower().replace(".", "").replace("_", "")

    nodes = {plain(name): name for name in sorted(unobserved)}
    for name in unused:
        if node := nodes.get(plain(name)):
            yield (
                f"the data give {name}, which the model does not use, and none for {node}; "
                "if they are meant to be one, spell them alike"
            )


def _unknown_sizes(declarations: Sequence[Declaration], known: set[str]) -> Iterator[ModelError]:
    for declaration in declarations:
        for size in declaration.sizes:
            for name in sorted(names(size) - known):
                message = f"the size of {declaration.name} needs {name}, which is not in the data"
                yield ModelError(message, size.span)


def _run_data_block(
    statements: Sequence[Statement],
    declarations: Sequence[Declaration],
    data: Mapping[str, Datum],
    library: Library,
    rng: np.random.Generator,
) -> dict[str, Datum]:
    unrolled = Unroller(statements, declarations, data, library, rng, draws=True)
    unrolled.run()
    unrolled.check_complete()
    memory, results = unrolled.memory, {}
    for name in dict.fromkeys(statement.name for statement in statements):
        variable = memory.variables[name]
        results[name] = Datum(
            memory.values[variable.cells].reshape(variable.shape), "the data block"
        )
    return results


def _without_pick(
    statement: Statement, data: Mapping[str, Datum], library: Library
) -> list[Statement]:
    """An unknown x ~ dpick(p, a, b) has no density to move along, so a hidden coin picks it."""
    call, target = statement.value, statement.target
    if not (statement.stochastic and isinstance(call, Call) and call.function == "dpick"):
        return [statement]
    is_observed = statement.name in data and not np.isnan(data[statement.name].values).any()
    if is_observed or library.hides(call):
        return [statement]
    if statement.name in data:
        message = "an unobserved dpick node can have no data in its array"
        raise ModelError(message, statement.span, "give the unobserved nodes a name of their own")
    name = f"{statement.name} (first picked)"
    coin: Name | Index = Name(name, target.span)
    coin = Index(coin, target.indices, target.span) if isinstance(target, Index) else coin
    toss = Call("dbern", call.args[:1], call.span)
    choice = Call("ifelse", (coin, *call.args[1:]), call.span)
    for part in filter(library.hides, (toss, choice)):
        message = f"an unobserved dpick node needs the standard {part.function}"
        raise ModelError(message, call.span, f"give your own {part.function} another name")
    return [
        replace(statement, name=name, target=coin, value=toss),
        replace(statement, stochastic=False, value=choice),
    ]
