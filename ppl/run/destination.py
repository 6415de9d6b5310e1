"""Where a run is saved: its checkpoints, its result, and draws too many for memory."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ppl.errors import OptionError
from ppl.results import storage
from ppl.results.draws import SUFFIXES
from ppl.results.export import check_padding
from ppl.results.files import check_destination, check_space, writing
from ppl.results.layout import Layout
from ppl.run import archive
from ppl.run.archive import Archive, spill_path

CHECKPOINT_SECONDS = 30.0
_FIRST_SECONDS = 3.0  # until a fit's first checkpoint, after which there is a file to resume
_CHECKPOINT_SUFFIX = ".checkpoint.nc"


def checkpoint_of(out: Path) -> Path:
    """A fit is its own checkpoint. A file of draws alone has one beside it until the run ends."""
    return out if out.suffix.lower() == ".nc" else out.with_name(out.name + _CHECKPOINT_SUFFIX)


def result_of(checkpoint: Path) -> Path:
    out = checkpoint.with_name(checkpoint.name.removesuffix(_CHECKPOINT_SUFFIX) or checkpoint.name)
    return (
        out if out.suffix.lower() in SUFFIXES and checkpoint_of(out) == checkpoint else checkpoint
    )


class Destination:
    def __init__(self, out: Path, seconds: float | None) -> None:
        check_destination(out, SUFFIXES)
        if not (seconds is None or (isinstance(seconds, int | float) and seconds >= 0)):
            raise OptionError(f"checkpoint must be a number of seconds, not {seconds!r}")
        self.out, self.checkpoint = out, checkpoint_of(out)
        self.seconds = CHECKPOINT_SECONDS if seconds is None else seconds
        self._due: float | None = None
        self._spill: str | None = None  # the token of the latest file of draws
        self._unsaved: list[Path] = []  # files of draws on which no checkpoint rests

    def check_room(self, layout: Layout, shape: storage.Shape) -> None:
        chains, room, width = shape
        if self.out.suffix.lower() == ".npz":
            check_padding(layout, chains * room)
        check_space(self.out, chains * room * width * (1 + storage.is_large(shape)))

    def allocate(self, shape: storage.Shape) -> np.ndarray:
        if not storage.is_large(shape):
            return storage.allocate(shape)
        self._spill = os.urandom(4).hex()
        self._unsaved.append(path := spill_path(self.checkpoint, self._spill))
        with writing(self.out), path.open("x+b") as file:
            storage.reserve(file, shape)
            return storage.mapped(file, shape)

    def save_if_due(self, current: Callable[[], Archive]) -> None:
        if self._due is None:
            first = _FIRST_SECONDS if self.checkpoint == self.out else self.seconds
            self._due = time.monotonic() + min(first, self.seconds)
        if time.monotonic() >= self._due:
            self._save_checkpoint(current())
            self._due = time.monotonic() + self.seconds

    def save(self, fit: Archive) -> None:
        if fit.interrupted:
            # Draws that are still few go in the file itself, which frees the room kept for more.
            self._save_checkpoint(fit, may_spill=storage.is_large(fit.matrix.shape))
            if self.checkpoint != self.out and fit.draws:
                fit.save(self.out)
            return
        fit.save(self.out)
        if self.checkpoint != self.out:
            with writing(self.checkpoint):
                self.checkpoint.unlink(missing_ok=True)
        self._tidy(None)

    def close(self) -> None:
        """A run that fails leaves only its last checkpoint."""
        for path in self._unsaved:
            with suppress(OSError):
                path.unlink()

    def _save_checkpoint(self, fit: Archive, may_spill: bool = True) -> None:
        mapping = storage.mapping_of(fit.matrix) if may_spill else None
        if mapping is not None:
            with writing(self.out):
                mapping.flush()
        spill = None if mapping is None else self._spill
        archive.write(fit, self.checkpoint, spill=spill, durable=True)
        self._unsaved.clear()
        self._tidy(spill)

    def _tidy(self, spill: str | None) -> None:
        """Remove every file of draws but this one, and what a killed run left half written."""
        escaped, token = Path(glob.escape(self.checkpoint.name)), "[0-9a-f]" * 8
        leftovers = [*self.out.parent.glob(spill_path(escaped, token).name)]
        leftovers += self.out.parent.glob(f".{escaped}.{token}.part")
        for path in leftovers:
            if spill is None or path != spill_path(self.checkpoint, spill):
                with suppress(OSError):  # Windows keeps a file that is still mapped
                    path.unlink()
