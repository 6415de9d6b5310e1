"""Writing an expression as sum_k c_k f_k(x), where no coefficient c_k mentions x."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import NamedTuple

from ppl.expr.nodes import ONE, SYMBOLS, ZERO, Expr, Num, Op, Symbol, memoised
from ppl.expr.simplify import op
from ppl.kernels.sites import EXP, LOG, LOG_COMPLEMENT, POWER

X = Symbol("x")


class Basis(NamedTuple):
    kind: int  # x^p, log x, log(1 - x) or exp(p x)
    power: float = 0.0

    def __str__(self) -> str:
        if self.kind == POWER:
            return "x" if self.power == 1 else f"x^{self.power:g}"
        return {LOG: "log(x)", LOG_COMPLEMENT: "log(1 - x)"}.get(
            self.kind, f"exp({self.power:g} x)"
        )


CONSTANT, LINEAR, SQUARE = (Basis(POWER, p) for p in (0.0, 1.0, 2.0))
LOG_X, LOG_1_MINUS_X = Basis(LOG), Basis(LOG_COMPLEMENT)
Terms = dict[Basis, Expr]
MOST_TERMS = 6


class NotSeparable(Exception):
    """The expression, or a part of it, has no such form."""


def separate(expr: Expr, positive: bool) -> Terms:
    """The coefficient of each basis function of X, which may be known to be positive."""

    @memoised
    def visit(node: Expr) -> Terms:
        if not node.has(SYMBOLS):
            return {CONSTANT: node}
        match node:
            case Symbol():
                return {LINEAR: ONE}
            case Op("+" | "-" as sign, (a, b)):
                return _combine(sign, visit(a), visit(b))
            case Op("neg", (a,)):
                return _combine("-", {}, visit(a))
            case Op("*" | "weigh" as times, (a, b)):
                return _product(times, visit(a), visit(b))
            case Op("/", (a, b)):
                return _product("*", visit(a), _raised(visit(b), -1, positive))
            case Op("^", (a, Num(2))):
                return _square(visit(a))
            case Op("^", (a, Num(power))):
                return _raised(visit(a), power, positive)
            case Op("sqrt", (a,)):
                return _raised(visit(a), 0.5, positive)
            case Op("ifelse" | "piecewise", (test, a, b)) if not test.has(SYMBOLS):
                yes, no = visit(a), visit(b)
                return {f: op("ifelse", test, yes.get(f, 0), no.get(f, 0)) for f in yes | no}
            case Op("log", (a,)):
                return _log(visit(a), positive)
            case Op("log1p", (a,)):
                return _log(_combine("+", {CONSTANT: ONE}, visit(a)), positive)
            case Op("exp", (a,)):
                return _exp(visit(a))
        raise NotSeparable

    return visit(expr)


def _combine(sign: str, a: Terms, b: Terms) -> Terms:
    return {f: op(sign, a.get(f, ZERO), b.get(f, ZERO)) for f in a | b}


def _product(times: str, a: Terms, b: Terms) -> Terms:
    terms: Terms = {}
    for f, c in a.items():
        for g, d in b.items():
            if CONSTANT not in (f, g) and not (f.kind == g.kind and f.kind in (POWER, EXP)):
                raise NotSeparable
            h = g if f == CONSTANT else f if g == CONSTANT else _basis(f.kind, f.power + g.power)
            terms[h] = terms.get(h, ZERO) + op(times, c, d)
    if len(terms) > MOST_TERMS:
        raise NotSeparable
    return terms


def _square(terms: Terms) -> Terms:
    """Each cross term once, doubled."""
    square: Terms = {}
    for (f, c), (g, d) in combinations_with_replacement(terms.items(), 2):
        ((basis, product),) = _product("*", {f: c}, {g: d}).items()
        square[basis] = square.get(basis, ZERO) + (c**2 if f == g else 2 * product)
    return square


def _basis(kind: int, power: float) -> Basis:
    return Basis(kind, power) if power else CONSTANT


def _monomial(terms: Terms, positive: bool) -> tuple[Basis, Expr]:
    """The one term of c x^p, for positive x, or of c exp(p x)."""
    if len(terms) == 1:
        ((basis, coefficient),) = terms.items()
        if basis == CONSTANT or basis.kind == EXP or (basis.kind == POWER and positive):
            return basis, coefficient
    raise NotSeparable


def _raised(terms: Terms, power: float, positive: bool) -> Terms:
    basis, coefficient = _monomial(terms, positive or power % 1 == 0)
    return {_basis(basis.kind, basis.power * power): coefficient**power}


def _log(terms: Terms, positive: bool) -> Terms:
    if terms.keys() == {CONSTANT, LINEAR} and terms[LINEAR] is -terms[CONSTANT]:
        return {CONSTANT: op("log", terms[CONSTANT]), LOG_1_MINUS_X: ONE}
    basis, coefficient = _monomial(terms, positive)
    return {
        CONSTANT: op("log", coefficient),
        LINEAR if basis.kind == EXP else LOG_X: Num(basis.power),
    }


def _exp(terms: Terms) -> Terms:
    varying = terms.keys() - {CONSTANT}
    if varying in ({LINEAR}, {LOG_X}) and isinstance(slope := terms[(f := varying.pop())], Num):
        return {
            _basis(EXP if f == LINEAR else POWER, slope.value): op("exp", terms.get(CONSTANT, ZERO))
        }
    raise NotSeparable
