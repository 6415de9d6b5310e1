"""Which instance reads which. The rows of all plates are numbered in one sequence."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from ppl.errors import ModelError
from ppl.expr.ragged import LONG, NO_ROWS, Ragged, join, ranges
from ppl.expr.sets import distinct
from ppl.graph.faults import located
from ppl.graph.memory import Memory, check_size
from ppl.graph.plates import Pairs, Plate
from ppl.kernels import graphs

P = TypeVar("P", bound=Plate)
T = TypeVar("T", bound=Hashable)


def needs_first(items: Iterable[T], needs: Callable[[T], Iterable[T]]) -> list[T]:
    """The items and all they need, each after its needs wherever no cycle forbids."""
    order, seen = [], set()
    stack: list[tuple[T | None, Iterable[T]]] = [(None, iter(items))]
    while stack:
        item, rest = stack[-1]
        for need in rest:
            if need not in seen:
                seen.add(need)
                stack.append((need, iter(needs(need))))
                break
        else:
            stack.pop()
            order += [item] if stack else []
    return order  # type: ignore[return-value]


def _reads(plate: Plate, among: np.ndarray) -> Pairs:
    with located(plate.span):
        return plate.reads(among)


class Dependence(Generic[P]):
    def __init__(self, plates: Sequence[P], memory: Memory) -> None:
        self.plates, self.memory = list(plates), memory
        self.first = np.cumsum([0, *(plate.size for plate in plates)])
        self.size = int(self.first[-1])
        self.extent = len(memory.values)
        unknown = ~memory.known
        self.inputs = self._gather(partial(_reads, among=unknown))
        self.outputs = self._gather(lambda plate: plate.writes())
        self.writer = np.full(self.extent, -1, np.int32)
        self.writer[self.outputs.items] = self.outputs.owners

    def _gather(self, pairs: Callable[[P], Pairs]) -> Ragged:
        return Ragged.stacked([Ragged.of_pairs(plate.size, *pairs(plate)) for plate in self.plates])

    @cached_property
    def parents(self) -> Ragged:
        writers = self.writer[self.inputs.items]
        found = Ragged(self.inputs.counts, writers).keep(writers >= 0)
        return Ragged(found.counts, found.items.astype(np.int64))

    @cached_property
    def children(self) -> Ragged:
        return Ragged.of_pairs(self.size, self.parents.items, self.parents.owners)

    @cached_property
    def _readers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells that are read, ascending and then `extent`, and a range of readers for each."""
        is_read = np.zeros(self.extent + 1, bool)
        is_read[self.inputs.items] = is_read[-1] = True
        places = is_read.cumsum(dtype=np.int32)
        readers = Ragged.of_pairs(places[-1], places[self.inputs.items] - 1, self.inputs.owners)
        return np.flatnonzero(is_read), readers.offsets, readers.items

    def readers(self, cells: Ragged) -> Ragged:
        """The instances that read each row's cells directly, perhaps with repeats."""
        read, offsets, instances = self._readers
        place = read.searchsorted(np.minimum(cells.items, self.extent))
        start = offsets[place]
        counts = (offsets[place + 1] - start) * (read[place] == cells.items)
        per_row = np.bincount(cells.owners, counts, len(cells)).astype(np.int64)
        return Ragged(per_row, instances[ranges(start, counts)])

    def plate_of(self, instances: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first, instances, side="right") - 1

    def by_plate(self, instances: np.ndarray) -> list[tuple[P, np.ndarray]]:
        """Instances as rows of their plates."""
        if (instances[1:] < instances[:-1]).any():
            instances = instances[np.argsort(self.plate_of(instances), kind="stable")]
        cuts = instances.searchsorted(self.first)
        return [
            (self.plates[k], instances[cuts[k] : cuts[k + 1]] - self.first[k])
            for k in np.flatnonzero(cuts[1:] > cuts[:-1]).tolist()
        ]

    def instances_of(self, plate: int) -> np.ndarray:
        return np.arange(self.first[plate], self.first[plate + 1])

    @cached_property
    def depths(self) -> dict[int, int]:
        """The plates, parents first wherever they form no cycle, each with its generation."""
        count, parents = len(self.plates), self.parents
        plate_of = np.arange(count, dtype=np.int32).repeat(self.first[1:] - self.first[:-1])
        ends = parents.offsets[self.first].tolist()
        listed = [distinct(plate_of[parents.items[a:b]]).tolist() for a, b in pairwise(ends)]
        depths: dict[int, int] = {}
        for k in needs_first(range(count), listed.__getitem__):
            # Computed cells are of their parents' generation.
            step = not hasattr(self.plates[k], "expr")
            depths[k] = step + max((depths.get(need, 0) for need in listed[k]), default=0)
        return depths

    @cached_property
    def order(self) -> np.ndarray:
        """The instances, each after its parents, keeping a plate's rows together where it can."""
        parents, roots = self.parents, join([self.instances_of(k) for k in self.depths])
        state, order = np.zeros(self.size, np.int64), np.empty(self.size, np.int64)
        path = np.empty(self.size + 1, np.int64)
        arrays = parents.offsets, parents.items, roots, self.size, state, path, order
        if length := graphs.postorder.native(*arrays):
            raise self._cycle_error(path[:length])
        return order

    @cached_property
    def rank(self) -> np.ndarray:
        rank = np.empty(self.size, np.int64)
        rank[self.order] = np.arange(self.size)
        return rank

    def _cycle_error(self, path: np.ndarray) -> ModelError:
        cycle = path[int((path == path[-1]).argmax()) : -1]
        cells = self.outputs.items[self.outputs.offsets[cycle]]
        named = [(self.memory.name(int(c)), i) for c, i in zip(cells[:1000], cycle, strict=False)]
        named = [(name, instance) for name, instance in named if name] or named
        names = [name for name, _ in named]
        shown = [*names[:5], "...", *names[-2:]] if len(names) > 8 else names
        span = self.plates[int(self.plate_of(named[0][1]))].span
        message = f"{names[0]} depends on itself: {' needs '.join([*shown, names[0]])}"
        hint = "define one of these from something else; a model cannot update a variable in place"
        return ModelError(message, span, hint)

    def _closure(self, edges: Ragged, seeds: np.ndarray) -> np.ndarray:
        found = np.empty(len(seeds) + self.size, np.int64)
        found[: len(seeds)] = seeds
        marks = np.zeros(self.size, np.int64)
        count = graphs.reachable.native(edges.offsets, edges.items, found, len(seeds), marks, 1)
        return (
            np.flatnonzero(marks) if count > max(LONG, self.size // 8) else np.sort(found[:count])
        )

    def ancestors(self, instances: np.ndarray) -> np.ndarray:
        """These instances and all that they depend on, ascending."""
        return self._closure(self.parents, instances)

    def making(self, cells: np.ndarray) -> np.ndarray:
        """The instances that write these cells, and their ancestors."""
        writers = self.writer[cells[cells < self.extent]]
        return self.ancestors(writers[writers >= 0])

    def below(self, cells: np.ndarray) -> np.ndarray:
        """The instances that depend on these cells, ascending."""
        seeds = self.readers(Ragged(np.array([len(cells)]), cells)).items
        return self._closure(self.children, seeds)

    def below_each(self, cells: Ragged) -> Ragged:
        """For each row, the instances that depend on its cells, in no order."""
        seeds, children = self.readers(cells), self.children
        room, counts, items, done = len(seeds.items) + self.size, [NO_ROWS], [NO_ROWS], 0
        while done < len(cells):
            found = np.empty(room + len(seeds.items) + self.size + 1, np.int64)
            sizes, marks = np.empty(len(cells) - done, np.int64), np.zeros(self.size, np.int64)
            graph = children.offsets, children.items
            sets = seeds.offsets[done:], seeds.items, len(sizes)
            more = graphs.reachable_from_each.native(*graph, *sets, marks, sizes, found, room)
            counts.append(sizes[:more])
            items.append(found[: sizes[:more].sum()].copy())
            check_size(sum(map(len, items)), "links from unknowns to what depends on them")
            done, room = done + more, 2 * room
        return Ragged(join(counts), join(items))


def colours_of(sets: Ragged) -> np.ndarray | None:
    """Colours for the rows, different where rows share an item; None if too many are needed."""
    taken = np.zeros(int(sets.items.max(initial=0)) + 1, np.int64)
    colours = np.empty(len(sets), np.int64)
    used = graphs.colour.native(sets.offsets, sets.items, len(sets), taken, colours)
    return colours if used else None
