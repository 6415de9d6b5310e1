"""Choosing which nodes go to a gradient method, and to which one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ppl.errors import OptionError
from ppl.expr.nodes import Pick
from ppl.expr.ragged import Ragged, join
from ppl.expr.sets import difference, intersection
from ppl.expr.walk import nodes, touches
from ppl.plan.components import components
from ppl.plan.gradient import rough_cells
from ppl.plan.rules.eis import eis_update
from ppl.plan.rules.field import LEAST_EFFECTS, MOST_FOLLOWED, field_update, find_field
from ppl.plan.rules.interweave import scales
from ppl.plan.rules.nuts import Block, nuts_update
from ppl.plan.rules.recentre import by_states, recursions
from ppl.plan.rules.shear import expansions
from ppl.plan.series import Series, States, candidate_series, is_normal_like
from ppl.plan.statistics import Statistics
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.transforms import children_of

if TYPE_CHECKING:
    from ppl.plan.planner import Plan

LEAST_SERIES, LEAST_INDEPENDENT = 3, 100  # cells, for EIS
MOST_CHILDREN = 30  # of an independent effect
LEAST_CONJUGATE = 100  # cells; on fewer, Gibbs has finished before a field could be tuned
LEAST_ROWS = 30  # in the blanket of a lone scalar
MOST_PAIRS = 10_000_000
FEW_CELLS = 40  # a conjugate plate of no more joins a gradient block; a larger one keeps its draws


def claim_smooth(plan: Plan) -> None:
    """Take nodes from the floor, and from conjugate updates where that helps."""
    target, choices = plan.target, plan.choices
    is_forced = choices.sampler == "nuts" or choices.insists_on_eis
    is_conjugate = all(latent.is_discrete for latent in plan.unclaimed())
    if is_conjugate and not is_forced and _suits_gibbs(target, target.latents):
        return
    rough = rough_cells(target)
    # An update that draws effects with their indicators keeps them.
    is_flag = target.memory.mask(cells_of([x for x in target.latents if x.is_discrete]))
    is_held = is_flag | target.memory.mask(
        *(u.cells for u in plan.updates if is_flag[u.cells].any())
    )
    for members in (some for some in components(target) if some[0] not in plan.sealed):
        continuous = [rest for latent in members if len(rest := latent.without(is_held))]
        smooth = [latent for latent in continuous if not rough[latent.cells.items].any()]
        for latent in set(continuous) - set(smooth):
            target.note(latent, "nuts", "the log density jumps in it")
        _claim_component(plan, members, smooth)
    if choices.insists_on_eis and not plan.mapped:
        reasons = (found["eis"] for found in target.obstacles.values() if "eis" in found)
        why = (
            "; ".join(dict.fromkeys(reasons))
            or "it has no plate of smooth, unbounded latent normals"
        )
        raise OptionError(
            f"EIS-HMC does not apply to this model: {why}",
            hint="leave the choice to the sampler auto",
        )


def claim_recursions(plan: Plan) -> None:
    """Ahead of the exact rules, for which the increments' blankets are quadratic in size."""
    target = plan.target
    if any(recursions(target, target.latents)):
        is_rough = rough_cells(target)
        for members in components(target):
            if not (any(x.is_discrete for x in members) or is_rough[cells_of(members)].any()):
                _claim_by_states(plan, members)


def _claim_by_states(plan: Plan, members: Sequence[Latent]) -> None:
    """If a map takes the states of a recursion, and its update all the nodes."""
    target, cells = plan.target, cells_of(members)
    if not any(recursions(target, members)):
        return
    if not (inner := by_states(replace(target, latents=list(members), obstacles={}, checks=[]))):
        return
    trial = replace(plan, target=inner, updates=[], mapped=[], moved_by_gradient=[], sealed=[])
    _claim_component(trial, inner.latents, inner.latents)
    states = [latent for latent in trial.mapped if isinstance(latent, States)]
    if not (states and trial.sealed):
        return
    (update,), names = trial.updates, target.memory.describe(cells_of(states))
    plan.mapped += members
    plan.moved_by_gradient += members
    plan.sealed += members
    details = [*update.details, f"the states {names} move, and their increments follow"]
    plan.updates.append(
        replace(update, cells=cells, nodes=target.memory.describe(cells), details=details)
    )
    target.checks.extend(inner.checks)


def _claim_component(plan: Plan, members: Sequence[Latent], smooth: Sequence[Latent]) -> None:
    target, choices = plan.target, plan.choices
    claimed = target.memory.mask(*(update.cells for update in plan.updates))
    is_all_smooth = len(cells_of(smooth)) == len(cells_of(members))
    if not is_all_smooth:  # then a gradient method need not take a small plate whole
        smooth = [part for latent in smooth for part in _claimed_apart(latent, claimed)]
    hard = [latent for latent in smooth if not claimed[latent.cells.items].all()]
    if choices.sampler != "nuts":
        hard = [latent for latent in hard if not _follows_flags(target, latent, members)]
    series = _best_series(plan, smooth if choices.insists_on_eis else hard, smooth)
    mapped, is_asked = list(series.latents) if series else [], choices.sampler == "nuts"
    block: list[Latent] = []
    if is_asked and choices.allows("nuts"):
        block = list(smooth)
    elif series or (choices.allows("nuts") and hard):
        block = _whole_updates(plan, _block(plan, [*hard, *mapped], smooth, mapped), smooth)
    is_uncut = not any(plate.cut for plate in target.stored)
    alone = len(cells_of(block)) == len(cells_of(members)) and is_uncut
    pays = bool(block) and (bool(series) or is_asked or _gradient_pays(target, block, alone))
    is_serial = bool(series and series.is_serial)
    may_be_field = choices.allows("field") and is_uncut and is_all_smooth and not is_serial
    is_worth_tuning = pays or not _suits_gibbs(target, smooth)
    if may_be_field and is_worth_tuning and (field := find_field(target, smooth)):
        plan.updates.append(field_update(target, field, _take(plan, smooth, field.latents, True)))
    elif series:
        plan.updates.append(eis_update(target, series, _take(plan, block, mapped, alone), choices))
    elif pays:
        plan.updates.append(nuts_update(target, _take(plan, block, [], alone), is_asked))


def _suits_gibbs(target: Target, latents: Sequence[Latent]) -> bool:
    """Whether they are few, and no mixed model: Gibbs creeps where effects share their children
    with several coefficients or coarser effects. `shift` is enough for an intercept alone."""
    if len(cells_of(latents)) >= LEAST_CONJUGATE:
        return False
    free = [latent for latent in latents if latent.is_unconstrained]
    effects = max(free, key=len, default=None)
    smaller = [latent for latent in free if effects and len(latent) < len(effects)]
    if not effects or len(effects) < LEAST_EFFECTS or len(cells_of(smaller)) < 2:
        return True
    children = target.factors_below(effects.cells.items)
    children = children[target.memory.known[target.subjects[children]]]
    is_read = target.memory.mask(target.dependence.inputs.take(children).items)
    return bool(is_read[cells_of(smaller)].sum() < 2)


def _claimed_apart(latent: Latent, claimed: np.ndarray) -> list[Latent]:
    parts = [latent.without(claimed), latent.without(~claimed)]
    is_split = len(latent.cells.items) <= FEW_CELLS and latent.is_scalar and all(parts)
    return parts if is_split else [latent]


def _take(plan: Plan, block: Sequence[Latent], mapped: Sequence[Latent], alone: bool) -> Block:
    """Take the nodes from any other update. Returns those that are not mapped."""
    is_taken = plan.target.memory.mask(cells_of(block))
    plan.updates[:] = [update for update in plan.updates if not is_taken[update.cells].any()]
    plan.mapped += mapped
    plan.moved_by_gradient += block
    plan.sealed += block if alone else ()
    others = [latent for latent in block if latent not in mapped]
    children = children_of(plan.target, mapped) if mapped else []  # a map must not feed them
    free = [latent for latent in others if latent not in children]
    towed = [x for scale, effects in scales(plan.target, free) if scale in block for x in effects]
    effects = list(dict.fromkeys(towed)) if plan.choices.allows("noncentre") else []
    found = expansions(plan.target, [*mapped, *effects]) if plan.choices.allows("shear") else ()
    plain = cells_of([latent for latent in others if latent not in effects])
    return Block(others, effects, alone, [one for one in found if one.multiplier in plain])


def _follows_flags(target: Target, latent: Latent, members: Sequence[Latent]) -> bool:
    """Whether many discrete nodes reshape a bounded plate's density in every sweep.

    They do if it is large, or if they are labels that choose which data it sees. No one metric and
    step would then suit it, whereas slices adapt to each cell as it is.
    """
    flags = cells_of([member for member in members if member.is_discrete])
    if latent.is_unconstrained or not latent.is_scalar or len(flags) <= FEW_CELLS:
        return False
    if len(latent) <= FEW_CELLS:
        blanket = target.blanket(latent.cells.items)
        is_changed, is_flag = target.memory.mask(blanket.cells), target.memory.mask(flags)
        return any(
            isinstance(node, Pick)
            and touches(node.body, is_changed)
            and touches(node.index, is_flag)
            for node in nodes(*(factor.expr for factor in blanket.factors), deep=True)
        )
    return bool(
        np.isin(target.factors_below(latent.cells.items), target.factors_below(flags)).any()
    )


def _best_series(plan: Plan, wanting: Sequence[Latent], smooth: Sequence[Latent]) -> Series | None:
    """The largest variable that qualifies."""
    for latents in candidate_series(smooth) if plan.choices.allows("eis") else ():
        if any(latent in wanting for latent in latents):
            with plan.target.trying("eis", latents[0]):
                series = Series(plan.target, latents)
                if plan.choices.insists_on_eis or _is_worth_mapping(series, smooth):
                    return series
    return None


def _is_worth_mapping(series: Series, smooth: Sequence[Latent]) -> bool:
    """Non-centring does as well, at a third of the cost, for independent effects that are few, or
    that each have much data, or beside many parameters."""
    if series.is_serial:
        return series.size >= LEAST_SERIES
    rows = sum(factor.size for factor, _ in series.children)
    has_few_parameters = len(cells_of(smooth)) - series.size <= MOST_FOLLOWED
    return has_few_parameters and series.size >= max(LEAST_INDEPENDENT, rows / MOST_CHILDREN)


def _block(
    plan: Plan, hard: Sequence[Latent], smooth: Sequence[Latent], mapped: Sequence[Latent]
) -> list[Latent]:
    """The nodes with no exact draw, and the small conjugate plates that share their factors.

    The precision matrix of a plate of effects stays outside, where no funnel can make it diverge.
    So does the spread of a series that is not mapped, which cell-by-cell non-centring only twists,
    and a conjugate plate of bounded effects, whose density may be singular at a bound.
    """
    target, memory = plan.target, plan.target.memory
    block, joining = list(hard), True
    while joining:
        is_in, below = memory.mask(cells_of(block)), target.factors_below(cells_of(block))
        joining = False
        for latent in (x for x in smooth if x not in block and len(x.cells.items) <= FEW_CELLS):
            shared = target.subjects[intersection(target.factors_below(latent.cells.items), below)]
            is_effect = np.isin(shared, latent.cells.items).all() and not latent.is_unconstrained
            if shared.size and not is_effect and not (latent.is_definite and is_in[shared].any()):
                block.append(latent)
                joining = True
    serial = [x for x in block if x not in mapped and is_normal_like(x) and _is_serial(target, x)]
    outside = [scale for scale, _ in scales(target, serial)]
    return [latent for latent in dict.fromkeys(block) if latent not in outside]


def _is_serial(target: Target, latent: Latent) -> bool:
    """Whether its first or last node is a parent of others, as in an autoregression."""
    cells = latent.cells.items
    ends = cells[[0, -1]]
    return bool(np.isin(difference(target.subjects[target.factors_below(ends)], ends), cells).any())


def _gradient_pays(target: Target, block: Sequence[Latent], alone: bool) -> bool:
    """Slices suit nodes that seldom meet. A lone scalar with a long blanket does better with
    independence proposals, unless statistics stand for its children."""
    cells = cells_of(block)
    if not (alone and len(cells) == 1):
        return _coupling(target, block) > (1 if alone else 2)
    statistics = Statistics(target, cells)
    stored = target.dependence.below(cells) < target.first_factor
    return statistics.remainder.size + stored.sum() >= LEAST_ROWS


def _coupling(target: Target, latents: Sequence[Latent]) -> float:
    """About the most cells that meet in one factor, judged by the first few of each plate."""
    if any(not latent.is_scalar for latent in latents):
        return np.inf
    some = max(3, MOST_PAIRS // (len(latents) * max(target.dependence.size, 1)))
    below = target.dependence.below_each(
        Ragged.singles(join([latent.cells.items[:some] for latent in latents]))
    )
    return float(np.bincount(below.items[below.items >= target.first_factor]).max(initial=0))


def _whole_updates(plan: Plan, block: Sequence[Latent], smooth: Sequence[Latent]) -> list[Latent]:
    """The block, with every plate that an update which it displaces also moves."""
    is_taken = plan.target.memory.mask(cells_of(block))
    displaced = plan.target.memory.mask(*(u.cells for u in plan.updates if is_taken[u.cells].any()))
    return [latent for latent in smooth if latent in block or displaced[latent.cells.items].any()]
