"""The instances of a statement, and the groups among them on which an expression is the same."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl.errors import Span
from ppl.expr.ragged import group
from ppl.graph.definitions import Definitions


@dataclass(frozen=True, eq=False)
class Grouping:
    first: np.ndarray  # an instance of each group
    of: np.ndarray  # the group of each instance

    @property
    def size(self) -> int:
        return len(self.first)


class Scope:
    """`size` instances, each with its own values of the loop counters."""

    def __init__(
        self, definitions: Definitions, span: Span, size: int, counters: dict[str, np.ndarray]
    ) -> None:
        self.definitions, self.span, self.size, self.counters = definitions, span, size, counters
        self.memory = definitions.memory
        self._joins: dict[tuple[Grouping, Grouping], Grouping] = {}
        self._by_counter: dict[str, Grouping] = {}

    @cached_property
    def each(self) -> Grouping:
        instances = np.arange(self.size)
        return Grouping(instances, instances)

    @cached_property
    def single(self) -> Grouping:
        if self.size == 1:
            return self.each
        return Grouping(np.zeros(1, np.int64), np.zeros(self.size, np.int64))

    def take(self, instances: np.ndarray) -> Scope:
        counters = {name: values[instances] for name, values in self.counters.items()}
        return Scope(self.definitions, self.span, len(instances), counters)

    def at(self, span: Span, definitions: Definitions) -> Scope:
        """The same instances and groupings, for another statement."""
        scope = Scope(definitions, span, self.size, self.counters)
        scope.each, scope.single = self.each, self.single
        scope._joins, scope._by_counter = self._joins, self._by_counter
        return scope

    def by_counter(self, name: str) -> Grouping:
        if name not in self._by_counter:
            self._by_counter[name] = self._grouping(self.counters[name])
        return self._by_counter[name]

    def join(self, a: Grouping, b: Grouping) -> Grouping:
        """The coarsest grouping that refines both."""
        if a is b or a is self.each or b is self.single:
            return a
        if b is self.each or a is self.single:
            return b
        if (a, b) not in self._joins:
            joined = self._grouping(a.of, b.of)
            self._joins[a, b] = self._joins[b, a] = next(
                (old for old in (a, b) if old.size == joined.size), joined
            )
        return self._joins[a, b]

    def _grouping(self, *keys: np.ndarray) -> Grouping:
        first, of = group(*keys)
        if len(first) == self.size:
            return self.each
        return self.single if len(first) == 1 else Grouping(first, of)
