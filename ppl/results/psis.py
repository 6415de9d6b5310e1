"""Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

from __future__ import annotations

import math

import numpy as np

_FEWEST_IN_TAIL = 5


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    top = np.nan_to_num(values.max(-1, keepdims=True), posinf=0, neginf=0)
    return np.log(np.exp(values - top).sum(-1)) + top[..., 0]


def leave_one_out(log_likelihood: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """For each row of draws: the log predictive density when it is left out, and Pareto's k.

    The largest ratios 1 / likelihood give way to the quantiles of a distribution fitted to them.
    """
    ordered = np.sort(log_likelihood)[:, ::-1]
    count = ordered.shape[1]
    weights = ordered[:, -1:] - ordered  # logarithms, ascending to 0
    size = math.ceil(min(count / 5, 3 * math.sqrt(count / efficiency)))
    shapes = np.where(weights[:, 0] > -1e-12, 0, np.inf)  # equal weights need no smoothing
    if size >= _FEWEST_IN_TAIL:
        cutoff = np.maximum(weights[:, -size - 1], np.log(np.finfo(float).tiny))
        sizes = (weights[:, -size:] > cutoff[:, None]).sum(1)  # ties shorten a tail
        for length in np.unique(sizes[sizes >= _FEWEST_IN_TAIL]).tolist():
            rows = np.flatnonzero((sizes == length) & (shapes > 0))
            base = np.exp(cutoff[rows, None])
            shape, scale = _fit_pareto(np.exp(weights[rows, -length:]) - base)
            survival = np.log1p(-(np.arange(length) + 0.5) / length)
            smooth = np.log(base + scale * np.expm1(-shape * survival) / shape)
            fitted = np.isfinite(smooth).all(1)
            weights[rows[fitted], -length:] = np.minimum(smooth[fitted], 0)
            shapes[rows[fitted]] = shape[fitted, 0]
    return log_sum_exp(weights + ordered) - log_sum_exp(weights), shapes


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's (2009) estimate for each sorted row, with k shrunk towards 1/2."""
    count = excess.shape[1]
    points = 30 + int(math.sqrt(count))
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * np.exp(profile - log_sum_exp(profile)[:, None])).sum(1, keepdims=True)
    shape = np.log1p(-theta * excess).mean(1, keepdims=True)
    return (count * shape + 5) / (count + 10), -shape / theta
