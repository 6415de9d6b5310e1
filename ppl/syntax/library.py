"""Finds functions and distributions by name, among the user's and those of stdlib/."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

from ppl.errors import Source
from ppl.shipped import shipped
from ppl.syntax.items import read_file
from ppl.syntax.tree import Call, Distribution, Function, Node

D = TypeVar("D", bound=Function | Distribution)

# In stdlib/ a definition begins its line, so one can be found without parsing the rest.
_HEADER = re.compile(r"^(distribution|function)\s+([\w.]+)", re.MULTILINE)
_ALIAS = re.compile(r"#.*|\balias\s+([\w.]+)")


class Library:
    """A user's definition hides a standard one with its name and number of parameters."""

    def __init__(self, definitions: Iterable[Function | Distribution] = ()) -> None:
        self._own: dict[str, list[Function | Distribution]] = {}
        for definition in definitions:
            for name in definition.spellings:
                self._own.setdefault(name, []).append(definition)

    def functions(self, name: str) -> list[Function]:
        """The functions of this name, one for each number of parameters."""
        return self._find(Function, name)

    def distributions(self, name: str) -> list[Distribution]:
        """The distributions of this name or alias, one for each number of parameters."""
        return self._find(Distribution, name)

    def function_names(self) -> list[str]:
        return self._names(Function)

    def distribution_names(self) -> list[str]:
        """Sorted, with the aliases."""
        return self._names(Distribution)

    def hides(self, call: Call) -> bool:
        """Whether the user defines something of this name and number of parameters."""
        return any(len(d.parameters) == len(call.args) for d in self._own.get(call.function, ()))

    def seen_from(self, node: Node) -> Library:
        """The library in which a piece of a definition finds its functions.

        A user's definitions never change the meaning of a standard one.
        """
        return Library() if self._own and is_standard(node) else self

    def _find(self, kind: type[D], name: str) -> list[D]:
        standard = [entry.definition for entry in _index()[kind].get(name, ())]
        if name not in self._own:
            return standard  # type: ignore[return-value]
        candidates = [*standard, *self._own[name]]
        return list({len(d.parameters): d for d in candidates if isinstance(d, kind)}.values())

    def _names(self, kind: type[D]) -> list[str]:
        own = (name for name, ds in self._own.items() if any(isinstance(d, kind) for d in ds))
        return sorted({*own, *_index()[kind]})


@dataclass
class _Entry:
    """The place of one standard definition, which is parsed when it is first asked for."""

    source: Source
    start: int
    stop: int

    @cached_property
    def definition(self) -> Function | Distribution:
        (definition,) = read_file(self.source, self.start, self.stop)
        assert isinstance(definition, Function | Distribution)
        return definition


def is_standard(node: Node | Function | Distribution) -> bool:
    """Whether it is written in stdlib/. A name does not tell, since a user's may hide it."""
    return node.span.source in standard_sources()


@cache
def standard_sources() -> list[Source]:
    paths = sorted(shipped("stdlib").glob("*.bug"))
    return [Source(f"stdlib/{path.name}", path.read_text("utf-8")) for path in paths]


@cache
def _index() -> dict[type, dict[str, list[_Entry]]]:
    index: dict[type, dict[str, list[_Entry]]] = {Function: {}, Distribution: {}}
    for source in standard_sources():
        headers = list(_HEADER.finditer(source.text))
        stops = [header.start() for header in headers[1:]] + [len(source.text)]
        for header, stop in zip(headers, stops, strict=False):
            entry = _Entry(source, header.start(), stop)
            table = index[Function if header[1] == "function" else Distribution]
            for name in filter(None, [header[2], *_ALIAS.findall(source.text, entry.start, stop)]):
                table.setdefault(name, []).append(entry)
    return index
