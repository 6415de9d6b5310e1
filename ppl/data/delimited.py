"""CSV and TSV tables, as spreadsheets, R and pandas save them. A column is a vector."""

from __future__ import annotations

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import chain, islice
from typing import Any

from ppl.data.cells import TextCells, to_numbers
from ppl.data.limits import MOST_COLUMNS, Budget
from ppl.data.record import Entry, Frame
from ppl.errors import DataError, Source

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200  # decide the layout
_HEADER_ROWS = 30  # may hold the header
_BATCH_CELLS = 20_000
_NAME = re.compile(r"[^\W\d_][\w.]*")
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Row = list[str]


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header_line: int  # the last line of the header
    header: Row
    sample: list[Row]  # the first rows below it


def read_delimited(source: Source) -> Frame:
    Budget().check(max(map(source.text.count, _DELIMITERS + "\n")), "the file", source.name)
    layout = _find_layout(source)
    width, decimal_comma = len(layout.header), _has_decimal_commas(layout)
    if width > MOST_COLUMNS:
        raise DataError(
            f"the table has more than the limit of {MOST_COLUMNS:,} columns", source.name
        )
    columns = {k: TextCells(decimal_comma) for k, name in enumerate(layout.header) if name}
    lines = array("q")  # of each row
    rows = _body(source, layout, lines)
    while cells := list(chain.from_iterable(islice(rows, max(20, _BATCH_CELLS // width)))):
        for k, column in columns.items():
            column.add(cells[k::width])
    if not lines:
        raise DataError(
            "the table has no rows below its header", f"{source.name}:{layout.header_line}"
        )

    def locate(row: int) -> tuple[list[int], str]:
        return [row], f"{source.name}:{lines[row]}"

    return Frame(
        Entry(name, columns[k].datum(name, (len(lines),), source.name, locate), source.name)
        for k, name in enumerate(layout.header)
        if name
    )


def _reader(text: str, delimiter: str) -> Any:
    def pieces() -> Iterator[StringIO]:  # a StringIO takes four bytes a character
        start = 0
        while start < len(text):
            stop = text.find("\n", start + 100_000) + 1 or len(text)
            yield StringIO(text[start:stop])
            start = stop

    lines = chain.from_iterable(pieces())
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _is_word(cell: str) -> bool:
    return not _NUMERIC.fullmatch(cell) and to_numbers([cell]) is None


def _count_names(row: Row) -> int:
    return sum(bool(_NAME.fullmatch(cell)) and _is_word(cell) for cell in row)


def _find_layout(source: Source) -> _Layout:
    """Take the delimiter that gives the most names in the header, then the most rows that fit."""

    def merit(layout: _Layout) -> tuple[int, int]:
        fitting = sum(len(row) == len(layout.header) for row in layout.sample)
        return _count_names(layout.header) * bool(fitting or not layout.sample), fitting

    layouts = filter(None, (_try_layout(source.text, delimiter) for delimiter in _DELIMITERS))
    best = max(layouts, key=merit, default=None)
    if best is None or not _count_names(best.header):
        hint = "begin it with a row that names each column, such as x,y"
        raise DataError("the table has no header of variable names", source.name, hint)
    return best


def _try_layout(text: str, delimiter: str) -> _Layout | None:
    if delimiter not in text and delimiter != ";":  # one candidate stands for a single column
        return None
    reader = _reader(text, delimiter)
    found: list[tuple[int, Row]] = []
    with suppress(csv.Error):  # reported when the rows are read
        for row in reader:
            if not _is_blank(row) and (len(row) > 1 or not row[0].startswith("#")):
                found.append((reader.line_num, [cell.strip() for cell in row[: MOST_COLUMNS + 1]]))
            if len(found) == _SAMPLE_ROWS or len(found) * len(row) > MOST_COLUMNS * 2:
                break
    if not found:
        return None
    rows = [row for _, row in found]
    position = _header_position(rows)
    (line, header), sample = found[position], rows[position + 1 :]
    # R's write.table quotes the row names, and gives them no title.
    if sample and all(len(row) == len(header) + 1 for row in sample):
        first = re.compile(f'^"{re.escape(sample[0][0])}"{re.escape(delimiter)}', re.MULTILINE)
        if any(row[-1] for row in sample) and first.search(text):
            header = ["", *header]
    return _Layout(delimiter, line, header, sample)


def _header_position(rows: list[Row]) -> int:
    """The header is the first row with the most words: a title has fewer, and so have data."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    candidates = rows[:_HEADER_ROWS]
    numeric = next((k for k, row in enumerate(candidates) if any(map(_NUMERIC.fullmatch, row))), 0)

    def merit(k: int) -> tuple[bool, int, int]:
        row = candidates[k]
        is_comment = row[0].startswith("# ") or (any(row[width:]) and k + 1 < numeric)
        # Names tell a header from a title with a comma in it, but not from a row of labels.
        return not is_comment, sum(map(_is_word, row)), _count_names(row) if k < numeric else 0

    return max(range(len(candidates)), key=merit)


def _has_decimal_commas(layout: _Layout) -> bool:
    """Numbers such as 1,234 and 1.234 prove nothing; then only semicolons imply the comma."""
    cells = [cell for row in layout.sample for cell in row]
    telling = [cell for cell in cells if not _THOUSANDS.fullmatch(cell)]
    commas = sum(bool(_DECIMAL_COMMA.fullmatch(cell)) for cell in telling)
    points = sum(bool(_DECIMAL_POINT.fullmatch(cell)) for cell in telling)
    if commas or points:
        return commas > points
    return layout.delimiter == ";" and len(layout.header) > 1


def _body(source: Source, layout: _Layout, lines: array[int]) -> Iterator[Row]:
    """The rows below the header, each as wide as it. Their lines are appended to `lines`."""
    reader, width = _reader(source.text, layout.delimiter), len(layout.header)
    gap = 0  # the line of an empty row in a table of one column
    try:
        while reader.line_num < layout.header_line:
            next(reader)
        for row in reader:
            if len(row) != width or not row[0]:
                if width == 1 and not row and lines:
                    gap = gap or reader.line_num
                if _is_blank(row) and (width > 1 or not row):
                    continue
                if len(row) < width or not _is_blank(row[width:]):
                    raise DataError(
                        f"this row has {len(row)} cells, but the header on line "
                        f"{layout.header_line} has {width}",
                        f"{source.name}:{reader.line_num}",
                        "give each row one cell a column, with NA for a missing value, and quote "
                        "any cell that holds the delimiter",
                    )
                del row[width:]
            if gap:
                message = "an empty line in a table of one column may or may not be a missing value"
                raise DataError(message, f"{source.name}:{gap}", "write NA, or remove the line")
            lines.append(reader.line_num)
            yield row
    except csv.Error as error:
        where = f"{source.name}:{(lines[-1] if lines else layout.header_line) + 1}"
        raise DataError(f"cannot read this row: {error}", where, "is a quote left open?") from None
