"""Sums over latents that form a forest, as plates. A chain is a tree, and so is a lone latent.

With u the terms of latent j alone and p those that it shares with its parent, j sends the message

    m[j, a] = log sum_b exp(p[j, a, b] + u[j, b] + sum over j's children c of m[c, b]),

for each value a of the parent. A root has one message, which is its tree's log density. Latents
whose terms and descendants are the same are twins, and only the first of them is computed.
Given its parent, a latent takes the value b with probability proportional to that summand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import LOOPS, ZERO, Cell, Data, Expr, Op
from ppl.expr.ragged import Ragged, group, join, split_by, spread, starts_of
from ppl.expr.simplify import loop, op, total
from ppl.expr.walk import take
from ppl.graph.plates import Applied, Definition, Factor, Stored
from ppl.jit import Routine
from ppl.kernels.discrete_draw import draw_states
from ppl.plan.discrete_rows import folded, same_rows, same_sets, store
from ppl.plan.discrete_tables import Tables, Terms
from ppl.plan.transforms import sum_of
from ppl.plan.update import StandsAside

MOST_UNROLLED = 6  # values of a latent that are written out in one formula
MOST_ADDED = 12  # and terms of a sum
MOST_LEVELS = 64  # above which twins are not looked for
WIDE_LEVEL = 48  # messages, from which a level has a vectorised loop of its own
LOWEST = -1e300  # stands in for the greatest of summands that are all -Inf


@dataclass(frozen=True, eq=False)
class Drawn(Applied):
    """Each row draws one latent. Its `sizes` are the numbers of values."""

    least: np.ndarray
    parent_least: np.ndarray

    def routine(self) -> Routine:
        tables = self.inputs.offsets, self.inputs.items, self.cells, self.sizes
        return Routine(draw_states, *tables, self.least, self.parent_least)


@dataclass(frozen=True)
class _Part:
    """Rows of a factor, each of which adds to the sum that has its key."""

    factor: Factor
    keys: np.ndarray


class Forest:
    """A summand is a latent with its parent's value and its own.

    Terms add to sums with keys: first those of the states, for u, then the summands', for p.
    """

    def __init__(self, tables: Tables, terms: Sequence[Terms], span: Span) -> None:
        self.tables, self.memory, self.span = tables, tables.target.memory, span
        self.plates: list[Definition] = []
        self.parent = _parents(tables)
        widths, origin = tables.widths, starts_of(tables.widths)
        self.has_parent = self.parent >= 0
        #: For each message, its latent and the position of the parent's value.
        self.sender, given = spread(np.where(self.has_parent, widths[self.parent], 1))
        #: For each summand, its message and its latent's state.
        self.message, position = spread(widths[self.sender])
        self.state = origin[self.sender[self.message]] + position
        #: For each message, the state that it adds to, if its latent has a parent.
        self.receiver = origin[self.parent[self.sender]] + given
        self._first_summand = np.searchsorted(self.sender[self.message], np.arange(len(widths)))
        self._zero = self.memory.constants(np.zeros(1))[0]
        self.parts: list[_Part] = []
        self._sort_terms(terms)
        self.levels = self._levels()
        self.twin = self._twins()
        self._is_first = self.twin == np.arange(len(self.twin))
        self.parts = [
            _Part(part.factor.take(rows), part.keys[rows])
            for part in self.parts
            if (rows := np.flatnonzero(self._is_first[self._latent_of_key[part.keys]])).size
        ]
        live = np.flatnonzero(self.is_live & self._is_first[self.sender[self.message]])
        #: For each message that is computed, the summands that are not always zero.
        self.summands = Ragged.of_pairs(len(self.sender), self.message[live], live)

    def _sort_terms(self, terms: Sequence[Terms]) -> None:
        """Add up the constant terms, and keep the others wherever their summand can count."""
        tables, states = self.tables, len(self.tables.latent_of)
        possible, origin = tables.possible(terms), starts_of(tables.widths)
        self._latent_of_key = join([tables.latent_of, self.sender[self.message]])
        self._slot = join([np.arange(states), np.arange(len(self.state))]) - join(
            [origin[tables.latent_of], self._first_summand[self.sender[self.message]]]
        )
        keys = [self._keys(one, origin) for one in terms]
        self.constants = np.zeros(len(self._slot))
        for one, key in zip(terms, keys, strict=True):
            np.add.at(self.constants, key, np.where(np.isnan(one.constants), 0, one.constants))
        is_heard = (possible[self.receiver] | ~self.has_parent[self.sender])[self.message]
        self.is_live = is_heard & possible[self.state] & (self.constants[states:] > -np.inf)
        if not np.bincount(self.sender[self.message], self.is_live).all():
            raise StandsAside("the data leave one of its cells no value")
        counts = np.concatenate([possible, self.is_live])
        self.constants[~counts] = -np.inf
        for one, key in zip(terms, keys, strict=True):
            rows = np.flatnonzero(np.isnan(one.constants) & counts[key])
            by_value = self._slot[key[rows]] * (tables.widths.max() <= MOST_UNROLLED)
            for _, some in split_by(by_value):
                part = folded(one.factor.take(rows[some]), self.memory)
                self.parts.append(_Part(part, key[rows[some]]))

    def _keys(self, terms: Terms, origin: np.ndarray) -> np.ndarray:
        if terms.earlier is None:
            return terms.later
        latent = self.tables.latent_of[terms.later]
        a, b = terms.earlier - origin[self.parent[latent]], terms.later - origin[latent]
        return (
            len(self.tables.latent_of)
            + self._first_summand[latent]
            + a * self.tables.widths[latent]
            + b
        )

    def _levels(self) -> list[np.ndarray]:
        """Latents by their height above the leaves, as far as MOST_LEVELS."""
        waiting = np.bincount(self.parent[self.has_parent], minlength=len(self.parent))
        levels: list[np.ndarray] = []
        level = np.flatnonzero(waiting == 0)
        while level.size and len(levels) < MOST_LEVELS:
            levels.append(level)
            parents, counts = np.unique(
                self.parent[level[self.has_parent[level]]], return_counts=True
            )
            waiting[parents] -= counts
            level = parents[waiting[parents] == 0]
        return levels

    def _twins(self) -> np.ndarray:
        size, keys = len(self.parent), np.arange(len(self._slot))
        is_pair = keys >= len(self.tables.latent_of)
        kinds, listed = [group(self.constants, is_pair)[1]], [keys]
        used = len(keys)
        for part in self.parts:
            kinds.append(used + same_rows(part.factor.expr, part.factor.size, self.memory)[1])
            listed.append(part.keys)
            used += part.factor.size
        keys = join(listed)
        items = join(kinds) * (self._slot.max() + 1) + self._slot[keys]
        own = 2 * same_sets(size, self._latent_of_key[keys], items) + self.has_parent
        twin, children = np.arange(size), np.flatnonzero(self.has_parent)
        family = Ragged.of_pairs(size, self.parent[children], children)
        for level in self.levels:
            below = family.take(level)
            first, which = group(own[level], same_sets(len(level), below.owners, twin[below.items]))
            twin[level] = level[first][which]
        return twin

    def factor(self, weights: np.ndarray | None = None) -> Factor:
        """The log density of the trees, after adding the plates that it needs.

        `weights` says how many times each root counts.
        """
        computed = self.summands.counts > 0
        roots = np.flatnonzero(computed & ~self.has_parent[self.sender])
        if (sent := np.flatnonzero(computed & self.has_parent[self.sender])).size:
            self._pass_messages(sent[::-1])
        repeats = np.bincount(self.twin, weights, len(self.twin))[self.sender[roots]]
        density = self._log_sum(roots, self.plates)
        density = Data(repeats) * density if (repeats > 1).any() else density
        return Factor(self._subjects()[self.sender[roots]], density, self.span)

    def _subjects(self) -> np.ndarray:
        """An observed node that each latent explains, where there is one."""
        subjects = self.tables.cells.copy()
        for part in self.parts:
            is_known = self.memory.known[part.factor.nodes]
            subjects[self._latent_of_key[part.keys[is_known]]] = part.factor.nodes[is_known]
        return subjects

    def _pass_messages(self, sent: np.ndarray) -> None:
        """Children come first in `sent`. Their messages become terms of their parents."""
        height = np.full(len(self.parent), MOST_LEVELS)
        for k, level in enumerate(self.levels):
            height[level] = k
        is_deep = height.max() == MOST_LEVELS
        is_wide = self.summands.counts.max() > MOST_UNROLLED
        if is_deep and is_wide:
            raise StandsAside(f"its chain is long, and has over {MOST_UNROLLED} states")
        sent = sent[np.argsort(height[self.sender[sent]], kind="stable")]
        first = np.searchsorted(self.sender, np.arange(len(self.parent)))
        source = np.arange(len(self.sender)) + (first[self.twin] - first)[self.sender]
        heard = np.flatnonzero(
            self.has_parent[self.sender] & self._is_first[self.parent[self.sender]]
        )
        varies = self._add_constant_messages(height[self.sender], heard, source)
        sent, heard = sent[varies[sent]], heard[varies[source[heard]]]
        cells = np.full(len(self.sender), -1)
        cells[sent] = self.memory.allocate(len(sent))
        stored = [self._stored(part.factor, self.plates) for part in self.parts]
        terms = join([*stored, cells[source[heard]]])
        keys = join([*(part.keys for part in self.parts), self.receiver[heard]])
        subjects = [
            *(part.factor.nodes for part in self.parts),
            self.tables.cells[self.sender[heard]],
        ]
        self.parts = (
            [_Part(Factor(join(subjects), Cell(terms), self.span), keys)] if keys.size else []
        )
        by_level = is_wide or (not is_deep and len(sent) >= WIDE_LEVEL * len(self.levels))
        for _, rows in split_by(height[self.sender[sent]] * by_level):
            value = self._log_sum(sent[rows], self.plates)
            self.plates.append(Stored(cells[sent[rows]], value, self.span))

    def _add_constant_messages(
        self, height: np.ndarray, heard: np.ndarray, source: np.ndarray
    ) -> np.ndarray:
        """Move the messages that no unknown affects into the constants, and mark the rest."""
        key_varies, varies = np.zeros(len(self.constants), bool), self.summands.counts > 0
        key_varies[join([part.keys for part in self.parts])] = True
        values = np.full(len(varies), -np.inf)
        for level, rows in split_by(height[heard]):
            if level < MOST_LEVELS:
                messages = np.unique(source[heard[rows]])
                summands = self.summands.take(messages)
                keys = np.array(
                    [self.state[summands.items], len(self.tables.latent_of) + summands.items]
                )
                varies[messages] = summands.keep(key_varies[keys].any(axis=0)).counts > 0
                np.logaddexp.at(values, messages[summands.owners], self.constants[keys].sum(axis=0))
            receivers, is_sent = self.receiver[heard[rows]], varies[source[heard[rows]]]
            key_varies[receivers[is_sent]] = True
            np.add.at(self.constants, receivers[~is_sent], values[source[heard[rows]]][~is_sent])
        return varies

    def _stored(self, factor: Factor, plates: list[Definition]) -> np.ndarray:
        return store(factor.expr, factor.size, factor.span, self.memory, plates)

    def _sum(self, keys: np.ndarray, plates: list[Definition]) -> Expr:
        """The terms that have each key, added up."""
        constants = self.constants[keys]
        sums: list[Expr] = [Data(constants) if constants.any() else ZERO]
        rows, cells = [], []
        for part in self.parts:
            listed = Ragged.of_pairs(len(self.constants), part.keys, np.arange(len(part.keys)))
            if not (listed := listed.take(keys)).items.size:
                continue
            # The first term of every sum, then the second, and so on: each loop reads in order.
            owner, position = spread(listed.counts)
            order = np.argsort(position, kind="stable")
            expr = take(part.factor.expr, listed.items[order])
            if (listed.counts == 1).all():
                sums.append(expr)
            elif self._is_worth_writing_out(expr, listed.counts):
                places = np.arange(len(order)).reshape(-1, len(keys))
                sums.append(_added([take(expr, place) for place in places]))
            else:
                rows.append(owner[order])
                cells.append(store(expr, len(order), part.factor.span, self.memory, plates))
        terms = Ragged.of_pairs(len(keys), join(rows), join(cells))
        if (most := terms.counts.max()) > MOST_ADDED:
            return total(sums) + sum_of(terms.counts, Cell(terms.items))
        table = np.full((most, len(keys)), self._zero)
        table[spread(terms.counts)[::-1]] = terms.items
        return total([*sums, *map(Cell, table)])

    def _is_worth_writing_out(self, expr: Expr, counts: np.ndarray) -> bool:
        """Whether every sum has the same few terms, and storing them would save few repeats."""
        size = int(counts.sum())
        if np.ptp(counts) or counts[0] > MOST_UNROLLED or expr.has(LOOPS) or isinstance(expr, Cell):
            return False
        return 2 * len(same_rows(expr, size, self.memory)[0]) > size

    def _log_summand(self, summands: np.ndarray, plates: list[Definition]) -> Expr:
        """Invalid parameters give a value no probability, as they would on the floor."""
        value = self._sum(self.state[summands], plates)
        value += self._sum(len(self.tables.latent_of) + summands, plates)
        return op("piecewise", op("<", value, np.inf), value, -np.inf)

    def _log_sum(self, messages: np.ndarray, plates: list[Definition]) -> Expr:
        summands = self.summands.take(messages)
        if (most := summands.counts.max()) > MOST_UNROLLED:
            top, weights = self._weights(summands, plates)
            return Cell(top) + op("log", sum_of(summands.counts, Cell(weights)))
        logs = []
        for k in range(most):
            chosen = summands.items[summands.offsets[:-1] + np.minimum(k, summands.counts - 1)]
            value, is_there = self._log_summand(chosen, plates), k < summands.counts
            logs.append(value if is_there.all() else op("ifelse", Data(is_there), value, -np.inf))
        return _log_sum_exp(logs)

    def _weights(self, summands: Ragged, plates: list[Definition]) -> tuple[np.ndarray, np.ndarray]:
        """Cells with the greatest log summand of each row, and with each summand over that."""
        counts, size = summands.counts, len(summands.items)
        logs, top, weights = (self.memory.allocate(n) for n in (size, len(counts), size))
        greatest = op("pmax", loop("pmax", starts_of(counts), counts, Cell(logs)), LOWEST)
        log_summand = self._log_summand(summands.items, plates)
        plates += [
            Stored(logs, log_summand, self.span),
            Stored(top, greatest, self.span),
            Stored(weights, op("exp", Cell(logs) - Cell(top[summands.owners])), self.span),
        ]
        return top, weights

    def weights(self, plates: list[Definition]) -> Ragged:
        """For each latent, cells that are proportional to its summands, message by message."""
        summands = self.summands.take(np.flatnonzero(self.summands.counts))
        weights = np.full(len(self.state), self._zero)
        weights[summands.items] = self._weights(summands, plates)[1]
        return Ragged(np.diff(self._first_summand, append=len(self.state)), weights).take(self.twin)

    def draws(self, cells: np.ndarray, least: np.ndarray) -> list[Definition]:
        """Plates that set each cell to `least` plus the position of its latent's drawn value."""
        plates: list[Definition] = []
        table = self.weights(plates)
        parents = np.where(self.has_parent, cells[self.parent], self._zero)
        inputs = Ragged(1 + table.counts, np.insert(table.items, table.offsets[:-1], parents))
        shapes = inputs, self.tables.widths, Ragged.singles(cells)
        parent_least = np.where(self.has_parent, least[self.parent], 0.0)
        return [*plates, Drawn("random_category", *shapes, 0, self.span, least, parent_least)]


def _log_sum_exp(logs: Sequence[Expr]) -> Expr:
    """The greatest needs no exp. In a tie, pmax and pmin pass slopes to different operands."""
    if len(logs) <= 2:
        return reduce(lambda a, b: op("logaddexp", a, b), logs)
    top, rest = logs[0], []
    for value in logs[1:]:
        rest.append(op("pmin", value, top))
        top = op("pmax", top, value)
    return top + op("log1p", total([op("exp", x - op("pmax", top, LOWEST)) for x in rest]))


def _added(terms: Sequence[Expr]) -> Expr:
    """As log ilogit(a) = min(a, 0) - log(1 + exp(-|a|)), such terms can share one logarithm."""
    logits = [term.args[0] for term in terms if isinstance(term, Op) and term.name == "log_ilogit"]
    if len(logits) < len(terms):
        return total(list(terms))
    product = reduce(mul, [1 + op("exp", -op("abs", a)) for a in logits])
    return total([op("pmin", a, 0) for a in logits]) - op("log", product)


def _parents(tables: Tables) -> np.ndarray:
    """For each latent, the earlier one that it shares rows with, or -1."""
    read, memory = tables.read, tables.target.memory
    if (crowded := np.flatnonzero(read.counts > 2)).size:
        subject = memory.name(int(tables.target.subjects[tables.instances[crowded[0]]]))
        raise StandsAside(
            f"the density of {subject} reads {read.counts[crowded[0]]:,} discrete unknowns"
        )
    earlier, later = read.take(np.flatnonzero(read.counts == 2)).items.reshape(-1, 2).T
    parent = np.full(len(tables.cells), -1)
    parent[later] = earlier
    if (clashes := later[parent[later] != earlier]).size:
        name = memory.name(int(tables.cells[clashes[0]]))
        raise StandsAside(f"{name} is tied to several earlier discrete unknowns, not to one chain")
    return parent
