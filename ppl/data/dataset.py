"""Data as the compiler receives them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppl.errors import DataError


@dataclass(frozen=True, eq=False)
class Datum:
    """One variable of the data."""

    values: np.ndarray  # float64 of any rank, indexed as the model indexes it; NaN is missing
    origin: str  # the file or files it came from, for messages
    #: The label of each code 1, 2, ..., when the values were given as text or as a factor.
    labels: tuple[str, ...] = ()
    #: Set when the labels were plain text: raised unless the variable serves only as an index.
    unless_index: DataError | None = None


#: A variable that could not be read holds its error, which is raised only if the model uses it.
Dataset = dict[str, Datum | DataError]
