"""When warm-up ends or reopens, and when a run stops.

Every decision rests on draws and on counted work, never on the clock or the number of cores.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from math import ceil

import numpy as np

from ppl.results.cells import MOST_NUMBERS
from ppl.results.diagnostics import spacing
from ppl.results.layout import Layout
from ppl.results.storage import Shape, allocate
from ppl.results.verdict import (
    Verdict,
    drifted,
    have_settled,
    judge,
    lasting_doubts,
    lost_modes,
    ranked_draws,
    sightings,
    stuck,
)
from ppl.run.sampler import Chain, Review, Sampler
from ppl.run.settings import Settings
from ppl.run.state import Allocate, Phase, RunState, Stretch, Track

LEAST_DRAWS = 1_000
MOST_WORK = 180e9  # over all chains: about three minutes of CPU
_GRACE = 4  # times the least draws: a large model may run this far past the cap, if that will do
_WARMUP_SHARE = 1 / 3  # of the cap, past which warm-up is neither lengthened nor reopened
_LEAST_WARMUP, _AMPLE_WARMUP = 150, 400  # it is lengthened only if the chains have not settled
_FIRST_WINDOWS = (15, 25)
_WINDOW_DRAWS = 128  # recorded from a window that may be the last
_WINDOW_PROBES = 40  # and the fewest log densities
_PROBE_SWEEPS = 8  # a log density costs about a sweep, so this bounds its share of the work
_MOST_PROBES = 200  # log densities held for each chain
_STATE_NUMBERS = 10_000_000  # in the whole states that a run keeps by default
_FEWEST_STATES, _DRAWN_STATES = 8, 250  # a chain; the most, where each needs draws of its own
_MOST_RETUNES = 5
_COMFORTABLE_NUMBERS = 50_000_000
_MARGIN = 1.2  # on the predicted need, so that the next check is likely to be the last
_MOST_GROWTH = 8  # a small ESS predicts the need poorly
_LEAST_SWEEP_WORK = 20  # so that the cap is reached even if no work is counted


def room_for_draws(settings: Settings, layout: Layout) -> int:
    """How many draws a chain to hold. An automatic run halves them when they would not fit."""
    if settings.draws is not None:
        return settings.draws
    ess, numbers = settings.ess / settings.chains, settings.chains * max(1, layout.width)
    # Thinning costs the slowest scalar nothing while several draws make one effective draw.
    room = max(2 * LEAST_DRAWS, ceil(4 * ess), min(ceil(16 * ess), _COMFORTABLE_NUMBERS // numbers))
    if settings.max_sweeps is not None and room * numbers > MOST_NUMBERS:
        return min(room, settings.max_sweeps // settings.thin)
    return room


def room_for_states(settings: Settings, sampler: Sampler) -> int:
    most = settings.states
    if most is None:
        affordable = _STATE_NUMBERS // (settings.chains * max(1, sampler.state_layout.width))
        most = LEAST_DRAWS if sampler.states_are_free else _DRAWN_STATES
        most = min(most, max(affordable, _FEWEST_STATES))
    return min(most, room_for_draws(settings, sampler.layout))


class Policy:
    """Gives a run its next stretch of sweeps each time that one is finished."""

    def __init__(
        self,
        sampler: Sampler,
        chains: list[Chain],
        state: RunState,
        allocate_draws: Allocate = allocate,
        interruptible: Callable[[], AbstractContextManager[None]] = nullcontext,
        stream: Callable[[Shape, int], Track] | None = None,
    ) -> None:
        """`interruptible` encloses the long steps that change no state.

        `stream` makes the track of the kept draws, from its shape and thinning.
        """
        self.sampler, self.chains, self.state = sampler, chains, state
        self.allocate, self.interruptible = allocate_draws, interruptible
        self.stream = stream

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def automatic_warmup(self) -> bool:
        return self.settings.warmup is None and not self.sampler.exact

    @property
    def least_kept(self) -> int:
        return (self.settings.draws or LEAST_DRAWS) * self.settings.thin

    def begin(self) -> None:
        if self.sampler.exact:
            self._start_sampling()
        elif self.settings.warmup is not None:
            self._warm_up(self.settings.warmup)
        else:
            sweeps = max(
                self.sampler.least_warmup, _LEAST_WARMUP, min(self.least_kept // 100, _AMPLE_WARMUP)
            )
            self._warm_up(int(min(sweeps, self._warmup_ceiling())))

    def proceed(self) -> None:
        if self.state.phase is Phase.WARMUP:
            self._close_window()
        else:
            self._check_draws()

    def extend(self, settings: Settings) -> None:
        """Run on to another number of draws, or another cap, keeping what is recorded."""
        state, stretch = self.state, self.state.stretch
        if state.phase is Phase.WARMUP or not stretch.draws.shape[1]:
            state.settings = settings
            if state.phase is not Phase.WARMUP:
                self._start_sampling()
            return
        state.settings, state.phase, state.verdict = settings, Phase.SAMPLING, None
        room = room_for_draws(settings, self.sampler.layout)
        stretch.monitored = Track.holding(stretch.draws, room, stretch.thin, self.allocate)
        rows, room = stretch.states.rows(stretch.done), room_for_states(settings, self.sampler)
        stretch.states = Track.holding(rows, room, stretch.states.every)
        goal = self.least_kept if settings.draws else self._affordable(0, stretch.done)
        stretch.aim(max(goal, stretch.done), self.allocate)

    def adopt(
        self, warmup: int, draws: np.ndarray, thin: int, states: np.ndarray, state_thin: int
    ) -> None:
        """Once warm-up has ended, put the draws of an earlier sampler before those to come."""
        state, stretch = self.state, self.state.stretch
        stretch.done = stretch.stale_probes = done = draws.shape[1] * thin
        stretch.monitored = Track.holding(draws, stretch.monitored.room, thin, self.allocate)
        stretch.states = Track.holding(states, stretch.states.room, state_thin)
        stretch.aim(max(stretch.goal, done), self.allocate)
        stretch.probes.store[:] = np.nan
        state.warmup, state.settings = warmup, replace(self.settings, warmup=warmup)

    def _warm_up(self, sweeps: int) -> None:
        self.state.warmup_goal = self.state.sweeps + sweeps
        self._open_window()

    def _open_window(self) -> None:
        """Windows double, and the one that reaches the goal absorbs what would be left over."""
        state, (first, second) = self.state, _FIRST_WINDOWS
        window = {0: first, first: second}.get(state.window, 2 * state.window)
        left = state.warmup_goal - state.sweeps
        if left <= 0 and state.window:
            window = min(window, self._spare_warmup())
        elif left < 2 * window:
            window = left
        judged = self.automatic_warmup and window >= left
        thin = spacing(window, _WINDOW_DRAWS)
        chains, width = len(self.chains), self.sampler.layout.width
        recorded = judged and chains * _WINDOW_DRAWS * width <= _COMFORTABLE_NUMBERS
        probe = thin * max(1, window // thin // _WINDOW_PROBES)
        stretch = Stretch(
            self._track(recorded * _WINDOW_DRAWS, width, thin),
            self._track(judged * _MOST_PROBES, 1, probe),
            self._track(0, self.sampler.state_layout.width, thin),
        )
        self._enter(Phase.WARMUP, stretch, window)
        state.window = window
        for chain in self.chains:
            chain.open_window(window)

    def _close_window(self) -> None:
        state, stretch = self.state, self.state.stretch
        with self.interruptible():
            last = state.sweeps >= state.warmup_goal and (
                self._spare_warmup() <= state.window
                or have_settled(stretch.draws, stretch.densities)
            )
        if not last and state.sweeps >= state.warmup_goal:  # a failing rule may be why
            state.review = Review([], inexact=self.sampler.review(self.chains, False).inexact)
        for chain in self.chains:
            chain.close_window(last)
        if last:
            self.sampler.confer(self.chains)
            self._start_sampling()
        else:
            state.sightings += sightings(stretch.draws, stretch.densities)
            self._open_window()

    def _start_sampling(self) -> None:
        state, settings, layout = self.state, self.settings, self.sampler.layout
        if settings.draws is not None:
            # Pause early in a long run, when a request to retune wastes little.
            goal = min(self.least_kept, max(LEAST_DRAWS * settings.thin, self.least_kept // 20))
        else:
            # A warm-up that had to be lengthened foretells slow mixing.
            goal = self._affordable(4 * state.window if state.sweeps > state.warmup_goal else 0, 0)
        thin, sampler = settings.thin, self.sampler
        shape = settings.chains, room_for_draws(settings, layout), layout.width
        stretch = Stretch(
            self.stream(shape, thin) if self.stream else Track(self.allocate(shape), thin),
            self._track(_MOST_PROBES * (not sampler.exact), 1, thin * spacing(_PROBE_SWEEPS, thin)),
            self._track(room_for_states(settings, sampler), sampler.state_layout.width, thin),
        )
        if settings.draws is not None:
            stretch.aim(self.least_kept, self.allocate)  # spaces the records for the whole run
        self._enter(Phase.SAMPLING, stretch, goal)

    def _check_draws(self) -> None:
        state, stretch, fixed = self.state, self.state.stretch, self.settings.draws is not None
        may_reopen = self._spare_warmup() > 0
        late = fixed and stretch.done == self.least_kept > LEAST_DRAWS * self.settings.thin
        may_retune = may_reopen and state.retunes < _MOST_RETUNES and not late
        state.review = self.sampler.review(self.chains, may_retune)
        if may_retune and state.review.retune:
            state.retunes += 1
            state.window = 0
            self._warm_up(min(max(self.sampler.least_warmup, _LEAST_WARMUP), self._spare_warmup()))
            return
        if fixed and stretch.done < self.least_kept:
            stretch.aim(self.least_kept, self.allocate)
            return
        settings = self.settings
        draws = stretch.monitored.spaced(stretch.done, ranked_draws(settings.chains, settings.ess))
        with self.interruptible():
            verdict = judge(self.sampler.layout, draws, stretch.densities, settings.ess)
        # Draws that span less than the last window say less than it did about settling.
        if may_reopen and verdict.unsettled and stretch.done >= 2 * state.window:
            state.sightings += sightings(draws, stretch.densities)
            self._warm_up(min(stretch.done // 2, self._spare_warmup()))
            return
        if verdict.problems and not fixed:
            growth = min(_MARGIN * verdict.shortfall, _MOST_GROWTH)
            needed = ceil(growth * stretch.done)
            is_near = settings.max_sweeps is None and needed <= _GRACE * self.least_kept
            goal = needed if is_near else self._affordable(needed, stretch.done)
            if goal >= stretch.done + max(stretch.thin, stretch.done // 50):
                stretch.aim(goal, self.allocate)
                return
            stop = f"the run stopped at its cap, after {state.sweeps:,} sweeps a chain"
            verdict = replace(verdict, problems=(*verdict.problems, stop))
        self._finish(verdict, draws)

    def _finish(self, verdict: Verdict, draws: np.ndarray) -> None:
        """More sweeps cure none of the doubts added here, so they do not prolong a run."""
        state, stretch = self.state, self.state.stretch
        doubts = [*state.review.doubts, *lasting_doubts(draws, stretch.densities)]
        layout = self.sampler.layout
        doubts += stuck(layout, draws, self.sampler.continuous)
        doubts += drifted(layout, draws, self.sampler.continuous)
        if not verdict.problems:  # otherwise the draws may merely be too few to have come near
            doubts += lost_modes(layout, draws, stretch.densities, state.sightings)
        doubts += [
            f"no proposal for {report.nodes} was accepted"
            for report in state.review.reports
            if report.acceptance == 0
        ]
        state.verdict = replace(verdict, problems=(*verdict.problems, *doubts))
        state.phase = Phase.DONE

    def _track(self, room: int, width: int, every: int) -> Track:
        return Track(allocate((len(self.chains), room, width)), every)

    def _enter(self, phase: Phase, stretch: Stretch, goal: int) -> None:
        stretch.aim(goal, self.allocate)
        state = self.state
        state.warmup, state.stretch, state.phase = state.sweeps, stretch, phase
        state.work_before = self._work()

    def _work(self) -> float:
        return sum(chain.work() for chain in self.chains)

    def _sweeps_within(self, share: float) -> int:
        """The sweeps a chain that remain before this share of the cap is spent."""
        state = self.state
        if self.settings.max_sweeps is not None:
            return int(share * self.settings.max_sweeps) - state.sweeps
        work, floor = self._work(), _LEAST_SWEEP_WORK * len(self.chains)
        cost = max((work - state.work_before) / max(1, state.stretch.done), floor)
        return int((share * MOST_WORK - max(work, floor * state.sweeps)) / cost)

    def _affordable(self, goal: int, done: int) -> int:
        """A goal for the kept sweeps, of which `done` are done, brought within the cap."""
        most = done + self._sweeps_within(1)
        if self.settings.max_sweeps is None:
            most = max(most, self.least_kept)
        return min(max(goal, self.least_kept), most)

    def _warmup_ceiling(self) -> float:
        """The most warm-up that leaves room for the draws under an explicit cap."""
        settings = self.settings
        if settings.max_sweeps is None:
            return float("inf")
        left = settings.max_sweeps - self.least_kept
        if settings.draws is not None:
            return left
        return min(max(left, settings.max_sweeps // 2), settings.max_sweeps - settings.thin)

    def _spare_warmup(self) -> int:
        """How many more sweeps of warm-up the run may choose to spend."""
        if not self.automatic_warmup:
            return 0
        most = self._warmup_ceiling()
        if self.settings.draws is not None:  # a short run is not made to wait for minutes
            most = min(most, max(50_000, 10 * self.least_kept))
        return int(min(most - self.state.sweeps, self._sweeps_within(_WARMUP_SHARE)))
