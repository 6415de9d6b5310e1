"""Splitting one pass over a plate into stages, so that its transcendental functions run fast.

A costly expression that few distinct cells feed is computed once for each, into a table. LLVM does
not vectorise a loop that scatters or holds another loop, so those parts get stages of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ppl.codegen.effects import Effect, Inside, Total, Write
from ppl.expr.nodes import (
    COSTLY,
    LOOPS,
    RANDOM,
    VARIES,
    Cell,
    Data,
    Expr,
    Loop,
    Num,
    Op,
    Outer,
    memoised,
)
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.ragged import group
from ppl.expr.walk import nodes, rebuild, rewrite, substitute, take

LEAST_SHARING = 3  # rows for each entry of a table
Stage = tuple[int, list[Effect]]  # a number of rows, and what to do in each
Reserve = Callable[[int], int]


def stages(size: int, effects: Sequence[Effect], reserve: Reserve) -> list[Stage]:
    if size == 1:
        return [(size, list(effects))]
    tables: list[Stage] = []
    effects = _mapped(effects, _sharer(size, tables, reserve))
    return [*tables, *((size, part) for part in _separated(size, effects, reserve) if part)]


def _mapped(effects: Sequence[Effect], change: Callable[[Expr], Expr]) -> list[Effect]:
    """Change each expression that is computed on the plate's own rows."""

    def outside(node: Expr) -> Expr:
        return Outer(change(node.expr)) if isinstance(node, Outer) else node

    def deeper(effect: Effect, depth: int) -> Effect:
        if isinstance(effect, Inside):
            return Inside(effect.node, tuple(deeper(inner, depth + 1) for inner in effect.effects))
        if depth > 1:
            return effect
        return replace(
            effect, value=rewrite(effect.value, outside) if depth else change(effect.value)
        )

    return [deeper(effect, 0) for effect in effects]


def _sharer(size: int, tables: list[Stage], reserve: Reserve) -> Callable[[Expr], Expr]:
    groupings: dict[frozenset[Expr], tuple[np.ndarray, np.ndarray]] = {}

    @memoised
    def share(node: Expr) -> Expr:
        if not (node.has(COSTLY) and node.has(VARIES)):
            return node
        leaves = [n for n in nodes(node) if n.has(VARIES) and not isinstance(n, Op)]
        cells = [leaf for leaf in leaves if isinstance(leaf, Cell)]
        if not node.has(RANDOM) and all(isinstance(leaf, Cell | Data) for leaf in leaves):
            if (key := frozenset(cells)) not in groupings:
                groupings[key] = group(
                    np.zeros(size, np.int64), *(cell.addresses for cell in cells)
                )
            first, which = groupings[key]
            columns = (leaf.values for leaf in leaves if isinstance(leaf, Data))
            if len(first) * LEAST_SHARING <= size and all(
                (c[first][which] == c).all() for c in columns
            ):
                table = reserve(len(first)) + np.arange(len(first))
                tables.append((len(first), [Write(Cell(table), take(node, first))]))
                return Cell(table[which])
        return rebuild(node, [share(arg) for arg in node.args])

    return share


def _vectorises(effect: Effect) -> bool:
    if isinstance(effect, Write) and effect.cell.has(VARIES):
        return bool((np.diff(effect.cell.addresses) == 1).all())
    return isinstance(effect, Total | Write)


def _is_heavy(expr: Expr) -> bool:
    """Whether it holds a function that is several times quicker in a vectorised loop."""
    used = (PRIMITIVES[n.name] for n in nodes(expr) if isinstance(n, Op) and n.has(VARIES))
    return any(primitive.vector or (primitive.expand and primitive.flags) for primitive in used)


def _separated(size: int, effects: list[Effect], reserve: Reserve) -> list[list[Effect]]:
    """Inner loops, then the arithmetic, then whatever scatters."""
    values: list[Expr] = []
    _mapped(effects, lambda value: values.append(value) or value)  # type: ignore[func-returns-value]
    if any(value.has(RANDOM) for value in values) or not any(map(_is_heavy, values)):
        return [effects]

    def scratch() -> Cell:
        return Cell(reserve(size) + np.arange(size))

    loops: dict[Expr, Expr] = {}
    if any(value.has(LOOPS) for value in values):
        loops = {node: scratch() for node in nodes(*values) if isinstance(node, Loop)}
        effects = _mapped(effects, lambda value: substitute(value, loops))
    held: dict[Expr, Expr] = {}

    @memoised
    def hold(value: Expr) -> Expr:
        match value:
            case Op("neg", (inner,)):
                return -hold(inner)
            case Op("*", (Num() as factor, inner)):
                return factor * hold(inner)
        return held.setdefault(value, scratch()) if _is_heavy(value) else value

    scattering = _mapped([effect for effect in effects if not _vectorises(effect)], hold)
    arithmetic = [effect for effect in effects if _vectorises(effect)]
    return [_writes(loops), [*arithmetic, *_writes(held)], scattering]


def _writes(places: dict[Expr, Expr]) -> list[Effect]:
    return [Write(cell, value) for value, cell in places.items() if isinstance(cell, Cell)]
