"""Other ways to write the same model. Each gives new lines, and the names that it changed."""

import re
from dataclasses import replace

from trust.generator import Line

#: Words of Python, of the generated code and of BUGS, and pairs that differ only in punctuation.
AWKWARD_NAMES = [
    *["lambda", "np", "import", "def", "None", "exec", "os.system", "a.b", "a_b", "a..b", "a.b."],
    *["a", "v", "out", "rng", "first", "last", "total", "select", "inf", "nan", "routine", "x"],
    *["T", "I", "C", "c", "t", "mean", "var", "data", "model", "for", "in", "dnorm", "Inf", "Pi"],
]
_VARIABLE = re.compile(r"\b(?:[A-Za-z]\d+|[NGHKij])\b")


def reorder(lines, chance):
    return chance.sample(lines, len(lines)), {}


def rename(lines, chance):
    old = sorted({*_VARIABLE.findall(repr(lines))})
    new = chance.sample(AWKWARD_NAMES, len(AWKWARD_NAMES))
    names = dict(zip(chance.sample(old, len(old)), new, strict=False))

    def renamed(part):
        if isinstance(part, tuple):
            return tuple(map(renamed, part))
        return _VARIABLE.sub(lambda match: names.get(match[0], match[0]), part)

    return [Line(*map(renamed, vars(line).values())) for line in lines], names


def split_loop(lines, chance):
    line = chance.choice([line for line in lines if line.loops])
    (counter, first, last), *inner = line.loops
    halves = [(counter, first, "2"), (counter, "3", last)]
    parts = [replace(line, loops=(half, *inner)) for half in halves]
    return [new for old in lines for new in (parts if old is line else [old])], {}


def name_subexpression(lines, chance):
    marked = [
        (line, part)
        for line in lines
        for part in re.findall(r"(?=(\{(?:[^{}]|\{[^{}]*\})*\}))", line.right)
    ]
    if not marked:
        return lines, {}
    line, part = chance.choice(marked)
    loops = line.loops if re.search(r"\b[ij]\b", part) else ()
    name = f"named[{', '.join(loop[0] for loop in loops)}]" if loops else "named"
    parts = [
        replace(line, right=line.right.replace(part, name)),
        Line(loops, name, "<-", part),
    ]
    return [new for old in lines for new in (parts if old is line else [old])], {}


REWRITES = [reorder, rename, split_loop, name_subexpression]
