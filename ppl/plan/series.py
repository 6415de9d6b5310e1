"""Recognising latent effects: series, panels of series, or independent ones.

Each cell has a centre and a spread that read at most one other cell of the set, its predecessor,
and is the predecessor of at most one. Every other factor reads one cell of the set in each row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.errors import Span
from ppl.expr.bounds import Bounds
from ppl.expr.nodes import Cell, Expr, Nested, Op, column
from ppl.expr.ragged import join
from ppl.expr.separate import CONSTANT, LINEAR, SQUARE, NotSeparable, X, separate
from ppl.expr.simplify import op
from ppl.expr.walk import nodes, take, taker, touches
from ppl.graph.plates import Factor
from ppl.graph.value import Value
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.transforms import require_free_parameters
from ppl.plan.update import StandsAside


@dataclass(frozen=True)
class Transition:
    """The mean and precision of some members, given their predecessors."""

    members: np.ndarray
    mean: Expr
    precision: Expr
    span: Span

    def take(self, rows: np.ndarray) -> Transition:
        move = taker(rows)
        return Transition(self.members[rows], move(self.mean), move(self.precision), self.span)


@dataclass(frozen=True)
class Spread:
    """The centre and the spread of some nodes' distributions."""

    cells: np.ndarray
    centre: Expr
    spread: Expr
    span: Span


@dataclass(frozen=True, eq=False)
class States(Latent):
    """The cells base + gain * e of a recursion, in the place of the nodes e."""

    recursion: str
    base: Expr
    gain: Expr

    @property
    def variable(self) -> str:
        return self.recursion


def is_normal_like(latent: Latent) -> bool:
    law = latent.nodes.law
    is_free = latent.is_scalar and latent.is_unconstrained and not latent.nodes.statement.bounds
    return is_free and law.has("centre") and law.has("spread")


def spreads_of(target: Target, latent: Latent) -> Iterator[Spread]:
    """Resolved, in as many parts as that takes."""
    law, span, resolver = latent.nodes.law, latent.nodes.span, target.graph.resolver
    both = [take(law.clause(name).flat(), latent.rows) for name in ("centre", "spread")]
    for part in resolver.factor(Factor(np.arange(len(latent)), Op("+", tuple(both)), span)):
        centre, spread = (resolver.whole(take(expr, part.nodes), part.size) for expr in both)
        if isinstance(latent, States):
            base, gain = (take(expr, part.nodes) for expr in (latent.base, latent.gain))
            centre, spread = base + gain * centre, op("abs", gain) * spread
        yield Spread(latent.cells.items[part.nodes], centre, spread, span)


def candidate_series(latents: Sequence[Latent]) -> list[list[Latent]]:
    """The plates of each unbounded variable of several cells, the largest variable first."""
    by_name: dict[str, list[Latent]] = {}
    for latent in latents:
        if latent.is_scalar and latent.is_unconstrained:
            by_name.setdefault(latent.variable, []).append(latent)
    several = (plates for plates in by_name.values() if len(cells_of(plates)) > 1)
    return sorted(several, key=lambda plates: -len(cells_of(plates)))


class Series:
    """Members are numbered so that each comes after its predecessor."""

    def __init__(self, target: Target, latents: Sequence[Latent]) -> None:
        self.target, self.latents, dependence = target, latents, target.graph.dependence
        for latent in latents:
            if not (is_normal_like(latent) and is_normal(latent)):
                raise StandsAside(f"{latent.name} is not a plate of unbounded normal scalars")
        require_free_parameters(target, latents)
        cells = cells_of(latents)
        self.cells = cells[np.argsort(dependence.rank[dependence.writer[cells]])]
        self.size, self.name = len(cells), target.memory.describe(cells)
        parts = [part for latent in latents for part in spreads_of(target, latent)]
        self._member = np.full(len(target.memory.values), -1)
        self._member[self.cells] = np.arange(self.size)
        self._stored = target.memory.mask(target.blanket(cells).cells) & (self._member < 0)
        sharpen = Bounds(target.memory).sharpen
        unordered = [
            Transition(self._member[p.cells], p.centre, sharpen(p.spread**-2), p.span)
            for p in parts
        ]
        self.transitions = [t.take(np.argsort(t.members)) for t in unordered]
        before = join(
            [
                self._members_read(len(t.members), t.span, t.mean, t.precision)
                for t in self.transitions
            ]
        )
        self.successor = np.full(self.size, -1)
        self.successor[before[before >= 0]] = join([t.members for t in self.transitions])[
            before >= 0
        ]
        self.is_serial = bool((before >= 0).any())
        if (self.successor >= 0).sum() < (before >= 0).sum():
            raise StandsAside(f"a cell of {self.name} has several successors")
        #: The factors that read the set, with the member that each row describes or reads.
        self.priors: list[tuple[Factor, np.ndarray]] = []
        self.children: list[tuple[Factor, np.ndarray]] = []
        for factor in target.factors_at(target.factors_below(cells)):
            if ((own := self._member[factor.nodes]) >= 0).all():
                self.priors.append((factor, own))
            else:
                self.children.append(
                    (factor, self._members_read(factor.size, factor.span, factor.expr))
                )

    def _members_read(self, size: int, span: Span, *exprs: Expr) -> np.ndarray:
        found, is_member = np.full(size, -1), self._member >= 0
        for node in nodes(*exprs):
            if isinstance(node, Nested) and touches(node.body, is_member | self._stored):
                raise StandsAside(
                    f"line {span.line} reads {self.name} in a sum or at a random index"
                )
            if isinstance(node, Cell):
                members = column(self._member[node.addresses], size)
                if self._stored[node.addresses].any():
                    raise StandsAside(f"line {span.line} reads {self.name} through a stored node")
                if ((members >= 0) & (found >= 0) & (members != found)).any():
                    raise StandsAside(f"line {span.line} reads two cells of {self.name} at once")
                found = np.maximum(found, members)
        return found

    def moved(self, addresses: np.ndarray, places: np.ndarray, copy: np.ndarray) -> np.ndarray:
        """Addresses, with each member's replaced by its place in a given copy of the set."""
        members = self._member[addresses]
        return (
            np.where(members >= 0, places[copy, members], addresses)
            if (members >= 0).any()
            else addresses
        )


def is_normal(latent: Latent) -> bool:
    """Whether it is unbounded with a centre and, if it is a scalar, normal."""
    return latent.is_unconstrained and not latent.nodes.statement.bounds and has_normal_law(latent)


def has_normal_law(latent: Latent) -> bool:
    nodes = latent.nodes
    if latent.is_discrete or not nodes.law.has("centre"):
        return False
    if not latent.is_scalar:
        return True
    density = nodes.law.clause("logpdf", x=Value(nodes.scope, nodes.scope.each, X))
    try:
        bases = separate(density.expr, positive=False).keys()
    except NotSeparable:
        return False
    return SQUARE in bases and bases <= {CONSTANT, LINEAR, SQUARE}
