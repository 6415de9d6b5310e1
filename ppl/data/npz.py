"""NumPy's .npz archives. Nothing in them is unpickled."""

from __future__ import annotations

import io
import zipfile
from contextlib import suppress

import numpy as np

from ppl.data.limits import check_bytes
from ppl.data.record import Entry, Record
from ppl.errors import DataError


def read_npz(content: bytes, origin: str) -> Record:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except Exception:  # zipfile has no one error for a damaged archive
        hint = "write it with numpy.savez(path, N=3, y=y)"
        raise DataError("this is not an .npz archive", origin, hint) from None
    check_bytes(sum(member.file_size for member in archive.infolist()), origin)
    record = Record()
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        record.append(Entry(name, _read_array(archive, member, name, origin), origin))
    return record


def _read_array(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, origin: str
) -> np.ndarray | DataError:
    # zipfile bounds what it inflates at a time only for the method that NumPy uses.
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with suppress(Exception), archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    return DataError(
        f"{name} is damaged, or holds Python objects, which are never unpickled",
        origin,
        "save it as an array of floats, with NaN for a missing value",
    )
