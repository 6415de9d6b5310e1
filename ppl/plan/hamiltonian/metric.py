"""Metrics: changes of variables q = A z under which the density is near the standard normal.

They are fitted to draws x and gradients g together. The covariance S = A A' that solves
S cov(g) S = cov(x) minimises the Fisher divergence, the mean of |z + gradient in z|^2. For a normal
density it is exact from any draws that span the space, in equilibrium or not.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LOW_RANK_DRAWS = 64
_LEAST_LOG_STRETCH = 0.35  # a direction that is stretched by less is not worth its cost


@dataclass(frozen=True, eq=False)
class DenseMetric:
    factor: np.ndarray

    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scale, left and right that the kernels read."""
        return np.zeros(len(self.factor)), self.factor.T, self.factor

    @classmethod
    def from_matrices(cls, scale: np.ndarray, left: np.ndarray, right: np.ndarray) -> DenseMetric:
        return cls(right.copy())

    def whiten(self, draws: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.factor, draws.T).T

    def variances(self) -> np.ndarray:
        return np.square(self.factor).sum(axis=1)

    def refit(
        self, draws: np.ndarray, slopes: np.ndarray, most_rank: int
    ) -> tuple[DenseMetric, np.ndarray]:
        """The next metric, from centred draws and whitened gradients; and those in its terms."""
        z = self.whiten(draws)
        stretch = _diagonal_stretch(z, slopes)
        z, slopes = z / stretch, slopes * stretch
        count, size = z.shape
        prior = 0.1 + size * _mismatch(z, slopes) * min(1.0, size / count)
        stretches, directions = _principal_stretches(z, slopes, prior)
        change = (directions * stretches) @ directions.T
        return DenseMetric((self.factor * stretch) @ change), slopes @ change


@dataclass(frozen=True, eq=False)
class LowRankMetric:
    """A = diag(scale) (I + U' diag(stretches - 1) U), for orthonormal rows U."""

    scale: np.ndarray
    directions: np.ndarray
    stretches: np.ndarray

    @classmethod
    def diagonal(cls, scale: np.ndarray) -> LowRankMetric:
        return cls(scale, np.empty((0, len(scale))), np.empty(0))

    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        left = (self.stretches - 1.0)[:, None] * self.directions * self.scale
        return self.scale, left, self.directions

    @classmethod
    def from_matrices(cls, scale: np.ndarray, left: np.ndarray, right: np.ndarray) -> LowRankMetric:
        return cls(scale.copy(), right.copy(), 1.0 + (left / scale * right).sum(axis=1))

    def whiten(self, draws: np.ndarray) -> np.ndarray:
        return self._stretch(draws / self.scale, -1)

    def variances(self) -> np.ndarray:
        return self.scale**2 * (1.0 + (self.stretches**2 - 1.0) @ self.directions**2)

    def refit(
        self, draws: np.ndarray, slopes: np.ndarray, most_rank: int
    ) -> tuple[LowRankMetric, np.ndarray]:
        z, slopes = draws / self.scale, self._stretch(slopes, -1)
        stretch = _diagonal_stretch(z, slopes)
        z, slopes = z / stretch, slopes * stretch
        if not most_rank:
            return LowRankMetric.diagonal(self.scale * stretch), slopes
        rows = np.linspace(0, len(z) - 1, min(len(z), _LOW_RANK_DRAWS)).astype(int)
        both = np.vstack([z[rows], slopes[rows]])
        # The fit is the identity outside the span of the draws and gradients.
        squares, mixtures = np.linalg.eigh(both @ both.T)
        seen = squares > 1e-12 * squares[-1]
        lengths, mixtures = np.sqrt(squares[seen]), mixtures[:, seen]
        inside = np.split(mixtures * lengths, 2)
        prior = 1.0 + PRIOR * len(stretch) * _mismatch(z, slopes)
        stretches, directions = _principal_stretches(inside[0], inside[1], prior)
        strength = np.abs(np.log(stretches))
        kept = np.argsort(-strength)[: min(most_rank, int((strength > _LEAST_LOG_STRETCH).sum()))]
        directions = ((mixtures / lengths) @ directions[:, kept]).T @ both
        metric = LowRankMetric(self.scale * stretch, directions, stretches[kept])
        return metric, metric._stretch(slopes, 1)

    def _stretch(self, rows: np.ndarray, power: int) -> np.ndarray:
        if not len(self.stretches):
            return rows
        return rows + (rows @ self.directions.T * (self.stretches**power - 1.0)) @ self.directions


Metric = DenseMetric | LowRankMetric
PRIOR = 0.3


def _diagonal_stretch(z: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(var z / var g)^(1/4). Where the density is flat or linear, it is near the sd of z."""
    spread = np.square(z).mean(axis=0)
    steepness = np.square(slopes).mean(axis=0)
    return (spread / np.maximum(steepness, 0.25 / np.maximum(spread, 1.0))) ** 0.25


def _mismatch(z: np.ndarray, slopes: np.ndarray) -> float:
    """0 for the standard normal, and 1 where draws say nothing of gradients."""
    return np.square(z + slopes).sum() / (np.square(z).sum() + np.square(slopes).sum())


def _principal_stretches(
    z: np.ndarray, slopes: np.ndarray, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and vectors of sqrt(S), with `prior` draws of the standard normal added.

    With L L' = cov(g), S = inv(L') sqrt(L' cov(z) L) inv(L).
    """
    identity = np.eye(z.shape[1])
    spread, steepness = z.T @ z, slopes.T @ slopes
    ridge = (prior + 1e-12 * (spread.trace() + steepness.trace())) * identity
    lower = np.linalg.cholesky(steepness + ridge)
    values, vectors = np.linalg.eigh(lower.T @ (spread + ridge) @ lower)
    root = np.linalg.solve(lower.T, vectors) * np.maximum(values, ridge[0, 0] ** 2) ** 0.25
    variances, directions = np.linalg.eigh(root @ root.T)
    return np.sqrt(np.maximum(variances, 1e-12 * variances[-1])), directions
