"""Evaluating expressions with NumPy, for whatever is computed once."""

from __future__ import annotations

import numpy as np

from ppl.expr.nodes import (
    RANDOM,
    SYMBOLS,
    Cell,
    Constant,
    Expr,
    Loop,
    Op,
    Pick,
    Root,
    Symbol,
    column,
    memoised,
    values_of,
)
from ppl.expr.primitives import PRIMITIVES
from ppl.expr.ragged import starts_of
from ppl.expr.simplify import compute, reduce_ranges
from ppl.expr.walk import body_size, reach, take
from ppl.jit import rng_address
from ppl.kernels.bisect import STEPS, midpoint


def evaluate(
    expr: Expr,
    size: int,
    memory: np.ndarray,
    rng: np.random.Generator | None = None,
    symbols: dict[Symbol, np.ndarray] | None = None,
) -> np.ndarray:
    """The value in each of `size` rows."""
    bound = symbols or {}

    @memoised
    def visit(node: Expr) -> np.ndarray:
        match node:
            case Cell(addresses):
                return memory[addresses]
            case Symbol():
                return bound[node]
            case Op(name, args) if PRIMITIVES[name].flags & RANDOM:
                assert rng is not None
                if not args:
                    kernel = PRIMITIVES[name].native
                    return np.array([kernel.native(rng_address(rng)) for _ in range(size)])
                return compute(name, [column(visit(arg), size) for arg in args], rng)
            case Op(name, args):
                return compute(name, [visit(arg) for arg in args])
            case Loop(combine, body) if body.has(SYMBOLS):
                owner, rows = reach(node)
                inner = {symbol: values[owner] for symbol, values in bound.items()}
                values = evaluate(take(body, rows), len(rows), memory, rng, inner)
                return reduce_ranges(combine, starts_of(node.count), node.count, values)
            case Loop(combine, body):
                values = evaluate(body, body_size(node), memory, rng)
                return reduce_ranges(combine, node.start, node.count, values)
            case Pick(index, body):
                chosen = column(visit(index), size)
                legal = (chosen >= 0) & (chosen < node.count)
                rows = node.start + np.where(legal, chosen, 0).astype(np.int64) * node.stride
                return np.where(legal, evaluate(take(body, rows), size, memory, rng), np.nan)
            case Root(unknown, (condition, lower, upper)):
                below = np.nextafter(column(visit(lower), size), -np.inf)
                above = column(visit(upper), size)
                for _ in range(STEPS):
                    middle = midpoint.vectorised(below, above)
                    holds = evaluate(condition, size, memory, rng, {**bound, unknown: middle}) != 0
                    below, above = np.where(holds, below, middle), np.where(holds, middle, above)
                return above
        assert isinstance(node, Constant)
        return values_of(node)

    return column(visit(expr), size)
