"""The parts of a target that are independent of one another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ppl.expr.ragged import split_by
from ppl.plan.target import Latent, Target


def components(target: Target, among: Sequence[Latent] | None = None) -> Iterator[list[Latent]]:
    """The plates of nodes, by default all of them, in sets that share no factor."""
    latents = target.latents if among is None else among
    leader = list(range(len(latents)))
    owner = np.full(target.dependence.size, -1)

    def find(k: int) -> int:
        while leader[k] != k:
            leader[k] = leader[leader[k]]
            k = leader[k]
        return k

    for k, latent in enumerate(latents):
        below = target.factors_below(latent.cells.items)
        for other in set(owner[below].tolist()) - {-1}:
            leader[find(other)] = find(k)
        owner[below] = k
    for _, members in split_by(np.array([find(k) for k in range(len(leader))], np.int64)):
        yield [latents[k] for k in members]
