"""Nodes with no observed descendant leave the chain, and are drawn forward when monitored.

Their densities integrate to one, whatever their parents are. A node that is improper, or bounded
by I() or C(), counts as observed: its density does not.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.graph import Graph
from ppl.plan.target import Latent, Removed, Target


def target_of(graph: Graph, forward: bool) -> Target:
    unobserved = [nodes for nodes in graph.nodes if not nodes.observed]
    target = Target.of(
        graph, {n: np.flatnonzero(n.influential | (not forward)) for n in unobserved}
    )
    is_free = ~graph.memory.known
    leaves = [Latent.of(n, np.flatnonzero(~n.influential), is_free) for n in unobserved if forward]
    how = "drawn forward, when monitored: it has no observed descendant"
    return replace(
        target, removed=[Removed(latent, "forward", how) for latent in leaves if len(latent)]
    )
