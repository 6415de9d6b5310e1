"""The floor: updates that run any valid model, by evaluating each node's Markov blanket."""

from __future__ import annotations

import numpy as np

from ppl.expr.ragged import starts_of
from ppl.kernels import sites
from ppl.kernels.block_metropolis import metropolis_blocks
from ppl.plan.sites import Blankets, Sites
from ppl.plan.target import Latent, Target
from ppl.plan.update import Update

MOST_ENUMERATED, MOST_CATEGORIES = 16, 10_000
SLICE_EVALUATIONS = 7
TUNING_SWEEPS, BLOCK_TUNING_SWEEPS = 90, 800


def is_enumerable(latent: Latent) -> bool:
    """Few values, or values that are mere labels, in whose order a slice would find no sense."""
    are_labels = any(parameter.rank for parameter in latent.nodes.law.distribution.parameters)
    width = (latent.upper - latent.lower).max()
    most = MOST_CATEGORIES if are_labels else MOST_ENUMERATED
    return latent.is_discrete and latent.is_scalar and bool(width < most)


def floor_update(
    target: Target, latent: Latent, metropolis: bool = False, blankets: Blankets | None = None
) -> Update:
    record, blankets = Sites(target, latent), blankets or Blankets.of(target, latent.cells)
    metropolis = metropolis and not latent.is_discrete
    rows, warmup = record.count, TUNING_SWEEPS
    if is_enumerable(latent):
        values = float(np.mean(latent.upper - latent.lower)) + 1
        routine, warmup = record.routine(sites.enumerate_sites, blankets, values + 0.5), 0
        method, reason = "enumeration", "it has few values, so each is tried"
    elif metropolis and latent.is_unconstrained and not latent.is_scalar:
        counts = latent.cells.counts
        factors = target.memory.allocate(int(np.sum(counts**2)))
        target.memory.values[factors] = np.concatenate([np.eye(n).ravel() for n in counts])
        scratch = target.memory.reserve(3 * counts.max())
        extra = record.node_offsets, factors[starts_of(counts**2)], scratch
        routine = record.routine(metropolis_blocks, blankets, 2, *extra)
        rows, warmup = len(latent), BLOCK_TUNING_SWEEPS
        method, reason = "block Metropolis", "Metropolis was asked for"
    elif metropolis:
        routine = record.routine(sites.metropolis_sites, blankets, 2.5)
        method, reason, warmup = "Metropolis", "Metropolis was asked for", 4 * TUNING_SWEEPS
    else:
        routine = record.routine(sites.slice_sites, blankets, SLICE_EVALUATIONS)
        method = "slice sampling" + " on pairs of cells" * latent.has_fixed_sum
        reason = "no rule applies"
    return Update(
        latent.cells.items,
        latent.name,
        method,
        reason,
        [(routine, 0, rows)],
        counters=[record.counters],
        is_metropolis=metropolis,
        least_warmup=warmup,
    )
