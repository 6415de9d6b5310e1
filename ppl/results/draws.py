"""Draws by variable, whether of a posterior, a prediction or a prior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ppl.errors import did_you_mean
from ppl.results import export, netcdf, npz
from ppl.results.cells import column_names, expand, monitor_columns, name_list
from ppl.results.diagnostics import MOST_RANKED
from ppl.results.files import FilePath, check_destination
from ppl.results.layout import Layout, Monitor
from ppl.results.summary import SCREEN_ROWS, Summary

if TYPE_CHECKING:
    import pandas

SUFFIXES = (".nc", ".npz", ".csv")


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Mapping[str, np.ndarray]):
    """`draws["beta"]` is shaped (chain, draw, *shape of beta)."""

    layout: Layout
    matrix: np.ndarray  # (chain, draw, column of the layout)
    notes: tuple[str, ...] = ()

    group: ClassVar[str] = "posterior"  # ArviZ's name for draws of this kind

    __eq__ = object.__eq__  # Mapping's would compare arrays
    __hash__ = object.__hash__

    @property
    def chains(self) -> int:
        return self.matrix.shape[0]

    @property
    def draws(self) -> int:
        """The number of draws a chain."""
        return self.matrix.shape[1]

    @property
    def size(self) -> str:
        return f"{self.chains} chain{'s' * (self.chains > 1)} of {self.draws:,} draws"

    @cached_property
    def _monitors(self) -> dict[str, tuple[Monitor, slice]]:
        return {pair[0].name: pair for pair in monitor_columns(self.layout)}

    def find(self, name: str) -> tuple[Monitor, slice]:
        """A variable's monitor, and its columns of the matrix."""
        if name not in self:
            hint = did_you_mean(str(name), self) or f"there are draws of {self._names}"
            raise KeyError(f"{name} was not monitored; {hint}")
        return self._monitors[name]

    def __getitem__(self, name: str) -> np.ndarray:
        monitor, columns = self.find(name)
        array = expand(monitor, self.matrix[:, :, columns])
        array.flags.writeable = False  # it may be a view of the matrix
        return array

    def part(self, layout: Layout) -> Draws:
        """The draws of some of the recorded cells."""
        columns = [np.empty(0, np.int64)]
        for wanted in layout.monitors:
            monitor, own = self.find(wanted.name)
            order = np.argsort(monitor.cells)
            columns.append(own.start + order[np.searchsorted(monitor.cells[order], wanted.cells)])
        taken = np.concatenate(columns)
        if taken.size and (np.diff(taken) == 1).all():  # a view, since a variable may be huge
            return Draws(layout, self.matrix[:, :, taken[0] : taken[-1] + 1])
        return Draws(layout, self.matrix[:, :, taken])

    def __contains__(self, name: object) -> bool:
        return name in self._monitors

    def __iter__(self) -> Iterator[str]:
        return iter(self._monitors)

    def __len__(self) -> int:
        return len(self._monitors)

    @property
    def _names(self) -> str:
        return name_list(self) or "nothing"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._names}: {self.size}>"

    def __str__(self) -> str:
        return self.describe()

    def summary(self, *names: str, level: float = 0.95, interval: str = "equal-tail") -> Summary:
        """Statistics of the named variables, or of all. `interval` may also be "hdi"."""
        monitors = [self.find(name) for name in names or self]
        return Summary(monitors, self.matrix, level, interval, self._ranked)

    @property
    def _ranked(self) -> int:
        return MOST_RANKED

    @property
    def heading(self) -> str:
        return self.size

    @property
    def remarks(self) -> list[str]:
        """What is said below the table."""
        return list(self.notes)

    def describe(self, rows: int | None = SCREEN_ROWS) -> str:
        return self.around(self.summary().table(rows))

    def around(self, table: str) -> str:
        """A table, between the heading and the remarks."""
        return "\n\n".join(filter(None, [self.heading, table, "\n".join(self.remarks)]))

    def _repr_html_(self) -> str:
        from html import escape

        remarks = "<br>".join(map(escape, self.remarks))
        return f"<p>{escape(self.heading)}</p>{self.summary()._repr_html_()}<p>{remarks}</p>"

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each draw and a column for each scalar that varies."""
        import pandas

        numbers = range(1, self.chains + 1), range(1, self.draws + 1)
        index = pandas.MultiIndex.from_product(numbers, names=["chain", "draw"])
        rows = self.matrix.reshape(len(index), self.layout.width)
        return pandas.DataFrame(rows, index, list(column_names(self.layout)))

    def save(self, path: FilePath) -> None:
        """Write a .nc, .npz or .csv file."""
        path = Path(path)
        check_destination(path, SUFFIXES)
        match path.suffix.lower():
            case ".npz":
                npz.write_npz(path, self.layout, self.matrix)
            case ".csv":
                export.write_csv(path, self.layout, self.matrix)
            case _:
                self._write_netcdf(path)

    def _write_netcdf(self, path: Path) -> None:
        with netcdf.created(path) as root:
            netcdf.write_draws(root, self.group, self.layout, self.matrix)
