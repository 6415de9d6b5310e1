"""Trees to text."""

from __future__ import annotations

import math

from ppl.syntax.tree import Call, Distribution, Function, Index, Name, Node, Number
from ppl.syntax.walk import fold

_LOOSEST_FIRST = ("||", "&&", "!", "< <= > >= == !=", "+ -", "* /", "%*% %% %/%", ":", "neg", "^")
PRECEDENCE = {op: level for level, ops in enumerate(_LOOSEST_FIRST) for op in ops.split()}
_ATOM = len(_LOOSEST_FIRST)

Printed = tuple[str, int]  # text, and the precedence of its outermost operator


def unparse(node: Node) -> str:
    """Text that parses to this expression, under either reading of the colon."""
    return fold(node, _print)[0]


def signature(definition: Function | Distribution) -> str:
    parameters = (p.name + f"[{',' * (p.rank - 1)}]" * bool(p.rank) for p in definition.parameters)
    return f"{definition.name}({', '.join(parameters)})"


def _print(node: Node, parts: list[Printed]) -> Printed:
    match node:
        case Number(value):
            return _number(value), PRECEDENCE["neg"] if value < 0 else _ATOM
        case Name(name):
            return name, _ATOM
        case Index(_, indices):
            texts = (text for text, _ in parts[1:])
            inside = ", ".join(next(texts) if index else "" for index in indices)
            return f"{_operand(parts[0], _ATOM)}[{inside}]", _ATOM
        case Call("neg" | "!" as op, (_,)):
            level = PRECEDENCE[op]
            return ("-" if op == "neg" else op) + _operand(parts[0], level + 1), level
        case Call(op, (_, _)) if op in PRECEDENCE and op != "neg":
            level = PRECEDENCE[op]
            groups_left = level not in (PRECEDENCE["^"], PRECEDENCE["<"])
            left = _operand(parts[0], level if groups_left else level + 1)
            right = _operand(parts[1], PRECEDENCE["neg"] if op == "^" else level + 1)
            return (op if op in ("^", ":") else f" {op} ").join((left, right)), level
        case _:
            return f"{node.function}({', '.join(text for text, _ in parts)})", _ATOM


def _operand(part: Printed, loosest: int) -> str:
    text, level = part
    return f"({text})" if level < loosest or level == PRECEDENCE[":"] else text


def _number(value: float) -> str:
    if value == math.pi:
        return "Pi"
    return repr(float(value)).removesuffix(".0").replace("inf", "Inf").replace("nan", "NaN")
