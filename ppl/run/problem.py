"""A model and its data, in a form that needs no other file."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.data import Dataset, Datum
from ppl.errors import Source

if TYPE_CHECKING:
    from ppl.graph import Graph
    from ppl.syntax.tree import Program

_RECURSION_LIMIT = 20_000  # the compiler recurses over expression trees


def allow_deep_recursion() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


@dataclass(frozen=True)
class ModelText:
    name: str
    text: str  # with the text of each included file after it
    _parsed: tuple[Program, ...] = field(default=(), compare=False, repr=False)

    @staticmethod
    def parse(name: str, text: str, folder: Path | None = None) -> ModelText:
        from ppl.syntax import parse

        allow_deep_recursion()
        programs = parse(source := Source(name, text), folder)
        sources = dict.fromkeys([source, *(d.span.source for d in programs[0].definitions)])
        return ModelText(name, "\n".join(map(_without_includes, sources)), programs)

    @property
    def programs(self) -> tuple[Program, ...]:
        return self._parsed or _programs(self.name, self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelText, (self.name, self.text)


@lru_cache(maxsize=8)
def _programs(name: str, text: str) -> tuple[Program, ...]:
    return ModelText.parse(name, text).programs


def _without_includes(source: Source) -> str:
    """Each `include` becomes blanks, so that the lines keep their numbers."""
    from ppl.syntax.items import Include, read_file

    text = source.text
    for item in read_file(source) if "include" in text else ():
        if isinstance(item, Include):
            start, stop = text.rindex("include", 0, item.span.start), item.span.stop
            blank = "".join(c if c == "\n" else " " for c in text[start:stop])
            text = text[:start] + blank + text[stop:]
    return text


@dataclass(frozen=True, eq=False)
class Problem:
    model: ModelText
    data: Dataset
    seed: int  # of the draws in a data block

    def bind(self, rolled: bool = True) -> Graph:
        """A rolled plate may hold many variables, so its statement's name is not the only one."""
        from ppl.graph import bind

        allow_deep_recursion()
        return bind(self.model.programs, self.data, self.seed, rolled)

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {name: d.values for name, d in self.data.items() if isinstance(d, Datum)}

    def trimmed(self) -> Problem:
        """With only the data that the model reads."""
        from ppl.graph.names import names_used

        used = names_used(self.model.programs[0])
        return replace(self, data={name: d for name, d in self.data.items() if name in used})
