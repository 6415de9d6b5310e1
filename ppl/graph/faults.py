"""Mistakes that are found where their place in the text is not known. `located` adds it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ppl.errors import ModelError, Span, out_of_memory


class ShapeError(Exception):
    """Values that do not fit together."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class TooLarge(ModelError):
    """More cells, instances or links than the limit."""


@contextmanager
def located(span: Span) -> Iterator[None]:
    """Report mistakes of shape and size at this place."""
    try:
        yield
    except ShapeError as error:
        raise ModelError(str(error), span, error.hint) from None
    except TooLarge as error:
        raise ModelError(error.message, span, error.hint) from None
    except MemoryError:
        raise out_of_memory(span) from None
