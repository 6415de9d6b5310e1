"""The top-level items of a text. One that was read before comes from the cache, without Lark."""

from __future__ import annotations

import pickle
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from ppl.errors import Source, Span
from ppl.jit.cache import Cache, default_folder, digest_of
from ppl.parsers import grammar_text
from ppl.syntax import limits
from ppl.syntax.tree import Declaration, Distribution, Function, Index, Loop, Name, Statement


@dataclass(frozen=True)
class Block:
    """The statements and loops between two braces, under `model`, `data` or a loop's header."""

    head: Name | Loop
    body: list[Statement | Block]


@dataclass(frozen=True)
class Include:
    path: str
    span: Span


Item = list[Declaration] | Block | Include | Function | Distribution
_MODULES = ("ppl.errors", "ppl.syntax.tree", __name__)


def read_file(source: Source, start: int = 0, stop: int | None = None) -> list[Item]:
    """The items of a text, or of a part of it."""
    return _recalled("file", source, start, stop or len(source.text))


def read_monitors(source: Source) -> list[Name | Index]:
    return _recalled("monitors", source, 0, len(source.text))


def _recalled(rule: str, source: Source, start: int, stop: int) -> Any:
    """The pickle leaves out the source. Entries are private and checksummed."""
    limits.check_length(len(source.text), source.name)
    store, key = Cache(default_folder()), f"{_maker()} {rule} {start} {source.text[start:stop]!a}"
    if content := store.read(key):
        return _Unpickler(content, source).load()
    from ppl.syntax.reader import read

    items = read(rule, source, start, stop)
    with suppress(RecursionError):  # a tree too deep to pickle is read afresh each time
        _Pickler(buffer := BytesIO()).dump(items)
        store.write(key, buffer.getvalue())
    return items


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return "source" if isinstance(value, Source) else None


class _Unpickler(pickle.Unpickler):
    """It can make the parts of a tree, and call nothing else."""

    def __init__(self, content: bytes, source: Source) -> None:
        super().__init__(BytesIO(content))
        self._source = source

    def find_class(self, module: str, name: str) -> type:
        part = super().find_class(module, name) if module in _MODULES else None
        if not (isinstance(part, type) and is_dataclass(part) and part.__module__ == module):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a tree")
        return part

    def persistent_load(self, _: object) -> Source:
        return self._source


@cache
def _maker() -> str:
    """A digest of all that turns text into trees."""
    folder = Path(__file__).parent
    return digest_of(
        grammar_text("model.lark"), [*folder.glob("*.py"), folder.parent / "errors.py"]
    )
