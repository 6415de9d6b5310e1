"""Writes reference.md from stdlib/. Run it after changing a definition."""

import re
from pathlib import Path

from ppl.syntax import signature, unparse
from ppl.syntax.definitions import CONSTANTS
from ppl.syntax.items import read_file
from ppl.syntax.library import standard_sources
from ppl.syntax.tree import Distribution, Function, Node

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Distributions and functions

`python docs/make_reference.py` generates this page from the definitions in `stdlib/`.
The manual covers the [built-in functions](language.md#built-in-functions) that these are made
from, and the [`d`, `p` and `q` forms](language.md#densities-cdfs-and-quantiles).

`a[]` is a vector and `a[,]` a matrix. A precision is 1 / variance. The ends of a support are
included, and a condition on an array must hold in every cell."""


def code(text: str) -> str:
    return f"`{text}`"


def formula(node: Node, distribution: Distribution) -> str:
    """The page shows no `let`, so one is written out, unless it only sorts out the arguments."""
    variables = set(re.findall(r"\b[A-Za-z][\w.]*+(?!\()", node.span.text))
    known = {*CONSTANTS, *(parameter.name for parameter in distribution.parameters)}
    is_plain = variables <= known or distribution.name == "car.proper"
    return code(node.span.text if is_plain else unparse(node))


def prose(definition: Function | Distribution) -> str:
    return definition.doc.replace("\n", " ").replace("*", "\\*")


def support(distribution: Distribution) -> str:
    clauses = distribution.clauses
    ends = " to ".join(
        formula(end, distribution) for end in (distribution.lower, distribution.upper)
    )
    is_matrix = distribution.support == "definite"
    parts = ["positive definite" if is_matrix else f"{distribution.support}, {ends}"]
    for clause, words in ("like", "shaped like"), ("total", "adding up to"):
        parts += [f"{words} {formula(clauses[clause], distribution)}"] if clause in clauses else []
    return "; ".join(parts + ["improper"] * ("improper" in clauses))


def distribution_row(distribution: Distribution) -> list[str]:
    names = [signature(distribution), *distribution.aliases]
    needs = ", ".join(formula(condition, distribution) for condition in distribution.requires)
    return [", or ".join(map(code, names)), prose(distribution), needs, support(distribution)]


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    return "\n".join(lines) if rows else ""


def page() -> str:
    parts = [INTRODUCTION]
    for source in sorted(standard_sources(), key=lambda source: "functions" in source.name):
        items = read_file(source)
        laws = [distribution_row(d) for d in items if isinstance(d, Distribution)]
        functions = [[code(signature(f)), prose(f)] for f in items if isinstance(f, Function)]
        parts += [
            f"## {Path(source.name).stem.capitalize()}",
            source.text.split("\n\n")[0].replace("# ", ""),
            table(["Distribution", "Meaning", "Needs", "Support"], laws),
            table(["Function", "Meaning"], functions),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
