"""Damaged model and data files, made from a seed, and the commands that must survive them."""

import contextlib
import io
import json
import random
import re
import signal
import warnings
from functools import cache

import numpy as np
from trust.generator import generate

from ppl.cli import main
from ppl.cli.console import Exit
from ppl.graph.arrays import ARRAY_FUNCTIONS
from ppl.syntax import Library

#: Models with the features that the generator leaves out. All read the same data.
WRITTEN = [
    "var z[N], M[2, 2]; data { for (i in 1:N) { z[i] ~ dpois(2) } }"
    " model { a ~ dexp(1) for (i in 1:N) { z[i] ~ dpois(a) } M <- R * a }",
    "data { n <- length(y) d <- dim(R) }"
    " model { m ~ dflat() for (i in 1:n) { y[i] ~ dt(m, 1, d[1]) } }",
    "model { a ~ dnorm(0, 1) y[1] ~ dnorm(a, 1) b ~ dnorm(cut(a), 1) y[2] ~ dnorm(b, 1) }",
    "model { a ~ dnorm(0, 1) I(, b) b ~ dnorm(0, 1) I(a, ) y[1] ~ dnorm(b - a, 1) }",
    "model { a ~ dpois(2) b ~ dbin(0.5, 4) N ~ dsum(a, b) }",
    "model { for (i in 1:2) { a[i] ~ dgamma(2, 1) } w[1] ~ sum(a[])"
    " k[1] ~ dinterval(a[1], w[2:3]) }",
    "model { a ~ dlogis(0, 1) y[1] ~ dround(a, 1) b ~ dpick(0.5, a, 2) }",
    "model { t ~ dexp(1) s[1:N] ~ car.normal(adj[], rep(1, 4), num[], t) y[1] ~ dnorm(s[2], 1) }",
    "model { p[1:N] ~ ddirch(w[]) n <- sum(k[]) k[] ~ dmulti(p[], n) r[1:N] ~ dmulti(p, 2) }",
    "model { P ~ dwish(R, 3) y[2:3] ~ dmnorm(c(0, 1), P) V <- inverse(P) %*% t(R) }",
    "model { z ~ dcat(w) u <- sort(w * z) v <- u[k[z]] y[1] ~ dnorm(v + R[1, k[z]], 1) }",
    "model { for (i in 1:N) { l[i] <- log(w[i]) l[i] ~ dnorm(m, 1) } m ~ dunif(-3, 3) }",
    "model { x[1] <- 1 for (i in 2:N) { x[i] <- x[i - 1] * w[i] } a ~ dbeta(x[N], 1) T(0.1, ) }",
    "model { a ~ dgamma(2, 2) q <- qgamma(0.3, a, 1) y[1] ~ dnorm(pnorm(q, 0, 1), dexp(a, 1)) }",
    "model { a ~ dnorm(0, 1) for (i in c(3, 1)) { b[i] <- a } o ~ dloglik(-abs(a - y[1])) }",
    "model { a ~ dunif(0, 2) y[1] ~ dnorm(interp.lin(a, w, y) + rank(w, 2), max(w[1:k[2]], a)) }",
    "model { a ~ dexp(1) for (i in 1:N-1) { k[i] ~ dordered.logit(a * y[i], w[1:2]) } }",
    "model { s[1:N] ~ dsample(w, 2) y[1] ~ dnormmix(s, w, w) e ~ dhyper(N, 2, 2, 1) }",
    "function f(a, v[]) { let b = a * v; sum(b) / v[1] }"
    " model { a ~ dexp(1) y[1] ~ dnorm(f(a, w), 1) }",
    "distribution d(r) { requires r > 0 support real(0, Inf) logpdf log(r) - r * x logsf -r * x }"
    " model { a ~ d(1) w[1] ~ d(a) T(, 9) }",
]
DATA = {
    "N": 3,
    "y": [0.3, -1.2, 0.8],
    "w": [0.5, 1.5, 2.5],
    "k": [1, 2, 1],
    "R": [[2, 0.5], [0.5, 1]],
    "adj": [2, 1, 3, 2],
    "num": [1, 2, 1],
}
GENERATED = 60
NUMBERS = ["0", "1", "2", "3", "7", "-1", "0.5", "40", "1e9", "1e18", "1e308", "1e-320", "1e999"]
PIECES = [
    *"()[]{},:~-+*/^=<>!;#\"'\\\n\0é",
    *["<-", "%*%", "%%", "[]", "[,]", "[1]", "[1:2]", "[2:1]", "[0]", "T(0,)", "I(,1)", "C(1,0)"],
    *["for (j in 1:2) {", "0/0", "1/0", "NA", "null", "Inf", "c()", "1:3", "c(1,2)", "__import__"],
]
MOST_SECONDS = 30  # of CPU for one command, past which it has hung
_TOKEN = re.compile(r"[A-Za-z][\w.]*|[\d.]+(?:e-?\d+)?|<-|%\*%|\S")


def _r_value(values, order):
    values = np.asarray(values, float)
    cells = ", ".join(f"{value:.6g}".replace("nan", "NA") for value in values.ravel(order))
    if values.ndim < 2:
        return f"c({cells})"
    return f"structure({'.Data = ' * (order == 'C')}c({cells}), .Dim = c{values.shape})"


def formats(data):
    lists = {name: np.round(values, 6).tolist() for name, values in data.items()}
    return [
        json.dumps(lists).replace("NaN", "null"),
        "\n".join(f"{name} <- {_r_value(values, 'F')}" for name, values in data.items()),
        "list(" + ", ".join(f"{name} = {_r_value(v, 'C')}" for name, v in data.items()) + ")",
    ]


@cache
def corpus():
    cases = [generate(seed, budgets=(0, 1)) for seed in range(GENERATED)]
    return [(text, formats(DATA)) for text in WRITTEN] * 4 + [
        (case.text, formats(case.data)) for case in cases
    ]


@cache
def _callables():
    distributions = sorted(Library().distribution_names())
    forms = [prefix + name[1:] for name in distributions for prefix in ("p", "q", "logdensity.")]
    functions = sorted(name for name in ARRAY_FUNCTIONS if name.isidentifier())
    return [*distributions, "dsum", "dinterval", "dround"], [*functions * 4, *forms, "log", "step"]


def mutate(text, chance):
    """One edit. Most keep a token's kind, and so get past the parser."""
    tokens = list(_TOKEN.finditer(text))
    place = chance.randrange(len(tokens))
    token, after = tokens[place], text[tokens[place].end() :]
    old, others = token[0], [other[0] for other in tokens]
    distributions, functions = _callables()
    if chance.random() < 0.2 or not (old[0].isalnum() or old in ("~", "<-")):
        piece = chance.choice([*PIECES, *others])
        new = chance.choice(["", piece, old + piece, old + " " + old])
    elif old in ("~", "<-"):
        new = "<-" if old == "~" else "~"
    elif after.startswith("("):
        new = chance.choice(distributions if others[place - 1] == "~" else functions)
    else:
        names = [other for other in others if other[0].isalpha()]
        wrapped = f"{chance.choice(functions)}({old})"
        new = chance.choice(
            [chance.choice(NUMBERS), chance.choice(names), chance.choice(names), wrapped]
        )
        new = chance.choice(NUMBERS) if old[0].isdigit() and chance.random() < 0.7 else new
    return text[: token.start()] + new + after


def damaged(seed):
    """A model and its data, with one to three edits between them."""
    chance = random.Random(seed)
    model, texts = chance.choice(corpus())
    files = [model, chance.choice(texts)]
    for _ in range(chance.choice([1, 1, 2, 3])):
        which = chance.random() < 0.35
        files[which] = mutate(files[which], chance)
    return files


def _hung(*_):
    raise TimeoutError(f"no answer after {MOST_SECONDS} s of CPU")


def run(command, files, folder, *options):
    """Whether the command accepts the files. A warning from NumPy counts as a failure."""
    paths = [folder / "model.bug", folder / "data.txt"]
    for path, text in zip(paths, files, strict=True):
        path.write_text(text, encoding="utf-8")
    before, told = signal.signal(signal.SIGVTALRM, _hung), io.StringIO()
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        with (
            contextlib.chdir(folder),  # a run may save its fit
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(told),
            warnings.catch_warnings(action="error", category=RuntimeWarning),
        ):
            code = main([command, *map(str, paths), "--seed", "1", *options])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert (code == Exit.BAD_INPUT) == ("error: " in told.getvalue()), told.getvalue()
    assert "out of memory" not in told.getvalue()
    return code != Exit.BAD_INPUT


def sample(files, folder):
    return run("run", files, folder, "--chains=2", "--warmup=60", "--draws=40", "--cores=1")
