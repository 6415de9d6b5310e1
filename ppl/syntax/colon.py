"""The WinBUGS reading of the colon: in an index or loop header it binds looser than + and -."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ppl.errors import Span
from ppl.syntax.printing import PRECEDENCE, unparse
from ppl.syntax.tree import Call, Index, Loop, Name, Node, Program, Statement
from ppl.syntax.walk import children, rewrite

_ARITHMETIC = {op for op, level in PRECEDENCE.items() if PRECEDENCE["+"] <= level < PRECEDENCE[":"]}


def winbugs_reading(jags: Program) -> Program | None:
    """The program as WinBUGS reads it, or None if that is how JAGS does."""
    if not any(map(_has_colon, expressions(jags))):
        return None

    @cache
    def loop(old: Loop) -> Loop:
        return replace(old, values=_loosen(_reread(old.values)))

    def statement(old: Statement) -> Statement:
        target, bounds = _reread(old.target), old.bounds
        assert isinstance(target, Name | Index)
        if bounds:
            lower, upper = (end and _reread(end) for end in (bounds.lower, bounds.upper))
            bounds = replace(bounds, lower=lower, upper=upper)
        loops = tuple(map(loop, old.loops))
        return replace(old, loops=loops, target=target, value=_reread(old.value), bounds=bounds)

    winbugs = Program(
        tuple(replace(d, sizes=tuple(map(_reread, d.sizes))) for d in jags.declarations),
        tuple(map(statement, jags.data)),
        tuple(map(statement, jags.model)),
        jags.definitions,
    )
    return winbugs if _differences(jags, winbugs) else None


def colon_difference(jags: Program, winbugs: Program) -> tuple[Span, str, str]:
    """The first place where two readings differ, and how each reads it."""
    a, b = min(_differences(jags, winbugs), key=lambda pair: pair[0].span.start)
    while _is_range(a) == _is_range(b):
        a, b = next((x, y) for x, y in zip(children(a), children(b), strict=True) if x != y)
    return a.span, unparse(a), unparse(b)


def expressions(program: Program) -> Iterator[Node]:
    """Every whole expression outside the definitions."""
    statements = program.data + program.model
    for declaration in program.declarations:
        yield from declaration.sizes
    for loop in dict.fromkeys(loop for statement in statements for loop in statement.loops):
        yield loop.values
    for statement in statements:
        yield from (statement.target, statement.value, *statement.ends)


def _differences(jags: Program, winbugs: Program) -> list[tuple[Node, Node]]:
    return [(a, b) for a, b in zip(expressions(jags), expressions(winbugs), strict=True) if a != b]


def _is_range(node: Node) -> bool:
    return isinstance(node, Call) and node.function == ":"


def _has_colon(node: Node) -> bool:
    return ":" in node.span.source.text[node.span.start : node.span.stop]


def _reread(root: Node) -> Node:
    def loosen_indices(node: Node) -> Node:
        if not isinstance(node, Index):
            return node
        return replace(node, indices=tuple(index and _loosen(index) for index in node.indices))

    return rewrite(root, loosen_indices) if _has_colon(root) else root


def _loosen(root: Node) -> Node:
    """Lift a lone colon above the arithmetic around it: `(a + (b:c)) - d` to `(a + b):(c - d)`."""
    above: dict[int, Call] = {}
    colons, pending = [], [root]
    while pending:
        node = pending.pop()
        if not isinstance(node, Call):
            continue
        # A span includes the node's own parentheses, so it then starts before its first operand.
        if node.function in _ARITHMETIC and node.span.start == node.args[0].span.start:
            above.update((id(operand), node) for operand in node.args)
            pending.extend(node.args)
        elif _is_range(node) and node.span.start == node.args[0].span.start:
            colons.append(node)
    if len(colons) != 1 or colons[0] is root:
        return root
    node = colons[0]
    first, last = node.args
    while parent := above.get(id(node)):
        if parent.args[0] is node:
            last = _joined(parent.function, last, parent.args[1])
        else:
            first = _joined(parent.function, parent.args[0], first)
        node = parent
    return _joined(":", first, last)


def _joined(operator: str, left: Node, right: Node) -> Call:
    return Call(operator, (left, right), replace(left.span, stop=right.span.stop))
