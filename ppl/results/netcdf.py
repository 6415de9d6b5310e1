"""Draws as groups of a netCDF-4 file, in ArviZ's layout.

A netCDF-4 file is an HDF5 file whose dimensions are dimension scales. h5py writes it directly,
six times as fast as h5netcdf does, which matters to a run of half a second.
"""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ppl import __version__
from ppl.results.cells import monitor_columns
from ppl.results.files import replacing
from ppl.results.layout import Layout, Monitor
from ppl.results.storage import PIECE, Shape, pieces

_NO_COORDINATE = "This is a netCDF dimension but not a netCDF variable."  # netCDF's own marker
_MOST_PADDING = 10  # cells of a stored array for each one that is monitored
_SMALL = 1_000  # cells, which may be padded freely


@dataclass(frozen=True)
class Placement:
    """Where a variable's monitored cells lie in its stored array.

    Each axis keeps the indices that are monitored. Scattered cells lie along one axis instead,
    whose coordinate is their row-major position.
    """

    monitor: Monitor
    name: str
    axes: dict[str, np.ndarray]  # the coordinates of each dimension
    recorded: np.ndarray  # flat positions in the stored array
    fixed: np.ndarray

    @staticmethod
    def of(monitor: Monitor) -> Placement:
        name = stored_name(monitor.name)
        cells = np.concatenate([monitor.cells, monitor.fixed_cells]).astype(np.int64)
        indices = np.unravel_index(cells, monitor.shape) if monitor.shape else ()
        kept = [np.unique(index, return_inverse=True) for index in indices]
        sizes = [len(used) for used, _ in kept]
        if math.prod(sizes) > max(_SMALL, _MOST_PADDING * len(cells)):
            axes, places = {f"{name}_dim_cell": cells + 1}, np.arange(len(cells))
        else:
            axes = {f"{name}_dim_{k}": _labels(monitor, k, u) for k, (u, _) in enumerate(kept)}
            places = np.ravel_multi_index([at for _, at in kept], sizes) if kept else cells
        return Placement(monitor, name, axes, *np.split(places, [len(monitor.cells)]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def array(self, columns: np.ndarray) -> np.ndarray:
        """(chain, draw, column) as (chain, draw, *shape)."""
        stored = np.full((*columns.shape[:2], math.prod(self.shape)), np.nan)
        stored[..., self.recorded], stored[..., self.fixed] = columns, self.monitor.fixed_values
        return stored.reshape(*columns.shape[:2], *self.shape)


def stored_name(name: str) -> str:
    """A variable's name, with an underscore if a dimension could have it."""
    return name + "_" * bool(re.fullmatch(r"(chain|draw|.*_dim_(\d+|cell))_*", name))


def _labels(monitor: Monitor, axis: int, indices: np.ndarray) -> np.ndarray:
    labels = monitor.labels[axis] if axis < len(monitor.labels) else ()
    return np.array([plain(labels[k]) for k in indices], object) if labels else indices + 1


def plain(text: str) -> str:
    """Text that HDF5 can hold: UTF-8 without NUL."""
    return text.encode(errors="replace").decode().replace("\0", " ")


@contextmanager
def created(path: Path, durable: bool = False) -> Iterator[Any]:
    """A new HDF5 file. A `durable` one is on the disk before it replaces the old one."""
    import h5py

    # Through a Python file, so that a full disk is a plain OSError and no lock is needed.
    with replacing(path) as scratch, scratch.open("r+b") as file:
        with h5py.File(file, "w", track_order=True) as root:
            yield root
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_arrays(root: Any, name: str, arrays: Mapping[str, np.ndarray]) -> None:
    with closing(_Group(root, name)) as group:
        for key, values in arrays.items():
            axes = {f"{key}_dim_{k}": length for k, length in enumerate(values.shape)}
            group.variable(key, axes, values)


def write_draws(
    root: Any, name: str, layout: Layout, matrix: np.ndarray, numbers: np.ndarray | None = None
) -> None:
    """A variable for each monitor. `numbers` says which draws these are, counting from 0."""
    leading = {
        "chain": np.arange(len(matrix)),
        "draw": np.arange(matrix.shape[1]) if numbers is None else numbers,
    }
    with closing(_Group(root, name)) as group:
        for monitor, columns in monitor_columns(layout):
            place = Placement.of(monitor)
            axes, cells = leading | place.axes, math.prod(place.shape)
            if cells * math.prod(matrix.shape[:2]) <= PIECE:  # h5py is slow to write a selection
                group.variable(place.name, axes, place.array(matrix[:, :, columns]))
                continue
            variable = group.variable(place.name, axes)
            for piece in pieces(matrix, cells):
                variable[piece] = place.array(matrix[(*piece, columns)])


class _Group:
    """Variables and their dimensions, which list each other.

    HDF5's own `attach_scale` rewrites a dimension's list for each variable, in quadratic time.
    """

    def __init__(self, root: Any, name: str) -> None:
        import h5py

        self._group = root.create_group(name, track_order=True)
        self._group.attrs.update(inference_library="ppl", inference_library_version=__version__)
        self._reference, self._references = h5py.ref_dtype, h5py.vlen_dtype(h5py.ref_dtype)
        self._scales: dict[str, Any] = {}
        self._users: dict[str, list[tuple[Any, int]]] = defaultdict(list)

    def variable(
        self, name: str, axes: Mapping[str, np.ndarray | int], values: np.ndarray | None = None
    ) -> Any:
        """Empty without `values`. Each axis is given by its coordinates, or only by its length."""
        scales = [self._dimension(*axis) for axis in axes.items()]
        if values is None:
            variable = self._group.create_dataset(name, tuple(map(len, scales)), float)
        else:
            variable = self._group.create_dataset(name, data=values)
        listed = np.empty(len(scales), self._references)
        for axis, (dimension, scale) in enumerate(zip(axes, scales, strict=True)):
            listed[axis] = np.array([scale.ref], self._reference)
            self._users[dimension].append((variable.ref, axis))
        if scales:
            variable.attrs["DIMENSION_LIST"] = listed
        return variable

    def close(self) -> None:
        user = np.dtype([("dataset", self._reference), ("dimension", "u4")], align=True)
        for name, users in self._users.items():
            self._scales[name].attrs["REFERENCE_LIST"] = np.array(users, user)

    def _dimension(self, name: str, given: np.ndarray | int) -> Any:
        if name not in self._scales:
            create = partial(self._group.create_dataset, track_order=True)  # or lists end at 64 KB
            if isinstance(given, int):
                scale = create(name, (given,), "f4")
                scale.make_scale(f"{_NO_COORDINATE}{given:10}")
            else:
                scale = create(name, data=given)
                scale.make_scale(name)
            self._scales[name] = scale
        return self._scales[name]


def read_draws(
    group: Any, layout: Layout, size: Sequence[int], allocate: Callable[[Shape], np.ndarray]
) -> np.ndarray:
    """The matrix that `write_draws` stored, of `size` chains and draws."""
    chains, count = size
    matrix = allocate((chains, count, layout.width))
    for monitor, columns in monitor_columns(layout):
        place = Placement.of(monitor)
        variable = group[place.name]
        if variable.shape != (chains, count, *place.shape):
            raise ValueError(f"{place.name} has the wrong shape")
        for piece in pieces(matrix, math.prod(place.shape)) if variable.size else ():
            stored = variable[piece]
            matrix[(*piece, columns)] = stored.reshape(*stored.shape[:2], -1)[..., place.recorded]
    return matrix


def layout_to_json(layout: Layout) -> list[dict[str, Any]]:
    """`cells` is null where all are recorded, in order."""
    return [
        {
            "name": m.name,
            "shape": list(map(int, m.shape)),
            "cells": None if m.is_whole else m.cells.tolist(),
            "fixed_cells": m.fixed_cells.tolist(),
            "fixed_values": m.fixed_values.tolist(),
            "labels": m.labels,
        }
        for m in layout.monitors
    ]


def layout_from_json(monitors: list[dict[str, Any]]) -> Layout:
    def monitor(given: dict[str, Any]) -> Monitor:
        shape, cells = tuple(given["shape"]), given["cells"]
        return Monitor(
            given["name"],
            shape,
            np.arange(math.prod(shape)) if cells is None else np.array(cells, np.int64),
            np.array(given["fixed_cells"], np.int64),
            np.array(given["fixed_values"], float),
            tuple(map(tuple, given["labels"])),
        )

    return Layout(tuple(map(monitor, monitors)))
