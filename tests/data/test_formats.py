"""Every format, in the forms that people save it, gives the same arrays."""

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_array_equal

from ppl.data import load, load_starts, parse_settings
from ppl.errors import DataError

NA = np.nan
EXPECTED = {"N": 2, "x": [-1, 0.5], "Y": [[1, 2, NA], [4, 5, 6]]}
SAME_DATA = {
    "json": '{"N": 2, "x": [-1, 5e-1], "Y": [[true, 2, null], [4, 5, 6]]}',
    "json, quoted": '# note\n{"N": 2, "x": ["-1", 0.5], "Y": [[1, 2, "NA"], [4, 5, 6]]}',
    "old dump": '"N" <-\n2\n`x` <- c(-1, .5); Y <-\nstructure(c(1, 4, 2, 5, NA, 6),\n'
    ".Dim = as.integer(c(2,\n3)))",
    "new dump": "N = 2L  # rows\nx <- c(a = -1, `b c` = 5e-01)\nY <- structure(c(TRUE, 4L, 2, 5, "
    'NA_real_, 6), dim = 2:3, dimnames = list(c("a", NA), NULL))',
    "dput": "list(N = 2L, x = c(-1, 0.5), Y = structure(c(1, 4, 2, 5, NA, 6), dim = 2:3))",
    "named list": "data <- list(N = 2, x = c(-1, .5), Y = structure(c(1,4,2,5,NA,6), .Dim = 2:3))",
    "old dput": "structure(list(2, c(-1, .5), structure(c(1, 4, 2, 5, NA, 6), .Dim = 2:3)), "
    '.Names = c("N", "x", "Y"))',
    "winbugs": "list(N=2,x=c(- 1,\xa05.0E-1), # note\n"
    "Y=structure(. Data=c(1:2,NA, # row 1\n4,5,6),.\n\tDim=c(2,3)))",
    "list and table": "list(N = 2)\nx[] Y[,1] Y[ ,2]\tY[,3]\n-1 1 2 NA\n\n.5 4 # note\n5 6\nEND\n",
    "two tables": "Y[1,] Y[2,]\n1 4\n2 5\nNA 6\nEND\nx[] -1 0.5 END\nlist(N = 2)",
    "split matrix": "Y[,3] x[]\nNA -1\n6 .5\nEND\nY[,1] Y[,2]\n1 2\n4 5\nEND\nlist(N = 2)",
}


def assert_holds(dataset, expected):
    assert dataset.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(dataset[name].values, np.array(values, float), strict=True)


@pytest.mark.parametrize("form", SAME_DATA)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_text_formats_agree(read, form, mark, newline):
    assert_holds(read("data.txt", mark + SAME_DATA[form].replace("\n", newline)), EXPECTED)


def test_r_fills_the_first_index_fastest_and_winbugs_the_last(read):
    data = read(
        "d", "list(R = structure(1:24, dim = 2:4), B = structure(.Data = 1:24, .Dim = 2:4))"
    )
    cells = np.arange(1, 25)
    assert_holds(data, {"R": cells.reshape(4, 3, 2).T, "B": cells.reshape(2, 3, 4)})


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("-1:2", [-1, 0, 1, 2]),
        ("3\x1f: 1", [3, 2, 1]),
        ("c(7, 1:2, 3, c(4), NULL)", [7, 1, 2, 3, 4]),
        ("c(Inf, -Inf, NaN, T, F, 1., 007)", [np.inf, -np.inf, NA, 1, 0, 1, 7]),
        ("integer(0)", []),
        ("structure(numeric(0), dim = c(0, 2))", np.empty((0, 2))),
        ("as.integer(2.7)", 2),
        (f"c({', '.join(map(str, range(5000)))})", range(5000)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_r_values(read, text, values):
    assert_holds(read("data.R", f"x <- {text}"), {"x": values})


def test_names_that_look_like_constants(read):
    data = read("data.txt", "list(N = 1, T = 2, NA. = 3, Inf.rate = 4, c = 5, END = 6)")
    assert_holds(data, {"N": 1, "T": 2, "NA.": 3, "Inf.rate": 4, "c": 5, "END": 6})


def test_stan_json(read):
    data = read("data.json", '{"x": ["Inf", "-Infinity", "+inf", "NaN", NaN], "none": []}')
    assert_holds(data, {"x": [np.inf, -np.inf, np.inf, NA, NA], "none": []})


def test_r_factors_text_and_data_frames(read):
    data = read(
        "data.R",
        'd <- structure(list(f = structure(c(2L, NA), levels = c("z", "a"), class = "factor"),\n'
        '  g = c("b \\"x\\"", "\\u00e9"), y = 1:2), class = "data.frame", row.names = c(NA, -2L))',
    )
    assert isinstance(data.pop("d"), DataError)
    assert_holds(data, {"f": [2, NA], "g": [1, 2], "y": [1, 2]})
    assert (data["f"].labels, data["f"].unless_index) == (("z", "a"), None)
    assert data["g"].labels == ('b "x"', "\xe9")
    assert isinstance(data["g"].unless_index, DataError)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.json", '{"a": [[1], []], "b": {"N": 3}, "c": [1, "x"], "d": null, "N": 2}'),
        ("d.R", "a <- matrix(1:4, 2); b <- list(N = 3); c <- 1:1e12; d <- NULL; N <- 2"),
    ],
)
def test_an_unreadable_variable_spares_the_others(read, name, text):
    data = read(name, text)
    assert all(isinstance(data.pop(bad), DataError) for bad in "abc")
    assert_holds(data, {"N": 2})


TABLE = {"g": [2, 1, 2], "x": [0.5, NA, -1234.25], "n": [1, 0, 1]}
SAME_TABLE = {
    "clean": "g,x,n\nb,0.5,1\na,NA,0\nb,-1234.25,1\n",
    "windows": "\ufeffg,x,n\r\nb,0.5,TRUE\r\na,,FALSE\r\nb,-1234.25,TRUE",
    "semicolons": "sep=;\ng;x;n\nb;0,5;1\na;;0\nb;-1234,25;1\n",
    "tabs": "g\tx\tn\nb\t0,5\t1\na\tNaN\t0\nb\t-1,23425E3\t1\n",
    "quoted decimals": 'g,x,n\nb,"0,5",1\na,"",0\nb,"-1234,25",1\n',
    "title": "Sites, by hand, in May, 2020\n\ng,x,n\nb,0.5,1\na,NA,0\nb,-1234.25,1\n",
    "sheet": "Sites,,,\nYear,2020,,\n,,,\ng,x,n,\nb,0.5,1,\n,,,\na,,0,\nb,-1234.25,1,\n,,,\n",
    "comments": "# a, b, c, d\n#e\ng,x,n\nb,0.5,1\n\na,NA,0\nb,-1234.25,1\n\n",
    "padded": "g , x , n\n b , 0.5\xa0, 1,\na , NA , 0,\nb, \u22121234.25 , 1,\n",
    "write.csv": '"","g","x","n"\n"1","b",0.5,1\n"2","a",NA,0\n"3","b",-1234.25,1\n',
    "write.table": '"g"\t"x"\t"n"\n"1"\t"b"\t0.5\t1\n"2"\t"a"\tNA\t0\n"3"\t"b"\t-1234.25\t1\n',
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_tables_agree(read, form):
    data = read("data.CSV", SAME_TABLE[form])
    assert_holds(data, TABLE)
    assert data["g"].labels == ("a", "b")


@pytest.mark.parametrize(
    ("text", "values"),
    [("y\n1,5\n2\n\n", [1.5, 2]), ('y\n1.234\n""\n2\n', [1.234, NA, 2]), ("y\n\n3", [3])],
)
def test_a_table_of_one_column(read, text, values):
    assert_holds(read("data.csv", text), {"y": values})


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["b", "B", "a", "NA"], ("B", "a", "b")),
        (["1_2", "1_3"], ("1_2", "1_3")),
        (["inf", "sus"], ("inf", "sus")),
        (["F", "M"], ("F", "M")),
        (["\xe9", "e\u0301 "], ("\xe9",)),
    ],
)
def test_labels_are_coded_in_code_point_order(read, cells, labels):
    datum = read("data.csv", "g,h\n" + "".join(f"{cell},x\n" for cell in cells))["g"]
    assert datum.labels == labels
    assert isinstance(datum.unless_index, DataError)


def test_a_long_table_keeps_its_coding_and_line_numbers(read):
    rows = "".join(f'{"z" if k < 999 else "a"},{k},{k},"two\nlines"\n' for k in range(1500))
    data = read("data.csv", f"g,x,y,note\n{rows}a,1500,?,\n")
    assert_array_equal(data["g"].values, [2] * 999 + [1] * 502)
    assert_array_equal(data["x"].values, range(1501))
    assert data["y"].where.endswith(":3002")


def test_npz(tmp_path):
    np.savez_compressed(tmp_path / "data.npz", **EXPECTED, g=["b", "a"])
    assert_holds(load(tmp_path / "data.npz"), EXPECTED | {"g": [2, 1]})


@pytest.mark.parametrize("compression", [None, "gzip", "bzip2", "xz"])
def test_r_binary_files(tmp_path, compression):
    objects = {name: np.array(values, float) for name, values in EXPECTED.items()}
    rdata.write_rds(tmp_path / "list.rds", objects, compression=compression)
    rdata.write_rda(tmp_path / "all.RData", objects, compression=compression)
    rdata.write_rda(tmp_path / "list.rda", {"data": objects}, compression=compression)
    for path in tmp_path.iterdir():
        assert_holds(load(path), EXPECTED)


def test_an_r_data_frame_is_its_columns_and_a_matrix(tmp_path):
    columns = {"f": pd.Categorical(["a", "z"], ["z", "a"]), "n": pd.array([3, None], "Int32")}
    rdata.write_rda(tmp_path / "data.rda", {"d": pd.DataFrame(columns)})
    data = load(tmp_path / "data.rda")
    assert_holds(data, {"f": [2, 1], "n": [3, NA], "d": [[2, 3], [1, NA]]})
    assert data["f"].labels == ("z", "a")


@pytest.mark.parametrize(
    "text",
    [
        '[{"a": 1, ".RNG.name": "base::Super-Duper"}, {"a": 2, "b": [null, 3]}]',
        "list(list(a = 1, .RNG.seed = 4), list(a = 2, b = c(NA, 3)))",
        "inits <- list(one = list(a = 1), two = list(a = 2, b = c(NA, 3)))",
        "# chain 1\nlist(a = 1)\n# chain 2\nlist(a = 2, b = c(NA, 3))",
    ],
)
def test_each_list_of_starts_is_a_chain(save, text):
    others = [save("more.txt", "list(a = 3)\nb[]\n4\nEND"), {"a": 5}]
    chains = load_starts([save("inits.txt", text), *others])
    expected = [{"a": 1}, {"a": 2, "b": [NA, 3]}, {"a": 3, "b": [4]}, {"a": 5}]
    for chain, values in zip(chains, expected, strict=True):
        assert_holds(chain, values)
    assert load_starts(None) == []


def test_settings():
    data = parse_settings(["N=20", "a.b = .5", "x=[1, null]", "y=c(1, NA)", "z=1:2", "t=TRUE"])
    assert_holds(data, {"N": 20, "a.b": 0.5, "x": [1, NA], "y": [1, NA], "z": [1, 2], "t": 1})
