"""Prediction by composition: each saved state, and then the outcomes drawn given that state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.analysis.replay import generator, given_states, replayed
from ppl.analysis.standardised import as_fitted
from ppl.analysis.unobserve import bind_blanked, blanked, check_names, past_data_block, random_cells
from ppl.data import Dataset, Datum
from ppl.errors import DataError, ModelError
from ppl.expr.ragged import join
from ppl.expr.sets import difference
from ppl.graph import Graph
from ppl.graph.names import expressions
from ppl.results.draws import Draws
from ppl.run.monitors import Monitors, layout_of
from ppl.run.problem import Problem
from ppl.syntax.tree import Index, Name, Node, Statement
from ppl.syntax.walk import postorder


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Draws):
    group = "posterior_predictive"


def predict(
    problem: Problem,
    states: Draws,
    new: Dataset,
    monitor: Sequence[Name | Index] | None,
    redraw: Sequence[str],
    keep: Sequence[str],
    seed: int,
) -> Prediction:
    old, programs, data = problem.bind(), list(problem.model.programs), problem.data
    check_names("redraw", redraw, random_cells(old))
    check_names("keep", keep, random_cells(old))
    if not new:
        programs, data = past_data_block(old, programs, data)
    used = replace(problem, data=new).trimmed().data
    if new and not used:
        raise DataError(f"the model reads none of the new data: {', '.join(new)}")
    new = {name: _recoded(datum, data.get(name)) for name, datum in used.items()}
    outcomes = [name for name in random_cells(old) if name in data and name not in keep]
    lengths = _new_lengths(problem.values, new)
    blanks = blanked(old, data, (name for name in outcomes if name not in new))
    blanks = {name: _resized(datum, lengths) for name, datum in blanks.items()}
    covariates = {name: datum for name, datum in data.items() if name not in outcomes}
    programs, fitted, held = as_fitted(programs, covariates, new)
    graph = bind_blanked(programs, {**data, **new, **fitted}, blanks, problem.seed)

    replaced = {n for n, d in new.items() if n not in outcomes and not _extends(d, data.get(n))}
    anew = {*outcomes, *redraw, *_of_each_row(graph, programs[0].model, replaced)} - {*keep}
    cells, values = _carried_over(old, graph, states, anew)
    memory = graph.memory
    if monitor is None:
        layout = layout_of(graph, join([memory.variables[name].cells for name in outcomes]))
        if not layout.width:
            hint = "name what to predict with --monitor, or leave the outcomes out of the new data"
            raise ModelError("no observed variable is left to be drawn", hint=hint)
    else:
        layout = Monitors(graph, monitor).layout
    unknown = join([nodes.cells.items for nodes in graph.nodes if not nodes.observed])
    drawn = difference(unknown[~memory.known[unknown]], cells)
    roles = ("Taken from the fit", cells), ("Drawn anew", drawn)
    notes = [f"{role}: {memory.describe(some)}." for role, some in roles if some.size]
    notes += [f"Computed from the fit's data, not the new: {', '.join(held)}."] * bool(held)
    notes += _stale(problem.values, {*new, *blanks}, lengths)
    matrix = replayed(graph, (cells, values), layout, generator(seed))
    return Prediction(layout, matrix, tuple(notes))


def _recoded(new: Datum | DataError, old: Datum | DataError | None) -> Datum | DataError:
    """A label keeps the code that it had in the fit, and new labels come after the old."""
    if not (isinstance(new, Datum) and isinstance(old, Datum) and old.labels):
        return new
    labels = tuple(dict.fromkeys([*old.labels, *new.labels]))
    if not new.labels:
        return replace(new, labels=labels)
    code = {label: k for k, label in enumerate(labels, 1)}
    codes = np.array([np.nan, *map(code.get, new.labels)], float)
    return replace(new, values=codes[np.nan_to_num(new.values).astype(int)], labels=labels)


def _extends(new: Datum | DataError, old: Datum | DataError | None) -> bool:
    if not (isinstance(new, Datum) and isinstance(old, Datum)):
        return False
    values, before = np.atleast_1d(new.values, old.values)
    corner = tuple(slice(length) for length in before.shape)
    return values.ndim == before.ndim and np.array_equal(values[corner], before, equal_nan=True)


def _new_lengths(old: Mapping[str, np.ndarray], new: Dataset) -> dict[int, int]:
    """Each length of a first axis that the new data change, and what they change it to."""
    pairs = [
        (len(old[name]), len(np.atleast_1d(datum.values)))
        for name, datum in new.items()
        if isinstance(datum, Datum) and name in old and old[name].ndim
    ]
    return {before: after for before, after in pairs if before != after}


def _resized(blank: Datum, lengths: Mapping[int, int]) -> Datum:
    """An outcome has as many rows as its covariates now have."""
    values = blank.values
    if not (values.ndim and len(values) in lengths):
        return blank
    resized = np.full((lengths[len(values)], *values.shape[1:]), np.nan)
    resized[: len(values)] = values[: len(resized)]
    return replace(blank, values=resized)


def _stale(
    old: Mapping[str, np.ndarray], given: set[str], lengths: dict[int, int]
) -> Iterator[str]:
    for before, after in lengths.items():
        sizes = {name: len(v) if v.ndim else v for name, v in old.items() if name not in given}
        if names := [name for name, size in sizes.items() if size == before]:
            yield (
                f"The new data have {after:,} rows in place of {before:,}, but do not give "
                f"{', '.join(names)}, for which the fit's values are used."
            )


def _of_each_row(graph: Graph, statements: Sequence[Statement], replaced: set[str]) -> set[str]:
    """The latent variables that belong to rows of the data which are now other rows.

    Such a variable is first indexed over the same range as some replaced data are. One that is
    continuous and has no unknown parent is a fixed effect, and so is not counted.
    """
    ranges = {
        _first_range(node, statement)
        for statement in statements
        for expression in expressions(statement)
        for node in postorder(expression)
        if isinstance(node, Index) and isinstance(node.base, Name) and node.base.name in replaced
    } - {None}
    return {
        one.statement.name
        for nodes in graph.nodes
        if nodes.law.is_discrete or not all(value.is_constant for value in nodes.law.args)
        for one in nodes.instances.written
        if _first_range(one.statement.target, one.statement) in ranges
    }


def _first_range(node: Node, statement: Statement) -> str | None:
    first = node.indices[0] if isinstance(node, Index) else None
    loops = {loop.counter: loop.values.span.text.replace(" ", "") for loop in statement.loops}
    return loops.get(first.name) if isinstance(first, Name) else None


def _carried_over(
    old: Graph, graph: Graph, states: Draws, anew: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of the new graph that take saved values, matched by name and index."""
    cells, values = given_states(old, states)
    unknown = join([nodes.cells.items for nodes in old.nodes if not nodes.observed])
    forced = unknown[old.memory.known[unknown]]  # by the data that are now taken away
    column = np.full(len(old.memory.values), -1)
    column[join([cells, forced])] = np.arange(len(cells) + len(forced))
    source = np.full(len(graph.memory.values), -1)
    for name in (old.memory.variables.keys() & graph.memory.variables.keys()) - anew:
        before, after = (g.memory.variables[name] for g in (old, graph))
        if len(before.shape) == len(after.shape):
            corner = tuple(slice(n) for n in map(min, before.shape, after.shape))
            shared = before.cells.reshape(before.shape)[corner]
            source[after.cells.reshape(after.shape)[corner]] = column[shared]
    # A node is drawn if it lacks a saved value, and so is every node below one that is drawn.
    nodes = [plate.cells for plate in graph.nodes if not plate.observed]
    lacks = (source < 0) & ~graph.memory.known
    drawn = join([own.items[own.keep(lacks[own.items]).counts[own.owners] > 0] for own in nodes])
    drawn = drawn[~graph.memory.known[drawn]]
    source[join([drawn, graph.dependence.outputs.take(graph.dependence.below(drawn)).items])] = -1
    kept = join([own.items for own in nodes])
    kept = kept[(source[kept] >= 0) & ~graph.memory.known[kept]]
    constants = np.broadcast_to(old.memory.values[forced], (*values.shape[:2], len(forced)))
    return kept, np.concatenate([values, constants], axis=2)[:, :, source[kept]]
