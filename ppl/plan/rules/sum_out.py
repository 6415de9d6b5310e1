"""Finite latents that are independent or loosely tied, and independent counts, are summed out.

The continuous nodes that remain are then moved together by a gradient method, so the rule keeps
Gibbs wherever their marginal may be rough or have several modes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ppl.expr.evaluate import evaluate
from ppl.expr.ragged import Ragged, join, split_by, spread, starts_of
from ppl.expr.sets import difference, distinct
from ppl.graph.dependence import Dependence
from ppl.graph.plates import Definition, Factor
from ppl.plan.components import components
from ppl.plan.discrete.accuracy import accurate, can_be_checked
from ppl.plan.discrete.order import Elimination
from ppl.plan.discrete.rows import (
    rows_other_than,
    same_sets,
    with_stored_rows_shared,
    without_idle_plates,
)
from ppl.plan.discrete.sums import Forest
from ppl.plan.discrete.tables import MOST_VALUES, Tables, Terms, is_finite
from ppl.plan.gradient import rough_cells
from ppl.plan.target import Latent, Removed, Target, cells_of
from ppl.plan.update import StandsAside

LEAST_LATENTS, LEAST_BESIDE_ONE = 6, 12  # the latter with one continuous unknown at most
LATENTS_EACH, LABELS_EACH = 2, 50  # for each continuous unknown beside them
LEAST_WINDOW, SPREAD = 20, 1.5  # values of a count, and the same as a multiple of its least
ROUNDING = 1e-9  # the error of the whole log density
PROBE = 0.618  # a value of every unknown, at which the priors of components are compared


def sum_out(target: Target) -> Target:
    if not any(latent.is_discrete for latent in target.latents):
        return target
    for members in list(components(target)):
        latents = [latent for latent in members if latent.is_discrete]
        with target.trying("sum-out", *latents):
            target = _summed(target, latents) if latents else target
    return target


def neighbours(target: Target, cells: np.ndarray) -> np.ndarray:
    """The other unknown cells that the rows below some latents depend on.

    Raises StandsAside unless those rows, with the latents gone, suit a gradient method.
    """
    memory, dependence, rows = target.memory, target.dependence, target.factors_below(cells)
    if any(plate.cut for plate in target.stored):
        raise StandsAside("the model has a cut")
    is_other = memory.mask(cells_of(target.latents)) & ~memory.mask(cells)
    subjects = target.subjects[rows]
    if (children := subjects[is_other[subjects]]).size:
        name = memory.describe(children)
        raise StandsAside(f"it is a parent of {name}, whose marginal may have several modes")
    others = np.flatnonzero(is_other & _read_by(dependence, rows))
    if (rough := others[rough_cells(target)[others]]).size:
        raise StandsAside(f"the log density jumps in {memory.describe(rough)}")
    return others


def _read_by(dependence: Dependence[Definition | Factor], instances: np.ndarray) -> np.ndarray:
    return dependence.memory.mask(dependence.inputs.take(dependence.ancestors(instances)).items)


def _summed(target: Target, latents: Sequence[Latent]) -> Target:
    cells = cells_of(latents)
    if len(cells) < LEAST_LATENTS:
        raise StandsAside
    others = neighbours(target, cells)
    if len(others) < 2 and len(cells) < LEAST_BESIDE_ONE:
        raise StandsAside  # drawing so few is quicker than slicing through their sums
    if len(cells) < LATENTS_EACH * len(others):
        raise StandsAside(f"{len(others):,} continuous unknowns would then have to move together")
    marginal = partial(_marginal, with_stored_rows_shared(target), latents, others)
    if not (counts := [latent for latent in latents if not is_finite(latent)]):
        return marginal(MOST_VALUES)
    if not all(x.is_scalar and np.isfinite(x.lower).all() and not _has_labels(x) for x in counts):
        raise StandsAside(f"it is neither a count nor a number with {MOST_VALUES} values at most")
    below = target.dependence.below_each(Ragged.singles(cells_of(counts))).items
    if len(distinct(below)) < len(below):
        raise StandsAside("its counts have many values each, and are not independent")
    if not can_be_checked(target, latents):
        raise StandsAside("too many unknowns remain to check how far its sums must go")
    # Counts that are known to be large are also spread widely above their least values.
    first = max(LEAST_WINDOW, int(SPREAD * max(latent.lower.max() for latent in counts)))
    return accurate(marginal, (first, 2 * first, 4 * first), ROUNDING, "sum-out")


def _has_labels(latent: Latent) -> bool:
    """Whether its values index an array of weights, and so need not tail off."""
    return any(parameter.rank for parameter in latent.nodes.law.distribution.parameters)


def _marginal(target: Target, latents: Sequence[Latent], others: np.ndarray, window: int) -> Target:
    """A count is summed over its `window` least values."""
    tables = Tables.of(target, latents, window)
    order = Elimination(tables)
    terms = list(tables.terms())
    forest = Forest(order, terms, latents[0].nodes.span)
    if all(map(is_finite, latents)):
        _check_labels(tables, terms, others)
    factor = forest.factor()
    kind = "by recursion along its ties" if order.has_parent.any() else "cell by cell"
    kind += f" over {window} values" * (not all(map(is_finite, latents)))
    how = f"summed out {kind}, and drawn back when monitored"
    draws = cache(forest.draws)
    return without_idle_plates(
        replace(
            target,
            latents=[latent for latent in target.latents if latent not in latents],
            factors=[*rows_other_than(target, tables.instances), factor],
            own=[*target.own, *tables.copier.plates, *forest.plates],
            removed=[*target.removed, *(Removed(x, "sum-out", how, draws) for x in latents)],
        )
    )


def _check_labels(tables: Tables, terms: Sequence[Terms], others: np.ndarray) -> None:
    """Keep Gibbs for a mixture whose components may swap or empty: its marginal has many modes.

    Data that bear on a component's parameters, and on no label, hold the component in place. The
    rest cannot swap if the data rule each of them out for other labels.
    """
    target, memory = tables.target, tables.target.memory
    own_cells = _component_cells(tables, terms, others)
    if len(own_cells) < 2:
        return
    state = np.where(memory.known, memory.values, PROBE)
    marks, loose = [], []
    for value, cells in own_cells.items():
        rows = difference(target.factors_below(cells), tables.instances)
        loose += [value] * (not memory.known[target.subjects[rows]].any())
        marks.append(sum(evaluate(f.expr, f.size, state).sum() for f in target.factors_at(rows)))
    if not loose or _differ_in_reach(tables, terms, loose):
        return
    if not (np.isfinite(marks).all() and (np.diff(np.sort(marks)) > 1e-9).all()):
        raise StandsAside("no prior tells its components apart, so their labels may switch")
    if len(tables.cells) < LABELS_EACH * len(others):
        raise StandsAside("its components have few observations each, and may swap or empty")


def _differ_in_reach(tables: Tables, terms: Sequence[Terms], values: list[int]) -> bool:
    """Whether the data rule some values out, and leave no two of these open to the same labels."""
    is_open = tables.possible(terms)
    positions = spread(tables.widths)[1][is_open]
    reach = same_sets(tables.widths.max(), positions, tables.latent_of[is_open])[values]
    return not (is_open.all() or np.ptp(tables.widths)) and len(distinct(reach)) == len(values)


def _component_cells(
    tables: Tables, terms: Sequence[Terms], others: np.ndarray
) -> dict[int, np.ndarray]:
    """For each value that has any, the unknowns that the data read at that value alone."""
    target, memory = tables.target, tables.target.memory
    plates = [*target.stored, *tables.copier.plates]
    dependence = Dependence([*plates, *(one.factor for one in terms)], memory)
    states = join([one.states[0] for one in terms])
    counts = np.concatenate([memory.known[t.factor.nodes] & np.isnan(t.constants) for t in terms])
    rows = np.flatnonzero(counts)
    values = (states - starts_of(tables.widths)[tables.latent_of[states]])[rows]
    first = dependence.first[len(plates)]
    read = {k: _read_by(dependence, first + rows[some])[others] for k, some in split_by(values)}
    is_alone = np.sum([*read.values()], axis=0) == 1
    return {k: others[mine & is_alone] for k, mine in read.items() if (mine & is_alone).any()}
