"""Independent normal effects, most of which repeat another's data, are integrated out.

With x ~ N(m, 1 / p), the density g(x) of an effect's children has the mean
sum_k w_k g(m + z_k / sqrt(p)), by the Gauss-Hermite rule (z, w). The nodes follow the prior, so
effects share their terms.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ppl.codegen.lean import without_constants
from ppl.expr.evaluate import evaluate
from ppl.expr.nodes import ZERO, Cell, Data
from ppl.expr.ragged import Ragged
from ppl.expr.sets import difference, distinct
from ppl.expr.simplify import op, sum_of
from ppl.expr.walk import take
from ppl.graph.plates import Applied, Definition, Factor, Stored
from ppl.jit import Routine
from ppl.kernels.discrete_draw import draw_positions
from ppl.plan.discrete.accuracy import accurate, can_be_checked
from ppl.plan.discrete.order import Elimination
from ppl.plan.discrete.rows import rows_other_than, store, without_idle_plates
from ppl.plan.discrete.sums import Forest
from ppl.plan.discrete.tables import Tables, Terms
from ppl.plan.rules.sum_out import neighbours
from ppl.plan.series import is_normal_like
from ppl.plan.target import Latent, Removed, Target
from ppl.plan.update import StandsAside
from ppl.syntax.library import is_standard

LEAST_EFFECTS = 100
LEAST_SHARING = 8  # effects for each distinct one, below which EIS is quicker
SIZES, TOLERANCE = (24, 48), 1e-6  # the latter on the whole log density
BINS, REACH = 512, 8.0  # of the histogram that effects are drawn back from, in prior sds
UNSHARED = "few of its cells have the same data, so a map is quicker"


def integrate_effects(target: Target) -> Target:
    latent = max(target.latents, key=len, default=None)
    if latent and len(latent) >= LEAST_EFFECTS and _is_dnorm(latent):
        with target.trying("quadrature", latent):
            return _integrated(target, latent)
    return target


def _is_dnorm(latent: Latent) -> bool:
    """The rule needs the exact mean and precision, which `centre` and `spread` only suggest."""
    distribution = latent.nodes.law.distribution
    return distribution.name == "dnorm" and is_standard(distribution) and is_normal_like(latent)


def _integrated(target: Target, latent: Latent) -> Target:
    cells, memory = latent.cells.items, target.memory
    if target.own or not can_be_checked(target, [latent]):
        raise StandsAside
    children = difference(target.subjects[target.factors_below(cells)], cells)
    if not (children.size and memory.known[children].all() and memory.whole[children].all()):
        raise StandsAside  # continuous data do not repeat
    below = target.dependence.below_each(latent.cells)
    if len(distinct(below.items)) < len(below.items):
        raise StandsAside
    if _least_kinds(target, below) * LEAST_SHARING > len(latent):
        raise StandsAside(UNSHARED)
    neighbours(target, cells)
    if _is_needed(target, cells):
        raise StandsAside("it is needed at every draw")
    marginal = _Effects(target, latent).marginal
    standard = partial(marginal, may_underflow=False)  # so the check notices any underflow too
    return accurate(marginal, SIZES, TOLERANCE, "quadrature", standard)


def _least_kinds(target: Target, below: Ragged) -> int:
    """Comparing effects is dear, but those with the same data have the same terms at any point."""
    point = np.where(target.memory.known, target.memory.values, 0.4)
    terms = [evaluate(without_constants(f.expr), f.size, point) for f in target.live_factors]
    with np.errstate(over="ignore"):  # as integers, they add up exactly in any order
        marks = np.concatenate([np.zeros(target.first_factor), *terms], dtype="f4").view("i4")
    return len(distinct(np.bincount(below.owners, marks[below.items])))


def _is_needed(target: Target, cells: np.ndarray) -> bool:
    """Whether the wanted cells are among these, or are computed or drawn forward from them."""
    dependence, wanted = target.graph.dependence, target.wanted
    made = dependence.outputs.take(dependence.making(wanted)).items
    is_deviance = wanted >= dependence.extent  # it is defined after the graph
    return bool(is_deviance.any() or np.isin(cells, made).any())


class _Effects:
    """The effects, of which those in `first` stand for all that have the same prior and data."""

    def __init__(self, target: Target, latent: Latent) -> None:
        self.latent, self.cells, self.span = latent, latent.cells.items, latent.nodes.span
        mean, precision = (
            target.graph.resolver.whole(take(arg.flat(), latent.rows), len(latent))
            for arg in latent.nodes.law.args
        )
        self.mean, self.sd = mean, 1 / op("sqrt", precision)
        self.target = replace(
            target, factors=target.factors_without(target.memory.mask(self.cells))
        )
        self.first = np.arange(len(latent))
        twin = self._forest(np.array([-1.0, 0.5]), np.zeros(2), []).twin
        self.first, self.which, self.repeats = np.unique(
            twin, return_inverse=True, return_counts=True
        )
        if len(self.first) * LEAST_SHARING > len(latent):
            raise StandsAside(UNSHARED)

    def _forest(self, z: np.ndarray, log_weights: np.ndarray, plates: list[Definition]) -> Forest:
        """The sums over the points z, for the effects in `first`."""
        memory, count = self.target.memory, len(self.first)
        rows, states = np.repeat(self.first, len(z)), np.arange(count * len(z))
        x = take(self.mean, rows) + take(self.sd, rows) * Data(np.tile(z, count))
        points = Ragged(np.full(count, len(z)), store(x, len(rows), self.span, memory, plates))
        tables = Tables(self.target, self.cells[self.first], points)
        prior = Terms(
            Factor(self.cells[rows], ZERO, self.span), np.tile(log_weights, count), states[None]
        )
        forest = Forest(Elimination(tables), [prior, *tables.terms()], self.span)
        plates += tables.copier.plates
        return forest

    def marginal(self, size: int, may_underflow: bool = True) -> Target:
        target = self.target
        plates: list[Definition] = []
        z, weights = np.polynomial.hermite_e.hermegauss(size)
        forest = self._forest(z, np.log(weights), plates)
        factor = forest.factor(self.repeats, may_underflow)
        others = rows_other_than(target, target.factors_below(self.cells))
        how = (
            f"integrated out by {size}-point quadrature, in {len(self.first):,} distinct integrals"
        )
        removed = Removed(self.latent, "quadrature", how, cache(self.draws))
        return without_idle_plates(
            replace(
                target,
                latents=[latent for latent in target.latents if latent is not self.latent],
                factors=[*others, factor],
                own=[*plates, *forest.plates],
                removed=[*target.removed, removed],
            )
        )

    def draws(self) -> list[Definition]:
        memory, width, count = self.target.memory, 2 * REACH / BINS, len(self.first)
        plates: list[Definition] = []
        z = (np.arange(BINS) + 0.5) * width - REACH
        heights = self._forest(z, -0.5 * z**2, plates).weights(plates)
        bins, totals = memory.allocate(count * BINS), memory.allocate(count)
        positions = memory.allocate(len(self.cells))
        shapes = (
            Ragged.singles(totals[self.which]),
            bins[::BINS][self.which],
            Ragged.singles(positions),
        )
        x = self.mean + self.sd * (Cell(positions) * width - REACH)
        return [
            *plates,
            Stored(bins, Cell(heights.items), self.span),
            Stored(totals, sum_of(heights.counts, Cell(bins)), self.span),
            _Histograms("random_category", *shapes, 0, self.span),
            Stored(self.cells, x, self.span),
        ]


@dataclass(frozen=True, eq=False)
class _Histograms(Applied):
    """Each row reads the total of a histogram, whose first bin's address is in `sizes`."""

    def routine(self) -> Routine:
        return Routine(draw_positions, self.inputs.items, self.sizes, self.cells, BINS)
