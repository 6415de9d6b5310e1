"""A folder of checksummed entries. Any failure to read or write it only costs a recompile."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 128 * 2**20
_SHARDS = 16
_BLOCK = 4096  # the least that a file takes on disk
_DAY = 86_400


def default_folder() -> Path:
    if folder := os.environ.get("PPL_CACHE_DIR"):
        return Path(folder)
    import platformdirs

    return platformdirs.user_cache_path("ppl-bugs", appauthor=False)


class Cache:
    """Entries live in subfolders that ppl makes for itself, so it never deletes a user's files."""

    def __init__(self, root: Path, most_bytes: int = MOST_BYTES) -> None:
        owner = "" if sys.platform == "win32" else f"-{os.geteuid()}"
        self.folder = root / f"code{owner}"
        self.most_bytes = most_bytes
        self._grown: set[Path] = set()
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self.usable = _is_private(self.folder.lstat())
        except OSError:
            self.usable = False

    def read(self, key: str) -> bytes | None:
        if not self.usable:
            return None
        path = self._path(key)
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                checksum, content = file.read(32), file.read()
        except OSError:
            return None
        if not _is_private(status) or checksum != _checksum(key, content):
            return None
        if time.time() - status.st_mtime > _DAY:
            with suppress(OSError):
                path.touch()  # `trim` takes the time of modification for the time of last use
        return content

    def write(self, key: str, content: bytes) -> None:
        """Store an entry, which other processes see either whole or not at all."""
        if not self.usable:
            return
        import tempfile

        path = self._path(key)
        self._grown.add(path.parent)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(dir=path.parent)
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, content) + content)
            os.replace(partial, path)

    def trim(self) -> None:
        """Delete the least recently used files of each shard that has outgrown its share."""
        while self._grown:
            shard, files = self._grown.pop(), []
            with suppress(OSError), os.scandir(shard) as entries:
                for entry in entries:
                    with suppress(OSError):
                        status = entry.stat()
                        files.append((status.st_mtime, max(status.st_size, _BLOCK), entry.path))
            total = 0
            for _, size, path in sorted(files, reverse=True):
                total += size
                if total > self.most_bytes // _SHARDS:
                    with suppress(OSError):
                        os.unlink(path)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode()).hexdigest()
        return self.folder / name[0] / name[1:40]


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user can write it. Windows leaves that to the profile's access lists."""
    if sys.platform == "win32":
        return True
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid == os.geteuid() and not shared and not stat.S_ISLNK(status.st_mode)
