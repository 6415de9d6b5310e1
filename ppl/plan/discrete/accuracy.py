"""Choosing how many points a sum needs, where it stands for an integral or an endless series.

It needs the fewest that agree with twice as many at the mode of the unknowns that remain, and far
out on both sides of each. The chains then go on comparing the two, and a run in which they
differ starts again without the rule.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from ppl.expr.nodes import Cell
from ppl.jit import Schedule
from ppl.plan.ancestral import ancestral_runs
from ppl.plan.coordinates import density_of
from ppl.plan.hamiltonian import Unconstrained
from ppl.plan.hamiltonian.mode import find_bulk, laplace_factor
from ppl.plan.target import Check, Latent, Target, cells_of
from ppl.plan.transforms import transform
from ppl.plan.update import StandsAside

MOST_OTHERS = 40
EXTREME = 5.0  # standard deviations from the mode
LATER_TOLERANCE = 1e-3  # on the whole log density, in a chain


def can_be_checked(target: Target, leaving: Sequence[Latent]) -> bool:
    """Whether the unknowns that remain are few and continuous, so that they have a mode to find."""
    rest = [latent for latent in target.latents if latent not in leaving]
    return 0 < len(cells_of(rest)) <= MOST_OTHERS and not any(x.is_discrete for x in rest)


def accurate(
    marginal: Callable[[int], Target],
    sizes: Sequence[int],
    tolerance: float,
    rule: str,
    standard: Callable[[int], Target] | None = None,
) -> Target:
    """The marginal at the first size that is enough.

    `standard` is a slower and safer form of it, if any. That is the judge, and the second choice.
    """
    forms = [cache(form) for form in (marginal, standard) if form]
    judge, extremes = forms[-1], cache(lambda size: _extremes(forms[-1](size)))
    for size, form in product(sizes, forms):
        target, gap = form(size), _Gap(form(size), judge(2 * size))
        # A sum that is too short moves the mode, so the longer one finds it again.
        if all(gap.is_within(tolerance, extremes(2 * n)) for n in (sizes[0], size)):
            break
    else:
        raise StandsAside(f"{sizes[-1]} points do not give the log density to within {tolerance:g}")
    name = target.removed[-1].latent.name
    doubt = f"a chain went where the sum over {name} is inexact; run without the rule {rule}"
    check = Check(rule, lambda v: gap.is_within(LATER_TOLERANCE, [v[gap.cells]]), doubt)
    return replace(target, checks=[*target.checks, check])


class _Gap:
    """Compares the log densities of two targets, at given values of their unknowns."""

    def __init__(self, *targets: Target) -> None:
        self.memory, self.cells = targets[0].memory, cells_of(targets[0].latents)
        self._densities = [Schedule([*t.refresh_all(), *t.log_density()]) for t in targets]

    def is_within(self, tolerance: float, states: Sequence[np.ndarray]) -> bool:
        v = self.memory.initial()
        for values in states:
            v[self.cells] = values
            one, other = (density(v, None) for density in self._densities)
            if (np.isfinite(one) or np.isfinite(other)) and not abs(one - other) < tolerance:
                return False
        return True


@np.errstate(all="ignore")
def _extremes(target: Target) -> list[np.ndarray]:
    """The values of the unknowns at the mode, and where each is far from it on either side."""
    memory, rng = target.memory, np.random.default_rng(0)
    density = density_of(target, [transform(target, x) for x in target.latents], alone=True)
    cells, jitter = cells_of(target.latents), Cell(memory.allocate(1))
    centres = ancestral_runs(target, cells, target.latents, lambda nodes: nodes.start(jitter))
    start = Schedule([*centres, *target.refresh_all()])
    v = memory.initial()
    v[jitter.addresses] = 0.0
    start(v, rng)
    objective = Unconstrained(density, v, rng)
    q = objective.enter()
    if not objective(q)[0] > -np.inf:
        raise StandsAside("the centre of the priors is not a valid point to check its error from")
    bulk = find_bulk(objective, q, density.bounded, rng)
    factor = laplace_factor(objective, bulk)
    covariance = factor @ factor.T
    steps = EXTREME * covariance / np.sqrt(covariance.diagonal())[:, None]
    states = []
    for step in (0 * q, *steps, *-steps):
        objective.leave(bulk.q + step)
        states.append(v[cells])
    return states
