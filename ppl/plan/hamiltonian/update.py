"""The update that samples a smooth density, and the choices that it makes in warm-up.

NUTS is always there. Where the metric makes the density near normal, cheaper transitions do most
of the work (trajectories of a quarter turn, or independence proposals) and NUTS guards the tails.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ppl.jit import Schedule
from ppl.kernels import leapfrog as slot
from ppl.plan.hamiltonian.density import Density, Unconstrained
from ppl.plan.hamiltonian.memory import DEEPEST_TREE, Memory
from ppl.plan.hamiltonian.metric import DenseMetric, LowRankMetric, Metric
from ppl.plan.hamiltonian.mode import find_bulk, laplace_factor
from ppl.plan.hamiltonian.proposal import Proposal
from ppl.results.layout import UpdateReport

_TARGETS = (0.8, 0.9, 0.95, 0.99)  # acceptance, by how often divergences have called for caution
_RETUNE_SHARE, _DOUBT_SHARE, _LEAST_DIVERGENCES = 0.002, 0.005, 5
_FIRST_STEP, _FIRST_DEPTH = 0.5, 6
_LEAST_DRAWS = 8  # for a metric
_LEAST_DRAWS_TO_CHOOSE = 20
_SETTLING = 40  # transitions that fit the step to a last metric
_QUARTER_TURN = math.pi / 2
_TRAJECTORY_GUARD = 16  # the period of NUTS among fixed trajectories
_GUARD_SHARE = 0.07  # of the work, among independence proposals
_FITTING_WORK = 2e7


class HamiltonianUpdate:
    """All that changes lives in v, so one update serves every chain."""

    def __init__(
        self,
        density: Density,
        allocate: Callable[[int], int],
        nodes: str,
        *,
        independence: bool = True,
    ) -> None:
        self.density, self.nodes = density, nodes
        self._memory = Memory(density, allocate, independence)
        self.runs = [(self._memory.transition, 0, 1)]
        self._settle = Schedule(self.runs * _SETTLING)
        self.least_warmup = 190 if self._memory.adapted <= 30 else 390

    @np.errstate(all="ignore")
    def prepare(self, v: np.ndarray, rng: np.random.Generator) -> None:
        """Move from a valid start towards the bulk, and set a first metric and step."""
        memory, density = self._memory, self.density
        target, adapted = Unconstrained(density, v, rng), memory.adapted
        q = target.enter()
        # With the standardised coordinates at 0, the rest climb about their marginal density.
        q = _valid_with_tail(target, q, np.zeros(density.standardised))

        def objective(head: np.ndarray) -> tuple[float, np.ndarray]:
            memory.state(v)[slot.WORK] += density.gradient_work
            height, gradient = target(np.concatenate([head, q[adapted:]]))
            return height, gradient[:adapted]

        bulk = find_bulk(objective, q[:adapted], density.bounded[:adapted], rng)
        if memory.dense:
            memory.set_metric(v, DenseMetric(laplace_factor(objective, bulk)))
        else:
            memory.set_metric(v, LowRankMetric.diagonal(bulk.scale))
        q[:adapted] = bulk.q
        target.leave(_valid_with_tail(target, q, rng.standard_normal(density.standardised)))
        state = memory.state(v)
        state[slot.STEP], state[slot.MOST_DEPTH] = _FIRST_STEP, DEEPEST_TREE
        self.forget(v)

    def forget(self, v: np.ndarray) -> None:
        """Drop what is carried between transitions, because the density has been changed."""
        self._memory.state(v)[slot.LOCATED] = 0.0

    def work(self, v: np.ndarray) -> float:
        return float(self._memory.state(v)[slot.WORK])

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        state = self._memory.state(v)
        if state[slot.PROPOSALS_EACH]:  # the metric needs gradients
            state[slot.PROPOSALS_EACH] = 0.0
            _guard_every(state, 1)
        # Under an early metric, long trajectories cost more than they teach.
        state[slot.MOST_DEPTH] = min(_FIRST_DEPTH + state[slot.WINDOWS], DEEPEST_TREE)
        state[slot.CAPACITY], state[slot.RECORDED] = self._memory.capacity, 0.0
        state[slot.STRIDE] = max(1, -(-sweeps // self._memory.capacity))
        _start_adapting(state)

    @np.errstate(all="ignore")
    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        memory = self._memory
        state, history = memory.state(v), memory.history(v)
        _stop_adapting(state)
        state[slot.CAPACITY], state[slot.MOST_DEPTH] = 0.0, DEEPEST_TREE
        state[slot.WINDOWS] += 1.0
        if len(history) >= _LEAST_DRAWS:
            self._retune(v, rng, history, last)
        state[slot.RECORDED] = state[slot.TRANSITIONS :] = 0.0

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
        share = divergences / transitions if divergences >= _LEAST_DIVERGENCES else 0.0
        caution = max(state[slot.CAUTION] for state in states) + 1
        if may_retune and share > _RETUNE_SHARE and caution < len(_TARGETS):
            for state in states:
                state[slot.CAUTION] = caution
            return report, True, ()
        doubt = (
            f"{divergences:,} of {transitions:,.0f} transitions of {self.nodes} diverged, "
            "so the draws may miss a narrow part of the posterior"
        )
        return report, False, (doubt,) if share > _DOUBT_SHARE else ()

    def _method(self, state: np.ndarray) -> str:
        if state[slot.PROPOSALS_EACH]:
            return "independence Metropolis"
        method = "HMC" if state[slot.GUARD_PERIOD] > 1 else "NUTS"
        return f"EIS-{method}" if self.density.standardised else method

    def _retune(
        self, v: np.ndarray, rng: np.random.Generator, history: np.ndarray, last: bool
    ) -> None:
        memory, alone = self._memory, self.density.alone
        state, old = memory.state(v), memory.metric(v)
        means = history.mean(axis=0)
        centred = (history - means)[:, 1:] * (1.0 if alone else math.sqrt(0.5))
        draws, slopes = np.split(centred, 2, axis=1)
        moves = np.count_nonzero(np.diff(history[:, 0]))
        if moves < _LEAST_DRAWS / 2 or not np.isfinite(np.square(centred).sum()):
            _guard_every(state, 1)
            return
        tree_steps = state[slot.TREE_STEPS] / max(state[slot.TREES], 1.0)
        metric, gain = self._refit_metric(v, old, draws, slopes, tree_steps)
        if len(history) < _LEAST_DRAWS_TO_CHOOSE:
            return
        autocorrelation = _worst_autocorrelation(draws) if alone else 0.0
        self._choose_trajectories(state, metric, draws, autocorrelation)
        if not (last and alone):
            return
        if gain > 1.2:
            _start_adapting(state)
            self._settle(v, rng)
            _stop_adapting(state)
        if isinstance(old, DenseMetric) and isinstance(metric, DenseMetric):
            # The mean of q + covariance * gradient is that of q, with far less noise.
            mean, slope = np.split(means[1:], 2)
            centre = mean + metric.factor @ (np.linalg.solve(old.factor.T, slope) @ metric.factor)
            start = Proposal.near_normal(centre, metric.factor)
            self._choose_proposals(v, rng, start, history[:, : 1 + memory.adapted], tree_steps)

    def _refit_metric(
        self, v: np.ndarray, old: Metric, draws: np.ndarray, slopes: np.ndarray, tree_steps: float
    ) -> tuple[Metric, float]:
        """The new metric, and the factor by which it lowers the mean square of z and gradient."""
        memory = self._memory
        state = memory.state(v)
        if not memory.adapted:
            return old, 1.0
        rank = memory.affordable_rank() if state[slot.RANK] or tree_steps > 8 else 0
        metric, new_slopes = old.refit(draws, slopes, rank)
        steepness, new_steepness = np.square(slopes).sum(), np.square(new_slopes).sum()
        gain = (np.square(old.whiten(draws)).sum() + steepness) / (
            np.square(metric.whiten(draws)).sum() + new_steepness
        )
        if not (np.isfinite(gain) and metric.variances().min() > 0):
            return old, 1.0
        memory.set_metric(v, metric)
        if new_steepness > steepness:
            state[slot.STEP] *= math.sqrt((steepness + len(draws)) / (new_steepness + len(draws)))
        return metric, gain

    def _choose_trajectories(
        self, state: np.ndarray, metric: Metric, draws: np.ndarray, autocorrelation: float
    ) -> None:
        """Prefer a quarter turn of the widest coordinate to NUTS, unless some sign is against it."""
        noise = math.sqrt(2.0 * math.log(1.0 + draws.shape[1]) / len(draws))
        ratios = np.square(draws).mean(axis=0) / metric.variances()
        width = math.sqrt(max(1.0, ratios.max(initial=0.0) / (1.0 + 1.5 * noise)))
        state[slot.DURATION] = _QUARTER_TURN * width
        suits = (
            width < 1.6
            and state[slot.CAUTION] < 2
            and state[slot.TREE_TIME] < 8.0 * state[slot.TREES]
            and state[slot.INVALID] < 0.1 * state[slot.TRANSITIONS]
            and autocorrelation < 0.5 + noise
        )
        _guard_every(state, _TRAJECTORY_GUARD if suits else 1)

    def _choose_proposals(
        self,
        v: np.ndarray,
        rng: np.random.Generator,
        start: Proposal,
        draws: np.ndarray,
        tree_steps: float,
    ) -> None:
        """Change to independence proposals if they promise more effective draws for the work."""
        proposer, state = self._memory.proposer, self._memory.state(v)
        if proposer is None or state[slot.CAUTION] >= 2:
            return
        step_work, proposal_work = state[slot.STEP_WORK], state[slot.PROPOSAL_WORK]
        trials = proposer.fit(v, rng, start, draws, int(_FITTING_WORK / proposal_work))
        Unconstrained(self.density, v, rng).leave(self._memory.position(v))
        if not trials.acceptance > 0.25:
            return
        sweep_work = 200.0 + 50.0 * self.density.size  # to restore, record and diagnose a draw
        steps = state[slot.DURATION] / state[slot.STEP] + 0.5
        if state[slot.GUARD_PERIOD] <= 1:
            steps = tree_steps
        least = 2.0 * (sweep_work + steps * step_work)  # a gradient draw is worth about a half
        for proposals in (1, 2, 3):
            work = sweep_work + proposals * proposal_work
            period = math.ceil((tree_steps + 1) * step_work / (_GUARD_SHARE * work))
            cost = work * (1 + _GUARD_SHARE) * trials.autocorrelation_time(proposals, period)
            if cost < least:
                least, state[slot.PROPOSALS_EACH] = cost, proposals
                _guard_every(state, period)


def _valid_with_tail(target: Unconstrained, q: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """q with other last coordinates, if that is a valid point."""
    other = np.concatenate([q[: len(q) - len(tail)], tail])
    return other if target(other)[0] > -np.inf else q


def _guard_every(state: np.ndarray, period: int) -> None:
    state[slot.GUARD_PERIOD], state[slot.TURN] = period, 0.0


def _start_adapting(state: np.ndarray) -> None:
    state[slot.ADAPTING], state[slot.TARGET] = 1.0, _TARGETS[int(state[slot.CAUTION])]
    state[slot.ANCHOR] = state[slot.MEAN_LOG_STEP] = math.log(state[slot.STEP])
    state[slot.SHORTFALL] = state[slot.ADAPTATIONS] = state[slot.TRANSITIONS :] = 0.0


def _stop_adapting(state: np.ndarray) -> None:
    if state[slot.ADAPTING]:
        state[slot.ADAPTING], state[slot.STEP] = 0.0, math.exp(state[slot.MEAN_LOG_STEP])


def _worst_autocorrelation(draws: np.ndarray) -> float:
    return ((draws[1:] * draws[:-1]).sum(axis=0) / np.square(draws).sum(axis=0)).max(initial=0.0)
