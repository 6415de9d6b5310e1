import numpy as np
import pytest

from ppl.expr import sets
from ppl.expr.nodes import Cell, Loop, Pick
from ppl.expr.ragged import LONG, split_by
from ppl.expr.walk import mark_reads


@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (5, 0), (30, 7), (7, 30)])
def test_sets_agree_with_numpy(sizes):
    first, second = (np.random.default_rng(size).integers(-9, 9, (size, 2)) for size in sizes)
    np.testing.assert_array_equal(sets.distinct(first), np.unique(first))
    np.testing.assert_array_equal(sets.union(first, second), np.union1d(first, second))
    np.testing.assert_array_equal(sets.intersection(first, second), np.intersect1d(first, second))
    np.testing.assert_array_equal(sets.difference(first, second), np.setdiff1d(first, second))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_a_table_gives_what_sorting_does(dtype):
    items = np.random.default_rng(1).choice([-128, -3, 5, 127], 2 * LONG).astype(dtype)
    np.testing.assert_array_equal(sets.distinct(items), np.unique(items), strict=True)


@pytest.mark.parametrize("labels", [(0, 7, 65_535), (0, 7, 65_536), (-1, 7, 9)])
def test_many_rows_split_by_their_labels(labels):
    borne = np.random.default_rng(1).choice(labels, 2 * LONG)
    for label, (found, rows) in zip(labels, split_by(borne), strict=True):
        assert found == label
        np.testing.assert_array_equal(rows, np.flatnonzero(borne == label))


def test_the_marked_cells_are_those_that_some_row_reads():
    start, count = np.array([0, 0, 5, 9]), np.array([2, 2, 0, 1])
    sums = Loop("+", start, count, Cell(10 + np.arange(10)))
    pick = Pick(np.array([0, 0, 1]), np.array([2, 2, 1]), np.array([2, 2, 1]), Cell(3), sums)
    marks = np.zeros(20, bool)
    mark_reads(pick * Cell(np.array([4, 4, 6])), marks)
    assert np.flatnonzero(marks).tolist() == [3, 4, 6, 10, 11]
