"""The rule for anything that compiled code calls: an operator, an intrinsic or a function."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import types

from ppl.jit import arithmetic, intrinsics, sequences
from ppl.jit.foreign import External
from ppl.jit.function import Kernel
from ppl.jit.overloads import (
    FLOAT,
    FLOATS,
    I64,
    INT,
    Match,
    Rule,
    cases,
    declare,
    function_type,
    typed,
)
from ppl.jit.signature import PROCEDURE, ROUTINE, Signature
from ppl.jit.widening import NUMBERS, Wide, lane_by_lane, narrow, widened


def rule_for(function: Any) -> Rule | None:
    if isinstance(function, Kernel | External):
        return _with_lanes(_call_by_symbol(function), False)
    rule = _RULES.get(function) if callable(function) or isinstance(function, str) else None
    return rule and _with_lanes(rule, rule in arithmetic.VECTOR_RULES)


def _with_lanes(rule: Rule, is_vector: bool) -> Rule:
    """The rule, extended from numbers to lanes of them."""

    def extended(*operands: Any) -> Match:
        if (match := rule(*operands)) or not any(isinstance(kind, Wide) for kind in operands):
            return match
        match = rule(*map(narrow, operands))
        if not (match and {match[0].return_type, *match[0].args} <= {*NUMBERS}):
            return None
        return widened(match[0]), match[1] if is_vector else lane_by_lane(match[1])

    return extended


def _call_by_symbol(callee: Kernel | External) -> Rule:
    def emit(builder: ir.IRBuilder, *operands: Any) -> Any:
        if isinstance(callee, Kernel):
            return builder.call(declare(builder.module, callee.symbol, callee.signature), operands)
        if callee.library == "libm" and set(callee.signature.parameters) == {"float"}:
            return arithmetic.libm(callee.name, callee.signature.returns)(builder, *operands)
        function = declare(builder.module, callee.symbol, callee.c_signature)
        return builder.call(function, [*operands, *map(I64, callee.padding)])

    return cases((typed(callee.signature), emit))


def _call_pointer(b: ir.IRBuilder, address: Any, signature: Signature, *operands: Any) -> Any:
    return b.call(b.inttoptr(address, function_type(signature).as_pointer()), operands)


def _invoke(b: ir.IRBuilder, address: Any, v: Any, *rest: Any) -> Any:
    record = b.inttoptr(address, I64.as_pointer())
    return _call_pointer(b, sequences.load(b, record, I64(0)), ROUTINE, record, v, v, *rest)


def _apply(b: ir.IRBuilder, address: Any, *operands: Any) -> Any:
    return _call_pointer(b, address, PROCEDURE, *operands)


_RULES: dict[Any, Rule] = {
    **arithmetic.RULES,
    **sequences.RULES,
    intrinsics.invoke: cases((FLOAT(INT, FLOATS, INT, INT, INT), _invoke)),
    intrinsics.apply: cases((types.none(INT, *typed(PROCEDURE).args), _apply)),
}
