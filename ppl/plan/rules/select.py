"""An indicator is drawn with its Gaussian effect integrated out, and then the effect given it.

Given its effect, an indicator hardly moves: a coefficient that is switched off wanders in its
prior, where the data would never let it back in. Each site, an indicator z with an effect x, has

- rows of its own, such as its priors, whose log density is quadratic in x at each z; and
- rows shared with other sites, which read it only through sum_j design[i, j] * t(z[j], x[j]),
  with t linear in x. Examples are t = z * x, and t = x under a prior that depends on z.

If the shared rows are quadratic in that sum, the draw is exact. Otherwise their second-order
expansion gives a Metropolis proposal. Either way, a sweep costs a few passes over the design.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ppl.codegen import Counted, Run, work_of
from ppl.codegen.effects import Effect, Total, Write
from ppl.codegen.lean import lean, without_constants
from ppl.errors import Span
from ppl.expr.differentiate import slopes
from ppl.expr.nodes import ONE, VARIES, ZERO, Cell, Expr, memoised
from ppl.expr.ragged import Ragged, spread
from ppl.expr.sets import distinct
from ppl.expr.simplify import op, total
from ppl.expr.walk import nodes, substitute, take, touches
from ppl.graph.plates import Factor
from ppl.jit import Schedule
from ppl.kernels import selection, sites
from ppl.kernels.cells import clear
from ppl.plan.degree import degree
from ppl.plan.discrete.rows import Copier, fold
from ppl.plan.discrete.tables import is_finite
from ppl.plan.floor import TUNING_SWEEPS
from ppl.plan.predictors import Predictors
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.update import StandsAside, Update

MOST_COSINE = 0.9  # between columns, above which the effects also need an update that blocks them
MOST_COMPARED, MOST_COMPANIONS = 2000, 20  # columns of the effects, and of any other plate
SITE_WORK, ENTRY_WORK = 30.0, 0.4  # for each value of a site, and each entry of the design


def selection_update(target: Target, latent: Latent) -> Update:
    is_uniform = not (np.ptp(latent.lower) or np.ptp(latent.upper)) if is_finite(latent) else False
    if len(latent) < 2 or latent.has_fixed_sum or not is_uniform:
        raise StandsAside
    return _Sites(target, latent, _effects(target, latent.cells.items)).update()


def _effects(target: Target, indicators: np.ndarray) -> np.ndarray:
    """For each indicator, the one unbounded scalar that it meets first in a formula."""
    memory = target.memory
    free = [latent for latent in target.latents if latent.is_scalar and latent.is_unconstrained]
    if len(cells_of(free)) < len(indicators):
        raise StandsAside
    is_free, is_indicator = memory.mask(cells_of(free)), memory.mask(indicators)
    partner, blanket = np.full(len(is_free), -1), target.blanket(indicators)
    exprs = [*blanket.formulas, *(factor.expr for factor in blanket.factors)]

    @memoised
    def leaves(node: Expr) -> frozenset[Cell]:
        return frozenset([node] if isinstance(node, Cell) else []).union(*map(leaves, node.args))

    for node in nodes(*exprs, deep=True):
        match [leaf for leaf in leaves(node) if touches(leaf, is_indicator)]:
            case [z]:
                alike = (leaf for leaf in leaves(node) if leaf.has(VARIES) == z.has(VARIES))
                match [leaf for leaf in alike if touches(leaf, is_free)]:
                    case [x]:
                        is_new = is_free[x.addresses] & (partner[z.addresses] < 0)
                        partner[z.addresses[is_new]] = x.addresses[is_new]
    effects = partner[indicators]
    if (effects < 0).any() or len(distinct(effects)) < len(effects):
        raise StandsAside
    return effects


class _Sites:
    def __init__(self, target: Target, latent: Latent, effects: np.ndarray) -> None:
        self.target, self.memory, self.latent = target, target.memory, latent
        self.indicators, self.effects = latent.cells.items, effects
        self.values = self.memory.constants(np.arange(latent.lower[0], latent.upper[0] + 1))
        shape = len(effects), len(self.values), selection.FIELDS
        self.table = self.memory.allocate(math.prod(shape)).reshape(shape)
        pairs = np.column_stack([self.indicators, effects])
        self.cells, self.copier = pairs.ravel(), Copier(target, pairs.ravel())
        below = target.dependence.below_each(Ragged(np.full(len(pairs), 2), self.cells))
        below = below.keep(below.items >= target.first_factor)
        readers = np.bincount(below.items, minlength=target.dependence.size)
        owner = np.full(len(readers), -1)
        owner[below.items] = below.owners
        plates = target.dependence.plate_of(np.arange(len(readers)))
        is_shared = (readers > 0) & np.isin(plates, plates[readers > 1])
        own = np.flatnonzero((readers == 1) & ~is_shared)
        factors = [*map(self._inlined, target.factors_at(own))]
        owners = np.split(owner[own], np.cumsum([factor.size for factor in factors])[:-1])
        self.own = list(zip(factors, owners, strict=True))
        self.shared = [*map(self._inlined, target.factors_at(np.flatnonzero(is_shared)))]
        site_of = np.full(len(self.memory.values), -1)
        site_of[pairs] = np.arange(len(pairs))[:, None]
        self.predictors = Predictors(self.shared, site_of, self.memory)
        self.rows = int(self.predictors.first[-1])
        self.scratch = self.memory.allocate(selection.ROW_FIELDS * self.rows + 3 * len(self.values))

    def _inlined(self, factor: Factor) -> Factor:
        nothing = np.zeros((0, factor.size), np.int64)
        expr = self.copier.copy(factor.expr, nothing, nothing)
        if self.copier.plates:
            raise StandsAside(f"line {factor.span.line} reads it through formulas of several kinds")
        return replace(factor, expr=expr)

    def update(self) -> Update:
        memory, predictors, count = self.memory, self.predictors, len(self.effects)
        runs, (shared, is_quadratic) = self._filling_table(), self._shared_rows()
        for factor, expr, first in zip(
            self.shared, predictors.exprs, predictors.first, strict=False
        ):
            write = Write(self._row_field(selection.PREDICTORS, first, factor.size), expr)
            runs += self.target.code.passes(factor.size, [write], "predictors", factor.span)
        counters = memory.reserve(sites.STEPS)
        work = SITE_WORK * len(self.values) + ENTRY_WORK * len(predictors.design) / count
        routine = Counted(
            work + work_of(shared) * (1 / count if is_quadratic else 1),
            selection.select_sites,
            *(self.indicators, self.effects, int(self.latent.lower[0]), len(self.values)),
            *(int(self.table.flat[0]), predictors.design, predictors.columns, predictors.tops),
            *(self.rows, Schedule(shared), int(is_quadratic), int(self.scratch[0]), counters),
        )
        runs += [(routine, 0, count), *self.target.refresh(self.cells)]
        effects = memory.describe(self.effects)
        cells = self.indicators if self._is_collinear() else self.cells
        return Update(
            cells,
            memory.describe(cells),
            f"{'enumeration' if is_quadratic else 'Metropolis'}, with {effects} integrated out",
            f"each cell of {self.latent.name} governs one of {effects}, in which the log density "
            + ("is quadratic" if is_quadratic else "is expanded to second order"),
            runs,
            counters=[counters],
            is_metropolis=not is_quadratic,
            least_warmup=TUNING_SWEEPS * (not is_quadratic),
        )

    def _filling_table(self) -> list[Run]:
        """A step of Newton's from the effect's present value finds each centre."""
        code, span, table = self.target.code, self.latent.nodes.span, self.table
        entries = table.reshape(-1, selection.FIELDS).T
        here = np.repeat(self.effects, len(self.values))
        centres = entries[selection.CENTRE]
        runs: list[Run] = [(Counted(0.1, clear), int(table.flat[0]), int(table.flat[-1]) + 1)]
        fields: Sequence[int | None]
        for factor, owners in self.own:
            fields = None, selection.CENTRE, selection.CURVATURE
            runs += self._expanded(factor.expr, owners, here, fields, factor.span)
        curvature = Cell(entries[selection.CURVATURE])
        step = op("ifelse", op(">", curvature, 0), Cell(centres) / curvature, 0)
        runs += code.passes(len(here), [Write(Cell(centres), Cell(here) + step)], "centres", span)
        for factor, owners in self.own:
            fields = selection.HEIGHT, selection.SLOPE, None
            runs += self._expanded(factor.expr, owners, centres, fields, factor.span)
        for one in self.predictors.coefficients:
            fields = selection.COEFFICIENT, selection.GAIN
            runs += self._expanded(one.expr, one.sites, centres, fields, span)
        return runs

    def _expanded(
        self,
        expr: Expr,
        owners: np.ndarray,
        points: np.ndarray,
        fields: Sequence[int | None],
        span: Span,
    ) -> list[Run]:
        """Add a polynomial in the effect and its derivatives to the table, at every value.

        There is a field, or None, for each derivative that it may have, from the 0th.
        """
        rows, value = spread(np.full(len(owners), len(self.values)))
        site, entry = owners[rows], owners[rows] * len(self.values) + value
        old = np.array([self.indicators[site], self.effects[site]])
        new = np.array([self.values[value], points[entry]])
        expr = fold(self.copier.copy(take(expr, rows), old, new), len(rows), self.memory)[0]
        is_point = self.memory.mask(points)
        if degree(expr, 1.0 * is_point) >= len(fields):
            form = "quadratic" if len(fields) > 2 else "linear"
            raise StandsAside(f"line {span.line} is not {form} in the effect that it governs")
        entries = self.table.reshape(-1, selection.FIELDS)[entry].T
        writes = [
            Write(Cell(entries[field]), derivative, "+")
            for field, derivative in zip(fields, _derivatives(expr, is_point), strict=False)
            if field is not None and derivative is not ZERO
        ]
        return self.target.code.passes(len(rows), writes, "at each value", span)

    def _row_field(self, field: int, first: int, size: int) -> Cell:
        return Cell(self.scratch[field * self.rows + first + np.arange(size)])

    def _shared_rows(self) -> tuple[list[Run], bool]:
        """Runs for their log density and its derivatives, and whether it is quadratic."""
        runs: list[Run] = []
        is_quadratic, predictors = True, self.predictors
        for factor, expr, first in zip(
            self.shared, predictors.exprs, predictors.first, strict=False
        ):
            predictor, *outputs = (self._row_field(k, first, factor.size) for k in range(3))
            is_predictor = self.memory.mask(predictor.addresses)
            density = lean(without_constants(substitute(factor.expr, {expr: predictor})))
            is_quadratic &= degree(density, 1.0 * is_predictor) <= 2
            height, *derivatives = _derivatives(density, is_predictor)
            effects: list[Effect] = [Total(height), *map(Write, outputs, derivatives)]
            runs += self.target.code.passes(factor.size, effects, "shared rows", factor.span)
        return runs, is_quadratic

    def _is_collinear(self) -> bool:
        """Whether a column is nearly a multiple of another, or of one such as an intercept's."""
        count = len(self.effects)
        if not self.rows or count > MOST_COMPARED:
            return False
        columns, is_effect = [self.predictors.dense()], self.memory.mask(self.effects)
        for latent in self.target.latents:
            others = latent.without(is_effect).cells.items
            is_other = self.memory.mask(others)
            is_read = any(touches(factor.expr, is_other) for factor in self.shared)
            if is_read and latent.is_unconstrained and len(others) <= MOST_COMPANIONS:
                site_of = np.full(len(is_other), -1)
                site_of[others] = np.arange(len(others))
                with suppress(StandsAside):
                    columns.append(Predictors(self.shared, site_of, self.memory).dense())
        design = np.vstack(columns)
        design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
        return bool(np.abs(np.triu(design[:count] @ design.T, 1)).max() > MOST_COSINE)


def _derivatives(expr: Expr, is_point: np.ndarray) -> Iterator[Expr]:
    """An expression, its slope, and minus its second derivative. A row reads one point at most."""
    yield expr
    for sign in (ONE, -ONE):
        found = slopes([(expr, (sign, False))], is_point)
        if not all(isinstance(site, Cell) and is_point[site.addresses].all() for site in found):
            raise StandsAside("a density reads its effect in a sum or at a random index")
        yield (expr := total([slope for slope, _ in found.values()]))
