"""When warm-up ends or reopens, and when a run stops.

Every decision rests on draws and on counted work, never on the clock or the number of cores.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil

from ppl.results.cells import MOST_NUMBERS
from ppl.results.diagnostics import spacing
from ppl.results.layout import Layout
from ppl.results.verdict import Verdict, have_settled, judge, lasting_doubts
from ppl.run.sampler import Chain, Sampler
from ppl.run.settings import Settings
from ppl.run.state import Phase, RunState, Stretch, allocate

LEAST_DRAWS = 1_000
MOST_WORK = 180e9  # over all chains: about three minutes of CPU
_WARMUP_SHARE = 1 / 3  # of the cap, past which warm-up is neither lengthened nor reopened
_LEAST_WARMUP = 150
_FIRST_WINDOWS = (15, 25)
_WINDOW_DRAWS = 128  # recorded from a window that may be the last
_WINDOW_PROBES = 40  # and the fewest log densities
_PROBE_SWEEPS = 8  # a log density costs about a sweep, so this bounds its share of the work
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


class Policy:
    """Gives a run its next stretch of sweeps each time that one is finished."""

    def __init__(self, sampler: Sampler, chains: list[Chain], state: RunState) -> None:
        self.sampler, self.chains, self.state = sampler, chains, state
        self.settings = state.settings
        self.automatic_warmup = self.settings.warmup is None and not sampler.exact
        self.least_kept = (self.settings.draws or LEAST_DRAWS) * self.settings.thin

    def begin(self) -> None:
        if self.sampler.exact:
            self._start_sampling()
        elif self.settings.warmup is not None:
            self._warm_up(self.settings.warmup)
        else:
            sweeps = max(self.sampler.least_warmup, _LEAST_WARMUP, self.least_kept // 100)
            self._warm_up(int(min(sweeps, self._warmup_ceiling())))

    def proceed(self) -> None:
        if self.state.phase is Phase.WARMUP:
            self._close_window()
        else:
            self._check_draws()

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
        store = allocate(chains, recorded * _WINDOW_DRAWS, width)
        probe = judged * thin * max(1, window // thin // _WINDOW_PROBES)
        self._enter(Phase.WARMUP, Stretch(store, thin, probe), window)
        state.window = window
        for chain in self.chains:
            chain.open_window(window)

    def _close_window(self) -> None:
        state, stretch = self.state, self.state.stretch
        last = state.sweeps >= state.warmup_goal and (
            self._spare_warmup() <= state.window or have_settled(stretch.draws, stretch.densities)
        )
        for chain in self.chains:
            chain.close_window(last)
        if last:
            self._start_sampling()
        else:
            self._open_window()

    def _start_sampling(self) -> None:
        state, settings, layout = self.state, self.settings, self.sampler.layout
        if settings.draws is not None:
            # Pause early in a long run, when a request to retune wastes little.
            goal = min(self.least_kept, max(LEAST_DRAWS * settings.thin, self.least_kept // 20))
        else:
            # A warm-up that had to be lengthened foretells slow mixing.
            goal = self._affordable(4 * state.window if state.sweeps > state.warmup_goal else 0, 0)
        store = allocate(settings.chains, room_for_draws(settings, layout), layout.width)
        probe = settings.thin * spacing(_PROBE_SWEEPS, settings.thin)
        stretch = Stretch(store, settings.thin, 0 if self.sampler.exact else probe)
        if settings.draws is not None:
            stretch.aim(self.least_kept)  # spaces the log densities for the whole run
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
            stretch.aim(self.least_kept)
            return
        verdict = judge(self.sampler.layout, stretch.draws, stretch.densities, self.settings.ess)
        # Draws that span less than the last window say less than it did about settling.
        if may_reopen and verdict.unsettled and stretch.done >= 2 * state.window:
            self._warm_up(min(stretch.done // 2, self._spare_warmup()))
            return
        if verdict.problems and not fixed:
            growth = min(_MARGIN * verdict.shortfall, _MOST_GROWTH)
            goal = self._affordable(ceil(growth * stretch.done), stretch.done)
            if goal >= stretch.done + max(stretch.thin, stretch.done // 50):
                stretch.aim(goal)
                return
            stop = f"the run stopped at its cap, after {state.sweeps:,} sweeps a chain"
            verdict = replace(verdict, problems=(*verdict.problems, stop))
        self._finish(verdict)

    def _finish(self, verdict: Verdict) -> None:
        """More sweeps cure none of the doubts added here, so they do not prolong a run."""
        state, stretch = self.state, self.state.stretch
        doubts = [*state.review.doubts, *lasting_doubts(stretch.draws, stretch.densities)]
        doubts += [
            f"no proposal for {report.nodes} was accepted"
            for report in state.review.reports
            if report.acceptance == 0
        ]
        state.verdict = replace(verdict, problems=(*verdict.problems, *doubts))
        state.phase = Phase.DONE

    def _enter(self, phase: Phase, stretch: Stretch, goal: int) -> None:
        stretch.aim(goal)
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
