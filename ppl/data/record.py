"""What a reader finds in a file, before it is turned into arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

from ppl.errors import Span


class Entry(NamedTuple):
    name: str  # empty if it has none
    value: Any  # whatever a Python mapping of data may hold, or a Record
    where: Span | str


class Record(list[Entry]):
    """A file's variables, a JSON object or an R list. A name may come more than once."""


class Frame(Record):
    """A record of columns, which is a matrix when used as one variable."""


class Chains(Record):
    """A JSON list, whose objects each start one chain."""


class Factor(NamedTuple):
    codes: Any  # an array of 1, 2, ... and NaN
    levels: tuple[str, ...]


def origin_of(where: Span | str) -> str:
    return where.source.name if isinstance(where, Span) else where
