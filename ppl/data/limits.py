"""How much one source of data may hold."""

from __future__ import annotations

from ppl.errors import DataError, Span

MOST_BYTES = 400_000_000  # also once decompressed
MOST_CELLS = 50_000_000
MOST_COLUMNS = 100_000
MOST_NESTING = 32  # of lists, calls and axes
MOST_TOKENS = 1_000_000  # of R or WinBUGS text, in which a run of constants is one token


class Budget:
    """The cells that a source may still ask for. Spend them before allocating them."""

    def __init__(self) -> None:
        self.left: float = MOST_CELLS

    def check(self, cells: float, name: str, where: Span | str) -> None:
        if not cells <= self.left:
            raise DataError(f"{name} takes the data past the limit of {MOST_CELLS:,} cells", where)

    def spend(self, cells: float, name: str, where: Span | str) -> None:
        self.check(cells, name, where)
        self.left -= cells


def check_bytes(size: int, origin: str) -> None:
    if size > MOST_BYTES:
        raise DataError(f"the file holds more than the limit of {MOST_BYTES:,} bytes", origin)


def too_deep(name: str, where: Span | str) -> DataError:
    return DataError(f"{name} is nested deeper than the limit of {MOST_NESTING} levels", where)
