"""Pins what ppl says of a model that parses, but is wrong or does not fit its data."""

import re
import warnings
from pathlib import Path

import pytest
from pinned import assert_pinned

import ppl

Y = {"y": [1, 0, 2], "N": 3}
MATRIX = {"Y": [[1, 2, 3], [4, 5, 6]]}
ROWS = "for (i in 1:N) {{ {} }}".format
MEAN = ROWS("y[i] ~ dnorm(mu, 1)") + " ; mu ~ dunif(0, 9)"
MAP = {"adj": [2, 1, 3, 2], "num": [1, 2, 1], "w": [1, 1, 1, 1]}

#: A model's statements and its data; or a whole file, which ends with a brace and a line break.
NAMES = [
    (ROWS("y[i] ~ dnorm(Mu, tau)") + " ; mu ~ dnorm(0, 1)", Y),
    ("for (i in 1:n) { y[i] ~ dpois(1) }", Y),
    (ROWS("y[i] ~ dpois(1)") + " ; z <- y[i]", Y),
    (ROWS("i <- 2"), Y),
    ("a ~ dunif(0, pi) ; b <- TRUE ; d ~ dunif(0, Inf) ; e <- NA", {}),
    ("a ~ dnrom(0, 1) ; b ~ dpoisson(1) ; d ~ exp(1) ; e ~ dzzz(1)", {}),
    ("a ~ normal(0, 1) ; b ~ dcauchy(0, 1) ; d ~ dinvgamma(1, 1) ; e ~ rnorm(1, 0, 1)", {}),
    ("a ~ dnorm(0) ; b ~ dt(0, 1) ; d ~ df(1) ; e ~ dinterval(1)", {}),
    ("a <- dnorm(0, 1) ; b <- pnorm(1) ; d <- exp(1, 2) ; e <- mean(1, 2) ; f <- sum()", {}),
    ("a <- lgoit(1) ; b <- pnrom(1, 0, 1) ; d <- y(1) ; e <- round(1.25, 1)", Y),
    ("a <- plogis(1) ; b <- lgamma(1) ; d <- invlogit(1) ; e <- var(y) ; f <- nrow(y)", Y),
    ("a <- standard_normal()", {}),
    ("a[1:2] ~ ddirch(c(1, 1)) T(0, ) ; b ~ dsum(1, 2) I(0, )", {}),
    ("var a[K];\nmodel { a[1] <- 1 }\n", {}),
    ("function f(a) { g(a) }\nfunction g(a) { f(a) }\nmodel { b <- f(1) }\n", {}),
    (
        "function f0(a) { a + 1 }\n"
        + "".join(f"function f{k + 1}(a) {{ {' + '.join([f'f{k}(a)'] * 9)} }}\n" for k in range(6))
        + "model { b <- f6(1) }\n",
        {},
    ),
    (ROWS("y[i] ~ dnorm(b * sex[i], 1)") + " ; b ~ dnorm(0, 1)", Y | {"sex": ["f", "m", "f"]}),
]
SHAPES = [
    ("for (i in 1:4) { y[i] ~ dnorm(0, 1) }", Y),
    (ROWS("z[i] ~ dnorm(a[y[i]], 1)") + " ; for (j in 1:2) { a[j] ~ dnorm(0, 1) }", Y),
    (ROWS("z[i] ~ dnorm(a[y[i] + 1], 1)") + " ; for (j in 1:2) { a[j] ~ dnorm(0, 1) }", Y),
    (ROWS("z[i] ~ dnorm(z[i - 1], 1)"), Y),
    ("for (i in 1:3) { for (j in 1:2) { Y[i, j] ~ dpois(1) } }", MATRIX),
    ("var Y[3, 2];\nmodel { a <- sum(Y) }\n", MATRIX),
    ("a <- Y[1] ; b <- y[1, 2]", MATRIX | Y),
    ("a[1] <- 1 ; a[1, 2] <- 2", {}),
    ("a <- y[1.5] ; b <- sum(y[3:2]) ; d <- y[y:2]", Y),
    ("for (i in 2:1) { p[i, 1:2] ~ ddirch(c(1, 1)) } ; k ~ dcat(c(1, 1)) ; z ~ dcat(p[k, ])", {}),
    ("a ~ dpois(1) ; for (i in 1:a) { b[i] <- 1 }", {}),
    ("a ~ dcat(y) ; b[a] <- 1", Y),
    ("a ~ dcat(y) ; b <- sum(y[1:a])", Y),
    ("for (j in 1:2) { a[j] ~ dcat(y) } ; b <- sum(Y[1, a])", Y | MATRIX),
    ("for (i in 1:n[2]) { b[i] <- 1 }", {"n": [1, None]}),
    ("var a[y], b[N / 2];\nmodel { a[1] <- 1 b[1] <- 1 }\n", Y),
    ("for (i in 1:3) { t[i] ~ dexp(1) } ; N ~ dinterval(t, 1) ; y ~ sum(t)", Y),
    ("a[] <- b[] ; b[] <- a[]", {}),
    ("for (i in 1:1e10) { a[i] <- 1 }", {}),
    (ROWS("y[i] ~ dnorm(mu, 1) ; mu[i] <- i"), Y),
    (ROWS("y[i] ~ dnorm(mu[i], 1) ; mu[i] <- 2 * x"), Y | {"x": [1, 2, 3]}),
    ("y ~ dnorm(0, 1)", Y),
    ("a ~ dcat(Y) ; b[1:3] ~ dmnorm(y, y)", MATRIX | Y),
    ("b[1:3] ~ dmnorm(y, Y)", MATRIX | Y),
    ("b[1:3] ~ dmnorm(y, P)", Y | {"P": [[1, 0], [0, 1]]}),
    ("a[1:2] ~ ddirch(y + 1)", Y),
    ("a ~ dnorm(0, 1) T(y, )", Y),
    ("a <- y + c(1, 2) ; b <- y %*% Y ; d <- inverse(Y) ; e <- inprod(y, Y[, 1])", MATRIX | Y),
    ("a <- rep(1, -1) ; b <- rep(y, c(1, 2)) ; d <- t(A)", Y | {"A": [MATRIX["Y"]] * 2}),
    ("function f(a[]) { a[1, 1] }\nmodel { b <- f(A) }\n", {"A": [MATRIX["Y"]] * 2}),
    ("for (i in 1:N+1) { a[i] <- i }", Y),
]
DEFINITIONS = [
    ("a ~ dnorm(0, 1) ; a ~ dnorm(1, 1)", {}),
    ("a ~ dunif(0, 1) ; b ~ dunif(0, 1) ; a <- 1 / b", {}),
    (ROWS("y[i] ~ dnorm(mu, 1) ; mu ~ dnorm(0, 1)"), Y),
    (ROWS("a[y[i] * 0 + 1] ~ dnorm(0, 1)"), Y),
    (ROWS("a[i] ~ dnorm(0, 1)") + " ; a[1] <- 0", Y),
    (ROWS("y[i] <- log(y[i])"), Y),
    ("a <- a + 1", {}),
    ("a ~ dnorm(b, 1) ; b <- 2 * d ; d ~ dnorm(a, 1)", {}),
    ("data { a <- b + 1 ; b <- a }\nmodel { d <- a }\n", {}),
    ("data { a ~ dflat() }\nmodel { d <- a }\n", {}),
    ("data { a ~ dnorm(0, -1) }\nmodel { d ~ dnorm(a, 1) }\n", {}),
    (ROWS("y[i] ~ dnorm(x[i], 1)"), Y | {"x": [1, None, None]}),
    ("for (j in 2:3) { a[j] ~ dnorm(0, 1) } ; b <- sum(a)", {}),
    ("a ~ dpick(0.5, 1, 2) T(0, )", {}),
    (ROWS("y[i] ~ dpick(0.5, 1, 2)"), Y | {"y": [1, None, 2]}),
    ("a ~ dnorm(0, 1) ; b <- 2 * a ; N ~ dsum(b, b)", Y),
]
VALUES = [
    (ROWS("y[i] ~ dnorm(0, tau[i]) ; tau[i] <- 1 / v[i]"), Y | {"v": [1, -2, 1]}),
    (ROWS("y[i] ~ dnorm(0, 1 / se[i]^2)"), Y | {"se": [1, 0, 1]}),
    ("a ~ dgamma(0, 0) ; b ~ dunif(5, 1) ; d ~ dbin(10, 0.5) ; e ~ dnegbin(3, 0.5)", {}),
    ("a ~ dcat(c(1, 1, 1, 1, 1, 1, 1, -1)) ; b ~ dcat(0 * y) ; d ~ dbin(0.5, 2.5)", Y),
    ("a ~ dordered.logit(0, y)", Y),
    ("b[1:2] ~ dmnorm(c(0, 0), P)", {"P": [[1, 2], [2, 1]]}),
    ("b[1:2] ~ dmnorm(c(0, 0), P)", {"P": [[1, 0.5], [0.4, 1]]}),
    ("W[1:2, 1:2] ~ dwish(P, 1)", {"P": [[1, 0], [0, 1]]}),
    ("a[1:3] ~ car.normal(adj, w, num, 1)", MAP | {"adj": [2, 1, 3, 1]}),
    ("a[1:3] ~ car.normal(adj, w, num, 1)", MAP | {"num": [1, 2, 2]}),
    ("a[1:3] ~ car.proper(0 * num, w, adj, num, c(1, 1, 1), 1, 0.9)", MAP),
    (ROWS("z[i] ~ dnorm(sqrt(y[i] - 1), 1)"), Y),
    ("y[] ~ ddirch(a[]) ; for (i in 1:3) { a[i] ~ dexp(1) }", {"y": [0, 0.5, 0.5]}),
    (ROWS("y[i] ~ dbern(p)") + " ; p ~ dbeta(1, 1)", Y | {"y": [1, 2, 2]}),
    (ROWS("z[i] ~ dnorm(log(y[i]), 1)"), Y),
    (ROWS("z[i] <- log(y[i]) ; z[i] ~ dnorm(mu, 1)") + " ; mu ~ dnorm(0, 1)", Y),
    ("a ~ dnorm(0, 1) T(2, 1) ; b ~ dgamma(1, 1) T(, -1) ; d ~ dpois(0) T(1, )", {}),
    (ROWS("y[i] ~ dbern(p)") + " ; p ~ dbeta(1, 1)", Y),
    (ROWS("y[i] ~ dcat(p[])") + " ; p[1:3] ~ ddirch(c(1, 1, 1))", Y),
    (ROWS("y[i] ~ dbin(p, n[i])") + " ; p ~ dbeta(1, 1)", Y | {"n": [2, 2, 1]}),
    (ROWS("y[i] ~ dnegbin(p, 2)") + " ; p ~ dbeta(1, 1)", Y | {"y": [1, 2.5, 1]}),
    (ROWS("y[i] ~ dpois(m[i])"), Y | {"m": [1, 1, 0]}),
    (ROWS("y[i] ~ dlnorm(mu, 1)") + " ; mu ~ dnorm(0, 1)", Y),
    (ROWS("y[i] ~ dgamma(a, 1)") + " ; a ~ dexp(1)", Y),
    (ROWS("y[i] ~ dnorm(mu, 1) T(1, )") + " ; mu ~ dnorm(0, 1)", Y),
    (ROWS("y[i] ~ dunif(0, top)") + " ; top ~ dunif(0, 1)", Y),
    (ROWS("y[i] ~ dbin(0.5, n)") + " ; n ~ dcat(c(1, 0))", Y),
    (ROWS("y[i] ~ dpois(z * 2)") + " ; z ~ dbern(0)", Y),
    ("a ~ dunif(1, 2) ; N ~ dnorm(0, -a)", Y),
    ("a ~ dunif(5, 6) ; N ~ dnorm(y[round(a)], 1)", Y),
    ("y[] ~ dmulti(p[], 4) ; p[1:3] ~ ddirch(c(1, 1, 1))", Y),
    ("y[] ~ dmulti(c(1, 1, 1), 4)", {"y": [1, None, 2]}),
    (
        "for (i in 1:2) { seen[i] ~ dinterval(t[i], 5) ; t[i] ~ dexp(1) }",
        {"seen": [1, 1], "t": [None, 2]},
    ),
    ("a ~ dnorm(0, 1) ; N ~ dinterval(a, 1)", Y),
    ("a ~ dnorm(0, 1) ; b ~ dround(a, 1)", {"b": 1.25}),
    ("a ~ dunif(1, 3) ; N ~ dnorm(y[a], 1)", Y),
    ("a ~ dbern(0.5) ; b ~ dbern(0.5) ; N ~ dsum(a, b)", Y),
    ("a ~ dpois(3) ; N ~ dsum(a, 0.5)", Y),
    ("a ~ dpois(3) ; b ~ dexp(1) ; N ~ dsum(a, b / 2)", Y),
    ("a ~ dnorm(0, 1) ; b <- 2 * a ; N ~ dsum(a, b)", Y),
    ("function ifelse(a, b, c) { a }\nmodel { a ~ dpick(0.5, 1, 2) }\n", {}),
    ("function dround(a, d) { floor(a) }\nmodel { a ~ dexp(1) N ~ dround(a, 0) }\n", Y),
    ("a ~ dunif(0, 1) ; b ~ dunif(0, 1) I(a + 1, )", {}),
    ("a ~ dnorm(0, 1) ; b ~ dnorm(0, 1) I(a + 1, a)", {}),
    (
        "distribution dtri(top) { support real(0, top) logpdf log(2 * x / top^2) }\n"
        "model { a <- ptri(1, 2) ; b ~ dexp(1) ; d ~ dtri(b) T(1, ) }\n",
        {},
    ),
]
OWN = [
    (f"distribution dmine({header}) {{\n  {clauses}\n}}\nmodel {{ {statement} }}\n", {})
    for header, clauses, statement in [
        ("a[]", "support real(0, 1) logpdf -a * x", "y <- 1 y ~ dmine(c(1, 2))"),
        ("a[]", "like a support real(0, 1) logpdf -a * x", "y[1:2] ~ dmine(c(1, 2))"),
        ("a[]", "like a support real(0, c(a, 1)) logpdf 0", "y[1:2] ~ dmine(c(1, 2))"),
        ("a", "support real(0, 1) logpdf 0 draw c(a, a)", "y ~ dmine(1)"),
        ("a", "support real(0, 1) logpdf lg(x)", "y ~ dmine(1)"),
        ("a", "requires a < 0 || a > 1 support real(0, 1) logpdf 0", "y ~ dmine(1)"),
        ("a", "support real(0, 1) logpdf standard_normal()", "y ~ dmine(1)"),
    ]
]
OPTIONS = [
    (MEAN, Y, {"monitor": "Mu"}),
    (MEAN, Y, {"monitor": "y[4]"}),
    (MEAN, Y, {"monitor": "y[mu]"}),
    (MEAN, Y, {"monitor": "y[k]"}),
    (MEAN, Y, {"inits": {"mu": 10}}),
    (MEAN, Y, {"inits": {"mu": [1, 2]}}),
    (MEAN, Y, {"inits": {"mu": "one"}}),
    (MEAN, Y, {"inits": {"y": [1, 0, 3]}}),
    ("k ~ dpois(1) ; N ~ dnorm(k, 1)", Y, {"inits": {"k": 0.5}}),
    ("for (i in 1:3) { for (j in 1:2) { Y[i, j] ~ dpois(1) } }", {}, {"inits": MATRIX}),
]
WARNED = [
    ("y ~ dpois(a) ; a ~ dexp(1)", {"Y": 2}),
    ("N ~ dnorm(0, sigma) ; sigma ~ dunif(0, 9)", Y),
    ("N ~ dpois(a) ; a ~ dexp(1)", {"N": 2.5}),
    ("for (i in 1:N-1) { y[i] ~ dpois(a) } ; a ~ dexp(1)", Y),
    ("N ~ dpois(a) ; a ~ dexp(1)", Y, {"monitor": "a,N"}),
    ("N ~ dpois(b) ; b <- a ; a ~ dexp(1)", Y, {"inits": {"b": 1, "A": 1, "zz": 1}}),
    ("N ~ dpois(a) ; a ~ dexp(1) ; for (i in 1:200) { b[i] ~ dpois(a) }", Y),
]


def said(text, data, options=None):
    """The file, and then what a run of it says."""
    if not text.endswith("}\n"):
        text = "model {\n  " + text.replace(" ; ", "\n  ") + "\n}\n"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fit = ppl.Model(text, name="m.bug").sample(data, seed=1, draws=10, **options or {})
    return "\n".join([*fit.warnings, *fit.notes])


def refusal(*case):
    with pytest.raises(ppl.PplError) as caught:
        said(*case)
    return re.sub(r"\d+\.\d{7,}", "<number>", str(caught.value))  # most are random starting values


def test_pinned_messages():
    refused = [*NAMES, *SHAPES, *DEFINITIONS, *VALUES, *OWN, *OPTIONS]
    entries = [(case, refusal(*case)) for case in refused] + [(c, said(*c)) for c in WARNED]
    transcript = "\n".join(f"=== {case[0][:95]!a}\n{message}\n" for case, message in entries)
    assert_pinned(Path(__file__).with_name("messages.txt"), transcript)
