"""Python objects as data, and the merging of sources."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ppl.data import load

NA = np.nan


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int8(3), 3),
        (np.array(True), 1),
        ((Decimal("0.5"), None, np.float32(2)), [0.5, NA, 2]),
        ([range(2), np.array([2, 3])], [[0, 1], [2, 3]]),
        (np.ma.masked_equal([[1, -9]], -9), [[1, NA]]),
        ([np.ma.masked_equal([1, -9], -9), [np.ma.masked, 2]], [[1, NA], [NA, 2]]),
        (np.array([1, None], object), [1, NA]),
        (np.arange(4).reshape(2, 2).T, [[0, 2], [1, 3]]),
        (pd.Series([1, None], index=[5, 2], dtype="Int64"), [1, NA]),
        (pd.Series([True, None], dtype="boolean"), [1, NA]),
        (pd.Series(["b", None, "a"]), [2, NA, 1]),
        (pd.DataFrame({"a": [1, 2], "b": [None, 4]}), [[1, NA], [2, 4]]),
        ([["b", "a"], ["c", None]], [[2, 1], [3, NA]]),
    ],
)
def test_values(value, expected):
    values = load({"x": value})["x"].values
    assert_array_equal(values, np.array(expected, float), strict=True)
    assert values.flags.c_contiguous


def test_a_data_frame_is_its_columns_and_a_categorical_keeps_its_order():
    dose = pd.Categorical(["high", None, "low"], ["low", "mid", "high"])
    data = load(pd.DataFrame({"dose": dose, "y": [1, 2, 3]}), None, [{"N": 3}])
    assert list(data) == ["dose", "y", "N"]
    assert_array_equal(data["dose"].values, [3, NA, 1])
    assert (data["dose"].labels, data["dose"].unless_index) == (("low", "mid", "high"), None)


def test_the_callers_arrays_are_left_alone():
    x, y = np.array([1.0, NA]), np.ma.array([1.0, 2.0], mask=[0, 1])
    data = load({"x": x, "y": y, "z": x}, {"x": [None, 2]})
    assert_array_equal(x, [1, NA])
    assert_array_equal(y.data, [1, 2])
    assert x.flags.writeable
    assert not np.shares_memory(x, data["z"].values)
    assert not any(datum.values.flags.writeable for datum in data.values())


def test_loading_a_dataset_again_copies_nothing():
    data = load({"x": [1, 2], "bad": [1, [2]]})
    assert all(again is data[name] for name, again in load(data).items())


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        ([1, None, 3], [1, 2], [1, 2, 3]),
        ([[1], [2]], [[None, 3]], [[1, 3], [2, NA]]),
        (4, [4], [4]),
        (NA, 4, 4),
        (["z", None], [None, "a"], [2, 1]),
        (pd.Categorical(["z", None], ["z", "a"]), ["z", "a"], [1, 2]),
        (pd.Categorical(["z", None], ["z", "a"]), [1, 2], [1, 2]),
    ],
)
def test_sources_merge_cell_by_cell(first, second, merged):
    for sources in ([{"x": first}, {"x": second}], [{"x": second}, {"x": first}]):
        assert_array_equal(load(sources)["x"].values, np.array(merged, float), strict=True)


def test_small_files_import_no_heavy_library(save):
    files = [save("a.json", '{"a": 1}'), save("b.R", "b <- 2"), save("c.csv", "c\n3")]
    script = "import sys, ppl.data; ppl.data.load(sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, *files], text=True).split()
    assert not {"pandas", "rdata", "scipy", "numba"} & set(modules)
