"""Effects to the source of one Numba loop.

The source holds no name or number of the user's: addresses, tables and data arrive in the record
`a`. So statements of the same form share machine code, whatever their model or data.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl import jit
from ppl.codegen.effects import Effect, Inside, Total, Write, cells_written, expressions
from ppl.codegen.expand import expander, logs_of_factors, range_of, vector_kernel
from ppl.expr.nodes import (
    IDENTITY,
    VARIES,
    Cell,
    Data,
    Expr,
    Loop,
    Nested,
    Num,
    Op,
    Outer,
    Pick,
    Root,
)
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.ragged import join
from ppl.expr.walk import cells_in, nodes, touches
from ppl.kernels import bisect, vector

LONGEST_INLINE = 60  # characters; a longer operand gets a line of its own
PRODUCT_BITS = 1000  # that the factors of one chunk may come to
_INTRINSICS = ("select", "accumulate", "multiply_up", "at", "floats", "in_lanes", "ints", "real")
_UPDATES = {
    "+": "accumulate({0}, {1})",
    "*": "multiply_up({0}, {1})",
    "pmax": "max({0}, {1})",
    "pmin": "min({0}, {1})",
}


@dataclass(frozen=True, eq=False)
class Slots:
    """Where the cells that vary between lanes are kept. The total is added to slot 0."""

    base: int
    varies: np.ndarray  # by address
    of: np.ndarray


@dataclass
class _Block:
    """Lines at one level of nesting, in which `row` numbers the rows."""

    parent: _Block | None
    row: str = ""
    node: Nested | None = None  # the loop or pick whose body it is
    lines: list[str] = field(default_factory=list)
    names: dict[Expr, str] = field(default_factory=dict)

    def nest(self, header: str, inner: _Block) -> None:
        self.lines += [header, *(f"    {line}" for line in inner.lines or ["pass"])]


class Emitter:
    """`recursive`: rows read what other rows write, so nothing may be hoisted or vectorised."""

    def __init__(
        self,
        effects: Sequence[Effect],
        size: int,
        recursive: bool = False,
        slots: Slots | None = None,
    ) -> None:
        self.args: list[Any] = []
        self.namespace: dict[str, Any] = {name: getattr(jit, name) for name in _INTRINSICS}
        self.namespace |= {"inf": math.inf, "nan": math.nan}
        self._size, self._recursive = size, recursive
        self._head, self._tail = _Block(None), _Block(None)
        self._body = _Block(self._head, "i")
        self._counts: Counter[str] = Counter()
        self._arguments: dict[tuple[int, str], str] = {}
        self._kept: list[Any] = []
        self._symbols: dict[Expr, str] = {}
        self._expand = expander()
        self._uses: Counter[Expr] = Counter()
        self._count_uses(effects, set())
        self._written = set(cells_written(effects).tolist() if recursive else ())
        read = (cell for expr in expressions(effects) for cell in cells_in(expr))
        self._read = join([cell.addresses.ravel() for cell in read if recursive])
        self._has_total = False
        self._products: dict[str, float] = {}  # each with the weight of its logarithm
        self._largest_factor = 2.0
        self._slots = slots
        if slots:
            base = self._argument("base", slots.base, slots)
            self._head.lines += [
                f"{name}_lanes = in_lanes(at({name}, {base}))" for name in ("v", "out")
            ]
        self._effects(effects, self._body)

    def source(self, backward: bool = False) -> str:
        rows = "range(last - 1, first - 1, -1)" if backward else "range(first, last)"
        lines = [*self._head.lines, *["total = 0.0"] * self._has_total]
        if self._size == 1 and not any(self._mentions_row(line) for line in self._body.lines):
            lines += self._body.lines
        elif self._products:
            self.namespace["log"] = vector.log.wide if self._slots else math.log
            rows_each = int(PRODUCT_BITS / math.log2(self._largest_factor))
            lines.append(f"for chunk in range(first, last, {rows_each}):")
            lines += [f"    {product} = 1.0" for product in self._products]
            lines.append(f"    for i in range(chunk, min(chunk + {rows_each}, last)):")
            lines += [f"        {line}" for line in self._body.lines]
            lines += [
                f"    total += {w!r} * log({product})" for product, w in self._products.items()
            ]
        else:
            lines += [f"for i in {rows}:", *(f"    {line}" for line in self._body.lines)]
        lines += self._tail.lines
        if self._has_total and self._slots:
            lines.append("out_lanes[0] += total")
        lines.append("return total" if self._has_total and not self._slots else "return 0.0")
        return "\n    ".join(["def routine(a, v, out, rng, first, last):", *lines]) + "\n"

    @staticmethod
    def _mentions_row(line: str) -> bool:
        return "i]" in line

    def _count_uses(self, effects: Sequence[Effect], seen: set[Expr]) -> None:
        for effect in effects:
            if isinstance(effect, Inside):
                self._count_uses(effect.effects, seen)
            roots = effect.node.args if isinstance(effect, Inside) else (effect.value,)
            for root in map(self._expand, roots):
                self._uses[root] += 1
                for node in nodes(root, deep=True):
                    if node not in seen:
                        seen.add(node)
                        self._uses.update(node.args)

    def _is_wide(self, expr: Expr) -> bool:
        """Whether it may differ between lanes."""
        return self._slots is not None and touches(expr, self._slots.varies)

    def _fresh(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def _argument(self, stem: str, value: Any, owner: object) -> str:
        """The name of a run-time argument, of which each owner has one of each kind."""
        key = (id(owner), stem)
        if key not in self._arguments:
            self._kept.append(owner)
            self.args.append(value)
            slot = f"a[{len(self.args)}]"
            if isinstance(value, np.ndarray):
                slot = f"{'floats' if value.dtype.kind == 'f' else 'ints'}({slot})"
            elif isinstance(value, float):
                slot = f"real({slot})"
            self._arguments[key] = name = self._fresh(stem)
            self._head.lines.append(f"{name} = {slot}")
        return self._arguments[key]

    def _assign(self, block: _Block, text: str, stem: str = "t") -> str:
        name = self._fresh(stem)
        block.lines.append(f"{name} = {_bare(text)}")
        return name

    def _integer(self, stem: str, column: np.ndarray, owner: object, block: _Block) -> str:
        """A column of integers: one number, a number plus or minus the row, or a table."""
        flat = column.ravel()
        steps = np.diff(flat)
        if not steps.any():
            return self._argument(stem, int(flat[0]), owner)
        for step, sign in ((1, "+"), (-1, "-")):
            if (steps == step).all():
                return f"{self._argument(stem, int(flat[0]), owner)} {sign} {block.row}"
        return f"{self._argument(stem + 's', flat, owner)}[{block.row}]"

    def _element(self, array: str, cell: Cell, block: _Block) -> str:
        if self._slots and self._is_wide(cell):
            return f"{array}_lanes[{self._address(cell, self._slots.of[cell.addresses], block)}]"
        return f"{array}[{self._address(cell, cell.addresses, block)}]"

    def _address(self, cell: Cell, addresses: np.ndarray, block: _Block) -> str:
        node = block.node
        if isinstance(node, Loop) and addresses.ndim and (np.diff(addresses) != 1).any():
            for step in (0, 1):  # within each range, perhaps one cell or consecutive ones
                breaks = np.concatenate([[0], np.cumsum(np.diff(addresses) != step)])
                first, count = node.start[node.count > 0], node.count[node.count > 0]
                if (breaks[first] == breaks[first + count - 1]).all():
                    assert block.parent is not None
                    begin = np.minimum(node.start, len(addresses) - 1)
                    origin = self._integer(
                        "at", addresses[begin] - step * begin, (cell, node), block.parent
                    )
                    origin = self._assign(block.parent, origin, "origin")
                    return f"{origin} + {block.row}" if step else origin
        return self._integer("at", addresses, cell, block)

    def _number(self, expr: Expr, block: _Block) -> str:
        text = self._value(expr, block)
        return f"select({text}, 1.0, 0.0)" if _is_logical(expr) else text

    def _truth(self, expr: Expr, block: _Block) -> str:
        text = self._value(expr, block)
        return text if _is_logical(expr) else f"({text} != 0.0)"

    def _is_fixed(self, expr: Expr) -> bool:
        if expr.has(VARIES):
            return False
        cells = (node for node in nodes(expr) if isinstance(node, Cell)) if self._written else ()
        return not any(int(cell.addresses) in self._written for cell in cells)

    def _value(self, expr: Expr, block: _Block) -> str:
        if isinstance(expr, Num):
            return repr(expr.value) if not expr.value < 0 else f"({expr.value!r})"
        if expr in self._symbols:
            return self._symbols[expr]
        hoisted = block is not self._head and self._is_fixed(expr)
        block = self._head if hoisted else block
        if expr not in block.names:
            text = self._compute(expr, block)
            if not text.isidentifier() and (
                hoisted or self._uses[expr] != 1 or len(text) > LONGEST_INLINE
            ):
                text = self._assign(block, text)
            block.names[expr] = text
        return block.names[expr]

    def _compute(self, expr: Expr, block: _Block) -> str:
        match expr:
            case Data(values) if values.ndim:
                return f"{self._argument('data', values, expr)}[{block.row}]"
            case Data(values):
                return self._argument("c", float(values), expr)
            case Cell():
                return self._element("v", expr, block)
            case Outer(outside):
                assert block.parent is not None
                text = self._number(outside, block.parent)
                return text if text.isidentifier() else self._assign(block.parent, text)
            case Loop(combine, body):
                inner = self._enter_loop(expr, block)
                result, term = self._fresh("s"), self._number(body, inner)
                inner.lines.append(f"{result} = {_UPDATES[combine].format(result, term)}")
                block.lines.append(f"{result} = {IDENTITY[combine]!r}")
                self._leave_loop(inner)
                return result
            case Pick(_, body):
                legal, inner = self._enter_pick(expr, block)
                value = self._number(body, inner)
                block.lines += inner.lines
                return f"select({legal}, {value}, nan)"
            case Root():
                return self._root(expr, block)
        assert isinstance(expr, Op)
        return self._operation(expr, block)

    def _operation(self, expr: Op, block: _Block) -> str:
        primitive = PRIMITIVES[expr.name]
        operands = [
            (self._truth if k < primitive.conditions else self._number)(arg, block)
            for k, arg in enumerate(expr.args)
        ]
        if isinstance(primitive.native, str):
            return primitive.native.format(*operands)
        function, name = primitive.native, primitive.native.__name__
        if self._is_wide(expr):
            function = vector_kernel(expr) or function
            function, name = getattr(function, "wide", function), f"wide_{function.__name__}"
        elif primitive.vector and expr.has(VARIES) and not self._recursive:
            function = vector_kernel(expr)
            name = f"vector_{function.__name__}"
        self.namespace[name] = function
        takes_rng = getattr(function, "parameter_names", ("",))[0] == "rng"
        return f"{name}({', '.join(['rng'] * takes_rng + [*map(_bare, operands)])})"

    def _enter_loop(self, node: Loop, block: _Block) -> _Block:
        return _Block(block, self._fresh("j"), node)

    def _leave_loop(self, inner: _Block) -> None:
        node, block = inner.node, inner.parent
        assert node is not None and block is not None
        start = self._assign(block, self._integer("start", node.start, node.start, block), "j")
        count = self._integer("count", node.count, node.count, block)
        block.nest(f"for {inner.row} in range({start}, {start} + {count}):", inner)

    def _enter_pick(self, node: Pick, block: _Block) -> tuple[str, _Block]:
        """Whether the index is legal, and a block at the chosen row, or else at the first."""
        index = self._number(self._expand(node.index), block)
        index = index if index.isidentifier() else self._assign(block, index)
        count = self._integer("count", node.count, node.count, block)
        legal = self._assign(block, f"({index} >= 0.0) & ({index} < {count})", "legal")
        offset = f"int(select({legal}, {index}, 0.0))"
        if (node.stride != 1).any():
            offset += f" * ({self._integer('stride', node.stride, node.stride, block)})"
        start = self._integer("start", node.start, node.start, block)
        return legal, _Block(block, self._assign(block, f"{start} + {offset}", "j"), node)

    def _root(self, node: Root, block: _Block) -> str:
        condition, lower, upper = node.args
        self.namespace |= {"midpoint": bisect.midpoint, "just_below": bisect.just_below}
        below = self._assign(block, f"just_below({self._number(lower, block)})", "below")
        above = self._assign(block, self._number(upper, block), "above")
        inner = _Block(block.parent, block.row, block.node, names=dict(block.names))
        middle = self._symbols[node.unknown] = self._assign(
            inner, f"midpoint({below}, {above})", "x"
        )
        inner.lines += [f"if {middle} == {above}:", "    break"]
        holds = self._assign(inner, self._truth(condition, inner))
        inner.lines.append(f"{below} = select({holds}, {below}, {middle})")
        inner.lines.append(f"{above} = select({holds}, {middle}, {above})")
        block.nest(f"for _ in range({bisect.STEPS}):", inner)
        return above

    def _effects(self, effects: Sequence[Effect], block: _Block) -> None:
        for effect in effects:
            match effect:
                case Total(value):
                    self._total(self._expand(value), block)
                case Write():
                    self._write(effect, block)
                case Inside(Loop() as node, inside):
                    inner = self._enter_loop(node, block)
                    self._effects(inside, inner)
                    self._leave_loop(inner)
                case Inside(Pick() as node, inside):
                    legal, inner = self._enter_pick(node, block)
                    self._effects(inside, inner)
                    block.nest(f"if {legal}:", inner)

    def _total(self, term: Expr, block: _Block) -> None:
        self._has_total = True
        if block is self._body and self._size > 1:
            term, factors = logs_of_factors(term)
            for weight, factor in factors:
                product, value = self._fresh("product"), _bare(self._number(factor, block))
                self._products[product] = weight
                self._largest_factor = max(self._largest_factor, range_of(factor).upper)
                block.lines.append(f"{product} = multiply_up({product}, {value})")
        value = _bare(self._number(term, block))
        block.lines.append(f"total = accumulate(total, {value})")

    def _write(self, write: Write, block: _Block) -> None:
        value = _bare(self._number(self._expand(write.value), block))
        target = self._element("v" if self._recursive else "out", write.cell, block)
        is_repeated = not write.cell.has(VARIES) and (self._size > 1 or block is not self._body)
        if write.combine and is_repeated and write.cell.addresses not in self._read:
            running = self._assign(self._head, repr(IDENTITY[write.combine]), "s")  # a register
            block.lines.append(f"{running} = {_UPDATES[write.combine].format(running, value)}")
            block, value = self._tail, running
        if write.combine == "+":
            block.lines.append(f"{target} += {value}")
        else:
            update = _UPDATES[write.combine].format(target, value) if write.combine else value
            block.lines.append(f"{target} = {update}")


def _is_logical(expr: Expr) -> bool:
    return isinstance(expr, Op) and PRIMITIVES[expr.name].logical


def _bare(text: str) -> str:
    """Without parentheses around the whole."""
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if position == len(text) - 1 and text[0] == "(" else text
    return text
