"""The log density around a field, as products of affine forms and curves in one form each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl.codegen.lean import without_constants
from ppl.errors import Span
from ppl.expr.nodes import ONE, STATE, ZERO, Constant, Expr, Loop, Num, Op
from ppl.expr.ragged import Ragged, group, join
from ppl.expr.separate import X
from ppl.expr.simplify import op, total
from ppl.expr.terms import PLAIN_SCALINGS, weighted_terms
from ppl.expr.walk import nodes, reach, rewrite, substitute, take
from ppl.graph.plates import Factor
from ppl.plan.field.forms import MOST_TERMS, Form, Forms
from ppl.plan.target import Target
from ppl.plan.update import StandsAside

MOST_PAIRS = 2_000_000


@dataclass(frozen=True, eq=False)
class Product:
    """weight * left * right, in each row."""

    weight: Expr
    left: Form
    right: Form


@dataclass(frozen=True, eq=False)
class Curve:
    """Rows whose density sees the field only through one affine predictor."""

    density: Expr
    predictor: Expr
    form: Form
    span: Span

    def at(self, argument: Expr) -> Expr:
        return substitute(self.density, {self.predictor: argument})

    @property
    def is_fixed(self) -> bool:
        """Whether it reads no unknown but its predictor."""
        return not self.at(X).has(STATE)

    @property
    def parts(self) -> tuple[Form, Form]:
        """The form as a sum of two. The first has the constant coefficients of a fixed curve."""
        form = self.form
        if not self.is_fixed:
            return Form(form.size), form
        steady = tuple(t for t in form.terms if isinstance(t.coefficient, Constant))
        rest = tuple(t for t in form.terms if not isinstance(t.coefficient, Constant))
        if isinstance(form.constant, Constant):
            return Form(form.size, form.constant, steady), Form(form.size, ZERO, rest)
        return Form(form.size, ZERO, steady), Form(form.size, form.constant, rest)


class FieldDensity:
    def __init__(self, target: Target, cells: np.ndarray) -> None:
        self.cells, self.products, self.curves = cells, list[Product](), list[Curve]()
        blanket = target.blanket(cells)
        self._forms = Forms(target, cells, blanket)
        for factor in blanket.factors:
            self._add(rewrite(without_constants(factor.expr), _one_exponential), factor)

    def _add(self, density: Expr, factor: Factor) -> None:
        terms = list(self._terms(density, ONE))
        found = [self._products(*term, factor.size) for term in terms]
        rest = [w * term for (term, w), some in zip(terms, found, strict=True) if some is None]
        products = [product for some in found for product in some or ()]
        if not rest:
            self.products += products
            return
        whole, part = self._curve(density, factor), self._curve(total(rest), factor)
        # One curve is cheaper than a curve and products, but a fixed one fits far better.
        if whole and not (part and part.is_fixed and not whole.is_fixed):
            self.curves.append(whole)
        elif part:
            self.curves.append(part)
            self.products += products
        else:
            line = factor.span.line
            raise StandsAside(f"line {line} is neither normal nor a function of one sum of them")

    def _terms(self, expr: Expr, weight: Expr) -> Iterator[tuple[Expr, Expr]]:
        """The terms of a sum that the field affects, each with its weight."""
        is_free, scalings = self._forms.is_free, PLAIN_SCALINGS | {"weigh": "*"}
        for term, scale in weighted_terms(expr, weight, is_free, scalings):
            match term:
                case Op("valid" | "inside", (test, a)) if is_free(test):
                    yield from self._terms(a, scale)
                case _:
                    yield term, scale

    def _products(self, term: Expr, weight: Expr, size: int) -> list[Product] | None:
        """None unless the term is at most quadratic."""
        read = self._forms.of
        match term:
            case Op("^", (a, Num(2))) if form := read(a, size):
                return [Product(weight, form, form)]
            case Op("*", (a, b)) if (left := read(a, size)) and (right := read(b, size)):
                return [Product(weight, left, right)]
            case _ if form := read(term, size):
                return [Product(weight, form, Form(size, ONE))]
            case Loop("+", body) if term.count.sum() <= MOST_TERMS:
                owner, rows = reach(term)
                inner = self._terms(take(body, rows), take(weight, owner))
                found = [self._products(*part, len(rows)) for part in inner]
                return None if None in found else [one for some in found for one in some or ()]
        return None

    def _curve(self, density: Expr, factor: Factor) -> Curve | None:
        """The predictor is the largest affine part that holds every mention of the field."""
        is_free = self._forms.is_free
        for node in reversed(nodes(density)):
            form = None if is_free(node) else self._forms.of(node, factor.size)
            if form and is_free(substitute(density, {node: X})):
                return Curve(density, node, form, factor.span)
        return None

    @cached_property
    def _pairs(self) -> list[tuple[Form, Form]]:
        squares = ((curve.form, curve.form) for curve in self.curves)
        return [*((product.left, product.right) for product in self.products), *squares]

    @property
    def term_count(self) -> int:
        """About the work of one pass of Gibbs sampling."""
        return sum(len(t.rows) for left, _ in self._pairs for t in left.terms)

    @property
    def row_count(self) -> int:
        return sum(curve.form.size for curve in self.curves)

    @property
    def fitting_work(self) -> int:
        return sum(int(np.square(_widths(curve.form)).sum()) for curve in self.curves)

    @property
    def follows_parameters(self) -> bool:
        """Whether each row of some curve must be visited to find the precision."""
        return any(
            rest.terms or rest.constant is not ZERO for _, rest in (c.parts for c in self.curves)
        )

    def check_size(self) -> None:
        """Of the precision's formula."""
        sides = [(product.left, product.right) for product in self.products]
        sides += [(curve.form, curve.parts[1]) for curve in self.curves]
        if sum(_widths(left) @ _widths(right) for left, right in sides) > MOST_PAIRS:
            raise StandsAside(f"its cells meet over {MOST_PAIRS:,} times")

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of members that meet in the precision, with repeats."""
        lefts, rights, places = [], [], np.arange(len(self.cells))
        # Rows with the same members have the same sum of random labels.
        labels = np.random.default_rng(0).integers(2**62, size=len(places) + 1)
        for forms in self._pairs:
            left, right = (form.places(places)[0] for form in forms)
            sums = (
                np.add.reduceat(labels[side.items], side.offsets[:-1]) for side in (left, right)
            )
            rows = group(*sums)[0]
            left, right = left.take(rows), right.take(rows)
            if left.counts @ right.counts > 5 * MOST_PAIRS:
                raise StandsAside("too many of its cells meet")
            i, j = pairs_in_rows(left, right)
            are_members = np.maximum(left.items[i], right.items[j]) < len(places)
            lefts.append(left.items[i[are_members]])
            rights.append(right.items[j[are_members]])
        return join(lefts), join(rights)


def _one_exponential(node: Expr) -> Expr:
    """In exp(e) t^r, as in a Weibull hazard, the data pin down e + r log t and not e."""
    match node:
        case Op("*", (Op("exp", (a,)), Op("exp", (b,)))):
            return op("exp", a + b)
    return node


def _widths(form: Form) -> np.ndarray:
    """The number of terms in each row."""
    rows = join([terms.rows for terms in form.terms])
    return np.bincount(rows, minlength=form.size) + (form.constant is not ZERO)


def pairs_in_rows(left: Ragged, right: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """The positions of every item on the left with every item of the same row on the right."""
    owners = left.owners
    return np.repeat(np.arange(len(owners)), right.counts[owners]), right.positions(owners)
