"""Finite latents that are tied to one another, and stay in the chain, are drawn jointly.

Given everything else they are summed out one by one, as in `sum_out`, and then drawn in the
opposite order. On a chain that is backward filtering and forward sampling. The draw is exact, so
it crosses between joint values that no change of a single latent connects.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ppl.expr.ragged import Ragged
from ppl.plan.components import components
from ppl.plan.discrete.order import Elimination
from ppl.plan.discrete.sums import Forest
from ppl.plan.discrete.tables import Tables, is_finite
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.update import StandsAside, Update

LEAST_TIED = 0.5  # a share of the latents
MOST_SUMMANDS_EACH = 100  # on average over the latents, above which single draws are quicker
FEW_SUMMANDS = 5000  # in all, which is cheap however few the latents are


def tied_plates(target: Target, latents: Sequence[Latent]) -> Iterator[list[Latent]]:
    """The plates of finite latents, in sets within which most latents share a factor."""
    finite = [latent for latent in latents if is_finite(latent) and not latent.has_fixed_sum]
    for members in components(target, finite) if finite else ():
        below = target.dependence.below_each(Ragged.singles(cells_of(members)))
        below = below.keep(below.items >= target.first_factor)
        is_tied = below.keep(np.bincount(below.items)[below.items] > 1).counts > 0
        if is_tied.mean() >= LEAST_TIED:
            yield members


def joint_update(target: Target, latents: Sequence[Latent]) -> Update:
    if any(plate.cut for plate in target.stored):
        raise StandsAside("the model has a cut")
    tables = Tables.of(target, latents)
    order, cells = Elimination(tables), tables.cells
    if order.sizes.sum() > max(MOST_SUMMANDS_EACH * len(cells), FEW_SUMMANDS):
        raise StandsAside(f"its sums would have {order.sizes.mean():,.0f} terms for each cell")
    forest = Forest(order, list(tables.terms()), latents[0].nodes.span)
    forest.pass_messages()
    plates = [*tables.copier.plates, *forest.plates, *forest.draws()]
    runs = [*target.runs_of_all(plates), *target.refresh(cells)]
    reason = f"each is tied to few others: no table has over {order.sizes.max():,} joint values"
    method = "joint draw by variable elimination"
    return Update(cells, target.memory.describe(cells), method, reason, runs, exact=True)
