"""The means and standard deviations of covariates, held at their values in the fit.

A slope on x - mean(x) means nothing at new values of x unless the centre stays where it was.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ppl.data import Dataset
from ppl.syntax import names, substitute
from ppl.syntax.tree import Call, Index, Name, Node, Program, Statement
from ppl.syntax.walk import postorder, rewrite

_SUMMARIES = ("mean", "sd")


def as_fitted(
    programs: Sequence[Program], covariates: Dataset, replaced: Collection[str]
) -> tuple[list[Program], Dataset, list[str]]:
    """The programs, the old data that they now also read, and the text of each summary held."""
    old: Dataset = {}
    held: dict[str, None] = {}

    def hold(statement: Statement) -> Statement:
        counters = {loop.counter for loop in statement.loops}

        def change(node: Node) -> Node:
            if not (isinstance(node, Call) and node.function in _SUMMARIES):
                return node
            read = names(node) - counters
            if (
                not read <= covariates.keys()
                or read.isdisjoint(replaced)
                or _by_row(node, counters)
            ):
                return node
            held[node.span.text] = None
            old.update({f"{name} (fitted)": covariates[name] for name in read})
            return substitute(node, {name: Name(f"{name} (fitted)", node.span) for name in read})

        return replace(statement, value=rewrite(statement.value, change))

    changed = [
        replace(one, data=tuple(map(hold, one.data)), model=tuple(map(hold, one.model)))
        for one in programs
    ]
    return changed, old, list(held)


def _by_row(summary: Node, counters: set[str]) -> bool:
    """Whether it is of particular rows, as mean(x[i, ]) is."""
    firsts = (node.indices[0] for node in postorder(summary) if isinstance(node, Index))
    return any(first and names(first) & counters for first in firsts)
