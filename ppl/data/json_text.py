"""JSON data files, read and written."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ppl.data.limits import Budget, too_deep
from ppl.data.record import Chains, Entry, Record
from ppl.errors import DataError, Source, Span

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def read_json(source: Source, start: int = 0) -> Record:
    """Read the object, or the list of objects, that begins at `start`."""
    text, origin = source.text, source.name
    Budget().check(text.count(","), "the file", origin)
    try:
        found = json.loads(
            # Blanks in place of the leading comments keep the positions of errors.
            " " * start + text[start:] if text[:start].strip() else text,
            object_pairs_hook=lambda pairs: Record(Entry(*pair, origin) for pair in pairs),
        )
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        raise DataError(
            f"this is not valid JSON: {reason[0].lower()}{reason[1:]}",
            Span(source, error.pos, error.pos + 1),
            'JSON looks like {"N": 3, "y": [1.5, null, 0.2]}, with no comments or final commas',
        ) from None
    except RecursionError:
        raise too_deep("the file", origin) from None
    except ValueError:  # Python's limit on the digits of an integer
        raise DataError("the file holds a number too large for a double", origin) from None
    return found if isinstance(found, Record) else Chains(Entry("", x, origin) for x in found)


def write(path: str | os.PathLike[str], variables: Mapping[str, ArrayLike]) -> None:
    """Write a JSON data file that `load` reads back exactly, one variable a line."""
    lines = [f"\n  {json.dumps(name)}: {_spell(value)}" for name, value in variables.items()]
    try:
        Path(path).write_text("{" + ",".join(lines) + "\n}\n", encoding="utf-8")
    except OSError as error:
        raise DataError(f"cannot write the file: {error.strerror}", os.fspath(path)) from None


def _spell(value: ArrayLike) -> str:
    values: np.ndarray = np.ma.filled(np.ma.asarray(value, float), np.nan)
    whole = (values == np.trunc(values)) & (abs(values) < 2**53)
    if (whole & (np.signbit(values) == (values < 0))).all():  # -0.0 is no integer
        values = values.astype(np.int64)
    text = json.dumps(values.tolist())
    # Strict JSON has no NaN or infinity; the quoted forms are Stan's.
    missing = "null" if values.ndim else '"NaN"'  # a variable that is null is absent
    return text.replace("NaN", missing).replace("Infinity", '"Inf"').replace('-"', '"-')
