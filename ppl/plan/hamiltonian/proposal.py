"""Fitting the skewed t of `ppl.kernels.independence` to a density, from its own weighted draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl.jit import LANES, Routine
from ppl.kernels.independence import DENSITY, POINT, WEIGHT, independence, survey
from ppl.kernels.normals import room_for_normals
from ppl.kernels.warp import BEND
from ppl.plan.hamiltonian.density import Density

_FITTING_WORK, _MOST_ROUNDS = 2e7, 8
_MOST_SKEW, _MOST_STANDARD_SKEW = 0.85, 0.6
_SKEW_CURVATURE = 0.223  # the coefficient of z^2 - 1 in the warp of z, for each unit of skew
_LEAST_SKEW_VARIANCE = 0.03
_LEAST_FREEDOM = 3.0


@dataclass(frozen=True, eq=False)
class Proposal:
    freedom: float
    centre: np.ndarray
    spread: np.ndarray
    skew: np.ndarray
    shift: np.ndarray
    factor: np.ndarray

    @classmethod
    def near_normal(cls, centre: np.ndarray, factor: np.ndarray) -> Proposal:
        spread, zeros = np.linalg.norm(factor, axis=1), np.zeros(len(centre))
        freedom = 0.5 * _most_freedom(len(centre))
        return cls(freedom, centre, spread, zeros, zeros, factor / spread[:, None])

    def improved(self, trials: Trials) -> Proposal:
        """One step of Fisher scoring on the importance-weighted likelihood.

        The step regresses weight - 1 on the scores, so its noise vanishes as the fit becomes exact.
        The scores of correlations are too many for that, but are nearly orthogonal to the rest.
        """
        y, z, freedom = trials.y, trials.z, self.freedom
        count, size = z.shape
        squares = np.square(z).sum(axis=1, keepdims=True)
        pull = z * (freedom + size) / (freedom + squares)
        is_long = self.skew * y > 0
        root = np.where(is_long, BEND, np.sqrt(y * y + BEND * BEND))  # h'(y) is y / root
        slope = 1.0 + self.skew * y / root
        drift = np.where(is_long, 0.5 / BEND * y * y, root - BEND) / slope
        skewing = pull @ np.linalg.inv(self.factor) * drift
        skewing -= (y / root - self.skew * BEND**2 / root**3 * drift) / slope
        fattening = freedom * np.log1p(squares / freedom) - (pull * z).sum(axis=1, keepdims=True)
        scores = np.hstack([pull, pull * z, skewing, 0.5 * fattening])
        scores -= scores.mean(axis=0)
        excess = np.minimum(trials.weights, np.sqrt(count))
        excess = excess / excess.mean() - 1.0
        information = scores.T @ scores
        information += np.diag(1e-3 * information.diagonal() + 1e-9)
        step = np.linalg.solve(information, excess @ scores)
        residual = excess - scores @ step
        strain = 0.5 * (pull.T * residual) @ z / count
        np.fill_diagonal(strain, 0.0)
        noise = 0.25 * size * (size - 1) * residual.var() / count
        strain *= max(0.0, 1.0 - noise / (np.square(strain).sum() + 1e-300))  # James and Stein
        shift, log_scale, skew, fatten = np.split(step, [size, 2 * size, 3 * size])
        rates, axes = np.linalg.eigh(strain + np.diag(log_scale))
        damping = 1.0 / max(1.0, 2 * abs(rates).max(), abs(shift).max(), 3 * abs(skew).max())
        freedom /= np.clip(1.0 + damping * fatten[0], 0.3, 3.0)
        # Heavy tails are insurance, and cost little where the fit is rough anyway.
        insured = _LEAST_FREEDOM + (1.0 + 0.6 * size) / max(1.0 - trials.acceptance, 0.01)
        return Proposal(
            min(max(freedom, _LEAST_FREEDOM), insured, _most_freedom(size)),
            self.centre,
            self.spread,
            np.clip(self.skew + damping * skew, -_MOST_SKEW, _MOST_SKEW),
            self.shift + damping * self.factor @ shift,
            self.factor @ (axes * np.exp(damping * rates)) @ axes.T,
        )


def _most_freedom(size: int) -> float:
    return 20.0 + 10.0 * size


def fitted_skews(moments: np.ndarray, count: float) -> np.ndarray:
    """From the sums of `add_skew_moments`; all 0 unless they would make the weights more even.

    If r is about g (u^2 - 1), then u is about z + g (z^2 - 1) / 3, and the log weight of a normal
    proposal gains the variance 2 g^2 / 3.
    """
    r, s, rs, ss = moments.reshape(4, -1) / count
    g = (rs - r * s) / (ss - s * s)
    if not _LEAST_SKEW_VARIANCE < 2 / 3 * np.square(g).sum() < np.inf:
        return np.zeros(len(g))
    return np.clip(g / (3 * _SKEW_CURVATURE), -_MOST_STANDARD_SKEW, _MOST_STANDARD_SKEW)


class Trials:
    """Proposals with their weights, whose mean is 1, and draws of the chain weighed likewise."""

    def __init__(self, rows: np.ndarray, count: int) -> None:
        _, y, z = np.split(rows[:, POINT:], 3, axis=1)
        self.y, self.z, self._visited_y = y[:count], z[:count], y[count:]
        weights = np.exp(np.minimum(rows[:, WEIGHT] - rows[:count, WEIGHT].max(), 50.0))
        #: A log weight above any that was seen, and far above the proposals' mean.
        self.rare = rows[:count, WEIGHT].max() + np.log(
            max(3.0, 20.0 * weights[:count].mean(), weights.max())
        )
        weights /= weights[:count].mean()
        self.weights, self._visited_weights = weights[:count], weights[count:]
        self._sorted = np.sort(self.weights)
        self._below = np.concatenate([[0.0], self._sorted.cumsum()])
        self._leaving = self._acceptance_at(self.weights)
        self.acceptance = float(np.mean(self.weights * self._leaving))

    def _acceptance_at(self, weights: np.ndarray) -> np.ndarray:
        """The mean of min(1, w' / w) over proposals w'."""
        lighter, count = np.searchsorted(self._sorted, weights), len(self._sorted)
        return (self._below[lighter] / np.maximum(weights, 1e-300) + count - lighter) / count

    def autocorrelation_time(self, proposals: int, longest_stay: float) -> float:
        """That of the worst coordinate, with this many proposals between draws.

        A draw that is left with probability a counts 2 / a - 1 times. The chain's own draws
        testify about regions that the proposal misses.
        """
        times = []
        for y, weights, leaving in (
            (self.y, self.weights, self._leaving),
            (self._visited_y, 1.0, self._acceptance_at(self._visited_weights)),
        ):
            repeats = 2.0 / np.maximum(1.0 - (1.0 - leaving) ** proposals, 1.0 / longest_stay) - 1.0
            influence = np.square(y - y.mean(axis=0)).T * weights
            times.append((influence @ repeats / influence.sum(axis=1)).max())
        return float(np.max(times))


class Proposer:
    """The routine of independence Metropolis, and where in v it reads its proposal."""

    def __init__(
        self, density: Density, state: int, current: int, skews: int, allocate: Callable[[int], int]
    ) -> None:
        batch, size = density.batch, density.size - density.standardised
        assert batch is not None
        self.parameters, self.inverse = allocate(1 + 4 * size + size**2), allocate(size**2)
        trials = allocate(LANES + room_for_normals(LANES * (POINT + 2 * size + density.size)))
        record = (
            *(density.chart, size, state, current, trials + -trials % LANES),
            *(self.parameters, self.inverse, skews, batch.schedule, batch.base, batch.inputs),
            *(batch.output_slots, batch.outputs, len(batch.outputs)),
        )
        self.routine, self._surveyor = Routine(independence, *record), Routine(survey, *record)
        drawing = 40 + 4 * density.size + 5 * (size + density.bounded.sum()) + 0.1 * size**2
        self.work = batch.work + drawing + len(batch.outputs)  # of one proposal

    def fit(
        self,
        v: np.ndarray,
        rng: np.random.Generator,
        start: Proposal,
        draws: np.ndarray,
    ) -> Trials:
        """Leave in v the best proposal found, and return its trials.

        The rows of `draws` are [log density, q] from the chain.
        """
        size = len(start.centre)
        most = int(
            _FITTING_WORK / (self.work + 300.0 + 100.0 * size + size**2)
        )  # with NumPy's share
        count = int(np.clip(most // 4, 200 + 15 * size, 1000 + 60 * size))
        best, trials = start, self._survey(v, rng, start, draws, count)
        for _ in range(min(max(most // count, 3), _MOST_ROUNDS)):
            if not 0.05 < trials.acceptance < (0.95 if most > 2 * count else 0.85):
                break
            proposal = best.improved(trials)
            attempt = self._survey(v, rng, proposal, draws, count)
            gain = attempt.acceptance - trials.acceptance
            if gain > -0.03:  # a better likelihood may trade some acceptance for safer tails
                best, trials = proposal, attempt
            if not gain > 0.01 and (trials.acceptance > 0.7 or most < 2 * count):
                break
        self._store(v, best)
        return trials

    def _store(self, v: np.ndarray, p: Proposal) -> None:
        packed = np.hstack([p.freedom, p.centre, p.spread, p.skew, p.shift, p.factor.ravel()])
        v[self.parameters : self.parameters + len(packed)] = packed
        v[self.inverse : self.inverse + p.factor.size] = np.linalg.inv(p.factor).ravel()

    def _survey(
        self, v: np.ndarray, rng: np.random.Generator, p: Proposal, draws: np.ndarray, count: int
    ) -> Trials:
        self._store(v, p)
        count, draws = count - count % LANES, draws[len(draws) % LANES :]
        rows = np.full((count + len(draws), POINT + 3 * len(p.centre)), np.nan)
        rows[count:, DENSITY], rows[count:, POINT : POINT + len(p.centre)] = (
            draws[:, 0],
            draws[:, 1:],
        )
        batches = rows.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1).copy()
        self._surveyor(v, rng, batches.ctypes.data, len(batches))
        return Trials(batches.transpose(0, 2, 1).reshape(rows.shape), count)
