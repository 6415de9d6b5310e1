"""From a graph to a sampler that the run loop can drive."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.codegen import work_of
from ppl.data import Dataset
from ppl.graph import Graph
from ppl.graph.nodes import Nodes
from ppl.jit import Routine, Schedule, generated_sources, link
from ppl.kernels.cells import record, repeat
from ppl.plan import Choices, make_plan
from ppl.plan.ancestral import ancestral_runs
from ppl.plan.explain import explain
from ppl.run import sampler
from ppl.run.chain import Chain, Program
from ppl.run.inits import place_inits
from ppl.run.monitors import Monitors
from ppl.run.start import Starter
from ppl.syntax.tree import Index, Name

LEAST_WARMUP = 40


class CompiledModel:
    """It compiles nothing until the first chain starts."""

    def __init__(
        self,
        graph: Graph,
        choices: Choices,
        monitor: Sequence[Name | Index] | None,
        starts: Sequence[Dataset],
    ) -> None:
        monitors = Monitors(graph, monitor)
        self.layout, self.notes, self.warnings = monitors.layout, monitors.notes, monitors.warnings
        inits = [place_inits(graph, given, self.warnings) for given in starts]
        self.plan = plan = make_plan(graph, choices)
        self.exact = plan.exact
        self.least_warmup = max([LEAST_WARMUP, *(update.least_warmup for update in plan.updates)])
        self._starter = Starter(plan.target, inits)
        leaves = [removed.latent for removed in plan.target.removed]
        forward = ancestral_runs(plan.target, monitors.cells, leaves, Nodes.draw)
        sweep = Schedule(plan.sweep)
        self._program = Program(
            plan.updates,
            Routine(repeat, sweep, -1),
            Routine(record, sweep, Schedule(forward), monitors.cells, len(monitors.cells)),
            Schedule(plan.target.log_density()),
            work_of(plan.sweep) + 5,
            work_of(forward) + 2 * len(monitors.cells),
            graph.memory.reserve(1),
        )
        self._code = (
            self._program.sweeps,
            self._program.record,
            self._starter.density,
            self._starter.draw,
        )

    def explain(self) -> str:
        return explain(self.plan)

    def source(self) -> str:
        return "\n\n".join(generated.source for generated in generated_sources(*self._code))

    def start(self, number: int, rng: np.random.Generator) -> Chain:
        link(*self._code)
        memory = self.plan.target.memory.initial()
        self._starter.start(number, memory, rng)
        shared = len(self._starter.inits)
        if number == shared > 0:
            self.notes.append(
                f"Chains share the given starting values, of which there {'is 1 set' if shared == 1 else f'are {shared} sets'}."
            )
        for update in self.plan.updates:
            update.prepare(memory, rng)
        return Chain(self._program, memory, rng)

    def review(self, chains: Sequence[sampler.Chain], may_retune: bool) -> sampler.Review:
        memories = [chain.memory for chain in chains]
        findings = [update.review(memories, may_retune) for update in self.plan.updates]
        return sampler.Review(
            [finding.report for finding in findings if finding.report],
            any(finding.retune for finding in findings),
            tuple(doubt for finding in findings for doubt in finding.doubts),
            tuple(warning for finding in findings for warning in finding.warnings),
        )


def build(
    graph: Graph,
    choices: Choices,
    monitor: Sequence[Name | Index] | None,
    starts: Sequence[Dataset],
) -> CompiledModel:
    return CompiledModel(graph, choices, monitor, starts)
