"""A series that is written by its increments is sampled by its states.

In x[t] <- f(x[t - 1]) + c e[t], every later observation reads each normal e[t], so no sparse map
suits the e. But e[t] = (x[t] - f(x[t - 1])) / c is a change of variables with the Jacobian 1 / |c|,
and each x meets only its neighbours. Only the update's own target changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.expr.bounds import Bounds
from ppl.expr.differentiate import slopes
from ppl.expr.nodes import ONE, STATE, VARIES, ZERO, Cell, Expr, Op
from ppl.expr.ragged import Ragged, join
from ppl.expr.sets import distinct
from ppl.expr.simplify import op
from ppl.expr.walk import cells_in, rewrite, substitute, take, touches
from ppl.graph.plates import Factor, Stored
from ppl.jit import Schedule
from ppl.plan.degree import degree
from ppl.plan.series import States, is_normal, is_normal_like
from ppl.plan.target import Check, Latent, Target, cells_of

LEAST_STEPS = 5
TOLERANCE = 1e-6  # on the states that the recursion gives back, as a share of their size


@dataclass(frozen=True)
class Recursion:
    plate: Stored
    increments: np.ndarray  # their cells, in the order of the states
    states: States


def recursions(target: Target, latents: Sequence[Latent]) -> Iterator[Recursion]:
    for plate in target.stored:
        if type(plate) is not Stored or plate.size < LEAST_STEPS or plate in target.own:
            continue
        if target.code.is_recursive(plate):
            normal = (x for x in latents if is_normal_like(x) and is_normal(x))
            if found := next(filter(None, (_driven_by(target, plate, x) for x in normal)), None):
                yield found


def _driven_by(target: Target, plate: Stored, latent: Latent) -> Recursion | None:
    """The rows that each add a cell of their own, and otherwise see the plate only through x."""
    memory, cells = target.memory, latent.cells.items
    is_mine = memory.mask(cells)
    sites = [site for site in cells_in(plate.expr) if touches(site, is_mine)]
    if len(sites) != 1 or sites[0].addresses.shape != (plate.size,):
        return None
    rows = np.flatnonzero(is_mine[sites[0].addresses])
    read, expr = sites[0].addresses[rows], take(plate.expr, rows)
    if not LEAST_STEPS <= len(rows) == len(distinct(read)) or degree(expr, 1.0 * is_mine) != 1:
        return None
    base = substitute(expr, {Cell(read): ZERO})
    gain = slopes([(expr, (ONE, False))], is_mine).get(Cell(read), (ZERO,))[0]
    is_state = memory.mask(plate.cells[rows])
    is_below = memory.mask(target.blanket(read).cells) & ~is_state
    is_continuous = is_state | memory.mask(cells_of(target.latents)) & memory.continuous
    if touches(base, is_below) or touches(gain, is_below):
        return None
    if not _is_never_zero(gain, Bounds(memory), is_continuous):
        return None
    place = np.zeros(len(is_mine), np.int64)
    place[cells] = latent.rows
    name = memory.label(plate.cells[:1]).partition("[")[0]
    states = States(latent.nodes, place[read], Ragged.singles(plate.cells[rows]), name, base, gain)
    return Recursion(plate, read, states)


def _is_never_zero(gain: Expr, bounds: Bounds, is_continuous: np.ndarray) -> bool:
    """But on a set of no mass."""
    match gain:
        case Op("*" | "neg", args):
            return all(_is_never_zero(arg, bounds, is_continuous) for arg in args)
        case Cell(addresses) if is_continuous[addresses].all():
            return True
    lower, upper = bounds.ends(gain)
    return bool(np.all((lower > 0) | (upper < 0)))


def by_states(target: Target) -> Target | None:
    """The target in which every such recursion's states are the unknowns, if there is one."""
    inner = target
    while found := next(recursions(inner, [x for x in inner.latents if type(x) is Latent]), None):
        inner = _exchanged(inner, found)
        if found.plate in inner.stored:  # its other rows are needed, and it runs whole
            return None
    return None if inner is target else inner


def _exchanged(target: Target, recursion: Recursion) -> Target:
    memory, states, span = target.memory, recursion.states, recursion.plate.span
    x, e = states.cells.items, recursion.increments
    formula, copy = (Cell(x) - states.base) / states.gain, memory.allocate(len(x))
    place = np.full(len(memory.values), -1)
    place[e] = np.arange(len(e))

    def inlined(node: Expr) -> Expr:
        if isinstance(node, Cell) and node.has(VARIES) and (place[node.addresses] >= 0).all():
            return take(formula, place[node.addresses])
        return node

    factors: list[Factor] = []
    for factor in target.factors:
        is_prior = place[factor.nodes] >= 0
        for rows in (np.flatnonzero(side) for side in (is_prior, ~is_prior) if side.any()):
            part = factor.take(rows)
            subjects = np.where(is_prior[rows], x[place[part.nodes]], part.nodes)
            factors.append(replace(part, nodes=subjects, expr=rewrite(part.expr, inlined)))
    if states.gain.has(STATE):
        factors.append(Factor(x, -0.5 * op("log", states.gain**2), span))
    others = (latent.without(place >= 0) for latent in target.latents)
    return replace(
        target,
        latents=[*(latent for latent in others if len(latent)), states],
        factors=factors,
        own=[*target.own, Stored(e, formula, span), Stored(copy, Cell(x), span)],
        given=join([target.given, x]),
        outputs=join([target.outputs, e, copy]),
        checks=[*target.checks, _round_trip(target, x, copy)],
    )


def _round_trip(target: Target, states: np.ndarray, copy: np.ndarray) -> Check:
    """A fit keeps the increments, from which an unstable recursion cannot recover the states."""
    recursion = Schedule(target.refresh_all())

    def holds(v: np.ndarray) -> bool:
        recursion(again := v.copy(), None)
        return bool(np.abs(again[states] - v[copy]).max() <= TOLERANCE * np.abs(v[copy]).max())

    name = target.memory.describe(states)
    return Check("recentre", holds, f"the recursion of {name} loses its digits")
