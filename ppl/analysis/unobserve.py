"""A model bound with some of its observations taken away, so that they can be drawn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ppl.data import Dataset, Datum
from ppl.errors import OptionError, PplError, did_you_mean
from ppl.expr.ragged import join
from ppl.graph import Graph, bind
from ppl.results.cells import name_list
from ppl.syntax.tree import Program


def random_cells(graph: Graph) -> dict[str, np.ndarray]:
    """By variable, the positions of the nodes that can be drawn and of the observed functions."""
    memory = graph.memory
    tests = join([one.nodes for one in graph.constraints] + [one.nodes for one in graph.sums])
    nodes = [n.cells.items for n in graph.nodes if n.law.can_draw and not n.law.has("improper")]
    is_random = memory.mask(tests[memory.known[tests]], *nodes)
    found = {name: np.flatnonzero(is_random[v.cells]) for name, v in memory.variables.items()}
    return {name: cells for name, cells in found.items() if cells.size}


def blanked(graph: Graph, data: Dataset, names: Iterable[str]) -> dict[str, Datum]:
    """The named data, with only those cells that are not random."""
    random, blanks = random_cells(graph), {}
    for name in names:
        if isinstance(datum := data.get(name), Datum):
            values = np.full(graph.memory.variables[name].shape, np.nan)
            if values.size == datum.values.size:
                values.flat[:] = datum.values
                values.flat[random[name]] = np.nan
            blanks[name] = Datum(values, datum.origin, datum.labels)
    return blanks


def bind_blanked(
    programs: Sequence[Program], data: Dataset, blanks: dict[str, Datum], seed: int
) -> Graph:
    """An empty variable is left out, unless the model needs its size."""
    empty = {name for name, datum in blanks.items() if np.isnan(datum.values).all()}
    data = {**data, **blanks}
    attempt = partial(bind, programs, seed=seed, rolled=True)
    try:
        return attempt({name: datum for name, datum in data.items() if name not in empty})
    except PplError as error:
        try:
            return attempt(data)
        except PplError:
            raise error from None


def past_data_block(
    graph: Graph, programs: Sequence[Program], data: Dataset
) -> tuple[list[Program], Dataset]:
    """The model with its data block's results as plain data."""
    memory, results = graph.memory, {}
    for name in {statement.name for statement in programs[0].data} & memory.variables.keys():
        cells = memory.variables[name].cells.reshape(memory.variables[name].shape)
        values = np.where(memory.known[cells], memory.values[cells], np.nan)
        results[name] = Datum(values, "the data block")
    return [replace(program, data=()) for program in programs], {**data, **results}


def check_names(option: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = sorted(known)
    for name in (name for name in names if name not in known):
        hint = did_you_mean(name, known) or f"choose among {name_list(known)}"
        raise OptionError(f"{option} names {name}, which is no stochastic variable", hint=hint)
