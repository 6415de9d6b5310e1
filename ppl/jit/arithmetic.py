"""The rules for operators and maths functions on numbers."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from llvmlite import ir

from ppl.jit import intrinsics
from ppl.jit.lanes import LANES
from ppl.jit.overloads import (
    BOOL,
    F64,
    FLOAT,
    FLOATS,
    I1,
    I64,
    INT,
    INTS,
    LLVM_TYPES,
    Emitter,
    Match,
    Rule,
    cases,
    instruction,
)
from ppl.jit.scalar import LIBM
from ppl.jit.widening import NUMBERS, like

_CONTRACT = ("contract",)


def _pure(name: str, returns: ir.Type | None = None) -> Emitter:
    """A call to a function that touches no memory (errno is never read)."""

    def emit(builder: ir.IRBuilder, *operands: Any) -> Any:
        function = builder.module.globals.get(name)
        if function is None:
            kind = ir.FunctionType(returns or operands[0].type, [x.type for x in operands])
            function = ir.Function(builder.module, kind, name)
            function.attributes.add("readnone")
            function.attributes.add("nounwind")
        return builder.call(function, operands)

    return emit


# These become instructions, or fold with constants, when LLVM sees them as its own intrinsics.
_LLVM_MATHS = {"ceil", "copysign", "exp", "fabs", "floor", "fma", "log", "pow", "rint", "round"}
_LLVM_MATHS |= {"sqrt", "trunc"}


def libm(name: str, returns: str = "float") -> Emitter:
    def intrinsic(builder: ir.IRBuilder, *operands: Any) -> Any:
        suffix = "f64" if operands[0].type == F64 else f"v{LANES}f64"
        return _pure(f"llvm.{name}.{suffix}")(builder, *operands)

    return intrinsic if name in _LLVM_MATHS else _pure(name, LLVM_TYPES[returns])


_to_int = _pure("llvm.fptosi.sat.i64.f64", I64)


def _same(builder: ir.IRBuilder, x: Any) -> Any:
    return x


def _arithmetic(name: str) -> Rule:
    return cases(
        (INT(INT, INT), instruction(name)),
        (FLOAT(FLOAT, FLOAT), instruction(f"f{name}", flags=_CONTRACT)),
    )


def _bitwise(name: str) -> Rule:
    return cases((BOOL(BOOL, BOOL), instruction(name)), (INT(INT, INT), instruction(name)))


def _shift(name: str) -> Rule:
    return cases((INT(INT, INT), lambda b, x, n: getattr(b, name)(x, b.and_(n, n.type(63)))))


def _comparison(symbol: str) -> Rule:
    compare = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return cases(
        (BOOL(INT, INT), lambda b, x, y: b.icmp_signed(symbol, x, y)),
        (BOOL(FLOAT, FLOAT), lambda b, x, y: getattr(b, compare)(symbol, x, y)),
    )


def _floor_divide(b: ir.IRBuilder, x: Any, y: Any) -> Any:
    # The processor traps on a divisor of 0, and of -1 with the least integer. Both give x * y.
    traps = b.icmp_unsigned("<", b.add(y, I64(1)), I64(2))
    divisor = b.select(traps, I64(1), y)
    remainder = b.srem(x, divisor)
    rounded_up = b.and_(
        b.icmp_signed("!=", remainder, I64(0)), b.icmp_signed("<", b.xor(x, y), I64(0))
    )
    return b.select(traps, b.mul(x, y), b.sub(b.sdiv(x, divisor), b.zext(rounded_up, I64)))


def _modulo(b: ir.IRBuilder, x: Any, y: Any) -> Any:
    remainder = b.sub(x, b.mul(y, _floor_divide(b, x, y)))
    return b.select(b.icmp_signed("==", y, I64(0)), y, remainder)


def _float_modulo(b: ir.IRBuilder, x: Any, y: Any) -> Any:
    remainder = b.frem(x, y)
    wrong_sign = b.fcmp_ordered("<", b.fmul(remainder, libm("copysign")(b, F64(1), y)), F64(0))
    return b.select(wrong_sign, b.fadd(remainder, y), remainder)


def _whole_power(b: ir.IRBuilder, x: Any, n: Any) -> Any:
    if isinstance(n, ir.Constant) and 1 <= n.constant <= 8:
        return functools.reduce(functools.partial(b.fmul, flags=_CONTRACT), [x] * n.constant)
    return libm("pow")(b, x, b.sitofp(n, F64))


def _integer_power(b: ir.IRBuilder, x: Any, n: Any) -> Any:
    return _to_int(b, _whole_power(b, b.sitofp(x, F64), n))


def _extreme(symbol: str) -> Rule:
    """min or max of two or more numbers. Any NaN among them is the result."""

    def pair(b: ir.IRBuilder, x: Any, y: Any) -> Any:
        if x.type == like(x, I64):
            return b.select(b.icmp_signed(symbol, y, x), y, x)
        return b.select(b.or_(b.fcmp_ordered(symbol, y, x), _is_nan(b, y)), y, x)

    def emit(b: ir.IRBuilder, *operands: Any) -> Any:
        return functools.reduce(functools.partial(pair, b), operands)

    def rule(*operands: Any) -> Match:
        count = max(len(operands), 2)
        return cases(*((kind(*[kind] * count), emit) for kind in (INT, FLOAT)))(*operands)

    return rule


def _is_nan(b: ir.IRBuilder, x: Any) -> Any:
    return b.fcmp_unordered("uno", x, x)


def _magnitude_is(symbol: str) -> Rule:
    return cases(
        (BOOL(FLOAT), lambda b, x: b.fcmp_ordered(symbol, libm("fabs")(b, x), F64(math.inf)))
    )


def _rounding(name: str) -> Rule:
    return cases((INT(INT), _same), (INT(FLOAT), lambda b, x: _to_int(b, libm(name)(b, x))))


def _truth(symbol: str) -> Rule:
    return cases((BOOL(BOOL), lambda b, x: b.icmp_unsigned(symbol, x, I1(0))))


def _of_any_number(rule: Rule) -> Rule:
    """Let the first operand, a condition, be any number."""
    return lambda first, *rest: rule(BOOL if first in NUMBERS else first, *rest)


RULES: dict[Any, Rule] = {
    operator.add: _arithmetic("add"),
    operator.sub: _arithmetic("sub"),
    operator.mul: _arithmetic("mul"),
    operator.truediv: cases((FLOAT(FLOAT, FLOAT), instruction("fdiv"))),
    operator.floordiv: cases(
        (INT(INT, INT), _floor_divide),
        (FLOAT(FLOAT, FLOAT), lambda b, x, y: libm("floor")(b, b.fdiv(x, y))),
    ),
    operator.mod: cases(
        (INT(INT, INT), _modulo),
        (FLOAT(FLOAT, FLOAT), _float_modulo),
    ),
    operator.pow: cases(
        (INT(INT, INT), _integer_power),
        (FLOAT(FLOAT, INT), _whole_power),
        (FLOAT(FLOAT, FLOAT), libm("pow")),
    ),
    operator.neg: cases((INT(INT), instruction("neg")), (FLOAT(FLOAT), instruction("fneg"))),
    operator.pos: cases((INT(INT), _same), (FLOAT(FLOAT), _same)),
    operator.invert: cases((INT(INT), instruction("not_"))),
    operator.and_: _bitwise("and_"),
    operator.or_: _bitwise("or_"),
    operator.xor: _bitwise("xor"),
    operator.lshift: _shift("shl"),
    operator.rshift: _shift("ashr"),
    operator.lt: _comparison("<"),
    operator.le: _comparison("<="),
    operator.gt: _comparison(">"),
    operator.ge: _comparison(">="),
    operator.eq: _comparison("=="),
    operator.ne: _comparison("!="),
    operator.not_: _of_any_number(_truth("==")),
    bool: _of_any_number(_truth("!=")),
    int: cases((INT(INT), _same), (INT(FLOAT), _to_int)),
    float: cases((FLOAT(FLOAT), _same)),
    abs: cases(
        (INT(INT), lambda b, x: b.select(b.icmp_signed("<", x, x.type(0)), b.neg(x), x)),
        (FLOAT(FLOAT), libm("fabs")),
    ),
    min: _extreme("<"),
    max: _extreme(">"),
    round: _rounding("rint"),
    math.floor: _rounding("floor"),
    math.ceil: _rounding("ceil"),
    math.trunc: _rounding("trunc"),
    math.isnan: cases((BOOL(FLOAT), _is_nan)),
    math.isinf: _magnitude_is("=="),
    math.isfinite: _magnitude_is("<"),
    **{f: cases((FLOAT(*[FLOAT] * arity), libm(name))) for f, (name, arity) in LIBM.items()},
    intrinsics.select: _of_any_number(
        cases(*((t(BOOL, t, t), instruction("select")) for t in (*NUMBERS, FLOATS, INTS)))
    ),
    intrinsics.accumulate: cases(
        (FLOAT(FLOAT, FLOAT), instruction("fadd", flags=("reassoc", *_CONTRACT)))
    ),
    intrinsics.multiply_up: cases(
        (FLOAT(FLOAT, FLOAT), instruction("fmul", flags=("reassoc", *_CONTRACT)))
    ),
    intrinsics.real: cases((FLOAT(INT), lambda b, x: b.bitcast(x, like(x, F64)))),
    intrinsics.bits: cases((INT(FLOAT), lambda b, x: b.bitcast(x, like(x, I64)))),
}
_IN_PLACE = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"
RULES |= {
    getattr(operator, f"i{name.rstrip('_')}"): RULES[getattr(operator, name)]
    for name in _IN_PLACE.split()
}
_VECTOR_OPERATORS = "add sub mul truediv neg and_ or_ xor lshift rshift lt le gt ge eq ne"
#: Those whose code is the same for lanes as for numbers.
VECTOR_RULES = {
    *(RULES[getattr(operator, name)] for name in _VECTOR_OPERATORS.split()),
    *(RULES[function] for function in (abs, min, max, float, math.sqrt)),
    *(RULES[getattr(intrinsics, name)] for name in ("accumulate", "multiply_up", "select")),
    RULES[intrinsics.real],
    RULES[intrinsics.bits],
}
