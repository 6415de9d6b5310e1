"""Pins the message for each mistake."""

import contextlib
import gzip
import io
import struct
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from pinned import assert_pinned

from ppl.data import load, parse_settings, write
from ppl.errors import DataError, PplError


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def npz_of_header(shape):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive, archive.open("y.npy", "w") as f:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(f, header)
    return buffer.getvalue()


def rds(*fields):
    """R's serialisation of 32-bit integers, doubles and raw bytes."""
    packed = [
        x if isinstance(x, bytes) else struct.pack(">d" if isinstance(x, float) else ">i", x)
        for x in (b"X\n", 3, 0x40000, 0x30500, 5, b"UTF-8", *fields)
    ]
    return b"".join(packed)


def symbol(name):
    return 1, 0x40009, len(name), name


HUGE_RANGE = rds(
    *(238, 2, *symbol(b"compact_realseq"), 2, *symbol(b"base"), 2, 13, 1, 14, 254),
    *(14, 3, 1e12, 1.0, 1.0, 254),
)

FILES = [
    ("d.json", '{"y": [1, 2,, 3]}'),
    ("d.json", '{"y": [[1, 2], [3], [4, 5]], "z": [1, [2]]}'),
    ("d.json", '{"y": [[1, 2], [3, "?"]], "g": ["a", "b"], "o": {"a": 1}}'),
    ("d.json", '{"N": 1, "N": 2}'),
    ("d.json", '[{"y": 1}, {"y": 2}]'),
    ("d.json", '{"y": 1' + "0" * 400 + "}"),
    ("d.json", '{"y": 1' + "0" * 5000 + "}"),
    ("d.json", '{"y": ' + "[" * 40 + "]" * 40 + "}"),
    ("d.json", "[" * 200_000),
    ("d.json", "# nothing\n"),
    ("d.json", '{"N": 1}'.encode("utf-16")),
    ("d.R", "N <- 3\ny <- c(1, 2 3)"),
    ("d.R", "y <- c(1, , 3)"),
    ("d.R", "y <- c(0x1.8p+1, 0x1p+0)"),
    ("d.R", "y <- c(1, 2,\n3"),
    ("d.R", "y <-"),
    ("d.R", "y <- 2 * 3"),
    ("d.R", "c(1, 2)"),
    ("d.R", "y <- 1,5\nz <- c(1, na)\nw <- rep(0, 5)\nv <- c(list(1))\nu <- 1:1e12"),
    ("d.R", "y <- " + "c(" * 100_000),
    ("d.R", 'y <- structure(3L, levels = c("a", "b"))\nz <- structure(dim = 2)'),
    ("d.R", "y <- structure(1:2, dim = c(-1, -2))\nz <- structure(1, dim = 1:40)"),
    ("d.txt", "list(Y = structure(.Data = c(1, 2, 3), .Dim = c(2, 2)))"),
    ("d.txt", "list(N = = 3)"),
    ("d.txt", "x y\n1 2"),
    ("d.txt", "x[] y[]\n1 2\n"),
    ("d.txt", "x[] y[] z[]\n1 2 3\n4 5\n6 7 8 9\nEND"),
    ("d.txt", "Y[,1] Y[,3]\n1 2\n3 .\nEND"),
    ("d.txt", "Y[,1] Y[,1]\n1 2\nEND"),
    ("d.txt", "Y[1,1]\n1\nEND"),
    ("d.txt", "Y[,99999999999]\n1\nEND"),
    ("d.csv", "1,2\n3,4"),
    ("d.csv", "x,y\n"),
    ("d.csv", "x,y\n1,2\n3\n4,5"),
    ("d.csv", "x,y\n1,2\n3,4,5\n6,7"),
    ("d.csv", "y\n1\n\n2"),
    ("d.csv", 'x,y\n1,2\n3,"a\n4,5\n'),
    ("d.csv", 'x,y\n1,2\n3,"a\n' + "4,5\n" * 50_000),
    ("d.csv", "x,y\na,2\nb,3\nTotal,5"),
    ("d.csv", "x,y\n1,2\n3,#DIV/0!"),
    ("d.csv", "x;y\n0,5;1.234\n1,5;987"),
    ("d.tsv", "x\ty\n1\t1,234\n2\t987"),
    ("d.csv", "g,y\nM\xfcller,1\nM\xf6ller,2".encode("cp1252")),
    ("d.csv", ",".join(["x"] * 100_001)),
    ("d.odc", b"CDOo\0"),
    ("d.xlsx", b"PK"),
    ("d.npy", b""),
    ("d.npz", b"y = 1"),
    ("d.npz", npz(y=np.array([{}]), z=np.array([1j]))),
    ("d.npz", npz_of_header((10**15,))),
    ("d.rds", b"y = 1"),
    ("d.rds", gzip.compress(gzip.compress(rds(254)))),
    ("d.rds", rds(242)),
    ("d.rds", rds(14, 1, 2.0)),
    ("d.rds", HUGE_RANGE),
]

#: Files that pass a limit once it is lowered.
LIMITED = [
    ("limits.MOST_BYTES", "d.json", " " * 1001),
    ("limits.MOST_BYTES", "d.npz", npz(y=np.zeros(1000))),
    ("limits.MOST_BYTES", "d.rds", gzip.compress(bytes(2000))),
    ("limits.MOST_CELLS", "d.csv", "y\n" + "1\n" * 1001),
    ("limits.MOST_CELLS", "d.npz", npz(y=np.zeros(600), z=np.zeros(600))),
    ("r_text.MOST_TOKENS", "d.R", "y <- 1\n" * 400),
]

ENDLESS = []
ENDLESS.append(ENDLESS)
CALLS = [
    partial(load, "absent.json"),
    partial(load, [1, 2]),
    partial(load, ENDLESS),
    partial(load, {"y": ENDLESS, "z": [[0] * 10**5] * 10**5, "r": range(10**12), "s": {1}}),
    partial(load, {"X": pd.DataFrame({"g": ["a"]}), "Y": pd.DataFrame()}),
    partial(load, {"y": [[1, 2]], "z": [1, 2]}, {"y": [[1, 2.5]], "z": [[1, 2]]}),
    partial(load, {"g": ["a"], "h": ["a"]}, {"g": ["b"], "h": [1]}),
    partial(load, {"f": pd.Categorical(["a"])}, {"f": pd.Categorical(["a"], ["b", "a"])}),
    partial(parse_settings, ["N"]),
    partial(parse_settings, ["N=1; M=2"]),
    partial(parse_settings, ["N=ten"]),
    partial(parse_settings, ["N=1", "N=2"]),
    partial(write, "absent/d.json", {}),
]


def complaints(call):
    try:
        dataset = call()
    except PplError as error:
        return f"{type(error).__name__}: {error}"
    errors = {n: d if isinstance(d, DataError) else d.unless_index for n, d in dataset.items()}
    assert any(errors.values())
    return "\n".join(f"if {name} is used: {error}" for name, error in errors.items() if error)


def complaints_of_file(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return complaints(partial(load, name))


def transcript():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        messages = [complaints_of_file(*file) for file in FILES] + list(map(complaints, CALLS))
        for limit, *file in LIMITED:
            with mock.patch(f"ppl.data.{limit}", 1000):
                messages.append(complaints_of_file(*file))
        Path("a.json").write_text('{"N": 1}')
        messages.append(complaints(partial(load, "a.json", parse_settings(["N=2"]))))
        for allocator in ("json.loads", "numpy.array"):
            with mock.patch(allocator, side_effect=MemoryError):
                messages.append(complaints(partial(load, "a.json")))
    return "\n\n".join(messages) + "\n"


def test_pinned_messages():
    assert_pinned(Path(__file__).with_name("messages.txt"), transcript())
