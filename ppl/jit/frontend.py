"""Numba as a small target of its own: bytecode to typed IR to LLVM IR with the C calling convention.

The contexts here are private, so nothing changes for other Numba code in the process, and Numba's
array and random libraries are never imported.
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
    funcdesc,
    interpreter,
    lowering,
    targetconfig,
    typeinfer,
    types,
    typing,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import make_concrete_template

from ppl.jit.function import Function, Generated
from ppl.jit.operations import NUMBA_TYPES, Match, declare, rule_for


def llvm_ir(function: Function) -> str:
    """Unoptimised LLVM IR that defines the function and declares what it calls."""
    flags = compiler.Flags()
    flags.nrt = False
    with global_compiler_lock, targetconfig.ConfigStack().enter(flags):
        typing_context, target_context = _contexts()
        identity = bytecode.FunctionIdentity.from_function(function.with_globals(lambda x: x))
        body = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))

        returns = NUMBA_TYPES[function.signature.returns]
        inference = typeinfer.TypeInferer(typing_context, body, _NoWarnings())
        for k, kind in enumerate(function.signature.parameters):
            inference.seed_argument(body.arg_names[k], k, NUMBA_TYPES[kind])
        inference.seed_return(returns)
        inference.build_constraint()
        inference.propagate()
        variable_types, _, call_types = inference.unify()

        descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            body, variable_types, returns, call_types, None, False, False, ()
        )
        lower = _Lower(function, target_context, descriptor, body)
        with target_context.push_code_library(lower):
            lower.lower_normal_function(descriptor)
        return str(lower.module)


@functools.cache
def _contexts() -> tuple[_TypingContext, _TargetContext]:
    typing_context = _TypingContext()
    target_context = _TargetContext(typing_context, "cpu")
    target_context.refresh()
    typing_context.refresh()
    return typing_context, target_context


@functools.cache
def _function_type(function: Any) -> Any:
    return types.Function(make_concrete_template(repr(function), function, []))


@functools.cache
def _match(function: Any, operands: tuple[Any, ...]) -> Match:
    if isinstance(function, types.Function):
        function = function.typing_key
    rule = rule_for(function)
    return rule(*map(types.unliteral, operands)) if rule else None


class _NoWarnings:
    """Numba's collector swaps the process's warning filters at every step of inference."""

    def catch_warnings(self, **where: Any) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()


class _TypingContext(typing.BaseContext):
    """Types calls by our rules. Numba's own serve for `range`, iteration and tuples."""

    def resolve_value_type(self, value: Any) -> Any:
        return _function_type(value) if rule_for(value) else super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        if kws:
            return None
        return self._resolve(function, tuple(args))

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        return self._resolve(operator.setitem, (target, index, value))

    @functools.cache  # noqa: B019 (the one context lives as long as the process)
    def _resolve(self, function: Any, args: tuple[Any, ...]) -> Any:
        match = _match(function, args)
        return match[0] if match else super().resolve_function_type(function, args, {})


class _CallingConvention(callconv.BaseCallConv):
    """Plain C: the result is returned as it is, and there is no status or exception."""

    def decode_arguments(self, builder: ir.IRBuilder, kinds: Any, function: ir.Function) -> Any:
        return function.args

    def return_value(self, builder: ir.IRBuilder, value: Any = None) -> None:
        returns = builder.function.return_value.type
        if returns == ir.VoidType():
            builder.ret_void()
        else:
            builder.ret(returns(None) if value is None else value)

    def return_user_exc(self, builder: ir.IRBuilder, *args: Any, **options: Any) -> None:
        """A `range` with a step of zero makes the function return zero."""
        self.return_value(builder)


class _TargetContext(base.BaseContext):
    def load_additional_registries(self) -> None:
        from numba.cpython import builtins, iterators, numbers, rangeobj, tupleobj  # noqa: F401

    @functools.cached_property
    def call_conv(self) -> _CallingConvention:
        return _CallingConvention(self)

    def subtarget(self, **changes: Any) -> _TargetContext:
        """One context serves every function, since none has an environment of Python objects."""
        return self

    def get_abi_sizeof(self, kind: ir.Type) -> int:
        """Asked only for debugging information, which is off. The true answer costs a parse."""
        return 0

    def is_true(self, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        if kind == types.boolean:
            return value
        if kind == types.float64:
            return builder.fcmp_unordered("!=", value, value.type(0))
        return builder.icmp_unsigned("!=", value, value.type(0))

    def get_return_value(self, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        return value

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        match = _match(function, signature.args)
        if match is None:
            return super().get_function(function, signature, _firstcall)
        if signature.return_type != types.none:
            return lambda builder, operands, loc=None: match[1](builder, *operands)

        def statement(builder: ir.IRBuilder, operands: Any, loc: Any = None) -> Any:
            match[1](builder, *operands)
            return self.get_dummy_value()

        return statement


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
