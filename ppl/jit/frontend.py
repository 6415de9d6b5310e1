"""Numba as a small target of its own: bytecode, to typed IR, to LLVM IR that C can call.

The contexts are private and load none of Numba's registries. So other Numba code in the process
neither changes them nor is changed, and Numba's array and random libraries are never imported.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

from llvmlite import ir
from numba.core import (
    base,
    bytecode,
    callconv,
    compiler,
    errors,
    funcdesc,
    interpreter,
    lowering,
    targetconfig,
    typeinfer,
    types,
    typing,
)
from numba.core.typing.templates import make_concrete_template

from ppl.jit.function import Function, Generated
from ppl.jit.operations import rule_for
from ppl.jit.overloads import NUMBA_TYPES, Match, convert, declare


def llvm_ir(function: Function) -> str:
    """Unoptimised LLVM IR that defines the function and declares what it calls."""
    context = _context()
    identity = bytecode.FunctionIdentity.from_function(function.with_globals(lambda x: x))
    body = _Interpreter(identity).interpret(bytecode.ByteCode(identity))

    returns = NUMBA_TYPES[function.signature.returns]
    inference = _Inference(context.typing_context, body, _NoWarnings())
    for k, kind in enumerate(function.signature.parameters):
        inference.seed_argument(body.arg_names[k], k, NUMBA_TYPES[kind])
    inference.seed_return(returns)
    inference.build_constraint()
    inference.propagate()
    variable_types, _, call_types = inference.unify()

    descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        body, variable_types, returns, call_types, None, False, False, ()
    )
    with targetconfig.ConfigStack().enter(compiler.Flags()):
        lower = _Lower(function, context, descriptor, body)
        lower.lower_normal_function(descriptor)
    return str(lower.module)


@functools.cache
def _context() -> _TargetContext:
    return _TargetContext(_TypingContext(), "cpu")


@functools.cache
def _function_type(function: Any) -> Any:
    return types.Function(make_concrete_template(repr(function), function, []))


@functools.cache
def _match(function: Any, operands: tuple[Any, ...]) -> Match:
    if isinstance(function, types.Function):
        function = function.typing_key
    rule = rule_for(function)
    return rule(*operands) if rule else None


class _Interpreter(interpreter.Interpreter):
    def post_process(self, peepholes: Any, body: Any) -> Any:
        """Skip the rewrites for lists, dictionaries and `with`, which compiled code lacks."""
        return body


class _NoWarnings:
    """Numba's collector swaps the process's warning filters at every step of inference."""

    def catch_warnings(self, **where: Any) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()


class _Inference(typeinfer.TypeInferer):
    """Gives constants their plain types. A variable has the widest type assigned to it."""

    def typeof_const(self, statement: Any, target: Any, value: Any) -> None:
        self.add_type(target.name, self.resolve_value_type(statement, value), statement.loc)

    def typeof_global(self, statement: Any, target: Any, variable: Any) -> None:
        try:
            self.typeof_const(statement, target, variable.value)
        except errors.TypingError:
            message = f"compiled code cannot use the name {variable.name}"
            raise errors.TypingError(message, loc=statement.loc) from None


class _TypingContext(typing.BaseContext):
    def resolve_value_type(self, value: Any) -> Any:
        if rule_for(value):
            return _function_type(value)
        if isinstance(value, int) and not isinstance(value, bool):
            return types.int64
        return super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        match = None if kws else _match(function, tuple(args))
        return match and match[0]

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        return self.resolve_function_type(operator.setitem, (target, index, value), {})

    def resolve_static_getitem(self, value: Any, index: int) -> Any:
        return value[index](value)


class _CallingConvention(callconv.BaseCallConv):
    """Plain C: the result is returned as it is, and there is no status or exception."""

    def decode_arguments(self, builder: ir.IRBuilder, kinds: Any, function: ir.Function) -> Any:
        return function.args

    def return_value(self, builder: ir.IRBuilder, value: Any) -> None:
        if builder.function.return_value.type == ir.VoidType():
            builder.ret_void()
        else:
            builder.ret(value)


class _TargetContext(base.BaseContext):
    @functools.cached_property
    def call_conv(self) -> _CallingConvention:
        return _CallingConvention(self)

    def subtarget(self, **changes: Any) -> _TargetContext:
        """One context serves every function, since none has an environment of Python objects."""
        return self

    def get_abi_sizeof(self, kind: ir.Type) -> int:
        """Asked only for debugging information, which is off. The true answer costs a parse."""
        return 0

    def get_constant_generic(self, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        if isinstance(value, int):
            return self.get_value_type(kind)((value + 2**63) % 2**64 - 2**63)
        if isinstance(value, tuple):
            value = [self.get_constant_generic(builder, *x) for x in zip(kind, value, strict=True)]
        return self.get_value_type(kind)(value if isinstance(value, float | list) else None)

    def cast(self, builder: ir.IRBuilder, value: Any, given: Any, wanted: Any) -> Any:
        if given == wanted:
            return value
        if not hasattr(given, "types"):
            return convert(builder, value, given, wanted)
        items = [
            self.cast(builder, builder.extract_value(value, k), *kinds)
            for k, kinds in enumerate(zip(given.types, wanted.types, strict=True))
        ]
        return self.make_tuple(builder, wanted, items)

    def pair_first(self, builder: ir.IRBuilder, pair: Any, kind: Any) -> Any:
        return builder.extract_value(pair, 0)

    def pair_second(self, builder: ir.IRBuilder, pair: Any, kind: Any) -> Any:
        return builder.extract_value(pair, 1)

    def get_return_value(self, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        return value

    def get_function(self, function: Any, signature: Any, _firstcall: Any = True) -> Any:
        if function == "static_getitem":
            return lambda builder, operands: builder.extract_value(*operands)
        match = _match(function, signature.args)
        assert match is not None

        def emit(builder: ir.IRBuilder, operands: Any, loc: Any = None) -> Any:
            result = match[1](builder, *operands)
            return self.get_dummy_value() if signature.return_type == types.none else result

        return emit


class _Lower(lowering.Lower):
    def __init__(self, unit: Function, context: _TargetContext, descriptor: Any, body: Any) -> None:
        self.unit = unit
        super().__init__(context, self, descriptor, body)

    def create_ir_module(self, name: str) -> ir.Module:
        """All that lowering asks of a code library."""
        return ir.Module(self.unit.name)

    def setup_function(self, descriptor: Any) -> None:
        self.function = declare(self.module, self.unit.symbol, self.unit.signature)
        if self.unit.inline:
            self.function.attributes.add("alwaysinline")
        if isinstance(self.unit, Generated):
            self.function.args[2].add_attribute("noalias")
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = ir.IRBuilder(self.entry_block)

    def pre_block(self, block: Any) -> None:
        """Skip the search for exception handlers."""

    def lower_block(self, block: Any) -> None:
        for statement in block.body:
            self.loc = statement.loc
            self.lower_inst(statement)

    def post_lower(self) -> None:
        """Inlined maths is a long chain of dependent steps: ask loops for two vectors at a time."""
        if not (isinstance(self.unit, Generated) and self.unit.inlined):
            return
        count = self.module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(2)])
        for offset, block in self.blocks.items():
            if any(target <= offset for target in block.terminator.get_targets()):
                loop = ir.MDValue(self.module, [], str(len(self.module.metadata)))
                loop.operands = (loop, count)
                self.blkmap[offset].terminator.set_metadata("llvm.loop", loop)

    def lower_call(self, kind: Any, expression: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        return self._operate(kind, self.typeof(expression.func.name), signature, *expression.args)

    def lower_binop(self, kind: Any, expression: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        return self._operate(kind, function, signature, expression.lhs, expression.rhs)

    def lower_getitem(self, kind: Any, expression: Any, value: Any, index: Any, sig: Any) -> Any:
        return self._operate(kind, operator.getitem, sig, value, index)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        self._operate(types.none, operator.setitem, signature, target, index, value)

    def _operate(self, kind: Any, function: Any, signature: Any, *variables: Any) -> Any:
        operands = list(map(self._cast_var, variables, signature.args))
        result = self.context.get_function(function, signature)(self.builder, operands)
        return self.context.cast(self.builder, result, signature.return_type, kind)
