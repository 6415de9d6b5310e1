"""Routines and schedules, compiled and interpreted."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ppl import jit
from ppl.jit import Floats, Generated, Ints, Routine, Schedule, ints, kernel, run, run_part

NAMESPACE = {name: getattr(jit, name) for name in jit.__all__}


def generated(*lines, comment="", **names):
    body = "".join(f"    {line}\n" for line in lines)
    return Generated(
        f"{comment}def routine(a, v, out, rng, first, last):\n{body}", NAMESPACE | names
    )


SCALE = generated(
    "x, table, total = floats(a[1]), ints(a[2]), 0.0",
    "for i in range(first, last):",
    "    out[a[3] + i] = real(a[4]) * x[table[i]]",
    "    total = accumulate(total, x[i])",
    "return total",
)
BOTH_WAYS = pytest.mark.parametrize("way", ["__call__", "interpret"])


def scale(factor):
    return Routine(SCALE, np.arange(6.0)[::2], np.array([2, 0, 1], np.int32), 1, factor)


@kernel
def count(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    v[0] = 10 * v[0] + a[1]
    return last - first


@kernel
def reverse(x: Floats, sizes: Ints, y: Floats, work: Floats, rng: int) -> None:
    for i in range(sizes[0]):
        y[i] = x[sizes[0] - 1 - i]


@BOTH_WAYS
def test_a_routine_reads_each_kind_of_argument(way):
    v = np.zeros(4)
    assert getattr(scale(-0.5), way)(v, None, 0, 3) == 6
    assert v.tolist() == [0, -2, 0, -1]


@BOTH_WAYS
def test_a_schedule_runs_in_order_and_adds_results(way):
    routines = [Routine(count, digit) for digit in range(4)]
    schedule = Schedule.from_arrays(routines, [3, 1, 3], [0, 0, 5], [1, 2, 9])
    assert schedule.runs == [(routines[3], 0, 1), (routines[1], 0, 2), (routines[3], 5, 9)]
    assert len(schedule) == 3
    v = np.zeros(1)
    assert getattr(schedule, way)(v, None) == 7
    assert v[0] == 313
    assert getattr(Schedule([]), way)(v, None) == 0


@BOTH_WAYS
def test_generated_code_reaches_schedules_routines_and_procedures(way):
    code = generated(
        "total = run(a[1], v, rng) + run_part(a[1], 1, 2, v, rng) + invoke(a[2], v, rng, 0, 3)",
        "apply(a[3], at(v, 1), ints(a[4]), at(v, 4), v, rng)",
        "return total",
    )
    schedule = Schedule([(Routine(count, 1), 0, 10), (Routine(count, 2), 0, 100)])
    v = np.zeros(7)
    routine = Routine(code, schedule, scale(1.0), reverse, np.array([3]))
    assert getattr(routine, way)(v, None, 0, 0) == 216
    assert v.tolist() == [122, 4, 0, 2, 2, 0, 4]


def test_plain_python_follows_real_addresses_once_they_are_linked():
    schedule, v = Schedule([(Routine(count, 7), 0, 2)]), np.zeros(1)
    assert ints(schedule.address)[0] == 1
    with pytest.raises(RuntimeError, match="before it was linked"):
        run(schedule.address, v, 0)
    jit.link(schedule)
    assert run_part(schedule.address, 0, 1, v, 0) == 2
    assert v[0] == 7


@pytest.mark.parametrize("cell", ["v[first]", "floats(a[1])[first]", "at(v, first)[0]"])
@pytest.mark.parametrize("index", [-1, 2])
def test_the_interpreter_checks_both_bounds(cell, index):
    for line in (f"x = {cell}", f"{cell} = 1.0"):
        routine = Routine(generated(line, "return 0.0"), np.zeros(2))
        with pytest.raises(IndexError):
            routine.interpret(np.zeros(2), None, index, 0)


def test_identity_ignores_comments_and_unused_names_only():
    def symbol(line="return f(K)", **changes):
        return generated(line, **{"f": math.exp, "K": 1.0} | changes).symbol

    assert symbol() == symbol(comment="# mu[i]\n") == symbol(unused=2)
    others = [symbol(), symbol(K=1), symbol(K=2.0), symbol(f=math.log), symbol("return -f(K)")]
    assert len(set(others)) == len(others)


def test_identity_follows_the_constants_of_indirect_callees():
    def outer(limit):
        module = {"kernel": kernel, "LIMIT": limit}
        exec(
            "@kernel\ndef inner(x: float) -> float: return min(x, LIMIT)\n"
            "@kernel\ndef outer(x: float) -> float: return inner(x)",
            module,
        )
        return module["outer"]

    assert outer(1.0).symbol == outer(1.0).symbol
    assert [outer(limit).native(5.0) for limit in (1.0, 2.0)] == [1.0, 2.0]


def test_sources_are_listed_once_in_order_of_use():
    top = generated("return run(a[1], v, rng)")
    twin = Generated(f"# again\n{SCALE.source}", NAMESPACE)
    schedule = Schedule([(scale(1.0), 0, 1), (Routine(twin), 0, 0), (Routine(count, 1), 0, 1)])
    assert jit.generated_sources(Routine(top, schedule)) == [top, SCALE]


def test_threads_compile_and_run_at_once():
    shared = Routine(generated("return 0.125 * last"))

    def work(k):
        code = generated(f"return {k % 4} + invoke(a[1], v, rng, 0, 8)")
        return Routine(code, shared)(np.zeros(1), None, 0, 0)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [1, 2, 3, 4] * 2
