"""Text to trees: the parser, operations on trees, and the library of definitions."""

from ppl.syntax.colon import colon_difference
from ppl.syntax.library import Library
from ppl.syntax.printing import signature, unparse
from ppl.syntax.program import parse, parse_monitor, read_source
from ppl.syntax.walk import children, names, substitute

__all__ = [
    "Library",
    "children",
    "colon_difference",
    "names",
    "parse",
    "parse_monitor",
    "read_source",
    "signature",
    "substitute",
    "unparse",
]
