"""Expressions as short text, for `ppl explain`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ppl.expr.nodes import Cell, Data, Expr, Loop, Num, Op, Pick, Symbol, memoised

LONGEST = 200
_PRECEDENCE = {"+": 2, "-": 2, "*": 3, "weigh": 3, "/": 3, "neg": 4, "^": 5}
_ATOM = 9
Text = tuple[str, int]  # and how tightly it binds


def spell(name: str, args: Sequence[Text]) -> Text:
    """One operation on operands that are already text."""
    level = _PRECEDENCE.get(name, _ATOM if name[0].isalpha() else 1)

    def operand(k: int, least: int) -> str:
        return args[k][0] if args[k][1] >= least else f"({args[k][0]})"

    if level == _ATOM or (len(args) == 1 and name != "neg"):
        text, level = f"{name}({', '.join(text for text, _ in args)})", _ATOM
    elif name == "neg":
        text = f"-{operand(0, level - 1)}"
    elif name == "^":
        text = f"{operand(0, _ATOM)}^{operand(1, level - 1)}"
    else:
        right = operand(1, level + (name in ("-", "/")))
        text = f"{operand(0, level)} {'*' if name == 'weigh' else name} {right}"
    return (text, level) if len(text) <= LONGEST else ("...", _ATOM)


def constant_text(constant: Expr) -> Text:
    if isinstance(constant, Data) and constant.values.ndim:
        return constant.label or ("data", _ATOM)
    value = constant.value if isinstance(constant, Num) else float(constant.values)  # type: ignore[attr-defined]
    return f"{value:.6g}", _ATOM if value >= 0 else _PRECEDENCE["neg"]


def atom(text: str) -> Text:
    return text, _ATOM


def text_of(expr: Expr, name_cells: Callable[[np.ndarray], str]) -> Text:
    @memoised
    def visit(node: Expr) -> Text:
        match node:
            case Cell(addresses):
                return atom(name_cells(addresses))
            case Symbol(name):
                return atom(name)
            case Op("inside" | "valid", (_, rest)):
                return visit(rest)
            case Op(name, args):
                return spell(name, [*map(visit, args)])
            case Loop(combine, body):
                return spell({"+": "sum", "*": "prod"}.get(combine, combine[1:]), [visit(body)])
            case Pick(_, body):
                return visit(body)
            case Num() | Data():
                return constant_text(node)
        return atom("...")

    return visit(expr)
