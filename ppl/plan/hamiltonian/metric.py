"""Metrics: changes of variables q = A z under which the density is near the standard normal.

They are fitted to draws x and gradients g together. The covariance S = A A' that solves
S cov(g) S = cov(x) minimises the Fisher divergence, the mean of |z + gradient in z|^2. For a normal
density it is exact from any draws that span the space, in equilibrium or not.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LOW_RANK_DRAWS, _LOW_RANK_PASSES = 64, 3
_LEAST_LOG_STRETCH = 0.25  # a direction that is stretched by less is not worth its cost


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

    def gradients(self, slopes: np.ndarray) -> np.ndarray:
        """Whitened gradients as gradients in q."""
        return np.linalg.solve(self.factor.T, slopes.T).T

    def variances(self) -> np.ndarray:
        return np.square(self.factor).sum(axis=1)

    def stretched(self, factors: np.ndarray) -> DenseMetric:
        return DenseMetric(factors[:, None] * self.factor)

    def refit(
        self, draws: np.ndarray, slopes: np.ndarray, most_rank: int
    ) -> tuple[DenseMetric, np.ndarray]:
        """The next metric, from centred draws and whitened gradients; and those in its terms."""
        factor, z = self.factor, self.whiten(draws)
        count, size = z.shape
        # The old metric counts for more where draws are few or noisy. Plenty of draws overrule it.
        for _ in range(3 if count > 3 * size else 1):
            stretch = _diagonal_stretch(z, slopes)
            z, slopes = z / stretch, slopes * stretch
            mismatch = np.square(z + slopes).sum() / (np.square(z).sum() + np.square(slopes).sum())
            prior = 0.1 + size * mismatch * min(1.0, size / count)
            stretches, axes = _principal_stretches(z, slopes, prior)
            change = (axes * stretches) @ axes.T
            factor, slopes = (factor * stretch) @ change, slopes @ change
            if np.abs(np.log(stretches)).max() < 1.0:
                break
            z = z @ (axes / stretches) @ axes.T
        return DenseMetric(factor), slopes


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

    def gradients(self, slopes: np.ndarray) -> np.ndarray:
        return self._stretch(slopes, -1) / self.scale

    def variances(self) -> np.ndarray:
        return self.scale**2 * (1.0 + (self.stretches**2 - 1.0) @ self.directions**2)

    def stretched(self, factors: np.ndarray) -> LowRankMetric:
        return LowRankMetric(factors * self.scale, self.directions, self.stretches)

    def refit(
        self, draws: np.ndarray, slopes: np.ndarray, most_rank: int
    ) -> tuple[LowRankMetric, np.ndarray]:
        gradients = self.gradients(slopes)
        metric = LowRankMetric.diagonal(
            _diagonal_stretch(draws / self.scale, gradients * self.scale) * self.scale
        )
        for attempt in range(_LOW_RANK_PASSES if most_rank else 0):
            scale = metric.scale
            if attempt:  # the directions just found no longer inflate the scales
                scale = scale * _diagonal_stretch(metric.whiten(draws), metric._pull(gradients))
            metric = LowRankMetric(
                scale, *_outlying_directions(draws / scale, gradients * scale, most_rank)
            )
            if not len(metric.stretches):
                break
        return metric, metric._pull(gradients)

    def _pull(self, gradients: np.ndarray) -> np.ndarray:
        return self._stretch(gradients * self.scale, 1)

    def _stretch(self, rows: np.ndarray, power: int) -> np.ndarray:
        if not len(self.stretches):
            return rows
        return rows + (rows @ self.directions.T * (self.stretches**power - 1.0)) @ self.directions


Metric = DenseMetric | LowRankMetric


def _diagonal_stretch(z: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(var z / var g)^(1/4). Where the density is flat or linear, it is the sd of z."""
    spread = np.square(z).mean(axis=0)
    steepness = np.square(slopes).mean(axis=0)
    flat = steepness < 0.1 * np.minimum(spread, 1.0 / spread)
    return np.sqrt(np.where(flat, spread, np.sqrt(spread / steepness)))


def _outlying_directions(
    z: np.ndarray, slopes: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal directions along which the density is far from standard, and their stretches.

    For a normal density, z + gradient lies in their span. Some of the draws find them, and the
    others measure them, so that noise is not taken for structure.
    """
    finding = np.arange(len(z)) % max(2, len(z) // _LOW_RANK_DRAWS) == 0
    residuals = z[finding] + slopes[finding]
    squares, mixtures = np.linalg.eigh(residuals @ residuals.T)
    count = min(most, int((squares > 1e-6 * squares[-1] + 1.0).sum()))
    if not count:
        return np.empty((0, z.shape[1])), np.empty(0)
    basis = (mixtures[:, -count:] / np.sqrt(squares[-count:])).T @ residuals
    z, slopes = z @ basis.T, slopes @ basis.T
    _, axes = _principal_stretches(z[finding], slopes[finding], 1.0)
    stretches = _diagonal_stretch(z[~finding] @ axes, slopes[~finding] @ axes)
    kept = np.abs(np.log(stretches)) > _LEAST_LOG_STRETCH + 1.0 / np.sqrt(len(z))
    return axes[:, kept].T @ basis, stretches[kept]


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
