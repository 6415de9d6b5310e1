"""Lark parsers for the grammars, with their tables kept in the cache."""

from __future__ import annotations

from io import BytesIO
from typing import TYPE_CHECKING, Any

from ppl.jit.cache import Cache, default_folder
from ppl.shipped import shipped

if TYPE_CHECKING:
    from lark import Lark


def grammar_text(file: str) -> str:
    return (shipped("grammar") / file).read_text("utf-8")


def parser_of(file: str, starts: list[str], transformer: Any = None) -> Lark:
    """Lark pickles its tables, which is safe only because entries are private and checksummed."""
    import lark

    grammar, cache = grammar_text(file), Cache(default_folder())
    key = f"{lark.__version__} {starts} {type(transformer)} {grammar}"
    if tables := cache.read(key):
        return lark.Lark.load(BytesIO(tables))
    parser = lark.Lark(grammar, parser="lalr", start=starts, transformer=transformer)
    parser.save(saved := BytesIO())
    cache.write(key, saved.getvalue())
    return parser
