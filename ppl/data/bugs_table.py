"""WinBUGS's rectangular tables: a header such as `age[] Y[,1] Y[,2]`, rows, then END."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ppl.data.cells import TextCells
from ppl.data.dataset import Datum
from ppl.data.limits import MOST_NESTING, Budget, too_deep
from ppl.data.record import Entry
from ppl.errors import DataError, Span

_LINE = re.compile(r"^[^\S\n]*([^\s#][^#\n]*)", re.MULTILINE)
_BATCH = 10_000  # rows

Index = tuple[int | None, ...]  # from 0; None is the axis of the rows


def read_bugs_table(header: Sequence[Span], body: Span, budget: Budget) -> list[Entry]:
    if not body.source.text.endswith("END", 0, body.stop):
        raise DataError("this table has no END", header[0], "write END after its last row")
    variables: dict[str, dict[Index, int]] = {}
    for position, title in enumerate(header):
        name, index = _title(title)
        columns = variables.setdefault(name, {})
        first = next(iter(columns), index)
        if index in columns or (len(first), first.index(None)) != (len(index), index.index(None)):
            raise DataError(f"{title.text} clashes with an earlier column of {name}", title)
        columns[index] = position

    width, rows = len(header), _rows(body, len(header))
    cells = {name: TextCells() for name in variables}
    while batch := [row for _, row in islice(rows, _BATCH)]:
        budget.spend(len(batch) * width, "this table", header[0])
        for name, columns in variables.items():
            cells[name].add([row[position] for row in batch for position in columns.values()])
    return [
        Entry(name, _assemble(name, columns, cells[name], header, body, budget), body.source.name)
        for name, columns in variables.items()
    ]


def _title(title: Span) -> tuple[str, Index]:
    name, _, inside = title.text.replace(" ", "").removesuffix("]").partition("[")
    index = tuple(int(text[:18]) - 1 if text else None for text in inside.split(","))
    if len(index) > MOST_NESTING:
        raise too_deep(name, title)
    if index.count(None) != 1 or -1 in index:
        message = "a column needs one empty index, for the rows, and any others from 1 up"
        raise DataError(message, title, f"write {name}[] or {name}[,1]")
    return name, index


def _rows(body: Span, width: int) -> Iterator[tuple[Span, list[str]]]:
    """Each row with its first line. A row may wrap, and a line may hold several whole rows."""
    cells: list[str] = []
    for line in _LINE.finditer(body.source.text[body.start : body.stop - len("END")]):
        if not cells:
            where = Span(body.source, body.start + line.start(1), body.start + line.end(1))
            count = len(line[1].split())
        cells += line[1].split()
        if len(cells) < width:
            continue
        if len(cells) % width or len(cells) not in (width, count):
            break
        yield from ((where, cells[k : k + width]) for k in range(0, len(cells), width))
        cells = []
    if cells:
        message = f"this row has {count} values, but the table has {width} columns"
        raise DataError(message, where, "write NA for each missing value")


def _assemble(
    name: str,
    columns: dict[Index, int],
    cells: TextCells,
    header: Sequence[Span],
    body: Span,
    budget: Budget,
) -> Datum | DataError:
    """Put the columns of one variable where their titles say."""
    indices, rows = list(columns), cells.size // len(columns)
    title = header[columns[indices[0]]]

    def locate(position: int) -> tuple[list[int], Span]:
        row, column = divmod(position, len(indices))
        where, _ = next(islice(_rows(body, len(header)), row, None))
        return [row if i is None else i for i in indices[column]], where

    datum = cells.datum(name, (rows, len(indices)), body.source.name, locate)
    if isinstance(datum, DataError):
        return datum
    shape = [rows if axis[0] is None else max(axis) + 1 for axis in zip(*indices, strict=True)]
    budget.spend(math.prod(filter(None, shape)) - cells.size, name, title)
    values = np.full(shape, np.nan)
    for index, column in zip(indices, datum.values.T, strict=True):
        values[tuple(slice(None) if i is None else i for i in index)] = column
    return replace(datum, values=values)
