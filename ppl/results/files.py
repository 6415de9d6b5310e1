"""Files that appear whole or not at all, and destinations that are tested before any work."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ppl.errors import OptionError

FilePath = str | os.PathLike[str]


def check_destination(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse a file that could not be written."""
    if path.suffix.lower() not in suffixes:
        hint = f"end the name in {' or '.join(suffixes)}"
        raise OptionError("ppl cannot write this kind of file", str(path), hint)
    with _scratch_beside(path):
        if path.is_dir():
            raise OptionError("cannot write the file: this is a folder", str(path))
        if path.exists() and not os.access(path, os.W_OK):
            raise OptionError("cannot write the file: it is read-only", str(path))


def check_space(path: Path, numbers: int) -> None:
    with writing(path):
        free = shutil.disk_usage(path.parent).free
    if 8 * numbers > free:
        raise OptionError(
            f"the draws need {8e-6 * numbers:,.0f} MB, and the disk has {1e-6 * free:,.0f} MB free",
            str(path),
            "monitor fewer nodes, or keep fewer draws and thin them",
        )


def make_folder(folder: Path) -> None:
    """Make a folder if need be, and refuse one that takes no files."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with _scratch_beside(folder / "..."):
        pass


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file, which takes the place of `path` if the block succeeds."""
    with _scratch_beside(path) as scratch:
        yield scratch
        os.replace(scratch, path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OptionError(f"cannot write the file: {reason}", str(path)) from error


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    scratch = path.parent / f".{path.name[:50]}.{os.urandom(4).hex()}.part"
    with writing(path):
        scratch.touch(exist_ok=False)
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
