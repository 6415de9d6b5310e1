"""C routines of NumPy, SciPy and the C library, callable from compiled code and from Python."""

from __future__ import annotations

import ctypes
import importlib
import re
import sys
from functools import cached_property
from typing import Any

import numpy as np

from ppl.jit.signature import Signature


class External:
    """A C routine. Its library is opened when its address is first needed."""

    def __init__(self, library: str, name: str, signature: Signature) -> None:
        self.library, self.name, self.signature = library, name, signature
        self.symbol = f"ppl.{library}.{name}.{'.'.join(signature.parameters)}"
        # Cython gives each of its routines a last parameter, `skip_dispatch`, to pass as 0.
        self.padding = (0,) if library == "special" else ()
        self.c_signature = Signature(
            signature.returns, signature.parameters + ("int",) * len(self.padding)
        )

    def __repr__(self) -> str:
        return f"external({self.library}, {self.name}, {self.signature})"

    def __call__(self, *args: Any) -> Any:
        return self.c_signature.call(self.address, *args, *self.padding)

    @cached_property
    def address(self) -> int:
        if self.library == "special":
            return _special_address(self.name, self.signature)
        routine = getattr(ctypes.CDLL(_library_path(self.library)), self.name)
        return ctypes.cast(routine, ctypes.c_void_p).value or 0


def external(library: str, name: str, returns: Any, *parameter_types: Any) -> External:
    """Declare a routine of "random" (NumPy), "special" (SciPy) or "libm"."""
    if library not in ("random", "special", "libm"):
        raise ValueError(f"unknown library {library!r}")
    return External(library, name, Signature.of(returns, parameter_types))


def rng_address(generator: np.random.Generator | None) -> int:
    """The pointer that NumPy's random routines take. It is valid while the generator lives."""
    if generator is None:
        return 0
    return _capsule_address(generator.bit_generator.capsule, b"BitGenerator")


def _library_path(library: str) -> str | None:
    if library == "random":
        return importlib.import_module("numpy.random._generator").__file__
    return "ucrtbase" if sys.platform == "win32" else None


# Prototypes of our own, since the attributes of ctypes.pythonapi are shared by the whole process.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _special_address(name: str, signature: Signature) -> int:
    """Among the versions of a fused function, find the one whose C declaration matches."""
    c_types = {
        "float": "double",
        "int": "(long|Py_ssize_t)",
        "Floats": r"double \*",
        "None": "void",
    }
    parameters = ", ".join(c_types[kind] for kind in signature.parameters)
    wanted = rf"{c_types[signature.returns]} \({parameters}, int __pyx_skip_dispatch\)"
    exported = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    for key, capsule in exported.items():
        if key.endswith(name) and re.fullmatch(r"(__pyx_fuse_[\d_]+)?", key.removesuffix(name)):
            declaration = _capsule_name(capsule)
            if re.fullmatch(wanted, declaration.decode()):
                return _capsule_address(capsule, declaration)
    raise LookupError(f"scipy.special.cython_special has no {name} with {signature}")
