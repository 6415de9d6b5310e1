"""Pins the message for each mistake."""

from pathlib import Path

import pytest
from pinned import assert_pinned

from ppl.errors import ModelError, Source
from ppl.syntax import parse
from ppl.syntax.limits import MOST_CHARACTERS

IN_MODEL = [
    "y ~ dnorm(mu[i, tau)",
    "y ~ dnorm(mu, tau\n  z ~ dnorm(0, 1)",
    "y <- exp((a + b)\n  z <- 1",
    "y[i ~ dnorm(0, 1)",
    "y ~ dnorm(0, 1))",
    "y[i) <- 1",
    "for (i in 1:N {\n    y[i] <- 1\n  }",
    "for (i in 1:N) {\n    y[i] <- 1",
    "y <- 1 }\n  z <- 2",
    "y <- \u22121",
    "y\u00a0<- 1",
    "y <- \u201ca\u201d",
    "\u03bc <- 1",
    "y <- \ufffd",
    "y <- 1\u200b",
    'y <- "a"',
    "if (a > 0) { y <- 1 }",
    "if (a) { y <- 1 }",
    "y <- if (a > 0) 1 else 2",
    "y < - 1",
    "y <- step(a<-1)",
    "y ~ dnorm(0, sd = 1)",
    "for (i = 1:N) { y[i] <- 1 }",
    "for i in 1:N { y[i] <- 1 }",
    "for (i in 1:N) y[i] <- 1",
    "y ~ dflat",
    "y ~ 3",
    "y ~ T(dnorm(0, 1), 0, )",
    "y ~ dnorm(0, 1) T(0)",
    "y ~ dnorm(0, 1) T(0, ) I(, 1)",
    "y ~ dnorm(0, 1) T[0, ]",
    "y <- a T(0, )",
    "y ~ dnorm(0, 1) + 1",
    "log(y) ~ dnorm(0, 1)",
    "sqrt(y) <- 1",
    "Logit(y) <- 1",
    "y(i) ~ dnorm(0, 1)",
    "y[i][j] <- 1",
    "y <- x[i][j]",
    "y <- f(x)[1]",
    "y <- a & b",
    "y <- a % b",
    "y <- 1 // note",
    "y <- a < b < c",
    "y <- 2x\n  z <- 1",
    "y <- exp(2 x)",
    "y <- (a + b)(c + d)",
    "y <- a b\n  z <- 1",
    "y <- a +",
    "y <- a +\n  z[i] ~ dnorm(0, 1)",
    "y <- f(a, )",
    "y <- 1, z <- 2",
    "y <- 1e999",
    "y <- neg(1, 2)",
    "y <- 1 /* note",
    "y <- " + "(" * 200,
    "y <- a" + " + a" * 1000,
    "y <- " + "-" * 5000,
]
IN_DISTRIBUTION = [
    "logpdf 0",
    "support real(0, 1)",
    "support positive",
    "logpfd 0",
    "median 0",
    "logpdf 0 logpdf 1",
    "logpdf -rat * x",
    "logpdf z let z = 1",
    "let z = x draw z",
    "logpdf logp",
    "let rate = 1",
    "logpdf z = 1",
    "logpdf = 1",
    "alias 1",
    "improper 0",
    "support definite logpdf 0",
]
FILES = [
    *(f"model {{\n  {text}\n}}\n" for text in IN_MODEL),
    *(f"distribution d(rate) {{ {text} }}" for text in IN_DISTRIBUTION),
    "",
    "y ~ dnorm(0, 1)",
    "{ y ~ dnorm(0, 1) }",
    "model rats;",
    "model {\n  y <- 1\n",
    "model {}\n}",
    "model {}\nmodel {}",
    "model {}\nlist(N = 3)",
    "model {}\nData list(N = 3)",
    "model {}\nx[] y[]\n1 2\nEND",
    "model {}\nThe end",
    'text <- "model {}"',
    '{"N": 3}',
    "{\\rtf1 model}",
    "parameters { real mu; }",
    "CDOo\0\0\0\0Documents.StdDocumentDesc",
    "include a.bug",
    "var a, a model {}",
    "var a[] model {}",
    "var a,",
    "function f(a[1]) { a }",
    "function f(a) {\n  let b = a\n  -b\n}",
    "function f(a) { a }\nfunction f(b) { b }\nmodel {}",
    "function f(a0) {\n" + "".join(f"let a{k + 1} = a{k} * a{k}\n" for k in range(99)) + "a99 }",
    " " * (MOST_CHARACTERS + 1),
]


def refusal(text):
    with pytest.raises(ModelError) as caught:
        parse(Source("m.bug", text))
    return f"{text[:70]!a}\n{caught.value}\n"


def transcript():
    return "\n".join(map(refusal, FILES))


def test_pinned_messages():
    assert_pinned(Path(__file__).with_name("messages.txt"), transcript())
