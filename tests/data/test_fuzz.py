"""Any array survives each format, and any damage to a file is read or cleanly refused."""

import json

import numpy as np
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from ppl.data import Datum, load, load_starts, parse_settings, write
from ppl.errors import DataError, OptionError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TEXTS = {
    "a.json": '{"N": 2, "g": ["a", "b"], "Y": [[1.5, null], [true, -4e2]], "N": [2]}',
    "b.json": '[{"a": 1, "b": [1, "NaN"]}, {"a": 2}]',
    "c.R": 'N <- 2L; "g" <- structure(2:1, levels = c("a", "b"), class = "factor")\n'
    "Y <- structure(c(a = 1, NA, 3:4), dim = as.integer(c(2, 2)))\nN = 2",
    "d.R": 'd <- structure(list(1:2, c(1, T)), names = c("a", "b"), class = "data.frame")',
    "e.txt": "list(Y = structure(.Data = c(1, NA), .Dim = c(2, 1)))\nx[] Y[,2]\na 2\nb 4\nEND\n",
    "f.csv": 'Title\ng,x,x\n"a",1.5,\n\nb,NA,2\n',
    "g.tsv": "g;x\na;1,5\nb;\n",
}
PIECES = [
    *"()[]{},;:=\"'`#.-\\\n\t _0\xa0\u0663",
    *["NA", "NULL", "null", "END", "1e999", "99999999999", "[]", "c(", "c()", "list(", "list()"],
    *["structure(", "dim = ", "levels = ", "names = ", '"x"', "x[]", "<-", "Inf", "integer(0)"],
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@st.composite
def damaged(draw, content, pieces):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(pieces) + content[start + draw(st.integers(0, 5)) :]
    return content


def assert_read_or_refused(path):
    for reader in (lambda: [load(path)], lambda: load_starts(path)):
        try:
            found = [datum for dataset in reader() for datum in dataset.values()]
        except DataError as error:
            found = [error]
        for datum in found:
            if isinstance(datum, Datum):
                assert datum.values.dtype == float
                codes = datum.values[~np.isnan(datum.values)]
                assert not datum.labels or set(codes) <= set(range(1, len(datum.labels) + 1))
            else:
                assert path.name in str(datum)


@pytest.mark.parametrize("name", TEXTS)
@settings(max_examples=150)
@given(data=st.data())
def test_damaged_text(folder, name, data):
    text = data.draw(damaged(TEXTS[name], st.sampled_from(["", *PIECES])))
    (folder / name).write_text(text, encoding="utf-8")
    assert_read_or_refused(folder / name)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["h.npz", "i.rds"])
@given(data=st.data())
def test_damaged_binary(folder, name, data):
    variables = {"Y": np.eye(2), "g": np.array(["a", "b"])}
    if name == "h.npz":
        np.savez(folder / name, **variables)
    else:
        rdata.write_rds(folder / name, variables, compression=None)
    content = bytearray((folder / name).read_bytes())
    for position in data.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=3)):
        content[position] = data.draw(st.integers(0, 255))
    (folder / name).write_bytes(content)
    assert_read_or_refused(folder / name)


@given(damaged("x=c(1, 2)", st.sampled_from(PIECES)))
def test_damaged_setting(setting):
    try:
        (datum,) = parse_settings([setting]).values()
    except OptionError as error:
        assert error.where == "--set"
    else:
        assert isinstance(datum, Datum)


@given(arrays(float, array_shapes(min_dims=0, max_dims=3, max_side=3)))
def test_write_is_strict_json_that_loads_exactly(folder, values):
    write(folder / "out.json", {"a.b": values})
    json.loads((folder / "out.json").read_text(), parse_constant=pytest.fail)
    found = load(folder / "out.json")["a.b"].values
    assert_array_equal(found, values, strict=True)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(values[values == 0]))


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=4)))
def test_a_matrix_survives_each_text_format(folder, values):
    cells = np.array([repr(x) for x in values.ravel().tolist()], object).reshape(values.shape)
    cells = np.vectorize(lambda x: x.replace("nan", "NA").replace("inf", "Inf"), [object])(cells)
    columns = range(1, values.shape[1] + 1)
    rows = "\n".join(" ".join(row) for row in cells)
    (folder / "m.txt").write_text(
        f"R <- structure(c({', '.join(cells.T.flat)}), dim = c{values.shape})\n"
        f"list(B = structure(.Data = c({','.join(cells.flat)}), .Dim = c{values.shape}))\n"
        f"{' '.join(f'T[,{j}]' for j in columns)}\n{rows}\nEND"
    )
    (folder / "m.csv").write_text(f"{' '.join(f'x{j}' for j in columns)}\n{rows}".replace(" ", ","))
    data = load(folder / "m.txt", folder / "m.csv")
    for name in "RBT":
        assert_array_equal(data[name].values, values)
    assert_array_equal(np.transpose([data[f"x{j}"].values for j in columns]), values)
