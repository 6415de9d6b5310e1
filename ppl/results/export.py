"""Writing draws to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ppl.errors import OptionError
from ppl.results.cells import cell_count, check_size, expand, monitor_columns
from ppl.results.layout import Layout

_CHUNK = 1 << 15  # numbers written at a time, which stay in the processor's cache


def check_destination(path: Path) -> None:
    """Refuse a file that could not be written, before any work is spent on it."""
    if path.suffix.lower() != ".npz":
        raise OptionError("ppl cannot write this kind of file", str(path), "end the name in .npz")
    with _scratch_beside(path):
        if path.is_dir():
            raise OptionError("cannot write the draws: this is a folder", str(path))
        if path.exists() and not os.access(path, os.W_OK):
            raise OptionError("cannot write the draws: the file is read-only", str(path))


def check_file_size(layout: Layout, draws: int) -> None:
    """Refuse a file whose arrays, with their unmonitored cells, would pass the limit."""
    hint = "the file holds whole variables, even where a slice is monitored: keep fewer draws, "
    hint += "or assign the cells that you need to a smaller variable and monitor that"
    check_size(draws * sum(map(cell_count, layout.monitors)), "the file of draws", hint)


def save(path: Path, layout: Layout, draws: np.ndarray) -> None:
    """Write an array for each variable. The file appears whole or not at all."""
    check_destination(path)
    with _scratch_beside(path) as file:
        _write_npz(file, layout, draws)
        file.close()
        os.replace(file.name, path)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[BinaryIO]:
    scratch = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        file = scratch.open("xb")
        try:
            with file:
                yield file
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise OptionError(f"cannot write the draws: {error.strerror}", str(path)) from error


def _write_npz(file: BinaryIO, layout: Layout, draws: np.ndarray) -> None:
    """As numpy.savez does, but without ever holding a variable's whole array."""
    import zipfile

    with zipfile.ZipFile(file, "w") as archive:
        for monitor, columns in monitor_columns(layout):
            shape = tuple(map(int, (*draws.shape[:2], *monitor.shape)))
            header = {"descr": draws.dtype.str, "fortran_order": False, "shape": shape}
            step = max(1, _CHUNK // max(1, cell_count(monitor)))
            with archive.open(f"{monitor.name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for chain in draws:
                    for first in range(0, len(chain), step):
                        chunk = expand(monitor, chain[first : first + step, columns])
                        member.write(np.ascontiguousarray(chunk).ravel().data)
