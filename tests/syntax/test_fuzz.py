"""Any text is parsed or cleanly refused, and printing a tree loses nothing."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from ppl.errors import ModelError, Source, Span
from ppl.syntax import colon_difference, parse, unparse
from ppl.syntax.printing import PRECEDENCE
from ppl.syntax.tree import Call, Index, Name, Number

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=500)
NOWHERE = Span(Source("", ""), 0, 0)

VALID = """var a, b[N, 2];
function f(p, w[]) { let q = 1 - p; log(w[1] / q) }
distribution d(r) { alias e requires r > 0 support real(0, Inf) let z = r * x logpdf -z }
data { n <- sum(y[1:N-1, ]) } /* note */
model {
  for (i in 1:N) { # note
    y[i, 1] ~ dnorm(mu[i], 1.0E-3) T(0, )
    logit(mu[i]) <- -a^2 + (b[i, ] %*% c(1, 2)) * (a >= 0 && !n)
  }
}"""
TOKENS = re.findall(r"[\w.]+|<-|\s+|.", VALID)
EDITS = st.lists(
    st.tuples(
        st.integers(0, len(TOKENS) - 1),
        st.just("")
        | st.sampled_from([*sorted(set(TOKENS)), '"', "if", "/*"])
        | st.text(max_size=2),
    ),
    max_size=3,
)


@SEEDED
@given(EDITS)
def test_mutated_models(edits):
    tokens = list(TOKENS)
    for place, token in edits:
        tokens[place] = token
    try:
        readings = parse(Source("m.bug", "".join(tokens)))
    except ModelError as error:
        assert str(error).startswith("m.bug:")
        assert error.hint
    else:
        if len(readings) == 2:
            _, jags, winbugs = colon_difference(*readings)
            assert jags != winbugs


def branches(inner):
    def calls(functions, least, most):
        args = st.lists(inner, min_size=least, max_size=most).map(tuple)
        return st.builds(Call, st.sampled_from(functions), args, st.just(NOWHERE), st.none())

    indices = st.lists(st.none() | inner, min_size=1, max_size=3).map(tuple)
    return (
        calls([op for op in PRECEDENCE if op not in ("neg", "!")], 2, 2)
        | calls(["neg", "!"], 1, 1)
        | calls(["f", "T"], 0, 3)
        | st.builds(Index, inner, indices, st.just(NOWHERE))
    )


LEAVES = st.just(Name("a", NOWHERE)) | st.floats(min_value=0).map(lambda v: Number(abs(v), NOWHERE))


@SEEDED
@given(st.recursive(LEAVES, branches, max_leaves=8))
def test_unparse_then_parse(tree):
    (program,) = parse(Source("m.bug", f"function f(a) {{ {unparse(tree)} }} model {{}}"))
    assert program.definitions[0].body == tree
