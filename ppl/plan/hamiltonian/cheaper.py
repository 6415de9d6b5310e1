"""Choosing transitions that are cheaper than NUTS, by the effective draws that their work buys."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl.kernels import leapfrog as slot
from ppl.plan.hamiltonian.memory import PROPOSAL_COUNTS, Memory
from ppl.plan.hamiltonian.metric import Metric
from ppl.plan.hamiltonian.proposal import Proposal
from ppl.plan.hamiltonian.window import Window

_DURATION = 1.85  # a little over the quarter turn that makes a normal draw independent
_TRAJECTORY_GUARD = 16  # the period of NUTS among fixed trajectories
_GUARD_SHARE = 0.08  # of the work, among independence proposals that never stick
_LEAST_ACCEPTANCE = 0.1
_ALIKE = 0.25  # a difference between two log acceptances
_MOST_STICKINESS, _LONGEST_STAY = 8.0, 100.0  # a greater autocorrelation time is itself unreliable


def guard_every(state: np.ndarray, period: int) -> None:
    """Make every period-th transition one of NUTS, starting with the next."""
    state[slot.GUARD_PERIOD], state[slot.TURN] = period, 0.0


def choose_trajectories(state: np.ndarray, metric: Metric, window: Window) -> None:
    """Prefer a quarter turn of the widest coordinate to NUTS, if no sign is against it."""
    count, size = window.draws.shape
    noise = math.sqrt(2.0 * math.log(1.0 + size) / count)  # of the largest of `size` estimates
    widest = (window.squares / metric.variances()).max(initial=0.0) / count
    width = math.sqrt(max(1.0, widest / (1.0 + noise) ** 2))
    state[slot.DURATION] = _DURATION * width
    suits = (
        width < 1.6
        and state[slot.CAUTION] < 2
        and state[slot.TREE_TIME] < 8.0 * state[slot.TREES]
        and state[slot.INVALID] < 0.1 * state[slot.TRANSITIONS]
        and window.autocorrelation < 0.35 + noise
    )
    guard_every(state, _TRAJECTORY_GUARD if suits else 1)


def try_proposals(
    memory: Memory, v: np.ndarray, rng: np.random.Generator, start: Proposal, window: Window
) -> None:
    """Fit independence proposals, and price an effective draw with each number of them a sweep."""
    proposer, state = memory.proposer, memory.state(v)
    if proposer is None or state[slot.CAUTION] >= 2 or state[slot.IS_SLICED]:
        return
    step_work, proposal_work = state[slot.STEP_WORK], proposer.work
    state[slot.PROPOSAL_WORK] = proposal_work
    trials = proposer.fit(v, rng, start, window.history[:, : 1 + memory.adapted])
    time = trials.autocorrelation_time(1, _LONGEST_STAY)  # NaN if rounding has frozen a coordinate
    if not (trials.acceptance > _LEAST_ACCEPTANCE and np.isfinite(time)):
        return
    state[slot.TRIAL_ACCEPTANCE] = trials.acceptance
    # Standardised coordinates make any weight noise, and a map may draw some afresh on entering.
    state[slot.RARE_WEIGHT] = np.inf if memory.density.standardised else trials.rare
    share = min(_GUARD_SHARE * time, 0.3)
    sweep_work = 100.0 + 30.0 * memory.adapted  # to record, store and diagnose a draw
    steps = state[slot.DURATION] / state[slot.STEP] + 0.5
    if state[slot.GUARD_PERIOD] <= 1:
        steps = window.tree_steps
    # Tails mix more slowly than the window's autocorrelation suggests.
    sweeps_each = max(2.0, 3.0 / (1.0 - window.autocorrelation) - 1.5)
    offers = [(0.0, sweeps_each * (sweep_work + steps * step_work), state[slot.GUARD_PERIOD])]
    for proposals in PROPOSAL_COUNTS[1:]:
        work = sweep_work + proposals * proposal_work
        period = 1 + math.ceil((window.tree_steps + 1) * step_work / (share * work))
        # Trials miss the rarest stays, and tails mix more slowly than squares.
        cost = work * (1 + share) * (2 * trials.autocorrelation_time(proposals, period) - 1)
        offers.append((trials.autocorrelation_time(proposals, _LONGEST_STAY), cost, period))
    memory.offers(v)[:] = np.transpose(offers)


def choose_proposals(memory: Memory, chains: Sequence[np.ndarray]) -> None:
    """Give each chain the cheapest offer that does not stick.

    One chain's prices turn on the few largest weights that it happened to see. So chains whose
    proposals are about as good average theirs, and then also run at one pace.
    """
    tried = [v for v in chains if memory.state(v)[slot.TRIAL_ACCEPTANCE]]
    acceptances = np.log([memory.state(v)[slot.TRIAL_ACCEPTANCE] for v in tried])
    offers = np.array([memory.offers(v) for v in tried])
    for v, acceptance, (_, _, periods) in zip(tried, acceptances, offers, strict=True):
        stickiness, costs, _ = offers[abs(acceptances - acceptance) < _ALIKE].mean(axis=0)
        is_better = (stickiness < _MOST_STICKINESS) & (costs < costs[0])
        best = np.where(is_better, costs, np.inf).argmin()
        memory.state(v)[slot.PROPOSALS_EACH] = PROPOSAL_COUNTS[best]
        guard_every(memory.state(v), periods[best])
