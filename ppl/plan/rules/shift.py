"""Where children see only mu + a[g], the shift c in (mu + c, a - c) is drawn too.

Gibbs creeps along that ridge. The children are the same all along it, so only the priors of mu
and a weigh on c, and if they are normal so is c. More generally the children may see
x[g] * mu + a[g], and each a[g] then moves by -x[g] * c.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ppl.codegen import Counted
from ppl.expr.affine import Affine, affine_reader
from ppl.expr.nodes import Expr, Nested
from ppl.expr.ragged import Ragged
from ppl.expr.separate import LINEAR, SQUARE
from ppl.expr.sets import difference
from ppl.expr.walk import touches
from ppl.graph.plates import Factor
from ppl.kernels.conjugate import draw_shift
from ppl.plan.conditionals import mentioning
from ppl.plan.sites import Sites
from ppl.plan.statistics import Statistics
from ppl.plan.target import Latent, Target
from ppl.plan.update import StandsAside, Update

LEAST_EFFECTS, MOST_SHIFTS = 3, 12  # of each plate
MOST_PLATES, MANY_CHILDREN = 8, 5000


def shift_updates(target: Target, latents: Sequence[Latent]) -> Iterator[Update]:
    plates = sorted((x for x in latents if _is_plain(x) and len(x) >= LEAST_EFFECTS), key=len)
    for effects in plates[-MOST_PLATES:]:
        for mean, slopes in ridges(target, latents, effects):
            with suppress(StandsAside):
                yield _shift(target, mean, effects, slopes)


def ridges(
    target: Target, latents: Sequence[Latent], effects: Latent
) -> Iterator[tuple[Latent, np.ndarray]]:
    """Each node of a small plate that the effects can make up for, with how far they then move
    while it moves by 1."""
    cells, children = effects.cells.items, _children(target, effects)
    is_read = target.memory.mask(target.dependence.inputs.take(children).items)
    for latent in (x for x in latents if _is_plain(x) and len(x) < min(len(effects), MOST_SHIFTS)):
        for k in np.flatnonzero(is_read[latent.cells.items]):
            cell = int(latent.cells.items[k])
            with suppress(StandsAside):
                if len(children) > MANY_CHILDREN:  # a few of them rule out most covariates
                    few = _children(target, effects.take(np.arange(LEAST_EFFECTS)))
                    _slopes(target, cell, cells, few)
                if (slopes := _slopes(target, cell, cells, children)).any():
                    yield latent.take(np.array([k])), slopes


def _is_plain(latent: Latent) -> bool:
    return latent.is_scalar and latent.is_unconstrained


def _children(target: Target, latent: Latent) -> np.ndarray:
    below = target.factors_below(latent.cells.items)
    return below[~np.isin(target.subjects[below], latent.cells.items)]


def _affine_parts(factor: Factor, moving: np.ndarray) -> Iterator[Affine]:
    """The largest affine parts, which between them must hold every mention of the cells."""
    read, pending = affine_reader(factor.size), [factor.expr]
    seen: set[Expr] = set()
    while pending:
        if (node := pending.pop()) not in seen and touches(node, moving):
            seen.add(node)
            if part := read(mentioning(node, moving)):
                yield part
            elif isinstance(node, Nested):
                raise StandsAside
            else:
                pending += node.args


def _slopes(target: Target, mean: int, effects: np.ndarray, children: np.ndarray) -> np.ndarray:
    direction = np.zeros(len(target.memory.values))
    direction[mean], is_effect = 1.0, target.memory.mask(effects)
    moving = is_effect | (direction != 0)
    parts = [part for one in target.factors_at(children) for part in _affine_parts(one, moving)]
    for part in parts:
        of_mean = np.sum(part.coefficients * (part.cells == mean), axis=1)
        rows, terms = np.nonzero(is_effect[part.cells] & (part.coefficients != 0))
        direction[part.cells[rows, terms]] = -of_mean[rows] / part.coefficients[rows, terms]
    for part in parts:
        moves = part.coefficients * direction[part.cells]
        if not (np.abs(moves.sum(axis=1)) <= 1e-13 * np.abs(moves).sum(axis=1)).all():
            raise StandsAside
    return direction[effects]


def _shift(target: Target, mean: Latent, effects: Latent, slopes: np.ndarray) -> Update:
    cells, children = (
        np.concatenate([mean.cells.items, effects.cells.items]),
        _children(target, effects),
    )
    if target.refresh(cells):
        raise StandsAside
    priors = replace(
        target, factors=target.factors_at(difference(target.factors_below(cells), children))
    )
    statistics = Statistics(priors, cells)
    if statistics.remainder.size or statistics.has_bounds or statistics.bases - {LINEAR, SQUARE}:
        raise StandsAside
    record = Sites(priors, effects, (LINEAR, SQUARE), Ragged.singles(cells))
    passes = statistics.passes(record)
    draw = record.routine(draw_shift, None, 0, np.append(1.0, slopes))
    runs = [*passes, (Counted(1.0, draw.code, *draw.args), 0, len(cells))]
    reason = f"their children see only a sum of {mean.name} and {effects.name}"
    return Update(cells, f"{mean.name}, {effects.name}", "a joint shift", reason, runs)
