"""The meaning of scalar maths in compiled code, where it differs from Python's by never raising."""

import math
from typing import Any

_UNARY = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs lgamma "
    "log log10 log1p log2 sin sinh sqrt tan tanh"
)
_BINARY = "atan2 copysign fmod hypot nextafter pow"

# Each function of `math` that is the C library's, with its C name and its number of arguments.
LIBM: dict[Any, tuple[str, int]] = {
    **{getattr(math, name): (name, 1) for name in _UNARY.split()},
    **{getattr(math, name): (name, 2) for name in _BINARY.split()},
    math.gamma: ("tgamma", 1),
}


def to_int(x: float) -> int:
    """Truncate to int64, saturating. NaN gives 0."""
    return 0 if x != x else int(min(max(x, -(2**63)), 2**63 - 1))
