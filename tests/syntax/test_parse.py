"""Statements, expressions and the two readings of the colon."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ppl.errors import OptionError, Source
from ppl.syntax import children, colon_difference, names, parse, parse_monitor, substitute, unparse
from ppl.syntax.limits import MOST_DEPTH
from ppl.syntax.tree import Call


def readings(text):
    return parse(Source("m.bug", text))


def statements(text):
    return readings(f"model {{ {text} }}")[0].model


def expression(text):
    return statements(f"y <- {text}")[0].value


def prefix(node):
    if isinstance(node, Call):
        return f"({node.function} {' '.join(map(prefix, node.args))})"
    return unparse(node)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("-2^2", "(neg (^ 2 2))"),
        ("2^-1", "(^ 2 (neg 1))"),
        ("a**b^c", "(^ a (^ b c))"),
        ("-1:n", "(: (neg 1) n)"),
        ("1:n-1", "(- (: 1 n) 1)"),
        ("a - b - c", "(- (- a b) c)"),
        ("a * b %*% c %% d %/% e", "(* a (%/% (%% (%*% b c) d) e))"),
        ("a / b * c + d", "(+ (* (/ a b) c) d)"),
        ("!a == b && c || d <= e", "(|| (&& (! (== a b)) c) (<= d e))"),
        ("a < -1", "(< a (neg 1))"),
        ("c(1., .5, 1.e2, 1.0E-3, 007)", "(c 1 0.5 100 0.001 7)"),
        ("a /* * b */ + # c\n d", "(+ a d)"),
        ("x[, i[j], ]", "x[, i[j], ]"),
    ],
)
def test_precedence(text, tree):
    assert prefix(expression(text)) == tree


WORDS = "T C I c var data model for in include function distribution let if Inf format"


@pytest.mark.parametrize("word", WORDS.split())
def test_no_word_is_reserved(word):
    text = "var W model { a ~ d() W <- W W[1] ~ d(W) for (W in W) { W = 1 } W ~ d() }"
    (program,) = readings(text.replace("W", word))
    assert [s.name for s in program.model] == ["a", word, word, word, word]
    assert program.declarations[0].name == word


def test_blocks_and_loops():
    (program,) = readings(
        """var a, b[N, 2];
        data { z <- 1 }
        model; {
          for (i in 1:N) { u[i] <- 1; for (j in v) { w[i, j] ~ dnorm(0, 1); }; }
          a <- 1 b = 2
        }"""
    )
    assert [(d.name, len(d.sizes)) for d in program.declarations] == [("a", 0), ("b", 2)]
    assert [s.name for s in program.data] == ["z"]
    u, w, a, _ = program.model
    assert u.loops[0] is w.loops[0]
    assert [loop.counter for loop in w.loops] == ["i", "j"]
    assert (a.loops, a.stochastic, w.stochastic) == ((), False, True)
    assert (str(w.span), w.span.text) == ("m.bug:4", "w[i, j] ~ dnorm(0, 1)")


def test_links_and_bounds():
    x, p, y, z = statements("x ~ d(a) logit(p[i]) <- (a + b) * c y ~ d() T /**/ (0,) z ~ d()I(,u)")
    assert x.bounds is None
    assert (unparse(p.target), unparse(p.value)) == ("p[i]", "ilogit((a + b) * c)")
    assert p.value.args[0].span.text == "(a + b) * c"
    assert (y.bounds.kind, y.bounds.lower.value, y.bounds.upper) == ("T", 0, None)
    assert (z.bounds.kind, z.bounds.lower, z.bounds.upper.name) == ("I", None, "u")


def test_numbers_in_a_model_equal_no_other():
    one, other, first, second = expression("c(1, 1, x[i], x[i])").args
    assert one != other
    assert one.position == one.span.start
    assert first == second
    assert hash(first) == hash(second)


@pytest.mark.parametrize(
    ("text", "jags", "winbugs"),
    [
        ("a+1:n-1", "a + (1:n) - 1", "(a + 1):(n - 1)"),
        ("a - 2*1:n*3 + b", "a - 2 * (1:n) * 3 + b", "(a - 2 * 1):(n * 3 + b)"),
        ("(a+1):n-1", "((a + 1):n) - 1", "(a + 1):(n - 1)"),
        ("f(z[1:n/2])", "(1:n) / 2", "1:(n / 2)"),
    ],
)
@pytest.mark.parametrize("place", ["y <- x[1, @]", "for (i in @) { y <- 1 }", "y ~ d() T(x[@],)"])
def test_two_readings(text, jags, winbugs, place):
    pair = readings(f"model {{ a <- 1\n {place.replace('@', text)}\n b[1:k+1] <- 1 }}")
    span, *found = colon_difference(*pair)
    assert (span.line, *found) == (2, jags, winbugs)


@pytest.mark.parametrize(
    "text",
    ["x[1:n]", "x[(1:n)-1]", "x[1:(n-1)]", "1:n-1", "x[-1:n^2]", "x[1:n + 1:n]", "x[-(1:n)]"],
)
def test_one_reading(text):
    assert len(readings(f"model {{ y <- {text} }}")) == 1


def test_the_winbugs_reading_shares_loops():
    a, b = readings("model { for (i in 1:n-1) { a[i] <- 1 b[i] <- 2 } }")[1].model
    assert a.loops[0] is b.loops[0]


def test_walks():
    node = expression("f(a, x[, b]) + a")
    assert names(node) == {"a", "b", "x"}
    assert [unparse(n) for n in children(node.args[0].args[1])] == ["x", "b"]
    swapped = substitute(node, {"a": expression("b - c"), "b": expression("a")})
    assert unparse(swapped) == "f(b - c, x[, a]) + (b - c)"
    assert substitute(node, {"other": node}) is node


def test_the_deepest_expression_needs_no_deep_stack():
    text = "x[1:n" + " + a" * (MOST_DEPTH - 3) + "]"
    jags, winbugs = readings(f"model {{ y <- {text} }}")
    assert colon_difference(jags, winbugs)[2].startswith("1:(n + a + a")
    assert substitute(jags.model[0].value, {"a": expression("a")}) == jags.model[0].value


def test_threads_keep_their_own_sources():
    sources = [Source(f"m{k}", "model {" + " a <- b" * 300 + "}") for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for source, (program,) in zip(sources, pool.map(parse, sources), strict=True):
            assert all(s.span.source is source for s in program.model)


def test_monitors():
    found = parse_monitor("beta[1:3],Y[2,5], model,x[,1]")
    assert [unparse(node) for node in found] == ["beta[1:3]", "Y[2, 5]", "model", "x[, 1]"]


@pytest.mark.parametrize("text", ["", "a,", "a b", "a[1", "a]", "f(a)", "1", "a+b"])
def test_bad_monitors(text):
    with pytest.raises(OptionError, match="as nodes to monitor"):
        parse_monitor(text)
