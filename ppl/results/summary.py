"""The table of posterior summaries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ppl.errors import OptionError
from ppl.results.cells import cell_name
from ppl.results.diagnostics import blocks, mixing, quantile, spacing, standard_error
from ppl.results.layout import Monitor
from ppl.results.verdict import rhat_text

SCREEN_ROWS = 30
_LONGEST_NAME = 40
_STATISTICS = ("mean", "sd", "lower", "median", "upper", "mcse", "ess_bulk", "ess_tail", "rhat")
_ROW = np.dtype([(name, float) for name in _STATISTICS])


class Summary(Mapping[str, dict[str, float]]):
    """Statistics of each monitored scalar, as in `summary["beta[2]"]["mean"]`.

    They are computed when asked for, so that a screenful of a large fit is quick.
    """

    def __init__(
        self,
        monitors: Sequence[tuple[Monitor, slice]],
        draws: np.ndarray,
        level: float,
        ranked: int,
    ) -> None:
        if not 0 < level < 1:
            raise OptionError(f"level must be between 0 and 1, not {level}", hint="try 0.95")
        self.level = level
        self._monitors, self._draws, self._ranked = monitors, draws, ranked

    @cached_property
    def statistics(self) -> np.ndarray:
        """A structured array with a record for each row, in the order of iteration."""
        return np.concatenate([np.empty(0, _ROW), *(self._rows(*pair) for pair in self._monitors)])

    @cached_property
    def _positions(self) -> dict[str, int]:
        names = (
            cell_name(monitor, cell) for monitor, _ in self._monitors for cell in _cells(monitor)[0]
        )
        return {name: position for position, name in enumerate(names)}

    def __getitem__(self, name: str) -> dict[str, float]:
        return dict(zip(_STATISTICS, self.statistics[self._positions[name]].item(), strict=True))

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return self.table()

    def table(self, rows: int | None = SCREEN_ROWS) -> str:
        """The table as text, with the longest arrays cut short to fit in about `rows` rows."""
        tail = 50 * (1 - self.level)
        interval = [f"{tail:g}%", "median", f"{100 - tail:g}%"]
        lines = [["", "mean", "sd", *interval, "MCSE", "ESS", "tail", "R-hat"]]
        cells = [_cells(monitor)[0] for monitor, _ in self._monitors]
        share = _fair_share([len(own) for own in cells], rows)
        for (monitor, columns), own in zip(self._monitors, cells, strict=True):
            shown = own if len(own) <= share + 1 else own[:share]
            for cell, row in zip(shown, self._rows(monitor, columns, len(shown)), strict=True):
                lines.append([_printable(cell_name(monitor, cell)), *_figures(row)])
            if len(shown) < len(own):
                lines.append([f"... {len(own) - len(shown):,} more"] + [""] * len(_STATISTICS))
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        text = [
            "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]).rstrip()
            for name, *figures in lines
        ]
        if (stride := spacing(self._draws.shape[1], self._ranked)) > 1:
            text.append(f"ESS and R-hat use one draw in {stride}, so the true ESS may be higher.")
        return "\n".join(text) if len(lines) > 1 else "Nothing is monitored."

    def _rows(self, monitor: Monitor, columns: slice, most: int | None = None) -> np.ndarray:
        sources = _cells(monitor)[1][:most]
        recorded = sources < len(monitor.cells)
        rows = np.full(len(sources), np.nan, _ROW)
        if self._draws.shape[1]:
            rows[recorded] = self._describe(columns.start + sources[recorded])
        fixed = monitor.fixed_values[sources[~recorded] - len(monitor.cells)]
        for name in ("mean", "lower", "median", "upper"):
            rows[name][~recorded] = fixed
        rows["sd"][~recorded] = rows["mcse"][~recorded] = 0
        return rows

    def _describe(self, columns: np.ndarray) -> np.ndarray:
        rows = np.empty(len(columns), _ROW)
        records = mixing(self._draws, columns, self._ranked)
        rows[["rhat", "ess_bulk", "ess_tail"]] = records[["rhat", "bulk", "tail"]]
        tail = (1 - self.level) / 2
        for place, block in blocks(self._draws, columns):
            part = rows[place]
            part["mcse"] = standard_error(block)
            pooled = block.reshape(len(block), -1)
            with np.errstate(over="ignore", invalid="ignore"):
                part["mean"] = pooled.mean(1)
                part["sd"] = pooled.std(1, ddof=1) if pooled.shape[1] > 1 else np.nan
            pooled.sort(axis=1)
            for name, probability in (("lower", tail), ("median", 0.5), ("upper", 1 - tail)):
                part[name] = np.where(
                    np.isnan(pooled[:, -1]), np.nan, quantile(pooled, probability)
                )
            constant = (pooled[:, 0] == pooled[:, -1]) & np.isfinite(pooled[:, 0])
            part["sd"][constant] = part["mcse"][constant] = 0
        return rows


def _cells(monitor: Monitor) -> tuple[np.ndarray, np.ndarray]:
    """The monitored cells in order, and the place of each among the recorded, then the fixed."""
    cells = np.concatenate([monitor.cells, monitor.fixed_cells]).astype(int)
    order = np.argsort(cells)
    return cells[order], order


def _fair_share(sizes: list[int], rows: int | None) -> int:
    """The most cells that each variable may show, with a row for those it leaves out."""
    if rows is None or sum(sizes) <= rows:
        return max(sizes, default=0)
    share = 1
    while sum(min(size, share + 2) for size in sizes) <= rows:
        share += 1
    return share


def _printable(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 4] + "...]"


def _figures(row: np.void) -> list[str]:
    mean, sd, lower, median, upper, mcse, bulk, tail, rhat = row.item()
    digits = 6 if sd == 0 else 4
    if 0 < sd < abs(mean) < np.inf:  # enough digits to show the spread
        digits = int(np.clip(np.log10(abs(mean)) - np.log10(sd) + 3, 4, 12))
    centre, *interval = (_figure(value, digits) for value in (mean, lower, median, upper))
    checks = ["-"] * 3 if np.isnan(rhat) else [f"{bulk:.0f}", f"{tail:.0f}", rhat_text(rhat)]
    return [centre, _figure(sd, 3), *interval, _figure(mcse, 2), *checks]


def _figure(value: float, digits: int) -> str:
    if np.isnan(value):
        return "-"
    if abs(value) < 1e7 and (value.is_integer() or abs(value) >= 10 ** (digits - 1)):
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")
