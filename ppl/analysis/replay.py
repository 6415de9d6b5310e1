"""Computing any cells of a model from given values of its unknowns, one draw at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.codegen import Code
from ppl.errors import ModelError
from ppl.expr.nodes import Expr
from ppl.graph import Graph
from ppl.graph.nodes import Nodes
from ppl.jit import Schedule, link, rng_address
from ppl.plan.ancestral import ancestral_runs
from ppl.plan.target import Latent, Target
from ppl.results.draws import Draws
from ppl.results.layout import Layout
from ppl.results.storage import allocate, pieces
from ppl.run.monitors import addresses
from ppl.run.recording import replay
from ppl.run.settings import whole_number


class Replay:
    """Unknowns that are not given are drawn forward from their parents."""

    def __init__(self, graph: Graph, given: np.ndarray, wanted: np.ndarray) -> None:
        memory = graph.memory
        is_free = ~(memory.known | memory.mask(given, *(plate.cells for plate in graph.determined)))
        unobserved = [nodes for nodes in graph.nodes if not nodes.observed]
        sources = [Latent.of(nodes, np.arange(nodes.size), is_free) for nodes in unobserved]
        target = Target(graph, Code(memory), [], [])
        self._schedule = Schedule(ancestral_runs(target, wanted, sources, _draw))
        link(self._schedule)
        self._memory = memory.initial()
        self.given, self.wanted = np.ascontiguousarray(given), np.ascontiguousarray(wanted)

    def __call__(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(chain, draw, given cell) to (chain, draw, wanted cell)."""
        results = allocate((values.shape[0], values.shape[1], len(self.wanted)))
        for piece in pieces(values, len(self._memory)):
            rows = np.ascontiguousarray(values[piece])
            count = rows.shape[0] * rows.shape[1]
            inputs = rows, self.given, len(self.given)
            outputs = results[piece], self.wanted, len(self.wanted)
            replay.native(
                self._schedule.address, self._memory, rng_address(rng), count, *inputs, *outputs
            )
        return results


def _draw(nodes: Nodes) -> Expr:
    if nodes.law.has("improper"):
        statement = nodes.written(0).statement
        message = f"{statement.name} cannot be drawn: its prior is improper"
        hint = "give it a proper prior, or a value with --parameters"
        raise ModelError(message, statement.span, hint)
    return nodes.draw()


def generator(seed: int) -> np.random.Generator:
    """A stream apart from those of a run with this seed."""
    return np.random.Generator(np.random.PCG64([whole_number("seed", seed), 1]))


def given_states(graph: Graph, states: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The cells that every state holds, and their values."""
    held = ~np.isnan(states.matrix).any((0, 1))
    values = states.matrix if held.all() else states.matrix[:, :, held]
    return addresses(graph, states.layout)[held], values


def replayed(
    graph: Graph, given: Sequence[np.ndarray], layout: Layout, rng: np.random.Generator
) -> np.ndarray:
    cells, values = given
    return Replay(graph, cells, addresses(graph, layout))(values, rng)
