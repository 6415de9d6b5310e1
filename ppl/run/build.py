"""From a graph to a sampler that the run loop can drive."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ppl.codegen import Run, work_of
from ppl.data import Dataset
from ppl.errors import out_of_memory
from ppl.expr.nodes import Cell
from ppl.expr.ragged import join
from ppl.graph import Graph
from ppl.graph.nodes import Nodes
from ppl.jit import Schedule, generated_sources, link
from ppl.plan import Choices, make_plan
from ppl.plan.ancestral import ancestral_runs
from ppl.plan.explain import explain
from ppl.plan.target import cells_of
from ppl.results.draws import Draws
from ppl.results.layout import Layout
from ppl.run import sampler
from ppl.run.chain import Chain, Program, Reading
from ppl.run.inits import Inits, place_inits
from ppl.run.monitors import Monitors, addresses, layout_of
from ppl.run.recording import sweep_and_record
from ppl.run.start import Starter
from ppl.syntax.tree import Index, Name

LEAST_WARMUP = 40


class CompiledModel:
    """It compiles nothing until the first chain starts."""

    def __init__(
        self,
        graph: Graph,
        choices: Choices,
        monitor: Sequence[Name | Index] | Layout | None,
        starts: Sequence[Dataset],
    ) -> None:
        self.graph, memory = graph, graph.memory
        monitors = Monitors(graph, monitor)
        self.layout, self.notes, self.warnings = monitors.layout, monitors.notes, monitors.warnings
        self._inits = [place_inits(graph, given, self.warnings) for given in starts]
        self._jitter = Cell(memory.allocate(1))
        self.plan = plan = make_plan(graph, choices, monitors.cells)
        self.exact = plan.exact
        self.least_warmup = max([LEAST_WARMUP, *(update.least_warmup for update in plan.updates)])
        latents = plan.target.latents
        self._latest_layout = layout_of(graph, cells_of(latents))
        self.state_layout = layout_of(graph, self._state_cells())
        state_cells = addresses(graph, self.state_layout)
        draw, state = self._drawing_back(monitors.cells), self._drawing_back(state_cells)
        self.states_are_free = not state
        moving = cells_of([one for one in latents if one.is_scalar and not one.is_discrete])
        moving = moving[memory.lower[moving] < memory.upper[moving]]
        self.continuous = np.flatnonzero(np.isin(monitors.cells, moving))
        self._program = Program(
            plan.updates,
            Schedule(plan.sweep),
            Reading(Schedule(draw), monitors.cells),
            Reading(Schedule(plan.log_density()), np.array([memory.reserve(1)])),
            Reading(Schedule(state), state_cells),
            round(work_of(plan.sweep)) + 5,
            round(work_of(draw)) + 2 * len(monitors.cells),
            memory.reserve(1),
        )
        self.size = memory.size  # the cells after these are scratch, for finding a start

    def _state_cells(self) -> np.ndarray:
        """Every unknown but those drawn forward, which can be drawn again from the rest."""
        target = self.plan.target
        unknown = join([nodes.cells.items for nodes in self.graph.nodes if not nodes.observed])
        forward = cells_of([gone.latent for gone in target.removed if gone.rule == "forward"])
        return unknown[~(target.memory.known | target.memory.mask(forward))[unknown]]

    def _drawing_back(self, cells: np.ndarray) -> list[Run]:
        """Runs that set whichever of the cells the sweep does not."""
        target = self.plan.target
        return ancestral_runs(target, cells, [gone.latent for gone in target.removed], Nodes.draw)

    @cached_property
    def _starter(self) -> Starter:
        return Starter(self.plan.target, self._inits, self._jitter)

    @property
    def code(self) -> tuple[Schedule, ...]:
        return self._program.sweep, self._program.draw.schedule, self._program.density.schedule

    @cached_property
    def identity(self) -> str:
        """Equal for two builds whose chains may take each other's memory."""
        symbols = [generated.symbol for generated in generated_sources(*self.code)]
        return hashlib.sha256(repr((symbols, self.size)).encode()).hexdigest()

    def explain(self) -> str:
        return explain(self.plan)

    def source(self) -> str:
        first = self._program.sweep, self._program.state.schedule  # whatever is monitored
        code = generated_sources(*first, *self.code, self._starter.density, self._starter.draw)
        return "\n\n".join(generated.source for generated in code)

    def blank(self) -> np.ndarray:
        """The memory of a chain that has not started."""
        return self._starter.blank()

    def chain(
        self, memory: np.ndarray, rng: np.random.Generator, state_rng: np.random.Generator
    ) -> Chain:
        link(sweep_and_record, *self.code)
        return Chain(self._program, memory, rng, state_rng)

    def start(self, number: int, rng: np.random.Generator) -> Chain:
        starter = self._starter
        link(sweep_and_record, *self.code, starter.density, starter.draw)
        memory = self.blank()
        starter.start(number, memory, rng)
        if number == (shared := len(self._inits)) > 0:
            sets = "is 1 set" if shared == 1 else f"are {shared} sets"
            self.notes.append(f"Chains share the given starting values, of which there {sets}.")
        for update in self.plan.updates:
            update.prepare(memory, rng)
        return self.chain(memory, rng, rng.spawn(1)[0])

    def latest(self, chains: Sequence[sampler.Chain]) -> Draws:
        """The unknowns that are in the chains, as they stand."""
        cells = addresses(self.graph, self._latest_layout)
        return Draws(self._latest_layout, np.array([[chain.memory[cells]] for chain in chains]))

    def start_from(self, latest: Draws) -> None:
        """Before any chain starts, take each one's starting values from another build's."""
        cells = addresses(self.graph, latest.layout)
        free = ~self.graph.memory.known[cells]
        self._inits = [Inits(cells[free], values[0, free]) for values in latest.matrix]

    def rearranged(self, states: Draws) -> np.ndarray:
        """Another build's states in this one's layout, with NaN for what they lack."""
        matrix = np.full((states.chains, states.draws, self.state_layout.width), np.nan)
        _, own, theirs = np.intersect1d(
            self._program.state.cells, addresses(self.graph, states.layout), return_indices=True
        )
        matrix[:, :, own] = states.matrix[:, :, theirs]
        return matrix

    def confer(self, chains: Sequence[sampler.Chain]) -> None:
        for update in self.plan.updates:
            update.confer([chain.memory for chain in chains])

    def review(self, chains: Sequence[sampler.Chain], may_retune: bool) -> sampler.Review:
        memories = [chain.memory for chain in chains]
        findings = [update.review(memories, may_retune) for update in self.plan.updates]
        failed = [c for c in self.plan.target.checks if not all(map(c.holds, memories))]
        return sampler.Review(
            [finding.report for finding in findings if finding.report],
            any(finding.retune for finding in findings),
            (
                *(doubt for finding in findings for doubt in finding.doubts),
                *(c.doubt for c in failed),
            ),
            tuple(warning for finding in findings for warning in finding.warnings),
            (*(check.rule for check in failed), *(rule for one in findings for rule in one.unfit)),
        )


def build(
    graph: Graph,
    choices: Choices,
    monitor: Sequence[Name | Index] | Layout | None,
    starts: Sequence[Dataset],
) -> CompiledModel:
    try:
        return CompiledModel(graph, choices, monitor, starts)
    except MemoryError:
        raise out_of_memory() from None
