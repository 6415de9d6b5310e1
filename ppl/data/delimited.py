"""CSV and TSV tables, as spreadsheets, R and pandas save them. A column is a vector."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import accumulate, chain, islice
from operator import itemgetter
from typing import Any

from ppl.data.cells import TextCells, quote, to_numbers
from ppl.data.limits import MOST_COLUMNS, Budget
from ppl.data.record import Entry, Frame
from ppl.errors import DataError, Source

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200  # decide the layout
_HEADER_ROWS = 30  # may hold the header
_BATCH_ROWS = 500  # so few that they die before the garbage collector sees them
_END = "\0"  # a last line, which an open quote swallows
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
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
    cell_ends = max(map(source.text.count, _DELIMITERS)) + source.text.count("\n")
    Budget().check(cell_ends, "the file", source.name)
    layout = _find_layout(source)
    width, decimal_comma = len(layout.header), _has_decimal_commas(layout)
    if width > MOST_COLUMNS:
        raise DataError(
            f"the table has more than the limit of {MOST_COLUMNS:,} columns", source.name
        )
    columns = {k: TextCells(decimal_comma) for k, name in enumerate(layout.header) if name}
    batch_lines = []
    for rows, lines in _body(source, layout):
        cells = list(chain.from_iterable(rows))
        for k, column in columns.items():
            column.add(cells[k::width])
        batch_lines.append(lines)
    if not batch_lines:
        raise DataError(
            "the table has no rows below its header", f"{source.name}:{layout.header_line}"
        )
    _refuse_total(source, rows[-1], lines[-1])

    shape = (sum(map(len, batch_lines)),)

    def locate(row: int) -> tuple[list[int], str]:
        line = next(islice(chain.from_iterable(batch_lines), row, None))
        return [row], f"{source.name}:{line}"

    return Frame(
        Entry(name, columns[k].datum(name, shape, source.name, locate), source.name)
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

    lines = chain(chain.from_iterable(pieces()), [_END])
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _fits(row: Row, width: int) -> bool:
    return len(row) >= width and _is_blank(row[width:])


def _is_word(cell: str) -> bool:
    return not _NUMERIC.fullmatch(cell) and to_numbers([cell]) is None


def _count_names(row: Row) -> int:
    return sum(bool(_NAME.fullmatch(cell)) and _is_word(cell) for cell in row)


def _find_layout(source: Source) -> _Layout:
    """Take the delimiter that gives the most names in the header, then the most rows that fit."""

    def merit(layout: _Layout) -> tuple[int, int, int]:
        fitting = sum(_fits(row, len(layout.header)) for row in layout.sample)
        names = _count_names(layout.header)
        return names if fitting else 0, names, fitting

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
            if not _is_blank(row) and (len(row) > 1 or not row[0].startswith(("#", _END))):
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
    is_data = [_fits(row, width) and any(map(_NUMERIC.fullmatch, row)) for row in candidates]
    first_data = is_data.index(True) if any(is_data) else 0

    def merit(k: int) -> tuple[bool, int, int]:
        row = candidates[k]
        is_title = row[0].startswith("# ") or (any(row[width:]) and k + 1 < first_data)
        # Names tell a header from a title with a comma in it, but not from a row of labels.
        return not is_title, sum(map(_is_word, row)), _count_names(row) if k < first_data else 0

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


def _batches(source: Source, layout: _Layout) -> Iterator[tuple[list[Row], Sequence[int]]]:
    """The rows below the header, a few at a time, with the line on which each begins."""
    reader = _reader(source.text, layout.delimiter)
    while reader.line_num < layout.header_line:
        next(reader)
    size = min(_BATCH_ROWS, 1_000_000 // len(layout.header))
    while True:
        start, unclosed = reader.line_num + 1, False
        rows: list[Row] = []
        try:
            rows.extend(islice(reader, size))
        except csv.Error:  # a cell has outgrown the csv module's limit
            rows.append([_END])
            unclosed = True
        if not rows:
            return
        lines: Sequence[int] = range(start, start + len(rows))
        if lines[-1] != reader.line_num:  # a quoted cell holds a line break
            heights = (1 + "".join(row).count("\n") for row in rows[:-1])
            lines = list(accumulate(heights, initial=start))
        if unclosed or (rows[-1] != [_END] and "".join(rows[-1]).endswith(_END)):
            where = f"{source.name}:{lines[-1]}"
            raise DataError("a cell in this row does not end", where, "is a quote left open?")
        count = len(rows) - (rows[-1] == [_END])
        yield rows[:count], lines[:count]


def _body(source: Source, layout: _Layout) -> Iterator[tuple[list[Row], Sequence[int]]]:
    """The batches without their blank rows, and with every row as wide as the header."""
    width = len(layout.header)
    started, gap = False, 0  # gap is an empty line below a value, in a table of one column
    for rows, lines in _batches(source, layout):
        if (
            not gap
            and set(map(len, rows)) == {width}
            and (width == 1 or all(map(str.strip, map(itemgetter(0), rows))))
        ):
            started = True
            yield rows, lines
            continue
        kept = []
        for row, line in zip(rows, lines, strict=True):
            if not row or (width > 1 and _is_blank(row)):
                gap = gap or (line if width == 1 and started else 0)
                continue
            if gap:
                message = "an empty line in a table of one column may or may not be a missing value"
                raise DataError(message, f"{source.name}:{gap}", "write NA, or remove the line")
            if not _fits(row, width):
                raise DataError(
                    f"the header on line {layout.header_line} has {width} cells, "
                    f"but this row has {len(row)}",
                    f"{source.name}:{line}",
                    "remove any notes, write NA for each missing value, "
                    "and quote a cell that holds the delimiter",
                )
            started = True
            kept.append((row[:width], line))
        if kept:
            yield [row for row, _ in kept], [line for _, line in kept]


def _refuse_total(source: Source, last_row: Row, line: int) -> None:
    """A spreadsheet's row of totals would pass for one more observation."""
    label = last_row[0].strip()
    if _TOTAL.fullmatch(label) and len(re.findall(f'\n"?{label}', source.text)) == 1:
        message = f"the last row, {quote(label)}, looks like a summary and not like data"
        raise DataError(
            message, f"{source.name}:{line}", "remove the row, or give it another label"
        )
