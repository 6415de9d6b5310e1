"""The types of compiled code, and how an operation's overload is chosen for them.

A rule takes the Numba types of the operands and gives a signature and an emitter, or None if it
does not apply. Numba's own versions search every registered overload, and some compile helpers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types

from ppl.jit.lanes import LANES
from ppl.jit.signature import Signature
from ppl.jit.widening import NUMBERS, Wide, like, narrow, repeated

FLOAT, INT, BOOL = types.float64, types.int64, types.boolean
FLOATS, INTS = types.CPointer(FLOAT), types.CPointer(INT)
WIDE = Wide(FLOAT)
WIDES = types.CPointer(WIDE)
NUMBA_TYPES = {
    "float": FLOAT,
    "int": INT,
    "bool": BOOL,
    "None": types.none,
    "Floats": FLOATS,
    "Ints": INTS,
    "Lanes": WIDE,
}
F64, I64, I1 = ir.DoubleType(), ir.IntType(64), ir.IntType(1)
LLVM_TYPES = {
    "float": F64,
    "int": I64,
    "bool": I1,
    "None": ir.VoidType(),
    "Floats": F64.as_pointer(),
    "Ints": I64.as_pointer(),
    "Lanes": ir.VectorType(F64, LANES),
}

Emitter = Callable[..., Any]  # (builder, *operands) -> result
Match = tuple[Any, Emitter] | None
Rule = Callable[..., Match]


def cases(*cases: tuple[Any, Emitter]) -> Rule:
    """The rule that takes the first signature to which the operands widen."""

    def rule(*operands: Any) -> Match:
        for signature, emit in cases:
            if len(operands) == len(signature.args) and all(map(_widens, operands, signature.args)):
                return signature, emit
        return None

    return rule


def typed(signature: Signature) -> Any:
    return NUMBA_TYPES[signature.returns](*(NUMBA_TYPES[kind] for kind in signature.parameters))


def instruction(name: str, **options: Any) -> Emitter:
    return lambda builder, *operands: getattr(builder, name)(*operands, **options)


def declare(module: ir.Module, symbol: str, signature: Signature) -> ir.Function:
    """The function of this name in the module, with the C calling convention."""
    if symbol not in module.globals:
        function = ir.Function(module, function_type(signature), symbol)
        function.attributes.add("nounwind")
        for value in (function.return_value, *function.args):
            if value.type == I1:
                value.add_attribute("zeroext")
    return module.globals[symbol]


def convert(builder: ir.IRBuilder, value: Any, given: Any, wanted: Any) -> Any:
    """Widen a number, or take its truth."""
    if isinstance(wanted, Wide):
        value = value if isinstance(given, Wide) else repeated(builder, value)
        given, wanted = narrow(given), wanted.element
    if given == wanted:
        return value
    if wanted == BOOL and given == FLOAT:
        return builder.fcmp_unordered("!=", value, value.type(0))
    if wanted == BOOL and given == INT:
        return builder.icmp_signed("!=", value, value.type(0))
    if not _widens(given, wanted):
        raise TypeError(f"{builder.module.name} gives {given} where {wanted} is needed")
    if wanted == INT:
        return builder.zext(value, like(value, I64))
    return (builder.uitofp if given == BOOL else builder.sitofp)(value, like(value, F64))


def function_type(signature: Signature) -> ir.FunctionType:
    parameters = [LLVM_TYPES[kind] for kind in signature.parameters]
    return ir.FunctionType(LLVM_TYPES[signature.returns], parameters)


def _widens(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, Wide):
        given, wanted = narrow(given), wanted.element
    if given in NUMBERS and wanted in NUMBERS:
        return NUMBERS.index(given) <= NUMBERS.index(wanted)
    return given == wanted
