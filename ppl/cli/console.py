"""What a command prints, and how it exits."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from enum import IntEnum
from typing import TextIO

from ppl.errors import OptionError


class Exit(IntEnum):
    SUCCESS = 0
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130


def show(text: str) -> None:
    """Print a result. A reader that has gone, such as `head`, changes nothing else."""
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise OptionError(f"cannot write the output: {error.strerror}") from None


def tell(text: str) -> None:
    """Print a remark, a warning or an error."""
    with suppress(OSError):
        _write(sys.stderr, text)


def _write(stream: TextIO, text: str) -> None:
    try:
        print(text.rstrip("\n"), file=stream, flush=True)
    except OSError:
        # Python flushes again as it exits, and must find somewhere to write.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
