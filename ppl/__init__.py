"""A compiler for the BUGS language.

fit = ppl.Model.from_file("model.bug").sample("data.json")
print(fit.summary())
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ppl.errors import (
    ConvergenceWarning,
    DataError,
    ModelError,
    ModelWarning,
    OptionError,
    PplError,
)

if TYPE_CHECKING:
    from ppl.analysis.fit import Fit, compare, load
    from ppl.api import Model
    from ppl.results.draws import Draws
    from ppl.results.summary import Summary

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "DataError",
    "Draws",
    "Fit",
    "Model",
    "ModelError",
    "ModelWarning",
    "OptionError",
    "PplError",
    "Summary",
    "compare",
    "load",
]

# Loaded on first use: the command line must configure NumPy before anything imports it.
_HOMES = {
    "Draws": "ppl.results.draws",
    "Fit": "ppl.analysis.fit",
    "Model": "ppl.api",
    "Summary": "ppl.results.summary",
    "compare": "ppl.analysis.fit",
    "load": "ppl.analysis.fit",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ppl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
