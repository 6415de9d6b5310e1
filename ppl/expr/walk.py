"""Traversals: moving an expression to other rows, rewriting it, and listing what it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import is_

import numpy as np

from ppl.expr.nodes import (
    STATE,
    VARIES,
    Cell,
    Data,
    Expr,
    Loop,
    Nested,
    Op,
    Outer,
    Pick,
    Root,
    column,
)
from ppl.expr.ragged import as_slice, group, join, ranges, spread, starts_of
from ppl.expr.simplify import loop, op


def rebuild(expr: Expr, args: Sequence[Expr], body: Expr | None = None) -> Expr:
    """The same node over other operands and, if it is nested, another body."""
    same_body = body is None or (isinstance(expr, Nested) and body is expr.body)
    if same_body and all(map(is_, args, expr.args)):
        return expr
    if isinstance(expr, Op):
        return op(expr.name, *args)
    match expr:
        case Root(unknown):
            return Root(unknown, *args)
        case Loop(combine):
            return loop(combine, expr.start, expr.count, body or expr.body)
    assert isinstance(expr, Pick)
    return Pick(expr.start, expr.count, expr.stride, args[0], body or expr.body)


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Apply `change` to every node from the leaves up, in nested bodies too."""
    return _rewrite(expr, change, {})


def _rewrite(node: Expr, change: Callable[[Expr], Expr], done: dict[Expr, Expr]) -> Expr:
    if node not in done:
        body = _rewrite(node.body, change, done) if isinstance(node, Nested) else None
        args = [_rewrite(arg, change, done) for arg in node.args] if node.args else ()
        done[node] = change(rebuild(node, args, body) if args or body else node)
    return done[node]


def substitute(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Replace nodes on the expression's own rows."""
    return _substitute(expr, dict(replacements))


def _substitute(node: Expr, done: dict[Expr, Expr]) -> Expr:
    if node.args and node not in done:
        done[node] = rebuild(node, [_substitute(arg, done) for arg in node.args])
    return done.get(node, node)


def remap(expr: Expr, new_address: Callable[[np.ndarray], np.ndarray]) -> Expr:
    """The same expression, reading other cells."""
    return rewrite(expr, lambda e: Cell(new_address(e.addresses)) if isinstance(e, Cell) else e)


def nodes(*exprs: Expr, deep: bool = False) -> list[Expr]:
    """Each node once, operands first. Nested bodies are entered only if `deep`."""
    listed: dict[Expr, None] = {}
    for expr in exprs:
        _list(expr, deep, listed)
    return list(listed)


def _list(node: Expr, deep: bool, listed: dict[Expr, None]) -> None:
    if node not in listed:
        if deep and isinstance(node, (Nested, Outer)):
            _list(node.body if isinstance(node, Nested) else node.expr, deep, listed)
        for arg in node.args:
            if arg not in listed:
                _list(arg, deep, listed)
        listed[node] = None


def taker(rows: np.ndarray) -> Callable[[Expr], Expr]:
    """A function that moves expressions to the given rows, keeping what they share."""
    return partial(_take, as_slice(rows), {})


def take(expr: Expr, rows: np.ndarray) -> Expr:
    """The expression whose row r is row rows[r] of this one."""
    return _take(as_slice(rows), {}, expr)


def _take(rows: np.ndarray | slice, done: dict[Expr, Expr], node: Expr) -> Expr:
    if not node.flags & VARIES:
        return node
    if node in done:
        return done[node]
    args = [_take(rows, done, arg) for arg in node.args]
    match node:
        case Data():
            done[node] = Data(node.values[rows], node.label)
        case Cell():
            done[node] = Cell(node.addresses[rows])
        case Loop():
            done[node] = _take_loop(node, rows)
        case Pick():
            start, count, stride = node.start[rows], node.count[rows], node.stride[rows]
            done[node] = Pick(start, count, stride, args[0], node.body)
        case _:
            done[node] = rebuild(node, args)
    return done[node]


def _take_loop(node: Loop, rows: np.ndarray | slice) -> Expr:
    start, count, body = node.start[rows], node.count[rows], node.body
    end, old_end = (start + count).max(initial=0), body_size(node)
    if count.sum() < old_end:  # shed unread rows
        start, body = starts_of(count), take(body, ranges(start, count))
    elif end < old_end:
        body = take(body, np.arange(end))
    return loop(node.combine, start, count, body)


def reach(node: Nested) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a row and a row of the body that it may read."""
    owner, position = spread(node.count)
    step = position if node.stride is None else position * node.stride[owner]
    return owner, node.start[owner] + step


def body_size(node: Nested) -> int:
    stride = 1 if node.stride is None else node.stride
    return int(
        np.where(node.count > 0, node.start + (node.count - 1) * stride + 1, 0).max(initial=0)
    )


def cells_in(expr: Expr) -> tuple[Cell, ...]:
    """The references in an expression, at any depth."""
    if isinstance(expr, Cell):
        return (expr,)
    if expr.cells is None:
        expr.cells = tuple(node for node in nodes(expr, deep=True) if isinstance(node, Cell))
    return expr.cells


def touches(expr: Expr, cells: np.ndarray) -> bool:
    """Whether the expression may read a cell at which the mask holds."""
    for leaf in cells_in(expr) if expr.has(STATE) else ():
        hit = cells[leaf.addresses]
        if hit.any() if hit.ndim else hit:
            return True
    return False


def reads(expr: Expr, size: int, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs (row, address) that the expression may read, among the masked cells."""
    found = list(_reads(expr, np.arange(size), None, cells))
    return join([rows for rows, _ in found]), join([addresses for _, addresses in found])


def _reads(
    root: Expr, owner: np.ndarray, rows: np.ndarray | None, cells: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row rows[k] of `root` is read on behalf of the outermost row owner[k]."""
    for node in nodes(root):
        if isinstance(node, Cell) and cells[node.addresses].any():
            addresses = node.addresses
            if addresses.ndim and rows is not None:
                addresses = addresses[rows]
            addresses = column(addresses, len(owner))
            hit = cells[addresses]
            yield (owner, addresses) if hit.all() else (owner[hit], addresses[hit])
        elif isinstance(node, Nested) and touches(node.body, cells):
            here = np.arange(len(owner)) if rows is None else rows
            inner, step = spread(node.count[here])
            if node.stride is not None:
                step *= node.stride[here][inner]
            yield from _reads(node.body, owner[inner], node.start[here][inner] + step, cells)


def mark_reads(expr: Expr, marks: np.ndarray, rows: np.ndarray | slice = slice(None)) -> None:
    """Mark the cells that some rows may read. Unlike `reads`, it visits a shared range once."""
    for node in nodes(expr):
        if isinstance(node, Cell):
            marks[node.addresses[rows] if node.addresses.ndim else node.addresses] = True
        elif isinstance(node, Nested) and node.body.has(STATE):
            start, count = node.start[rows], node.count[rows]
            stride = column(1, len(start)) if node.stride is None else node.stride[rows]
            first = group(start, count, stride)[0]
            owner, step = spread(count[first])
            if owner.size:
                mark_reads(node.body, marks, start[first][owner] + step * stride[first][owner])


def rows_reading(expr: Expr, size: int, cells: np.ndarray) -> np.ndarray:
    """A mask of the rows that may read a masked cell."""
    mask = np.zeros(size, bool)
    mask[reads(expr, size, cells)[0]] = True
    return mask
