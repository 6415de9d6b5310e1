"""Walks over graphs whose vertex v has the edges edges[offsets[v]:offsets[v + 1]]."""

from __future__ import annotations

from ppl.jit import Ints, at, kernel

OPEN, DONE = 1, 2  # the states of a vertex, which is 0 until it is seen
MOST_COLOURS = 62


@kernel
def postorder(
    offsets: Ints, edges: Ints, roots: Ints, count: int, state: Ints, path: Ints, order: Ints
) -> int:
    """List every vertex after those its edges lead to, taking the roots in turn.

    Returns 0 or, on meeting a cycle, the length of a path whose last vertex occurs in it twice.
    `order` doubles as the stack of edges to try next, which grows down from its end.
    """
    done = 0
    for k in range(count):
        depth = 0
        vertex = roots[k]
        while state[vertex] != DONE or depth > 0:
            if state[vertex] != DONE:
                path[depth] = vertex
                depth += 1
                if state[vertex] == OPEN:
                    return depth
                state[vertex] = OPEN
                order[count - depth] = offsets[vertex]
            vertex = path[depth - 1]
            edge = order[count - depth]
            if edge < offsets[vertex + 1]:
                order[count - depth] = edge + 1
                vertex = edges[edge]
            else:
                state[vertex] = DONE
                order[done] = vertex
                done += 1
                depth -= 1
    return 0


@kernel
def distribute(rows: Ints, items: Ints, count: int, ends: Ints, listed: Ints) -> None:
    """A counting sort: list the items by row, in order. `ends` says where each row's range ends."""
    for k in range(count - 1, -1, -1):
        ends[rows[k]] -= 1
        listed[ends[rows[k]]] = items[k]


@kernel
def reachable(offsets: Ints, edges: Ints, found: Ints, count: int, marks: Ints, mark: int) -> int:
    """Extend found[:count] by all that it leads to, without repeats. Returns the new length."""
    kept = 0
    for k in range(count):
        vertex = found[k]
        if marks[vertex] != mark:
            marks[vertex] = mark
            found[kept] = vertex
            kept += 1
    k = 0
    while k < kept:
        vertex = found[k]
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            if marks[edges[edge]] != mark:
                marks[edges[edge]] = mark
                found[kept] = edges[edge]
                kept += 1
        k += 1
    return kept


@kernel
def reachable_from_each(
    offsets: Ints,
    edges: Ints,
    seed_offsets: Ints,
    seeds: Ints,
    sets: int,
    marks: Ints,
    counts: Ints,
    found: Ints,
    room: int,
) -> int:
    """`reachable` from each set of seeds, one after another, until `room` is used up.

    Returns how many sets were done.
    """
    used = 0
    for k in range(sets):
        if used > room:
            return k
        given = seed_offsets[k + 1] - seed_offsets[k]
        for j in range(given):
            found[used + j] = seeds[seed_offsets[k] + j]
        counts[k] = reachable(offsets, edges, at(found, used), given, marks, k + 1)
        used += counts[k]
    return sets


@kernel
def colour(offsets: Ints, items: Ints, count: int, taken: Ints, colours: Ints) -> int:
    """Colour sets greedily, so that two which share an item differ.

    Returns the number of colours, or 0 if MOST_COLOURS are too few.
    """
    used = 1
    for k in range(count):
        forbidden = 0
        for j in range(offsets[k], offsets[k + 1]):
            forbidden |= taken[items[j]]
        chosen = 0
        while (forbidden >> chosen) & 1:
            chosen += 1
        if chosen >= MOST_COLOURS:
            return 0
        colours[k] = chosen
        used = max(used, chosen + 1)
        for j in range(offsets[k], offsets[k + 1]):
            taken[items[j]] |= 1 << chosen
    return used
