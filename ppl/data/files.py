"""A file, handed to the reader of its format. A reader is imported when a file needs it."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

from ppl.data.json_text import read_json
from ppl.data.limits import MOST_BYTES, check_bytes
from ppl.data.record import Frame, Record
from ppl.errors import DataError, Source

_FIRST_TOKEN = re.compile(r"^[^\S\n]*([^\s#])", re.MULTILINE)
_SPREADSHEET = ("a spreadsheet", 'save the sheet as "CSV UTF-8"')
_FOREIGN = {
    ".odc": (
        "a WinBUGS compound document",
        "open it in WinBUGS or OpenBUGS, expand any folds, and use File > Save As, plain text",
    ),
    ".xls": _SPREADSHEET,
    ".xlsx": _SPREADSHEET,
    ".ods": _SPREADSHEET,
    ".npy": ("an array with no name", "write it with numpy.savez(path, y=y)"),
}


def read_file(origin: str) -> Record:
    suffix = Path(origin).suffix.lower()
    if suffix in _FOREIGN:
        kind, hint = _FOREIGN[suffix]
        raise DataError(f"this is {kind}, which ppl does not read", origin, hint)
    if suffix == ".npz":
        from ppl.data.npz import read_npz

        return read_npz(_read_bytes(origin), origin)
    if suffix in {".rds", ".rdata", ".rda"}:
        from ppl.data.r_binary import read_r_binary

        return _unwrap(read_r_binary(_read_bytes(origin), origin))
    source = Source(origin, _read_text(origin))
    first = _FIRST_TOKEN.search(source.text)
    if first is None:
        raise DataError("the file is empty", origin)
    if suffix in {".csv", ".tsv"}:
        from ppl.data.delimited import read_delimited

        return read_delimited(source)
    if first[1] in "{[":
        return read_json(source, first.start(1))
    from ppl.data.r_text import read_r_text

    return _unwrap(read_r_text(source))


def _read_bytes(origin: str) -> bytes:
    try:
        with open(origin, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_bytes(size, origin)
            content = file.read(size or MOST_BYTES + 1)  # a pipe has no size
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read the file: {reason}", origin) from None
    check_bytes(len(content), origin)
    return content


def _read_text(origin: str) -> str:
    with io.TextIOWrapper(io.BytesIO(_read_bytes(origin)), "utf-8-sig", "replace") as file:
        text = file.read()
    if "\0" in text:
        hint = "save it as plain text in UTF-8, which is not what Windows calls Unicode"
        raise DataError("this is not UTF-8 text", origin, hint)
    return text


def _unwrap(record: Record) -> Record:
    """If an R file's only object is a list or a data frame, its members are the variables."""
    objects = [entry for entry in record if entry.name != ".Random.seed"]
    if len(objects) != 1 or not isinstance(members := objects[0].value, Record):
        return record
    name = objects[0].name
    if name and isinstance(members, Frame) and all(member.name != name for member in members):
        return Record([*members, objects[0]])  # also a matrix, under its own name
    return members
