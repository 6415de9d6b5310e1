"""The rules for indexing and iterating: pointers, tuples and ranges."""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ppl.jit import intrinsics
from ppl.jit.lanes import in_lanes
from ppl.jit.overloads import (
    BOOL,
    F64,
    FLOATS,
    I64,
    INT,
    INTS,
    LLVM_TYPES,
    WIDES,
    Match,
    Rule,
    cases,
    instruction,
)

RANGE = types.range_state64_type


def _element(b: ir.IRBuilder, pointer: Any, index: Any) -> Any:
    return b.gep(pointer, [index], inbounds=True)


def _tag(access: ir.Instruction, element: ir.Type) -> Any:
    """Tell LLVM that no cell is both a float and an integer, so stores leave index tables alone."""
    module, element = access.module, getattr(element, "element", element)
    access.align = 8
    kind = module.add_metadata([str(element), module.add_metadata(["ppl"]), I64(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, I64(0)]))
    return access


def load(b: ir.IRBuilder, pointer: Any, index: Any) -> Any:
    value = b.load(_element(b, pointer, index))
    return _tag(value, value.type)


def _store(b: ir.IRBuilder, pointer: Any, index: Any, value: Any) -> Any:
    return _tag(b.store(value, _element(b, pointer, index)), value.type)


def _pick(b: ir.IRBuilder, items: Any, index: Any) -> Any:
    if isinstance(index, ir.Constant):
        return b.extract_value(items, range(items.type.count)[index.constant])
    result = b.extract_value(items, 0)
    for k in range(1, items.type.count):
        result = b.select(b.icmp_signed("==", index, I64(k)), b.extract_value(items, k), result)
    return result


def _get_item(container: Any, index: Any) -> Match:
    if isinstance(container, types.UniTuple):
        return cases((container.dtype(container, INT), _pick))(container, index)
    pointers = FLOATS, INTS, WIDES
    return cases(*((kind.dtype(kind, INT), load) for kind in pointers))(container, index)


def _struct(b: ir.IRBuilder, *fields: Any) -> Any:
    return cgutils.make_anonymous_struct(b, fields)


def _range(b: ir.IRBuilder, *bounds: Any) -> Any:
    return _struct(b, *((I64(0), *bounds, I64(1)) if len(bounds) == 1 else (*bounds, I64(1))[:3]))


def _start_range(b: ir.IRBuilder, span: Any) -> Any:
    start, stop, step = (b.extract_value(span, k) for k in range(3))
    cursor = cgutils.alloca_once_value(b, start)
    return _struct(b, cursor, stop, step, cursor)  # Numba's layout ends with a count, unused here


def _advance(b: ir.IRBuilder, iterator: Any, step: Any) -> Any:
    cursor = b.extract_value(iterator, 0)
    position = b.load(cursor)
    b.store(b.add(position, step, flags=("nsw",)), cursor)
    return position


def _next_in_range(b: ir.IRBuilder, iterator: Any) -> Any:
    stop, step = b.extract_value(iterator, 1), b.extract_value(iterator, 2)
    i = _advance(b, iterator, step)
    rising = b.and_(b.icmp_signed(">", step, I64(0)), b.icmp_signed("<", i, stop))
    falling = b.and_(b.icmp_signed("<", step, I64(0)), b.icmp_signed(">", i, stop))
    return _struct(b, i, b.or_(rising, falling))


def _next_in_tuple(b: ir.IRBuilder, iterator: Any) -> Any:
    items, i = b.extract_value(iterator, 1), _advance(b, iterator, I64(1))
    return _struct(b, _pick(b, items, i), b.icmp_signed("<", i, I64(items.type.count)))


def _start_iterating(iterable: Any) -> Match:
    if isinstance(iterable, types.UniTuple):
        signature = iterable.iterator_type(iterable)
        return signature, lambda b, items: _struct(b, cgutils.alloca_once_value(b, I64(0)), items)
    return cases((RANGE.iterator_type(RANGE), _start_range))(iterable)


def _next_item(iterator: Any) -> Match:
    emit = _next_in_range if iterator == RANGE.iterator_type else _next_in_tuple
    return types.Pair(iterator.yield_type, BOOL)(iterator), emit


def _length(items: Any) -> Match:
    return (
        (INT(items), lambda b, _: I64(len(items))) if isinstance(items, types.BaseTuple) else None
    )


RULES: dict[Any, Rule] = {
    operator.getitem: _get_item,
    operator.setitem: cases(
        *((types.none(kind, INT, kind.dtype), _store) for kind in (FLOATS, INTS, WIDES))
    ),
    range: cases(*((RANGE(*[INT] * count), _range) for count in (1, 2, 3))),
    "getiter": _start_iterating,
    "iternext": _next_item,
    len: _length,
    intrinsics.at: cases((FLOATS(FLOATS, INT), _element), (INTS(INTS, INT), _element)),
    intrinsics.floats: cases((FLOATS(INT), instruction("inttoptr", typ=F64.as_pointer()))),
    intrinsics.ints: cases((INTS(INT), instruction("inttoptr", typ=I64.as_pointer()))),
    in_lanes: cases((WIDES(FLOATS), instruction("bitcast", typ=LLVM_TYPES["Lanes"].as_pointer()))),
}
