"""Compiled code computes what Python does, and never traps where Python would raise."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from ppl.jit import (
    Floats,
    Generated,
    Ints,
    Routine,
    at,
    bits,
    external,
    kernel,
    real,
    rng_address,
    select,
)
from ppl.jit.scalar import LIBM

WIDTH = 8
WEIGHTS = (0.5, 1.5, 4.0)
STEPS = (1, -2, 3)
LARGE = np.float64(1e300)
LEAST = -(2**63)
normal = external("random", "random_standard_normal", float, int)
xlogy = external("special", "xlogy", float, float, float)
cube_root = external("libm", "cbrt", float, float)


def tabulate(expressions):
    """Code that evaluates each expression in the floats x and y and the integers m and n."""
    lines = ["x, y, m, n = real(a[1]), real(a[2]), a[3], a[4]"]
    lines += [f"out[{k}] = {expression}" for k, expression in enumerate(expressions)]
    body = "".join(f"    {line}\n" for line in [*lines, "return 0.0"])
    namespace = {"math": math, "real": real, "bits": bits, "select": select}
    return Generated(f"def routine(a, v, out, rng, first, last):\n{body}", namespace)


def evaluate(expression, x=0.0, y=0.0, m=0, n=0):
    v = np.zeros(1)
    Routine(tabulate([expression]), x, y, m, n)(v, None, 0, 0)
    return v[0]


OPERATORS = ["+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!="]
EXPRESSIONS = [
    *(f"{p} {op} {q}" for op in OPERATORS for p, q in ("xy", "mn", "xn")),
    *(f"m {op} n" for op in ("//", "%", "&", "|", "^")),
    *(f"{f}({p})" for f in ("abs", "int", "float", "bool", "-", "+", "not ") for p in "xm"),
    *(f"{f}({p})" for f in ("min", "max") for p in ("x, y", "m, n", "x, n, y")),
    *(f"math.{f}(x)" for f in ("floor", "ceil", "trunc", "isnan", "isinf", "isfinite")),
    *(f"math.{f.__name__}({', '.join('xy'[:arity])})" for f, (_, arity) in LIBM.items()),
    *("x ** y", "x ** n", "x ** 3", "m ** 2", "m << 3", "m >> 2", "~m", "x % y", "real(bits(x))"),
    *("select(x < y, x, n)", "select(m, x, y)", "x if m < n < 5 else n", "x < y and m < n"),
]
TABLE = tabulate(EXPRESSIONS)


@given(st.floats(), st.floats(), st.integers(-7, 7), st.integers(-7, 7))
def test_machine_code_agrees_with_the_interpreter(x, y, m, n):
    routine = Routine(TABLE, x, y, np.int64(m), np.int64(n))
    compiled, interpreted = np.zeros((2, len(EXPRESSIONS)))
    routine(compiled, None, 0, 0)
    routine.interpret(interpreted, None, 0, 0)
    agree = np.isclose(compiled, interpreted, rtol=1e-15, atol=1e-323, equal_nan=True)
    assert [e for e, ok in zip(EXPRESSIONS, agree, strict=True) if not ok] == []


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("x / y", {"x": -1.0}, -math.inf),
        ("m / n", {}, math.nan),
        ("m // n", {"m": 3}, 0),
        ("m // n", {"m": LEAST, "n": -1}, LEAST),
        ("m % n", {"m": 3}, 0),
        ("math.log(x)", {}, -math.inf),
        ("math.sqrt(x)", {"x": -1.0}, math.nan),
        ("int(x)", {"x": math.nan}, 0),
        ("int(x)", {"x": -math.inf}, LEAST),
        ("min(x, y)", {"x": math.nan}, math.nan),
        ("max(x, y)", {"y": math.nan}, math.nan),
        ("round(x)", {"x": 2.5}, 2),
        ("x // y", {"x": -7.0, "y": 2.0}, -4),
    ],
)
def test_edges_give_values(expression, values, expected):
    np.testing.assert_equal(evaluate(expression, **values), expected)


@kernel
def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@kernel(inline=True)
def is_odd(n: int, negate: bool) -> bool:
    return (fibonacci(n) % 2 == 1) != negate


@kernel
def loops(x: Floats, counts: Ints, start: int, stop: int, step: int) -> None:
    total = 0
    for i in range(start, stop, step):
        if i == 3:
            continue
        total += WEIGHTS[i % len(WEIGHTS)]
        counts[0] += is_odd(abs(i), False)
    for stride in STEPS:
        total *= stride
    width, rest = WIDTH, at(x, 1)
    while True:
        width *= 2
        if width > stop * 10:
            break
    x[0], rest[0] = min(total, LARGE), width
    x[0], x[1] = x[1], x[0]


@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(-3, 3).filter(bool))
def test_loops_tuples_and_calls_agree_with_python(start, stop, step):
    results = []
    for function in (loops, loops.native):
        x, counts = np.zeros(2), np.zeros(1, np.int64)
        function(x, counts, start, stop, step)
        results.append([*x, *counts])
    assert results[0] == results[1]


def test_an_inline_kernel_also_runs_alone():
    assert is_odd.native(4, False) is True
    assert is_odd.native(4, True) is False


@kernel
def noisy(rng: int, x: float, k: int) -> float:
    return normal(rng) + xlogy(k, cube_root(x))


def test_externals_are_numpy_scipy_and_libm():
    x, k = np.array([[1.0], [8.0], [27.0]]), np.array([0, 2])
    expected = np.random.default_rng(1).standard_normal((3, 2)) + special.xlogy(k, np.cbrt(x))
    np.testing.assert_allclose(noisy.vectorised(x, k, rng=np.random.default_rng(1)), expected)
    generator = np.random.default_rng(1)
    assert noisy(rng_address(generator), 1.0, 0) == expected[0, 0]


def test_vectorised_keeps_empty_and_scalar_shapes():
    assert fibonacci.vectorised(np.empty((0, 2))).shape == (0, 2)
    assert fibonacci.vectorised(10).tolist() == 55


@pytest.mark.parametrize("library", ["random", "special", "libm"])
def test_a_missing_routine_raises_when_it_is_loaded(library):
    source = "def routine(a, v, out, rng, first, last):\n    return absent(v[0])"
    code = Generated(source, {"absent": external(library, "no_such_routine", float, float)})
    with pytest.raises((AttributeError, LookupError), match="no_such_routine"):
        Routine(code)(np.zeros(1), None, 0, 0)


@pytest.mark.parametrize("expression", ["v[x]", "unknown(x)", "v", "math.log(x, y)", "a[0] + v"])
def test_ill_typed_code_is_refused_with_its_line(expression):
    from numba.core.errors import TypingError

    with pytest.raises(TypingError, match=r"<generated>.{1,10}3"):
        evaluate(expression)


def test_unsafe_calls_from_python_are_refused():
    counts = np.zeros(1, np.int64)
    for x in (np.zeros(2, np.float32), np.zeros(4)[::2]):
        with pytest.raises(TypeError, match="contiguous array of float64"):
            loops.native(x, counts, 0, 0, 1)
    with pytest.raises(TypeError, match="expected 5 arguments"):
        loops.native(np.zeros(2), counts)
    with pytest.raises(TypeError, match="needs a generator"):
        noisy.vectorised(1.0, 1)


def test_a_kernel_needs_annotations_and_no_closure():
    with pytest.raises(TypeError, match="lacks annotations"):
        kernel(lambda x: x)
    scale = 2.0

    def scaled(x: float) -> float:
        return scale * x

    with pytest.raises(TypeError, match="only globals"):
        kernel(scaled)
