"""Building expressions: constants fold, and identities keep the code quick and the tails exact."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ppl.expr.nodes import (
    IDENTITY,
    ONE,
    RANDOM,
    VARIES,
    ZERO,
    Cell,
    Constant,
    Data,
    Expr,
    Loop,
    Num,
    Op,
    Operand,
    values_of,
)
from ppl.expr.primitives import PRIMITIVES, is_small_exp
from ppl.expr.ragged import starts_of
from ppl.expr.text import constant_text, spell

#: Powers that become products, roots and reciprocals, and so are part of a model's structure.
SMALL_POWERS = frozenset({-4, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 4})
_CONSTANTS = {Num, Data}
_EXPRESSIONS = {Num, Data, Cell, Op}  # the usual ones
_MINUS_ONE = Num(-1)
_NEUTRAL = {"+": ZERO, "-": ZERO, "*": ONE, "/": ONE, "^": ONE}  # as the right operand


def op(name: str, *operands: Operand) -> Expr:
    args: tuple[Expr, ...] = operands  # type: ignore[assignment]
    kinds, flags = {*map(type, operands)}, PRIMITIVES[name].flags
    if not kinds <= _EXPRESSIONS:
        args = tuple([a if isinstance(a, Expr) else Num(a) for a in operands])
        kinds = {*map(type, args)}
    if Num in kinds and name in _NEUTRAL:
        if args[1] is _NEUTRAL[name]:
            return args[0]
        if name in ("+", "*") and args[0] is _NEUTRAL[name]:
            return args[1]
        if name == "-" and args[0] is ZERO:
            return -args[1]
    if kinds <= _CONSTANTS and not flags & RANDOM:
        if Data not in kinds:
            return _of_numbers(name, args)
        result = compute(name, [values_of(a) for a in args])
        return Data(result, spell(name, [*map(constant_text, args)]) if result.ndim else None)
    rule = _RULES.get(name)
    return (rule and rule(*args)) or Op(name, args, flags)


@lru_cache(maxsize=1024)
def _of_numbers(name: str, args: tuple[Expr, ...]) -> Expr:
    return Num(float(compute(name, [values_of(a) for a in args])))


def compute(
    name: str, args: list[np.ndarray], rng: np.random.Generator | None = None
) -> np.ndarray:
    """A primitive on arrays."""
    primitive = PRIMITIVES[name]
    if primitive.expand:
        return values_of(primitive.expand(*map(Data, args)))
    if not primitive.numpy:
        return np.asarray(primitive.native.vectorised(*args, rng=rng))
    with np.errstate(all="ignore"):
        return np.asarray(primitive.numpy(*args), np.float64)


def loop(combine: str, start: np.ndarray, count: np.ndarray, body: Expr) -> Expr:
    if isinstance(body, Num) and (body.value == IDENTITY[combine] or _all_alike(combine, count)):
        return body
    if isinstance(body, Constant):
        return Data(reduce_ranges(combine, start, count, values_of(body)))
    return Loop(combine, start, count, body) if count.any() else Num(IDENTITY[combine])


def sum_of(counts: np.ndarray, body: Expr) -> Expr:
    """Add up consecutive ranges of the body's rows."""
    return loop("+", starts_of(counts), counts, body)


def _all_alike(combine: str, count: np.ndarray) -> bool:
    return combine in ("pmax", "pmin") and bool(count.all())


def reduce_ranges(
    combine: str, start: np.ndarray, count: np.ndarray, values: np.ndarray
) -> np.ndarray:
    if not values.ndim:
        values = np.full(int((start + count).max(initial=0)), values)
    ufunc = {"+": np.add, "*": np.multiply, "pmax": np.maximum, "pmin": np.minimum}[combine]
    # reduceat also reduces the gaps between ranges, which ascending order keeps short.
    order = np.argsort(start, kind="stable")
    edges = np.column_stack([start, start + count])[order].ravel()
    result = np.empty(len(start))
    with np.errstate(all="ignore"):
        result[order] = ufunc.reduceat(np.append(values, 0.0), edges)[::2]
    return np.where(count > 0, result, IDENTITY[combine])


def total(terms: list[Expr]) -> Expr:
    return sum(terms, ZERO)


def _add(a: Expr, b: Expr) -> Expr | None:
    match a, b:
        case _ if a is b:
            return 2 * a
        case _, Op("neg", (c,)):
            return a - c
        case Op("neg", (c,)), _:
            return b - c
        case Num(1), Op("expm1", (c,)):
            return op("exp", c)
        case _, Num():
            return b + a
    return None


def _subtract(a: Expr, b: Expr) -> Expr | None:
    match a, b:
        case _, Op("neg", (c,)):
            return a + c
        case Num(1), Op("ilogit" | "phi" as symmetric, (c,)):
            return op(symmetric, -c)
        case Num(1), Op("exp", (c,)):
            return -op("expm1", c)
        case Num(1), Op("-", (Num(1), c)):
            return c
    return None


def _negate(a: Expr) -> Expr | None:
    match a:
        case Op("neg", (b,)):
            return b
        case Op("*", (Num(c), b)) if c < 0:
            return -c * b
    return None


def _multiply(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b is ZERO:
        return ZERO
    if a is _MINUS_ONE or b is _MINUS_ONE:
        return -(b if a is _MINUS_ONE else a)
    left, right = _name_of(a), _name_of(b)
    if left == "neg" or right == "neg":
        return -(a.args[0] * b if left == "neg" else b.args[0] * a)
    if _steadiness(a) > _steadiness(b):
        return b * a
    if right == "*":
        c, d = b.args
        if max(_steadiness(a), _steadiness(c)) < _steadiness(d):
            return (a * c) * d
        if _steadiness(c) < _steadiness(a) == _steadiness(d):
            return c * (a * d)
    if left == "*":
        c, d = a.args
        if _steadiness(c) < _steadiness(d) == _steadiness(b):
            return c * (d * b)
    return None


def _name_of(expr: Expr) -> str:
    """Products are the commonest nodes, and this is several times quicker than a `match`."""
    return expr.name if type(expr) is Op else ""


def _steadiness(factor: Expr) -> int:
    """A product keeps its constants first, then what all rows share, so that each is hoisted."""
    if factor.flags & VARIES:
        return 2 if isinstance(factor, Data) else 3
    return 0 if isinstance(factor, Constant) else 1


def _divide(a: Expr, b: Expr) -> Expr | None:
    match a, b:
        case _, Num(2 | 4 as exact):
            return (1 / exact) * a
        case Num(0), _:
            return ZERO
        case Num(1), Op("+", (Num(1), Op("exp", (c,)) as e)) if not is_small_exp(e):  # as in ilogit
            return op("ilogit", -c)
        case Op("exp", (c,)), Op("+", (Num(1), same)) if same is a:
            return op("ilogit", c)
        case Num(1), Op("exp", (c,)):
            return op("exp", -c)
        case Num(1), Op("/", (Num(1), c)):
            return c
    return None


def _power(a: Expr, b: Expr) -> Expr | None:
    if isinstance(b, Data) and not b.has(VARIES) and float(b.values) in SMALL_POWERS:
        return a ** float(b.values)
    match a, b:
        case _, Num(0):
            return ONE
        case _, Num(0.5):
            return op("sqrt", a)
        case _, Num(-1):
            return 1 / a
        case Op("/", (Num(1), c)), Num(power) if power < 0:
            return c**-power
        case Op("sqrt", (c,)), Num(2):
            return op("valid", op(">=", c, 0), c)
        case Op("neg", (c,)), Num(2):
            return c**2
        case Op("exp", (c,)), _:
            return op("exp", b * c)
    return None


def _is_plain(a: Expr) -> bool:
    """Whether a factor is positive, and has a logarithm that simplifies."""
    return isinstance(a, Op) and a.name in ("exp", "ilogit", "phi")


def _log(a: Expr) -> Expr | None:
    match a:
        case Op("exp", (b,)):
            return b
        case Op("ilogit" | "phi" as cdf, (b,)):
            return op(f"log_{cdf}", b)
        case Op("neg", (Op("expm1", (b,)),)):
            return op("log1mexp", b)
        case Op("+", (Num(1), b)):
            return op("log1p", b)
        case Op("-", (Num(1), b)):
            return op("log1p", -b)
        case Op("sqrt", (b,)):
            return 0.5 * op("log", b)
        case Op("ifelse", (test, b, c)) if not (b.has(VARIES) or c.has(VARIES)):
            return op("ifelse", test, op("log", b), op("log", c))  # both leave the loop
        case Op("/", (Num(1), b)):
            return -op("log", b)
        case Op("*", (b, c)) if _is_plain(b) or _is_plain(c):
            return op("log", b) + op("log", c)
        case Op("/", (b, c)) if _is_plain(b) or _is_plain(c):
            return op("log", b) - op("log", c)
    return None


def _log1p(a: Expr) -> Expr | None:
    match a:
        case Op("exp", (b,)) if not is_small_exp(a):
            return -op("log_ilogit", -b)
        case Op("expm1") | Op("neg", (Op("ilogit" | "phi" | "exp") | Op("-", (Num(1), _)),)):
            return op("log", 1 + a)
    return None


def _abs(a: Expr) -> Expr | None:
    match a:
        case Op("neg", (b,)):
            return op("abs", b)
    return None


def _ifelse(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if isinstance(condition, Num):
        return a if condition.value else b
    return a if a is b else None


def _fence(condition: Expr, a: Expr) -> Expr | None:
    return a if isinstance(condition, Constant) and values_of(condition).all() else None


def _and(a: Expr, b: Expr) -> Expr | None:
    match a, b:
        case (Num(1), Op(name) as other) | (Op(name) as other, Num(1)) if PRIMITIVES[name].logical:
            return other
    return None


def _weigh(c: Expr, a: Expr) -> Expr | None:
    return c * a if isinstance(c, Num) or a is ZERO or a is ONE else None


def _pmax(a: Expr, b: Expr) -> Expr | None:
    return b if a is Num(-np.inf) else a if b is Num(-np.inf) else None


def _pmin(a: Expr, b: Expr) -> Expr | None:
    return b if a is Num(np.inf) else a if b is Num(np.inf) else None


_RULES: dict = {
    "+": _add,
    "-": _subtract,
    "neg": _negate,
    "*": _multiply,
    "/": _divide,
    "^": _power,
    "log": _log,
    "log1p": _log1p,
    "abs": _abs,
    "ifelse": _ifelse,
    "piecewise": _ifelse,
    "inside": _fence,
    "valid": _fence,
    "&&": _and,
    "weigh": _weigh,
    "pmax": _pmax,
    "pmin": _pmin,
}
