"""Writes reference.md from stdlib/. Run it after changing a definition."""

from pathlib import Path

from ppl.syntax import signature
from ppl.syntax.items import read_file
from ppl.syntax.library import standard_sources
from ppl.syntax.tree import Distribution, Function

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


def prose(definition: Function | Distribution) -> str:
    return definition.doc.replace("\n", " ").replace("*", "\\*")


def support(distribution: Distribution) -> str:
    clauses = distribution.clauses
    ends = f"{code(distribution.lower.span.text)} to {code(distribution.upper.span.text)}"
    is_matrix = distribution.support == "definite"
    parts = ["positive definite" if is_matrix else f"{distribution.support}, {ends}"]
    for clause, words in ("like", "shaped like"), ("total", "adding up to"):
        parts += [f"{words} {code(clauses[clause].span.text)}"] if clause in clauses else []
    return "; ".join(parts + ["improper"] * ("improper" in clauses))


def distribution_row(distribution: Distribution) -> list[str]:
    names = [signature(distribution), *distribution.aliases]
    needs = ", ".join(code(condition.span.text) for condition in distribution.requires)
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
