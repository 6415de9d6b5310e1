"""Normal effects of any structure are mapped together, through a sparse Cholesky factor.

Nested and crossed effects, splines, random walks, CAR maps and vector states are such a field x.
Its log density is a sum of quadratic terms and of curves f(e), each in one affine predictor e. A
parabola through three points stands in for each curve, which gives a normal N(m, inverse(Q)) for
every value of the other unknowns, theta. The sampler then moves theta and u, where

    x = m(theta) + inverse(L') u,    Q(theta) = L L'.

With no curves, u is exactly standard normal and theta has its marginal density: x is integrated
out and drawn back. With curves that is nearly so. Either way it is an exact change of variables,
and the sampler uses the model's own density, so a poor stand-in costs only speed.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ppl.expr.nodes import STATE, Cell, Data, Op
from ppl.expr.ragged import join
from ppl.expr.sets import difference
from ppl.expr.simplify import op
from ppl.expr.walk import nodes, touches
from ppl.graph.plates import Factor
from ppl.plan.coordinates import MOST_PROPOSED, density_of
from ppl.plan.field.cholesky import Whitening
from ppl.plan.field.density import FieldDensity
from ppl.plan.field.forms import MOST_TERMS
from ppl.plan.field.ordering import Ordering, order_by_degree
from ppl.plan.field.parabolas import Parabolas
from ppl.plan.field.precision import Precision
from ppl.plan.rules.nuts import Block, GradientUpdate
from ppl.plan.series import has_normal_law, is_normal
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.transforms import has_moving_bounds, require_free_parameters
from ppl.plan.tuning import Tuner
from ppl.plan.update import StandsAside, Update

METHOD = "NUTS with a Gaussian field"
LEAST_EFFECTS = 5  # cells of a variable
MOST_CELLS, MOST_WORK = 50_000, 300_000
#: A parabola takes about 100 bytes in each chain. One for each cell is enough if it has many rows.
MOST_RICH_ROWS, RICH_ROWS = 400_000, 30
PASSES = 5  # of Gibbs sampling, that a factorisation may cost
TIED_PASSES = 40  # or if one prior ties many cells, which slows every other update
PAIRS_A_ROW = 150  # of cells in a curve, whose products every placing of the points adds up
SMALL_WORK = 2000  # up to which the fixed effects join the field
MOST_PARAMETERS = 24  # or if more would be left outside it
#: A map that follows the parameters row by row triples the cost of a gradient. Independence
#: proposals repay that, but are seldom accepted with more parameters than this.
MOST_FOLLOWED = 12
FAR_WALL = 4.0  # on the scale of a logit or a log


@dataclass(frozen=True)
class Field:
    latents: list[Latent]
    density: FieldDensity
    ordering: Ordering

    @staticmethod
    def of(target: Target, latents: Sequence[Latent], affordable: float = MOST_WORK) -> Field:
        cells = cells_of(latents)
        if len(cells) > MOST_CELLS:
            raise StandsAside(f"it has over {MOST_CELLS:,} cells")
        if sum(latent.has_fixed_sum for latent in latents) > 1:
            raise StandsAside("another variable of the field has a fixed sum")
        require_free_parameters(target, latents)
        density = FieldDensity(target, cells)
        if density.term_count > MOST_TERMS:
            raise StandsAside(f"its densities read its cells over {MOST_TERMS:,} times")
        if density.row_count > max(MOST_RICH_ROWS, RICH_ROWS * len(cells)):
            raise StandsAside("its cells have so much data that non-centring does as well")
        if density.fitting_work > MOST_WORK + PAIRS_A_ROW * density.row_count:
            raise StandsAside("too many of its cells meet in each row")
        passes = TIED_PASSES if any(len(x) == 1 and not x.is_scalar for x in latents) else PASSES
        most_work = min(MOST_WORK, affordable, SMALL_WORK + passes * density.term_count)
        return Field([*latents], density, order_by_degree(len(cells), density.edges(), most_work))


def find_field(target: Target, latents: Sequence[Latent]) -> Field | None:
    """The largest normal variables that make a field together, leaving at least one parameter."""
    normal: dict[str, list[Latent]] = {}
    for latent in (x for x in latents if is_normal(x) or _has_free_sum(x) or _is_walled(x)):
        normal.setdefault(latent.variable, []).append(latent)
    effects, small = [], list[Latent]()
    for plates in sorted(normal.values(), key=lambda plates: -len(cells_of(plates))):
        if _are_effects(target, plates):
            effects.append(plates)
        else:
            small += plates
    field = _gathered(target, effects) if effects else None
    if field is None:
        return None
    field = _with_fixed_effects(target, field, small, latents)
    with target.trying("field", field.latents[0]):
        field.density.check_size()
        if field.density.follows_parameters and _left(latents, field) > MOST_FOLLOWED:
            raise StandsAside(f"over {MOST_FOLLOWED} other unknowns shape its likelihood")
        if _left(latents, field) > MOST_PROPOSED:
            raise StandsAside(f"over {MOST_PROPOSED} other unknowns would be left")
        return field if _left(latents, field) else None
    return None


def _gathered(target: Target, variables: list[list[Latent]]) -> Field | None:
    """Each trial reads the whole density, so the variables join all at once, or else by halves."""
    field, pending, refused = None, [variables], dict[tuple[Latent, ...], str]()
    while pending:
        some = pending.pop()
        members = (*(field.latents if field else ()), *chain(*some))
        try:
            if members not in refused:
                field = Field.of(target, members)
                continue
        except StandsAside as obstacle:
            refused[members] = str(obstacle)
        if half := len(some) // 2:
            pending += [some[half:], some[:half]]
        else:
            target.note(some[0][0], "field", refused[members])
    return field


def _with_fixed_effects(
    target: Target, field: Field, small: Sequence[Latent], latents: Sequence[Latent]
) -> Field:
    """They join where that is cheap beside the likelihood, or too many would be left outside."""
    is_crowded = _left(latents, field) > MOST_PARAMETERS
    affordable = MOST_WORK if is_crowded else SMALL_WORK + field.density.row_count / 2
    if 0 < len(cells_of(small)) < _left(latents, field) and field.ordering.work < affordable:
        with suppress(StandsAside):
            return Field.of(target, [*field.latents, *small], affordable)
    return field


def _has_free_sum(latent: Latent) -> bool:
    """Whether it is one vector of unbounded cells with a fixed sum, as under a CAR prior."""
    is_unbounded = np.isinf(latent.lower).all() and np.isinf(latent.upper).all()
    return len(latent) == 1 and not latent.is_scalar and latent.has_fixed_sum and bool(is_unbounded)


def _is_walled(latent: Latent) -> bool:
    """Whether it is normal between far, even bounds, as with the T(-16, 16) that guards a logit."""
    if not (latent.is_scalar and latent.nodes.statement.bounds) or has_moving_bounds(latent):
        return False
    are_far = (latent.lower == -latent.upper) & (latent.upper >= FAR_WALL)
    return bool(are_far.all()) and has_normal_law(latent)


def _wall(latent: Latent) -> Factor:
    """The map knows no bounds, and binding has dropped the density's own test of them."""
    cells = latent.cells.items
    is_within = op("<=", op("abs", Cell(cells)), Data(latent.upper))
    return Factor(cells, op("inside", is_within, 0), latent.nodes.span)


def _left(latents: Sequence[Latent], field: Field) -> int:
    return len(cells_of(latents)) - len(field.density.cells)


def _are_effects(target: Target, plates: Sequence[Latent]) -> bool:
    """Whether they are several whose spread is unknown, or many that each have children of their
    own, unlike the coefficients of a regression."""
    cells, memory = cells_of(plates), target.memory
    if len(cells) < LEAST_EFFECTS:
        return False
    priors = np.flatnonzero(memory.mask(cells)[target.subjects] & (target.subjects >= 0))
    if difference(target.dependence.inputs.take(priors).items, cells).size:
        return True
    of_one, of_all = (difference(target.factors_below(x), priors) for x in (cells[:1], cells))
    if 2 * len(of_one) > len(of_all):
        return False
    return len(cells) > MOST_PARAMETERS or _are_scaled(target, cells)


def _are_scaled(target: Target, cells: np.ndarray) -> bool:
    """Whether an unknown multiplies them, as in sigma * z[g], a hierarchy non-centred by hand."""
    blanket, is_mine = target.blanket(cells), target.memory.mask(cells)
    exprs = [*blanket.formulas, *(factor.expr for factor in blanket.factors)]
    return any(
        touches(effect, is_mine) and scale.has(STATE) and not touches(scale, is_mine)
        for node in nodes(*exprs, deep=True)
        if isinstance(node, Op) and node.name in ("*", "/")
        for effect, scale in (node.args, node.args[::-1])
        if isinstance(effect, Cell)
    )


def field_update(target: Target, field: Field, block: Block) -> Update:
    """`block` holds the parameters."""
    memory, density, span = target.memory, field.density, field.latents[0].nodes.span
    parabolas = Parabolas(memory, density.curves)
    order, columns = field.ordering.order, field.ordering.columns
    place = np.argsort(order)
    summing, sums = parabolas.sums_ahead(memory, place, columns)
    precision = Precision(memory, [*density.products, *parabolas.products], sums, place, span)
    whitening = Whitening(memory, precision, columns, density.cells[order], span)
    for latent in (latent for latent in field.latents if latent.has_fixed_sum):
        totals = memory.fixed_sums(latent.cells)
        assert totals is not None
        whitening.fix_sum(np.isin(density.cells[order], latent.cells.items), totals[0])
    mapping = whitening.transform(parabolas.moving)
    walls = [_wall(latent) for latent in field.latents if _is_walled(latent)]
    mapping.jacobians += walls
    transforms, maps = block.coordinates(target)
    cells = join([cells_of(block.latents), density.cells])
    joint = density_of(target, [*transforms, mapping], block.alone, len(order), proposed=cells)
    tuner, how = None, "is its exact conditional"
    if density.curves:
        fixed = target.in_order(parabolas.fixed) if parabolas.fixed else []
        fitting = [*fixed, *summing, *target.in_order([*parabolas.moving, *whitening.factorising])]
        simulation = whitening.solving, whitening.normals, density.cells, parabolas.predictors
        tuner = Tuner(target, parabolas.points, fitting, *simulation)
        how = "stands in for its conditional"
    details = [
        f"a normal with a sparse precision {how}",
        f"the factor has {len(order) + len(columns.items):,} entries for {len(order):,} cells",
        *block.details(),
    ]
    reason = f"the normal effects {memory.describe(density.cells)} make a field"
    update = GradientUpdate.of(target, joint, cells, METHOD, reason, details, maps, tuner)
    return replace(update, rule="field", has_walls=bool(walls))
