"""The scalar primitives: how NumPy computes each, how generated code does, and its derivative."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from ppl.expr.nodes import COSTLY, RANDOM, VARIES, Expr, Op, Operand
from ppl.expr.nodes import _op as op
from ppl.jit import Kernel
from ppl.kernels import rounding, vector
from ppl.kernels.random import RANDOM as RANDOM_KERNELS
from ppl.kernels.special import SPECIAL
from ppl.kernels.start import start_value

#: From the result and the operands, the derivative with respect to each operand.
Partials = Callable[..., Sequence[Operand]]


@dataclass(frozen=True)
class Primitive:
    arity: int
    #: A format string over the operands; a function to call; or, in `expand`, other primitives.
    native: Any
    numpy: Callable[..., Any] | None = None  # by default, the native kernel over arrays
    partials: Partials | None = None  # by default, central differences
    expand: Callable[..., Expr] | None = None
    flags: int = 0
    jumps: bool = False  # piecewise constant
    logical: bool = False  # gives a truth value
    conditions: int = 0  # how many leading operands it reads as truth values
    public: bool = True  # models may call it
    vector: Kernel | None = None  # for loops that LLVM vectorises


def _comparison(symbol: str, ufunc: np.ufunc) -> Primitive:
    return Primitive(2, f"({{0}} {symbol} {{1}})", ufunc, jumps=True, logical=True)


def _logic(arity: int, native: str, ufunc: np.ufunc) -> Primitive:
    return Primitive(arity, native, ufunc, jumps=True, logical=True, conditions=arity)


def _costly(native: Any, numpy: Callable[..., Any] | None, derivative: Callable) -> Primitive:
    return Primitive(
        1,
        native,
        numpy,
        lambda y, a: (derivative(y, a),),
        flags=COSTLY,
        vector=_VECTORISABLE.get(native),
    )


_VECTORISABLE = {
    math.exp: vector.exp,
    math.expm1: vector.expm1,
    math.log: vector.log,
    math.log1p: vector.log1p,
}


def _fence(otherwise: float, spelt: str) -> Primitive:
    return Primitive(
        2,
        f"select({{0}}, {{1}}, {spelt})",
        lambda holds, a: np.where(holds, a, otherwise),
        lambda y, holds, a: (0, 1),
        conditions=1,
        public=False,
    )


def _kernel(kernel: Kernel, flags: int, public: bool = True) -> Primitive:
    arity = len(signature(kernel.function).parameters) - bool(flags & RANDOM)
    return Primitive(arity, kernel, flags=flags, public=public)


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As in JAGS, zero times anything is zero. Bounds.sharpen sees to it in generated code."""
    product = a * b
    return np.where((a == 0) | (b == 0), 0.0, product) if np.isnan(product).any() else product


def small_exp(a: Expr) -> Expr:
    """exp(-|a|), which ilogit(a), ilogit(-a) and their logarithms share."""
    return op("exp", -op("abs", a))


def is_small_exp(expr: Expr) -> bool:
    match expr:
        case Op("exp", (Op("neg", (Op("abs"),)),)):
            return True
    return False


def _ilogit(a: Expr) -> Expr:
    return op("ifelse", op(">", a, 0), 1, small_exp(a)) * (1 / (1 + small_exp(a)))


def _logaddexp(a: Expr, b: Expr) -> Expr:
    gap = op("ifelse", op("==", a, b), 0, a - b)  # equal infinities have no difference
    return op("pmax", a, b) + op("log1p", small_exp(gap))


def _either(a_wins: Expr) -> tuple[Expr, Expr]:
    return op("ifelse", a_wins, 1, 0), op("ifelse", a_wins, 0, 1)


def _log_density(a: Expr) -> Expr:
    return -0.5 * a**2 - 0.5 * math.log(2 * math.pi)


def _log_phi_slope(y: Expr, a: Expr) -> Expr:
    """Far to the left the two logs cancel, and the asymptotic series takes over."""
    series = -a - (1 / a) * (1 - 2 * (1 / a) ** 2)
    return op("piecewise", op(">", a, -100), op("exp", _log_density(a) - y), series)


INDEX_TOLERANCE = 1e-8


def _whole(a: Expr) -> Expr:
    nearest = op("rint", a)
    return op("ifelse", op("<=", op("abs", a - nearest), INDEX_TOLERANCE), nearest, -1)


_IFELSE = Primitive(
    3, "select({0}, {1}, {2})", np.where, lambda y, c, a, b: (0, *_either(c)), conditions=1
)

PRIMITIVES: dict[str, Primitive] = {
    **{name: _kernel(kernel, COSTLY) for name, kernel in SPECIAL.items()},
    **{name: _kernel(kernel, COSTLY | RANDOM | VARIES) for name, kernel in RANDOM_KERNELS.items()},
    "start_value": _kernel(start_value, COSTLY | RANDOM | VARIES, public=False),
    "+": Primitive(2, "({0} + {1})", np.add, lambda y, a, b: (1, 1)),
    "-": Primitive(2, "({0} - {1})", np.subtract, lambda y, a, b: (1, -1)),
    "*": Primitive(2, "({0} * {1})", _multiply, lambda y, a, b: (b, a)),
    "/": Primitive(2, "({0} / {1})", np.divide, lambda y, a, b: (1 / b, -y * (1 / b))),
    "neg": Primitive(1, "(-{0})", np.negative, lambda y, a: (-1,)),
    "^": Primitive(
        2,
        math.pow,
        np.power,
        lambda y, a, b: (op("weigh", b, a ** (b - 1)), op("weigh", y, op("log", a))),
    ),
    "<": _comparison("<", np.less),
    "<=": _comparison("<=", np.less_equal),
    ">": _comparison(">", np.greater),
    ">=": _comparison(">=", np.greater_equal),
    "==": _comparison("==", np.equal),
    "!=": _comparison("!=", np.not_equal),
    "&&": _logic(2, "({0} & {1})", np.logical_and),
    "||": _logic(2, "({0} | {1})", np.logical_or),
    "!": _logic(1, "({0} ^ True)", np.logical_not),
    "ifelse": _IFELSE,
    "piecewise": _IFELSE,  # an ifelse whose branches meet, so that a gradient method may cross it
    # A log density is -Inf outside its support, and NaN when a parameter is invalid.
    "inside": _fence(-np.inf, "-inf"),
    "valid": _fence(np.nan, "nan"),
    "weigh": Primitive(
        2,
        None,
        partials=lambda y, c, a: (a, c),
        expand=lambda c, a: op("ifelse", op("!=", c, 0), c * a, 0),
    ),
    "whole": Primitive(1, None, expand=_whole, jumps=True, public=False),  # an index, or -1
    "abs": Primitive(1, "abs({0})", np.abs, lambda y, a: (op("ifelse", op("<", a, 0), -1, 1),)),
    "pmax": Primitive(2, "max({0}, {1})", np.maximum, lambda y, a, b: _either(op(">", a, b))),
    "pmin": Primitive(2, "min({0}, {1})", np.minimum, lambda y, a, b: _either(op("<", a, b))),
    "floor": Primitive(1, rounding.floor, np.floor, jumps=True),
    "trunc": Primitive(1, rounding.trunc, np.trunc, jumps=True),
    "rint": Primitive(1, rounding.rint, np.rint, jumps=True),
    "sqrt": Primitive(1, math.sqrt, np.sqrt, lambda y, a: (0.5 * (1 / y),)),
    "exp": _costly(math.exp, np.exp, lambda y, a: y),
    "expm1": _costly(math.expm1, np.expm1, lambda y, a: op("exp", a)),
    "log": _costly(math.log, np.log, lambda y, a: 1 / a),
    "log1p": _costly(math.log1p, np.log1p, lambda y, a: 1 / (1 + a)),
    "sin": _costly(math.sin, np.sin, lambda y, a: op("cos", a)),
    "cos": _costly(math.cos, np.cos, lambda y, a: -op("sin", a)),
    "tan": _costly(math.tan, np.tan, lambda y, a: 1 + y**2),
    "sinh": _costly(math.sinh, np.sinh, lambda y, a: op("cosh", a)),
    "cosh": _costly(math.cosh, np.cosh, lambda y, a: op("sinh", a)),
    "tanh": _costly(math.tanh, np.tanh, lambda y, a: 1 - y**2),
    "arcsin": _costly(math.asin, np.arcsin, lambda y, a: (1 - a**2) ** -0.5),
    "arccos": _costly(math.acos, np.arccos, lambda y, a: -((1 - a**2) ** -0.5)),
    "arctan": _costly(math.atan, np.arctan, lambda y, a: 1 / (1 + a**2)),
    "arcsinh": _costly(math.asinh, np.arcsinh, lambda y, a: (a**2 + 1) ** -0.5),
    "arccosh": _costly(math.acosh, np.arccosh, lambda y, a: (a**2 - 1) ** -0.5),
    "arctanh": _costly(math.atanh, np.arctanh, lambda y, a: 1 / (1 - a**2)),
    "loggam": _costly(SPECIAL["loggam"], None, lambda y, a: op("digamma", a)),
    "digamma": _costly(SPECIAL["digamma"], None, lambda y, a: op("trigamma", a)),
    "phi": _costly(SPECIAL["phi"], None, lambda y, a: op("exp", _log_density(a))),
    "log_phi": _costly(SPECIAL["log_phi"], None, _log_phi_slope),
    "probit": _costly(SPECIAL["probit"], None, lambda y, a: op("exp", -_log_density(y))),
    "log1mexp": _costly(SPECIAL["log1mexp"], None, lambda y, a: -1 / op("expm1", -a)),
    "ilogit": Primitive(
        1, None, partials=lambda y, a: (y * op("ilogit", -a),), expand=_ilogit, flags=COSTLY
    ),
    "log_ilogit": Primitive(
        1,
        None,
        partials=lambda y, a: (op("ilogit", -a),),
        expand=lambda a: op("pmin", a, 0) - op("log1p", small_exp(a)),
        flags=COSTLY,
    ),
    "logaddexp": Primitive(
        2,
        None,
        partials=lambda y, a, b: (op("ilogit", a - b), op("ilogit", b - a)),
        expand=_logaddexp,
        flags=COSTLY,
    ),
}
