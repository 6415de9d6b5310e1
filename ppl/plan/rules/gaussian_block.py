"""Unbounded cells in which the log density is at most quadratic are drawn together, exactly.

The blocks are multivariate nodes, and sets of scalars with the same children, such as the
coefficients of a regression.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl.codegen import Counted, Run, work_of
from ppl.expr.nodes import digest
from ppl.expr.ragged import Ragged, split_by
from ppl.expr.sets import difference
from ppl.graph.dependence import colours_of
from ppl.jit import Schedule
from ppl.kernels.gaussian import draw_blocks
from ppl.plan.degree import require_quadratic
from ppl.plan.field.blocks import precision_runs
from ppl.plan.gradient import gradient_runs
from ppl.plan.target import Latent, Target, cells_of
from ppl.plan.update import Findings, StandsAside, Update

WIDEST = 400  # cells in a block; probing costs a gradient for each
SLOW_PROBING = 1000  # work, from which a formula for the precision is sought


@dataclass(eq=False)
class GaussianUpdate(Update):
    failures: Sequence[int] = ()  # addresses of counts
    to_means: Sequence[Run] = ()

    def review(self, memories: list[np.ndarray], may_retune: bool) -> Findings:
        if any(v[address] for v in memories for address in self.failures):
            doubt = f"the precision of {self.nodes} was at times singular: is it improper?"
            return Findings(doubts=(doubt,))
        return Findings()

    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        v[list(self.failures)] = 0.0


def gaussian_update(target: Target, blocks: Ragged) -> GaussianUpdate:
    """Blocks that share no factor are drawn at once."""
    if blocks.counts.max() > WIDEST:
        raise StandsAside(f"a block of over {WIDEST} cells is too large")
    memory, classes = target.memory, [np.zeros(1, np.int64)]
    if len(blocks) > 1:
        first = blocks.items[: blocks.counts[0]]  # quick to rule out, even under a recursion
        require_quadratic(target, first, target.blanket(first))
        below = target.dependence.below_each(blocks)
        colours = colours_of(below.keep(below.items >= target.first_factor))
        if colours is None:
            raise StandsAside("too many of its cells meet in one density")
        classes = [which for _, which in split_by(colours)]
    parts = [(part := blocks.take(which), target.blanket(part.items)) for which in classes]
    for part, blanket in parts:
        require_quadratic(target, part.items, blanket)
    runs: list[Run] = []
    to_means: list[Run] = []
    failures = []
    for part, blanket in parts:
        gradient, slopes = gradient_runs(target, blanket, with_value=False)
        widest, squares = int(part.counts.max()), part.counts**2
        failures.append(memory.reserve(1 + 2 * len(part.items) + squares.sum()))
        probing, address = widest * work_of(gradient), failures[-1] + 1 + 2 * len(part.items)
        formula = precision_runs(target, part, address, probing) if probing > SLOW_PROBING else []
        work = (work_of(gradient) + (work_of(formula) or probing)) / len(part)
        work += 15 * widest + widest**3 / 10
        tables = (
            part.items,
            part.offsets,
            np.append(0, squares.cumsum()),
            widest,
            Schedule(gradient),
            slopes,
            failures[-1],
            Schedule(formula) if formula else 0,
        )
        for listed, noise in ((runs, 1), (to_means, 0)):
            listed += [
                (Counted(work, draw_blocks, *tables, noise), 0, len(part)),
                *target.runs(blanket.stored),
            ]
    name = memory.describe(blocks.items)
    details = [
        "x | rest ~ dmnorm(x + inverse(Q) %*% g, Q), "
        f"in blocks x of up to {blocks.counts.max()} cells",
        "  g = the gradient of the log density in x, Q = minus its constant Hessian",
    ]
    reason, method = "its log conditional is quadratic", "conjugate multivariate normal"
    exact = len(classes) == 1
    return GaussianUpdate(
        blocks.items,
        name,
        method,
        reason,
        runs,
        details,
        exact,
        failures=failures,
        to_means=to_means,
    )


def node_update(target: Target, latent: Latent) -> Update:
    """Each node as a block."""
    if not latent.is_unconstrained:
        raise StandsAside
    return gaussian_update(target, latent.cells)


def regression_updates(target: Target, latents: Sequence[Latent]) -> list[Update]:
    """One block for each set of small plates whose cells all have the same children."""
    groups: dict[bytes, list[Latent]] = {}
    subjects = target.subjects
    for latent in latents:
        cells = latent.cells.items
        if latent.is_unconstrained and len(cells) <= WIDEST:
            of_one, of_all = (
                difference(subjects[target.factors_below(some)], cells)
                for some in (cells[:1], cells)
            )
            if of_all.size and len(of_one) == len(of_all):
                groups.setdefault(digest(of_all), []).append(latent)
    updates: list[Update] = []
    for members in groups.values():
        chosen: list[Latent] = []
        for latent in members:
            cells = cells_of([*chosen, latent])
            try:
                require_quadratic(target, cells, target.blanket(cells))
            except StandsAside:
                continue
            chosen += [latent] * (len(cells) <= WIDEST)
        if len(cells := cells_of(chosen)) > 1:
            updates.append(gaussian_update(target, Ragged(np.array([len(cells)]), cells)))
    return updates
