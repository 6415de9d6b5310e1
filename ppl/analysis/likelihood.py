"""The pointwise log likelihood of a fit, from its saved states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ppl.analysis.marginal import Intractable, Marginal
from ppl.analysis.replay import Replay, generator, given_states
from ppl.analysis.totals import Totals
from ppl.analysis.units import Units, discrete_latents, find_units, named_units, observations
from ppl.expr.ragged import NO_ROWS, Ragged, join
from ppl.expr.sets import difference, intersection, union
from ppl.graph import Graph
from ppl.graph.nodes import Nodes
from ppl.plan.rules.censored import integrate_censored
from ppl.plan.rules.forward import target_of
from ppl.plan.target import Target, cells_of
from ppl.results.criteria import LogLikelihood, Observed
from ppl.results.diagnostics import spacing
from ppl.results.draws import Draws
from ppl.results.storage import allocate
from ppl.run.monitors import layout_of
from ppl.run.problem import Problem

_MOST_TERMS = 300_000_000  # evaluated in all; past this the states are thinned
_MOST_RESULTS = 50_000_000
_FEWEST_STATES = 100  # that thinning leaves, over all chains
_CHUNK = 4_000_000  # terms held at a time
_MOST_VALUES = 200  # of a latent that is summed over all its support
_MARGIN = 10


def log_likelihood(
    problem: Problem, states: Draws, of: Sequence[str], unit: str | None
) -> LogLikelihood:
    graph, notes = problem.bind(), []
    target = integrate_censored(target_of(graph, True))
    censored = cells_of([gone.latent for gone in target.removed if gone.rule == "censored"])
    totals = Totals.of(graph)
    observed = observations(graph, censored, totals, of)
    leaders = join([nodes.leaders[rows] for nodes, rows in observed.items()])
    named = None if unit is None else named_units(graph.memory, observed, unit, problem.values)
    latents = discrete_latents(graph, censored, totals)
    cells, values = given_states(graph, states)
    try:
        sums = _Sums(target, find_units(totals, leaders, named, latents), cells, values)
    except Intractable:
        sums = _Sums(target, find_units(totals, leaders, named, NO_ROWS), cells, values)
    memory, units = graph.memory, sums.units
    totals.check(leaders, units.latents)
    held = difference(join([latents, totals.others.items]), units.latents)
    for what, some in (
        ("Integrated between their bounds", intersection(censored, leaders)),
        ("Summed out", units.latents),
        ("Conditioned on, since no unit can sum them out", held),
    ):
        notes += [f"{what}: {memory.describe(some)}."] if some.size else []
    most = min(_MOST_TERMS // sums.terms_a_state, _MOST_RESULTS // sums.marginal.units)
    stride = spacing(states.chains * states.draws, max(most, _FEWEST_STATES))
    values = values[:, min(stride, states.draws) - 1 :: stride]
    if stride > 1:
        notes.append(f"One saved state in {stride} is used, to bound the work.")
    members = _members(totals, observed, units.unit[: units.observations])
    return LogLikelihood(sums(values), members, tuple(notes))


class _Sums:
    """Each unit's log likelihood, as a function of the states."""

    def __init__(self, target: Target, units: Units, cells: np.ndarray, states: np.ndarray) -> None:
        graph, memory = target.graph, target.memory
        self.units, place = units, np.full(len(memory.values), -1)
        place[units.terms] = np.arange(len(units.terms))
        factors = [f.take(np.flatnonzero(place[f.nodes] >= 0)) for f in target.factors]
        factors = [factor for factor in factors if factor.size]
        terms = place[join([factor.nodes for factor in factors])]  # of each row of a factor
        is_free = ~memory.known[units.latents]
        free, readers = units.latents[is_free], units.readers.take(np.flatnonzero(is_free))
        self._least, counts = _ranges(graph, free, cells, states)
        rows = Ragged.of_pairs(len(units.terms), terms, np.arange(len(terms))).take(readers.items)
        rows = Ragged.of_pairs(len(free), readers.owners[rows.owners], rows.items)
        self.marginal = Marginal(units.unit[terms], rows, counts)
        self.terms_a_state = self.marginal.passes * len(terms)
        wanted = join([graph.definitions.store(f.expr, f.size, f.span) for f in factors])
        self._others = ~np.isin(cells, free)
        self._replay = Replay(graph, join([cells[self._others], free]), wanted)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        result = allocate((states.shape[0], states.shape[1], self.marginal.units))
        step = max(1, _CHUNK // self.terms_a_state)
        for chain, own in enumerate(states):
            for first in range(0, len(own), step):
                others = own[first : first + step, self._others]
                result[chain, first : first + step] = self.marginal(partial(self._terms, others))
        return result

    def _terms(self, others: np.ndarray, choice: np.ndarray) -> np.ndarray:
        latents = np.broadcast_to(self._least + choice, (len(others), len(choice)))
        return self._replay(np.hstack([others, latents])[None], generator(0))[0]


def _ranges(
    graph: Graph, latents: np.ndarray, cells: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least value of each latent's sum, and how many values it has.

    The summand is in proportion to the latent's conditional posterior, so a long support is cut
    to three times the range of its draws.
    """
    lower, upper = graph.memory.lower[latents], graph.memory.upper[latents]
    long = np.flatnonzero(upper - lower >= _MOST_VALUES)
    _, own, columns = np.intersect1d(latents[long], cells, return_indices=True)
    if len(own) < len(long):
        raise Intractable
    least, most = states[:, :, columns].min((0, 1)), states[:, :, columns].max((0, 1))
    long, margin = long[own], most - least + _MARGIN
    lower[long] = np.maximum(lower[long], least - margin)
    upper[long] = np.minimum(upper[long], most + margin)
    return lower, np.minimum(upper - lower + 1, 2**31).astype(np.int64)


def _members(
    totals: Totals, observed: Mapping[Nodes, np.ndarray], unit: np.ndarray
) -> dict[str, Observed]:
    graph, memory = totals.graph, totals.graph.memory
    rows = [nodes.cells.take(own) for nodes, own in observed.items()]
    cells = totals.observed_as(join([own.items for own in rows]))
    unit_of = np.full(len(memory.values), -1)
    unit_of[cells] = np.repeat(unit, join([own.counts for own in rows]))
    # A censored cell is known by its finite bounds.
    bounds = np.nan_to_num([memory.lower, memory.upper], posinf=0, neginf=0).sum(0)
    values, members = np.where(memory.known, memory.values, bounds), {}
    for monitor in layout_of(graph, cells).monitors:
        own = union(monitor.cells, monitor.fixed_cells)
        at = memory.variables[monitor.name].base + own
        members[monitor.name] = Observed(monitor.over(own), values[at], unit_of[at])
    return members
