"""Data given as text labels: where they may be used, and the axes that they name."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from ppl.data import Datum
from ppl.errors import DataError
from ppl.graph.lower import SHAPE_FUNCTIONS
from ppl.graph.names import left_indices, right_side
from ppl.syntax.tree import Call, Index, Name, Node, Statement

Axis = tuple[str, int]  # a variable, and one of its axes


def _uses(statements: Sequence[Statement]) -> Iterator[tuple[str, Axis | None]]:
    """Each name that is read, with the axis that it indexes if it is a whole index."""
    pending: list[tuple[Node, Axis | None]] = []
    for statement in statements:
        pending += [(node, None) for node in right_side(statement)]
        pending += [(statement.target, None)] if statement.stochastic else []
        pending += [(index, (statement.name, -1)) for index in left_indices(statement)]
    while pending:
        match pending.pop():
            case Name(name), axis:
                yield name, axis
            case Index(base, indices), axis:
                name = base.name if isinstance(base, Name) else ""
                pending += [(base, axis), *((i, (name, k)) for k, i in enumerate(indices) if i)]
            case Call(function, args), _ if function not in SHAPE_FUNCTIONS:
                pending += [(arg, None) for arg in args]


def misused_text(statements: Sequence[Statement], data: Mapping[str, Datum]) -> list[DataError]:
    misused = {name for name, axis in _uses(statements) if axis is None and name in data}
    return [error for name in sorted(misused) if (error := data[name].unless_index)]


def axis_labels(
    statements: Sequence[Statement], data: Mapping[str, Datum]
) -> dict[Axis, tuple[str, ...]]:
    """The labels of each axis that only one coding indexes."""
    found: dict[Axis, set[tuple[str, ...]]] = {}
    for name, axis in _uses(statements):
        if axis and name in data and data[name].labels:
            found.setdefault(axis, set()).add(data[name].labels)
    return {axis: codings.pop() for axis, codings in found.items() if len(codings) == 1}


def near_repeats(data: Mapping[str, Datum]) -> Iterator[str]:
    """Labels that look like one, typed in two ways. Short ones, such as genotypes, are spared."""
    for name, datum in data.items():
        first: dict[str, str] = {}
        for label in datum.labels:
            plain = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
            if len(plain) > 3 and (other := first.setdefault(plain, label)) != label:
                yield f"{name} has the labels {other!r} and {label!r}, which count as two"
                break


def coding_notes(data: Mapping[str, Datum]) -> Iterator[str]:
    for name, datum in data.items():
        if datum.labels:
            codes = [f"{k} = {label!r}" for k, label in enumerate(datum.labels[:8], 1)]
            more = f", ... ({len(datum.labels):,} labels)" if len(datum.labels) > 8 else ""
            yield f"{name} is coded {', '.join(codes)}{more}."
