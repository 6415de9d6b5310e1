"""A node that is only known to lie between bounds is integrated out.

With no child left, its density integrates to P(lower <= x <= upper), which takes its place. The
node is then drawn forward, between those bounds. The bounds are those of I() or C(), and those
that dinterval, dround or any other test against a constant has put on it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.expr.ragged import Ragged
from ppl.graph.faults import located
from ppl.kernels.random import SMALLEST
from ppl.plan.target import Latent, Removed, Target


def integrate_censored(target: Target) -> Target:
    leaving = [part for latent in target.latents if len(part := _childless(target, latent))]
    if not leaving:
        return target
    gone = target.memory.mask(*(latent.cells.items for latent in leaving))
    factors = target.factors_without(gone)
    for latent in leaving:
        nodes = latent.nodes
        with located(nodes.span):
            mass = nodes.law.log_mass(*nodes.present_limits) - nodes.log_truncated_mass
            factors += target.graph.resolver.factor(
                nodes.factor(nodes.law.if_valid(mass)).take(latent.rows)
            )
    how = "integrated out, and drawn between its bounds when monitored: it has no other child"
    return replace(
        target,
        latents=[rest for latent in target.latents if len(rest := latent.without(gone))],
        factors=factors,
        removed=[*target.removed, *(Removed(latent, "censored", how) for latent in leaving)],
    )


def _childless(target: Target, latent: Latent) -> Latent:
    """The nodes that no row reads but those of their own density and bounds."""
    law, memory, cells = latent.nodes.law, target.memory, latent.cells.items
    support = [end[latent.rows] for end in latent.nodes.support] if latent.is_scalar else []
    is_narrowed = (
        support and ((latent.lower > support[0] + SMALLEST) | (latent.upper < support[1])).any()
    )
    if not ((latent.nodes.censored or is_narrowed) and law.has_cdf and not law.has("improper")):
        return latent.take(np.zeros(0, np.int64))
    dependence = target.dependence
    readers = dependence.readers(Ragged.singles(cells))
    subjects = target.subjects
    others = readers.keep(subjects[readers.items] != cells[readers.owners])
    feeds_cut = memory.mask(*(p.reads(~target.memory.known)[1] for p in target.stored if p.cut))
    return latent.take(np.flatnonzero((others.counts == 0) & ~feeds_cut[cells]))
