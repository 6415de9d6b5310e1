"""Sums over finite latents, one latent at a time, as plates.

With u the terms of latent j alone and p those that it shares with its separator, j sends

    m[j, a] = log sum_b exp(p[j, a, b] + u[j, b] + sum over j's children c of m[c, a, b])

for each value a of the separator. A root has one message, which is its tree's log density. Latents
whose terms and descendants are the same are twins, and only the first of them is computed.
Given its separator, a latent takes the value b with probability proportional to that summand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

import numpy as np

from ppl.errors import Span
from ppl.expr.nodes import LOOPS, ZERO, Cell, Data, Expr
from ppl.expr.ragged import Ragged, group, join, split_by, spread, starts_of
from ppl.expr.sets import distinct
from ppl.expr.simplify import compute, loop, op, sum_of, total
from ppl.expr.walk import take
from ppl.graph.plates import Applied, Definition, Factor, Stored
from ppl.jit import Routine
from ppl.kernels.discrete_draw import draw_states
from ppl.plan.discrete.logs import LOWEST, exp_of, log_sum_exp, or_impossible
from ppl.plan.discrete.order import MOST_LEVELS, Elimination
from ppl.plan.discrete.rows import folded, same_rows, same_sets, store
from ppl.plan.discrete.tables import MOST_ROUNDS, Terms
from ppl.plan.update import StandsAside

MOST_UNROLLED = 6  # values of a latent that are written out in one formula
MOST_ADDED = 12  # and terms of a sum
WIDE_LEVEL = 48  # messages, from which a level has a vectorised loop of its own
MOST_DISTINCT = 0.7  # a share of lone latents, above which weights cost more than twins save


@dataclass(frozen=True, eq=False)
class Drawn(Applied):
    """Each row draws one latent. Its `sizes` are the numbers of values."""

    least: np.ndarray
    strides: Ragged  # for each cell of the separator, with which a row's inputs begin
    origins: np.ndarray  # where among the inputs the weights would be, were all those cells zero

    def routine(self) -> Routine:
        tables = self.inputs.offsets, self.inputs.items, self.cells, self.sizes, self.least
        return Routine(draw_states, *tables, self.strides.offsets, self.strides.items, self.origins)


@dataclass(frozen=True)
class _Part:
    """Rows of a factor, each of which adds to the sum that has its key."""

    factor: Factor
    keys: np.ndarray


class Forest:
    """The sums of an elimination, less the summands that are always zero and the twins."""

    def __init__(self, order: Elimination, terms: Sequence[Terms], span: Span) -> None:
        self.order, self.tables, self.span = order, order.tables, span
        self.memory = order.tables.target.memory
        self.plates: list[Definition] = []
        self._states = len(self.tables.latent_of)  # the key of the first summand
        self._zero = self.memory.constants(np.zeros(1))[0]
        self.constants = np.zeros(len(order.slot))
        self.parts: list[_Part] = []
        is_live = self._sort_terms(terms)
        self.twin = self._twins()
        self._is_first = self.twin == np.arange(len(self.twin))
        self.parts = [
            _Part(part.factor.take(rows), part.keys[rows])
            for part in self.parts
            if (rows := np.flatnonzero(self._is_first[order.latent_of_key[part.keys]])).size
        ]
        live = np.flatnonzero(is_live & self._is_first[order.sender[order.message]])
        #: For each message that is computed, the summands that are not always zero.
        self.summands = Ragged.of_pairs(len(order.sender), order.message[live], live)

    def _sort_terms(self, terms: Sequence[Terms]) -> np.ndarray:
        """Add up the constant terms, and keep the others at the live summands, which it marks."""
        placed = [(one, *self.order.keys(one.states)) for one in terms]
        for one, rows, keys in placed:
            np.add.at(self.constants, keys, np.nan_to_num(one.constants, neginf=-np.inf)[rows])
        counts = self._counting(self.tables.possible(terms))
        self.constants[~counts] = -np.inf
        for one, rows, keys in placed:
            factor, is_shared = one.factor, len(rows) > one.factor.size
            kept = np.flatnonzero(np.isnan(one.constants)[rows] & counts[keys])
            rows, keys = rows[kept], keys[kept]
            if is_shared and rows.size:
                used, which = np.unique(rows, return_inverse=True)
                cells = Cell(self._stored(factor.take(used), self.plates)[which])
                self.parts.append(_Part(Factor(factor.nodes[rows], cells, factor.span), keys))
                continue
            is_split = len(one.states) <= 2 and self.tables.widths.max() <= MOST_UNROLLED
            for _, some in split_by(self.order.slot[keys] * is_split):
                self.parts.append(_Part(folded(factor.take(rows[some]), self.memory), keys[some]))
        return counts[self._states :]

    def _counting(self, possible: np.ndarray) -> np.ndarray:
        """A mask of the keys that may be part of a joint value of positive density."""
        order, (messages, keys) = self.order, self.order.links
        counts = np.concatenate([possible, self.constants[self._states :] > -np.inf])
        is_live = counts[self._states :]
        for _ in range(MOST_ROUNDS):
            before = counts.sum()
            is_heard = np.bincount(messages, counts[keys], len(order.sender)) > 0
            is_heard |= ~order.has_parent[order.sender]
            is_live &= is_heard[order.message] & counts[order.state]
            counts[keys[np.bincount(order.message, is_live)[messages] == 0]] = False
            if counts.sum() == before:
                break
        if not np.bincount(order.sender[order.message], is_live).all():
            raise StandsAside("the data leave one of its cells no value")
        return counts

    def _twins(self) -> np.ndarray:
        order = self.order
        size, keys = len(order.parent), np.arange(len(order.slot))
        kinds, listed = [group(self.constants)[1]], [keys]
        used = len(keys)
        for part in self.parts:
            kinds.append(used + same_rows(part.factor.expr, part.factor.size, self.memory)[1])
            listed.append(part.keys)
            used += part.factor.size
        keys = join(listed)
        items = 2 * (join(kinds) * (order.slot.max() + 1) + order.slot[keys]) + (
            keys < self._states
        )
        own, shapes = same_sets(size, order.latent_of_key[keys], items), order.shapes()
        twin, children, fits = np.arange(size), np.flatnonzero(order.has_parent), order.fits()
        family = Ragged.of_pairs(size, order.parent[children], children)
        for level in order.levels:
            below = family.take(level)
            heard = same_sets(
                len(level), below.owners, size * fits[below.items] + twin[below.items]
            )
            first, which = group(own[level], shapes[level], heard)
            twin[level] = level[first][which]
        is_idle = not children.size and len(distinct(twin)) > MOST_DISTINCT * size
        return np.arange(size) if is_idle else twin

    def factor(self, weights: np.ndarray | None = None, may_underflow: bool = False) -> Factor:
        """The log density of the trees, after adding the plates that it needs.

        `weights` says how many times each root counts. `may_underflow` allows a quicker form,
        which gives -Inf for a tree whose density is under about 1e-300.
        """
        self.pass_messages()
        sender = self.order.sender
        roots = np.flatnonzero((self.summands.counts > 0) & ~self.order.has_parent[sender])
        repeats = np.bincount(self.twin, weights, len(self.twin))[sender[roots]]
        density = self._log_of_products(roots) if may_underflow else None
        density = density or self._log_sum(roots, self.plates)
        density = Data(repeats) * density if (repeats > 1).any() else density
        return Factor(self._subjects()[sender[roots]], density, self.span)

    def _subjects(self) -> np.ndarray:
        """An observed node that each latent explains, where there is one."""
        subjects = self.tables.cells.copy()
        for part in self.parts:
            is_known = self.memory.known[part.factor.nodes]
            subjects[self.order.latent_of_key[part.keys[is_known]]] = part.factor.nodes[is_known]
        return subjects

    def pass_messages(self) -> None:
        """Add the plates that compute the messages, which become terms of their parents."""
        order, sender = self.order, self.order.sender
        if not order.has_parent.any():
            return
        height = order.heights()[sender]
        is_deep, is_wide = height.max() == MOST_LEVELS, self.summands.counts.max() > MOST_UNROLLED
        if is_deep and is_wide:
            raise StandsAside(f"its chain is long, and has over {MOST_UNROLLED} states")
        messages, receivers = order.links
        is_heard = self._is_first[order.parent[sender[messages]]]
        messages, receivers = messages[is_heard], receivers[is_heard]
        first = np.searchsorted(sender, np.arange(len(self.twin)))
        sources = messages + (first[self.twin] - first)[sender[messages]]
        varies = self._add_constant_messages(height, sources, receivers)
        sent = np.flatnonzero(varies & order.has_parent[sender])
        sent = sent[np.lexsort([order.rank[sender[sent]], height[sent]])]
        sources, receivers = sources[varies[sources]], receivers[varies[sources]]
        cells = np.full(len(sender), -1)
        cells[sent] = self.memory.allocate(len(sent))
        stored = [self._stored(part.factor, self.plates) for part in self.parts]
        terms = Cell(join([*stored, cells[sources]]))
        keys = join([*(part.keys for part in self.parts), receivers])
        subjects = [*(part.factor.nodes for part in self.parts), self.tables.cells[sender[sources]]]
        self.parts = [_Part(Factor(join(subjects), terms, self.span), keys)] if keys.size else []
        by_level = is_wide or (not is_deep and len(sent) >= WIDE_LEVEL * len(order.levels))
        for _, rows in split_by(height[sent] * by_level):
            value = self._log_sum(sent[rows], self.plates)
            self.plates.append(Stored(cells[sent[rows]], value, self.span))

    def _add_constant_messages(
        self, height: np.ndarray, sources: np.ndarray, receivers: np.ndarray
    ) -> np.ndarray:
        """Move the messages that no unknown affects into the constants, and mark the rest."""
        key_varies, varies = self._varying_keys(), self.summands.counts > 0
        values = np.full(len(varies), -np.inf)
        for level, rows in split_by(height[sources]):
            if level < MOST_LEVELS:
                messages = distinct(sources[rows])
                summands = self.summands.take(messages)
                keys = self._keys_of(summands.items)
                varies[messages] = summands.keep(key_varies[keys].any(axis=0)).counts > 0
                np.logaddexp.at(values, messages[summands.owners], self.constants[keys].sum(axis=0))
            is_sent = varies[sources[rows]]
            key_varies[receivers[rows[is_sent]]] = True
            np.add.at(self.constants, receivers[rows[~is_sent]], values[sources[rows[~is_sent]]])
        return varies

    def _varying_keys(self) -> np.ndarray:
        varies = np.zeros(len(self.constants), bool)
        varies[join([part.keys for part in self.parts])] = True
        return varies

    def _keys_of(self, summands: np.ndarray) -> np.ndarray:
        """The two sums that make each summand: that of its state, and its own."""
        return np.array([self.order.state[summands], self._states + summands])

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
                sums += [take(expr, place) for place in places]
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
        return total([self._sum(keys, plates) for keys in self._keys_of(summands)])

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
        return log_sum_exp(logs)

    def _log_of_products(self, messages: np.ndarray) -> Expr | None:
        """Where the summands share a few terms, it takes an exp for each of those instead."""
        summands, plates = self.summands.take(messages), list[Definition]()
        keys = self._keys_of(summands.items)
        cells = [
            self._stored(replace(p.factor, expr=exp_of(p.factor.expr)), plates) for p in self.parts
        ]
        listed = Ragged.of_pairs(
            len(self.constants), join([p.keys for p in self.parts]), join(cells)
        )
        terms = listed.take(keys.T.ravel())
        counts = terms.counts.reshape(-1, 2).sum(axis=1)
        if counts.max() > MOST_ADDED or sum(plate.size for plate in plates) > len(counts):
            return None
        self.plates += plates
        table = np.full((counts.max(), len(counts)), self.memory.constants(np.ones(1))[0])
        table[spread(counts)[::-1]] = terms.items
        scales: Expr = Data(compute("exp", [self.constants[keys].sum(axis=0)]))
        return op("log", sum_of(summands.counts, reduce(mul, map(Cell, table), scales)))

    def _weights(self, summands: Ragged, plates: list[Definition]) -> tuple[np.ndarray, np.ndarray]:
        """Cells with the greatest log summand of each row, and with each summand over that."""
        counts, size = summands.counts, len(summands.items)
        logs, top, weights = (self.memory.allocate(n) for n in (size, len(counts), size))
        greatest = op("pmax", loop("pmax", starts_of(counts), counts, Cell(logs)), LOWEST)
        log_summand = or_impossible(self._log_summand(summands.items, plates))
        plates += [
            Stored(logs, log_summand, self.span),
            Stored(top, greatest, self.span),
            Stored(weights, op("exp", Cell(logs) - Cell(top[summands.owners])), self.span),
        ]
        return top, weights

    def weights(self, plates: list[Definition]) -> Ragged:
        """For each latent, cells that are proportional to its summands, message by message."""
        keys, weights = (
            self._keys_of(self.summands.items),
            np.full(len(self.order.state), self._zero),
        )
        varies = self.summands.keep(self._varying_keys()[keys].any(axis=0)).counts > 0
        if varies.any():
            summands = self.summands.take(np.flatnonzero(varies))
            weights[summands.items] = self._weights(summands, plates)[1]
        summands = self.summands.take(np.flatnonzero(~varies))
        logs = self.constants[self._keys_of(summands.items)].sum(axis=0)
        top = np.full(len(summands), LOWEST)
        np.maximum.at(top, summands.owners, logs)
        weights[summands.items] = self.memory.constants(np.exp(logs - top[summands.owners]))
        return Ragged(self.order.sizes, weights).take(self.twin)

    def draws(self) -> list[Definition]:
        """Plates that draw all the latents, given the messages."""
        plates: list[Definition] = []
        order, cells, least = self.order, self.tables.cells, self.memory.lower[self.tables.cells]
        given, table, rows = order.separators, self.weights(plates), np.argsort(-order.rank)
        owners, items = join([given.owners, table.owners]), join([cells[given.items], table.items])
        inputs = Ragged.of_pairs(len(cells), owners, items).take(rows)
        strides = Ragged(given.counts, order.strides)
        shifts = np.bincount(given.owners, order.strides * least[given.items], len(cells))
        origins = given.counts - shifts.astype(np.int64)
        shapes = inputs, self.tables.widths[rows], Ragged.singles(cells[rows])
        places = least[rows], strides.take(rows), origins[rows]
        return [*plates, Drawn("random_category", *shapes, 0, self.span, *places)]
