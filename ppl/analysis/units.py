"""What counts as one observation, and which discrete latents belong to it.

A term is the density of one node, known by the node's first cell. A unit is a set of terms that is
independent of the others, given the unknowns that are not summed out.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from ppl.analysis.totals import Totals, no_likelihood
from ppl.errors import ModelError, OptionError, did_you_mean
from ppl.expr.ragged import Ragged, join
from ppl.expr.sets import distinct
from ppl.graph import Graph
from ppl.graph.memory import Memory
from ppl.graph.nodes import Nodes
from ppl.graph.plates import Factor
from ppl.results.cells import name_list
from ppl.results.criteria import components
from ppl.run.monitors import layout_of


@dataclass(frozen=True, eq=False)
class Units:
    terms: np.ndarray  # the observations, and then the latents
    unit: np.ndarray  # of each term
    observations: int
    readers: Ragged  # for each latent, the places in `terms` of those that read it, its own too

    @property
    def latents(self) -> np.ndarray:
        return self.terms[self.observations :]


def observations(
    graph: Graph, censored: np.ndarray, totals: Totals, of: Sequence[str]
) -> dict[Nodes, np.ndarray]:
    """The rows that are data: with values, integrated between bounds, or standing for a total."""
    memory = graph.memory
    is_data = memory.mask(censored, totals.pivots)
    found = {n: np.flatnonzero(n.with_data | is_data[n.leaders]) for n in graph.nodes}
    cells = totals.observed_as(join([nodes.leaders[rows] for nodes, rows in found.items()]))
    names = sorted(monitor.name for monitor in layout_of(graph, cells).monitors)
    for name in (name for name in of if name not in names):
        hint = did_you_mean(name, names) or f"choose among {name_list(names)}"
        raise OptionError(f"{name} has no observed nodes with a density", hint=hint)
    if not of:
        _refuse_tests(graph, memory.mask(censored), memory.mask(totals.cells))
    if not names:
        raise ModelError("the model has no observed nodes, so it has no likelihood")
    is_named = memory.mask(*(memory.variables[name].cells for name in of or names))
    is_named[totals.pivots] = is_named[totals.cells]
    found = {nodes: rows[is_named[nodes.leaders[rows]]] for nodes, rows in found.items()}
    return {nodes: rows for nodes, rows in found.items() if rows.size}


def _refuse_tests(graph: Graph, is_censored: np.ndarray, is_total: np.ndarray) -> None:
    """An observed function of unknowns that stay in the state is certain, given that state."""
    dependence, memory = graph.dependence_with_data, graph.memory
    for number, plate in enumerate(dependence.plates):
        if isinstance(plate, Factor):
            inputs = dependence.inputs.take(dependence.instances_of(number))
            open_rows = inputs.keep(~(is_censored | memory.known)[inputs.items]).counts > 0
            is_test = memory.known[plate.nodes] & ~is_total[plate.nodes]
            if (cells := plate.nodes[open_rows & is_test]).size:
                what = "an observed function of unknowns that cannot be integrated out"
                raise no_likelihood(graph, int(cells[0]), what)


def named_units(
    memory: Memory, observed: Mapping[Nodes, np.ndarray], unit: str, data: Mapping[str, np.ndarray]
) -> np.ndarray:
    """For each observation, the value of a loop's counter or of a variable of the data, or NaN."""
    by_cell, given = np.full(len(memory.values), np.nan), data.get(unit, np.empty(()))
    for variable in memory.variables.values():
        if given.ndim and given.shape == variable.shape[: given.ndim]:
            by_cell[variable.cells] = given.repeat(math.prod(variable.shape[given.ndim :]))
    values = np.concatenate(
        [n.scope.counters.get(unit, by_cell[n.leaders])[rows] for n, rows in observed.items()],
        dtype=float,
    )
    if np.isnan(values).all():
        counters = sorted({loop.counter for nodes in observed for loop in nodes.statement.loops})
        raise OptionError(
            f"{unit} neither counts a loop around the observations, nor has a value for each",
            hint=f"name data with a value for each row, or a counter: {', '.join(counters)}",
        )
    return values


def discrete_latents(graph: Graph, censored: np.ndarray, totals: Totals) -> np.ndarray:
    """The unobserved discrete nodes that stand in loops or sums. Any other is a parameter."""
    memory, found = graph.memory, []
    is_term, barred = memory.mask(totals.others.items), memory.mask(censored, totals.pivots)
    for nodes in graph.nodes:
        if not nodes.observed and nodes.law.is_discrete and not nodes.law.is_multivariate:
            is_local = bool(nodes.statement.loops) | is_term[nodes.leaders]
            found.append(nodes.leaders[nodes.influential & is_local & ~barred[nodes.leaders]])
    return np.sort(join(found))


def find_units(
    totals: Totals, observed: np.ndarray, named: np.ndarray | None, latents: np.ndarray
) -> Units:
    """Sum out whichever of the latents tie together no more than a unit's observations."""
    graph, group = totals.graph, np.arange(len(observed))
    if named is not None:
        group = np.unique(named, return_inverse=True, equal_nan=False)[1]
    children, count = _children(totals, latents), len(observed)
    kept = np.ones(len(latents), bool)
    while True:
        terms = np.concatenate([observed, latents[kept]])
        place = np.full(len(graph.memory.values), -1)
        place[terms] = np.arange(len(terms))
        own = children.take(np.flatnonzero(kept))
        readers = Ragged(own.counts, place[own.items])
        # A latent with a child that stays in the state stays there too.
        unfit = readers.keep(readers.items < 0).counts > 0
        if not unfit.any():
            seen = readers.keep(readers.items < count)
            unfit = _too_wide(seen.owners, group[seen.items], len(readers), group, named)
        if not unfit.any():
            leader = np.unique(group, return_index=True)[1][group]
            sides = join([readers.owners + count, leader]), join([readers.items, np.arange(count)])
            unit = components(len(terms), *sides)
            unfit = _too_wide(unit[:count], group, len(terms), group, named)[unit[count:]]
        if not unfit.any():
            return Units(terms, unit, count, readers)
        kept[np.flatnonzero(kept)[unfit]] = False


def _too_wide(
    owners: np.ndarray, touched: np.ndarray, size: int, group: np.ndarray, named: np.ndarray | None
) -> np.ndarray:
    """Which owners touch several named units or, if none is named, most of the observations."""
    groups = int(group.max()) + 1
    spans = np.bincount(distinct(owners * groups + touched) // groups, minlength=size)
    return spans > (max(1, groups // 2) if named is None else 1)


def _children(totals: Totals, latents: np.ndarray) -> Ragged:
    """For each latent, its own node and those that read it, directly or through computed cells."""
    graph = totals.graph
    direct = copy(graph.dependence_with_data)
    subjects = np.full(direct.size, -1)
    is_computed = np.ones(direct.size, bool)
    for number, plate in enumerate(direct.plates):
        instances = direct.instances_of(number)
        if isinstance(plate, Nodes):
            subjects[instances] = np.where(plate.influential, plate.leaders, -1)
        elif isinstance(plate, Factor):
            subjects[instances] = np.where(np.isin(plate.nodes, totals.cells), -1, plate.nodes)
        is_computed[instances] = not isinstance(plate, Nodes | Factor)
    direct.children = direct.children.keep(is_computed[direct.children.owners])
    # A term of a sum also moves its pivot.
    extent, others = len(graph.memory.values), totals.others
    pivots = Ragged.of_pairs(extent, others.items, totals.pivots[others.owners]).take(latents)
    owners = join([np.arange(len(latents)), pivots.owners])
    moved = Ragged.of_pairs(len(latents), owners, join([latents, pivots.items]))
    below = direct.below_each(moved)
    below = below.keep(subjects[below.items] >= 0)
    rows, nodes = join([below.owners, moved.owners]), join([subjects[below.items], moved.items])
    return Ragged.of_pairs(len(latents), *np.divmod(distinct(rows * extent + nodes), extent))
