"""From the columns of a matrix of draws to the names and arrays that a user knows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from ppl.errors import OptionError
from ppl.results.layout import Layout, Monitor

MOST_NUMBERS = 500_000_000  # in the draws of a run that has no file, and in any array made of draws
_MOST_LISTED, _MOST_NAMED = 5, 40


def check_size(numbers: int, what: str, hint: str) -> None:
    if numbers > MOST_NUMBERS:
        message = f"{what} would hold {numbers:,} numbers, and the limit is {MOST_NUMBERS:,}"
        raise OptionError(message, hint=hint)


def monitor_columns(layout: Layout) -> Iterator[tuple[Monitor, slice]]:
    first = 0
    for monitor in layout.monitors:
        yield monitor, slice(first, first + len(monitor.cells))
        first += len(monitor.cells)


def cell_name(monitor: Monitor, cell: int, labelled: bool = True) -> str:
    """Such as `beta[2,3]`, or `beta[north,3]` where an axis has labels."""
    indices = []
    for axis, index in enumerate(np.unravel_index(cell, monitor.shape) if monitor.shape else ()):
        labels = monitor.labels[axis] if labelled and axis < len(monitor.labels) else ()
        indices.append(labels[index] if index < len(labels) else str(index + 1))
    return f"{monitor.name}[{','.join(indices)}]" if indices else monitor.name


def column_name(layout: Layout, column: int) -> str:
    monitor, own = next(pair for pair in monitor_columns(layout) if column < pair[1].stop)
    return cell_name(monitor, monitor.cells[column - own.start])


def column_names(layout: Layout, labelled: bool = True) -> Iterator[str]:
    return (cell_name(m, cell, labelled) for m in layout.monitors for cell in m.cells)


def listing(items: Iterable[str], count: int, most: int = _MOST_LISTED) -> str:
    """The first few of `count` items, and how many more there are."""
    shown = [item for _, item in zip(range(most), items, strict=False)]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def name_list(names: Collection[str]) -> str:
    """Every name, unless a generated model has too many to read."""
    return listing(names, len(names), _MOST_NAMED)


def cell_count(monitor: Monitor) -> int:
    return int(np.prod(monitor.shape))


def expand(monitor: Monitor, recorded: np.ndarray) -> np.ndarray:
    """(..., column) as (..., *shape): a view where every cell is recorded, in order."""
    leading, size = recorded.shape[:-1], cell_count(monitor)
    if monitor.is_whole:
        return recorded.reshape(*leading, *monitor.shape)
    hint = "assign the cells that you need to a smaller variable, and monitor that"
    check_size(size * int(np.prod(leading)), f"the array of {monitor.name}", hint)
    whole = np.full((*leading, size), np.nan)
    whole[..., monitor.cells] = recorded
    if len(monitor.fixed_cells):
        whole[..., monitor.fixed_cells] = monitor.fixed_values
    return whole.reshape(*leading, *monitor.shape)
