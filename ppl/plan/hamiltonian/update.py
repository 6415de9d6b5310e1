"""The update that samples a smooth density, and the choices that it makes in warm-up.

NUTS is always there. Where the metric makes the density near normal, cheaper transitions do most
of the work (trajectories of a quarter turn, or independence proposals) and NUTS guards the tails.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ppl.codegen import Run, work_of
from ppl.jit import Routine, Schedule
from ppl.kernels import leapfrog as slot
from ppl.kernels.cells import repeat
from ppl.plan.hamiltonian.cheaper import (
    choose_proposals,
    choose_trajectories,
    guard_every,
    try_proposals,
)
from ppl.plan.hamiltonian.density import Density, Unconstrained
from ppl.plan.hamiltonian.memory import DEEPEST_TREE, Memory
from ppl.plan.hamiltonian.metric import DenseMetric, LowRankMetric, Metric
from ppl.plan.hamiltonian.mode import Objective, Waypoint, find_bulk, laplace_factor
from ppl.plan.hamiltonian.proposal import Proposal, fitted_skews
from ppl.plan.hamiltonian.window import Window
from ppl.results.layout import UpdateReport

_TARGETS = (0.9, 0.96, 0.99)  # acceptance, by how often divergences have called for caution
# Shares of divergent transitions: in the kept sweeps, then in the last window of warm-up.
_RETUNE_SHARE, _DOUBT_SHARE, _CAUTION_SHARE, _LEAST_DIVERGENCES = 0.002, 0.005, 0.02, 5
_SLICING_SHARE = 0.0005
_STUCK = 0.02  # an acceptance
_FIRST_STEP, _FIRST_DEPTH = 0.5, 6
_LEAST_DRAWS_TO_CHOOSE = 20
_SETTLING = 40  # transitions that fit the step to a last metric


class HamiltonianUpdate:
    """All that changes lives in v, so one update serves every chain."""

    def __init__(
        self,
        density: Density,
        allocate: Callable[[int], int],
        nodes: str,
        slices: Sequence[Run] = (),
    ) -> None:
        """`slices` also move the nodes, in each sweep, once trajectories are seen to diverge."""
        self.density, self.nodes = density, nodes
        self._memory = Memory(density, allocate)
        self.runs: list[Run] = [(self._memory.transition, 0, 1)]
        self._slicing_work = work_of(slices)
        if slices:
            self.runs.append((Routine(repeat, Schedule(slices), self._memory.slicing_switch), 0, 0))
        self._settling = Schedule(self.runs * _SETTLING)
        self.least_warmup = 190 if self._memory.adapted <= 30 else 390

    @np.errstate(all="ignore")
    def prepare(self, v: np.ndarray, rng: np.random.Generator) -> None:
        """Move from a valid start towards the bulk, and set a first metric and step."""
        memory, density = self._memory, self.density
        target, adapted = Unconstrained(density, v, rng), memory.adapted
        # With the standardised coordinates at 0, the rest climb about their marginal density.
        q = _valid_with_tail(target, target.enter(), np.zeros(density.standardised))
        objective = self._objective(target, q[adapted:])
        bulk = find_bulk(objective, q[:adapted], density.bounded[:adapted], rng)
        if memory.starts_dense:
            memory.set_metric(v, DenseMetric(laplace_factor(objective, bulk)))
        else:
            memory.set_metric(v, LowRankMetric.diagonal(bulk.scale))
        q[:adapted] = bulk.q
        target.leave(_valid_with_tail(target, q, rng.standard_normal(density.standardised)))
        state = memory.state(v)
        state[slot.STEP], state[slot.MOST_DEPTH] = _FIRST_STEP, DEEPEST_TREE
        state[slot.RARE_WEIGHT] = np.inf
        guard_every(state, 1)
        self.forget(v)

    def forget(self, v: np.ndarray) -> None:
        """Drop what is carried between transitions, because the density has been changed."""
        state = self._memory.state(v)
        state[slot.LOCATED] = state[slot.TURN] = 0.0

    def scales(self, v: np.ndarray) -> np.ndarray:
        """The metric's standard deviation of each coordinate that has one."""
        return np.sqrt(self._memory.metric(v).variances())

    def stretch(self, v: np.ndarray, factors: np.ndarray) -> None:
        """Follow a change of variables that has multiplied the coordinates by these factors."""
        memory = self._memory
        memory.set_metric(v, memory.metric(v).stretched(factors[: memory.adapted]))
        self.forget(v)

    def work(self, v: np.ndarray) -> float:
        state = self._memory.state(v)
        return float(state[slot.WORK] + state[slot.SLICINGS] * self._slicing_work)

    def transitions(self, memories: list[np.ndarray]) -> float:
        """How many the chains have made since the last window."""
        return sum(float(self._memory.state(v)[slot.TRANSITIONS]) for v in memories)

    def tree_size(self, memories: list[np.ndarray]) -> float:
        """The mean number of steps in their NUTS transitions."""
        total = np.sum([self._memory.state(v) for v in memories], axis=0)
        return total[slot.TREE_STEPS] / max(total[slot.TREES], 1.0)

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        state = self._memory.state(v)
        if state[slot.PROPOSALS_EACH]:  # the metric needs gradients
            state[slot.PROPOSALS_EACH] = 0.0
            guard_every(state, 1)
        state[slot.TRIAL_ACCEPTANCE], state[slot.RARE_WEIGHT] = 0.0, np.inf
        # Under an early metric, long trajectories cost more than they teach.
        state[slot.MOST_DEPTH] = min(_FIRST_DEPTH + state[slot.WINDOWS], DEEPEST_TREE)
        state[slot.CAPACITY], state[slot.RECORDED] = self._memory.capacity, 0.0
        self._memory.skews(v)[1:] = 0.0
        state[slot.STRIDE] = max(1, -(-sweeps // self._memory.capacity))
        _start_adapting(state)

    @np.errstate(all="ignore")
    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        memory = self._memory
        state = memory.state(v)
        window = Window(memory.history(v), state, self.density.size, self.density.alone)
        _stop_adapting(state)
        state[slot.CAPACITY], state[slot.MOST_DEPTH] = 0.0, DEEPEST_TREE
        state[slot.WINDOWS] += 1.0
        if window.climbing:  # far outside the bulk, the optimiser is much quicker
            self.prepare(v, rng)
            if last:
                self._settle_step(v, rng)
        elif window.informative:
            with suppress(np.linalg.LinAlgError):  # along an improper ridge the metric is singular
                self._retune(v, rng, window, last)
        else:
            guard_every(state, 1)
        state[slot.RECORDED] = state[slot.TRANSITIONS :] = 0.0

    def confer(self, memories: list[np.ndarray]) -> None:
        choose_proposals(self._memory, memories)

    def review(
        self, memories: list[np.ndarray], may_retune: bool
    ) -> tuple[UpdateReport, bool, tuple[str, ...]]:
        """The report on the kept sweeps, whether warm-up should reopen, and any doubts."""
        states = [self._memory.state(v) for v in memories]
        total = np.sum(states, axis=0)
        transitions, divergences = max(total[slot.TRANSITIONS], 1.0), int(total[slot.DIVERGENCES])
        report = UpdateReport(
            self.nodes,
            " or ".join(sorted({self._method(state) for state in states})),
            float(total[slot.ACCEPTANCE] / transitions),
            divergences,
            int(total[slot.INVALID]),
        )
        share = 0.0 if total[slot.IS_SLICED] else _divergent_share(total)
        if may_retune and self._slicing_work and share > _SLICING_SHARE:
            for state in states:
                state[slot.IS_SLICED] = 1.0
            return report, True, ()
        caution = max(state[slot.CAUTION] for state in states) + 1
        if may_retune and share > _RETUNE_SHARE and caution < len(_TARGETS):
            for state in states:
                state[slot.CAUTION] = caution
            return report, True, ()
        doubts = []
        if share > _DOUBT_SHARE:
            doubts.append(
                f"{divergences:,} of {transitions:,.0f} transitions of {self.nodes} diverged, "
                "so the draws may miss a narrow part of the posterior"
            )
        if any(s[slot.ACCEPTANCE] + 1 < _STUCK * s[slot.TRANSITIONS] for s in states):
            doubts.append(f"in at least one chain, nearly every move of {self.nodes} was rejected")
        return report, False, tuple(doubts)

    def _settle_step(self, v: np.ndarray, rng: np.random.Generator) -> None:
        _start_adapting(self._memory.state(v))
        self._settling(v, rng)
        _stop_adapting(self._memory.state(v))

    def _objective(self, target: Unconstrained, tail: np.ndarray) -> Objective:
        """The density with the standardised coordinates held at `tail`. Its work is counted."""

        def objective(head: np.ndarray) -> tuple[float, np.ndarray]:
            self._memory.state(target.v)[slot.WORK] += self.density.gradient_work
            height, gradient = target(np.concatenate([head, tail]))
            return height, gradient[: len(head)]

        return objective

    def _method(self, state: np.ndarray) -> str:
        if state[slot.PROPOSALS_EACH]:
            return "independence Metropolis"
        method = "HMC" if state[slot.GUARD_PERIOD] > 1 else "NUTS"
        return method + " and slices" * bool(state[slot.IS_SLICED])

    def _retune(self, v: np.ndarray, rng: np.random.Generator, window: Window, last: bool) -> None:
        memory = self._memory
        state, old = memory.state(v), memory.metric(v)
        metric, improved = self._refit_metric(v, rng, old, window)
        if len(window.draws) < _LEAST_DRAWS_TO_CHOOSE:
            return
        choose_trajectories(state, metric, window)
        if memory.proposer and not last:  # the last window's draws judge the skews that they had
            skews = memory.skews(v)
            skews[0] = fitted_skews(skews[1:], 2 * len(window.draws))  # both ends of a transition
            state[slot.IS_SKEWED] = skews[0].any()
        # Extra transitions would fit a shifting density only as it happens to stand.
        if not (last and self.density.alone):
            return
        if diverging := _divergent_share(state) > _CAUTION_SHARE:
            state[slot.CAUTION] = max(state[slot.CAUTION], 1.0)
        if improved or diverging:
            self._settle_step(v, rng)
        if isinstance(metric, DenseMetric):
            # The mean of q + covariance * gradient is that of q, with far less noise.
            correction = metric.factor @ (old.gradients(window.mean_slope) @ metric.factor)
            start = Proposal.near_normal(window.mean + correction, metric.factor)
            try_proposals(memory, v, rng, start, window)

    def _refit_metric(
        self, v: np.ndarray, rng: np.random.Generator, old: Metric, window: Window
    ) -> tuple[Metric, bool]:
        """Set the next metric. Also says whether it is so much better as to need another step."""
        memory, draws = self._memory, window.draws
        state = memory.state(v)
        if not memory.adapted:
            return old, False
        metric, slopes = old.refit(draws, window.slopes, memory.affordable_rank())
        loss = _loss(metric, draws, slopes)
        step_work = state[slot.STEP_WORK]
        if (
            memory.may_be_dense
            and not state[slot.DENSE]
            and window.tree_steps * step_work > 6.0 * (step_work + memory.dense_work())
        ):
            dense = self._curvature_metric(v, rng, metric)
            dense_slopes = old.gradients(window.slopes) @ dense.factor
            if (dense_loss := _loss(dense, draws, dense_slopes)) < 0.5 * loss:
                metric, slopes, loss = dense, dense_slopes, dense_loss
        if not (np.isfinite(loss) and metric.variances().min() > 0):
            return old, False
        memory.set_metric(v, metric)
        before, after = (np.square(g).sum() + len(g) for g in (window.slopes, slopes))
        state[slot.STEP] *= math.sqrt(min(1.0, before / after))
        return metric, _loss(old, draws, window.slopes) > 2.0 * loss + 0.05 * len(draws)

    def _curvature_metric(
        self, v: np.ndarray, rng: np.random.Generator, metric: Metric
    ) -> DenseMetric:
        target = Unconstrained(self.density, v, rng)
        q = target.enter()
        head, tail = np.split(q, [self._memory.adapted])
        objective = self._objective(target, tail)
        here = Waypoint(head, *objective(head), np.sqrt(metric.variances()))
        factor = laplace_factor(objective, here)
        target.leave(q)
        return DenseMetric(factor)


def _loss(metric: Metric, draws: np.ndarray, slopes: np.ndarray) -> float:
    """The Fisher divergence from the standard normal, summed over the draws."""
    return np.square(metric.whiten(draws) + slopes).sum()


def _divergent_share(state: np.ndarray) -> float:
    divergences = state[slot.DIVERGENCES]
    return divergences / state[slot.TRANSITIONS] if divergences >= _LEAST_DIVERGENCES else 0.0


def _valid_with_tail(target: Unconstrained, q: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """q with other last coordinates, if that is a valid point."""
    other = np.concatenate([q[: len(q) - len(tail)], tail])
    return other if target(other)[0] > -np.inf else q


def _start_adapting(state: np.ndarray) -> None:
    state[slot.ADAPTING], state[slot.TARGET] = 1.0, _TARGETS[int(state[slot.CAUTION])]
    state[slot.ANCHOR] = state[slot.MEAN_LOG_STEP] = math.log(state[slot.STEP])
    state[slot.SHORTFALL] = state[slot.ADAPTATIONS] = state[slot.TRANSITIONS :] = 0.0


def _stop_adapting(state: np.ndarray) -> None:
    if state[slot.ADAPTING]:
        state[slot.ADAPTING], state[slot.STEP] = 0.0, math.exp(state[slot.MEAN_LOG_STEP])
