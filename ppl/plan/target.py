"""What the chain samples: its unknowns, and the factors of their joint density."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ppl.codegen import Code, Run
from ppl.codegen.lean import without_constants
from ppl.expr.nodes import STATE, Expr
from ppl.expr.ragged import NO_ROWS, Ragged, join
from ppl.graph import Graph
from ppl.graph.dependence import Dependence
from ppl.graph.memory import Memory
from ppl.graph.nodes import Nodes
from ppl.graph.plates import Definition, Factor, Stored
from ppl.graph.resolve import cells_read
from ppl.plan.update import StandsAside

Range = tuple[Definition, int, int]  # rows of a plate


@dataclass(frozen=True, eq=False)
class Latent:
    """Some rows of a plate of nodes, with the unknown cells of each."""

    nodes: Nodes
    rows: np.ndarray
    cells: Ragged

    @staticmethod
    def of(nodes: Nodes, rows: np.ndarray, is_free: np.ndarray) -> Latent:
        cells = nodes.cells.take(rows)
        latent = Latent(nodes, rows, cells.keep(is_free[cells.items]))
        return latent.take(np.flatnonzero(latent.cells.counts))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: np.ndarray) -> Latent:
        return (
            self
            if len(which) == len(self)
            else Latent(self.nodes, self.rows[which], self.cells.take(which))
        )

    def without(self, cells: np.ndarray) -> Latent:
        """The nodes that have no cell in the mask."""
        return self.take(np.flatnonzero(self.cells.keep(cells[self.cells.items]).counts == 0))

    @property
    def name(self) -> str:
        return self.nodes.memory.describe(self.cells.items)

    @property
    def variable(self) -> str:
        return self.nodes.statement.name

    @property
    def is_discrete(self) -> bool:
        return self.nodes.law.is_discrete

    @property
    def is_scalar(self) -> bool:
        return not self.nodes.law.is_multivariate

    @property
    def is_definite(self) -> bool:
        return self.nodes.law.distribution.support == "definite"

    @property
    def has_fixed_sum(self) -> bool:
        return bool((self.nodes.memory.block[self.cells.items] >= 0).any())

    @property
    def lower(self) -> np.ndarray:
        return self.nodes.memory.lower[self.cells.items]

    @property
    def upper(self) -> np.ndarray:
        return self.nodes.memory.upper[self.cells.items]

    @property
    def is_unconstrained(self) -> bool:
        """Whether each cell ranges freely over the real line."""
        is_bounded = np.isfinite(self.lower).any() or np.isfinite(self.upper).any()
        return not (is_bounded or self.is_discrete or self.is_definite or self.has_fixed_sum)


def cells_of(latents: Sequence[Latent]) -> np.ndarray:
    return join([latent.cells.items for latent in latents])


def ranges_of(dependence: Dependence, instances: np.ndarray) -> list[Range]:
    """Instances in an order that they may be computed in, as runs of consecutive rows."""
    ordered = instances[np.argsort(dependence.rank[instances])]
    plates = dependence.plate_of(ordered)
    starts = np.flatnonzero(
        (np.diff(ordered, prepend=-2) != 1) | (np.diff(plates, prepend=-1) != 0)
    )
    firsts = ordered[starts] - dependence.first[plates[starts]]
    lasts = firsts + np.diff(starts, append=len(ordered))
    listed = zip(plates[starts].tolist(), firsts.tolist(), lasts.tolist(), strict=True)
    return [(dependence.plates[plate], first, last) for plate, first, last in listed]


@dataclass(frozen=True)
class Blanket:
    """What depends on some cells: stored rows, in order, and factors."""

    stored: list[Range]
    factors: list[Factor]
    cells: np.ndarray  # those cells and the stored ones

    @property
    def formulas(self) -> list[Expr]:
        """Of the stored plates, once each. An array procedure has none."""
        plates = dict.fromkeys(plate for plate, _, _ in self.stored)
        return [plate.expr for plate in plates if isinstance(plate, Stored)]


@dataclass(frozen=True)
class Removed:
    """Nodes that a rule took out of the chain."""

    latent: Latent
    rule: str
    how: str
    #: Makes the plates that draw them from their posterior, unless their own law does that.
    draws: Callable[[], Sequence[Definition]] | None = None


@dataclass(frozen=True)
class Check:
    """Of a rule's approximation, in a chain's memory."""

    rule: str
    holds: Callable[[np.ndarray], bool]
    doubt: str  # what to say if it does not


@dataclass(frozen=True, eq=False)
class Target:
    graph: Graph
    code: Code
    latents: list[Latent]
    factors: list[Factor]  # resolved
    removed: list[Removed] = field(default_factory=list)
    #: Plates that take precedence over the graph's definitions, or fill cells that it does not.
    own: list[Definition] = field(default_factory=list)
    #: For a plate of nodes, the rules that nearly applied, and what stopped each.
    obstacles: dict[Latent, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for `explain`, on rewrites that remove no node
    checks: list[Check] = field(default_factory=list)
    wanted: np.ndarray = field(default_factory=lambda: NO_ROWS)  # cells recorded at every draw
    #: In an update's own target: stored cells that it moves, and the cells that then follow them.
    given: np.ndarray = field(default_factory=lambda: NO_ROWS)
    outputs: np.ndarray = field(default_factory=lambda: NO_ROWS)

    @staticmethod
    def of(graph: Graph, in_chain: dict[Nodes, np.ndarray]) -> Target:
        """The posterior of the given rows of unobserved nodes, which must hold their ancestors."""
        memory = graph.memory
        is_free = ~(memory.known | memory.mask(*(plate.cells for plate in graph.determined)))
        latents = [Latent.of(nodes, rows, is_free) for nodes, rows in in_chain.items()]
        factors = [nodes.factor() for nodes in graph.nodes if nodes.observed]
        factors += [nodes.factor().take(rows) for nodes, rows in in_chain.items() if rows.size]
        resolved = [
            part
            for factor in (*factors, *graph.constraints)
            for part in graph.resolver.factor(factor)
        ]
        return Target(graph, Code(memory), [latent for latent in latents if len(latent)], resolved)

    @property
    def memory(self) -> Memory:
        return self.graph.memory

    def note(self, latent: Latent, rule: str, obstacle: str) -> None:
        self.obstacles.setdefault(latent, {}).setdefault(rule, obstacle)

    @contextmanager
    def trying(self, rule: str, *latents: Latent) -> Iterator[None]:
        """Leave the block if the rule stands aside, and note any reason that it gives."""
        try:
            yield
        except StandsAside as obstacle:
            for latent in latents if obstacle.args else ():
                self.note(latent, rule, str(obstacle))

    @cached_property
    def live_factors(self) -> list[Factor]:
        return [factor for factor in self.factors if without_constants(factor.expr).has(STATE)]

    @cached_property
    def stored(self) -> list[Definition]:
        """The stored nodes that the factors need. Every update leaves them up to date."""
        read = [cells for plate in (*self.own, *self.live_factors) for cells in cells_read(plate)]
        return [*self.own, *self.graph.resolver.needed_by(read, self.given)]

    @cached_property
    def dependence(self) -> Dependence[Definition | Factor]:
        """Stored rows come first. Nothing depends on anything through a cut."""
        uncut: list[Definition | Factor] = [plate for plate in self.stored if not plate.cut]
        return Dependence([*uncut, *self.live_factors], self.memory)

    @property
    def first_factor(self) -> int:
        """The instances from this one on are factors."""
        return int(self.dependence.first[-1 - len(self.live_factors)])

    @cached_property
    def subjects(self) -> np.ndarray:
        """For each instance of a factor, a cell of the node whose density it is; else -1."""
        return join(
            [np.full(self.first_factor, -1), *(factor.nodes for factor in self.live_factors)]
        )

    def factors_below(self, cells: np.ndarray) -> np.ndarray:
        below = self.dependence.below(cells)
        return below[below >= self.first_factor]

    def factors_at(self, instances: np.ndarray) -> list[Factor]:
        parts = self.dependence.by_plate(instances)
        return [plate.take(rows) for plate, rows in parts if isinstance(plate, Factor)]

    def factors_without(self, is_gone: np.ndarray) -> list[Factor]:
        """Less the rows that are the densities of the nodes in a mask."""
        kept = (factor.take(np.flatnonzero(~is_gone[factor.nodes])) for factor in self.factors)
        return [factor for factor in kept if factor.size]

    def blanket(self, cells: np.ndarray) -> Blanket:
        below = self.dependence.below(cells)
        stored = below[below < self.first_factor]
        changed = join([cells, np.sort(self.dependence.outputs.take(stored).items)])
        return Blanket(
            ranges_of(self.dependence, stored), self.factors_at(below[len(stored) :]), changed
        )

    def runs(self, ranges: Sequence[Range]) -> list[Run]:
        return [run for plate, first, last in ranges for run in self.code.runs(plate, first, last)]

    def in_order(self, plates: Sequence[Definition]) -> list[Run]:
        """Runs for some plates, after those for the stored nodes that they read."""
        read = [cells for plate in plates for cells in cells_read(plate)]
        needed = self.graph.resolver.needed_by(read, self.given)
        return self.runs_of_all([*(plate for plate in needed if not plate.cut), *plates])

    def runs_of_all(self, plates: list[Definition]) -> list[Run]:
        dependence = Dependence(plates, self.memory)
        return self.runs(ranges_of(dependence, np.arange(dependence.size)))

    def refresh(self, cells: np.ndarray) -> list[Run]:
        """Bring the stored nodes up to date after these cells have changed."""
        if not self.first_factor:
            return []
        below = self.dependence.below(cells)
        return self.runs(ranges_of(self.dependence, below[below < self.first_factor]))

    def refresh_all(self) -> list[Run]:
        """Through the cuts too."""
        return self.runs_of_all(self.stored)

    def log_density(self) -> list[Run]:
        """Up to a constant, once the stored nodes are up to date."""
        return [(self.code.by_row(factor), 0, factor.size) for factor in self.live_factors]
