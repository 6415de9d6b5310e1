"""Random valid models with data, as a function of a seed.

A model grows from its likelihood towards its priors, by filling in templates. `$real` is a
reference to a real variable, old or new, and `$Real` is any real expression; likewise for the
other kinds. `$reals` and `$Reals` are vectors, and `$same` repeats the last reference. The
templates hold each pattern that the planner looks for, beside forms that only resemble it.
"""

import random
import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from trust.reference import Reference

EXPRESSIONS = {
    "real": [
        *["$real", "$real + $real * $x", "$real + $real"] * 4,
        "$c * $real - $x",
        "($real - $real) / $w",
        "$real * $real",
        "$real * $x + $same",
        "$real + 0.3 * $same * $same",
        "$real + 0.2 * pow($real, 2)",
        "$real * $binary",
        "ifelse($binary, $Real, $Real)",
        "ifelse($real > $x, $same, $c)",
        "$real + $real * step($x - $real)",
        "$real - mean($reals)",
        *["0.5 * sum($Reals)", "0.5 * inprod($Reals, $Reals)", "mean(c($Reals, $real))"] * 2,
        "min($Reals)",
        "inprod($reals, $xs)",
        "$xs %*% $reals",
        "0.3 * ($reals %*% $matrix %*% $xs)",
        "0.3 * sum($reals * $reals)",
        "inprod($simplex, $reals)",
        "0.2 * $label",
        "$real * equals($label, 2)",
        "max($reals)",
        "0.5 * prod($reals)",
        "ranked($reals, 2)",
        "min($real, $Real)",
        "tanh($Real)",
        "sin($real) + $real",
        "log($Positive)",
        "logit($Unit)",
        "$real / sqrt($positive)",
        "$real * $positive",
        "$c * $positive",
        "$unit - $x",
        "0.3 * $count",
        "round($real)",
        "-$real",
    ],
    "positive": [
        *["$positive", "$positive * $w"] * 6,
        *["exp(0.5 * $Real)", "1 / ($positive * $same)", "pow($positive, -2)"] * 2,
        "$positive * $positive",
        "$positive + $w",
        "$positive / $w",
        "$w / $positive",
        "$positive * $same",
        "sqrt($positive)",
        "pow($positive, $unit)",
        "pow($w, $real)",
        "$positive * exp(0.3 * $real)",
        "ifelse($binary, $positive, $w)",
        "$positive * (1 + $binary)",
        "sum($positives) / 3",
        "0.5 + abs($real)",
        "0.5 + pow($real - $x, 2)",
        "exp(-0.3 * pow($real - $x, 2))",
        "0.5 + sd(c($reals, 0.2))",
        "2 * $unit",
        "log(1 + exp($real))",
    ],
    "unit": [
        *["$unit"] * 6,
        *["ilogit($Real)"] * 3,
        "1 - $unit",
        "$unit * $unit",
        "$unit * $same",
        "0.8 * $unit",
        "0.1 + 0.8 * $unit",
        "phi(0.5 * $Real)",
        "icloglog(0.3 * $Real)",
        "1 / (1 + exp(-$Real))",
        "1 - exp(-$positive * $w)",
        "1 - pow(1 - $unit, 1 + $count)",
        "$positive / (1 + $same)",
        "ifelse($binary, $unit, $unit)",
        "$binary * $unit + (1 - $same) * 0.3",
    ],
    "binary": ["$binary", "1 - $binary", "$binary * $binary", "step($real)", "$count > 1"],
    "count": ["$count", "$count + $binary", "trunc(2 * $unit)"],
}
#: The vectors of one expression share a span.
VECTORS = [
    *["$reals"] * 6,
    "$Reals + $xs",
    "$Reals * $real",
    "$reals * $Reals",
    "tanh($Reals) - mean($reals)",
    "sort($Reals)",
    "ifelse($xs > 0, $Reals, $real)",
    "rep($real, length($xs)) + $Reals",
    "$square %*% $Reals",
    "$Reals %*% $square",
    "t($square) %*% $matrix %*% $Reals",
    "0.3 * inverse($precision) %*% $Reals",
]
LAWS = {
    "real": [
        *["dnorm($Real, $Positive)"] * 12,
        "dnorm($Real, $Positive) T(-1, )",
        "dnorm($Real, $Positive) T(-1.5, 2)",
        "dnorm($Real, $w) T(, 1 + $positive)",
        "dnorm($x, $w) I(-1, )",
        "dnorm($real / sqrt($positive), $same)",
        "dt($Real, $Positive, 5)",
        "dlogis($Real, 1 + $Positive)",
        "dlogis($Real, 2) T(-2, 2)",
        "ddexp($Real, 1 + $Positive)",
        "dunif(-2, 1 + $positive)",
        "dunif($real - 1, $same + 2)",
    ],
    "positive": [
        *["dgamma(4, 4 * $Positive)"] * 7,
        "dgamma(2 + $Positive, 3)",
        "dgamma(3 + $positive, 3 * $same)",
        "dgamma(3, 2 * $Positive) T(0.4, 3)",
        "dexp($Positive) T(0.2, )",
        "dexp($Positive)",
        "dlnorm(0.3 * $Real, 4 * $Positive)",
        "dweib(2 + $Unit, $Positive)",
        "dunif(0.4, 2)",
        "dunif(0.3, 1 + $positive)",
        "dnorm($Real, 1) T(0.3, )",
        "dpar(4 + $Positive, 0.6)",
        "dchisqr(3) T(0.3, 4)",
    ],
    "unit": [
        *["dbeta(1 + $Positive, 2)", "dbeta(2, 3)"] * 2,
        "dunif(0, 1)",
        "dunif(0.2, 0.9)",
        "dbeta(2, 1 + $Positive) T(0.3, )",
        "dbeta(1 + 3 * $unit, 4 - 3 * $same)",
    ],
    "binary": [*["dbern($Unit)"] * 4, "dbern($binary * $Unit)", "dbin($Unit, 1)"],
    "count": [
        *["dpois($Positive)", "dbin($Unit, $n)"] * 3,
        "dpois($binary * $Positive)",
        "dbin($Unit, $count)",
        "dnegbin(0.3 + 0.6 * $Unit, 1 + $Positive)",
        "dpois($Positive) T(1, 4)",
        "dbin($Unit, 4) T(1, )",
    ],
    "label": [*["dcat($simplex)"] * 3, "dcat($positives)"],
}
#: Likelihoods over `i`, each with the latent structure that some rule is made for.
CLASSICS = [
    "dnorm($component, $Positive)",
    "dnorm($real + $series, $Positive)",
    "dnorm(0, exp(-$series))",
    "dnorm($real + $real * $x, $positive)",
    "dnorm($chosen, $Positive)",
    "dnorm($common, $Positive)",
    "dnorm($real + $grouped, $Positive)",
    "dnorm($real * $x + $grouped, $positive)",
    "dpois(exp(0.4 * ($real + $grouped)))",
    "dpois($positive + pow($real - $x, 2))",
    "dpois(exp(0.5 * $series))",
    "dpois(exp(0.5 * $effect))",
    "dbin(ilogit($real + $effect), $n)",
    "dbern(ilogit($real + $effect))",
    "dbern($alive * $Unit)",
    "dbern(ilogit($real + $real * $flag))",
]
#: More of those, for the rules whose updates only a sampled run can check.
STRUCTURED = [
    *["dnorm($real + $switched, $Positive)", "dpois(exp(0.4 * ($switched)))"] * 2,
    "dbern(ilogit($switched + $x))",
    "dt($switched, $w, 5)",
    *["dnorm($x * $network, $Positive)", "dbern(0.2 + 0.3 * $network * $Unit)"],
    "dnorm($component + $alive, $w)",
    *["dbin($Unit, $flock)", "dnorm($flock * $unit, $w)"],
    *["dbin($Unit, $flock + $flock)", "dnorm($flock + $count, 2)"],
    "dbern($alive * ilogit($real + $effect))",
    "dpois($alive * $Positive)",
    "dpois(exp(0.4 * ($grouped + $grouped + $real)))",
    "dbern(ilogit($grouped + $effect * $x))",
    "dnorm($grouped * $x + $series, $Positive)",
    "dnorm($grouped + $effect, $positive)",
    *["dnorm($walked, $Positive)", "dbern(ilogit($walked + $real))"],
    "dnorm($grouped * $grouped, $w)",
    "dbern(ilogit($real * $grouped + $x))",
    "dnorm($grouped, exp(0.5 * $grouped))",
    "dnorm($grouped * $positive + $real, 1) T(-1, )",
    "dt($grouped + $real, $Positive, 5)",
    "dpois(0.1 + $products)",
]
#: Some states give these an invalid parameter or index, and so have no density.
HAZARDS = [
    "dbern($unit + 0.3 * $real)",
    "dpois($positive + $real * $x)",
    "dnorm($real, 1 + $real)",
    "dnorm($stray, 1)",
]
CONSTANTS = {"real": "$x", "positive": "$w", "unit": "0.4", "binary": "$flag", "count": "$n"}
NUMBERS = {
    "c": lambda chance: chance.choice([-1, -0.6, 0.5, 1, 1.5]),
    "x": lambda chance: chance.choice([0, *[round(chance.uniform(-1, 1), 2)] * 7]),
    "w": lambda chance: chance.choice([1, *[round(chance.uniform(0.5, 2), 2)] * 5]),
    "n": lambda chance: chance.randint(0, 4),
    "flag": lambda chance: chance.randint(0, 1),
}
LINKS = {"positive": ("log", "0.4 * $Real"), "unit": ("logit", "$Real")}
LARGEST = 200  # of the values in a simulated state


@dataclass(frozen=True)
class Line:
    """A statement. Braces on its right side mark the subexpressions that may be given a name."""

    loops: tuple  # of (counter, first, last)
    left: str
    relation: str
    right: str


def render(lines):
    text = ["model {"]
    for loops, group in groupby(lines, lambda line: line.loops):
        head = "".join(f"for ({counter} in {first}:{last}) {{ " for counter, first, last in loops)
        body = "\n    ".join(f"{line.left} {line.relation} {line.right}" for line in group)
        text.append(f"  {head}{body.translate(str.maketrans('{}', '()'))}{' }' * len(loops)}")
    return "\n".join([*text, "}"])


@dataclass(frozen=True)
class Case:
    lines: list
    data: dict
    reference: Reference
    states: dict  # draws from the prior; the first made the data

    @property
    def text(self):
        return render(self.lines)

    def __str__(self):
        return f"{self.text}\n{ ({name: np.asarray(v).tolist() for name, v in self.data.items()}) }"


class Author:
    """Writes one model. A context maps each counter in scope to the axis that it stays within."""

    def __init__(self, chance, budget):
        self.chance, self.budget = chance, budget
        self.sizes = {
            "N": chance.randint(4, 6),
            "G": chance.randint(2, 3),
            "K": chance.randint(2, 3),
        }
        self.data, self.lines, self.count = dict(self.sizes), [], 0
        self.makers = {}  # for each table of data, what draws it
        self.pool = []  # of (name, kind, axes); each is complete, so no cycle can form
        self.observed = {}  # for each name, the share of its nodes that are missing

    def maybe(self, probability):
        return self.chance.random() < probability

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def table(self, stem, axes, value):
        shape = [self.sizes[axis] for axis in axes]
        name = self.fresh(stem)
        self.makers[name] = lambda: np.reshape(
            [value(self.chance) for _ in range(int(np.prod(shape)))], shape
        )
        self.data[name] = self.makers[name]()
        return name

    def add_twin(self):
        """Write the model again, with other names, numbers and data, as a script might."""

        def twin(part):
            if isinstance(part, tuple):
                return tuple(map(twin, part))
            part = re.sub(r"\((-?\d\.\d+)\)", lambda m: f"({0.9 * float(m[1]):.3f})", part)
            return re.sub(r"\b([A-Za-z])(\d+)\b", r"\g<1>100\2", part)

        self.lines += [Line(*map(twin, vars(line).values())) for line in self.lines]
        self.observed |= {twin(name): share for name, share in self.observed.items()}
        for name, values in [*self.data.items()]:
            is_new = name in self.makers and name[0] != "n"  # an n may end a loop
            self.data[twin(name)] = self.makers[name]() if is_new else values

    def covariate(self, stem, context, value, more=None):
        """New data, indexed by some counters. `more` maps further axes to their indices."""
        more = more or {}
        counters = [counter for counter in context if self.maybe(0.8)]
        if not (counters or more):
            return f"({value(self.chance)})"
        name = self.table(stem, [*(context[counter] for counter in counters), *more], value)
        return _indexed(name, [*counters, *more.values()])

    def add(self, axes, left, relation, template, loops=None, **words):
        context = dict(zip("ij", axes, strict=False))
        loops = loops or tuple((counter, "1", axis) for counter, axis in context.items())
        right = self.fill(template, context, words)
        self.lines.append(Line(loops, left, relation, right))

    def fill(self, template, context, words=None):
        words, chance = dict(words or {}), self.chance
        axis = words.get("axis") or chance.choice("GK")
        if "span" not in words:
            words["span"] = self.span(axis, context) if "$Reals" in template else ""
        shared = {"axis": axis, "span": words["span"]}

        def word(match):
            name = match[1]
            if name in words:
                return words[name]
            if name == "Reals":
                self.budget -= 0.3
                form = chance.choice(VECTORS) if self.budget > -0.5 else "$xs"
                return f"({self.fill(form, context, shared)})"
            if name[0].isupper():
                return self.expression(name.lower(), context)
            if name in CONSTANTS:
                words["same"] = self.reference(name, context)
                return words["same"]
            if name in NUMBERS:
                return self.covariate(name, context if name != "c" else {}, NUMBERS[name])
            if name in ("reals", "xs", "matrix", "precision", "square"):
                return getattr(self, name)(context, **shared)
            return getattr(self, name)(context, axis)

        return re.sub(r"\$(\w+)", word, template)

    def span(self, axis, context):
        """Some cells of an axis: all, a range that may be ragged or single, or a permutation."""
        size, form = self.sizes[axis], self.chance.random()
        if form < 0.5:
            end = self.covariate("n", context, lambda chance: chance.randint(1, size))
            return self.chance.choice([f"1:{end}", f"{end}:{axis}"])
        if form < 0.7:
            return f"c({', '.join(map(str, self.chance.sample(range(1, size + 1), size)))})"
        return ""

    def expression(self, kind, context):
        self.budget -= 0.3
        if self.budget < 0 and self.maybe(0.7):
            return self.fill(CONSTANTS[kind], context)
        template = self.chance.choice(EXPRESSIONS[kind]) if self.budget > 0 else f"${kind}"
        return f"{{{self.fill(template, context)}}}"

    def index(self, axis, context):
        """Any way to choose a cell of an axis."""
        chance, size = self.chance, self.sizes[axis]
        own = [counter for counter in context if context[counter] == axis]
        if own and self.maybe(0.85):
            return own[-1] if self.maybe(0.9) else f"{axis} + 1 - {own[-1]}"
        if axis != "N" and self.budget > 0 and self.maybe(0.25):
            return self.reference(f"label {axis}", context)
        if not context or self.maybe(0.1):
            return str(chance.randint(1, size))
        through = context[chance.choice([*context])] if self.maybe(0.85) else "G"
        name = self.table("g", [through], lambda chance: chance.randint(1, size))
        return f"{name}[{self.index(through, context)}]"

    def find(self, kind, axes=None):
        """An old variable, if one fits and chance or the budget says so."""
        old = [v for v in self.pool if v[1] == kind and axes in (None, v[2])]
        return self.chance.choice(old) if old and (self.budget <= 0 or self.maybe(0.3)) else None

    def reference(self, kind, context):
        found = self.find(kind)
        if not found and self.budget < -1 and kind in CONSTANTS:
            return self.fill(CONSTANTS[kind], context)
        shapes = [(), (), (), ("G",), ("K",), tuple(context.values())] if context else [()]
        is_discrete = kind not in ("real", "positive", "unit")
        shapes += [("G", "K")] * self.maybe(0.4) + [(axis, "K") for axis in context.values()][:1]
        shapes += [tuple(context.values())[:1]] * 5 * is_discrete
        name, _, axes = found or self.variable(kind, self.chance.choice(shapes))
        return _indexed(name, [self.index(axis, context) for axis in axes])

    def vector(self, kind, axis, context, span=""):
        axes = self.chance.choice([*[(axis,)] * 5, ("G", axis), (axis, "K")])
        name = (self.find(kind, axes) or self.variable(kind, axes))[0]
        span, own = span or self.chance.choice(["", f"1:{axis}"]), axes.index(axis)
        return _indexed(
            name, [span if k == own else self.index(a, context) for k, a in enumerate(axes)]
        )

    def reals(self, context, axis, span):
        return self.vector("real", axis, context, span)

    def positives(self, context, axis):
        return self.vector("positive", axis, context)

    def xs(self, context, axis, span):
        return self.covariate("X", context, NUMBERS["x"], {axis: span})

    def variable(self, kind, axes):
        self.budget -= 1
        base, _, axis = kind.partition(" ")
        name = self.fresh(base[0])
        left = _indexed(name, "ij"[: len(axes)])
        if base == "real" and axes and axes[-1] != "N" and self.maybe(0.2):
            self.multinormal(name, axes)
        elif axes and base in EXPRESSIONS and self.budget > 0 and self.maybe(0.25):
            self.in_two_parts(name, base, axes)
        elif base in EXPRESSIONS and self.budget > 0 and self.maybe(0.15):
            link, template = LINKS.get(base, ("", f"${base.title()}"))
            self.add(axes, f"{link}({left})" if link else left, "<-", template)
        else:
            self.add(axes, left, "~", self.chance.choice(LAWS[base]), axis=axis)
            if axes and self.maybe(0.1):
                self.observed[name] = 0.5
        self.pool.append((name, kind, axes))
        return self.pool[-1]

    def in_two_parts(self, name, kind, axes, first=None, step=None):
        """The first cell has its own statement, and each other may follow from the one before."""
        steps = {
            "real": [
                ("~", "dnorm($unit * $before, $Positive)"),
                ("~", "dnorm($before, 2 * $Positive)"),
                ("<-", "0.5 * $before + $Real"),
                ("<-", "tanh($before * $real) + $x"),
            ],
            "positive": [("<-", "sqrt($before) * $Positive"), ("~", "dgamma(4, 4 / $before)")],
            "unit": [("<-", "$before * $Unit")],
            "binary": [("~", "dbern(ifelse($before, $Unit, 0.3))")],
            "count": [("~", "dbin($Unit, $before + 1)")],
        }
        own = [("~", self.chance.choice(LAWS[kind.split()[0]]))]
        first = first or self.chance.choice([*own, ("<-", CONSTANTS[kind])])
        step = step or self.chance.choice([*own, *steps[kind]])
        *outer, last = "ij"[: len(axes)]
        words = {"axis": kind.partition(" ")[2], "before": _indexed(name, [*outer, f"{last} - 1"])}
        loops = (*((counter, "1", axes[0]) for counter in outer), (last, "2", axes[-1]))
        self.add(axes[:-1], _indexed(name, [*outer, "1"]), *first, **words)
        self.add(axes, _indexed(name, [*outer, last]), *step, loops, **words)

    def multinormal(self, name, axes):
        law = self.chance.choice(
            [
                *["dmnorm($reals, $precision)", "dmnorm($xs, $precision)"] * 3,
                "dmnorm($xs, $positive * $precision)",
                "dmnorm($reals + $xs, $precision + $matrix)",
                "dmnorm.vcov($reals, inverse($precision))",
                "dmnorm.vcov($xs, $precision)",
            ]
        )
        law = law if self.budget > 0 else "dmnorm($xs, $matrix)"
        left = _indexed(name, [*"i"[: len(axes) - 1], f"1:{axes[-1]}"])
        self.add(axes[:-1], left, "~", law, axis=axes[-1])

    def square(self, context, axis, span):
        name = self.table("A", ["G", axis, axis], NUMBERS["x"])
        return _indexed(name, [self.index("G", context), span, span])

    def matrix(self, context, axis, span):
        name = self.fresh("R")
        self.data[name] = np.eye(self.sizes[axis]) + round(self.chance.uniform(-0.3, 0.6), 2)
        return _indexed(name, [span, span])

    def precision(self, context, axis, span):
        outer = ("G",) * self.maybe(0.3)
        if not (found := self.find("precision", (*outer, axis))):
            self.budget -= 1
            found = self.fresh("P"), "precision", (*outer, axis)
            left = _indexed(found[0], [*"i"[: len(outer)], f"1:{axis}", f"1:{axis}"])
            self.add(outer, left, "~", "dwish(5 * $matrix, 6)", axis=axis)
            self.pool.append(found)
        return _indexed(found[0], [*(self.index(a, context) for a in outer), span, span])

    def label(self, context, axis):
        return self.reference(f"label {axis}", context)

    def simplex(self, context, axis, row=None):
        axes = (axis, axis) if row else self.chance.choice([(axis,), (axis,), ("G", axis)])
        if not (found := self.find("simplex", axes)):
            self.budget -= 1
            found = self.fresh("q"), "simplex", axes
            shapes = self.table("a", [axis], lambda chance: chance.choice([1, 1.5, 3]))
            law = f"ddirch({shapes}[]{' + $positive' * self.maybe(0.15)})"
            self.add(axes[:-1], _indexed(found[0], [*"i"[: len(axes) - 1], f"1:{axis}"]), "~", law)
            self.pool.append(found)
        return _indexed(found[0], [*(row or self.index(a, context) for a in axes[:-1]), ""])

    def latent(self, kind, context, first, step=None):
        """A new variable with a cell for each value of the counters, or of the first of them."""
        counters = [*context][: self.chance.randint(1, len(context))]
        name, axes = self.fresh("s"), tuple(context[counter] for counter in counters)
        self.budget -= 1
        if step:
            self.in_two_parts(name, kind, axes, ("~", first), ("~", step))
        else:
            self.add(axes, _indexed(name, counters), "~", first, axis=kind.partition(" ")[2])
        self.pool.append((name, kind, axes))
        return _indexed(name, counters)

    def series(self, context, axis):
        steps = [
            "dnorm($unit * $before, $positive)",
            "dnorm($real + 0.6 * ($before - $same), 2 * $positive)",
            "dnorm(tanh($before), 1 + $unit * abs($before))",
            "dt(0.5 * $before, $positive, 6)",
        ]
        return self.latent("real", context, "dnorm(0, $w)", self.chance.choice(steps))

    def walked(self, context, axis):
        """A series that is written by its increments."""
        name, counter = self.fresh("m"), next(iter(context))
        e = self.latent("real", {"i": context[counter]}, "dnorm($real, $positive)")
        steps = ["$before + {}", "$unit * $before + $positive * {}", "tanh($before) + $x * {}"]
        step = self.chance.choice(steps).format(e)
        self.in_two_parts(name, "real", (context[counter],), ("~", "dnorm(0, 2)"), ("<-", step))
        return f"{name}[{counter}]"

    def effect(self, context, axis):
        return self.latent("real", context, "dnorm($Real, $Positive)")

    def grouped(self, context, axis):
        self.sizes["H"] = self.data["H"] = 3
        name = self.latent("real", {"i": "H"}, "dnorm($x, $positive)").partition("[")[0]
        return f"{name}[{self.index('H', context)}]"

    def chosen(self, context, axis):
        """Each row picks among computed cells of its own."""
        name, counter = self.fresh("m"), next(iter(context))
        self.add((context[counter], axis), f"{name}[i, j]", "<-", "$Real + $real * $x")
        return f"{name}[{counter}, {self.latent(f'label {axis}', context, 'dcat($simplex)')}]"

    def common(self, context, axis):
        """One random choice that all the rows share."""
        name, means = self.fresh("m"), self.variable("real", (axis,))[0]
        self.add((), name, "<-", f"{means}[$label] + $Real", axis=axis)
        return name

    def alive(self, context, axis):
        step = self.chance.choice([None, "dbern($before * $Unit)"])
        return self.latent("binary", context, "dbern($Unit)", step)

    def component(self, context, axis):
        step = f"dcat({self.simplex({}, axis, '$before')})" if self.maybe(0.4) else None
        label = self.latent(f"label {axis}", context, "dcat($simplex)", step)
        return f"{self.variable('real', (axis,))[0]}[{label}]"

    def switched(self, context, axis):
        """A sum of effects, each with an indicator, or something like one."""
        z, b, t = (self.fresh(stem) for stem in "zbt")
        self.budget -= 1
        self.add((axis,), f"{z}[i]", "~", self.chance.choice(["dbern($Unit)", "dbin($unit, 2)"]))
        priors = ["dnorm($Real, $Positive)", "dnorm($x, $w)", f"dnorm(0, 4 - 1.5 * {z}[i])"]
        self.add((axis,), f"{b}[i]", "~", self.chance.choice([*priors * 2, "dt(0, 2, 5)"]))
        forms = [*["$z * $b"] * 5, "$b", "$b * ($z - $x)", "ifelse($z, $b, $x)", "$z * $b * $real"]
        forms += ["$z * $b * $b", "$z * tanh($b)", f"$z * {b}[1]", f"$b * {z}[1] + $z"]
        self.add((axis,), f"{t}[i]", "<-", self.chance.choice(forms), z=f"{z}[i]", b=f"{b}[i]")
        sums = [*["inprod($t[], $xs)"] * 4, "$t[1] * $x - $t[2]", "$t[1] * $t[2]", "$t[$any]"]
        words = {"t": t, "axis": axis, "any": self.index(axis, context)}
        return f"({self.fill(self.chance.choice(sums), context, words)})"

    def network(self, context, axis):
        """Flags that depend on one another."""
        a = self.latent("binary", context, "dbern($Unit)")
        b = self.latent("binary", {"i": context["i"]}, "dbern($Unit)", "dbern(0.8 - 0.5 * $before)")
        return self.chance.choice(
            [f"({a} + {b})", f"{a} * {b}", f"({a} + {b} * {self.fill('$binary', {})})"]
        )

    def flock(self, context, axis):
        steps = ["dpois($Positive + $before / 2)", "dbin($Unit, $before + 2)"]
        return self.latent("count", context, "dpois(3)", self.chance.choice(steps))

    def products(self, context, axis):
        """A sum of products, as in an m-array, of which most repeat."""
        name, counter, chances = (
            self.fresh("m"),
            next(iter(context)),
            self.variable("unit", (axis,)),
        )
        form = (
            f"prod({chances[0]}[1:min(j, 1 + $n)]{self.chance.choice(['', '', ' + $unit'])}) * $w"
        )
        self.add((context[counter], axis), f"{name}[i, j]", "<-", form)
        return f"sum({name}[{counter}, ])"

    def stray(self, context, axis):
        return f"{self.variable('real', (axis,))[0]}[1 + {self.reference('count', {})}]"

    def likelihood(self, structured=False):
        chance, name = self.chance, self.fresh("y")
        axes = chance.choice([("N",)] * 5 + [("G", "K"), ("N", "K"), ("G",)])
        left, loops = _indexed(name, "ij"[: len(axes)]), None
        kind, form = chance.choice([*LAWS, "real", "real", "count"]), chance.random()
        self.observed[name] = chance.choice([0, 0, 0.25])
        if len(axes) == 2 and self.maybe(0.5):
            ends = self.table("n", axes[:1], lambda chance: chance.randint(0, self.sizes["K"]))
            self.data[ends][0] = self.sizes["K"]
            loops = (("i", "1", axes[0]), ("j", "1", f"{ends}[i]"))
        if structured:
            self.add(axes, left, "~", chance.choice(STRUCTURED), loops)
        elif form < 0.5:
            self.add(axes, left, "~", chance.choice(LAWS[kind]), loops)
            self.pool += [(name, kind, axes)] * (not loops)
        elif form < 0.78:
            self.add(axes, left, "~", chance.choice(CLASSICS), loops)
        elif form < 0.83:
            self.multinormal(name, ("G", "K"))
        elif form < 0.87:
            shares = chance.choice(["$simplex", "$positives"])
            self.add(("G",), f"{name}[i, 1:K]", "~", f"dmulti({shares}, 1 + $n)", axis="K")
        elif form < 0.91:
            self.observed[name] = 0
            self.add(("G",), f"{name}[i]", "~", chance.choice(HAZARDS))
        else:
            self.indirect(name)

    def indirect(self, name):
        """Censoring, rounding and observed sums."""
        hidden, other = self.fresh("t"), self.fresh("t")
        kind, view = self.chance.choice(
            [
                ("real", "dinterval($t, $x)"),
                ("positive", "dinterval($t, c(0.6, 1.2))"),
                ("count", "dinterval($t, 1)"),
                ("real", "dinterval($t, $real)"),
                ("real", "dround($t, 0)"),
                ("count", f"dsum($t, {other}[i])"),
                ("real", None),
            ]
        )
        law = self.chance.choice(LAWS[kind]) if view else "dnorm($Real, $Positive) I($x, )"
        self.add(("G",), f"{hidden}[i]", "~", law)
        if view:
            self.add(("G",), f"{name}[i]", "~", view, t=f"{hidden}[i]")
            self.observed[name] = 0
        else:
            del self.observed[name]
        if view and other in view:
            self.add(("G",), f"{other}[i]", "~", "dpois($Positive)")
        elif view and "dinterval" in view:
            self.observed[hidden] = 0.7
        self.pool += [(hidden, kind, ("G",))] * self.maybe(0.3)


def _indexed(name, indices):
    return f"{name}[{', '.join(indices)}]" if indices else name


def generate(seed, budgets=(1, 2, 3, 5), twins=False, structured=False):
    """A budget is about a number of variables. Drafts with extreme prior draws are passed over."""
    chance, rng = random.Random(seed), np.random.default_rng(seed)
    while True:
        author = Author(chance, chance.choice(budgets))
        author.likelihood(structured)
        if author.maybe(0.35):
            author.budget = chance.choice([0, 0, 1])
            author.likelihood()
        if twins:
            author.add_twin()
        reference = Reference(render(author.lines), author.data)
        states, _ = reference.simulate(8, rng)
        values = np.array([*states.values()])
        sizes = np.abs(np.where(values == 0, 1, values))
        (moderate,) = np.nonzero(((sizes < LARGEST) & (sizes > 1e-4)).all(0))
        if len(moderate) >= 3:
            states = dict(zip(states, values[:, moderate[:4]], strict=True))
            data = _observations(author, reference, states)
            reference.observe(data)
            if states := {cell: states[cell] for cell in reference.unknowns}:
                return Case(author.lines, author.data | data, reference, states)


def _observations(author, reference, states):
    data = {name: np.full(reference.shapes[name], np.nan) for name in author.observed}
    for node in reference.nodes:
        name = node.statement.name
        if name in data and not author.maybe(author.observed[name]):
            has_gap = "dmnorm" in node.statement.value.function and author.maybe(0.2)
            for cell in node.cells[has_gap:]:
                data[name][tuple(k - 1 for k in cell[1])] = states[cell][0]
    return data
