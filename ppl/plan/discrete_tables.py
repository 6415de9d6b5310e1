"""The rows of the density that read one or two finite latents, at each of their values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.expr.ragged import Ragged, join, split_by, spread, starts_of
from ppl.expr.walk import take
from ppl.graph.plates import Factor
from ppl.plan.discrete_rows import Copier, fold
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.update import StandsAside

MOST_VALUES, MOST_TERMS = 32, 3_000_000
FEW_VALUES = 9  # of a row, for which what they all share is not worth storing
MOST_ROUNDS = 100  # of ruling values out; to stop sooner is only to rule out fewer


def is_finite(latent: Latent) -> bool:
    width = (latent.upper - latent.lower).max()
    return latent.is_discrete and latent.is_scalar and bool(width < MOST_VALUES)


@dataclass(frozen=True)
class Terms:
    """Rows of a factor, each with a latent at one of its values and perhaps an earlier one too."""

    factor: Factor
    constants: np.ndarray  # NaN where the state decides the row's value
    later: np.ndarray  # numbers of states
    earlier: np.ndarray | None

    def take(self, rows: np.ndarray) -> Terms:
        earlier = None if self.earlier is None else self.earlier[rows]
        return Terms(self.factor.take(rows), self.constants[rows], self.later[rows], earlier)


class Tables:
    """Latents are numbered parents first. A state is a latent with one of its values."""

    def __init__(self, target: Target, cells: np.ndarray, values: Ragged) -> None:
        """Each latent in turn takes what the cells in its row of `values` hold."""
        self.target, self.cells, self.values = target, cells, values
        self.widths, self.latent_of = values.counts, values.owners
        self.copier = Copier(target, cells)
        below = target.dependence.below_each(Ragged.singles(cells))
        below = below.keep(below.items >= target.first_factor)
        readers = Ragged.of_pairs(target.dependence.size, below.items, below.owners)
        #: The instances of factors that read any latent, and the latents that each reads.
        self.instances = np.flatnonzero(readers.counts)
        self.read = readers.take(self.instances)

    @staticmethod
    def of(target: Target, latents: Sequence[Latent], window: int = MOST_VALUES) -> Tables:
        """A latent with more than MOST_VALUES values takes only its `window` least."""
        memory, cells, graph = target.memory, cells_of(latents), target.graph.dependence
        cells = cells[np.argsort(graph.rank[graph.writer[cells]], kind="stable")]
        widths = memory.upper[cells] - memory.lower[cells] + 1
        widths = np.where(widths > MOST_VALUES, np.minimum(widths, window), widths).astype(np.int64)
        owner, position = spread(widths)
        distinct, which = np.unique(memory.lower[cells][owner] + position, return_inverse=True)
        return Tables(target, cells, Ragged(widths, memory.constants(distinct)[which]))

    def terms(self) -> Iterator[Terms]:
        """All but those of the rows that read more than two latents."""
        dependence, read, origin = self.target.dependence, self.read, starts_of(self.widths)
        earlier, later = read.items[read.offsets[:-1]], read.items[read.offsets[1:] - 1]
        sizes = self.widths[later] * np.where(read.counts == 2, self.widths[earlier], 1)
        small = np.flatnonzero(read.counts <= 2)
        if sizes[small].sum() > MOST_TERMS:
            raise StandsAside(f"the sum would have over {MOST_TERMS:,} terms")
        kinds = 2 * dependence.plate_of(self.instances) + (read.counts == 2)
        for kind, part in split_by(kinds[small]):
            number, is_pair = divmod(kind, 2)
            owner, position = spread(sizes[small[part]])
            rows = small[part][owner]
            a, b = np.divmod(position, self.widths[later[rows]])
            states = np.array([origin[later[rows]] + b, origin[earlier[rows]] + a][: 1 + is_pair])
            factor = dependence.plates[number]
            assert isinstance(factor, Factor)
            factor = factor.take(self.instances[small[part]] - dependence.first[number])
            if sizes[small[part]].max() > FEW_VALUES:
                factor = self.copier.hoisted(factor)
            tiled = _at_rows(factor, owner)
            old, new = self.cells[self.latent_of[states]], self.values.items[states]
            expr, constants = fold(
                self.copier.copy(tiled.expr, old, new), len(rows), self.target.memory
            )
            yield Terms(
                Factor(tiled.nodes, expr, factor.span),
                constants,
                states[0],
                states[1] if is_pair else None,
            )

    def possible(self, terms: Sequence[Terms]) -> np.ndarray:
        """A mask of states, less those of density zero whatever the other unknowns are.

        A state goes if a row of its own is -Inf, or if in some row it has no partner left.
        """
        possible = np.ones(len(self.latent_of), bool)
        for one in terms:
            if one.earlier is None:
                possible[one.later[one.constants == -np.inf]] = False
        pairs = [(t.earlier, t.later, t.constants) for t in terms if t.earlier is not None]
        if not any((constants == -np.inf).any() for _, _, constants in pairs):
            return possible
        ends = join([a for a, _, _ in pairs]), join([b for _, b, _ in pairs])
        is_open = np.concatenate([constants != -np.inf for _, _, constants in pairs])
        links = np.unique(ends[0] * len(possible) + ends[1], return_inverse=True)[1]
        is_open = np.bincount(links, ~is_open)[links] == 0
        # Each end of a link, with the latent at its other end.
        sides = [
            np.unique(mine * len(self.cells) + self.latent_of[other], return_inverse=True)
            for mine, other in (ends, ends[::-1])
        ]
        for _ in range(MOST_ROUNDS):
            before, holds = possible.sum(), is_open & possible[ends[0]] & possible[ends[1]]
            for distinct, which in sides:
                possible[distinct[np.bincount(which, holds) == 0] // len(self.cells)] = False
            if possible.sum() == before:
                break
        return possible


def _at_rows(factor: Factor, rows: np.ndarray) -> Factor:
    """Rows may repeat."""
    return Factor(factor.nodes[rows], take(factor.expr, rows), factor.span)
