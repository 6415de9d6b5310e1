"""Lark parsers for the grammars, with their tables kept in the cache."""

from __future__ import annotations

import pkgutil
from io import BytesIO
from typing import Any

import lark

from ppl.jit.cache import Cache, default_folder


def parser_of(file: str, starts: list[str], transformer: Any = None) -> lark.Lark:
    """Lark pickles its tables, which is safe only because entries are private and checksummed."""
    grammar = (pkgutil.get_data("ppl.grammar", file) or b"").decode()
    cache = Cache(default_folder())
    key = f"{lark.__version__} {starts} {type(transformer)} {grammar}"
    if tables := cache.read(key):
        return lark.Lark.load(BytesIO(tables))
    parser = lark.Lark(grammar, parser="lalr", start=starts, transformer=transformer)
    parser.save(saved := BytesIO())
    cache.write(key, saved.getvalue())
    return parser
