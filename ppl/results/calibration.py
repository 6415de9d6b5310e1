"""The ranks that a calibration finds, and the test that they are uniform."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ppl.results.cells import listing

FALSE_ALARMS = 0.001  # the chance that a right sampler fails, over all quantities
_BINS, _SHOWN = 10, 30


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    names: tuple[str, ...]
    #: (replicate, quantity): the share of draws below the drawn value, ties split at random.
    ranks: np.ndarray
    seed: int
    unconverged: int = 0  # fits, which are ranked like the others
    refused: int = 0  # sets of simulated data that could not be fitted

    @property
    def _scores(self) -> np.ndarray:
        return np.vectorize(NormalDist().inv_cdf)(self.ranks)

    @property
    def bias(self) -> np.ndarray:
        """How far the posterior lies above the drawn value, in its standard deviations."""
        return -self._scores.mean(0)

    @property
    def spread(self) -> np.ndarray:
        """The posterior's standard deviation, as a multiple of what it should be."""
        return 1 / self._scores.std(0, ddof=1)

    @property
    def p_values(self) -> np.ndarray:
        """For each quantity, of the worse of its bias and its spread."""
        from scipy.special import chdtr, ndtr

        count = len(self.ranks)
        narrow = chdtr(count - 1, (count - 1) / self.spread**2)
        tails = [ndtr(-np.abs(self.bias) * math.sqrt(count)), narrow, 1 - narrow]
        return np.minimum(4 * np.min(tails, axis=0), 1)

    @property
    def failures(self) -> list[str]:
        """The quantities whose ranks are not uniform, worst first."""
        p = self.p_values
        return [self.names[k] for k in np.argsort(p) if p[k] * len(p) < FALSE_ALARMS]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        verdict = "passed" if self.passed else "failed"
        return f"<Calibration on {len(self.ranks):,} data sets: {verdict}>"

    def __str__(self) -> str:
        p, bias, spread = self.p_values, self.bias, self.spread
        shown, width = np.sort(np.argsort(p)[:_SHOWN]), max(map(len, self.names))
        lines = [
            f"{len(self.ranks):,} simulated data sets; seed {self.seed}",
            f"{'':{width}}    bias  spread       p  ranks in each tenth",
        ]
        for k in shown:
            counts = " ".join(f"{n:3}" for n in np.histogram(self.ranks[:, k], _BINS, (0, 1))[0])
            lines.append(
                f"{self.names[k]:{width}}  {bias[k]:6.2f}  {spread[k]:6.2f}  {p[k]:6.4f}  {counts}"
            )
        if len(shown) < len(p):
            lines.append(f"These are the least uniform of {len(p):,} quantities.")
        if self.unconverged:
            lines.append(f"{self.unconverged:,} of the fits did not converge; they are counted.")
        if self.refused:
            lines.append(
                f"{self.refused:,} more data sets were too extreme to fit; is a prior vague?"
            )
        if failures := self.failures:
            lines.append(
                f"NOT CALIBRATED: the ranks of {listing(failures, len(failures))} are not uniform."
            )
        else:
            lines.append("Calibrated: all the ranks are consistent with a uniform distribution.")
        return "\n".join(lines)
