"""A parser from the cache reads as a new one does."""

import lark
import pytest

from ppl.parsers import parser_of

TEXT = "x <- structure(c(1, NA, 3, 4), .Dim = c(2L, 2L))"


def test_tables_are_built_once_and_again_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path))
    tree = parser_of("data.lark", ["start"]).parse(TEXT)
    with monkeypatch.context() as patch:
        patch.setattr(lark.Lark, "__init__", lambda *_, **__: pytest.fail("built again"))
        assert parser_of("data.lark", ["start"]).parse(TEXT) == tree
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    entry.write_bytes(entry.read_bytes()[:-9])
    assert parser_of("data.lark", ["start"]).parse(TEXT) == tree
