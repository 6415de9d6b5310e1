"""Data and starting values, gathered from any mix of files and Python objects."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from ppl.data.cells import quote
from ppl.data.dataset import Dataset, Datum
from ppl.data.files import read_file
from ppl.data.json_text import read_json
from ppl.data.limits import MOST_NESTING, Budget, too_deep
from ppl.data.merging import merge
from ppl.data.record import Chains, Entry, Frame, Record
from ppl.data.values import columns_of, is_frame, is_pandas, to_datum
from ppl.errors import DataError, OptionError, Source


class DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...

    def to_numpy(self) -> Any: ...


DataSource: TypeAlias = (
    str | os.PathLike[str] | Mapping[str, Any] | DataFrame | Sequence["DataSource"] | None
)

_SETTING = re.compile(r"\s*([A-Za-z][\w.]*)\s*=\s*(\S.*)", re.DOTALL)


def load(*sources: DataSource) -> Dataset:
    """Read the sources and merge them cell by cell.

    A source that cannot be read raises DataError. A variable that cannot be read is stored as
    its DataError, to be raised if the model uses it. The arrays are copies, and read-only.
    """
    return _dataset(_records(sources, "the data"))


def load_starts(sources: DataSource) -> list[Dataset]:
    """Read starting values: one dataset for each file or mapping, or each list within a file."""
    return [
        {name: datum for name, datum in _dataset([chain]).items() if not name.startswith(".RNG.")}
        for record in _records(sources, "the starting values")
        for chain in _chains(record)
    ]


def parse_settings(settings: Iterable[str]) -> Dataset:
    """Read the NAME=VALUE pairs of --set. A value is written as in JSON or in R."""
    dataset = _dataset([Record(map(_setting, settings))])
    for datum in dataset.values():
        if isinstance(datum, DataError):
            raise OptionError(datum.message, "--set", datum.hint)
    return dataset


def _setting(setting: str) -> Entry:
    if match := _SETTING.fullmatch(setting):
        name, value = match.groups()
        with suppress(DataError):
            record = read_json(Source("--set", f'{{"{name}": {value}}}'))
            if len(record) == 1:
                return record[0]
        from ppl.data.r_text import read_r_text

        with suppress(DataError):
            record = read_r_text(Source("--set", f"`{name}` = {value}"))
            if len(record) == 1:
                return record[0]
    hint = "write NAME=VALUE, such as N=20 or x=[1,2,3]"
    raise OptionError(f"cannot read {quote(setting)}", "--set", hint)


def _records(source: Any, origin: str, depth: int = 0) -> Iterator[Record]:
    if isinstance(source, str | os.PathLike):
        try:
            yield read_file(os.fsdecode(source))
        except MemoryError:
            raise DataError("the file does not fit in memory", os.fsdecode(source)) from None
    elif is_frame(source):
        yield columns_of(source, origin)
    elif isinstance(source, Mapping) or is_pandas(source, "Series"):
        yield Record(Entry(str(name), value, origin) for name, value in source.items())
    elif isinstance(source, list | tuple):
        if depth > MOST_NESTING:
            raise too_deep("the list of sources", origin)
        for item in source:
            yield from _records(item, origin, depth + 1)
    elif source is not None:
        raise DataError(
            f"cannot read {origin} from a value of type {type(source).__name__}",
            hint='give a path, a data frame, or a mapping such as {"y": [1, 2, 3]}',
        )


def _chains(record: Record) -> list[Record]:
    """A record of nothing but records holds one chain in each."""
    inner = [entry.value for entry in record]
    return inner if inner and all(type(value) is Record for value in inner) else [record]


def _dataset(records: Iterable[Record]) -> Dataset:
    dataset = merge(pair for record in records for pair in _variables(record, Budget()))
    return {name: _read_only(datum) for name, datum in dataset.items()}


def _read_only(datum: Datum | DataError) -> Datum | DataError:
    if isinstance(datum, DataError) or not datum.values.flags.writeable:
        return datum
    view = datum.values.view()
    view.flags.writeable = False
    return replace(datum, values=view)


def _variables(record: Record, budget: Budget) -> Iterator[tuple[str, Datum | DataError]]:
    if isinstance(record, Chains) and len(record) > 1:
        hint = 'write one object with a list for each variable, such as {"y": [1, 2]}'
        raise DataError("this is a JSON list, not an object of variables", record[0].where, hint)
    for entry in record:
        if entry.name:
            if entry.value is not None:  # null and NULL stand for a variable left out
                yield entry.name, to_datum(entry, budget)
        elif isinstance(entry.value, Record):
            yield from _variables(entry.value, budget)
        elif isinstance(entry.value, DataError):
            raise entry.value
        elif not isinstance(record, Frame):
            hint = 'name each variable, as in {"y": [1, 2]} or list(y = c(1, 2))'
            raise DataError("a value has no name", entry.where, hint)
