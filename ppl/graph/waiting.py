"""Steps that need a size or a constant which is not yet known, and may never be."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ppl.errors import ModelError, Span
from ppl.expr.walk import reads
from ppl.graph.arrays import NotConstant
from ppl.graph.definitions import Definitions
from ppl.graph.faults import located
from ppl.graph.lower import NoShapeYet

_WAY_ROUND_A_SIZE = (
    "use the largest size that is possible, and switch the extra terms off with step()"
)
_WAYS_ROUND = {
    "an index on the left": "define every cell, and move the random index to the right side",
    "a vector of indices": "index one cell at a time, in a loop",
}


def not_constant_error(reason: NotConstant, span: Span, definitions: Definitions) -> ModelError:
    memory, value = definitions.memory, reason.value.packed()
    cells = reads(value.expr, value.extent, ~memory.known)[1]
    for plate in reversed(definitions.plates):  # look through hidden plates
        if cells.size and not memory.name(int(cells[0])) and (plate.cells == cells[0]).any():
            cells = plate.reads(~memory.known)[1]
    name = memory.name(int(cells[0])) if cells.size else ""
    if name and not memory.defined[cells[0]]:
        return ModelError(
            f"{reason.what} needs {name}, which has no value", span, "give it in the data"
        )
    message = f"{reason.what} must be constant, but depends on {name or 'an unknown'}, which is not"
    return ModelError(message, span, _WAYS_ROUND.get(reason.what, _WAY_ROUND_A_SIZE))


class Waiting(Exception):
    """A step that a later round may be able to take."""

    def __init__(self, span: Span, reason: NoShapeYet | NotConstant) -> None:
        self.span, self.reason = span, reason


@contextmanager
def waits(span: Span) -> Iterator[None]:
    try:
        with located(span):
            yield
    except (NoShapeYet, NotConstant) as reason:
        raise Waiting(span, reason) from None
