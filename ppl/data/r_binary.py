"""R's .rds and .RData files, parsed by the rdata package."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
from rdata.conversion import convert_char
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectType, parse_data

from ppl.data.limits import MOST_BYTES, MOST_NESTING, Budget, check_bytes, too_deep
from ppl.data.r_objects import with_attributes
from ppl.data.record import Entry, Record
from ppl.errors import DataError

_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def read_r_binary(content: bytes, origin: str) -> Record:
    """The objects of a workspace, or the one object of an .rds file as an entry with no name."""
    try:
        content = _decompress(content, origin)
        is_workspace = content.startswith(b"RD")
        # rdata would inflate a second layer of compression without bound.
        if content[5 * is_workspace :][:1] not in (b"X", b"A", b"B"):
            raise ValueError
        parsed = parse_data(
            content,
            altrep_constructor_dict=_bounded_expansions(origin),
            extension=".rda" if is_workspace else ".rds",
        )
        reader = _Reader(origin, parsed.extra.encoding or "utf-8")
        pairs = _pairs(parsed.object) if is_workspace else [("", parsed.object)]
        return Record(reader.entry(name, item, 0) for name, item in pairs)
    except (DataError, MemoryError):
        raise
    except Exception:  # rdata has no one error for a damaged file
        hint = 'in R, write it with saveRDS(list(N = N, y = y), "data.rds")'
        raise DataError("this is damaged, or not a file that R saved", origin, hint) from None


def _decompress(content: bytes, origin: str) -> bytes:
    for magic, opener in _OPENERS.items():
        if content.startswith(magic):
            with opener(io.BytesIO(content)) as file:
                content = file.read(MOST_BYTES + 1)
            check_bytes(len(content), origin)
            break
    return content


def _bounded_expansions(origin: str) -> dict[bytes, Any]:
    """R stores 1:n as its length, start and step. Count its cells before it is expanded."""
    budget = Budget()

    def bounded(expand: Callable[[RObject], Any]) -> Callable[[RObject], Any]:
        def expand_within_budget(state: RObject) -> Any:
            budget.spend(abs(state.value[0]), "a range", origin)
            return expand(state)

        return expand_within_budget

    return {
        kind: bounded(expand) if kind.startswith(b"compact") else expand
        for kind, expand in DEFAULT_ALTREP_MAP.items()
    }


def _pairs(pair: RObject | None) -> Iterator[tuple[str, RObject]]:
    """The items of a pairlist, which is how R stores attributes and workspaces."""
    while pair is not None and pair.info.type is RObjectType.LIST:
        assert pair.tag is not None
        symbol = pair.tag.referenced_object or pair.tag
        item, pair = pair.value
        yield symbol.value.value.decode(errors="replace"), item


class _Reader:
    def __init__(self, origin: str, encoding: str) -> None:
        self.origin, self.encoding = origin, encoding

    def entry(self, name: str, item: RObject, depth: int) -> Entry:
        try:
            return Entry(name, self._value(name or "the value", item, depth), self.origin)
        except DataError as error:
            return Entry(name, error.with_traceback(None), self.origin)

    def _value(self, name: str, item: RObject, depth: int) -> Any:
        if depth > MOST_NESTING:
            raise too_deep(name, self.origin)
        attributes = {
            key: self.entry(name, given, depth + 1).value for key, given in _pairs(item.attributes)
        }
        value: Any
        match item.info.type:
            case RObjectType.NILVALUE:
                return None
            case RObjectType.LGL | RObjectType.INT | RObjectType.REAL:
                value = np.ma.filled(np.ma.asarray(item.value).astype(float), np.nan)
                value[np.isnan(value)] = np.nan  # R's NA is a signalling NaN
            case RObjectType.STR:
                texts = [convert_char(text, default_encoding=self.encoding) for text in item.value]
                value = np.array(texts, object)
            case RObjectType.VEC:
                titles = chain(np.ravel(attributes.get("names", [])), repeat(""))
                value = Record(
                    self.entry(title or "", member, depth + 1)
                    for member, title in zip(item.value, titles, strict=False)
                )
            case _:
                raise DataError(f"{name} is an R object that holds no plain numbers", self.origin)
        if isinstance(value, np.ndarray):
            value = value.squeeze()  # R has no scalars, only vectors of one
        return with_attributes(name, value, attributes, self.origin)
