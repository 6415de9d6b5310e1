"""The mode and the highest-density interval of each row of sorted draws."""

from __future__ import annotations

import numpy as np

_BINS = 128
_QUANTILES = 1_000  # evenly spaced sorted draws, which show the shape as well as all do
_BULK = 0.8  # the mode is sought around the shortest interval that holds this share


def shortest_interval(ordered: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The highest-density interval, if the distribution has one peak."""
    rows, count = np.arange(len(ordered)), ordered.shape[1]
    span = min(int(level * count), count - 1)
    with np.errstate(invalid="ignore", over="ignore"):
        widths = ordered[:, span:] - ordered[:, : count - span]
    first = np.where(np.isnan(widths), np.inf, widths).argmin(1)
    return ordered[rows, first], ordered[rows, first + span]


def mode(ordered: np.ndarray) -> np.ndarray:
    """The commonest value of whole numbers; otherwise the peak of a kernel density estimate."""
    low, high = shortest_interval(ordered, _BULK)
    with np.errstate(invalid="ignore", over="ignore"):
        whole = (ordered == np.floor(ordered)).all(1)
        smooth = ~whole & (low < high) & np.isfinite(high - low)
    modes = np.where(low == high, low, np.nan)
    modes[smooth] = _peak(ordered[smooth], low[smooth], high[smooth])
    for row in np.flatnonzero(whole):
        values, counts = np.unique(ordered[row], return_counts=True)
        modes[row] = values[counts.argmax()]
    return modes


def _peak(ordered: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    rows, count = ordered.shape
    stride = max(1, count // _QUANTILES)
    margin = (high - low) / 4
    start, stop = np.maximum(low - margin, ordered[:, 0]), np.minimum(high + margin, ordered[:, -1])
    step = (stop - start) / _BINS
    with np.errstate(all="ignore"):  # bins 0 and _BINS + 1 take what lies outside
        bins = np.nan_to_num(
            (ordered[:, stride // 2 :: stride] - start[:, None]) / step[:, None] + 1
        ).clip(0, _BINS + 1)
    bins = bins.astype(np.int64) + (_BINS + 2) * np.arange(rows)[:, None]
    counts = np.bincount(bins.ravel(), minlength=rows * (_BINS + 2)).reshape(rows, _BINS + 2)
    # For a mode the best bandwidth shrinks as n^(-1/7). Each bin's weights add up to one, so
    # that a density which peaks at the end of its support is not pulled inwards.
    distance = np.subtract.outer(np.arange(_BINS), np.arange(_BINS)) / (30 * count ** (-1 / 7))
    weights = np.exp(-0.5 * distance**2)
    return start + step * ((counts[:, 1:-1] @ (weights / weights.sum(0))).argmax(1) + 0.5)
