"""Finds or builds each function's object code, and loads it into the process."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import itertools
import sys
import threading
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakValueDictionary

import llvmlite
import llvmlite.binding as llvm

from ppl.jit import backend
from ppl.jit.cache import Cache, default_folder
from ppl.jit.foreign import External
from ppl.jit.function import Function


class Loaded:
    """Machine code in memory. It is unloaded once nothing refers to it."""

    def __init__(self, function: Function, code: bytes) -> None:
        library = llvm.JITLibraryBuilder().add_object_img(code).export_symbol(function.symbol)
        imports = [callee for callee in _callees(function) if not _is_inline(callee)]
        for callee in imports:
            library.import_symbol(callee.symbol, callee.address)
        self._callees = [callee.loaded for callee in imports if isinstance(callee, Function)]
        # The process supplies the C library. Linking raises if any symbol is still undefined.
        self._library = library.add_current_process().link(_engine(), f"ppl{next(_serial)}")
        self.address: int = self._library[function.symbol]


_lock = threading.RLock()
_serial = itertools.count()
_in_memory: WeakValueDictionary[str, Loaded] = WeakValueDictionary()
_recent: deque[Loaded] = deque(maxlen=1000)  # kept for the next model, which may share them


def load(functions: Iterable[Function]) -> None:
    """Set `loaded` on each function, and on those that it calls."""
    with _lock:
        missing: dict[Function, None] = {}
        for function in functions:
            _find_missing(function, missing)
        if not missing:
            return
        builder = Builder(Cache(default_folder()))
        code = builder.objects(missing)
        for function in missing:
            function.loaded = _in_memory.get(function.symbol)
            if function.loaded is None:
                function.loaded = Loaded(function, code[function.symbol])
                _in_memory[function.symbol] = function.loaded
                _recent.append(function.loaded)


def _find_missing(function: Function, missing: dict[Function, None]) -> None:
    """Add what is not yet in memory, each function after those that it calls."""
    function.loaded = function.loaded or _in_memory.get(function.symbol)
    if function.loaded is None and function not in missing:
        for callee in _callees(function):
            if isinstance(callee, Function) and not callee.inline:
                _find_missing(callee, missing)
        missing[function] = None


def _is_inline(callee: Function | External) -> bool:
    return isinstance(callee, Function) and callee.inline


def _callees(function: Function) -> list[Function | External]:
    """What a function calls, directly or from within the kernels inlined into it."""
    found: dict[str, Function | External] = {}
    stack = list(function.callees)
    while stack:
        callee = stack.pop()
        if callee.symbol not in found:
            found[callee.symbol] = callee
            if isinstance(callee, Function) and callee.inline:
                stack.extend(callee.callees)
    return list(found.values())


class Builder:
    """Compiles whatever a cache lacks."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def objects(self, functions: Iterable[Function]) -> dict[str, bytes]:
        code = {}
        for symbol, function in {function.symbol: function for function in functions}.items():
            key = f"{_toolchain()} {symbol} object"
            content = self.cache.read(key)
            if content is None:
                content = backend.target_machine().emit_object(self.module(function))
                self.cache.write(key, content)
            code[symbol] = content
        self.cache.trim()
        return code

    def module(self, function: Function) -> llvm.ModuleRef:
        """The function's optimised LLVM module."""
        inline = [c for c in _callees(function) if isinstance(c, Function) and c.inline]
        source = self._bitcode(function) if function.inline else _llvm_ir(function)
        return backend.optimised(source, [(c.symbol, self._bitcode(c)) for c in inline])

    def _bitcode(self, function: Function) -> bytes:
        key = f"{_toolchain()} {function.symbol} bitcode"
        content = self.cache.read(key)
        if content is None:
            content = backend.bitcode(_llvm_ir(function))
            self.cache.write(key, content)
        return content


def _llvm_ir(function: Function) -> str:
    from ppl.jit.frontend import llvm_ir

    return llvm_ir(function)


@functools.cache
def _engine() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(
        backend.target_machine(), use_jit_link=backend.USE_JITLINK, suppress_errors=False
    )


@functools.cache
def _toolchain() -> str:
    """A hash of all that turns a function into machine code, found without importing Numba."""
    digest = hashlib.sha256(repr((sys.version, llvmlite.__version__, backend.processor())).encode())
    numba = importlib.util.find_spec("numba")
    assert numba is not None and numba.origin is not None
    numba_version = Path(numba.origin).with_name("_version.py")
    for path in (numba_version, *sorted(Path(__file__).parent.glob("*.py"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()
