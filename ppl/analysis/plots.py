"""Matplotlib figures of draws. They need no display, and leave pyplot's state alone."""

from __future__ import annotations

import io
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl.errors import OptionError
from ppl.results.cells import cell_name, column_names, monitor_columns
from ppl.results.diagnostics import blocks, quantile, spacing, standard_error
from ppl.results.draws import Draws
from ppl.results.layout import Layout, Monitor
from ppl.results.tables import printable

MOST_SCALARS = 12
_WIDTH = 10.0  # inches
_MOST_POINTS = 1_000  # a chain
_MOST_CHAINS = 8
_MOST_NAMED = 40  # cells of an interval plot
_MOST_SERIES = 6
_RANK_BINS, _LAGS, _REPLICATES = 20, 40, 30
_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
_INK, _DATA = "#2a6f97", "#c1440e"


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show this, and the report holds it."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def _panels(
    count: int, across: int, height: float, left: float = 0.07
) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Picture(figsize=(_WIDTH, total := height * down + 0.3))
    margins = {"left": left, "right": 0.98, "top": 1 - 0.35 / total, "bottom": 0.5 / total}
    grid = figure.add_gridspec(down, across, hspace=0.65 / (height - 0.6), wspace=0.25, **margins)
    panels = [figure.add_subplot(grid[k]) for k in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=5)
    return figure, panels


def _title(axes: Axes, name: str, remark: str = "") -> None:
    axes.set_title(printable(name) + remark, loc="left", fontsize=10, parse_math=False)


def _finite(values: np.ndarray) -> np.ndarray:
    """NaN in place of what no axis can span."""
    return np.where(np.abs(values) < 1e150, values, np.nan)


def _require_draws(draws: Draws) -> None:
    if not (draws.draws and draws.layout.width):
        raise OptionError("there are no draws of anything that varies, so there is nothing to plot")


def telling(draws: Draws) -> Draws:
    """At most MOST_SCALARS columns: those that mix worst, and the scalar variables."""
    width = draws.layout.width
    if width <= MOST_SCALARS:
        return draws
    errors, rows = np.empty(width), draws.matrix[:, :: spacing(draws.draws, _MOST_POINTS)]
    with np.errstate(all="ignore"):
        for place, block in blocks(rows, np.arange(width)):
            errors[place] = standard_error(block) / block.std((1, 2))
    worst = np.argsort(-np.nan_to_num(errors), kind="stable").tolist()
    pairs = list(monitor_columns(draws.layout))
    scalars = [own.start for monitor, own in pairs if not monitor.shape and len(monitor.cells)]
    chosen = np.zeros(width, bool)
    chosen[[*dict.fromkeys([*worst[:4], *scalars, *worst])][:MOST_SCALARS]] = True
    monitors = (m.over(m.cells[chosen[own]]) for m, own in pairs if chosen[own].any())
    return draws.part(Layout(tuple(monitors)))


def _trace(axes: Axes, chains: np.ndarray) -> None:
    stride = spacing(chains.shape[1], _MOST_POINTS)
    axes.plot(np.arange(chains.shape[1])[::stride] + 1, chains[:, ::stride].T, lw=0.4, alpha=0.7)


def _rank(axes: Axes, chains: np.ndarray) -> None:
    ties = np.random.default_rng(0).random(chains.size)  # so that equal draws favour no chain
    bins = np.lexsort((ties, chains.ravel())).argsort() * _RANK_BINS // chains.size
    for own in bins.reshape(chains.shape):
        counts = np.bincount(own, minlength=_RANK_BINS)
        axes.stairs(
            counts * _RANK_BINS / len(own), np.linspace(0, 1, _RANK_BINS + 1), baseline=None
        )
    axes.axhline(1, color="black", lw=0.6, ls="--")
    axes.set_ylim(0, max(2, axes.get_ylim()[1]))


def _density(axes: Axes, chains: np.ndarray) -> None:
    pooled = chains[~np.isnan(chains)]
    if not pooled.size:
        return
    low, high = np.quantile(pooled, [0.002, 0.998])
    if (pooled == np.round(pooled)).all() and high - low < 60 and abs(high) < 1e15:
        edges = np.arange(np.floor(low), np.ceil(high) + 2) - 0.5
        for own in chains:
            axes.stairs(np.histogram(own, edges)[0] / len(own), edges)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    elif high - low > 1e-12 * abs(high):
        edges, window = np.linspace(low, high, 129), np.exp(-0.5 * (np.arange(-15, 16) / 4) ** 2)
        weight = np.convolve(np.ones(128), window, "same") * (edges[1] - edges[0])
        for own in chains:
            heights = np.convolve(np.histogram(own, edges)[0], window, "same") / weight / len(own)
            axes.plot((edges[1:] + edges[:-1]) / 2, heights, lw=1)
    else:
        axes.axvline(low)
    axes.set_ylim(bottom=0)


def _autocorrelation(axes: Axes, chains: np.ndarray) -> None:
    count = chains.shape[1]
    with np.errstate(all="ignore"):
        spectrum = np.fft.rfft(chains - chains.mean(1, keepdims=True), 2 * count)
        covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, : min(count, _LAGS + 1)]
        axes.plot((covariance / covariance[:, :1]).T, lw=1)
    axes.axhline(0, color="black", lw=0.6)
    axes.set_ylim(min(-0.2, axes.get_ylim()[0]), 1.05)


_KINDS: dict[str, Callable[[Axes, np.ndarray], None]] = {
    "trace": _trace,
    "rank": _rank,
    "density": _density,
    "autocorrelation": _autocorrelation,
}


def figure(kind: str, draws: Draws) -> Figure:
    """A panel for each scalar, with a colour for each chain."""
    _require_draws(draws)
    draws = telling(draws)
    picture, panels = _panels(draws.layout.width, 3, 1.8)
    for column, (axes, name) in enumerate(zip(panels, column_names(draws.layout), strict=True)):
        _KINDS[kind](axes, _finite(draws.matrix[:_MOST_CHAINS, :, column]))
        _title(axes, name)
    return picture


def _quantiles(draws: Draws) -> tuple[Monitor, np.ndarray]:
    """The first variable, and the points of its recorded cells."""
    _require_draws(draws)
    monitor, columns = draws.find(next(iter(draws)))
    rows = draws.matrix[:, :: spacing(draws.chains * draws.draws, 2 * _MOST_POINTS)]
    return monitor, _points(rows, np.arange(columns.start, columns.stop))[0]


def _points(matrix: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 2.5%, 25%, 50%, 75% and 97.5% points of each column, and its mean."""
    points, means = np.empty((len(_LEVELS), len(columns))), np.empty(len(columns))
    for place, block in blocks(matrix, columns):
        ordered = np.sort(_finite(block).reshape(len(block), -1))
        means[place] = ordered.mean(1)
        points[:, place] = [quantile(ordered, level) for level in _LEVELS]
    return np.where(np.isnan(means), np.nan, points), means


def _ribbon(axes: Axes, places: np.ndarray, points: np.ndarray) -> None:
    for outer, alpha in ((0, 0.2), (1, 0.4)):
        axes.fill_between(places, points[outer], points[4 - outer], color=_INK, alpha=alpha, lw=0)
    axes.plot(places, points[2], color=_INK, lw=1)


def intervals(draws: Draws) -> Figure:
    monitor, points = _quantiles(draws)
    count = len(monitor.cells)
    if count > _MOST_NAMED:
        picture, (axes,) = _panels(1, 1, 2.6)
        _ribbon(axes, np.arange(count) + 1, points[:, np.argsort(points[2])])
        axes.set_xlabel(f"the {count:,} cells, in order of their medians", fontsize=8)
    else:
        names = [printable(cell_name(monitor, cell)) for cell in monitor.cells]
        margin = 0.03 + 0.0075 * max(map(len, names))
        picture, (axes,) = _panels(1, 1, 0.8 + 0.16 * count, margin)
        places = -np.arange(count)
        axes.hlines(places, points[0], points[4], color=_INK, lw=1)
        axes.hlines(places, points[1], points[3], color=_INK, lw=3)
        axes.plot(points[2], places, "o", color="white", mec=_INK, ms=4)
        axes.set_yticks(places, names, parse_math=False)
        axes.set_ylim(-count + 0.3, 0.7)
    _title(axes, monitor.name)
    return picture


def band(draws: Draws) -> Figure:
    """Along the variable's longest axis, with a panel for each of its first few series."""
    monitor, points = _quantiles(draws)
    shape = monitor.shape or (1,)
    whole = np.full((5, int(np.prod(shape))), np.nan)
    whole[:, monitor.cells], whole[:, monitor.fixed_cells] = points, monitor.fixed_values
    along = int(np.argmax(shape))
    series = np.moveaxis(np.arange(whole.shape[1]).reshape(shape), along, -1).reshape(
        -1, shape[along]
    )
    series = series[~np.isnan(whole[2, series]).all(1)][:_MOST_SERIES]
    picture, panels = _panels(max(1, len(series)), 2, 2.4)
    for axes, cells in zip(panels, series, strict=False):
        _ribbon(axes, np.arange(len(cells)) + 1, whole[:, cells])
        _title(
            axes, cell_name(monitor, cells[0]), f" to {printable(cell_name(monitor, cells[-1]))}"
        )
    return picture


def check(replicates: Draws, name: str, data: np.ndarray) -> Figure:
    """The distribution of the data among those of replicates, and each value in its interval."""
    monitor, columns = replicates.find(name)
    observed = data.ravel()[monitor.cells] if data.size > monitor.cells.max(initial=0) else data[:0]
    present = np.flatnonzero(np.isfinite(observed))
    if not present.size:
        raise OptionError(f"no observation of {name} can be replicated")
    observed, matrix, own = observed[present], replicates.matrix, columns.start + present
    count = replicates.chains * replicates.draws
    chains, draws = np.divmod(np.arange(0, count, spacing(count, _REPLICATES)), replicates.draws)
    picture, (left, right) = _panels(2, 2, 3.0)
    shown = slice(None, None, spacing(len(present), _MOST_POINTS))
    shares = np.r_[0, (np.arange(len(present))[shown] + 1) / len(present)]
    for values in (*_finite(matrix[chains, draws][:, own]), observed):
        style = (_DATA, 1.5, 1) if values is observed else (_INK, 0.7, 0.3)
        ordered = np.sort(values)[shown]
        left.step(np.r_[ordered[0], ordered], shares, where="post")[0].set(
            **dict(zip(("color", "lw", "alpha"), style, strict=True))
        )
    _title(left, name, ": the data (red) and replicates, cumulative")
    points, means = _points(matrix, own)
    order = np.argsort(means)[shown]
    _ribbon(right, np.arange(len(order)) + 1, points[:, order])
    right.plot(np.arange(len(order)) + 1, observed[order], ".", color=_DATA, ms=3)
    right.set_xlabel("observations, in order of their predicted means", fontsize=8)
    inside = np.mean((points[0] <= observed) & (observed <= points[4]))
    _title(right, f"{inside:.0%} lie in their 95% intervals")
    return picture
