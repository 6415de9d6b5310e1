"""Cells given as text: numbers, missing values or labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from typing import Any

import numpy as np

from ppl.data.dataset import Datum
from ppl.errors import DataError, Span

#: From a cell's position among those added, to its 0-based index and where it was written.
Locator = Callable[[int], tuple[Iterable[Any], Span | str]]

MISSING = frozenset({"", "NA", "NaN", "nan", "null", "NULL"})
_WORDS = (
    dict.fromkeys(MISSING, "nan")
    | dict.fromkeys(["TRUE", "True", "true"], "1")
    | dict.fromkeys(["FALSE", "False", "false"], "0")
)
# Swapping the marks makes float() refuse 1.234, where the point may separate thousands.
_SWAP_MARKS = methodcaller("translate", str.maketrans(",.", ".,"))
_DIGIT = re.compile(r"\d")
_GROUPED = re.compile(r"[-+]?\d+(?:[,.'\s]\d+)+")


def cell_name(name: str, index: Iterable[Any]) -> str:
    """The cell at a 0-based index, as a model writes it."""
    indices = ",".join(str(i + 1) for i in index)
    return f"{name}[{indices}]" if indices else name


def quote(text: str, most: int = 40) -> str:
    """A piece of the user's text, made fit for a message."""
    shown = "".join(c if c.isprintable() else " " for c in text[:most])
    return f'"{shown}{"..." if len(text) > most else ""}"'


def to_numbers(texts: Sequence[str], decimal_comma: bool = False) -> np.ndarray | None:
    """The texts as numbers, with NaN for the missing, or None if one of them is neither."""
    if "_" in "".join(texts):  # float() would read the label 1_2 as 12
        return None
    spelt = map(_WORDS.get, texts, map(_SWAP_MARKS, texts) if decimal_comma else texts)
    try:
        return np.fromiter(map(float, spelt), float, len(texts))
    except ValueError:
        return None


def _tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    return unicodedata.normalize("NFC", text.strip()).replace("\N{MINUS SIGN}", "-")


class TextCells:
    """The cells of one variable, added in batches so that few strings are alive at once."""

    def __init__(self, decimal_comma: bool = False) -> None:
        self._decimal_comma = decimal_comma
        self._batches: list[np.ndarray] = []
        self._codes: dict[str, int] = {}  # of each label, in order of appearance
        self._first_text = 0
        self._has_numbers = False
        self.size = 0

    def add(self, texts: Sequence[str]) -> None:
        values = to_numbers(texts, self._decimal_comma)
        if values is None:
            texts = list(map({text: _tidy(text) for text in set(texts)}.__getitem__, texts))
            values = to_numbers(texts, self._decimal_comma)
        if values is None:
            values = self._code(texts)
        elif not self._has_numbers:
            self._has_numbers = not np.isnan(values).all()
        self._batches.append(values)
        self.size += len(texts)

    def _code(self, texts: Sequence[str]) -> np.ndarray:
        distinct = [text for text in dict.fromkeys(texts) if text not in MISSING]
        numbers = {text for text in distinct if to_numbers([text], self._decimal_comma) is not None}
        # Words such as inf and true are labels when nothing beside them is written in digits.
        if any(map(_DIGIT.search, numbers)):
            self._has_numbers = True
            distinct = [text for text in distinct if text not in numbers]
        if not self._codes:
            self._first_text = self.size + texts.index(distinct[0])
        for text in distinct:
            self._codes.setdefault(text, len(self._codes) + 1)
        return np.array([self._codes.get(text) for text in texts], float)

    def datum(
        self, name: str, shape: tuple[int, ...], origin: str, locate: Locator
    ) -> Datum | DataError:
        """The variable. Its first text, if any, is located for the message."""
        values = np.concatenate([*self._batches, []]).reshape(shape)
        self._batches.clear()
        if not self._codes:
            return Datum(values, origin)
        text = next(iter(self._codes))
        index, where = locate(self._first_text)
        message = f"{cell_name(name, index)} is the text {quote(text)}, not a number"
        if _GROUPED.fullmatch(text):
            hint = "write numbers with one kind of decimal mark and no thousands separators"
        elif self._has_numbers:
            hint = "write a bare number, or for a missing value NA (null in JSON)"
        else:
            hint = f"labels can serve only as an index, as in effect[{name}[i]]; else give numbers"
        if self._has_numbers:
            return DataError(message, where, hint)
        if any("\N{REPLACEMENT CHARACTER}" in label for label in self._codes):
            message = f"the labels of {name} hold unreadable letters, so they cannot be told apart"
            return DataError(message, origin, "save the file as UTF-8")
        labels = tuple(sorted(self._codes))
        codes = recode(values, self._codes, labels)
        return Datum(codes, origin, labels, DataError(message, where, hint))


def recode(codes: np.ndarray, old: Iterable[str], new: Sequence[str]) -> np.ndarray:
    """Codes of the labels `old`, as codes of the labels `new`."""
    position = {label: code for code, label in enumerate(new, 1)}
    table = np.array([np.nan, *(position[label] for label in old)])
    return np.asarray(table[np.nan_to_num(codes).astype(int)])
