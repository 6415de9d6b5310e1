"""The table of posterior summaries."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ppl.errors import OptionError
from ppl.results.cells import cell_name
from ppl.results.diagnostics import blocks, mixing, quantile, spacing, standard_error
from ppl.results.layout import Monitor
from ppl.results.shape import mode, shortest_interval
from ppl.results.tables import as_html, as_text
from ppl.results.verdict import rhat_text

if TYPE_CHECKING:
    import pandas

SCREEN_ROWS = 30
INTERVALS = ("equal-tail", "hdi")
_PLACES = ("mean", "lower", "median", "upper", "mode")
_STATISTICS = (
    "mean",
    "sd",
    "lower",
    "median",
    "upper",
    "mode",
    "mcse",
    "ess_bulk",
    "ess_tail",
    "rhat",
)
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
        interval: str,
        ranked: int,
    ) -> None:
        if not 0 < level < 1:
            raise OptionError(f"level must be between 0 and 1, not {level}", hint="try 0.95")
        if interval not in INTERVALS:
            raise OptionError(f"interval must be {' or '.join(INTERVALS)}, not {interval!r}")
        self.level, self.interval = level, interval
        self.probabilities: Sequence[Summary] = ()  # of conditions, in rows after the others
        self._monitors, self._draws, self._ranked = monitors, draws, ranked

    @cached_property
    def statistics(self) -> np.ndarray:
        """A structured array with a record for each row, in the order of iteration."""
        own = self._rows([None] * len(self._monitors))
        return np.concatenate([own, *(p.statistics for p in self.probabilities)])

    @cached_property
    def names(self) -> list[str]:
        own = [cell_name(m, cell) for m, _ in self._monitors for cell in _cells(m)[0]]
        return own + [name for probability in self.probabilities for name in probability]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def __getitem__(self, name: str) -> dict[str, float]:
        return dict(zip(_STATISTICS, self.statistics[self._positions[name]].item(), strict=True))

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return as_html(self.lines(SCREEN_ROWS, with_mode=True))

    def table(self, rows: int | None = SCREEN_ROWS, with_mode: bool = False) -> str:
        """The table as text, with the longest arrays cut short to fit in about `rows` rows."""
        lines = self.lines(rows, with_mode)
        text = as_text(lines)
        if (stride := spacing(self._draws.shape[1], self._ranked)) > 1:
            text += f"\nESS and R-hat use one draw in {stride}, so the true ESS may be higher."
        text = text if len(lines) > 1 else "Nothing is monitored."
        for name, row in (item for summary in self.probabilities for item in summary.items()):
            text += f"\n{name} = {_figure(row['mean'], 3)} (MCSE {_figure(row['mcse'], 2)})"
        return text

    def lines(self, rows: int | None, with_mode: bool) -> list[list[str]]:
        """The headings, and then the cells of each row."""
        tail = 50 * (1 - self.level)
        lower, upper = f"{tail:g}%", f"{100 - tail:g}%"
        if self.interval == "hdi":
            lower, upper = f"{100 * self.level:g}% HDI from", "HDI to"
        places = [lower, "median", upper, *["mode"] * with_mode]
        lines = [["", "mean", "sd", *places, "MCSE", "ESS", "tail", "R-hat"]]
        cells = [_cells(monitor)[0] for monitor, _ in self._monitors]
        share = _fair_share([len(own) for own in cells], rows)
        counts = [len(own) if len(own) <= share + 1 else share for own in cells]
        records = iter(self._rows(counts))
        for (monitor, _), own, shown in zip(self._monitors, cells, counts, strict=True):
            for cell in own[:shown]:
                lines.append([cell_name(monitor, cell), *_figures(next(records), with_mode)])
            if shown < len(own):
                lines.append([f"... {len(own) - shown:,} more", *[""] * len(lines[0][1:])])
        return lines

    def to_dataframe(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self.statistics, index=self.names)

    def to_csv(self) -> str:
        """A row's first cell begins with a variable's name, so it is never a formula."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["name", *_STATISTICS])
        for name, row in zip(self.names, self.statistics.tolist(), strict=True):
            writer.writerow([name, *(value if value == value else None for value in row)])
        return text.getvalue()

    def to_json(self) -> str:
        """An object for each scalar, with null for what is not a finite number."""
        rows = {
            name: {key: value if math.isfinite(value) else None for key, value in row.items()}
            for name, row in self.items()
        }
        return json.dumps(rows, indent=1)

    def _rows(self, counts: Sequence[int | None]) -> np.ndarray:
        """The first so many cells of each variable, in one pass for them all."""
        sources, constants = [np.empty(0, np.int64)], [np.empty(0)]
        for (monitor, own), count in zip(self._monitors, counts, strict=True):
            places, width = _cells(monitor)[1][:count], len(monitor.cells)
            sources.append(np.where(places < width, own.start + places, -1))
            constants.append(monitor.fixed_values[places[places >= width] - width])
        columns, fixed = np.concatenate(sources), np.concatenate(constants)
        rows, recorded = np.full(len(columns), np.nan, _ROW), columns >= 0
        if self._draws.shape[1]:
            with np.errstate(over="ignore", invalid="ignore"):
                rows[recorded] = self._describe(columns[recorded])
        for name in _PLACES:
            rows[name][~recorded] = fixed
        rows["sd"][~recorded] = rows["mcse"][~recorded] = 0
        return rows

    def _describe(self, columns: np.ndarray) -> np.ndarray:
        rows = np.empty(len(columns), _ROW)
        records = mixing(self._draws, columns, self._ranked)
        rows[["rhat", "ess_bulk", "ess_tail"]] = records[["rhat", "bulk", "tail"]]
        for place, block in blocks(self._draws, columns):
            part = rows[place]
            part["mcse"] = standard_error(block)
            pooled = block.reshape(len(block), -1)
            part["mean"] = pooled.mean(1)
            part["sd"] = pooled.std(1, ddof=1) if pooled.shape[1] > 1 else np.nan
            pooled.sort(axis=1)
            lower, upper = self._interval(pooled)
            places = lower, quantile(pooled, 0.5), upper, mode(pooled)
            for name, values in zip(_PLACES[1:], places, strict=True):
                part[name] = np.where(np.isnan(pooled[:, -1]), np.nan, values)
            constant = (pooled[:, 0] == pooled[:, -1]) & np.isfinite(pooled[:, 0])
            constant &= pooled.shape[1] > 1  # one draw says nothing of the spread
            part["sd"][constant] = part["mcse"][constant] = 0
        return rows

    def _interval(self, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.interval == "hdi":
            return shortest_interval(ordered, self.level)
        return quantile(ordered, (1 - self.level) / 2), quantile(ordered, (1 + self.level) / 2)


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


def _figures(row: np.void, with_mode: bool) -> list[str]:
    mean, sd, lower, median, upper, peak, mcse, bulk, tail, rhat = row.item()
    digits = 6 if sd == 0 else 4
    if 0 < sd < abs(mean) < np.inf:  # enough digits to show the spread
        digits = int(np.clip(np.log10(abs(mean)) - np.log10(sd) + 3, 4, 12))
    places = mean, lower, median, upper, *[peak] * with_mode
    centre, *interval = (_figure(value, digits) for value in places)
    checks = ["-"] * 3 if np.isnan(rhat) else [f"{bulk:.0f}", f"{tail:.0f}", rhat_text(rhat)]
    return [centre, _figure(sd, 3), *interval, _figure(mcse, 2), *checks]


def _figure(value: float, digits: int) -> str:
    if np.isnan(value):
        return "-"
    if abs(value) < 1e7 and (value.is_integer() or abs(value) >= 10 ** (digits - 1)):
        return f"{value:z.0f}"
    return f"{value:#.{digits}g}".rstrip(".")
