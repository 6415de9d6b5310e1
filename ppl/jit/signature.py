"""The types that compiled functions take and return, and calls to machine code from Python."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]

_KINDS = {float: "float", int: "int", bool: "bool", None: "None", Floats: "Floats", Ints: "Ints"}
_C_TYPES: dict[str, Any] = {
    "float": ctypes.c_double,
    "int": ctypes.c_int64,
    "bool": ctypes.c_bool,
    "None": None,
    "Floats": ctypes.c_void_p,
    "Ints": ctypes.c_void_p,
}
ELEMENTS = {"Floats": np.dtype(np.float64), "Ints": np.dtype(np.int64)}


class Signature(NamedTuple):
    """A C signature, each type given by its name in annotations."""

    returns: str
    parameters: tuple[str, ...]

    @classmethod
    def of(cls, returns: Any, parameters: Iterable[Any]) -> Signature:
        return cls(_kind(returns), tuple(map(_kind, parameters)))

    def call(self, address: int, *args: Any) -> Any:
        """Run the machine code at `address`, without the GIL."""
        if not address:
            raise RuntimeError("a routine was called before it was linked")
        if len(args) != len(self.parameters):
            raise TypeError(f"expected {len(self.parameters)} arguments, got {len(args)}")
        return _prototype(self)(address)(*map(_to_c, self.parameters, args))


ROUTINE = Signature("float", ("Ints", "Floats", "Floats", "int", "int", "int"))
PROCEDURE = Signature("None", ("Floats", "Ints", "Floats", "Floats", "int"))


def _kind(annotation: Any) -> str:
    kind = annotation if isinstance(annotation, str) else _KINDS.get(annotation)
    if kind not in _C_TYPES:
        raise TypeError(f"compiled code has no type {annotation!r}: use {', '.join(_C_TYPES)}")
    return kind


@functools.cache
def _prototype(signature: Signature) -> Callable[[int], Callable[..., Any]]:
    return ctypes.CFUNCTYPE(*(_C_TYPES[k] for k in (signature.returns, *signature.parameters)))


def _to_c(kind: str, value: Any) -> Any:
    if kind in ELEMENTS and isinstance(value, np.ndarray):
        if value.dtype != ELEMENTS[kind] or not value.flags.c_contiguous:
            raise TypeError(f"{kind} must be a contiguous array of {ELEMENTS[kind]}")
        return value.ctypes.data
    return value
